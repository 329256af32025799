"""The report of a run: the result first, then the evidence, then what reproduces it."""

import datetime
from collections import Counter, defaultdict
from collections.abc import Sequence

from nital.report.figures import ReadFile, build_overlays, build_plots, build_scale_bars
from nital.report.formatting import SIMULATED
from nital.report.page import Block, Code, Document, Gallery, KeyValues, Notice, Section, Signatures, Table
from nital.report.summary import build_field_tables, build_headline, build_specimen_tables
from nital.results.schema import ImageResult, RunResult
from nital.text import format_count, format_name_list

_MAX_LISTED_COUNT = 12
_POOLING = (
    "Over several fields, ratios come from pooled sums and maxima are maxima. The 95% interval comes from the spread "
    "between the fields (Student's t, capped where two or three agree), and is never narrower than their own sampling "
    "errors combined. Copies of a field, and areas that several fields show, count once."
)
_LIMITS = (
    "A limit is passed if the whole interval lies within it and the sampling is complete, failed if the whole interval "
    "lies outside it, and otherwise inconclusive. A value with no interval, such as a count, is judged as it stands."
)


def build_report(
    result: RunResult, read_file: ReadFile, recipe_text: str, sections: Sequence[Section] = ()
) -> Document:
    """`sections` are the analysis's own, which follow the overlays."""
    warnings = group_warnings(result)
    problems = [f"{format_count(len(result.failed), 'image')} could not be measured."] if result.failed else []
    problems += [f"Read the {format_count(len(warnings), 'warning')} below before signing."] if warnings else []
    failures = [f"{failure.image}: {failure.cause}" for failure in result.failed]
    sample = result.recipe.get("sample", {})
    specimen_names = format_name_list((specimen.specimen for specimen in result.specimens), 20)
    all_sections = [
        Section("Result", [*build_headline(result), *([Notice([" ".join(problems)])] if problems else [])]),
        Section("Overlays", build_overlays(result, read_file)),
        Section("Scale bars", build_scale_bars(result, read_file)),
        *sections,
        Section("Plots", [Gallery(plots)] if (plots := build_plots(result)) else []),
        Section("Specimens", build_specimen_tables(result)),
        Section("Fields", build_field_tables(result)),
        Section("Warnings", [Notice(warnings)] if warnings else ["None."]),
        Section("Not measured", [Notice(failures, "bad")] if failures else []),
        Section("Left out by a person", [f"{images}: {text}" for images, text in list_exclusions(result)]),
        Section("Corrections by hand", build_correction_table(result.images)),
        Section("Method", [*describe_routes(result.images), *describe_method(result)]),
        Section(
            "Sample and approval",
            [KeyValues({"Specimen": specimen_names} | describe_preparation(result)), build_signatures(sample)],
        ),
        Section(
            "Traceability",
            [
                KeyValues({"Software": f"nital {result.nital_version}", "Scale": describe_scales(result.images)}),
                "To reproduce these results, run “nital run IMAGES --recipe recipe.toml -o DIR” with this recipe:",
                Code(recipe_text),
                build_hash_table(result),
            ],
        ),
    ]
    subject = specimen_names if len(result.specimens) == 1 else format_count(len(result.specimens), "specimen")
    subtitle = f"{subject} · {format_count(len(result.images), 'field')} · {datetime.date.today()}"
    return Document(
        result.title, [one for one in all_sections if one.blocks], subtitle, SIMULATED if result.simulated else ""
    )


def group_warnings(result: RunResult, with_shortfalls: bool = True) -> list[str]:
    """Each warning once, with where it applies, and then the shortfalls in sampling that no verdict explains."""
    images_by_warning = defaultdict(list)
    for field in result.images:
        for warning in field.warnings:
            images_by_warning[warning].append(field.image)
    lines = [
        f"{'All fields' if 1 < len(images) == len(result.images) else format_name_list(images)}: {warning}"
        for warning, images in images_by_warning.items()
    ]
    for specimen in result.specimens:
        shortfalls = [text for text in specimen.shortfalls if with_shortfalls and text not in (specimen.cause or "")]
        lines += [f"{specimen.specimen}: {text}" for text in (*specimen.warnings, *shortfalls)]
    return lines


def describe_method(result: RunResult) -> list[str]:
    has_several_fields = any(len(specimen.images) > 1 for specimen in result.specimens)
    has_limits = any(specimen.limits for specimen in result.specimens)
    return [*result.procedure, *[_POOLING] * has_several_fields, *[_LIMITS] * has_limits]


def describe_routes(fields: Sequence[ImageResult]) -> list[str]:
    routes = Counter(field.route for field in fields if field.route)
    listed = "; ".join(f"{route} ({format_count(count, 'field')})" for route, count in routes.most_common())
    return [f"Source of the numbers: {listed}."] if routes else []


def list_exclusions(result: RunResult) -> list[tuple[str, str]]:
    """What a person left out: the images, with the share of each that does not count, and how."""
    images_by_text = defaultdict(list)
    for omission in result.left_out:
        images_by_text[omission.cause].append(f"{omission.image} ({omission.specimen})")
    for field in result.images:
        for text in field.exclusions:
            images_by_text[text].append(f"{field.image} (−{field.excluded_percent or 0:.3g}%)")
    return [(format_name_list(images, _MAX_LISTED_COUNT), text) for text, images in images_by_text.items()]


def describe_preparation(result: RunResult) -> dict[str, str]:
    sample = result.recipe.get("sample", {})
    values = {name.capitalize(): sample.get(name, "not stated") for name in ("etchant", "section")}
    return values | {name.capitalize(): sample[name] for name in ("material", "notes") if name in sample}


def describe_scales(fields: Sequence[ImageResult]) -> str:
    scales = Counter(
        f"{field.pixel_size_um:.5g} µm per pixel ({field.scale_source})" if field.pixel_size_um else "none"
        for field in fields
    )
    return "; ".join(f"{scale} in {format_count(count, 'field')}" for scale, count in scales.most_common())


def build_signatures(sample: dict[str, str]) -> Signatures:
    return Signatures({"Operator": sample.get("operator", ""), "Approver": sample.get("approver", "")})


def build_correction_table(fields: Sequence[ImageResult]) -> list[Block]:
    corrections = [[field.image, note] for field in fields for note in field.corrections]
    return [Table(["Image", "Correction"], corrections, text_columns=2)] if corrections else []


def build_hash_table(result: RunResult, others: Sequence[tuple[str, str]] = ()) -> Table:
    hashes = [*others, *((f"model {model.name}", model.sha256) for model in result.models)]
    hashes += [(field.image, field.sha256 or "") for field in result.images]
    return Table(["File", "SHA-256"], hashes, text_columns=2)
