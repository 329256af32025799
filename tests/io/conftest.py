import cv2
import numpy as np
import pytest


@pytest.fixture
def picture():
    """A smooth random 8-bit texture, 240 rows by 320 columns."""
    noise = cv2.GaussianBlur(np.random.default_rng(0).random((240, 320)), (0, 0), 1.5)
    return cv2.normalize(noise, None, 30, 220, cv2.NORM_MINMAX).astype(np.uint8)
