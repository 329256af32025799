import numpy as np
import pytest

from nital.image.micrograph import Micrograph
from nital.segmentation.examples import Example
from nital.segmentation.hybrid.features import HybridFeatures
from nital.segmentation.hybrid.preview import Preview
from nital.segmentation.hybrid.training import choose_features

WHOLE = np.s_[0:90, 0:700]


@pytest.fixture(scope="module")
def example():
    """Smooth on the left and rough on the right, equally bright, and wide enough for two tiles."""
    noise = np.random.default_rng(0).normal(0, np.where(np.arange(700) < 350, 4, 30), (90, 700))
    labels, valid = np.zeros((90, 700), np.uint8), np.ones((90, 700), bool)
    labels[45, 60:280], labels[45, 420:640], valid[:5, :5] = 1, 2, False
    return Example(Micrograph((128 + noise).clip(0, 255).astype(np.uint8), valid=valid), labels)


def test_two_strokes_separate_two_textures_in_any_window(example):
    preview = Preview(choose_features([example])[0])
    head = preview.fit([preview.describe(example)], 3)
    found = preview.predict(example.image, head, WHOLE, with_probabilities=True)
    assert (found.labels[5:, :320] == 1).mean() > 0.97
    assert (found.labels[:, 380:] == 2).mean() > 0.97
    assert not found.labels[:5, :5].any()
    assert not found.probabilities[..., 2].any()
    assert (preview.predict(example.image, head, np.s_[11:60, 301:455]).labels == found.labels[11:60, 301:455]).all()


def test_features_are_not_computed_again_once_warm(example, monkeypatch):
    preview = Preview(choose_features([example])[0])
    preview.warm(example.image, WHOLE)
    monkeypatch.delattr(HybridFeatures, "compute")
    assert preview.predict(example.image, preview.fit([preview.describe(example)], 2), WHOLE).labels.max() == 2


def test_new_stroke_computes_features_of_its_own_tile_only(example, monkeypatch):
    monkeypatch.setattr("nital.segmentation.hybrid.preview._CACHE_BYTES", 1)  # holds one tile
    preview, windows, compute = Preview(choose_features([example])[0]), [], HybridFeatures.compute
    before = preview.describe(example).labelled
    monkeypatch.setattr(
        HybridFeatures, "compute", lambda *arguments: windows.append(arguments[2]) or compute(*arguments)
    )
    labels = example.labels.copy()
    labels[70, 10:30] = 1
    after = preview.describe(Example(example.image, labels)).labelled
    assert all(columns.start == 0 for _, columns in windows)
    assert (np.bincount(after.classes) - np.bincount(before.classes)).tolist() == [20, 0]
