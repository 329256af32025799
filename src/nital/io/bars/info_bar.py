"""The strip of settings under an SEM picture, found from the pixels."""

import cv2
import numpy as np

from nital.io.bars.text import find_words

MAX_HEIGHT_SHARE = 0.25
MIN_ROWS = 10
# Grey levels by which a drawn colour may vary: lossless, and beside JPEG ringing.
TOLERANCES = (2, 10, 24)
MIN_INK_DISTANCE = 180


def find_info_bar(grey: np.ndarray) -> int:
    """Its height in rows, or 0: a flat strip with lettering, under a straight edge across the whole width."""
    band = grey[-int(len(grey) * MAX_HEIGHT_SHARE) - 2 :]
    if len(band) <= MIN_ROWS + 2:
        return 0
    sample = band[:, :: max(1, band.shape[1] // 200)].astype(np.int16)
    colours = np.sort(sample.astype(np.int32), axis=1)[:, sample.shape[1] // 2, None].astype(np.int16)  # int32 has SIMD
    own, above = np.abs(sample - colours)[1:], np.abs(sample[:-1] - colours[1:])
    starts, ink_share = np.zeros(len(own), bool), _average_rows(own >= MIN_INK_DISTANCE)
    for tolerance in TOLERANCES:
        own_share, above_share = _average_rows(own <= tolerance), _average_rows(above <= tolerance)
        # A scale bar or lettering may touch the top of the strip.
        is_flat = (own_share >= 0.6) & (own_share + ink_share >= 0.9)
        starts |= is_flat & (above_share <= 0.55) & (own_share - above_share >= 0.35)
    for top in np.flatnonzero(starts[: -MIN_ROWS + 1]) + 1:
        background = int(np.bincount(sample[top:].ravel()).argmax())
        distance = np.abs(sample[top:] - background)
        # The flat colour must begin right under the edge (or its frame), or this is an edge in the specimen.
        if (distance <= 3).mean() >= 0.45 and (distance[:8] <= TOLERANCES[1]).mean(axis=1).max() >= 0.7:
            contrast = cv2.absdiff(band[top:], np.full_like(band[top:], background))
            if find_words(np.pad(contrast > max(40, int(contrast.max()) // 2), 1)):
                return int(len(band) - top) + _is_blended_row(sample, int(top) - 1, background)
    return 0


def _average_rows(mask: np.ndarray) -> np.ndarray:
    """`mask.mean(axis=1)`, several times as fast."""
    return cv2.reduce(mask.view(np.uint8), 1, cv2.REDUCE_SUM, dtype=cv2.CV_32S)[:, 0] / mask.shape[1]


def _is_blended_row(sample: np.ndarray, row: int, background: int) -> bool:
    """Resizing leaves a row that is part picture and part strip: the row above it, faded towards `background`."""
    above, own = np.abs(sample[max(0, row - 1)] - background), np.abs(sample[row] - background)
    return bool(np.median(own / np.maximum(above, 1)) < 0.8 and np.median(own) > TOLERANCES[-1])
