"""Each face's bands of differing appearance, in order from the mount, before anything is called a layer."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations

import numpy as np

from nital.errors import NotMeasurableError
from nital.image.micrograph import Micrograph
from nital.segmentation.surface.finishing import finish_section, measure_gap
from nital.segmentation.surface.interfaces import find_interfaces
from nital.segmentation.surface.outline import find_outline
from nital.segmentation.surface.region import END_ROW_COUNT, Region, describe_regions
from nital.segmentation.surface.section import NO_SURFACE, Section
from nital.segmentation.surface.strip import Strip, unroll_image


@dataclass(frozen=True, eq=False)
class Stack:
    """`paths` are integer rows of the strip from the surface inwards, which is `direction` along its rows.

    `line_greys` has, for each path, the grey level of a dark line that it replaced, or infinity.
    """

    strip: Strip
    paths: tuple[np.ndarray, ...]
    direction: int
    line_greys: tuple[float, ...]

    @cached_property
    def regions(self) -> list[Region]:
        """From the mount to the substrate."""
        return describe_regions(self.strip, self.paths[:: self.direction])[:: self.direction]

    def measure_depth(self, index: int) -> float:
        """The median count of rows that the image shows beneath path `index`."""
        valid = self.strip.grid.valid
        depths = self.direction * (np.arange(valid.shape[1]) - self.paths[index][:, None])
        return float(np.median((valid & (depths > 0)).sum(1)))

    def drop_path(self, index: int) -> Stack:
        paths, greys = ((*values[:index], *values[index + 1 :]) for values in (self.paths, self.line_greys))
        return replace(self, paths=paths, line_greys=greys)

    def collapse_region(self, index: int, line_grey: float) -> Stack:
        """With one path along the middle of that inner region in place of its two."""
        middle = (self.paths[index - 1] + self.paths[index] + np.arange(len(self.paths[0])) % 2) // 2
        paths = (*self.paths[: index - 1], middle, *self.paths[index + 1 :])
        greys = (*self.line_greys[: index - 1], line_grey, *self.line_greys[index + 1 :])
        return replace(self, paths=paths, line_greys=greys)

    def to_section(self) -> Section:
        return finish_section(self.strip, self.paths[:: self.direction], self.direction)


def find_stacks(image: Micrograph, is_etched: bool = False) -> tuple[list[Stack], int]:
    """The faces in the image, longest first, and the number of further faces that could not be traced.

    With `is_etched`, the substrate is known to show a structure, which helps to tell it from a bright mount.
    """
    for is_single in (False, True):
        if (outline := find_outline(image, is_single)) is None:
            raise NotMeasurableError(NO_SURFACE)
        found = (_build_stack(unroll_image(image, outline, baseline), is_etched) for baseline in outline.baselines)
        face_count, whole = outline.face_count, [stack for stack in found if stack]
        stacks = [near for stack in whole if (near := _remove_far_face(stack))]
        if not stacks:
            raise NotMeasurableError(NO_SURFACE)
        if not any(_are_edges_of_layer(one, other) for one, other in permutations(stacks, 2)):
            break
    return stacks, face_count - len(stacks) + sum(stack not in whole for stack in stacks)


def _are_edges_of_layer(one: Stack, other: Stack) -> bool:
    """Whether one's mount is the other's substrate, or lies between them and is too bright for resin beside metal."""
    mount, substrate, grid = one.regions[0], one.regions[-1], one.strip.grid
    middle, points = len(grid.origins) // 2, other.strip.grid.to_points(other.paths[0])
    offsets = points - grid.to_points(one.paths[0])[middle]
    is_enclosed = one.direction * offsets[np.hypot(*offsets.T).argmin()] @ grid.normals[middle] < 0
    is_metallic = 0.6 * substrate.grey < mount.grey < substrate.grey
    return mount.resembles(other.regions[-1]) or bool(is_enclosed and is_metallic and not grid.is_closed)


def _build_stack(strip: Strip, is_etched: bool) -> Stack | None:
    if not (paths := [interface.path for interface in find_interfaces(strip)]):
        return None
    # An etched structure may begin far from the surface.
    regions = describe_regions(strip, paths, strip.grid.valid.shape[1] if is_etched else END_ROW_COUNT)
    direction = 1 if _is_mount_first(strip, regions, paths, is_etched) else -1
    return Stack(strip, tuple(paths[::direction]), direction, (np.inf,) * len(paths))


def count_mount_regions(regions: list[Region]) -> int:
    """How many inner regions, up to and including a gap, belong with the first; 0 if there is no gap."""
    mount, brightest = regions[0], max(one.bright_grey for one in regions)
    for index, region in enumerate(regions[1:-1], 1):
        # A void reflects less than the resin. A narrow one is blurred, and so less dark.
        if region.thickness_rows < 8:
            if region.grey < min(0.4 * brightest, mount.grey) or region.dark_grey < 0.15 * mount.grey:
                return index
        elif region.grey < max(min(0.2 * brightest, 0.65 * mount.grey), min(0.12 * brightest, mount.grey)):
            return index
        elif not region.resembles(mount):
            break
    return 0


def _is_mount_first(strip: Strip, regions: list[Region], paths: list[np.ndarray], is_etched: bool) -> bool:
    first, last, grid = regions[0], regions[-1], strip.grid
    dark, bright = sorted([first, last], key=lambda region: region.grey)
    if dark.bright_grey < 0.4 * bright.grey:
        return first is dark
    # A core rich in pearlite is almost as dark as resin, but its ferrite is brighter than filler.
    if is_etched and dark.bright_grey < 0.55 * bright.bright_grey and dark.grey < bright.grey:
        return first is dark
    has_gaps = [count_mount_regions(order) > 0 for order in (regions, regions[::-1])]
    if not any(has_gaps) and len(paths) > 1:  # a gap whose inner edge was not traced
        has_gaps = [
            bool(np.isfinite(measure_gap(strip, paths[0 if sign > 0 else -1], *regions[::sign][:2])).any())
            for sign in (1, -1)
        ]
    if has_gaps[0] != has_gaps[1] and dark.grey > 0.4 * bright.grey:
        return has_gaps[0]
    # Resin can be the brighter side in dark field or polarised light, but it shows no grains.
    if bright.spread < 0.4 * dark.spread and (
        dark.bright_grey > 0.7 * bright.grey if is_etched else dark.grey > 0.5 * bright.grey
    ):
        return first is bright
    if grid.is_closed and dark.grey > 0.4 * bright.grey:
        return bool(((grid.origins - grid.origins.mean(0)) * grid.normals).sum() < 0)
    return first is dark


def _remove_far_face(stack: Stack) -> Stack | None:
    """With the mount on both sides, the thickest region between is the substrate: a sheet is not a layer."""
    regions = stack.regions
    if not regions[-1].resembles(regions[0]):
        return stack
    if len(regions) < 3:
        return None
    index = 1 + int(np.argmax([region.thickness_rows for region in regions[1:-1]]))
    middle, grid = (stack.paths[index - 1] + stack.paths[index]) / 2, stack.strip.grid
    is_near = stack.direction * (np.arange(grid.valid.shape[1]) - middle[:, None]) <= 0
    strip = replace(stack.strip, grid=replace(grid, valid=grid.valid & is_near))
    near = Stack(strip, stack.paths[:index], stack.direction, stack.line_greys[:index])
    return None if near.regions[-1].resembles(near.regions[0]) else near
