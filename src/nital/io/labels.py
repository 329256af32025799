"""Reading label images, and pairing them with their micrographs."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.io.calibration.scale import Scale, ScaleBarError, choose_scale
from nital.io.discovery import ImageRef, iter_image_files
from nital.io.exclusions import build_valid_mask
from nital.io.formats.detect import read_plane
from nital.io.formats.plane import Plane, check_size
from nital.io.label_mapping import (
    WHITE_VALUES,
    LabelMapping,
    ValueCounts,
    map_class_numbers,
    map_phase_values,
    map_training_values,
)
from nital.io.names import ImageIndex, assign_output_names, strip_suffix
from nital.io.options import ReadOptions
from nital.io.reading import prefix_errors, to_image_ref
from nital.io.shapes.classes import draw_shape_labels, map_shape_names
from nital.io.shapes.files import get_image_stem, is_shape_file, iter_shape_files
from nital.limits import MAX_CLASSES
from nital.text import fold_name, format_name_list

# What ilastik and people add to an image's name.
_LABEL_ENDING = re.compile(r"[_ -](simple[_ ]segmentation|segmentation|labels?|masks?)$", re.IGNORECASE)


type LabelSource = ImageRef | str | Path | np.ndarray


def read_labels(path: LabelSource) -> np.ndarray:
    """Read a label image.

    Parameters
    ----------
    path : path or ImageRef
        A grey or palette image. The path may end in `#n` to name one image of a file's several. An ImageJ `.roi` or
        `RoiSet.zip`, or LabelMe JSON, gives each shape its own number.

    Returns
    -------
    (rows, columns) array of uint8, uint16 or int32
        The stored values; a binary image of 0 and 255 gives 0 and 1.

    Examples
    --------
    >>> import tifffile
    >>> tifffile.imwrite("mask.tif", np.array([[0, 255]], np.uint8))
    >>> nital.read_labels("mask.tif").tolist()
    [[0, 1]]
    """
    labels = _read_raw_labels(path)[2]
    maximum = labels.max()
    if maximum in WHITE_VALUES and ((labels == 0) | (labels == maximum)).all():
        return (labels != 0).astype(np.uint8)
    return labels


def read_label_image(
    source: LabelSource,
    options: ReadOptions | None = None,
    *,
    image_scale: Scale | None = None,
    default_scale: Scale | None = None,
    image_shape: tuple[int, ...] | None = None,
    mapping: LabelMapping | None = None,
) -> Micrograph:
    """A Micrograph whose `pixels` are the stored label values, with the scale chosen as in `read_micrograph`.

    `valid` is False outside the crop and mask, and at the zeros of a file that nital wrote.
    A file of shapes is drawn at `image_shape`, with the values of `mapping` or else one number for each shape.
    """
    options = options or ReadOptions()
    ref, plane, labels = _read_raw_labels(source, image_shape, mapping)
    with prefix_errors(ref.id):
        try:
            scale = choose_scale(plane.calibration, labels.shape, options, (), image_scale, default_scale)
        except ScaleBarError:
            raise NitalError("a label image has no scale bar. Give --pixel-size or --objective.") from None
        present = labels != 0 if plane.written_by_nital and labels.any() else None
        valid = build_valid_mask(labels, ref, options, present=present)
    return Micrograph(
        labels,
        max(255.0, float(labels.max())),
        ref.id,
        scale.pixel_size_um,
        scale.source,
        valid,
        simulated=plane.simulated,
        warnings=scale.warnings,
    )


def infer_phase_mapping(
    sources: Iterable[LabelSource], class_names: Sequence[str] | None = None, options: ReadOptions | None = None
) -> LabelMapping:
    """One value-to-class mapping for all label images of a run, since a single field may lack a phase.

    Files that cannot be read are skipped: they fail by name when they are measured.
    """
    if paths := _select_shape_files(sources := list(sources)):
        return map_shape_names(paths, class_names, is_dense=True)
    own, foreign = ValueCounts(), ValueCounts()
    for source in sources:
        with suppress(NitalError):
            ref, plane, labels = _read_raw_labels(source)
            counts = ValueCounts()
            counts.add(labels, build_valid_mask(labels, ref, options or ReadOptions()))
            # A micrograph or a grain map among the inputs must not decide for the others.
            if len(counts.counts) <= MAX_CLASSES + 2:
                (own if plane.written_by_nital else foreign).merge(counts)
    return _combine_mappings(own, foreign, class_names, map_phase_values(foreign, class_names))


def infer_training_mapping(
    sources: Iterable[LabelSource], class_names: Sequence[str] | None = None, has_points: bool = False
) -> LabelMapping:
    """One value-to-class mapping for all label images of a training set: strokes on black or white, or masks."""
    if paths := _select_shape_files(sources := list(sources)):
        return map_shape_names(paths, class_names, is_dense=False if has_points else None)
    own, foreign = ValueCounts(), ValueCounts()
    for source in sources:
        _, plane, labels = _read_raw_labels(source)
        (own if plane.written_by_nital else foreign).add(labels)
    return _combine_mappings(own, foreign, class_names, map_training_values(foreign, class_names, has_points))


def _select_shape_files(sources: Sequence[LabelSource]) -> list[Path]:
    """All of `sources`, or none: shapes name their classes and label images number them."""
    paths = [to_image_ref(source).path for source in sources if not isinstance(source, np.ndarray)]
    paths = list(filter(is_shape_file, paths))
    if 0 < len(paths) < len(sources):
        raise NitalError(f"The labels mix label images with files of shapes ({paths[0].name}). Use one kind.")
    return paths


def _combine_mappings(
    own: ValueCounts, foreign: ValueCounts, class_names: Sequence[str] | None, foreign_mapping: LabelMapping
) -> LabelMapping:
    if not own.counts:
        return foreign_mapping
    if any(value != number for number, value in enumerate(foreign_mapping.values, 1)):
        raise NitalError(
            "The label images mix nital's numbering (0 excluded, classes from 1) with another "
            f"({foreign_mapping.notes[0]}) Renumber those, or process the two sets separately."
        )
    values = [*own.counts, *(value for value in foreign.counts if value in foreign_mapping.values)]
    return replace(map_class_numbers(values, class_names or ()), notes=foreign_mapping.notes)


def normalise_phase_labels(
    labels: np.ndarray,
    class_names: Sequence[str] | None,
    valid: np.ndarray | None = None,
    *,
    mapping: LabelMapping | None = None,
) -> tuple[np.ndarray, tuple[str, ...]]:
    """uint8 labels with 0 excluded and 1, 2, ... for the classes, and notes on how the values were read.

    `mapping` comes from `infer_phase_mapping`; without it, this image alone decides.
    """
    found = ValueCounts()
    found.add(labels, valid)
    mapping = mapping or map_phase_values(found, class_names)
    if unknown := [value for value in found.counts if value not in (0, *WHITE_VALUES, *mapping.values)]:
        raise NitalError(
            f"expected phase labels, found {len(found.counts)} different values up to {max(unknown)}. "
            "Number the phases 1, 2, 3... in a lossless format, or use `measure grains`."
        )
    return mapping.apply(labels, valid), mapping.notes


def _read_raw_labels(
    source: LabelSource, image_shape: tuple[int, ...] | None = None, mapping: LabelMapping | None = None
) -> tuple[ImageRef, Plane, np.ndarray]:
    if isinstance(source, np.ndarray):
        ref, plane = ImageRef(Path("image"), "image"), Plane(source)
    elif is_shape_file((ref := to_image_ref(source)).path):
        plane = Plane(draw_shape_labels(ref.path, image_shape, mapping))
    else:
        plane = read_plane(ref.path, ref.page)
    with prefix_errors(ref.id):
        return ref, plane, _extract_label_values(plane)


def _extract_label_values(plane: Plane) -> np.ndarray:
    if plane.pixels.ndim not in (2, 3):
        raise NitalError(f"expected a 2-D array of whole numbers from 0, found shape {plane.pixels.shape}.")
    check_size(*plane.pixels.shape[:2])
    labels = np.asarray(plane.pixels)
    if labels.ndim == 3:
        if labels.shape[2] > 2 and (labels[..., 1:3] != labels[..., :1]).any():
            raise NitalError(
                "expected label numbers, found a colour picture. "
                "Export the labels as a single-channel or palette image, numbered from 1, with 0 for unlabelled."
            )
        labels = labels[..., 0] * (labels[..., -1] != 0) if labels.shape[2] in (2, 4) else labels[..., 0]
    if labels.dtype.kind not in "buif" or (labels.dtype.kind == "f" and not (np.rint(labels) == labels).all()):
        raise NitalError("expected whole label numbers, found fractions. Export labels, not probabilities.")
    low, high = labels.min(), labels.max()
    if low < 0 or high > np.iinfo(np.int32).max:
        raise NitalError(f"expected label numbers from 0 to {np.iinfo(np.int32).max}, found {low} to {high}.")
    if labels.dtype == bool:
        return labels.astype(np.uint8)
    labels = labels // plane.sample_gain if plane.sample_gain > 1 else labels
    return np.require(labels, labels.dtype if labels.dtype in (np.uint8, np.uint16) else np.int32, ["C", "W"])


def pair_labels(directory: str | Path, refs: Sequence[ImageRef]) -> dict[str, Path]:
    """Label files by image id, whatever their suffix. Images without one are left out.

    A file that fits no image is an error while an image lacks labels, since it is probably misnamed; else a warning.
    """
    directory = Path(directory)
    if not directory.exists():
        raise NitalError(f"{directory} does not exist. Give the directory of label images.")
    if directory.is_file() and len(refs) == 1:
        return {refs[0].id: directory}
    index = ImageIndex(refs)
    written = {fold_name(name): image for image, name in assign_output_names(refs).items()}
    images = {ref.path.absolute() for ref in refs}
    paired: dict[str, list[Path]] = defaultdict(list)
    stray = []
    for path in [directory] if directory.is_file() else [*iter_image_files(directory), *iter_shape_files(directory)]:
        if path.absolute() in images:
            continue
        name = path.name if path == directory else path.relative_to(directory).as_posix()
        stem = get_image_stem(name) if is_shape_file(path) else strip_suffix(name)
        if not stem and len(refs) == 1:  # a bare RoiSet.zip
            stem = strip_suffix(refs[0].id)
        if fold_name(stem) in written:
            paired[written[fold_name(stem)]].append(path)
        elif len(found := index.find_candidates(stem) or index.find_candidates(_LABEL_ENDING.sub("", stem))) == 1:
            paired[found[0].id].append(path)
        elif found:
            raise NitalError(
                f"The label file {name} fits several images ({format_name_list(ref.id for ref in found)}). Rename it."
            )
        else:
            stray.append(name)
    for image, paths in paired.items():
        if len(paths) > 1:
            raise NitalError(
                f"{image} has several label files ({format_name_list(path.name for path in paths)}). Keep one."
            )
    unlabelled = [ref.id for ref in refs if ref.id not in paired]
    if stray and unlabelled:
        raise NitalError(
            f"Label files in {directory} match no image: {format_name_list(stray)}. "
            f"Name each like its image (without labels: {format_name_list(unlabelled)}), or move them away."
        )
    if stray:
        logging.getLogger("nital").warning(
            "Label files that match no image were not used: %s.", format_name_list(stray)
        )
    if not paired:
        raise NitalError(f"No label images in {directory}.")
    return {ref.id: paired[ref.id][0] for ref in refs if ref.id in paired}
