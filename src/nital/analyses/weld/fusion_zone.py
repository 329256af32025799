"""From clicks to the outlines of the metal and of the fusion zone.

A weld is one large, compact area, so it is found on a coarse grid: first metal against mount, and then weld against
parent metal with features that do not reach across the surface. Each step weighs a classifier, the distances to the
clicks and the edges in one minimum cut.
"""

from itertools import pairwise

import cv2
import numpy as np

from nital.analyses.weld.graph_cut import cut_graph
from nital.errors import NotMeasurableError
from nital.image.micrograph import Micrograph, to_rgb
from nital.segmentation.class_map import IGNORE, MOUNT, ClassMap, Marks

WELD, PARENT = "weld", "parent"
ROLES = WELD, PARENT, MOUNT

_FINE_SIDE_PX, GRID_SIDE_PX = 1200, 400
_SAMPLE_RADIUS, _CERTAIN_RADIUS = 6, 1  # in cells, around a click
_CERTAIN_EVIDENCE = 1000
_PROBABILITY_FLOOR = 0.05
_METAL_SMOOTHNESS, _WELD_SMOOTHNESS = 2, 4
_DISTANCE_WEIGHT = 1.5
_SAMPLE_COUNT = 1500
_SEED_COUNT = 6
_MIN_PRIOR = -6  # log odds that no classifier's evidence outweighs
_TAIL_SHARE = 0.12
_REFINED_CELLS = 4
_MIN_CONTRAST_RATIO = 50


def classify_weld(image: Micrograph, marks: Marks) -> ClassMap:
    """`marks` have all of `ROLES`. Clicks on "ignore" count as mount."""
    step = max(1, max(image.shape) // (4 * _FINE_SIDE_PX))
    part = image.read_window(np.s_[::step, ::step])
    fine = cv2.cvtColor(_shrink(to_rgb(part.to_uint8()), _FINE_SIDE_PX).astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    colours = _shrink(fine, GRID_SIDE_PX)
    valid = _resize(part.get_valid_mask().astype(np.float32), colours.shape) > 0.5
    cells = ((marks.points + 0.5) * np.divide(valid.shape, image.shape)[::-1]).astype(int)
    weld_seeds, parent_seeds, mount_seeds = (
        _draw_points(cells[np.isin(np.array(marks.roles)[marks.indices], roles)], valid.shape)
        for roles in ([WELD], [PARENT], [MOUNT, IGNORE])
    )
    textures = _measure_textures(fine, valid.shape)
    metal = _find_metal(colours, textures, valid | weld_seeds | parent_seeds, weld_seeds, parent_seeds, mount_seeds)
    weld = _find_weld(colours, textures, metal, weld_seeds & metal, parent_seeds & metal)
    is_metal = _refine_boundary(fine, metal, ~metal)
    # The outermost pixels mix metal with mount, which may look like the darker of weld and parent metal.
    core = cv2.erode((is_metal > 0).view(np.uint8), np.ones((5, 5), np.uint8)).astype(np.float32)
    weights = cv2.GaussianBlur(core, (0, 0), 2)[..., None] + 1e-12
    inner = np.where(core[..., None] > 0, fine, cv2.GaussianBlur(fine * core[..., None], (0, 0), 2) / weights)
    is_weld = _refine_boundary(inner, weld, metal & ~weld)
    labels = np.where(
        _resize(is_metal, image.shape) > 0, np.uint8(2) - (_resize(is_weld, image.shape) > 0), np.uint8(3)
    )
    return ClassMap(labels * image.get_valid_mask(), ROLES, image.warnings)


def sample_marks(class_map: ClassMap) -> Marks:
    """A few points of each role, far apart and deep within its area."""
    step, rows = max(1, max(class_map.labels.shape) // GRID_SIDE_PX), []
    labels = ClassMap(np.asarray(class_map.labels[::step, ::step]), class_map.roles)
    for index, role in enumerate(ROLES):
        depth = _measure_distance(~np.pad(cv2.medianBlur(labels.select(role).view(np.uint8), 9).view(bool), 1))
        min_depth = max(2, float(depth.max()) / 2)
        for _ in range(_SEED_COUNT):
            _, deepest, _, (x, y) = cv2.minMaxLoc(depth)
            rows += [((x - 1) * step, (y - 1) * step, index)] * (deepest >= min_depth)
            cv2.circle(depth, (x, y), round(deepest), [0], -1)
    points = np.array(rows, int).reshape(-1, 3)
    return Marks.from_points(points[:, :2], points[:, 2], ROLES)


def _find_metal(
    colours: np.ndarray,
    textures: np.ndarray,
    valid: np.ndarray,
    weld: np.ndarray,
    parent: np.ndarray,
    mount: np.ndarray,
) -> np.ndarray:
    """`weld`, `parent` and `mount` mark the clicks. Pores and cracks within the metal belong to it."""
    median = np.dstack([cv2.medianBlur(plane, 5) for plane in cv2.split(colours)])
    features = np.dstack([colours, median, np.log(cv2.GaussianBlur(textures[..., :1], (0, 0), 1) + 0.05)])
    seeds = weld | parent
    # A gap between two specimens is thin, so only the cells like its clicks are sampled around them.
    samples = [_grow_alike(one, median) for one in (seeds, mount)]
    evidence = _estimate_evidence(features, valid, *samples)
    metal = cut_graph(_fix_seeds(evidence, seeds, mount), colours, valid, _METAL_SMOOTHNESS)
    core = _select_components(_erode(metal, 2) | seeds, seeds)  # without bubbles and clips that touch the surface
    metal = _select_components(metal & (_measure_distance(core) <= 4), seeds)
    return ~(_select_components(~metal, mount) | ~fill_holes(metal))


def _find_weld(
    colours: np.ndarray, textures: np.ndarray, metal: np.ndarray, weld_seeds: np.ndarray, parent_seeds: np.ndarray
) -> np.ndarray:
    if not (weld_seeds.any() and parent_seeds.any()):
        raise NotMeasurableError("The clicks on different roles lie too close together.")
    colours, textures = _fill_from_interior(colours, metal, 2), _fill_from_interior(textures, metal, 4)
    features = np.dstack(
        [
            *(cv2.GaussianBlur(colours, (0, 0), sigma) for sigma in (0.7, 2)),
            *(np.log(cv2.GaussianBlur(textures, (0, 0), sigma) + 0.05) for sigma in (1.5, 3)),
        ]
    )
    weld_distance, parent_distance = (_measure_distance(seeds) + _SAMPLE_RADIUS for seeds in (weld_seeds, parent_seeds))
    prior = _DISTANCE_WEIGHT * np.log(parent_distance / weld_distance)
    reach = float(weld_distance[parent_seeds].min())
    prior = np.minimum(prior, 1) - np.maximum(weld_distance / max(reach, _measure_spacing(weld_seeds)) - 1, 0) * 2
    samples = [metal & (distance <= 2 * _SAMPLE_RADIUS) for distance in (weld_distance, parent_distance)]
    weld, domain = weld_seeds, metal & (_measure_distance(prior > _MIN_PRIOR) <= 2)  # the rest is parent metal
    for _ in range(2):  # the second classifier learns from all that the first cut found
        evidence = _fix_seeds(_estimate_evidence(features, domain, *samples) + prior, weld_seeds, parent_seeds)
        weld = _select_components(cut_graph(evidence, colours, domain, _WELD_SMOOTHNESS), weld_seeds)
        samples = [_erode(weld, 1) | weld_seeds, _erode(~weld, 3) & metal & (prior > _MIN_PRIOR) | parent_seeds]
    weld = metal & ~_select_components(~weld, parent_seeds | ~metal)
    # Dark grains and cracks beside a toe leave tails that are much thinner than the weld.
    radius = _TAIL_SHARE * float(_measure_distance(~weld).max())
    return weld & (
        _measure_distance(_select_components(_erode(weld, radius) | weld_seeds, weld_seeds)) <= 2 * radius + 1
    )


def _measure_spacing(seeds: np.ndarray) -> float:
    """The median distance from a click to its nearest neighbour."""
    from scipy.spatial import KDTree

    points = np.argwhere(seeds)
    return float(np.median(KDTree(points).query(points, [2])[0])) if len(points) > 1 else 0


def _estimate_evidence(
    features: np.ndarray, domain: np.ndarray, positives: np.ndarray, negatives: np.ndarray
) -> np.ndarray:
    """Log odds for the cells of `domain`, from a small forest."""
    from sklearn.ensemble import ExtraTreesClassifier

    table, rng = features.reshape(-1, features.shape[2]), np.random.default_rng(0)
    rows = [rng.permutation(np.flatnonzero(mask))[:_SAMPLE_COUNT] for mask in (negatives, positives)]
    forest = ExtraTreesClassifier(20, min_samples_leaf=3, class_weight="balanced", random_state=0)
    forest.fit(table[np.concatenate(rows)], np.repeat([0, 1], list(map(len, rows))))
    against, in_favour = forest.predict_proba(features[domain]).T + _PROBABILITY_FLOOR
    evidence = np.zeros(domain.shape)
    evidence[domain] = np.log(in_favour / against)
    return evidence


def _fix_seeds(evidence: np.ndarray, positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    for radius in _CERTAIN_RADIUS, 0:
        for seeds, sign in (negatives, -1), (positives, 1):
            evidence = np.where(_measure_distance(seeds) <= radius, sign * _CERTAIN_EVIDENCE, evidence)
    return evidence


def _refine_boundary(fine: np.ndarray, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """At the size of `fine`, positive inside. Near the boundary, pixels go by colour if the sides differ in it."""
    colours = _resize(fine, inside.shape)
    filled = [_fill_from_interior(colours, mask, 2) for mask in (inside, outside)]
    first, second = means = [cv2.GaussianBlur(one, (0, 0), 2) for one in filled]
    variance = cv2.GaussianBlur((np.subtract(filled, means) ** 2).sum((0, 3)), (0, 0), 3)
    contrast = ((first - second) ** 2).sum(-1)
    # The projection of a colour onto the line between the two means, weighted by how distinct those are.
    weights = (first - second) / (contrast + _MIN_CONTRAST_RATIO * (variance + 0.1))[..., None]
    offset = (weights * (first + second) / 2).sum(-1)
    projection = (_resize(weights, fine.shape) * cv2.GaussianBlur(fine, (0, 0), 0.6)).sum(-1) - _resize(
        offset, fine.shape
    )
    distance = cv2.GaussianBlur(_measure_distance(outside) - _measure_distance(inside), (0, 0), 0.8)
    return _resize(distance, fine.shape) + 2 * _REFINED_CELLS * np.clip(projection, -0.5, 0.5)


def _measure_textures(fine: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The energy of lightness in three bands of detail, and of the yellow-blue axis in one."""
    lightness, _, yellow = cv2.split(fine)
    levels = [lightness, *(cv2.GaussianBlur(lightness, (0, 0), sigma) for sigma in (1, 2, 4))]
    pairs = [*pairwise(levels), (yellow, cv2.GaussianBlur(yellow, (0, 0), 3))]
    return np.dstack([_resize(cv2.absdiff(*pair), shape) for pair in pairs])


def _grow_alike(seeds: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """The seeds, and of the cells around them the half that is most like the nearest seed."""
    from scipy.ndimage import distance_transform_edt

    distances, nearest = distance_transform_edt(~seeds, return_indices=True)
    is_near, differences = distances <= _SAMPLE_RADIUS, np.linalg.norm(colours - colours[*nearest], axis=2)
    return is_near & (differences <= 3 * np.median(differences[is_near]))


def _fill_from_interior(values: np.ndarray, mask: np.ndarray, margin: int) -> np.ndarray:
    """Outside `mask`, and within `margin` of its edge, the value of the nearest cell further inside."""
    from scipy.ndimage import distance_transform_edt

    interior = eroded if (eroded := _erode(mask, margin)).any() else mask
    return values[*distance_transform_edt(~interior, return_distances=False, return_indices=True)]


def fill_holes(mask: np.ndarray) -> np.ndarray:
    background = np.pad(mask, 1).view(np.uint8)
    cv2.floodFill(background, None, (0, 0), [2])
    return background[1:-1, 1:-1] != 2


def _select_components(mask: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    components = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)[1]
    return mask & np.isin(components, components[seeds])


def _draw_points(points: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    mask = np.zeros(shape, bool)
    mask[points[:, 1], points[:, 0]] = True
    return mask


def _measure_distance(mask: np.ndarray) -> np.ndarray:
    return np.minimum(cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5), sum(mask.shape))


def _erode(mask: np.ndarray, radius: float) -> np.ndarray:
    return _measure_distance(~mask) > radius


def _shrink(values: np.ndarray, side_px: int) -> np.ndarray:
    factor = min(1, side_px / max(values.shape[:2]))
    return _resize(values, [max(2, round(factor * length)) for length in values.shape[:2]])


def _resize(values: np.ndarray, shape: tuple[int, ...] | list[int]) -> np.ndarray:
    interpolation = cv2.INTER_AREA if shape[0] < len(values) else cv2.INTER_LINEAR
    return cv2.resize(values, (shape[1], shape[0]), interpolation=interpolation)
