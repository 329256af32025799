"""The quantities of phase analyses."""

from collections.abc import Sequence
from typing import Any

from nital.report.palette import get_class_colour
from nital.results.quantity import Quantity

GRAPHITE_SAMPLING: dict[str, Any] = {
    "min_count": 500,
    "count_name": "graphite particles",
    "min_field_count": 5,
    "needs_scale": True,
}
NODULARITY_QUANTITIES = [
    Quantity("nodularity_percent", "Nodularity", "%", aggregation="ratio", headline=True, **GRAPHITE_SAMPLING),
    Quantity("nodularity_by_count_percent", "Nodularity by count", "%", aggregation="ratio", **GRAPHITE_SAMPLING),
    Quantity("nodules_per_mm2", "Nodules", "per mm²", aggregation="ratio", headline=True, **GRAPHITE_SAMPLING),
]

_DETAILS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "point_count_percent": ("Point count", "%", {"aggregation": "mean"}),
    "particle_count": ("Particles per field", "", {"aggregation": "mean", "precision": 0}),
    "particles_per_mm2": ("Particles", "per mm²", {}),
    "interceptions_per_mm": ("Interceptions", "per mm", {}),
    "mean_area_um2": ("Mean area", "µm²", {}),
    "largest_area_um2": ("Largest area", "µm²", {"aggregation": "max"}),
    "mean_chord_um": ("Mean chord", "µm", {"resolution_um": 0}),
    "mean_free_path_um": ("Mean free path", "µm", {"resolution_um": 0}),
    "anisotropy_index": ("Anisotropy index", "", {"precision": 2}),
    "degree_of_orientation": ("Degree of orientation", "", {"precision": 2, "bounds": (None, 1)}),
    "band_spacing_um": ("Band spacing", "µm", {"resolution_um": 0}),
}


def get_phase_key(phase: str, name: str = "fraction_percent") -> str:
    return f"{phase} {name}"


def list_fraction_quantities(classes: Sequence[str]) -> list[Quantity]:
    return [
        Quantity(
            get_phase_key(phase),
            phase,
            "%",
            name=phase,
            aggregation="area",
            headline=True,
            colour=get_class_colour(index),
            path=("fractions_percent", phase),
            interval_path=("fraction_intervals_percent", phase),
        )
        for index, phase in enumerate(classes)
    ]


def list_detail_quantities(classes: Sequence[str]) -> list[Quantity]:
    return [
        Quantity(
            get_phase_key(phase, name),
            label,
            unit,
            group=phase,
            path=("phases", phase, name),
            interval_path=(),
            **{"aggregation": "ratio"} | values,
        )
        for phase in classes
        for name, (label, unit, values) in _DETAILS.items()
    ]
