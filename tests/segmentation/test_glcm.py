import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from nital.errors import NitalError
from nital.image.micrograph import Micrograph
from nital.image.tiles import split_tiles
from nital.learning.model_file import read_model, write_model
from nital.segmentation.examples import Example
from nital.segmentation.glcm.options import PRESETS, GlcmOptions
from nital.segmentation.glcm.search import CLASSIFIERS
from nital.segmentation.glcm.segmenter import GlcmSegmenter
from nital.segmentation.glcm.training import train_glcm
from nital.segmentation.phase_map import segment_phases
from nital.segmentation.phase_model import PhaseModel

FORMAT_1 = Path(__file__).with_name("glcm-format-1.nital")


def make_field(seed, points=60):
    """Three bands of one mean grey: smooth, rough, and striped."""
    random = np.random.default_rng(seed)
    truth = np.repeat(np.uint8([1, 2, 3]), 50) * np.ones((90, 1), np.uint8)
    stripes = np.where(np.arange(90) % 4 < 2, 50, -50)[:, None]
    pixels = 140 + random.normal(0, np.where(truth == 2, 40, 3)) + (truth == 3) * stripes
    labels = np.zeros_like(truth)
    chosen = random.choice(truth.size, points, replace=False)
    labels.flat[chosen] = truth.flat[chosen]
    return Example(Micrograph(pixels.clip(0, 255).astype(np.uint8)), labels), truth


EXAMPLES = [make_field(seed)[0] for seed in range(3)]
UNSEEN, TRUTH = make_field(9)


def classify(segmenter, image, tile_size=1000):
    labels, shares = np.zeros(image.shape, np.uint8), np.zeros((*image.shape, segmenter.class_count), np.float32)
    for tile in split_tiles(image.shape, tile_size, segmenter.margin):
        labels[tile.core], shares[tile.core] = segmenter.classify(image.read_window(tile.outer), tile, None, True)
    return labels, shares


def test_selected_recipe_separates_textures_of_equal_grey():
    segmenter, scores = train_glcm(EXAMPLES, 3)
    assert segmenter.glcm.window < 61
    assert scores.mean_iou > 0.9
    assert (classify(segmenter, UNSEEN.image)[0] == TRUTH).mean() > 0.95


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_restored_model_gives_the_same_answer_in_tiles(name):
    segmenter, _ = train_glcm(EXAMPLES, 4, GlcmOptions(window=11, classifier=name, direction=45, levels=6))
    whole = classify(segmenter, UNSEEN.image)
    np.testing.assert_equal(
        classify(GlcmSegmenter.deserialize(*segmenter.serialize()), UNSEEN.image, tile_size=37), whole
    )
    np.testing.assert_array_equal(whole[0], whole[1].argmax(2) + 1)
    assert not whole[1][..., 3].any()


@pytest.mark.parametrize("preset", PRESETS)
def test_presets_are_the_papers_recipes_unless_overridden(preset):
    segmenter, _ = train_glcm(EXAMPLES, 3, GlcmOptions(preset=preset))
    recipe = {"naive-bayes": (161, 3), "knn": (161, 5), "lda": (101, 6), "tree": (161, 20)}[preset]
    assert (segmenter.classifier_name, segmenter.glcm.window, len(segmenter.features)) == (preset, *recipe)
    assert segmenter.glcm.levels == 8
    assert train_glcm(EXAMPLES, 3, GlcmOptions(preset=preset, window=9))[0].glcm.window == 9


def test_excluded_pixels_do_not_change_their_neighbours():
    segmenter, _ = train_glcm(EXAMPLES, 3, GlcmOptions(window=21, classifier="lda"))
    valid = np.ones(TRUTH.shape, bool)
    valid[70:76, 10:140] = False
    plain = replace(UNSEEN.image, valid=valid)
    with_bar = replace(plain, pixels=np.where(valid, plain.pixels, np.uint8(255)))
    np.testing.assert_array_equal(classify(segmenter, plain)[1][valid], classify(segmenter, with_bar)[1][valid])


def test_more_levels_are_chosen_for_a_faint_image():
    faint = [Example(Micrograph(example.image.pixels // 9 + 128), example.labels) for example in EXAMPLES]
    options = GlcmOptions(window=11, classifier="lda", features=("T2", "T10"))
    assert train_glcm(faint, 3, options)[0].glcm.levels == 16


def test_one_point_a_class_trains_without_scores():
    labels = np.zeros_like(TRUTH)
    labels[45, [25, 75, 125]] = 1, 2, 3
    segmenter, scores = train_glcm([Example(UNSEEN.image, labels)], 3)
    assert scores is None
    assert (classify(segmenter, UNSEEN.image)[0] == TRUTH).mean() > 0.8


@pytest.mark.parametrize("options", [{"window": 60}, {"features": ("T20",)}, {"features": ()}, {"distance": 500}])
def test_bad_options_are_refused(options):
    with pytest.raises(NitalError):
        train_glcm(EXAMPLES, 3, GlcmOptions(**options))


def test_a_format_1_model_still_opens_and_keeps_its_answers():
    model = PhaseModel.load(FORMAT_1)
    assert model.classes == ("smooth", "rough", "striped")
    assert (segment_phases(UNSEEN.image, model).labels == TRUTH).mean() > 0.95


@pytest.mark.parametrize(
    "change",
    [{"classifier": "os.system"}, {"features": ["T1"]}, {"class_count": 2}, {"glcm": {"window": 10**9}}, {"glcm": 7}],
)
def test_a_model_with_altered_settings_is_refused(tmp_path, change):
    manifest, members = read_model(FORMAT_1, "phases")
    write_model(tmp_path / "m.nital", "phases", manifest | {"settings": manifest["settings"] | change}, members)
    with pytest.raises(NitalError):
        PhaseModel.load(tmp_path / "m.nital")


def test_running_a_stored_model_does_not_import_scikit_learn():
    script = (
        "import sys, numpy; from nital.image.micrograph import Micrograph;"
        "from nital.segmentation.phase_model import PhaseModel;"
        "from nital.segmentation.phase_map import segment_phases;"
        "segment_phases(Micrograph(numpy.zeros((40, 40), 'uint8')), PhaseModel.load(sys.argv[1]));"
        "sys.exit('sklearn' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, os.fspath(FORMAT_1)], check=False).returncode == 0
