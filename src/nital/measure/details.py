"""Records of one field that `results.json` holds beside its quantities."""

from typing import Literal

from nital.settings import Record


class PhaseDetails(Record):
    """One phase in one field: the point count (E562), its particles (E1245) and its banding (E1268)."""

    point_count_percent: float | None = None
    particle_count: int | float = 0
    particles_per_mm2: float | None = None
    interceptions_per_mm: float | None = None
    mean_area_um2: float | None = None
    largest_area_um2: float | None = None
    mean_chord_um: float | None = None
    mean_free_path_um: float | None = None
    anisotropy_index: float | None = None
    degree_of_orientation: float | None = None
    band_spacing_um: float | None = None


class Nodularity(Record):
    particle_count: int
    nodule_count: int
    by_area_percent: float | None
    by_count_percent: float | None
    nodules_per_mm2: float
    particles_by_size_class: dict[int, int]


class LineCount(Record):
    """Test lines or circles laid over the grains. `score` is the weighted count that divides their length."""

    length_px: float
    score: float
    crossings: int
    tangents: int
    triple_points: int
    phase_edges: int
    mean_intercept_um: float | None


class Population(Record):
    g: float | None
    area_percent: float


class SizeClass(Record):
    """Whole grains up to this equivalent diameter, and above that of the class before."""

    up_to: float
    count_percent: float
    area_percent: float


class GrainDetails(Record):
    inside_count: int
    cut_count: int
    planimetric_count: float
    grains_per_mm2: float | None
    mean_area_um2: float | None
    heyn: LineCount | None
    abrams: LineCount | None
    elongation: float
    elongation_angle_deg: float
    anisotropy_index: float
    size_unit: Literal["µm", "px"]
    diameter_d10_d50_d90: tuple[float, float, float] | None
    size_classes: list[SizeClass]
    largest_area_um2: float | None
    largest_is_outlier: bool
    duplex: tuple[Population, Population] | None


class Variation(Record):
    """How a quantity varies over a mosaic, in square cells, row by row."""

    quantity: str
    cell_px: int
    values: list[list[float | None]]
