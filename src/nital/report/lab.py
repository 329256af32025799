"""The lab's details, saved once for all its certificates."""

import io
import os
import re
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageOps
from pydantic import ConfigDict, Field, ValidationError

from nital.errors import NitalError
from nital.io.atomic import write_text
from nital.settings import Record, describe_error

_LOGO_SIZE_PX = 1000, 400
_DESIGNATION = re.compile(r"(?:ISO \d+(?:-\d+)?|(?:ASTM|JIS|VDG|BDG) [A-Z] ?\d+)(?![\d])", re.IGNORECASE)


class Lab(Record):
    """`logo` and the accreditation `mark` are PNG files, and `key` is a PKCS#12 file that signs certificates.

    `editions` are those of the standards that the lab works to. `wording` has its changes by language.
    """

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    name: str = ""
    address: str = ""
    logo: bytes | None = None
    accreditation: str = ""
    mark: bytes | None = None
    editions: tuple[str, ...] = ()
    language: str = "en"
    wording: dict[str, dict[str, dict[str, str]]] = Field(default_factory=dict)
    key: Path | None = None

    def add_editions(self, standard: str) -> str:
        """A run's `standard` with the lab's editions. An edition that the run itself names stays."""
        editions = {_get_designation(edition): edition for edition in self.editions}
        for name in _list_open_designations(standard):
            standard = standard.replace(name, editions.get(_get_designation(name), name))
        return standard

    def list_missing_editions(self, standard: str) -> list[str]:
        known = set(map(_get_designation, self.editions))
        return [name for name in _list_open_designations(standard) if _get_designation(name) not in known]


def _list_open_designations(standard: str) -> list[str]:
    return [found[0] for found in _DESIGNATION.finditer(standard) if not standard.startswith(":", found.end())]


def _get_designation(edition: str) -> str:
    if not (found := _DESIGNATION.search(edition)):
        raise NitalError(f'edition: expected one such as "ASTM E112-13" or "ISO 945-4:2019", found {edition!r}.')
    return found[0].upper().replace(" ", "")


def get_lab_file() -> Path:
    return Path(os.environ.get("NITAL_LAB") or Path.home() / ".nital" / "lab.json")


def load_lab() -> Lab:
    path = get_lab_file()
    try:
        return Lab.model_validate_json(path.read_bytes()) if path.exists() else Lab()
    except ValidationError as error:
        raise NitalError(f"{path} is damaged: {describe_error(error)}. Delete it, and run `nital lab` again.") from None


def save_lab(
    name: str | None = None,
    address: str | None = None,
    logo: bytes | None = None,
    *,
    accreditation: str | None = None,
    mark: bytes | None = None,
    editions: Sequence[str] | None = None,
    language: str | None = None,
    wording: str | None = None,
    key: str | Path | None = None,
) -> Lab:
    """None keeps what is saved, and an empty value removes it.

    `logo` and `mark` are the contents of image files, and `wording` that of a TOML file. Each of `editions` replaces
    the saved edition of its standard.
    """
    from nital.report.certificate.translation import load_wording, parse_wording

    lab = load_lab()
    if key and not Path(key).is_file():
        raise NitalError(f"key: the file {key} does not exist.")
    changes: dict = {"name": name, "address": address, "accreditation": accreditation}
    changes["language"] = None if language is None else load_wording(language or "en", {}).language
    changes["wording"] = None if wording is None else parse_wording(wording)
    if editions is not None:
        kept = [*lab.editions, *editions] if editions else []
        changes["editions"] = tuple({_get_designation(one): one.strip() for one in kept}.values())
    changes = {field: value for field, value in changes.items() if value is not None}
    for field, content in ("logo", logo), ("mark", mark):
        changes |= {} if content is None else {field: _convert_logo(content, field) if content else None}
    changes |= {} if key is None else {"key": Path(key).resolve() if key else None}
    lab = lab.model_copy(update=changes)
    write_text(get_lab_file(), lab.model_dump_json())
    return lab


def _convert_logo(content: bytes, name: str) -> bytes:
    try:
        with Image.open(io.BytesIO(content)) as opened:
            logo = ImageOps.exif_transpose(opened).convert("RGBA")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise NitalError(f"{name}: expected a PNG or JPEG picture, found a file that cannot be read as one.") from error
    logo.thumbnail(_LOGO_SIZE_PX)
    logo.save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()
