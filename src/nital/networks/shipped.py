"""The networks that come with nital."""

from functools import cache
from importlib.resources import files
from importlib.util import find_spec

import numpy as np

from nital.errors import NitalError

STRIDE = 16
"""A network's input has sides that are multiples of this, and tiles start on them."""

DESCRIPTOR_SIZE = 96
SURVEY_SIZE = 13


@cache
def read_shipped_graph(name: str) -> bytes:
    """The ONNX graph "encoder-8bit", "structure-8bit" or "boundaries-8bit"; in float, "encoder" or "structure"."""
    return (files("nital.networks") / "weights" / f"{name}.onnx").read_bytes()


def read_shipped_array(name: str) -> np.ndarray:
    with (files("nital.networks") / "weights" / f"{name}.npy").open("rb") as stream:
        return np.load(stream)


def require_torch(purpose: str) -> None:
    if find_spec("torch") is None:
        raise NitalError(f'{purpose} needs PyTorch. Install it from nital\'s folder with: pip install ".[finetune]"')
