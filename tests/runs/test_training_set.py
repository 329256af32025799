from dataclasses import replace

import numpy as np
import pytest
import tifffile
from PIL import Image

import nital
from nital.runs.training_set import TrainingSet, load_examples


@pytest.fixture
def directory(tmp_path):
    for name in ("images", "labels"):
        (tmp_path / name).mkdir()
    for name in "ab":
        Image.new("L", (30, 20), 100).save(tmp_path / "images" / f"{name}.png")
    return tmp_path


def load_training_examples(directory, points=None, labels=None, **options):
    if points:
        (directory / "points.csv").write_text("image,x,y,phase\n" + points, encoding="utf-8")
    if labels is not None:
        Image.fromarray(labels.astype(np.uint8)).save(directory / "labels" / "a.tif")
    sources = points and directory / "points.csv", None if labels is None else directory / "labels"
    return load_examples(directory / "images", *sources, **options)


def test_points_are_numbered_by_name_whatever_their_order(directory):
    (example,), names = load_training_examples(directory, "b.png,29,3,pearlite\nb.png,0,19,ferrite\n")
    assert names == ("ferrite", "pearlite")
    assert (example.image.id, example.labels[3, 29], example.labels[19, 0], example.labels.sum()) == ("b.png", 2, 1, 3)


def test_a_classes_file_beside_the_labels_names_them(directory):
    (directory / "classes.txt").write_text("z\ny\n")
    examples, names = load_training_examples(directory, "b.png,1,1,z\n", np.full((20, 30), 2))
    assert names == ("z", "y")
    assert [example.labels.max() for example in examples] == [2, 1]


def test_labels_in_excluded_area_are_dropped(directory):
    examples, _ = load_training_examples(
        directory, labels=np.full((20, 30), 2), options=nital.ReadOptions(crop=(0, 0, 10, 20))
    )
    assert np.count_nonzero(examples[0].labels) == 200


def test_points_outside_the_crop_are_dropped_with_one_warning(directory, caplog):
    points = "a.png,1,1,x\na.png,2,2,y\na.png,20,5,x\n"
    (example,), _ = load_training_examples(directory, points, options=nital.ReadOptions(crop=(0, 0, 10, 20)))
    assert np.argwhere(example.labels).tolist() == [[1, 1], [2, 2]]
    assert [("1 of the 3 points" in message, "rows 4" in message) for message in caplog.messages] == [(True, True)]


def test_a_class_with_all_points_outside_the_crop_is_refused(directory):
    points = "a.png,1,1,x\na.png,2,2,y\na.png,20,5,z\n"
    with pytest.raises(nital.NitalError, match="All points of z lie outside the crop"):
        load_training_examples(directory, points, options=nital.ReadOptions(crop=(0, 0, 10, 20)))


def test_grade_clicks_outside_the_crop_are_dropped(directory):
    (points := directory / "clicks.csv").write_text("image,x,y,label\na.png,1,1,good\na.png,20,5,bad\n")
    options = nital.ReadOptions(crop=(0, 0, 10, 20))
    training_set = TrainingSet(directory / "images", options, points=points, point_column="label")
    assert [point.label for point in training_set.read(0).points] == ["good"]


def test_strokes_on_white_leave_the_background_unlabelled(directory):
    labels = np.full((20, 30), 255)
    labels[3, 2:8], labels[9, 2:6] = 1, 2
    (example,), names = load_training_examples(directory, labels=labels)
    assert (len(names), np.bincount(example.labels.ravel()).tolist()) == (2, [590, 6, 4])


@pytest.mark.parametrize(
    ("column", "keep_mount", "expected_count"), [(15, False, 400), (3, False, 600), (15, True, 600)]
)
def test_mount_is_excluded_unless_it_is_labelled(directory, monkeypatch, column, keep_mount, expected_count):
    specimen = np.tile(np.arange(30) >= 10, (20, 1))
    monkeypatch.setattr("nital.runs.training_set.exclude_non_specimen", lambda image: replace(image, valid=specimen))
    points = f"a.png,20,1,x\na.png,{column},5,y\n"
    (example,), _ = load_training_examples(directory, points, options=nital.ReadOptions(keep_mount=keep_mount))
    assert (example.image.get_valid_mask().sum(), np.count_nonzero(example.labels)) == (expected_count, 2)


def test_a_dim_image_shares_the_white_level_of_the_others(tmp_path):
    for name, brightest in (("bright.tif", 4000), ("dim.tif", 900)):
        tifffile.imwrite(tmp_path / name, np.linspace(0, brightest, 600).astype(np.uint16).reshape(20, 30))
    examples, _ = load_examples(tmp_path, classes=["a", "b"])
    assert [example.image.white_level for example in examples] == [4095, 4095]


@pytest.mark.parametrize(
    ("points", "labels", "message"),
    [
        ("a.png,1,1,x\na.png,30,1,y\n", None, "row 3.*outside a.png"),
        ("a.png,1,1,x\nc.png,1,1,y\n", None, "row 3.*c.png"),
        ("a.png,1,1,x\nb.png,1,1,X\n", None, "rows 2 to 3: every point is 'x'"),
        (None, np.ones((10, 30)), "30x10 pixels, but the image is 30x20"),
        (None, np.arange(600).reshape(20, 30) % 77, "77|76"),
        ("a.png,1,1,x\n", np.ones((20, 30)), "Give --classes"),
    ],
)
def test_errors_name_their_cause(directory, points, labels, message):
    with pytest.raises(nital.NitalError, match=message):
        list(load_training_examples(directory, points, labels)[0])


def test_a_model_is_never_written_over_an_image(directory):
    with pytest.raises(nital.NitalError, match="is not a model"):
        nital.train_phases(directory / "images", method="threshold", output=directory / "images" / "a.png")
