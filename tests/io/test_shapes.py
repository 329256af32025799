import base64
import json

import cv2
import numpy as np
import pytest
import tifffile
from roifile import ROI_TYPE, ImagejRoi, roiread, roiwrite
from skimage.measure import points_in_poly

from nital.errors import NitalError
from nital.io.discovery import find_images
from nital.io.labels import infer_phase_mapping, infer_training_mapping, pair_labels, read_label_image, read_labels
from nital.io.options import ReadOptions
from nital.io.reading import read_micrograph
from nital.io.shapes.files import read_shapes
from nital.io.shapes.imagej import write_rois
from nital.io.shapes.shape import Shape, draw_shapes


def write_labelme(path, *shapes, size=(320, 240)):
    entries = [dict(zip(("label", "shape_type", "points", "mask"), shape, strict=False)) for shape in shapes]
    path.write_text(json.dumps({"shapes": entries, "imageWidth": size[0], "imageHeight": size[1]}))
    return path


def create_box_roi(name, roitype, left, top, right, bottom):
    return ImagejRoi(name=name, roitype=roitype, left=left, top=top, right=right, bottom=bottom)


@pytest.mark.parametrize("seed", range(10))
def test_polygon_covers_the_pixels_whose_centres_are_inside(seed):
    vertices = np.random.default_rng(seed).uniform(-10, 60, (7, 2))
    drawn = draw_shapes([Shape("polygon", "", vertices)], [1], (slice(5, 45), slice(3, 50)))
    centres = np.dstack(np.mgrid[5:45, 3:50][::-1]).reshape(-1, 2) + 0.5
    assert (drawn.ravel() == points_in_poly(centres, vertices)).all()


@pytest.mark.parametrize("seed", range(5))
def test_exported_rois_redraw_the_labels_exactly(tmp_path, seed):
    labels = np.random.default_rng(seed).choice(4, (30, 40), p=[0.1, 0.7, 0.1, 0.1])
    count = write_rois(path := tmp_path / "RoiSet.zip", labels)
    shapes = read_shapes(path).shapes
    assert count == len(shapes) == len({roi.name for roi in roiread(path)})
    assert any(shape.other_rings for shape in shapes)
    values = [int(shape.name.split("-")[0]) for shape in shapes]
    assert (draw_shapes(shapes, values, (slice(0, 30), slice(0, 40))) == labels).all()


def test_imagej_shapes_keep_their_kinds_and_geometry(tmp_path):
    angle = ImagejRoi.frompoints([(10, 0), (0, 0), (0, 10)], name="corner")
    angle.roitype = ROI_TYPE.ANGLE
    line = ImagejRoi(name="leg", roitype=ROI_TYPE.LINE, x1=1, y1=2, x2=4, y2=6)
    roiwrite(path := tmp_path / "RoiSet.zip", [line, angle, create_box_roi("pore", ROI_TYPE.OVAL, 10, 20, 50, 40)])
    assert [(one.kind, one.name, one.points.tolist()) for one in read_shapes(path).shapes] == [
        ("line", "leg", [[1.5, 2.5], [4.5, 6.5]]),
        ("angle", "corner", [[10.5, 0.5], [0.5, 0.5], [0.5, 10.5]]),
        ("ellipse", "pore", [[30, 30], [50, 30], [30, 40]]),
    ]


def test_labelme_shapes_have_their_areas(tmp_path):
    mask = base64.b64encode(cv2.imencode(".png", np.tri(4, dtype=np.uint8))[1]).decode()
    shapes = [("a", "rectangle", [(30, 20), (10, 10)]), ("b", "circle", [(100, 100), (130, 140)])]
    path = write_labelme(tmp_path / "a.json", *shapes, ("c", "mask", [(100, 100), (103, 103)], mask))
    assert np.bincount(read_labels(path).ravel())[1:] == pytest.approx([200, np.pi * 50**2 - 10, 10], rel=0.002)


def test_shape_names_give_the_classes(tmp_path):
    shapes = [("Pearlite-2", "rectangle", [(0, 0), (10, 10)]), ("ferrite", "line", [(0, 50), (19, 50)])]
    path = write_labelme(tmp_path / "a.json", *shapes)
    assert infer_training_mapping([path]).class_names == ("ferrite", "Pearlite")
    mapping = infer_training_mapping([path], ["pearlite", "mount", "ferrite"])
    classes = mapping.apply(read_label_image(path, mapping=mapping).pixels)
    assert np.bincount(classes.ravel())[1:].tolist() == [100, 0, 20]
    assert infer_phase_mapping([path]).class_names == ("ferrite", "Pearlite", "other")
    with pytest.raises(NitalError, match="'ferrite' name no class"):
        infer_training_mapping([path], ["pearlite", "matrix"])
    with pytest.raises(NitalError, match="drawn on an image of 320 x 240 pixels, but this one is 640 x 480"):
        read_label_image(path, image_shape=(480, 640))


def test_unnamed_rois_are_the_first_class_and_the_rest_is_the_second(tmp_path, picture):
    tifffile.imwrite(tmp_path / "a.tif", picture)
    rois = [create_box_roi(f"0010-00{left}", ROI_TYPE.RECT, left, 0, left + 10, 20) for left in (10, 40)]
    roiwrite(path := tmp_path / "a_RoiSet.zip", rois)
    assert pair_labels(tmp_path, find_images(tmp_path)) == {"a.tif": path}
    mapping = infer_training_mapping([path], ["pore", "metal"])
    classes = mapping.apply(read_label_image(path, mapping=mapping).pixels)
    assert np.bincount(classes.ravel()).tolist() == [0, 400, picture.size - 400]
    assert read_labels(path).max() == 2


def test_shapes_serve_as_masks(tmp_path, picture):
    tifffile.imwrite(image_path := tmp_path / "a.tif", picture)
    create_box_roi("a", ROI_TYPE.RECT, 10, 20, 50, 40).tofile(tmp_path / "a.roi")
    for mask in (tmp_path / "a.roi", tmp_path):
        valid = read_micrograph(image_path, ReadOptions(mask=mask)).valid
        assert valid.sum() == valid[20:40, 10:50].sum() == 800


@pytest.mark.parametrize(("name", "content"), [("a.json", "[1]"), ("a.json", '{"shapes": [{'), ("a.roi", "text")])
def test_damaged_shape_file_is_refused_by_name(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(NitalError, match=name):
        read_shapes(tmp_path / name)


def test_real_shape_files(data):
    assert len(read_shapes(data / "real/files/RoiSet.zip").shapes) == 15
    path = data / "real/files/frame_10.json"
    centres = np.dstack(np.mgrid[:135, :141][::-1]).reshape(-1, 2) + 0.5
    assert (read_labels(path).ravel() == points_in_poly(centres, read_shapes(path).shapes[0].points)).all()
