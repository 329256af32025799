"""What the analysis of cast iron reports."""

from typing import Any

from nital.analyses.iron.forms import FORMS, SCHEMES, get_nodularity_key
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
    size: dict[str, Any] = {"group": "Graphite size", "sampled_as": "particles_per_mm2"}
    variant: dict[str, Any] = {"group": "Nodularity", "sampled_as": "nodularity_percent"}
    form_share: dict[str, Any] = {"group": "Graphite form", "sampled_as": "particles_per_mm2"}
    matrix: dict[str, Any] = {"aggregation": "ratio", "precision": 1, "sampled_as": "pearlite_percent"}
    return [
        Quantity("graphite_form", "Graphite form", aggregation="mode", headline=True, aliases=("form",)),
        Quantity("graphite_percent", "Graphite", "%", aggregation="area", precision=1, headline=True),
        Quantity("nodularity_percent", "Nodularity", "%", precision=1, headline=True, **sampling),
        Quantity("nodules_per_mm2", "Nodules", "per mm²", headline=True, **sampling),
        Quantity("size_class", "Size class", headline=True, sampled_as="particles_per_mm2", **size_class),
        Quantity("pearlite_percent", "Pearlite in the matrix", "%", headline=True, **matrix),
        Quantity("ferrite_percent", "Ferrite in the matrix", "%", **matrix),
        Quantity("carbide_percent", "Carbide", "%", aggregation="area", precision=1, sampled_as="graphite_percent"),
        *(
            Quantity(get_nodularity_key(one), SCHEME_NAMES[one], "%", precision=1, **variant, **sampling)
            for one in SCHEMES
        ),
        Quantity(ISO_STEPS_KEY, "ISO 945-4 in steps of 5", "%", aggregation="derived", precision=0, **variant),
        *(
            Quantity(f"{form}_percent", form.capitalize(), "%", aggregation="ratio", precision=1, **form_share)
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
