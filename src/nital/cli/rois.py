"""`nital rois`."""

from typing import Annotated

import typer

from nital.cli.options import LabelImages, OutputDirectory
from nital.cli.terminal import print_message


def export_rois(
    label_images: LabelImages,
    output_directory: OutputDirectory,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace existing files.")] = False,
) -> None:
    """Write the objects of label images, such as a run's labels/, as NAME_RoiSet.zip for ImageJ."""
    from nital.errors import NitalError
    from nital.io.discovery import find_images
    from nital.io.labels import read_labels
    from nital.io.names import assign_output_names
    from nital.io.shapes.imagej import write_rois
    from nital.text import format_count

    refs = find_images([path / "labels" if (path / "results.json").is_file() else path for path in label_images])
    paths = [output_directory / f"{name}_RoiSet.zip" for name in assign_output_names(refs).values()]
    if not overwrite and (existing := next((path for path in paths if path.exists()), None)):
        raise NitalError(f"{existing} exists. Give --overwrite to replace it.")
    for ref, path in zip(refs, paths, strict=True):
        print_message(f"{path}: {format_count(write_rois(path, read_labels(ref)), 'ROI')}")
