import numpy as np
import pytest

from nital.measure.components import label_components
from nital.measure.labels import fill_from_nearest
from nital.progress import listening
from nital.runs import mosaic
from nital.runs.mosaic import TilePlan, label_mosaic
from nital.runs.workers import LocalWorkers


@pytest.fixture
def truth(monkeypatch):
    monkeypatch.setattr(mosaic, "TILE_PX", 160)
    seeds = np.zeros((431, 377), np.int32)
    seeds.flat[np.random.default_rng(0).choice(seeds.size, 300, replace=False)] = np.arange(1, 301)
    labels = fill_from_nearest(seeds, seeds == 0)
    labels[150:170, 20:360] = 301  # across three tiles and along a seam
    labels[300:340, 140:180] = 0
    return label_components(labels)[0]


def test_grains_are_joined_across_tiles(truth, tmp_path):
    plan = TilePlan(lambda tile: {"labels": label_components(truth[tile.outer])[0]}, margin=40)
    joined = label_mosaic(truth.shape, plan, tmp_path, LocalWorkers())["labels"]
    whole = np.asarray(joined)
    assert np.array_equal(np.unique(whole), np.unique(truth))
    assert len(np.unique(whole * 1000 + truth)) == truth.max() + 1
    assert np.array_equal(whole == 0, truth == 0)
    assert np.array_equal(joined[127:290, 3:161], whole[127:290, 3:161])


def test_an_interrupted_mosaic_keeps_its_tiles(truth, tmp_path):
    def stop_at_four(task, done, total):
        if done == 4:
            raise KeyboardInterrupt

    def label(tile):
        asked.append(tile)
        return {"labels": truth[tile.outer], "other": truth[tile.outer].astype(np.uint8)}

    asked = []
    with pytest.raises(KeyboardInterrupt), listening(stop_at_four):
        label_mosaic(truth.shape, TilePlan(label), tmp_path, LocalWorkers())
    asked = []
    layers = label_mosaic(truth.shape, TilePlan(label), tmp_path, LocalWorkers())
    assert len(asked) == 3 * 3 - 4
    assert np.array_equal(layers["labels"], truth) and np.array_equal(layers["other"], truth.astype(np.uint8))
