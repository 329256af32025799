"""The form, size and nodularity of numbered graphite particles."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from nital.measure.estimate import Estimate
from nital.measure.nodularity import (
    A247_SIZE_LIMITS_UM,
    ISO_16112_NODULE_ROUNDNESS,
    ISO_SIZE_LIMITS_UM,
    MIN_FERET_UM,
    Scheme,
    classify_sizes,
    compute_count_weights,
    compute_roundness,
    estimate_nodularity,
    mark_nodules,
)
from nital.measure.regions import Regions

FORMS = "spheroidal", "vermicular", "flake"
SPHEROIDAL, VERMICULAR, FLAKE, TOO_SMALL = range(4)
SCHEMES: tuple[Scheme, ...] = get_args(Scheme.__value__)
MIN_FLAKE_SLENDERNESS = 10
MIN_RESOLVED_THICKNESS_PX = 3  # blur makes thinner flakes look this thick
MIN_FERET_PX = 8
"""Without a scale, smaller particles have no form."""

_FORM_ROUNDNESS = 0.85, 0.39, 0.15
"""What a particle counts as when a person changes its form."""


@dataclass(frozen=True, eq=False)
class GraphiteParticles:
    """One row for each particle. `forms` are indices into `FORMS`, or `TOO_SMALL`."""

    regions: Regions
    forms: np.ndarray
    roundness: np.ndarray

    @property
    def is_counted(self) -> np.ndarray:
        return (self.forms != TOO_SMALL) & ~self.regions.is_cut

    @property
    def form_areas_px(self) -> np.ndarray:
        return np.bincount(self.forms, self.regions.area_px, TOO_SMALL + 1)[:TOO_SMALL]

    @property
    def form(self) -> int:
        """Flake if half the area is; otherwise spheroidal if half that of the whole particles is."""
        if 2 * self.form_areas_px[FLAKE] >= self.form_areas_px.sum():
            return FLAKE
        is_judged = self.is_counted if self.is_counted.any() else self.forms != TOO_SMALL
        share = np.average(self.forms[is_judged] == SPHEROIDAL, weights=self.regions.area_px[is_judged])
        return SPHEROIDAL if share >= 0.5 else VERMICULAR


def classify_graphite(regions: Regions, pixel_size_um: float | None, overrides: Mapping[int, int]) -> GraphiteParticles:
    """`overrides` are forms by row. Slenderness is the longest caliper over the thickness, 2 area / perimeter."""
    feret, roundness = regions.feret_px, compute_roundness(regions)
    thickness = 2 * regions.area_px / regions.perimeter_px
    min_slenderness = np.where(thickness < MIN_RESOLVED_THICKNESS_PX, 0.6, 1) * MIN_FLAKE_SLENDERNESS
    is_small = feret * pixel_size_um < MIN_FERET_UM if pixel_size_um else feret < MIN_FERET_PX
    is_flake = (feret >= min_slenderness * thickness) & (roundness < 0.3)
    forms = np.select([is_small, is_flake, mark_nodules(regions)], [TOO_SMALL, FLAKE, SPHEROIDAL], VERMICULAR)
    for row, form in overrides.items():
        if forms[row] not in (form, TOO_SMALL):
            forms[row], roundness[row] = form, _FORM_ROUNDNESS[form]
    return GraphiteParticles(regions, forms, roundness)


def get_nodularity_key(scheme: Scheme) -> str:
    return f"nodularity_{scheme.replace('-', '_')}_percent"


def measure_graphite_sizes(
    particles: GraphiteParticles, pixel_size_um: float, area_mm2: float, shape: tuple[int, ...], scheme: Scheme
) -> dict[str, Estimate]:
    """The quantities that need a scale. Flake graphite has no nodularity."""
    regions, counted, has_form = particles.regions, particles.is_counted, particles.forms != TOO_SMALL
    feret_um, weights = regions.feret_px * pixel_size_um, compute_count_weights(regions, shape)
    largest_um, count = feret_um.max(keepdims=True), int(counted.sum())

    def estimate_density(is_selected: np.ndarray) -> Estimate:
        return replace(Estimate.from_density(float(weights[is_selected].sum()), area_mm2), count=count)

    iso_class, a247_class = (
        int(classify_sizes(largest_um, one)[0]) for one in (ISO_SIZE_LIMITS_UM, A247_SIZE_LIMITS_UM)
    )
    estimates = {
        "size_class": Estimate(value=a247_class if scheme == "astm-e2567" else iso_class),
        "size_class_iso": Estimate(value=iso_class),
        "size_class_a247": Estimate(value=a247_class),
        "largest_particle_um": Estimate(value=float(largest_um[0])),
        "particles_per_mm2": estimate_density(has_form),
        "particle_count": Estimate(value=count),
    }
    if count:
        sizes = feret_um[counted]
        variation = float(sizes.std() / sizes.mean())
        estimates["mean_particle_um"] = Estimate.from_ratio(float(sizes.sum()), count, count, variation)
    if particles.form == FLAKE:
        longest = np.sort(feret_um[particles.forms == FLAKE])[-5:]
        no_value = Estimate(cause="A field with flake graphite has no nodularity.")
        estimates |= dict.fromkeys(("nodularity_percent", "nodules_per_mm2"), no_value)
        return estimates | {"flake_length_um": Estimate(value=float(longest.mean()))}

    for one in SCHEMES:
        estimates[get_nodularity_key(one)] = estimate_nodularity(
            regions.area_px[counted], particles.roundness[counted], one
        )
    is_nodule = particles.forms == SPHEROIDAL
    if scheme == "iso-16112":
        is_nodule &= regions.is_cut | (particles.roundness >= ISO_16112_NODULE_ROUNDNESS)
    return estimates | {
        "nodularity_percent": estimates[get_nodularity_key(scheme)],
        "nodules_per_mm2": estimate_density(is_nodule),
    }
