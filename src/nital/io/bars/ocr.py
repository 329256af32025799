"""Finding and reading printed text with the two networks in RapidOCR's wheel.

RapidOCR itself is never imported: it downloads a model that it finds missing or altered.
"""

import importlib.util
import string
import threading
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from nital.errors import NitalError
from nital.io.bars.text import Box

_DETECTOR, _RECOGNISER = "PP-OCRv6_det_small.onnx", "PP-OCRv6_rec_small.onnx"
_DETECTOR_STRIDE = 32
_MIN_TEXT_PROBABILITY = 0.3
_LINE_ROWS = 48
_ALPHABET = frozenset(string.printable + "µ\u03bc×")

_session_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class TextLine:
    """`columns` and `probabilities` have one entry for each character of `text`."""

    text: str
    columns: np.ndarray
    probabilities: np.ndarray


def _run_network(name: str, pixels: np.ndarray) -> np.ndarray:
    with _session_lock:
        session = _open_session(name)
    tensor = np.broadcast_to(np.atleast_3d(pixels), (*pixels.shape[:2], 3)).transpose(2, 0, 1)[None, ::-1]
    return session.run(None, {session.get_inputs()[0].name: np.float32(tensor / 127.5 - 1)})[0][0]


@cache
def _open_session(name: str) -> Any:
    import onnxruntime

    package = importlib.util.find_spec("rapidocr")
    if not (package and package.origin and (path := Path(package.origin).parent / "models" / name).is_file()):
        raise NitalError(f"Reading a scale bar needs {name} from the package rapidocr. Reinstall nital.")
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level, options.enable_mem_pattern = 4, False
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


@cache
def _get_alphabet() -> tuple[np.ndarray, list[str]]:
    """The recogniser's outputs that a scale bar can show, and their characters. The first is the CTC blank."""
    characters = ["", *_open_session(_RECOGNISER).get_modelmeta().custom_metadata_map["character"].splitlines(), " "]
    indices = [index for index, character in enumerate(characters) if index == 0 or character in _ALPHABET]
    return np.array(indices), [characters[index] for index in indices]


def detect_text(pixels: np.ndarray, zoom: float) -> list[Box]:
    """The boxes of the lines of text in 8-bit grey or RGB `pixels`, which are searched at about `zoom`."""
    size = (
        np.maximum(1, np.rint(zoom * np.array(pixels.shape[1::-1]) / _DETECTOR_STRIDE)).astype(int) * _DETECTOR_STRIDE
    )
    is_text = _run_network(_DETECTOR, _resize_image(pixels, size.tolist()))[0] > _MIN_TEXT_PROBABILITY
    zoom_x, zoom_y = size / pixels.shape[1::-1]
    boxes = []
    for left, top, columns, rows, _ in cv2.connectedComponentsWithStats(is_text.view(np.uint8))[2][1:].tolist():
        if rows >= 3 and columns >= 1.2 * rows:
            margin = 0.55 * columns * rows / (columns + rows)  # the network marks a shrunken core of each line
            edges = np.array([top - margin, left - margin, top + rows + margin, left + columns + margin])
            boxes.append(
                Box(*np.rint(edges / [zoom_y, zoom_x, zoom_y, zoom_x]).astype(int).tolist()).grow(0, 0, pixels.shape)
            )
    return boxes


def recognise_text(pixels: np.ndarray, stretch: float = 1) -> TextLine:
    """The one line that fills `pixels`. `stretch` widens it first."""
    width = max(_LINE_ROWS, round(stretch * _LINE_ROWS * pixels.shape[1] / pixels.shape[0]))
    probabilities = _run_network(_RECOGNISER, _resize_image(pixels, [width, _LINE_ROWS]))
    indices, characters = _get_alphabet()
    probabilities = probabilities[:, indices]
    best = probabilities.argmax(axis=1)
    starts = np.flatnonzero(np.diff(best, prepend=-1))
    peaks = np.maximum.reduceat(probabilities.max(axis=1), starts)[best[starts] > 0]
    starts = starts[best[starts] > 0]
    return TextLine(
        "".join(characters[index] for index in best[starts]), (starts + 0.5) * pixels.shape[1] / len(best), peaks
    )


def _resize_image(pixels: np.ndarray, size: list[int]) -> np.ndarray:
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if size[1] < len(pixels) else cv2.INTER_CUBIC)
