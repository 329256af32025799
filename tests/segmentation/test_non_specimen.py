import pickle

import cv2
import numpy as np
import pytest

import nital
from nital.image.lazy import LazyArray
from nital.segmentation.structure.non_specimen import exclude_non_specimen
from nital.simulate import marks
from nital.simulate.camera import apply_camera_model
from nital.simulate.structure import grow_polycrystal, smooth_noise

SHAPE = 480, 640
ROWS, COLUMNS = np.indices(SHAPE)
REGIONS = {
    "one side": ROWS < 130,
    "both sides": np.abs(ROWS - 240) > 130,
    "thin sheet": np.abs(ROWS - 240) > 50,
    "oblique": ROWS + COLUMNS < 420,
    "round specimen": np.hypot(ROWS - 240, COLUMNS - 320) > 225,
}


@pytest.fixture(scope="module")
def etched():
    return 0.7 - 0.45 * grow_polycrystal(SHAPE, 30, np.random.default_rng(0)).lines(2)


def photograph_surface(surface):
    return nital.Micrograph(apply_camera_model(surface, np.random.default_rng(0), blur_px=0.5, unevenness=0.02))


def assert_only_region_is_excluded(image, region):
    valid = exclude_non_specimen(image).get_valid_mask()
    assert valid[region].mean() < 0.02
    assert valid[~region].mean() > 0.99


@pytest.mark.parametrize("name", REGIONS)
def test_dark_mount_is_excluded_up_to_the_edge(etched, name):
    assert_only_region_is_excluded(photograph_surface(np.where(REGIONS[name], 0.15, etched)), REGIONS[name])


@pytest.mark.parametrize("name", ["one side", "both sides"])
def test_bright_mount_is_excluded(etched, name):
    region = REGIONS[name]
    assert_only_region_is_excluded(photograph_surface(np.where(region, 0.92, 0.85 * etched)), region)


@pytest.mark.parametrize("fill", [0, 255])
def test_empty_mosaic_corner_is_excluded(etched, fill):
    region = (ROWS < 160) & (COLUMNS < 200)
    assert_only_region_is_excluded(
        nital.Micrograph(np.where(region, np.uint8(fill), photograph_surface(etched).pixels)), region
    )


def test_boxed_letter_is_excluded(etched):
    pixels = photograph_surface(etched).pixels
    pixels[20:70, 570:615] = 255
    cv2.putText(pixels, "a", (581, 56), cv2.FONT_HERSHEY_COMPLEX, 1.2, 0, 2)
    image = exclude_non_specimen(nital.Micrograph(pixels))
    assert not image.valid[22:68, 572:613].any()
    assert image.valid.mean() > 0.985
    assert "1 burnt-in annotation" in image.warnings[-1]


@pytest.mark.parametrize(
    "kind", ["pores", "large pores", "corner pore", "side pore", "dark phase", "substrate", "grey band", "halves"]
)
def test_specimen_is_never_excluded(kind):
    rng = np.random.default_rng(1)
    pores = marks.particles(SHAPE, marks.scatter(SHAPE, 60, rng), 9, rng)
    surface = {
        "pores": 0.8 - 0.7 * pores,
        "large pores": np.where(smooth_noise(SHAPE, 25, rng) > 1.7, 0.15, 0.6),
        "corner pore": np.where(np.hypot(ROWS - 20, COLUMNS - 20) < 150, 0.1, 0.8 - 0.7 * pores),
        "side pore": np.where(np.hypot(ROWS - 240, COLUMNS) < 150, 0.1, 0.8 - 0.7 * pores),
        "dark phase": np.where(smooth_noise(SHAPE, 110, rng) > 0, 0.15, 0.6 + 0.08 * smooth_noise(SHAPE, 5, rng)),
        "substrate": np.where(ROWS > 280, 0.85, (0.5 + 0.05 * smooth_noise(SHAPE, 4, rng)) * (1 - 0.8 * pores)),
        "grey band": np.where(ROWS < 220, 0.47, 0.67) * (0.75 + ROWS / 960),
        "halves": np.where(COLUMNS < 320, 0.1, 0.8),
    }[kind]
    image = photograph_surface(surface)
    assert exclude_non_specimen(image) is image


@pytest.mark.parametrize(
    "dark",
    [
        np.abs(ROWS - 240) < 40,
        np.abs(ROWS + COLUMNS - 300) < 50,
        np.hypot(ROWS - 240, COLUMNS - 320) < 205,
        np.hypot(ROWS - 240, COLUMNS - 320) < 260,
        np.hypot(ROWS, COLUMNS) < 250,
    ],
    ids=["crack", "oblique crack", "cavity", "cut cavity", "corner cavity"],
)
def test_cracks_and_cavities_in_polished_metal_are_not_mount(dark):
    image = photograph_surface(np.where(dark, 0.1, 0.8))
    assert exclude_non_specimen(image, is_polished=True) is image


@pytest.mark.parametrize("half_width_px", [5, 40])
def test_crack_that_is_open_to_the_mount_stays_specimen(half_width_px):
    mount, crack = ROWS < 130, (np.abs(COLUMNS - 300) < half_width_px) & (ROWS < 380)
    valid = exclude_non_specimen(photograph_surface(np.where(mount | crack, 0.1, 0.8)), is_polished=True).valid
    assert not valid[:125].any() and valid[160:].all()


def test_mask_is_independent_of_a_crop_and_of_lazy_reading(etched):
    pixels = photograph_surface(np.where(REGIONS["oblique"], 0.15, etched)).pixels
    expected, crop = exclude_non_specimen(nital.Micrograph(pixels)).valid, COLUMNS > 200
    np.testing.assert_array_equal(exclude_non_specimen(nital.Micrograph(pixels, valid=crop)).valid, expected & crop)
    lazy = exclude_non_specimen(nital.Micrograph(LazyArray(SHAPE, pixels.dtype, pixels.__getitem__), 255)).valid
    assert isinstance(lazy, LazyArray)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(lazy))[101:300, 57:333], expected[101:300, 57:333])


def test_real_benchmark_images_lose_nothing(data):
    for path in sorted(data.glob("*/*/test/images/*"))[::3]:
        image = nital.read_micrograph(path)
        assert exclude_non_specimen(image).get_valid_mask().mean() > image.get_valid_mask().mean() - 0.005, path
