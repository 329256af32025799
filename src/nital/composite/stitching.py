"""`stitch_tiles`."""

from pathlib import Path

from nital.composite.blending import Mosaic
from nital.composite.inputs import Composite, Sources, open_frames
from nital.composite.layout import compute_layout
from nital.composite.shading import fit_shading
from nital.io.options import ReadOptions
from nital.text import format_name_list

_MAX_UNREPORTED_RESIDUAL_PX = 2
_NO_FIT = (
    "it has no matching overlap with the stitched tiles. Tiles need the same magnification and angle, "
    "and about 10% overlap that shows some structure."
)


def stitch_tiles(
    images: Sources,
    output: str | Path,
    *,
    pixel_size_um: float | None = None,
    reading: ReadOptions | None = None,
    overwrite: bool = False,
) -> Composite:
    """Join overlapping tiles, in any order, into one calibrated OME-TIFF.

    Tiles are only translated, so lengths stay true. Shading and exposure are corrected, and seams are blended.
    A tile that fits nowhere is left out and named in `failed`.

    Parameters
    ----------
    images : path or list of paths
        Files and directories.
    output : path
        The `.ome.tif` to write. Where no tile lies it is transparent, which every analysis excludes.
    pixel_size_um : float, optional
        The tiles' scale, if they have none.
    reading : ReadOptions, optional
        The scale, crop and mask of each tile.
    overwrite : bool
        Replace `output` if it exists.

    Returns
    -------
    Composite

    Examples
    --------
    >>> import numpy as np, tifffile
    >>> field = np.random.default_rng(0).integers(0, 256, (200, 360), np.uint8)
    >>> tifffile.imwrite("left.tif", field[:, :200])
    >>> tifffile.imwrite("right.tif", field[:, 160:])
    >>> nital.stitch_tiles(["right.tif", "left.tif"], "wall.ome.tif", pixel_size_um=0.5).width
    360
    """
    output = Path(output)
    with open_frames(images, output, reading, pixel_size_um, overwrite) as inputs:
        frames, layout = inputs.frames, compute_layout(inputs.frames, inputs.pixel_size_um)
        placed = set(layout.indices)
        inputs.leave_out({frame.id: _NO_FIT for index, frame in enumerate(frames) if index not in placed})
        is_colour = any(frame.is_colour for frame in inputs.frames)
        shading = fit_shading(inputs.frames, layout.positions, is_colour)
        pixels = Mosaic(inputs.frames, layout.positions, shading, is_colour).to_lazy_array()
        inputs.write_image(output, pixels)
    warnings = inputs.warnings
    if names := format_name_list(frames[index].id for index in layout.stage_placed):
        warnings += (f"No overlap could be matched for {names}, so the stage positions were used. Check the seams.",)
    if layout.max_residual_px > _MAX_UNREPORTED_RESIDUAL_PX:
        warnings += (f"Overlaps disagree by up to {layout.max_residual_px:.1f} px: the specimen may have rotated.",)
    positions = {frame.id: (x, y) for frame, (x, y) in zip(inputs.frames, layout.positions.tolist(), strict=True)}
    return Composite(output, pixels.shape[1], pixels.shape[0], inputs.pixel_size_um, positions, inputs.failed, warnings)
