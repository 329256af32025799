import csv
import json

import numpy as np
import pytest
from PIL import Image

import nital
from nital.simulate.structure import grow_polycrystal


def test_grains_have_about_the_size_asked_for():
    crystal = grow_polycrystal((600, 600), 20, np.random.default_rng(0))
    assert np.sqrt(600 * 600 / crystal.count) == pytest.approx(20, rel=0.15)
    assert crystal.areas[1:].min() > 0


def test_etched_lines_lie_on_the_true_boundaries():
    crystal = grow_polycrystal((200, 200), 40, np.random.default_rng(0))
    on_boundary = np.diff(crystal.grains, axis=0, append=crystal.grains[-1:]) != 0
    assert np.mean(crystal.lines(2)[on_boundary] > 0.3) > 0.99
    assert crystal.lines(2).mean() < 0.15


@pytest.mark.parametrize(("treatment", "phases"), [("air-cooled", [1, 2]), ("quenched", [1, 3]), ("mixed", [1, 2, 3])])
def test_treatments_give_their_phases(treatment, phases):
    assert np.unique(nital.simulate_steel((256, 256), 1, treatment).phases).tolist() == phases


def test_martensite_overlaps_both_other_phases_in_grey():
    field = nital.simulate_steel((400, 400), 0)
    ferrite, pearlite, martensite = (np.percentile(field.pixels[field.phases == n], [10, 90]) for n in (1, 2, 3))
    assert martensite[0] < pearlite[1]
    assert martensite[1] > ferrite[0] - 10


@pytest.mark.parametrize(("percent", "grade"), [(10, "E"), (28, "D"), (45, "C"), (62, "B"), (80, "A")])
def test_the_good_area_is_the_one_asked_for(percent, grade):
    field = nital.simulate_aluminium((400, 500), 0, percent)
    assert (field.good_area_percent, field.grade) == (pytest.approx(percent, abs=4), grade)


@pytest.mark.parametrize("kind", ["steel", "aluminium"])
def test_points_and_truth_agree_with_the_masks(tmp_path, kind):
    nital.write_simulated(kind, tmp_path, 2, (160, 200), seed=3)
    truths = {entry["image"]: entry for entry in json.loads((tmp_path / "truth.json").read_text())["images"]}
    masks = {name: nital.read_labels(tmp_path / "masks" / name) for name in truths}
    with (tmp_path / "points.csv").open(encoding="utf-8-sig") as stream:
        points = list(csv.DictReader(stream))
    assert len(points) > 8
    for point in points:
        number = masks[point["image"]][int(point["y"]), int(point["x"])]
        if kind == "steel":
            assert (tmp_path / "classes.txt").read_text().split()[number - 1] == point["phase"]
        else:
            assert (number in truths[point["image"]]["good_grains"]) == (point["label"] == "good")
    for name, truth in truths.items():
        assert nital.read_micrograph(tmp_path / "images" / name).simulated
        if kind == "steel":
            assert truth["fractions_percent"]["ferrite"] == pytest.approx(100 * np.mean(masks[name] == 1))
        else:
            assert truth["good_area_percent"] == pytest.approx(100 * np.isin(masks[name], truth["good_grains"]).mean())


def test_a_seed_decides_the_picture():
    first, again, other = (nital.simulate_grains((64, 80), seed).pixels for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_labs_own_labels_are_never_written_over(tmp_path):
    (tmp_path / "images").mkdir()
    Image.new("L", (8, 8)).save(tmp_path / "images" / "mine.png")
    (tmp_path / "points.csv").write_text("days of work")
    with pytest.raises(nital.NitalError, match="already holds"):
        nital.write_simulated("steel", tmp_path, 1, (64, 64))
    assert (tmp_path / "points.csv").read_text() == "days of work"


@pytest.mark.parametrize("shape", [(8, 100), (10**5, 10**5)])
def test_sizes_past_the_limits_are_refused(tmp_path, shape):
    with pytest.raises(nital.NitalError, match="pixels"):
        nital.write_simulated("steel", tmp_path, 1, shape)
