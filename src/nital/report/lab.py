"""The lab's name, address and logo, saved once for all its certificates."""

import io
import os
from pathlib import Path

from PIL import Image, ImageOps
from pydantic import ConfigDict, ValidationError

from nital.errors import NitalError
from nital.io.atomic import write_text
from nital.settings import Record, describe_error

_LOGO_SIZE_PX = 1000, 400


class Lab(Record):
    """`logo` is a PNG file."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    name: str = ""
    address: str = ""
    logo: bytes | None = None


def get_lab_file() -> Path:
    return Path(os.environ.get("NITAL_LAB") or Path.home() / ".nital" / "lab.json")


def load_lab() -> Lab:
    path = get_lab_file()
    try:
        return Lab.model_validate_json(path.read_bytes()) if path.exists() else Lab()
    except ValidationError as error:
        raise NitalError(f"{path} is damaged: {describe_error(error)}. Delete it, and run `nital lab` again.") from None


def save_lab(name: str | None = None, address: str | None = None, logo: bytes | None = None) -> Lab:
    """None keeps what is saved. `logo` is the content of an image file; empty bytes remove it."""
    changes = {"name": name, "address": address, "logo": logo and _convert_logo(logo)}
    lab = load_lab().model_copy(update={key: value for key, value in changes.items() if value is not None})
    lab = lab.model_copy(update={"logo": lab.logo or None})
    write_text(get_lab_file(), lab.model_dump_json())
    return lab


def _convert_logo(content: bytes) -> bytes:
    try:
        with Image.open(io.BytesIO(content)) as opened:
            logo = ImageOps.exif_transpose(opened).convert("RGBA")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise NitalError("logo: expected a PNG or JPEG picture, found a file that cannot be read as one.") from error
    logo.thumbnail(_LOGO_SIZE_PX)
    # Padding a very wide logo keeps it within the page when it is set at a fixed height.
    canvas = Image.new("RGBA", (logo.width, max(logo.height, logo.width // 3)))
    canvas.paste(logo, (0, canvas.height - logo.height))
    canvas.save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()
