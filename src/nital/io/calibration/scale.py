"""The order of precedence of pixel sizes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from nital.errors import NitalError
from nital.io.calibration.header import Calibration
from nital.io.calibration.objectives import Objective, find_objective
from nital.io.calibration.units import parse_length_um
from nital.io.options import ReadOptions

NO_SCALE = (
    "No scale is known, so there are no lengths in µm and no G. "
    "Give --pixel-size, --objective or --scale-bar (such as --scale-bar 200um)."
)
SQUARE_TOLERANCE = 0.01
CONFLICT_TOLERANCE = 0.02
# Smaller differences come from rounding a pixel size, and are not reported as overrides.
ROUNDING_TOLERANCE = 0.001
SHORT_BAR_PX = 50


@dataclass(frozen=True)
class Scale:
    """A pixel size in µm (None if unknown), and its `source` as the report names it."""

    pixel_size_um: float | None = None
    source: str | None = None
    warnings: tuple[str, ...] = ()


class ScaleBarError(NitalError):
    """The image does not show exactly one scale bar."""


def resolve_objective(options: ReadOptions) -> ReadOptions:
    """`options` with the preset of `objective` embedded, so that no worker process reads a presets file.

    Raises `NitalError` for an unknown objective, or one that disagrees with `pixel_size_um`.
    """
    if options.objective is None:
        return options
    preset = options.objective_preset or find_objective(options.objective, options.objectives_file)
    pixel_size_um = options.pixel_size_um or preset.pixel_size_um
    if not math.isclose(pixel_size_um, preset.pixel_size_um, rel_tol=CONFLICT_TOLERANCE):
        raise NitalError(
            f"--pixel-size {pixel_size_um:g} conflicts with --objective {options.objective} "
            f"({preset.pixel_size_um:g} µm per pixel). Give only one of them."
        )
    return options.model_copy(update={"objective_preset": preset})


def choose_scale(
    header: Calibration,
    shape: tuple[int, ...],
    options: ReadOptions,
    bar_lengths_px: Sequence[float] = (),
    image_scale: Scale | None = None,
    default_scale: Scale | None = None,
) -> Scale:
    """The first known of `image_scale`, `options`, `header` and `default_scale`, with a warning for each override."""
    options = resolve_objective(options)
    image_scale, default_scale = image_scale or Scale(), default_scale or Scale()
    file_scale = _get_file_scale(header, is_overruled=bool(image_scale.pixel_size_um or options.pixel_size_um))
    warnings = file_scale.warnings
    try:
        option_scale = _get_option_scale(shape, options, bar_lengths_px)
    except NitalError as error:
        has_fallback = isinstance(error, ScaleBarError) and (file_scale.pixel_size_um or default_scale.pixel_size_um)
        if not (image_scale.pixel_size_um or has_fallback):
            raise
        option_scale = Scale()
        warnings += (f"The scale option was not applied to this image: {str(error).partition('. ')[0]}.",)
    candidates = [(scale.pixel_size_um, scale) for scale in (image_scale, option_scale, file_scale)]
    known = [(size_um, scale) for size_um, scale in candidates if size_um]
    if not known:
        return replace(default_scale, warnings=(*default_scale.warnings, *warnings))
    chosen_um, chosen = known[0]
    warnings += tuple(
        f"The scale is {chosen_um:.4g} µm per pixel ({chosen.source}), which overrides {size_um:.4g} ({scale.source})."
        for size_um, scale in known[1:]
        if not math.isclose(chosen_um, size_um, rel_tol=_get_override_tolerance(chosen, scale))
    )
    return replace(chosen, warnings=tuple(dict.fromkeys((*chosen.warnings, *warnings))))


def choose_bar_scale(
    scale: Scale, default_scale: Scale | None, label: str, lengths_px: Sequence[float], doubt: str
) -> Scale:
    """For an image to which `choose_scale` gave no `scale`: that of its own bar, or else `default_scale`."""
    if label:
        found = _get_bar_scale(label, lengths_px)
        return Scale(found.pixel_size_um, f'{found.source}, read as "{label}"', (*scale.warnings, *found.warnings))
    default_scale = default_scale or Scale()
    doubts = (f"The scale bar was not used: {doubt}.",) if doubt else ()
    return replace(default_scale, warnings=(*default_scale.warnings, *scale.warnings, *doubts))


def _get_override_tolerance(*scales: Scale) -> float:
    is_measured = any((scale.source or "").startswith("scale bar") for scale in scales)
    return CONFLICT_TOLERANCE if is_measured else ROUNDING_TOLERANCE


def _get_file_scale(header: Calibration, is_overruled: bool) -> Scale:
    width_um = header.pixel_width_um
    if width_um is None or not 0 < width_um < math.inf:
        return Scale(warnings=header.warnings)
    height_um = header.pixel_height_um or width_um
    if math.isclose(width_um, height_um, rel_tol=SQUARE_TOLERANCE):
        size_um = width_um if width_um == height_um else math.sqrt(width_um * height_um)
        return Scale(float(f"{size_um:.12g}"), header.source, header.warnings)
    cause = f"its pixels are not square ({width_um:.4g} x {height_um:.4g} µm in the {header.source})"
    if not is_overruled:
        raise NitalError(f"{cause}. Resample it to square pixels, or give --pixel-size if the file is wrong.")
    return Scale(warnings=(f"The image is measured as given, although {cause}.",))


def _get_option_scale(shape: tuple[int, ...], options: ReadOptions, bar_lengths_px: Sequence[float]) -> Scale:
    if options.pixel_size_um is not None:
        scale, option = Scale(options.pixel_size_um, "given pixel size"), f"--pixel-size {options.pixel_size_um:g}"
    elif options.objective and options.objective_preset:
        scale = _get_objective_scale(options.objective, options.objective_preset, shape)
        option = f"--objective {options.objective} ({scale.pixel_size_um:g} µm per pixel)"
    else:
        return _get_bar_scale(options.scale_bar, bar_lengths_px) if options.scale_bar else Scale()
    if options.scale_bar and scale.pixel_size_um:
        expected_px = parse_length_um(options.scale_bar) / scale.pixel_size_um
        if not any(math.isclose(expected_px, px, rel_tol=CONFLICT_TOLERANCE, abs_tol=1) for px in bar_lengths_px):
            found = ", ".join(
                f"{px:g} px ({expected_px / px * scale.pixel_size_um:.4g} µm per pixel)" for px in bar_lengths_px
            )
            raise NitalError(
                f"{option} conflicts with --scale-bar {options.scale_bar}: expected a bar of {expected_px:.4g} px, "
                f"found {found or 'none'}. Give only one of them."
            )
    return scale


def _get_objective_scale(name: str, preset: Objective, shape: tuple[int, ...]) -> Scale:
    if sorted(shape[:2]) != sorted((preset.height, preset.width)):
        raise NitalError(
            f"objective {name!r} was calibrated for {preset.width} x {preset.height} pixels, "
            f"found {shape[1]} x {shape[0]}. Save a preset for this size, or give --pixel-size."
        )
    return Scale(preset.pixel_size_um, preset.describe(name))


def _get_bar_scale(length: str, bar_lengths_px: Sequence[float]) -> Scale:
    if len(bar_lengths_px) != 1:
        raise ScaleBarError(
            f"expected one scale bar, found {len(bar_lengths_px) or 'none'}. "
            "Measure it in a viewer, and give its length divided by its pixels as --pixel-size."
        )
    bar_px, length_um = bar_lengths_px[0], parse_length_um(length)
    warning = f"The scale bar is only {bar_px:g} pixels long, so the scale is uncertain by {100 / bar_px:.0f}%."
    return Scale(
        length_um / bar_px, f"scale bar, {length_um:g} µm over {bar_px:g} px", (warning,) * (bar_px < SHORT_BAR_PX)
    )
