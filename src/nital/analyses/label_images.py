"""What the analyses share that measure label images from another program or an earlier run."""

from typing import Any

import numpy as np

from nital.image.micrograph import Micrograph
from nital.io.labels import read_label_image
from nital.io.options import ReadOptions

GIVEN_LABELS = "The label images were given; nital measured them and did not make them."

_BACKGROUND = np.uint8(236)


class _LabelImage(Micrograph):
    """Its pixels are the labels, and it shows as a blank picture."""

    def to_uint8(self) -> np.ndarray:
        return np.full(self.shape, _BACKGROUND)


def read_labels_as_image(source: Any, options: ReadOptions, **scales: Any) -> Micrograph:
    return _LabelImage(**vars(read_label_image(source, options, **scales)))
