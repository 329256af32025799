"""One PDF for an order: every specimen and test of several runs, with limits and verdicts."""

import datetime
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from nital.errors import NitalError
from nital.io.atomic import write_bytes
from nital.io.hashing import hash_file, hash_json
from nital.report.figures import build_gallery, select_fields
from nital.report.formatting import SIMULATED, TONES, format_interval, format_value, list_headline, make_badge
from nital.report.lab import load_lab
from nital.report.page import Block, Card, Cards, Document, KeyValues, Notice, Section, Table
from nital.report.run_report import (
    build_correction_table,
    build_hash_table,
    build_signatures,
    describe_method,
    describe_preparation,
    describe_scales,
    group_warnings,
)
from nital.report.summary import describe_check
from nital.results.limits import get_worst_verdict
from nital.results.run_set import load_runs
from nital.results.schema import RunResult, SpecimenResult, Verdict
from nital.text import format_count, format_name_list

_OVERLAY_COUNT = 4
_MAX_NAME_COUNT = 20

type Runs = Sequence[tuple[Path, RunResult]]


def write_certificate(
    run_directories: str | Path | Iterable[str | Path],
    output: str | Path,
    *,
    customer: str | None = None,
    order: str | None = None,
    heat: str | None = None,
    material: str | None = None,
    number: str | None = None,
    operator: str | None = None,
    approver: str | None = None,
    paper: str = "a4",
    overwrite: bool = False,
) -> Verdict | None:
    """Write one PDF/A certificate for finished runs, under the lab's saved name and logo.

    Parameters
    ----------
    run_directories : path or list of paths
        Output directories of runs, or of a recipe of several analyses.
    output : path
        The PDF file to write.
    customer, order, heat, material, operator, approver : str, optional
        For page one. The last three default to what the runs state.
    number : str, optional
        The certificate's number. By default it is made from the date and the hash of its content.
    paper : {"a4", "letter"}
    overwrite : bool
        Whether to replace an existing `output`.

    Returns
    -------
    {"pass", "waiver", "inconclusive", "fail"} or None
        The overall verdict; None if nothing was held against a limit.

    Examples
    --------
    >>> labels = nital.simulate_steel((64, 64), treatment="air-cooled").phases
    >>> _ = nital.measure_phases(labels, "run", limits=["phase 1<=100"])
    >>> nital.write_certificate("run", "certificate.pdf", customer="Foundry", order="4711")
    'pass'
    """
    output = Path(output)
    if output.suffix.lower() != ".pdf":
        raise NitalError(f"output: expected the name of a .pdf file, found {output}.")
    if output.exists() and not overwrite:
        raise NitalError(f"{output} exists already. Choose another name, or give --overwrite to replace it.")
    runs = list(load_runs(run_directories).items())
    results = [result for _, result in runs]
    today, lab = datetime.date.today(), load_lab()
    details = {
        "Customer": customer,
        "Order": order,
        "Heat": heat,
        "Material": material or _get_stated(results, "material"),
    }
    content_hash = hash_json([details, [hash_file(directory / "results.json") for directory, _ in runs]])
    number = number or f"{today:%Y%m%d}-{content_hash[:6].upper()}"
    details |= {"Date": today.isoformat(), "Certificate number": number}

    verdict, notes = _judge_runs(results), _check_consistency(results)
    for note in notes:
        logging.getLogger("nital").warning(note)
    notes += [
        f"Test {index}, {specimen.specimen}: {specimen.cause}"
        for index, result in enumerate(results, 1)
        for specimen in result.specimens
        if specimen.cause
    ]
    verdict_card = Card(
        "Overall verdict", (verdict or "none").capitalize(), "" if verdict else "no limits were set", TONES[verdict]
    )
    signers = {
        "operator": operator or _get_stated(results, "operator"),
        "approver": approver or _get_stated(results, "approver"),
    }
    first_page: list[Block] = [
        KeyValues({name: value or "not stated" for name, value in details.items()}),
        Cards([verdict_card]),
        _build_result_table(results),
        *([Notice(notes)] if notes else []),
        "The results relate only to the fields examined. Each test follows the method of the standard named.",
        build_signatures(signers),
    ]
    sections = [Section("", first_page), *(_build_test_section(index, *run) for index, run in enumerate(runs, 1))]
    banner = SIMULATED if any(result.simulated for result in results) else ""
    issuer = "\n".join(filter(None, [lab.name, lab.address]))
    write_bytes(output, Document("Test certificate", sections, f"No. {number}", banner, issuer, lab.logo).to_pdf(paper))
    return verdict


def _get_stated(results: Sequence[RunResult], name: str) -> str:
    return "; ".join(dict.fromkeys(filter(None, (result.recipe.get("sample", {}).get(name) for result in results))))


def _judge_runs(results: Sequence[RunResult]) -> Verdict | None:
    verdict = get_worst_verdict(specimen.verdict for result in results for specimen in result.specimens)
    return (
        get_worst_verdict([verdict, "inconclusive"])
        if verdict and any(result.failed for result in results)
        else verdict
    )


def _check_consistency(results: Sequence[RunResult]) -> list[str]:
    notes = []
    names = [[specimen.specimen for specimen in result.specimens] for result in results]
    if any(set(own) != set(names[0]) for own in names):
        listed = "; ".join(
            f"test {index} has {format_name_list(own, _MAX_NAME_COUNT)}" for index, own in enumerate(names, 1)
        )
        notes.append(f"The tests' specimens do not match, and are listed apart: {listed}.")
    if len({result.recipe.get("sample", {}).get("material") for result in results} - {None}) > 1:
        notes.append(f"The tests state different materials: {_get_stated(results, 'material')}.")
    for index, result in enumerate(results, 1):
        if result.failed:
            notes.append(f"Test {index}: {format_count(len(result.failed), 'image')} could not be measured.")
        if result.nital_version.startswith("0.1."):
            notes.append(
                f"Test {index} was judged by nital {result.nital_version}, which did not check the sampling. "
                "Run it again."
            )
    return notes


def _build_result_table(results: Sequence[RunResult]) -> Table:
    names = dict.fromkeys(specimen.specimen for result in results for specimen in result.specimens)
    rows = [
        [*([name, f"{index}. {result.title}", result.standard or None] if row_index == 0 else [""] * 3), *cells]
        for name in names
        for index, result in enumerate(results, 1)
        for specimen in result.specimens
        if specimen.specimen == name
        for row_index, cells in enumerate(_iter_result_cells(result, specimen))
    ]
    return Table(
        ["Specimen", "Test", "Standard", "Quantity", "Result", "95% interval", "Limit", "Verdict"], rows, text_columns=4
    )


def _iter_result_cells(result: RunResult, specimen: SpecimenResult) -> Iterator[list[Any]]:
    """Every limit, then the other main results, then the specimen's verdict where the limits do not account for it."""
    for check in specimen.limits:
        yield [*describe_check(result, check), make_badge(check.verdict)]
    limited = {check.quantity for check in specimen.limits}
    headline = [pair for pair in list_headline(result.quantities, specimen) if pair[0].name not in limited]
    for quantity, estimate in headline:
        yield [quantity.title, format_value(quantity, estimate), format_interval(quantity, estimate), None, None]
    if specimen.verdict != get_worst_verdict(check.verdict for check in specimen.limits) or not (limited or headline):
        yield [result.title, None, None, None, make_badge(specimen.verdict)]


def _build_test_section(index: int, directory: Path, result: RunResult) -> Section:
    sampling = []
    for specimen in result.specimens:
        fields = [
            field
            for field in result.images
            if field.specimen == specimen.specimen and not field.duplicate_of and not field.cause
        ]
        areas = [field.area_mm2 or 0 for field in fields]
        sampling.append(
            [
                specimen.specimen,
                " ".join(specimen.shortfalls) or "none",
                len(fields),
                sum(areas) if areas and all(areas) else None,
            ]
        )
    notes = [*group_warnings(result, with_shortfalls=False), *(f"{one.image}: {one.cause}" for one in result.failed)]
    overlays = [
        (field.files["overlay"], field.image)
        for field in select_fields(result.images, _OVERLAY_COUNT)
        if "overlay" in field.files
    ]
    overlays = [
        entry
        for entry in overlays
        if (directory / entry[0]).resolve().is_relative_to(directory) and (directory / entry[0]).is_file()
    ]
    hashes = [
        (name, hash_file(directory / name)) for name in ("recipe.toml", "results.json") if (directory / name).is_file()
    ]
    values = {"Standard": result.standard or "none"} | describe_preparation(result)
    values |= {"Scale": describe_scales(result.images), "Software": f"nital {result.nital_version}"}
    blocks: list[Block] = [
        KeyValues(values),
        *describe_method(result),
        Table(["Specimen", "Shortfalls", "Fields", "Area, mm²"], sampling, "Sampling", 2),
        *([Notice(notes)] if notes else []),
        *(build_correction_table(result.images, "Corrections by hand") or ["No corrections were made by hand."]),
        *build_gallery(overlays, lambda name: (directory / name).read_bytes(), 2),
        build_hash_table(result, hashes, "Traceability"),
    ]
    return Section(f"Test {index}: {result.title}", blocks, new_page=True)
