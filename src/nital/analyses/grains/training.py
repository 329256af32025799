"""`nital grains train`, from files to a model."""

from pathlib import Path

from nital.io.discovery import Paths
from nital.io.labels import read_labels
from nital.io.options import ReadOptions
from nital.learning.model_file import check_model_path
from nital.measure.foreign import tidy_grain_labels
from nital.runs.training_set import TrainingSet
from nital.segmentation.structure.training import DEFAULT_STEPS, Adaptation, adapt_finder


def train_grains(
    images: Paths,
    labels: str | Path,
    output: str | Path | None = None,
    *,
    steps: int = DEFAULT_STEPS,
    reading: ReadOptions | None = None,
    overwrite: bool = False,
) -> Adaptation:
    """Adapt the structure network to label images of grains. Needs PyTorch.

    Parameters
    ----------
    images : paths
        Files or directories of micrographs.
    labels : path
        A directory of label images named like the micrographs, in any form that `measure_grains` takes.
    output : path, optional
        The model file to write.
    steps : int
        Training steps, of 8 views each.
    reading : ReadOptions, optional
        Crop, mask and bit depth.
    overwrite : bool
        Replace an existing model at `output`.

    Returns
    -------
    Adaptation
        The `finder`, and its AP50 on held-out images before and after training.

    Examples
    --------
    >>> nital.train_grains("images", "corrected", "lab.nital").matched_after  # doctest: +SKIP
    0.78
    """
    check_model_path(output, overwrite)
    training_set = TrainingSet(images, reading, labels=labels)
    pairs = []
    for item in map(training_set.read, range(len(training_set))):
        assert item.labels is not None
        pairs.append((item.image, tidy_grain_labels(read_labels(item.labels), item.image.valid)[0]))
    adaptation = adapt_finder(pairs, steps)
    if output is not None:
        adaptation.finder.save(output)
    return adaptation
