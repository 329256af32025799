"""The report's sections on surveyed area, worst fields and oversize inclusions."""

from collections.abc import Callable
from typing import Any

from nital.analyses.inclusions.severity import SERIES, SEVERITIES
from nital.report.figures import build_gallery
from nital.report.page import Section, Table
from nital.results.schema import ImageResult, ResultTable, RunResult

_MAX_PICTURE_COUNT = 48
_MAX_OVERSIZE_ROWS = 200


def get_series_key(name: str) -> str:
    """Such as `a_thin`."""
    return name.lower().replace(" ", "_")


def get_count_key(name: str, severity: float) -> str:
    return f"{get_series_key(name)}_fields_at_{severity:g}"


def build_inclusion_tables(result: RunResult, has_field_counts: bool) -> list[ResultTable]:
    """For the certificate."""
    tables = [table] if (table := _build_oversize_table(result)).rows else []
    rows: list[list[Any]] = [
        [specimen.specimen, name, *(specimen.estimates[get_count_key(name, one)].value for one in SEVERITIES)]
        for specimen in result.specimens
        for name in (SERIES if has_field_counts and specimen.estimates else ())
    ]
    header = ["Specimen", "Series", *(f"{one:g}" for one in SEVERITIES)]
    return tables + [ResultTable(caption="Fields at each severity", header=header, rows=rows, text_columns=2)] * bool(
        rows
    )


def _build_oversize_table(result: RunResult) -> ResultTable:
    rated = [field for field in result.images if not field.cause and not field.duplicate_of]
    rows = sorted(
        ([field.image, *one.values()] for field in rated for one in field.oversize), key=lambda row: -float(row[2])
    )
    caption = "Oversize inclusions" + f": the longest {_MAX_OVERSIZE_ROWS} of {len(rows)}" * (
        len(rows) > _MAX_OVERSIZE_ROWS
    )
    header = ["Image", "Type", "Length, µm", "Width, µm", "x", "y"]
    return ResultTable(caption=caption, header=header, rows=rows[:_MAX_OVERSIZE_ROWS], text_columns=2)


def build_inclusion_sections(
    result: RunResult, read_file: Callable[[str], bytes], min_area_mm2: float
) -> list[Section]:
    rated = [field for field in result.images if not field.cause and not field.duplicate_of]
    areas, pictures = [], []
    for specimen in result.specimens:
        fields = [field for field in rated if field.specimen == specimen.specimen]
        area_mm2 = float(sum((field.area_mm2 or 0) * field.weight for field in fields))
        areas.append(
            [specimen.specimen, _describe_directions(fields), area_mm2, min_area_mm2, max(min_area_mm2 - area_mm2, 0)]
        )
        for name in SERIES if fields else ():
            worst = max(fields, key=lambda field: field.continuous_severities[name])
            if path := worst.files.get(f"worst/{get_series_key(name)}"):
                pictures.append((path, f"{specimen.specimen}: {name} {worst.severities[name]:g} in {worst.image}"))
    oversize = _build_oversize_table(result)
    area_header = ["Specimen", "Rolling direction", "Surveyed, mm²", "Required, mm²", "Missing, mm²"]
    return [
        Section("Surveyed area", [Table(area_header, areas, text_columns=2)]),
        Section("Worst fields", build_gallery(pictures[:_MAX_PICTURE_COUNT], read_file)),
        Section(
            oversize.caption, [Table(oversize.header, oversize.rows, text_columns=2) if oversize.rows else "None."]
        ),
    ]


def _describe_directions(fields: list[ImageResult]) -> str:
    angles = sorted({round(field.rolling_direction_deg) for field in fields if field.rolling_direction_deg is not None})
    if not angles:
        return "not found; taken as horizontal"
    return f"{angles[0]}°" if len(angles) == 1 else f"{angles[0]}° to {angles[-1]}°"
