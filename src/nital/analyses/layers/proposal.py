"""Which bands of a face are layers. Sizes are relative to the thickest band, and steps to the face's contrast."""

from itertools import pairwise

import numpy as np

from nital.errors import NotMeasurableError
from nital.segmentation.surface.region import Region
from nital.segmentation.surface.stack import Stack, count_mount_regions
from nital.segmentation.surface.tracing import refine_paths

MIN_THICKNESS_PX = 4
MAX_FRINGE_PX = 9
MAX_SLIVER_SHARE = 0.16
"""Of the thickest band. A thinner one that is dark or mixed is a crack, a gap or a rough interface."""
MIN_SEPARATION, CLEAR_SEPARATION = 0.5, 0.8
"""Between two regions' median levels, relative to the mean width of their histograms."""
MIN_STEP, CLEAR_STEP, CLEAR_SURFACE_STEP = 0.05, 0.12, 0.25
TINT_STEP_PER_CONTRAST = 50
MAX_LINE_BRIGHTNESS = 0.8
"""Of an etched line between two regions that look the same, relative to them."""
MAX_UNEVENNESS = 1.0
MAX_DROPPED_STEP_RATIO = 0.6
DOUBTFUL = "The number of layers is in doubt, because {}. Give --layer-count, or click each layer."


def select_layers(stack: Stack, layer_count: int | None = None) -> Stack:
    """The stack with only the interfaces of layers, and with `layer_count` only the clearest of them."""
    edge_width_rows = refine_paths(stack.strip, stack.paths[:: stack.direction])[1]
    dropped_step = 0.0
    while True:
        if simpler := _remove_artefact(stack, edge_width_rows):
            stack = simpler
        elif (index := _find_faint_interface(stack)) is not None:
            if min(side.thickness_rows or np.inf for side in stack.regions[index : index + 2]) > _get_sliver_rows(
                stack
            ):
                dropped_step = max(dropped_step, _measure_steps(stack)[index])
            stack = stack.drop_path(index)
        elif simpler := _remove_sliver(stack):
            stack = simpler
        else:
            break
    while layer_count and len(stack.paths) > layer_count + 1:
        stack = stack.drop_path(int(np.argmin(_measure_steps(stack))))
    if not layer_count and len(stack.paths) > 1:
        _check_clarity(stack, dropped_step)
    return stack


def _measure_steps(stack: Stack) -> list[float]:
    """At each interface, in grey or tint."""
    contrast = max(np.ptp([region.grey for region in stack.regions]), 20)
    steps = [
        max(abs(outer.grey - inner.grey) / contrast, (outer.measure_tint_step(inner) - 2) / TINT_STEP_PER_CONTRAST)
        for outer, inner in pairwise(stack.regions)
    ]
    # A bright mount is told from a layer by the gap between them, however alike the two are.
    return [1.0, *steps[1:]] if stack.regions[0].grey > stack.regions[-1].grey else steps


def _measure_separation(outer: Region, inner: Region) -> float:
    grey_separation = abs(outer.grey - inner.grey) / ((outer.spread + inner.spread) / 2 + 2)
    return max(grey_separation, (outer.measure_tint_step(inner) - 2) / 6)


def _remove_artefact(stack: Stack, edge_width_rows: float) -> Stack | None:
    """Without the first band that is resin, a gap, blur, a line or a fringe; None if there is none."""
    regions = stack.regions
    for index, (outer, region, inner) in enumerate(zip(regions, regions[1:], regions[2:], strict=False), 1):
        if index == 1 and (count_mount_regions(regions) or region.grey <= outer.grey < 0.5 * inner.grey):
            return stack.drop_path(0)
        is_line = index > 1 and region.grey < min(outer.grey, inner.grey)
        max_line_rows = is_line * min(MAX_FRINGE_PX, outer.thickness_rows / 4)
        if region.thickness_rows < max(MIN_THICKNESS_PX, 1.5 * edge_width_rows, max_line_rows):
            return _remove_band(stack, index)
        # Edge rounding, stains and sharpening halos change the outermost pixels of a material a little.
        is_faint = 0.8 * inner.grey < region.grey < 1.1 * inner.grey and region.measure_tint_step(inner) < 10
        if is_faint and region.thickness_rows < MAX_FRINGE_PX:
            return stack.drop_path(index)
    if len(regions) > 2 and stack.strip.grid.is_closed and stack.measure_depth(-1) < MAX_FRINGE_PX:
        return stack.drop_path(len(stack.paths) - 1)  # a few grains at the centre of a wire are no substrate
    return None


def _get_sliver_rows(stack: Stack) -> float:
    return MAX_SLIVER_SHARE * max((region.thickness_rows for region in stack.regions[1:-1]), default=0)


def _remove_sliver(stack: Stack) -> Stack | None:
    regions, max_rows = stack.regions, _get_sliver_rows(stack)
    for index, (outer, region, inner) in enumerate(zip(regions, regions[1:], regions[2:], strict=False), 1):
        is_mixed = min(_measure_separation(region, other) for other in (outer, inner)) < CLEAR_SEPARATION
        if region.thickness_rows < max_rows and (is_mixed or region.grey < min(outer.grey, inner.grey)):
            return _remove_band(stack, index)
    return None


def _remove_band(stack: Stack, index: int) -> Stack:
    """Its neighbours share it, but the mount takes all or nothing."""
    outer, region, inner = stack.regions[index - 1 : index + 2]
    if index == 1:
        return stack.drop_path(int(abs(region.grey - outer.grey) > abs(region.grey - inner.grey)))
    return stack.collapse_region(index, region.dark_grey if region.grey < min(outer.grey, inner.grey) else np.inf)


def _find_faint_interface(stack: Stack) -> int | None:
    """The index of the interface whose sides are most alike, if they cannot be told apart."""
    if len(stack.paths) < 2:
        return None
    separations = [_measure_separation(*pair) for pair in pairwise(stack.regions)]
    scores = np.minimum(np.divide(separations, MIN_SEPARATION), np.divide(_measure_steps(stack), MIN_STEP))
    if _is_substrate_distinct(stack):
        scores[-1] = np.inf
    return int(scores.argmin()) if scores.min() < 1 else None


def _is_substrate_distinct(stack: Stack) -> bool:
    """By texture, or by an etched line. A line across one structure, or deep in uniform metal, is a scratch."""
    layer, substrate = stack.regions[-2:]
    has_line = stack.line_greys[-1] < MAX_LINE_BRIGHTNESS * layer.grey and substrate.spread < 0.12 * substrate.grey
    return layer.differs_in_texture(substrate) or (has_line and layer.thickness_rows < stack.measure_depth(-1))


def _check_clarity(stack: Stack, dropped_step: float) -> None:
    """A faint or ragged layer may as well be part of its neighbour or of the mount."""
    surface_step, *steps = _measure_steps(stack)
    if dropped_step > max(MAX_DROPPED_STEP_RATIO * min(steps), MIN_STEP):
        raise NotMeasurableError(DOUBTFUL.format("a further interface is almost as clear as those that were found"))
    if len(steps) == 1:
        return
    if surface_step < CLEAR_SURFACE_STEP:
        raise NotMeasurableError(DOUBTFUL.format("the outermost band differs little from the mount"))
    if min(steps) < CLEAR_STEP:
        raise NotMeasurableError(DOUBTFUL.format("an interface is faint"))
    for outer, inner in pairwise(stack.paths):
        thicknesses = np.abs(inner - outer)[stack.strip.grid.get_visible_mask(outer)]
        low, middle, high = np.quantile(np.append(thicknesses[thicknesses >= 2], 2), [0.15, 0.5, 0.85])
        if high - low > MAX_UNEVENNESS * middle:
            raise NotMeasurableError(DOUBTFUL.format("one band is ragged"))
