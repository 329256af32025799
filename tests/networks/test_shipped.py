from importlib.resources import files

import numpy as np
import pytest

import nital
from nital.networks.augment import sample_random_view
from nital.networks.runtime import Network
from nital.networks.shipped import read_shipped_graph
from nital.segmentation.structure.inference import StructureLevels


def test_the_shipped_weights_stay_small():
    assert sum(len(path.read_bytes()) for path in (files("nital.networks") / "weights").iterdir()) < 15e6


@pytest.mark.parametrize(("name", "output", "tolerance"), [("encoder", "descriptor", 0.2), ("structure", "maps", 0.12)])
def test_an_8_bit_graph_follows_its_float_graph(name, output, tolerance):
    """The pruned encoder may differ more, because each classifier is trained on the very graph that it stores."""
    image = nital.Micrograph(nital.simulate_steel((192, 256), seed=3).pixels)
    feed = {"image": StructureLevels.measure(image).build_input(image)["image"][:, : 1 if name == "encoder" else 4]}
    expected, found = (Network(read_shipped_graph(graph)).run(output, feed) for graph in (name, f"{name}-8bit"))
    assert np.std(found - expected) < tolerance * np.std(expected, (1, 2)).mean()


def test_without_torch_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setattr("nital.networks.shipped.find_spec", lambda name: None)
    with pytest.raises(nital.NitalError, match=r"\[finetune\]"):
        nital.train_phases(np.zeros((9, 9), np.uint8), labels=np.eye(9, dtype=int) + 1, method="finetune")


@pytest.mark.parametrize("zoom", [0.5, 1, 2])
def test_a_view_keeps_pixels_and_labels_together(zoom):
    labels = np.kron(np.random.default_rng(0).integers(0, 2, (8, 8)), np.ones((30, 30), int))
    for seed in range(8):
        pixels, moved = sample_random_view(
            (255 * labels).astype(np.uint8), labels, 64, zoom, np.random.default_rng(seed)
        )
        assert np.mean((pixels > 127) == moved) > 0.97
