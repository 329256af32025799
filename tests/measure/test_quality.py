import cv2
import numpy as np

from nital.image.micrograph import Micrograph
from nital.measure.quality import check_image_quality


def test_blur_and_clipping_are_flagged(voronoi):
    sharp = (
        np.random.default_rng(0)
        .integers(60, 200, voronoi.max() + 1, np.uint8)[voronoi[:150, :150]]
        .repeat(3, 0)
        .repeat(3, 1)
    )
    assert check_image_quality(Micrograph(sharp)) == check_image_quality(Micrograph(np.full((3, 3), 9, np.uint8))) == []
    assert "blurred" in check_image_quality(Micrograph(cv2.GaussianBlur(sharp, (0, 0), 4)))[0]
    bright = cv2.add(sharp, 100)
    assert "clipped to white" in check_image_quality(Micrograph(bright))[0]
    assert check_image_quality(Micrograph(bright, valid=bright < 255)) == []
