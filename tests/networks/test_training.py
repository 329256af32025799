"""Everything that needs PyTorch, briefly."""

import subprocess
import sys

import numpy as np
import pytest

import nital
from nital.networks.runtime import Network
from nital.networks.shipped import read_shipped_graph
from nital.segmentation.structure.agreement import compute_ap50

torch = pytest.importorskip("torch", reason="needs the extra `finetune`")

from nital.networks.architecture import Encoder, StructureNetwork  # noqa: E402
from nital.networks.exchange import load_weights, read_weights  # noqa: E402


@pytest.mark.parametrize(
    ("name", "network", "channels"), [("encoder", Encoder(), 1), ("structure", StructureNetwork(), 4)]
)
def test_a_shipped_graph_is_the_network_that_the_source_defines(name, network, channels):
    weights = read_weights(read_shipped_graph(name))
    assert weights.keys() == network.state_dict().keys()
    load_weights(network, weights)
    image = np.random.default_rng(0).standard_normal((1, channels, 48, 80), np.float32)
    found = Network(read_shipped_graph(name)).run(network.outputs[0], {"image": image})
    np.testing.assert_allclose(found, network(torch.from_numpy(image))[0][0].detach().numpy(), atol=2e-3)


@pytest.mark.parametrize("sparse", [False, True], ids=["masks", "strokes"])
def test_a_finetuned_model_learns_and_runs_without_torch(tmp_path, sparse):
    fields = [nital.simulate_steel((200, 240), seed) for seed in range(4)]
    painted = np.arange(200)[:, None] % 40 == 20 if sparse else True
    labels = [field.phases * painted for field in fields[:3]]
    path = tmp_path / "model.nital"
    model = nital.train_phases([f.pixels for f in fields[:3]], None, labels, path, method="finetune", steps=50)
    found = nital.segment_phases(fields[3].pixels, model).labels
    assert np.mean(found == fields[3].phases) > 0.85
    assert 0.3 < model.scores.mean_iou <= 1

    np.save(tmp_path / "pixels.npy", fields[3].pixels)
    script = (
        "import sys; sys.modules['torch'] = None; import nital, numpy as np;"
        "print(nital.segment_phases(np.load('pixels.npy'), nital.PhaseModel.load('model.nital')).labels.sum())"
    )
    assert int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)) == found.sum()


def test_finetuning_gives_the_same_model_twice():
    field = nital.simulate_steel((96, 96), 0)
    first, second = (nital.train_phases(field.pixels, labels=field.phases, method="finetune", steps=3) for _ in "ab")
    assert first.segmenter.network == second.segmenter.network


def test_the_grain_network_adapts_to_a_labs_labels(tmp_path):
    nital.write_simulated("aluminium", tmp_path, 2, (300, 360))
    result = nital.train_grains(tmp_path / "images", tmp_path / "masks", tmp_path / "lab.nital", steps=12)
    finder, field = nital.LearnedFinder.load(tmp_path / "lab.nital"), nital.simulate_aluminium((300, 360), 7)
    assert finder.network != nital.LearnedFinder.shipped().network
    assert finder.simulated
    assert result.held_out == ("aluminium-002.png",)
    assert min(result.matched_after, compute_ap50(field.grains, nital.find_grains(field.pixels, finder).labels)) > 0.7
