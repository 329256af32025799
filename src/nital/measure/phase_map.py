"""Everything that is measured in a label image of phases."""

import math
from collections.abc import Sequence

import numpy as np

from nital.errors import NitalError
from nital.measure.bands import OUTSIDE, Labels, sample_labels
from nital.measure.estimate import Estimate, compute_wilson_interval
from nital.measure.fractions import PhaseTally
from nital.measure.particles import iter_particles


def measure_phase_details(
    labels: Labels,
    tally: PhaseTally,
    pixel_size_um: float | None = None,
    deformation_axis: str = "horizontal",
    grid_points: int = 100,
) -> list[dict[str, Estimate]]:
    """For each class, its point count (E562), particles (E1245) and banding (E1268). Label 0 is excluded."""
    class_count = len(tally.area_px)
    particle_counts, cut_counts, max_areas_px = np.zeros((3, class_count + 1))
    for phases, regions in iter_particles(labels):
        np.add.at(particle_counts, phases, 1)
        np.add.at(cut_counts, phases, regions.is_cut)
        np.maximum.at(max_areas_px, phases, regions.area_px)
    point_counts = count_grid_points(labels, class_count, grid_points)
    field_px, details = float(tally.area_px.sum()), []
    for index, phase_px in enumerate(tally.area_px.tolist()):
        count = particle_counts[index + 1] - cut_counts[index + 1] / 2
        # Interceptions on test lines one pixel apart, which add up over fields of any size.
        interceptions = field_px * tally.crossings[:, index] / 2 / np.maximum(tally.steps, 1)
        along, across = interceptions.tolist()[:: 1 if deformation_axis == "horizontal" else -1]
        estimates = {
            "point_count_percent": point_counts[index],
            "particle_count": Estimate(value=int(particle_counts[index + 1])),
            "anisotropy_index": Estimate.from_ratio(across, along, count),
            "degree_of_orientation": estimate_orientation(across, along),
        }
        if um := pixel_size_um:
            field_um2, phase_um2, mean_length_um = field_px * um**2, phase_px * um**2, (along + across) / 2 * um
            estimates |= {
                "particles_per_mm2": Estimate.from_density(count, field_um2 / 1e6),
                "interceptions_per_mm": Estimate.from_ratio(1000 * mean_length_um, field_um2, count),
                "mean_area_um2": Estimate.from_ratio(phase_um2, count and max(count, 1), count),
                "largest_area_um2": Estimate(value=max_areas_px[index + 1] * um**2),
                "mean_chord_um": Estimate.from_ratio(phase_um2, mean_length_um, count),
                "mean_free_path_um": Estimate.from_ratio(field_um2 - phase_um2, across * um, count),
                "band_spacing_um": Estimate.from_ratio(field_um2, across * um, count),
            }
        details.append(estimates)
    return details


def get_class_number(name: str, classes: Sequence[str]) -> int:
    """The label of the phase with that name, in any letter case."""
    for candidates, expected in (list(classes), name), ([c.casefold() for c in classes], name.casefold()):
        if expected in candidates:
            return candidates.index(expected) + 1
    raise NitalError(f"there is no phase named {name!r}; the phases are {', '.join(classes)}")


def count_grid_points(labels: Labels, class_count: int, point_count: int) -> list[Estimate]:
    """Percent of a square grid's points in each class (E562). A point on a boundary is shared between its sides."""
    side = round(math.sqrt(point_count))
    rows, columns = np.meshgrid(*(((np.arange(side) + 0.5) * n / side).astype(int) for n in labels.shape))
    around = sample_labels(labels, rows.reshape(-1, 1) - [0, 0, 1, 1], columns.reshape(-1, 1) - [0, 1, 0, 1])
    around = around[around[:, 0] != OUTSIDE]
    if not len(around):
        return [Estimate()] * class_count
    touches = (around[:, :, None] == np.arange(1, class_count + 1)).any(axis=1)
    shares = (touches / touches.sum(axis=1, keepdims=True)).mean(axis=0).tolist()
    return [Estimate(value=100 * share, interval=compute_wilson_interval(share, len(around))) for share in shares]


def estimate_orientation(across: float, along: float) -> Estimate:
    """E1268's degree of orientation, from interceptions per length across and along the deformation axis."""
    numerator, denominator = across - along, across + (math.pi / 2 - 1) * along
    return Estimate(
        value=numerator / denominator if denominator else None, numerator=numerator, denominator=denominator
    )
