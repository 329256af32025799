"""What the analysis of cast iron reports."""

from typing import Any

from nital.measure.graphite import FORMS, SCHEMES, get_nodularity_key
from nital.measure.nodularity import Scheme
from nital.results.quantity import Quantity

SCHEME_NAMES: dict[Scheme, str] = {
    "iso-945": "ISO 945-4",
    "astm-e2567": "ASTM E2567",
    "jis-g5502": "JIS G5502",
    "iso-16112": "ISO 16112",
}
ISO_STEPS_KEY = "nodularity_iso_945_rounded_percent"


def list_iron_quantities(scheme: Scheme) -> list[Quantity]:
    sampling: dict[str, Any] = {"aggregation": "ratio", "needs_scale": True, "count_name": "particles"}
    sampling |= {"min_area_mm2": 4} if scheme == "iso-16112" else {"min_count": 500, "min_field_count": 5}
    size_class: dict[str, Any] = {"aggregation": "min", "precision": 0, "bounds": (1, 8), "needs_scale": True}
    size: dict[str, Any] = {"group": "Graphite size"}
    return [
        Quantity("graphite_form", "Graphite form", aggregation="mode", headline=True, aliases=("form",)),
        Quantity("graphite_percent", "Graphite", "%", aggregation="area", precision=1, headline=True),
        Quantity("nodularity_percent", "Nodularity", "%", precision=1, headline=True, **sampling),
        Quantity("nodules_per_mm2", "Nodules", "per mm²", headline=True, **sampling),
        Quantity("size_class", "Size class", headline=True, **size_class),
        Quantity("pearlite_percent", "Pearlite in the matrix", "%", aggregation="ratio", precision=1, headline=True),
        Quantity("ferrite_percent", "Ferrite in the matrix", "%", aggregation="ratio", precision=1),
        *(
            Quantity(get_nodularity_key(one), SCHEME_NAMES[one], "%", precision=1, group="Nodularity", **sampling)
            for one in SCHEMES
        ),
        Quantity(ISO_STEPS_KEY, "ISO 945-4 in steps of 5", "%", aggregation="derived", precision=0, group="Nodularity"),
        *(
            Quantity(f"{form}_percent", form.capitalize(), "%", aggregation="ratio", precision=1, group="Graphite form")
            for form in FORMS
        ),
        Quantity("particle_count", "Whole particles", aggregation="sum", precision=0, needs_scale=True, **size),
        Quantity("particles_per_mm2", "Particles", "per mm²", **sampling, **size),
        Quantity("mean_particle_um", "Mean size", "µm", aggregation="ratio", **size),
        Quantity("largest_particle_um", "Largest particle", "µm", aggregation="max", **size),
        Quantity("flake_length_um", "Flake length (five longest)", "µm", **size),
        Quantity("size_class_iso", "ISO 945-1 size", **size_class, **size),
        Quantity("size_class_a247", "ASTM A247 size", **size_class, **size),
    ]
