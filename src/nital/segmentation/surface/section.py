"""From a strip's interfaces to a section: which side is the mount, and which regions are layers."""

from dataclasses import dataclass, replace
from itertools import pairwise, permutations

import numpy as np
from scipy.ndimage import median_filter

from nital.errors import NotMeasurableError
from nital.image.micrograph import Micrograph
from nital.segmentation.surface.detours import remove_detours
from nital.segmentation.surface.interfaces import find_interfaces
from nital.segmentation.surface.outline import find_outline, is_same_level
from nital.segmentation.surface.patches import bridge_patches
from nital.segmentation.surface.strip import GREY, TEXTURE, Grid, Strip, unroll_image
from nital.segmentation.surface.tracing import count_levels, refine_path, trace_edge

NO_SURFACE = "No specimen surface was found. The field must show the mount and the metal, with the edge between them."
MIN_THICKNESS_PX = 4
MAX_FRINGE_PX = 9
MAX_LINE_BRIGHTNESS = 0.8
"""Of an etched line between two regions that look the same, relative to them."""
_END_ROW_COUNT = 120
_GAP_REACH_ROWS = 24


@dataclass(frozen=True, eq=False)
class Region:
    """Median `levels` by channel, the grey levels of its darkest and brightest tenth, and its median thickness."""

    levels: np.ndarray
    dark_grey: float
    bright_grey: float
    thickness_rows: float = np.inf

    @property
    def grey(self) -> float:
        return float(self.levels[GREY])

    @property
    def has_structure(self) -> bool:
        return self.dark_grey < 0.88 * self.bright_grey

    def differs(self, other: Region) -> bool:
        """Whether the two can be told apart at all: by more than the structure of the plainer one varies."""
        low, high = sorted(region.bright_grey - region.dark_grey for region in (self, other))
        steps = np.abs(self.levels - other.levels)
        return bool(
            steps[GREY] > max(4 + 0.025 * self.grey, 0.5 * low)
            or steps[TEXTURE] > 4 + 0.5 * min(self.levels[TEXTURE], other.levels[TEXTURE])
            or steps[2:].max(initial=0) > 4
            or high > 2.5 * low + 8
        )

    def shares_matrix(self, other: Region) -> bool:
        """Whether this is `other` with more dark patches, as a stretch of steel that is rich in pearlite is."""
        is_same_colour = np.abs(self.levels[2:] - other.levels[2:]).max(initial=0) < 4
        is_patchy = self.dark_grey < 0.6 * self.bright_grey and other.dark_grey < 0.85 * other.bright_grey
        return bool(
            is_same_colour and is_patchy and abs(self.bright_grey - other.bright_grey) < 0.03 * self.bright_grey
        )

    def resembles(self, other: Region) -> bool:
        """Whether the two could be one material under uneven light."""
        textures = sorted([self.levels[TEXTURE], other.levels[TEXTURE]])
        is_same_colour = np.abs(self.levels[2:] - other.levels[2:]).max(initial=0) < 6
        return bool(is_same_level(self.grey, other.grey) and is_same_colour and textures[1] < 2 * textures[0] + 8)


@dataclass(frozen=True, eq=False)
class Section:
    """One face of the specimen. `regions` run from the mount to the substrate, with one of `paths` between each two.

    Paths are fractional rows of `grid`, and `direction` is 1 if rows count into the specimen, else -1.
    """

    grid: Grid
    regions: list[Region]
    paths: list[np.ndarray]
    direction: int
    edge_width_rows: float

    def measure_depth(self, index: int) -> float:
        """The median count of rows that the image shows beneath path `index`."""
        depths = self.direction * (np.arange(self.grid.valid.shape[1]) - self.paths[index][:, None])
        return float(np.median((self.grid.valid & (depths > 0)).sum(1)))

    def reduce_layers(self, layer_count: int) -> Section:
        """With at most that many layers: the interfaces of least contrast are dropped, but never the surface."""
        section = self
        while len(section.paths) > layer_count + 1:
            levels = np.array([region.levels for region in section.regions[1:]])
            contrasts = np.linalg.norm(np.diff(levels, axis=0), axis=1)
            section = section.merge_region(1 + int(contrasts.argmin()), 0)
        return section

    def merge_region(self, index: int, share: float) -> Section:
        """Without that inner region, whose outer `share` goes to the region outside it and the rest to the next."""
        path = self.paths[index - 1] + share * (self.paths[index] - self.paths[index - 1])
        regions = list(self.regions)
        if share == 0:  # the thicker of the two describes the merged region
            pair = regions[index : index + 2]
            thickest = max(pair, key=lambda region: region.thickness_rows)
            regions[index + 1] = replace(thickest, thickness_rows=sum(region.thickness_rows for region in pair))
        del regions[index]
        return replace(self, regions=regions, paths=[*self.paths[: index - 1], path, *self.paths[index + 1 :]])


def find_sections(image: Micrograph, is_etched: bool = False) -> list[Section]:
    """The faces in the image, longest first, without shrinkage gaps, fringes and etched lines.

    With `is_etched`, the substrate is known to show a structure, which helps to tell it from a bright mount.
    """
    for is_single in (False, True):
        outline = find_outline(image, is_single)
        strips = (unroll_image(image, outline, baseline) for baseline in outline.baselines) if outline else ()
        sections = [section for strip in strips if (section := _build_section(strip, is_etched))]
        if not sections:
            raise NotMeasurableError(NO_SURFACE)
        # Where one face's mount is another's substrate, they are the two edges of a layer.
        if not any(one.regions[0].resembles(other.regions[-1]) for one, other in permutations(sections, 2)):
            break
    return sections


def _build_section(strip: Strip, is_etched: bool) -> Section | None:
    interfaces = find_interfaces(strip)
    reach = strip.grid.valid.shape[1] if is_etched else _END_ROW_COUNT  # the structure may begin far from the surface
    while interfaces:
        paths = [interface.path for interface in interfaces]
        bounds = [paths[0] - reach, *paths, paths[-1] + reach]
        regions = [_describe_region(strip, upper, lower) for upper, lower in pairwise(bounds)]
        # Only an etched line, which a narrow window finds, may separate regions that look the same.
        is_real = [
            one.window <= 8 or regions[index].differs(regions[index + 1]) for index, one in enumerate(interfaces)
        ]
        if all(is_real):
            break
        del interfaces[is_real.index(False)]
    else:
        return None
    for index, path in enumerate(paths):
        paths[index] = bounds[index + 1] = bridge_patches(strip, path, bounds[index], bounds[index + 2])
    refined, widths = zip(
        *(refine_path(strip, path, bounds[index], bounds[index + 2]) for index, path in enumerate(paths)), strict=True
    )
    ordered = list(np.maximum.accumulate(refined))
    for index, thickness in enumerate(np.diff(ordered, axis=0), 1):
        is_open = paths[index] - paths[index - 1] >= 2
        regions[index] = replace(
            regions[index], thickness_rows=float(np.median(thickness[is_open] if is_open.any() else 0))
        )
    direction = 1 if _is_mount_first(strip, regions, paths, is_etched) else -1
    section = Section(strip.grid, regions[::direction], ordered[::direction], direction, min(widths))
    section = _remove_artefacts(_remove_far_face(section))
    if section.regions[0].resembles(section.regions[-1]):
        return None
    paths = list(_retrace_surface(strip, section).paths)
    for outer, inner in pairwise(range(len(paths))):
        paths[outer] = remove_detours(strip, paths[outer], paths[inner])
        paths[inner] = remove_detours(strip, paths[inner], paths[outer])
    return replace(section, paths=paths)


def _measure_gap(strip: Strip, path: np.ndarray, mount: Region, outer: Region) -> np.ndarray:
    """The grey level of a void beside `path` in each column, else NaN; all NaN unless most columns have one."""
    rows = (path[:, None] + np.arange(-8, 8)).clip(0, strip.grid.valid.shape[1] - 1)
    darkest, is_visible = (
        np.take_along_axis(strip.features[..., GREY], rows, 1).min(1),
        strip.grid.get_visible_mask(path),
    )
    has_gap = is_visible & (median_filter(darkest, 5) < 0.65 * min(mount.dark_grey, outer.grey) - 4)
    return np.where(has_gap & (has_gap.sum() > 0.6 * is_visible.sum()), darkest, np.nan)


def _retrace_surface(strip: Strip, section: Section) -> Section:
    """Beside a gap, the surface is the gap's inner edge. Levels mislead: filler and resin may look like the layer."""
    mount, outer = section.regions[:2]
    sign, row_count = section.direction, strip.grid.valid.shape[1]
    path = np.rint(section.paths[0] + 0.5).astype(int).clip(0, row_count)
    is_visible, gap_levels = strip.grid.get_visible_mask(path), _measure_gap(strip, path, mount, outer)
    if not (has_gap := np.isfinite(gap_levels)).any():
        return section
    gap_grey = float(np.median(gap_levels[has_gap]))
    thickness = np.abs(section.paths[1] - path) if section.paths[1:] else np.full(len(path), np.inf)
    inner = path + sign * (thickness - 5).clip(0, _GAP_REACH_ROWS).astype(int)
    low, high = np.sort([path - sign * _GAP_REACH_ROWS, inner], 0).clip(0, row_count)
    # Where the gap closes, only a dark mount still gives an edge of the same sign.
    is_free = is_visible if mount.grey < outer.grey else has_gap
    edge = trace_edge(strip, sign * (outer.grey - gap_grey), *np.where(is_free, [low, high], path))
    refined = refine_path(strip, edge, edge - 2, edge + 2)[0]
    if section.paths[1:]:
        refined = sign * np.minimum(sign * refined, sign * section.paths[1])
    return replace(section, paths=[refined, *section.paths[1:]])


def _describe_region(strip: Strip, upper: np.ndarray, lower: np.ndarray) -> Region:
    thickness = lower - upper
    margin = np.minimum(thickness // 3, 4)
    totals = count_levels(strip, upper + margin, lower - margin).cumsum(1)
    dark, median, bright = ((totals < share * totals[:, -1:]).sum(1).astype(float) for share in (0.1, 0.5, 0.9))
    return Region(median, dark[GREY], bright[GREY])


def _is_gap(region: Region, mount: Region, regions: list[Region]) -> bool:
    """A void reflects less than the resin. A narrow one is blurred, and so less dark."""
    brightest = max(one.bright_grey for one in regions)
    if region.thickness_rows < 8:
        return region.grey < min(0.4 * brightest, mount.grey) or region.dark_grey < 0.15 * mount.grey
    return region.grey < max(min(0.2 * brightest, 0.65 * mount.grey), min(0.12 * brightest, mount.grey))


def _count_mount_regions(regions: list[Region]) -> int:
    """How many inner regions, up to and including a gap, belong with the first; 0 if there is no gap."""
    for index, region in enumerate(regions[1:-1], 1):
        if _is_gap(region, regions[0], regions):
            return index
        if region.thickness_rows >= MIN_THICKNESS_PX and not (
            region.resembles(regions[0]) or _is_fringe(region, regions[0])
        ):
            break
    return 0


def _is_fringe(region: Region, inner: Region) -> bool:
    """Edge rounding, stains and sharpening halos change the outermost pixels of a material a little."""
    is_faint = (
        0.8 * inner.grey < region.grey < 1.1 * inner.grey
        and np.abs(region.levels - inner.levels)[2:].max(initial=0) < 10
    )
    max_rows = max(MAX_FRINGE_PX, 0.2 * inner.thickness_rows) if inner.thickness_rows < np.inf else MAX_FRINGE_PX
    return bool(is_faint and region.thickness_rows < max_rows)


def _is_mount_first(strip: Strip, regions: list[Region], paths: list[np.ndarray], is_etched: bool) -> bool:
    first, last, grid = regions[0], regions[-1], strip.grid
    dark, bright = sorted([first, last], key=lambda region: region.grey)
    if dark.bright_grey < 0.4 * bright.grey:
        return first is dark
    # A core rich in pearlite is almost as dark as resin, but its ferrite is brighter than filler.
    if is_etched and dark.bright_grey < 0.55 * bright.bright_grey and dark.grey < bright.grey:
        return first is dark
    has_gaps = [_count_mount_regions(order) > 0 for order in (regions, regions[::-1])]
    if not any(has_gaps) and len(paths) > 1:  # a gap whose inner edge was not traced
        has_gaps = [
            bool(np.isfinite(_measure_gap(strip, paths[0 if sign > 0 else -1], *regions[::sign][:2])).any())
            for sign in (1, -1)
        ]
    if has_gaps[0] != has_gaps[1] and dark.grey > 0.4 * bright.grey:
        return has_gaps[0]
    # Resin can be the brighter side in dark field or polarised light, but it shows no grains.
    is_bright_plain = bright.bright_grey - bright.dark_grey < 0.4 * (dark.bright_grey - dark.dark_grey)
    if is_bright_plain and (dark.bright_grey > 0.7 * bright.grey if is_etched else dark.grey > 0.5 * bright.grey):
        return first is bright
    if grid.is_closed and dark.grey > 0.4 * bright.grey:
        return bool(((grid.origins - grid.origins.mean(0)) * grid.normals).sum() < 0)
    return first is dark


def _remove_far_face(section: Section) -> Section:
    """With the mount on both sides, the thickest region between is the substrate: a sheet is not a layer."""
    regions = section.regions
    if len(regions) < 3 or not regions[-1].resembles(regions[0]):
        return section
    index = 1 + int(np.argmax([region.thickness_rows for region in regions[1:-1]]))
    middle = (section.paths[index - 1] + section.paths[index]) / 2
    is_near = section.direction * (np.arange(section.grid.valid.shape[1]) - middle[:, None]) <= 0
    grid = replace(section.grid, valid=section.grid.valid & is_near)
    return replace(section, grid=grid, regions=regions[: index + 1], paths=section.paths[:index])


def _remove_artefacts(section: Section) -> Section:
    index = 1
    while index < len(section.regions) - 1:
        outer, region, inner = section.regions[index - 1 : index + 2]
        is_thin = region.thickness_rows < max(MIN_THICKNESS_PX, 1.5 * section.edge_width_rows)
        is_dark = region.grey < min(outer.grey, inner.grey)
        is_faint_line = region.thickness_rows < 8 and region.grey > MAX_LINE_BRIGHTNESS * outer.grey
        is_resin = region.resembles(outer) and region.grey < inner.grey
        is_resin &= region.thickness_rows < MAX_FRINGE_PX or not region.differs(outer)
        is_resin |= region.grey <= outer.grey < 0.5 * inner.grey
        if index == 1 and (is_resin or _count_mount_regions(section.regions)):
            share = 1.0
        elif index == 1 and is_thin:
            share = float(abs(region.grey - outer.grey) < abs(region.grey - inner.grey))
        elif is_dark and is_faint_line and index > 1 and not outer.differs(inner):
            section, index = section.merge_region(index, 0), index - 1  # a scratch, which separates nothing
            share = 0.0
        elif is_thin or (is_dark and index > 1 and region.thickness_rows < min(8, 0.2 * outer.thickness_rows)):
            share = 0.5
        elif _is_fringe(region, inner) or region.shares_matrix(inner):
            share = 0.0
        elif not region.differs(inner) and (
            inner.has_structure or region.thickness_rows > section.measure_depth(index)
        ):
            share = 0.0  # a line across one structure, or so deep in uniform metal, is a scratch and no interface
        elif section.grid.is_closed and section.measure_depth(index) < MAX_FRINGE_PX:
            share = 0.0  # a few grains at the centre of a wire are no substrate
        else:
            index += 1
            continue
        section, index = section.merge_region(index, share), 1
    return section
