"""The dominant period of the grey levels along a line."""

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from nital.image.micrograph import Micrograph
from nital.image.tiles import add_margin

MIN_PERIOD_PX = 4
_HALF_WIDTH_SHARE = 0.02


def count_periods(image: Micrograph, start: np.ndarray, end: np.ndarray) -> float:
    """How often the strongest Fourier component repeats between two points (x, y); 0 for too short a line."""
    length = float(np.hypot(*(end - start)))
    if length < 2 * MIN_PERIOD_PX:
        return 0.0
    half_width = _HALF_WIDTH_SHARE * length
    low, high = (
        np.clip(extreme(start, end), 0, np.subtract(image.shape[::-1], 1)).astype(int)
        for extreme in (np.minimum, np.maximum)
    )
    core = slice(int(low[1]), int(high[1]) + 1), slice(int(low[0]), int(high[0]) + 1)
    window = add_margin(core, int(half_width) + 2, image.shape).outer
    grey = cv2.blur(image.read_window(window).to_grey(), (3, 3))
    offsets = np.outer(np.linspace(-1, 1, 7), (end - start)[::-1] * (-1, 1) * _HALF_WIDTH_SHARE)
    points = np.linspace(start, end, int(length), endpoint=False) - (window[1].start, window[0].start)
    profile = map_coordinates(grey, (points + offsets[:, None]).T[::-1], order=1, mode="nearest").mean(1)
    padded_count = 8 * len(profile)
    periods = np.fft.rfftfreq(padded_count) * len(profile)
    amplitudes = np.abs(np.fft.rfft(profile - profile.mean(), padded_count))
    return float(periods[np.argmax(amplitudes * ((periods >= 1.5) & (periods <= length / MIN_PERIOD_PX)))])
