"""Pearlite in an unrolled section.

The structure network labels windows from the surface to the core, and a logistic regression on morphological filters
extends its labels to the whole section, at a small fraction of the network's cost per pixel.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import cv2
import numpy as np
from scipy.special import expit, softmax

from nital.errors import NotMeasurableError
from nital.image.micrograph import Micrograph, to_rgb
from nital.image.resampling import resample_image, round_zoom
from nital.image.tiles import place_square_window
from nital.measure.depth_profile import NO_PEARLITE
from nital.parallel import map_in_threads
from nital.segmentation.structure.inference import StructureLevels, compute_class_probabilities, load_structure_network
from nital.segmentation.surface.strip import Grid
from nital.simulate.truth import CONSTITUENT, VOID, Material

CAST_IRON = "The structure is that of a cast iron. Decarburisation is measured on ferrite-pearlite steel only."
WINDOW_PX = 128
WORKING_INTERCEPT_PX = 22
MAX_ZOOM = 3
SAMPLE_POSITIONS = (0.3, 0), (0.7, 0), (0.5, 0.2), (0.15, 0.35), (0.85, 0.55), (0.4, 0.8)
"""The centres of the network's windows, as fractions of the surface's length and of the metal's depth."""
CLOSING_SIZES_PX = 3, 5, 9, 15
MAX_GRAPHITE_SHARE = 0.2
MAX_PEARLITE_BRIGHTNESS = 0.82
"""Relative to ferrite."""
MIN_PEARLITE_PROBABILITY = 0.35
MIN_STEEL_PROBABILITY = 0.4
MIN_STEEL_SEPARATION, MIN_SEPARATION = 1.15, 1.8
"""Between the classes' grey levels, in summed deviations: where the network recognises the steel, and elsewhere."""
MIN_GRAIN_PROBABILITY = 0.25
_GRAINED_MATERIALS = [Material.PLAIN_GRAINS, Material.TWINNED_GRAINS, Material.FERRITE_PEARLITE]
_GREY, _NARROW_CLOSING, _WIDE_CLOSING, _FEATURE_COUNT = 0, 2, 3, 12
_RIDGE_PENALTY = 3e-6


@dataclass(frozen=True, eq=False)
class _NetworkLabels:
    """`index` selects the labelled cells of the grid."""

    index: tuple[np.ndarray, np.ndarray]
    is_pearlite: np.ndarray
    material_probabilities: np.ndarray


def find_pearlite(image: Micrograph, grid: Grid, depths: np.ndarray, is_metal: np.ndarray) -> np.ndarray:
    """The mask of pearlite. It and the array arguments are (columns, rows) of `grid`, and `depths` are in rows."""
    if is_metal.sum() < 100:
        raise NotMeasurableError(NO_PEARLITE)
    is_core = is_metal & (depths >= np.median(depths[::4, ::4][is_metal[::4, ::4]]))
    grey = grid.sample_mask(lambda window: image.read_window(window).to_grey8(), image.shape)
    intercept_px = min(  # banded pearlite is fine in one direction only
        grid.row_pitch_px * _measure_intercept(grey, is_core),
        grid.column_pitch_px * _measure_intercept(grey.T, is_core.T),
    )
    labels = _label_windows(
        image, grid, depths, is_metal, round_zoom(min(WORKING_INTERCEPT_PX / intercept_px, MAX_ZOOM))
    )
    if labels.material_probabilities.argmax() == Material.CAST_IRON and _may_be_graphite(
        grey[is_metal][::7], depths[is_metal][::7]
    ):
        raise NotMeasurableError(CAST_IRON)
    features = _compute_features(image, grid, max(1, int(intercept_px / 16)))
    samples = features[:, *labels.index].T
    ferrite_grey = np.quantile(samples[:, _GREY], 0.7, weights=~labels.is_pearlite + 1e-6, method="inverted_cdf")
    light = _fit_ferrite_level(features[_GREY], is_metal, max(float(ferrite_grey), 1))
    samples = samples / light[labels.index][:, None]
    # The network overlooks pearlite that is faint or has no texture, but no grain boundary is this wide.
    threshold = cv2.threshold(np.uint8(100 * samples[:, _GREY].clip(0, 2))[None], 0, 1, cv2.THRESH_OTSU)[0]
    has_boundaries = labels.material_probabilities[_GRAINED_MATERIALS].sum() > MIN_GRAIN_PROBABILITY
    is_patch = 100 * samples[:, _WIDE_CLOSING if has_boundaries else _NARROW_CLOSING] < threshold + 1
    weights = _fit_logistic_regression(samples, labels.is_pearlite | is_patch)
    scores = sum(weight * feature for weight, feature in zip(weights[1:].astype(np.float32), features, strict=True))
    is_pearlite = is_metal & (scores > -weights[0] * light)
    relative = features[_GREY, ::3, ::3] / light[::3, ::3]
    _check_constituents(
        relative[is_pearlite[::3, ::3]],
        relative[(is_metal & ~is_pearlite)[::3, ::3]],
        labels.material_probabilities[Material.FERRITE_PEARLITE],
    )
    return is_pearlite


def _measure_intercept(grey: np.ndarray, is_core: np.ndarray) -> float:
    """The geometric mean of the chords through dark and through bright structure along axis 1, in cells."""
    smoothed, is_core = cv2.GaussianBlur(grey[::4], (5, 1), 1), is_core[::4]
    is_dark = smoothed <= cv2.threshold(smoothed[is_core][None], 0, 1, cv2.THRESH_OTSU)[0]
    chord_count = np.count_nonzero(is_core[:, 1:] & is_core[:, :-1] & (is_dark[:, 1:] != is_dark[:, :-1])) / 2
    return max(1, float(np.sqrt(1.0 * (is_core & is_dark).sum() * (is_core & ~is_dark).sum()) / max(chord_count, 1)))


def _compute_features(image: Micrograph, grid: Grid, step: int) -> np.ndarray:
    """uint8 (features, columns, rows), filtered at 1 / `step`: grey, its closings, and their surroundings.

    A closing removes grain boundaries, and a blur before it joins the lamellae of pearlite.
    """

    def close(values: np.ndarray, size: int) -> np.ndarray:
        return cv2.morphologyEx(values, cv2.MORPH_CLOSE, np.ones((size, size), np.uint8))

    features = np.zeros((_FEATURE_COUNT, *grid.valid.shape), np.uint8)
    for block, window, positions in grid.iter_blocks(image.shape):
        grey = image.read_window(window).to_grey8()
        grey = cv2.blur(grey, (step, step))[step // 2 :: step, step // 2 :: step] if min(grey.shape) > step else grey
        grey = cv2.GaussianBlur(grey, (3, 3), 0.7)
        closings = [close(grey, size) for size in CLOSING_SIZES_PX]
        planes = [grey, *closings, close(cv2.blur(grey, (5, 5)), 7), cv2.blur(closings[1], (5, 5))]
        planes += [cv2.erode(closings[index], np.ones((size, size), np.uint8)) for index, size in ((1, 3), (2, 7))]
        planes += [cv2.blur(plane, (11, 11)) for plane in (grey, *closings[:2])]
        nearest = np.rint((positions - step // 2) / step).astype(np.int16)
        for feature, plane in zip(features, planes, strict=True):
            feature[block] = cv2.remap(plane, nearest, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    return features


def _fit_ferrite_level(grey: np.ndarray, is_metal: np.ndarray, ferrite_grey: float) -> np.ndarray:
    """The float32 grey level of ferrite under uneven light: biquadratic, and near `ferrite_grey` far from ferrite."""
    stride = max(1, round(np.sqrt(is_metal.sum() / 6000)))
    columns, rows = np.nonzero(is_metal[::stride, ::stride])
    values = grey[::stride, ::stride][columns, rows] / ferrite_grey
    along, across = (np.vander(np.linspace(-1, 1, length), 3) for length in grey.shape)
    basis = (along[stride * columns, :, None] * across[stride * rows, None]).reshape(-1, 9)
    coefficients = np.zeros(9)
    for tolerance in (0.15, 0.12, 0.1, 0.07, 0.07):
        is_ferrite = values > (1 - tolerance) * (1 + basis @ coefficients)
        design = basis[is_ferrite]
        coefficients = np.linalg.solve(design.T @ design + 10 * np.eye(9), design.T @ (values[is_ferrite] - 1))
    return (ferrite_grey * (1 + along @ coefficients.reshape(3, 3) @ across.T).clip(0.7, 1.4)).astype(np.float32)


def _select_sample_cells(depths: np.ndarray, is_metal: np.ndarray, margin_rows: float) -> Iterator[tuple[int, int]]:
    """Column and row for each of `SAMPLE_POSITIONS`, at least `margin_rows` deep where the metal allows it."""
    row_counts = is_metal.sum(1)
    columns = np.flatnonzero(row_counts >= 0.7 * np.median(row_counts[row_counts > 0]))
    for along, across in SAMPLE_POSITIONS:
        column = columns[int(along * len(columns))]
        rows = np.flatnonzero(is_metal[column])
        rows = rows[np.argsort(depths[column, rows])]
        yield column, rows[int(max(across * len(rows), min(margin_rows, len(rows) / 2)))]


def _label_windows(
    image: Micrograph, grid: Grid, depths: np.ndarray, is_metal: np.ndarray, zoom: Fraction
) -> _NetworkLabels:
    view, half_side_px = resample_image(image, zoom), WINDOW_PX / float(zoom) / 2
    reach = 1.5 * half_side_px / np.array([grid.column_pitch_px, grid.row_pitch_px])

    def locate_cells(cells: np.ndarray) -> np.ndarray:
        """Row and column in `view` of (n, 2) cells of the grid."""
        points = grid.origins[cells[:, 0]] + cells[:, 1:] * grid.row_pitch_px * grid.normals[cells[:, 0]]
        return np.floor((points[:, ::-1] + 0.5) * float(zoom)).astype(int)

    parts, indices, offsets = [], [], []
    for centre in np.array(list(_select_sample_cells(depths, is_metal, half_side_px / grid.row_pitch_px))):
        window = place_square_window(locate_cells(centre[None])[0] - WINDOW_PX // 2, WINDOW_PX, view.shape)
        parts.append(view.read_window(window))
        low, high = (centre - reach).clip(0).astype(int), (centre + reach).astype(int) + 1
        cells = np.argwhere(is_metal[low[0] : high[0], low[1] : high[1]]) + low
        cells = cells[:: len(cells) // 6000 * 2 + 1]
        offset = locate_cells(cells) - (window[0].start, window[1].start)
        is_inside = ((offset >= 0) & (offset < parts[-1].shape)).all(1)
        indices.append(cells[is_inside])
        offsets.append(tuple(offset[is_inside].T))
    # Shared levels keep the network from stretching the contrast of a window that has ferrite only.
    colours = np.vstack([to_rgb(part.to_float())[offset] for part, offset in zip(parts, offsets, strict=True)])
    levels, network = StructureLevels.measure(Micrograph(colours[None], 1)), load_structure_network()
    maps, surveys = zip(
        *map_in_threads(lambda part: network.run_all(["maps", "survey"], levels.build_input(part)), parts), strict=True
    )
    logits = np.hstack([planes[:, *offset] for planes, offset in zip(maps, offsets, strict=True)])
    # An isolated patch of pearlite is often classed as a void.
    is_pearlite = compute_class_probabilities(logits)[[CONSTITUENT, VOID]].sum(0) > MIN_PEARLITE_PROBABILITY
    is_deep = np.array(SAMPLE_POSITIONS)[:, 1] > 0
    materials = softmax(np.array(surveys)[is_deep, 2:], 1).mean(0)
    return _NetworkLabels(tuple(np.vstack(indices).T), is_pearlite, materials)


def _fit_logistic_regression(samples: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The intercept and the weights, by Newton's method."""
    design = np.column_stack([np.ones(len(samples)), samples])
    penalty = _RIDGE_PENALTY * len(design) * np.diag([1e-6, *np.ones(samples.shape[1])])
    weights = np.zeros(design.shape[1])
    for _ in range(8):
        predicted = expit(design @ weights)
        hessian = design.T * (predicted * (1 - predicted)) @ design + penalty
        weights += np.linalg.solve(hessian, design.T @ (targets - predicted) - penalty @ weights)
    return weights


def _may_be_graphite(grey: np.ndarray, depths: np.ndarray) -> bool:
    """Whether the darkest pixels are few and reach the surface. Plain pearlite looks like graphite too."""
    dark, bright = np.quantile(grey, [0.02, 0.95])
    is_darkest, (outer, middle) = grey <= dark + 0.25 * (bright - dark), np.quantile(depths, [0.25, 0.5])
    inner_share = is_darkest[depths >= middle].mean()
    return bool(inner_share < MAX_GRAPHITE_SHARE and is_darkest[depths <= outer].mean() > 0.4 * inner_share)


def _check_constituents(dark: np.ndarray, bright: np.ndarray, steel_probability: float) -> None:
    """Raises `NotMeasurableError` unless the classes are distinct constituents, and not shading or grain contrast."""
    if not (dark.size and bright.size):
        raise NotMeasurableError(NO_PEARLITE)
    separation = (bright.mean() - dark.mean()) / (bright.std() + dark.std() + 1e-6)
    min_separation = MIN_STEEL_SEPARATION if steel_probability > MIN_STEEL_PROBABILITY else MIN_SEPARATION
    if separation < min_separation or dark.mean() > MAX_PEARLITE_BRIGHTNESS * bright.mean():
        raise NotMeasurableError(NO_PEARLITE)
