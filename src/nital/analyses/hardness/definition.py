"""Indentation hardness, case depth and hardness maps."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from nital.analyses.hardness.editing import TOOLS, IndentField, build_segmentation
from nital.analyses.hardness.finder import CUT, MIN_LENGTH_PX, find_indents
from nital.analyses.hardness.flags import flag_indents
from nital.analyses.hardness.indent import HardnessTest, Indent
from nital.analyses.hardness.report import build_indent_table, draw_hardness_map, plot_traverse
from nital.analyses.hardness.surface import build_frame_edge, find_mount_edges, measure_depth_px, read_depths
from nital.analyses.hardness.traverse import Profile, build_profile, estimate_case_depth
from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.measure.estimate import Estimate
from nital.measure.readings import estimate_mean
from nital.report.annotations import Annotation
from nital.report.figures import select_fields
from nital.report.overlay import Overlay
from nital.report.page import Gallery, Section, Table
from nital.report.palette import BAD, BOUNDARY, OTHER_PHASE
from nital.results.quantity import Quantity
from nital.results.schema import ImageResult, ResultTable, RunResult
from nital.results.uncertainty import MAX_RESOLUTION_PX, combine_uncertainties
from nital.runs import fields as run_fields
from nital.runs.api import make_run_function
from nital.runs.corrections import OWN_READINGS, Segmentation
from nital.runs.definition import AnalysisDefinition, Measurement
from nital.runs.recipe import Recipe
from nital.text import format_name_list

CHD_LIMIT_HV, NHD_INCREMENT, SHD_SHARE = 550, 50, 0.8
DIAGONAL_RESOLUTION_UM = 1.0
# Round pores and graphite are smaller than this share of the ball, which would mean over 2,500 HBW.
_MIN_BALL_SHARE = 0.12
_CORE_INDENT_COUNT = 3
_MAX_LABEL_COUNT = 40
_STANDARDS = {"vickers": "ISO 6507 and ASTM E384", "knoop": "ISO 4545 and ASTM E384", "brinell": "ISO 6506"}
_FORMULAS = {
    "vickers": "HV = 1.8544 P / d², with d the mean of both diagonals",
    "knoop": "HK = 14.229 P / d², with d the long diagonal",
    "brinell": "HBW = 2 P / (π D (D − √(D² − d²))), with d the mean of two diameters and D the ball's",
}
NO_TEST = "No test is given, so there is no hardness. Give --test with the load, such as --test HV1."


class HardnessRecipe(Recipe):
    test: str | None = Field(default=None, description="The test and its load in kgf: HV1, HK0.5, HBW10/3000.")
    light_metal: bool = Field(default=False, description="Require the wider spacing of indents for light metals.")
    surface: Literal["mount", "top", "bottom", "left", "right"] = Field(
        default="mount", description="Depths count from the edge of the mount, or from this side of the image."
    )
    depths: Path | None = Field(default=None, description="For one indent an image: a CSV of image,depth in mm.")
    case_depth: Literal["chd", "nhd", "shd"] = Field(
        default="chd", description="Ends at 550 HV (chd), core + 50 (nhd), or 80% of --surface-hardness (shd)."
    )
    core_hardness: float | None = Field(default=None, gt=0, description="For nhd. Default: the three deepest indents.")
    surface_hardness: float | None = Field(default=None, gt=0, description="For shd: the specified minimum.")
    limit_hardness: float | None = Field(default=None, gt=0, description="Another hardness at which the case ends.")

    @field_validator("test")
    @classmethod
    def _normalise_test(cls, text: str | None) -> str | None:
        return None if text is None else HardnessTest.parse(text).name

    @field_validator("surface", "case_depth", mode="before")
    @classmethod
    def _fold_case(cls, text: Any) -> Any:
        return text.lower() if isinstance(text, str) else text

    @model_validator(mode="after")
    def _check_limit(self) -> Self:
        if self.core_hardness and self.case_depth != "nhd":
            raise NitalError("core_hardness applies only with --case-depth nhd.")
        if self.surface_hardness and self.case_depth != "shd":
            raise NitalError("surface_hardness applies only with --case-depth shd.")
        return self


class HardnessAnalysis(AnalysisDefinition[HardnessRecipe]):
    """Find Vickers, Knoop or Brinell indents, and give their hardness, the case depth and a hardness map."""

    kind = "hardness"
    options_model = HardnessRecipe
    title = "Hardness"
    object_name = "indent"
    excludes_mount = False  # a large indent looks like mount
    tools = TOOLS

    def __init__(self, options: HardnessRecipe, models: Mapping[str, Any] | None = None) -> None:
        super().__init__(options, models)
        self.test = HardnessTest.parse(options.test) if options.test else None
        self.shape, self.unit = (self.test.shape, self.test.name) if self.test else ("vickers", "")
        self.standard = _STANDARDS[self.shape]
        self.depths_um: dict[str, float] = {}
        depth_name = options.case_depth.upper()
        self.quantities = (
            Quantity(
                "hardness",
                "Hardness",
                self.unit,
                aggregation="derived",
                headline=True,
                precision=0,
                needs_scale=True,
                scale_exponent=-2,
                sampled_as="hardness",
            ),
            *(
                Quantity(
                    f"{end}_hardness",
                    label,
                    self.unit,
                    aggregation=end,
                    precision=0,
                    needs_scale=True,
                    scale_exponent=-2,
                )  # type: ignore[arg-type]
                for end, label in (("min", "Lowest hardness"), ("max", "Highest hardness"))
            ),
            Quantity(
                "case_depth_um",
                f"Case depth ({depth_name})",
                "µm",
                aggregation="derived",
                headline=True,
                precision=0,
                aliases=(options.case_depth,),
                sampled_as="case_depth_um",
            ),
            Quantity("indent_count", "Indents", aggregation="sum", precision=0),
        )

    def prepare_specimens(self, fields: Sequence[run_fields.Field], specimens: Mapping[str, str]) -> Any:
        if self.options.depths:
            self.depths_um = read_depths(self.options.depths, [field.ref for field in fields])
            if missing := [field.ref.id for field in fields if field.ref.id not in self.depths_um]:
                logging.getLogger("nital").warning("Not in the table of depths: %s.", format_name_list(missing))
        return self.depths_um

    def _get_ball_px(self, image: Micrograph) -> float | None:
        return 1000 * self.test.ball_mm / image.pixel_size_um if self.test and image.pixel_size_um else None

    def segment(self, image: Micrograph) -> Segmentation:
        """An image without indents is no error yet, so that they can still be drawn on it."""
        ball_px = self._get_ball_px(image)
        indents = find_indents(image, self.shape, (_MIN_BALL_SHARE * ball_px, ball_px) if ball_px else (0, np.inf))
        surface = []
        if self.options.surface != "mount":
            surface = [build_frame_edge(image.shape, self.options.surface)]
        elif not self.options.reading.keep_mount:
            surface = find_mount_edges(image, indents)
        return build_segmentation(image, IndentField(self.shape, tuple(indents), tuple(surface)))

    def measure(self, image: Micrograph, segmentation: Segmentation) -> Measurement:
        field: IndentField = segmentation.data
        indents = [indent for indent in field.indents if not indent.cause]
        entries = self._describe_indents(image, indents, field.surface)
        overlay = _build_overlay(image, segmentation, entries)
        skipped = [
            (one.cause, "The indent at ({:.0f}, {:.0f}) was not measured: ".format(*one.centre) + f"{one.cause}.")
            for one in field.indents
            if one.cause
        ]
        warnings = [text for _, text in skipped]
        if not indents:
            cause = (
                " ".join(warnings[:3])
                or f"No {self.shape.capitalize()} indent of {MIN_LENGTH_PX[self.shape]} pixels or more was found."
            )
            return Measurement({}, overlay, details={"indents": []}, cause=f"{cause} Use Add indent in the app.")

        shortfalls, numbers_by_flag = [text for cause, text in skipped if cause != CUT], defaultdict(list)
        for number, entry in enumerate(entries, 1):
            for flag in entry["flags"]:
                numbers_by_flag[flag].append(str(number))
        shortfalls += [f"Indent {format_name_list(numbers)}: {flag}." for flag, numbers in numbers_by_flag.items()]
        if image.id in self.depths_um and len(indents) > 1:
            warnings.append("The depth in the table was given to the indent nearest to the image's centre.")
        estimates = {"indent_count": Estimate(value=len(indents))} | self._estimate_hardness(entries)
        if case_depth := self._estimate_case_depth(entries):
            estimates["case_depth_um"] = case_depth
            warnings += filter(None, [case_depth.cause])
        edited_count = sum(indent.is_edited for indent in indents)
        return Measurement(
            estimates,
            overlay,
            _build_indent_columns(indents, entries),
            warnings=[*[NO_TEST] * (self.test is None), *warnings, *shortfalls],
            details={"indents": entries},
            route=OWN_READINGS
            if edited_count == len(indents)
            else f"automatic and {OWN_READINGS}"
            if edited_count
            else None,
            shortfalls=shortfalls,
        )

    def _describe_indents(
        self, image: Micrograph, indents: Sequence[Indent], surface: Sequence[np.ndarray]
    ) -> list[dict[str, Any]]:
        """The list `indents` of the results."""
        size_um, entries = image.pixel_size_um, []
        depths_px = [measure_depth_px(indent.centre, surface) for indent in indents]
        if indents and size_um and image.id in self.depths_um:
            central = np.argmin([np.hypot(*(indent.centre - np.array(image.shape[::-1]) / 2)) for indent in indents])
            depths_px = [
                self.depths_um[image.id] / size_um if index == central else None for index in range(len(indents))
            ]
        flags = flag_indents(indents, depths_px, self.options.light_metal, self._get_ball_px(image))
        for indent, depth_px, own_flags in zip(indents, depths_px, flags, strict=True):
            hardness = self.test.compute_hardness(indent.length_px * size_um) if self.test and size_um else None
            resolution_px = np.clip(DIAGONAL_RESOLUTION_UM / (size_um or 1), 1, MAX_RESOLUTION_PX)
            entries.append(
                {
                    "x": float(indent.centre[0]),
                    "y": float(indent.centre[1]),
                    "diagonals_um": (indent.diagonals_px * size_um).tolist() if size_um else None,
                    "hardness": hardness,
                    "hardness_uncertainty": hardness
                    and 2 * hardness * float(np.hypot(resolution_px, indent.spread_px)) / indent.length_px,
                    "depth_um": depth_px * size_um if size_um and depth_px is not None else None,
                    "flags": own_flags,
                    "tips_px": indent.tips.round(2).tolist(),
                }
            )
        return entries

    def _estimate_hardness(self, entries: Sequence[Mapping[str, Any]]) -> dict[str, Estimate]:
        """The reading error is taken as common to all indents, so it does not shrink with their count."""
        readings = sorted((one["hardness"], one["hardness_uncertainty"]) for one in entries if one["hardness"])
        if not readings:
            return {}
        values, half_widths = np.array(readings).T
        return {
            "hardness": replace(estimate_mean(values), resolution=float(half_widths.mean())),
            "min_hardness": Estimate(value=readings[0][0], resolution=readings[0][1]),
            "max_hardness": Estimate(value=readings[-1][0], resolution=readings[-1][1]),
        }

    def _get_limit(self, profile: Profile) -> float | None:
        options = self.options
        if options.limit_hardness:
            return options.limit_hardness
        if options.case_depth == "shd":
            return options.surface_hardness and SHD_SHARE * options.surface_hardness
        if options.case_depth == "nhd":
            core = profile.hardness[-_CORE_INDENT_COUNT:]
            is_level = len(profile.hardness) > len(core) and np.ptp(core) <= NHD_INCREMENT / 2
            hardness = options.core_hardness or (float(core.mean()) if is_level else None)
            return hardness and hardness + NHD_INCREMENT
        return CHD_LIMIT_HV if self.shape == "vickers" else None

    def _estimate_case_depth(self, entries: Sequence[Mapping[str, Any]]) -> Estimate | None:
        if (profile := build_profile(entries)) is None:
            return None
        if limit := self._get_limit(profile):
            return estimate_case_depth(profile, limit)
        causes = {
            "chd": "The limit of 550 is in HV. Give --limit-hardness for this test.",
            "nhd": "The three deepest indents do not show a level core. Give --core-hardness.",
            "shd": "SHD needs the specified minimum as --surface-hardness.",
        }
        return Estimate(cause=f"There is no case depth. {causes[self.options.case_depth]}")

    def derive(self, estimates: Mapping[str, Estimate], fields: Sequence[ImageResult]) -> Mapping[str, Estimate]:
        """A specimen pools its indents, not its fields."""
        entries = [entry for field in fields for entry in field.indents]
        derived = {
            "hardness": self._estimate_hardness(entries).get("hardness"),
            "case_depth_um": self._estimate_case_depth(entries),
        }
        own = [field.estimates["hardness"] for field in fields if "hardness" in field.estimates]
        scale_share = max(((one.calibration or 0) / 2 / (one.number or 1) for one in own), default=0)
        quantities = {quantity.key: quantity for quantity in self.quantities}
        return {
            key: combine_uncertainties(
                quantities[key],
                replace(one, calibration=abs(quantities[key].scale_exponent) * scale_share * (one.number or 0) or None),
            )
            for key, one in derived.items()
            if one
        }

    def build_certificate_tables(self, result: RunResult) -> Sequence[ResultTable]:
        return [build_indent_table(fields, self.unit)] if (fields := _list_measured(result)) else []

    def build_sections(self, result: RunResult, read_file: Callable[[str], bytes]) -> list[Section]:
        fields, figures = _list_measured(result), []
        for specimen in result.specimens:
            entries = [entry for field in fields if field.specimen == specimen.specimen for entry in field.indents]
            if profile := build_profile(entries):
                figures.append(
                    plot_traverse(
                        specimen.specimen, profile, self.unit, self._get_limit(profile), specimen.case_depth_um
                    )
                )
        figures += select_fields([figure for field in fields if (figure := draw_hardness_map(field, self.unit))])
        tables = [
            Table(one.header, one.rows, one.caption, one.text_columns) for one in self.build_certificate_tables(result)
        ]
        return [Section("Indents", [*[Gallery(figures)] * bool(figures), *tables])]

    def describe_method(self) -> list[str]:
        return [
            f"{_FORMULAS[self.shape]}; P is in kgf and lengths are in mm. Indents are found by the shape of their "
            "outline, and measured where the edges fitted to them meet. An indent's uncertainty is that of a diagonal "
            "read to 1 µm or one pixel, with the spread of repeated fits. It covers neither the load nor the indenter.",
            "A case depth is interpolated between neighbouring indents (ISO 18203). Its interval spans the profile "
            "raised and lowered by the indents' uncertainty. Flagged indents count, and rule out a pass.",
        ]


def _list_measured(result: RunResult) -> list[ImageResult]:
    return [field for field in result.images if not field.cause and not field.duplicate_of]


def _build_indent_columns(indents: Sequence[Indent], entries: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    columns = {
        "indent": np.arange(1, len(entries) + 1),
        "x_px": np.array([one["x"] for one in entries]),
        "y_px": np.array([one["y"] for one in entries]),
    }
    for index in range(len(indents[0].diagonals_px)):
        columns[f"diagonal_{index + 1}_px"] = np.array([indent.diagonals_px[index] for indent in indents])
        columns[f"diagonal_{index + 1}_um"] = np.array(
            [one["diagonals_um"] and one["diagonals_um"][index] for one in entries], float
        )
    columns |= {
        key: np.array([one[key] for one in entries], float) for key in ("hardness", "hardness_uncertainty", "depth_um")
    }
    return columns | {"flags": np.array(["; ".join(one["flags"]) for one in entries])}


def _build_overlay(image: Micrograph, segmentation: Segmentation, entries: Sequence[Mapping[str, Any]]) -> Overlay:
    field: IndentField = segmentation.data
    annotations = [Annotation(field.surface, OTHER_PHASE)] if field.surface else []
    for outline in (indent.get_outline() for indent in field.indents if indent.cause):
        annotations.append(Annotation([], BAD, [np.vstack([outline, outline[:1]])]))
    for number, (indent, entry) in enumerate(
        zip((one for one in field.indents if not one.cause), entries, strict=True), 1
    ):
        label = f"{number}: {entry['hardness']:.0f}" if entry["hardness"] else str(number)
        annotations.append(
            Annotation(
                [],
                BAD if entry["flags"] else BOUNDARY,
                [indent.tips[index::2] for index in range(len(indent.diagonals_px))],
                label * (len(entries) <= _MAX_LABEL_COUNT),
                (entry["x"], float(indent.tips[:, 1].min())),
                f"indent {number}",
                indent.tips[:: 2 if indent.shape == "knoop" else 1].tolist(),
                indent.tips,
            )
        )
    legend = [("indent", BOUNDARY), ("flagged or not measured", BAD), *[("surface", OTHER_PHASE)] * bool(field.surface)]
    return Overlay(segmentation.labels, legend, counted=image.valid, has_background=True, annotations=annotations)


run_hardness = make_run_function(
    HardnessAnalysis,
    example="""
    >>> import numpy as np
    >>> y, x = np.mgrid[-100:100, -100:100]
    >>> image = np.uint8(120 + 80 * np.clip(abs(x) + abs(y) - 60, -1, 1))
    >>> round(nital.run_hardness(image, test="HV1", pixel_size_um=0.5).images[0].hardness, -1)
    520.0
    """,
)
