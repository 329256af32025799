"""Named calibrations of a microscope's objectives, kept in a TOML file."""

import datetime
import os
import re
import tomllib
from pathlib import Path

import tomli_w
from pydantic import Field, ValidationError

from nital.errors import NitalError
from nital.io.atomic import write_text
from nital.io.tables.delimited import read_text
from nital.settings import Settings, describe_error
from nital.text import fold_name


class Objective(Settings):
    """A pixel size holds for one camera setting only, so the image size is kept with it.

    `uncertainty_percent` is the expanded uncertainty of the pixel size. After `expires`, no specimen passes on it.
    """

    pixel_size_um: float = Field(gt=0)
    width: int = Field(gt=0)
    height: int = Field(gt=0)
    calibrated: datetime.date
    uncertainty_percent: float | None = Field(default=None, gt=0, lt=100)
    expires: datetime.date | None = None

    def describe(self, name: str) -> str:
        """The source of a scale, from which `parse_calibration` reads the uncertainty and the expiry."""
        uncertainty = f", ±{self.uncertainty_percent:.3g}%" if self.uncertainty_percent else ""
        expiry = f", valid until {self.expires}" if self.expires else ""
        return f"objective {name}, calibrated {self.calibrated}{uncertainty}{expiry}"


def parse_calibration(scale_source: str) -> tuple[float | None, datetime.date | None]:
    """The expanded uncertainty in percent and the expiry that a scale's source states. A bar is read to one pixel.

    The source is what projects and results store with a scale, so it holds even after the preset has changed.
    """
    if bar := re.match(r"scale bar, .* over (\d[\d.]*) px", scale_source):
        return 100 / max(float(bar[1]), 1), None
    found = re.search(r"(?:, ±(\d[\d.e-]*)%)?(?:, valid until (\d{4}-\d\d-\d\d))?$", scale_source)
    uncertainty, expiry = found.groups() if found else (None, None)
    return float(uncertainty) if uncertainty else None, datetime.date.fromisoformat(expiry) if expiry else None


def get_objectives_file() -> Path:
    return Path(os.environ.get("NITAL_OBJECTIVES") or Path.home() / ".nital" / "objectives.toml")


def read_objectives(path: str | Path | None = None) -> dict[str, Objective]:
    """The presets by name; none where the file does not exist yet."""
    path = Path(path or get_objectives_file())
    try:
        entries = tomllib.loads(read_text(path)) if path.exists() else {}
    except tomllib.TOMLDecodeError as error:
        raise NitalError(f"{path} is not valid TOML: {error}.") from error
    return {name: _validate_objective(entry, f"{path}, objective {name!r}") for name, entry in entries.items()}


def save_objective(
    name: str,
    pixel_size_um: float,
    width: int,
    height: int,
    calibrated: datetime.date | None = None,
    path: str | Path | None = None,
    uncertainty_percent: float | None = None,
    expires: datetime.date | None = None,
) -> Path:
    """Add or replace a preset, dated today unless told otherwise, and return the file it is in."""
    if not name.strip():
        raise NitalError("An objective needs a name, such as 50x.")
    path = Path(path or get_objectives_file())
    date = calibrated or datetime.date.today()
    entry = {"pixel_size_um": pixel_size_um, "width": width, "height": height, "calibrated": date}
    entry |= {"uncertainty_percent": uncertainty_percent, "expires": expires}
    presets = {known: preset for known, preset in read_objectives(path).items() if fold_name(known) != fold_name(name)}
    presets[name] = _validate_objective(entry, f"Objective {name!r}")
    write_text(path, tomli_w.dumps({known: preset.model_dump(exclude_none=True) for known, preset in presets.items()}))
    return path


def find_objective(name: str, path: str | Path | None = None) -> Objective:
    presets = read_objectives(path)
    for known, preset in presets.items():
        if fold_name(known) == fold_name(name):
            return preset
    raise NitalError(
        f"There is no objective {name!r} in {path or get_objectives_file()}, "
        f"which has {', '.join(presets) or 'none'}. Save a preset of that name, or give --pixel-size."
    )


def _validate_objective(entry: object, where: str) -> Objective:
    try:
        return Objective.model_validate(entry)
    except ValidationError as error:
        raise NitalError(f"{where}: {describe_error(error)}") from None
