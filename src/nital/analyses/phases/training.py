"""`nital phases train`, from files or arrays to a model."""

from pathlib import Path
from typing import Any

from nital.errors import NitalError
from nital.io.options import ReadOptions
from nital.learning.model_file import check_model_path
from nital.runs.fields import Adjustments, Images
from nital.runs.training_set import ClassNames, LabelInput, load_examples
from nital.segmentation.phase_model import PhaseModel
from nital.segmentation.phase_training import fit_phase_model, parse_method_options
from nital.segmentation.threshold.training import get_default_class_names


def train_phases(
    images: Images,
    points: str | Path | None = None,
    labels: LabelInput | None = None,
    output: str | Path | None = None,
    *,
    classes: ClassNames | None = None,
    method: str = "hybrid",
    pixel_size_um: float | None = None,
    reading: ReadOptions | None = None,
    adjustments: Adjustments | None = None,
    overwrite: bool = False,
    **options: Any,
) -> PhaseModel:
    """Train a phase model from points, label images or both.

    Parameters
    ----------
    images : paths, (rows, columns[, 3]) arrays or Micrographs
    points : path, optional
        A CSV file of `image,x,y,phase`, in pixels from the top left.
    labels : path or (rows, columns) integer arrays, optional
        Strokes or masks, one per image: 0 is unlabelled, and 1, 2, ... are the classes.
    output : path, optional
        The model file to write.
    classes : path or sequence of str, optional
        Class names in label order.
    method : {"hybrid", "glcm", "threshold", "finetune"}
        Only "threshold" works without labels.
    pixel_size_um : float, optional
        The images' scale in µm per pixel. A model with a scale rescales the images that it is run on.
    reading : ReadOptions, optional
        Scale, crop, mask and bit depth.
    adjustments : callable, optional
        Gives each image's own scale and exclusions, as for a run.
    overwrite : bool
        Replace an existing model at `output`.
    **options
        The method's own: see `GlcmOptions`, `GreyOptions` and `FinetuneOptions`.

    Returns
    -------
    PhaseModel

    Examples
    --------
    >>> import numpy as np
    >>> image = np.repeat([[50, 200]], 32, axis=1).repeat(64, axis=0).astype(np.uint8)
    >>> nital.train_phases(image, method="threshold").segmenter.limits
    (125.0,)
    """
    settings = parse_method_options(method, options)
    check_model_path(output, overwrite)
    reading = reading or ReadOptions()
    if pixel_size_um is not None:
        reading = reading.copy_with(pixel_size_um=pixel_size_um)
    if points is None and labels is None:
        if method != "threshold":
            raise NitalError(f"The method {method} learns from labels. Give --points or --labels.")
        classes = classes or get_default_class_names(settings)
    examples, names = load_examples(images, points, labels, classes, reading, adjustments)
    model = fit_phase_model(examples, names, method, settings)
    if output is not None:
        model.save(output)
    return model
