"""Building the hybrid method's training tables: the same pixels in several rotated, zoomed and relit views."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import cv2
import numpy as np

from nital.image.micrograph import Micrograph
from nital.image.tiles import Tile, get_full_window, get_window_shape, split_tiles
from nital.networks.augment import augment_intensity
from nital.parallel import map_in_threads
from nital.progress import track_progress
from nital.segmentation.examples import Example
from nital.segmentation.hybrid.features import MARGIN_PX, HybridFeatures
from nital.segmentation.hybrid.interior import compute_edge_distance, find_interior_positions
from nital.segmentation.hybrid.table import (
    SPARSE_SITE_COUNT,
    LabelledTable,
    PixelTable,
    compute_label_weights,
    compute_site_ids,
)
from nital.segmentation.lighting import get_block_window, measure_surroundings, mirror_excluded
from nital.segmentation.sampling import PixelSample, sample_pixels

# Few labels cannot show how a phase varies in scale, so zoomed views stand in. Beside many labels they cost accuracy.
_SPARSE_ZOOMS, _DENSE_ZOOMS = np.array([1, 0.56, 1, 0.75, 0.42, 1.4, 1]), np.ones(6)
_MIN_VIEW_COST = float(np.sum(_SPARSE_ZOOMS[:3] ** 2))
# Pixels of features over all views, which bound the training time. Masks have many labels that repeat each other.
_MIN_BUDGET_PX, _MAX_BUDGET_PX = 6_000_000, 48_000_000
_BUDGET_PX_PER_PATCH, _BUDGET_PX_PER_MASK = 400_000, 2_000_000
_MAX_OVERSAMPLING = 10
_PATCH_PX, _PATCH_MARGIN_PX = 96, 48
_PIXELS_PER_CLASS, _UNLABELLED_COUNT = 2500, 6000


@dataclass(frozen=True, eq=False)
class _Patch:
    """A tile of an image, with the rows of the pixel sample that lie in its core."""

    image_index: int
    tile: Tile
    sample_rows: np.ndarray
    unlabelled_count: int


@dataclass(frozen=True, eq=False)
class _ViewJob:
    """`survey` is the whole image's, cut to the patch; `positions` is (2, n) in the patch."""

    part: Micrograph
    survey: np.ndarray
    positions: np.ndarray
    view: int
    zoom: float
    seed: int


def build_tables(
    examples: Sequence[Example], shapes: Sequence[tuple[int, int]], class_count: int, features: HybridFeatures
) -> tuple[LabelledTable, PixelTable, PixelSample]:
    """The labelled and the unlabelled pixels, and the sample that has one entry for each labelled one."""
    sample, budget_px = _sample_labels(examples, shapes, class_count)
    sample_positions, weights = np.stack([sample.rows, sample.columns]), np.empty(len(sample), np.float32)
    patches = _choose_patches(shapes, sample, budget_px)
    area_px = sum(math.prod(get_window_shape(patch.tile.outer)) for patch in patches)
    class_sites = np.unique([sample.classes, sample.images, compute_site_ids(sample_positions)], axis=1)[0]
    is_sparse = np.median(np.unique_counts(class_sites).counts) <= SPARSE_SITE_COUNT
    zooms = _SPARSE_ZOOMS if is_sparse else _DENSE_ZOOMS
    view_count = max(2, int(np.count_nonzero(np.cumsum(zooms**2) * area_px <= budget_px)))
    images: list[int] = []
    is_labelled: list[bool] = []

    def iter_jobs() -> Iterator[_ViewJob]:
        rng, surveyed_index = np.random.default_rng(0), -1
        for seed, patch in enumerate(patches):
            example, tile = examples[patch.image_index], patch.tile
            if patch.image_index != surveyed_index:
                surveyed_index, survey = patch.image_index, features.survey(example.image)
            part = example.image.read_window(tile.outer)
            labelled = sample_positions[:, patch.sample_rows] - np.array([[side.start] for side in tile.outer])
            if labelled.size:
                weights[patch.sample_rows] = compute_label_weights(example.labels[tile.outer], labelled)
            random = np.stack([rng.integers(side.start, side.stop, patch.unlabelled_count) for side in tile.inner])
            positions = np.hstack([labelled, random[:, part.get_valid_mask()[*random]]])
            images.extend([patch.image_index] * positions.shape[1])
            is_labelled.extend(np.arange(positions.shape[1]) < labelled.shape[1])
            for view in range(view_count):
                yield _ViewJob(part, survey[:, *get_block_window(tile.outer)], positions, view, zooms[view], seed)

    work = map_in_threads(lambda job: _compute_view_features(features, job), iter_jobs())
    results = list(track_progress(work, "Computing features", len(patches) * view_count))
    table = PixelTable(
        np.stack([np.concatenate([result[0] for result in results[view::view_count]]) for view in range(view_count)]),
        np.concatenate([result[1] for result in results[::view_count]]),
        np.array(images),
    )
    rows, mask = np.concatenate([patch.sample_rows for patch in patches]), np.array(is_labelled)
    labelled = LabelledTable(
        **vars(table.select(mask)),
        classes=sample.classes[rows],
        weights=weights[rows],
        sites=compute_site_ids(sample_positions[:, rows]),
    )
    return labelled, table.select(mask if mask.all() else ~mask), sample.select(rows)


def _sample_labels(
    examples: Sequence[Example], shapes: Sequence[tuple[int, int]], class_count: int
) -> tuple[PixelSample, int]:
    """A sample of the labelled pixels, and the budget in pixels of features that suits their number."""
    pixels_per_class, area_px = min(_PIXELS_PER_CLASS, 20_000 // class_count), sum(map(math.prod, shapes))
    sample = sample_pixels(examples, class_count, pixels_per_class)
    if sample.weights.sum() <= area_px / 2:
        cells = np.unique([sample.images, sample.rows // _PATCH_PX, sample.columns // _PATCH_PX], axis=1)
        return sample, min(max(cells.shape[1] * _BUDGET_PX_PER_PATCH, _MIN_BUDGET_PX), _MAX_BUDGET_PX)
    budget_px = min(max(len(shapes) * _BUDGET_PX_PER_MASK, _MIN_BUDGET_PX), _MAX_BUDGET_PX // 2)
    if not _is_within_budget(shapes, budget_px):  # only the sampled pixels that lie in the chosen patches are used
        oversampling = min(_MAX_OVERSAMPLING, math.ceil(5 * area_px / budget_px))
        sample = sample_pixels(examples, class_count, oversampling * pixels_per_class)
    return sample, budget_px


def _is_within_budget(shapes: Sequence[tuple[int, int]], budget_px: int) -> bool:
    """Whether all of every image can be seen in the fewest views, allowing a fifth for the tiles' margins."""
    return 1.2 * sum(map(math.prod, shapes)) * _MIN_VIEW_COST < budget_px


def _choose_patches(shapes: Sequence[tuple[int, int]], sample: PixelSample, budget_px: int) -> list[_Patch]:
    """All of every image if `budget_px` allows; else small tiles, taken for each class and at random in turn."""
    fits = _is_within_budget(shapes, budget_px)
    tiles: list[tuple[int, Tile]] = []
    tile_indices = np.empty(len(sample), int)
    for image, rows in sample.iter_images():
        image_tiles = split_tiles(
            shapes[image], *((1024, MARGIN_PX) if fits else (_PATCH_PX, _PATCH_MARGIN_PX)), align=16
        )
        tops, lefts = (np.unique([tile.core[axis].start for tile in image_tiles]) for axis in (0, 1))
        tile_rows = np.searchsorted(tops, sample.rows[rows], side="right") - 1
        tile_columns = np.searchsorted(lefts, sample.columns[rows], side="right") - 1
        tile_indices[rows] = len(tiles) + tile_rows * len(lefts) + tile_columns
        tiles += [(image, tile) for tile in image_tiles]

    selected = random_tiles = set(range(len(tiles)))
    if not fits:
        rng, max_count = (
            np.random.default_rng(0),
            int(budget_px / _MIN_VIEW_COST) // (_PATCH_PX + 2 * _PATCH_MARGIN_PX) ** 2,
        )
        random_tiles = set(rng.permutation(len(tiles))[: max_count // 3].tolist())
        queues = (rng.permutation(np.unique(tile_indices[sample.classes == n])) for n in np.unique(sample.classes))
        interleaved = dict.fromkeys(int(tile) for turn in zip_longest(*queues) for tile in turn if tile is not None)
        selected = random_tiles | set(list(interleaved)[: max_count - len(random_tiles)])
    areas = {index: math.prod(get_window_shape(tiles[index][1].core)) for index in random_tiles}
    density = _UNLABELLED_COUNT / sum(areas.values())
    return [
        _Patch(*tiles[index], np.flatnonzero(tile_indices == index), int(np.ceil(density * areas.get(index, 0))))
        for index in sorted(selected)
    ]


def _compute_view_features(features: HybridFeatures, job: _ViewJob) -> tuple[np.ndarray, ...]:
    """The features at the job's positions and, in view 0 only, at their interior pixels."""
    part, positions, view = job.part, job.positions, job.view
    if not view:
        stack = features.compute(part, get_full_window(part.shape), job.survey)
        interior = find_interior_positions(compute_edge_distance(stack.get_grey(part.shape)), positions)
        return stack.sample(*positions), stack.sample(*interior)

    rng = np.random.default_rng([job.seed, view])
    values = augment_intensity(mirror_excluded(part).to_float(), rng)
    if part.is_colour:
        values = values * rng.lognormal(0, 0.02, 3).astype(np.float32)
    zoom = job.zoom * rng.lognormal(0, 0.13)
    size = np.ceil(np.array(part.shape) * zoom).astype(int)
    values = cv2.resize(values, size[::-1].tolist(), interpolation=cv2.INTER_CUBIC if job.zoom >= 1 else cv2.INTER_AREA)
    positions = ((positions + 0.5) * (size / part.shape)[:, None]).astype(int)
    for _ in range((view + 2 * (job.seed // 2 % 2)) % 4):
        values, positions = np.rot90(values), np.stack([values.shape[1] - 1 - positions[1], positions[0]])
    if view // 4 != job.seed % 2:
        values, positions = values.swapaxes(0, 1), positions[::-1]
    part = Micrograph(np.ascontiguousarray(values.clip(0, 1)), 1.0)
    survey = features.survey(part)
    # A small patch does not show the wide surroundings, so their ratio to the near ones comes from the whole image.
    survey[2] *= job.survey[2].mean() / job.survey[0].mean() * survey[0].mean() / survey[2].mean()
    if view % 3 == 2:  # relative to its nearest surroundings, a phase looks as it would in a field of its own
        survey[:2] = measure_surroundings(part, rng.uniform(0.7, 2))
    return (features.compute(part, get_full_window(part.shape), survey).sample(*positions),)
