"""Lengths in micrometres."""

import re
import unicodedata

from nital.errors import NitalError

_MICROMETRES = {
    "pm": 1e-6,
    "å": 1e-4,
    "angstrom": 1e-4,
    "nm": 1e-3,
    "nanometer": 1e-3,
    "um": 1.0,
    "\u03bcm": 1.0,
    "\\u00b5m": 1.0,  # how ImageJ escapes it
    "micron": 1.0,
    "microns": 1.0,
    "micrometer": 1.0,
    "mm": 1e3,
    "millimeter": 1e3,
    "cm": 1e4,
    "centimeter": 1e4,
    "m": 1e6,
    "meter": 1e6,
}

# Only on scale bars: in metadata, inches are a print size.
_INCH_UNITS_UM = dict.fromkeys(("in", "inch", "inches"), 25_400.0) | dict.fromkeys(("mil", "mils"), 25.4)


def to_um(value: float, unit: str) -> float | None:
    """None where the unit is not a metric length ("pixel", "inch", "1/nm")."""
    factor = _MICROMETRES.get(unicodedata.normalize("NFKC", unit).strip().lower().replace("metre", "meter"))
    return None if factor is None else value * factor


def parse_length_um(text: str) -> float:
    """`200um`, `200 µm`, `0,5 mm`, `500nm` or `2 mil`. The unit is required."""
    match = re.fullmatch(r"\s*(?![1-9]\d{0,2},\d{3}\D)(\d{1,9}(?:[.,]\d+)?)\s*(\D+)", text)
    unit_um = match and (_INCH_UNITS_UM.get(match[2].strip().lower()) or to_um(1, match[2]))
    length = match and unit_um and float(match[1].replace(",", ".")) * unit_um
    if not length:
        raise NitalError(f"Expected a length with its unit, such as 200um, 0.5mm or 500nm, found {text!r}.")
    return length
