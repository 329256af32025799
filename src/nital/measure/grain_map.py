"""Everything that is measured in a label image of grains."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nital.measure import grain_sizes
from nital.measure.bands import EmptyRegionError, Labels, sample_labels
from nital.measure.details import GrainDetails
from nital.measure.estimate import Estimate, get_t_quantile
from nital.measure.grain_number import count_planimetric
from nital.measure.intercepts import Box, Traverse, place_abrams_circles, place_heyn_lines, traverse_paths
from nital.measure.regions import COLUMN_CHORDS, ROW_CHORDS, Regions, fit_ellipse, measure_regions

MIN_GRAIN_COUNT = 50
MIN_INTERCEPT_PX = 6
MIN_ELONGATION = 1.15  # below it, the four test directions average to within 0.01 G of the geometric mean
CHORD_VARIATION = 0.6  # deviation over mean of the chords through equiaxed grains


@dataclass(frozen=True, eq=False)
class GrainMeasurement:
    """`numbers` are the labels that occur; `regions` and `is_corner` have one row for each."""

    estimates: dict[str, Estimate]
    details: GrainDetails
    warnings: list[str]
    numbers: np.ndarray
    regions: Regions
    is_corner: np.ndarray
    heyn: Traverse
    abrams: Traverse


def measure_grain_map(
    labels: Labels,
    pixel_size_um: float | None = None,
    deformation_axis: str = "horizontal",
    counted: Labels | None = None,
) -> GrainMeasurement:
    """Measure grains numbered from 1, with no boundary lines between them, following the method of ASTM E112.

    Label 0 is excluded area, and a grain that touches it is cut. For the grains of one phase, give `counted`,
    non-zero wherever the image is not excluded: 0 within it is then another phase, which cuts no grain.
    """
    numbers, regions = measure_regions(labels, counted)
    if not len(numbers):
        raise EmptyRegionError
    left, right, top, bottom = regions.box
    box = int(left.min()), int(right.max()), int(top.min()), int(bottom.max())
    on_corners = sample_labels(labels, np.array(box)[[2, 2, 3, 3]], np.array(box)[[0, 1, 0, 1]], counted)
    is_corner = np.isin(numbers, on_corners) & regions.is_cut
    inside, cut = int((~regions.is_cut).sum()), int((regions.is_cut & ~is_corner).sum())
    count = count_planimetric(inside, cut, int(np.isin(on_corners, numbers[is_corner]).sum()))

    area_px = float(regions.area_px.sum())
    row_chords, column_chords = regions.sums[:, [ROW_CHORDS, COLUMN_CHORDS]].sum(axis=0)
    intercept_px = area_px / math.sqrt(row_chords * column_chords)
    covariance = regions.covariance[:, ~regions.is_cut if inside else slice(None)].sum(axis=1)
    major, minor, angle = fit_ellipse(covariance)
    stretch = compute_stretch(covariance) if inside and major / minor >= MIN_ELONGATION else np.eye(2)
    heyn = traverse_paths(labels, place_heyn_lines(box, intercept_px, stretch), counted, stretch)
    abrams = traverse_paths(labels, place_abrams_circles(box, intercept_px, stretch), counted, stretch)

    mean_area_um2 = pixel_size_um and area_px * pixel_size_um**2 / count
    details = GrainDetails(
        inside_count=inside,
        cut_count=len(numbers) - inside,
        planimetric_count=count,
        grains_per_mm2=mean_area_um2 and 1e6 / mean_area_um2,
        mean_area_um2=mean_area_um2,
        heyn=heyn.summarise(pixel_size_um),
        abrams=abrams.summarise(pixel_size_um),
        elongation=major / minor,
        elongation_angle_deg=float(angle),
        anisotropy_index=(column_chords / row_chords) ** (1 if deformation_axis == "horizontal" else -1),
        **_measure_sizes(regions, box, pixel_size_um),
    )
    warnings = _check_sampling(details, intercept_px)
    return GrainMeasurement(
        _build_estimates(details, regions), details, warnings, numbers, regions, is_corner, heyn, abrams
    )


def compute_stretch(covariance: np.ndarray) -> np.ndarray:
    """The area-preserving 2 x 2 matrix that turns equiaxed grains into grains with these second moments.

    Test lines that are stretched with the grains give the geometric mean of the principal directions' intercepts.
    """
    xx, yy, xy = covariance / math.sqrt(covariance[0] * covariance[1] - covariance[2] ** 2)
    return np.array([[xx + 1, xy], [xy, yy + 1]]) / math.sqrt(xx + yy + 2)


def _measure_sizes(regions: Regions, box: Box, pixel_size_um: float | None) -> dict[str, Any]:
    whole = ~regions.is_cut
    diameters = regions.diameter_px[whole] * (pixel_size_um or 1)
    weights = grain_sizes.compute_frame_weights(regions, box)[whole]
    return {
        "size_unit": "µm" if pixel_size_um else "px",
        "diameter_d10_d50_d90": grain_sizes.compute_percentiles(diameters, weights),
        "size_classes": grain_sizes.bin_sizes(diameters, weights),
        "largest_area_um2": pixel_size_um and regions.area_px.max() * pixel_size_um**2,
        "largest_is_outlier": grain_sizes.has_outliers(regions.area_px, regions.is_cut),
        "duplex": grain_sizes.split_duplex_populations(regions.area_px, regions.is_cut, pixel_size_um),
    }


def _build_estimates(details: GrainDetails, regions: Regions) -> dict[str, Estimate]:
    """One field's interval takes the count as Poisson's, or wider where sizes vary more."""
    count = details.planimetric_count
    estimates = {
        "grain_count": Estimate(value=len(regions)),
        "inside_count": Estimate(value=details.inside_count),
        "cut_count": Estimate(value=details.cut_count),
        "planimetric_count": Estimate(value=count),
        **_estimate_shape(details, regions),
        "ala_fields": Estimate(value=int(details.largest_is_outlier), count=count),
        "duplex_fields": Estimate(value=int(details.duplex is not None), count=count),
    }
    if details.mean_area_um2 is None:
        return estimates
    area_um2, variation = count * details.mean_area_um2, max(1, regions.area_px.std() / regions.area_px.mean())
    estimates["grains_per_mm2"] = Estimate.from_ratio(count, area_um2 / 1e6, count, variation)
    estimates["mean_area_um2"] = Estimate.from_ratio(area_um2, count, count, variation)
    estimates["largest_area_um2"] = Estimate(value=details.largest_area_um2, count=count)
    for percentile, diameter in zip((10, 50, 90), details.diameter_d10_d50_d90 or (), strict=False):
        estimates[f"d{percentile}_um"] = Estimate(value=diameter, count=count)
    for key, lines in ("heyn_intercept_um", details.heyn), ("abrams_intercept_um", details.abrams):
        if lines and (length := lines.mean_intercept_um):
            error = math.hypot(variation / math.sqrt(count) / 2, CHORD_VARIATION / math.sqrt(lines.score))
            factor = math.exp(get_t_quantile(max(count - 1, 1)) * error)
            estimates[key] = Estimate(value=length, interval=(length / factor, length * factor), count=count)
    return estimates


def _estimate_shape(details: GrainDetails, regions: Regions) -> dict[str, Estimate]:
    """Both are ratios of sums over grains, so their errors follow from each grain's residual."""
    count = details.planimetric_count
    multiplier = get_t_quantile(max(count - 1, 1))
    xx, yy, xy = regions.covariance[:, ~regions.is_cut if details.inside_count else slice(None)]
    angle = np.radians(2 * details.elongation_angle_deg)
    difference = (xx - yy) * np.cos(angle) - 2 * xy * np.sin(angle)  # between the moments along and across the axis
    pairs = {
        "elongation": (details.elongation, xx + yy + difference, xx + yy - difference, 0.5),
        "anisotropy_index": (details.anisotropy_index, regions.sums[:, ROW_CHORDS], regions.sums[:, COLUMN_CHORDS], 1),
    }
    estimates = {}
    for key, (value, first, second, exponent) in pairs.items():
        factor = math.exp(multiplier * exponent * np.linalg.norm(first / first.sum() - second / second.sum()))
        estimates[key] = Estimate(value=value, interval=(value / factor, value * factor), count=count)
    return estimates


def _check_sampling(details: GrainDetails, intercept_px: float) -> list[str]:
    warnings = []
    if details.planimetric_count < MIN_GRAIN_COUNT:
        warnings.append(f"Too few grains: a field should hold {MIN_GRAIN_COUNT} or more. Use a lower magnification.")
    elif details.cut_count > details.inside_count:
        warnings.append("Most grains touch the frame or excluded area and count as half, so planimetric G reads low.")
    if intercept_px < MIN_INTERCEPT_PX:
        warnings.append("The grains are only a few pixels across, so G is uncertain. Use a higher magnification.")
    if details.duplex:
        sizes = " and ".join(
            f"{p.area_percent:.0f}% {word}" + ("" if p.g is None else f" (G {p.g:.1f})")
            for p, word in zip(details.duplex, ("fine", "coarse"), strict=True)
        )
        warnings.append(f"The structure looks duplex, which one G does not describe: {sizes} by area.")
    return warnings
