import pickle

import cv2
import numpy as np
import pytest
from skimage.measure import label

import nital
from nital.parallel import limit_threads
from nital.segmentation.grain_map import restore_finder
from nital.segmentation.structure.agreement import compute_ap50
from nital.segmentation.threshold.grains import threshold_impurities
from nital.simulate import marks
from nital.simulate.camera import apply_camera_model
from nital.simulate.structure import grow_polycrystal

FINDERS = [nital.LearnedFinder.shipped(), nital.ThresholdFinder()]
either = pytest.mark.parametrize("finder", FINDERS, ids=["learned", "threshold"])


def etched(size_px=40, shape=(320, 400), seed=0):
    crystal = grow_polycrystal(shape, size_px, np.random.default_rng(seed))
    return crystal, 0.8 - 0.5 * crystal.lines(max(1, size_px / 16))


def picture(surface):
    return apply_camera_model(surface, np.random.default_rng(0), blur_px=0.5)


@either
def test_clean_grains_are_found_and_closed(finder):
    crystal, surface = etched()
    labels = nital.find_grains(picture(surface), finder).labels
    assert compute_ap50(crystal.grains, labels) > 0.8
    assert np.unique(labels).tolist() == list(range(1, labels.max() + 1))
    assert label(labels).max() <= labels.max() + 1


@pytest.mark.parametrize("size_px", [10, 25, 100, 500])
def test_any_grain_size_needs_no_option(size_px):
    made_px = min(size_px, 125)
    crystal, surface = etched(made_px, (max(160, 6 * made_px),) * 2)
    grow = {"dsize": None, "fx": size_px / made_px, "fy": size_px / made_px}
    found = nital.find_grains(picture(cv2.resize(surface, **grow)))
    assert found.size_px == pytest.approx(size_px, rel=0.35)
    assert compute_ap50(cv2.resize(crystal.grains, interpolation=cv2.INTER_NEAREST, **grow), found.labels) > 0.7


def test_colour_alone_outlines_grains():
    crystal, _ = etched()
    surface = crystal.spread(np.random.default_rng(1).uniform(0.3, 0.8, (crystal.count + 1, 3)))
    assert compute_ap50(crystal.grains, nital.find_grains(picture(surface)).labels) > 0.8


@pytest.mark.parametrize("blemish", ["pores", "particles", "scratches", "twins"])
def test_blemishes_neither_become_grains_nor_split_them(blemish):
    (crystal, surface), rng, shape = etched(50), np.random.default_rng(1), (320, 400)
    cover = {
        "pores": lambda: marks.particles(shape, marks.scatter(shape, 25, rng), 5, rng),
        "particles": lambda: marks.particles(shape, marks.scatter(shape, 900, rng), 1, rng),
        "scratches": lambda: 0.5 * marks.needles(shape, 6, 600, 1, rng),
        "twins": lambda: 0.35 * marks.twins(crystal, 50, 0.5, rng)[1],
    }[blemish]()
    clean, marred = (nital.find_grains(picture(one)).labels for one in (surface, surface * (1 - 0.85 * cover)))
    assert marred.max() == pytest.approx(clean.max(), rel=0.1)
    assert compute_ap50(crystal.grains, marred) > 0.75


@either
@pytest.mark.parametrize("kind", ["flat", "noise", "particles", "tiny"])
def test_no_structure_gives_no_grains(finder, kind):
    rng, shape = np.random.default_rng(0), (300, 400)
    pixels = {
        "flat": np.full(shape, 200, np.uint8),
        "noise": picture(np.full(shape, 0.6)),
        "particles": picture(0.8 - 0.6 * marks.particles(shape, marks.scatter(shape, 400, rng), 2, rng)),
        "tiny": np.full((3, 2), 9, np.uint8),
    }[kind]
    found = nital.find_grains(pixels, finder)
    assert not found.has_structure
    assert not found.labels.any()
    assert "No grain structure" in found.warnings[0]


def test_mount_is_not_a_grain():
    surface = etched(30, (400, 400))[1]
    surface[260:] = 0.12
    found = nital.find_grains(picture(surface))
    assert found.labels[:245].all()  # slivers of grains at its edge may go with it
    assert not found.labels[265:].any()
    assert "mount" in found.warnings[0]


@either
def test_excluded_pixels_are_zero_and_sway_nothing(finder):
    pixels, valid = picture(etched()[1]), np.ones((320, 400), bool)
    valid[250:] = False
    white, black = (
        nital.find_grains(nital.Micrograph(np.where(valid, pixels, np.uint8(bar)), valid=valid), finder)
        for bar in (255, 0)
    )
    assert np.array_equal(white.labels > 0, valid)
    assert np.array_equal(white.labels, black.labels)


@either
def test_depth_threads_and_storage_change_nothing(finder):
    pixels = picture(etched(26, (200, 700))[1])
    with limit_threads(1):
        expected = nital.find_grains(pixels, finder).labels
    with limit_threads(3):
        restored = pickle.loads(pickle.dumps(restore_finder(*finder.serialize())))
        assert np.array_equal(nital.find_grains(pixels.astype(np.uint16) * 257, restored).labels, expected)


def test_every_stage_of_the_paper_has_a_picture():
    stages = nital.find_grains(picture(etched()[1]), nital.ThresholdFinder(), with_stages=True).stages
    assert {"2-clahe", "3-median", "4-bilateral", "5-impurities", "6-background", "9-opened"} <= stages.keys()
    assert {(stage.shape, stage.dtype.name) for stage in stages.values()} == {((320, 400), "uint8")}


def test_a_step_between_grains_is_no_impurity():
    grey = np.full((40, 60), 220, np.uint8)
    grey[:, 30:], grey[10:12, 10:12] = 120, 100
    assert np.argwhere(threshold_impurities(grey)).tolist() == [[10, 10], [10, 11], [11, 10], [11, 11]]


def test_real_aluminium_without_grains_gets_no_count(data):
    assert not nital.find_grains(data / "unlabelled" / "aluminium-7075-scale-bar.jpg").has_structure
