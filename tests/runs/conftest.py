import cv2
import numpy as np
import pytest
from PIL import Image

from nital.image.micrograph import Micrograph
from nital.measure.labels import fill_from_nearest
from nital.segmentation.examples import Example
from nital.segmentation.phase_training import fit_phase_model


def _pores(seed, shape=(96, 128)):
    noise = np.random.default_rng(seed).standard_normal(shape, np.float32)
    return np.where(cv2.GaussianBlur(noise, (0, 0), 3) < -0.08, 50, 200).astype(np.uint8)


def _etched(seed, shape=(200, 240), size_px=24):
    seeds = np.zeros(shape, np.int32)
    grid = np.mgrid[: shape[0] : size_px, : shape[1] : size_px].reshape(2, -1)
    places = (grid + np.random.default_rng(seed).integers(size_px // 5, size_px * 4 // 5, grid.shape)).T
    places = places[(places < shape).all(axis=1)]
    seeds[*places.T] = np.arange(1, len(places) + 1)
    grains = fill_from_nearest(seeds, seeds == 0).astype(np.float32)
    return np.where(cv2.morphologyEx(grains, cv2.MORPH_GRADIENT, np.ones((4, 4))) > 0, 60, 200).astype(np.uint8)


@pytest.fixture(scope="session")
def pores():
    """Makes pictures of dark pores (grey 50) in a bright matrix (200)."""
    return _pores


@pytest.fixture(scope="session")
def etched():
    """Makes pictures of bright grains with dark boundaries."""
    return _etched


@pytest.fixture(scope="session")
def pore_model(tmp_path_factory):
    from nital.segmentation.threshold.training import GreyOptions

    example = Example(Micrograph(_pores(0)), np.zeros((96, 128), np.uint8))
    options = GreyOptions(limits=(128,), correct_shading=False, min_area_px=1)
    path = tmp_path_factory.mktemp("model") / "pores.nital"
    fit_phase_model([example], ["pores", "métal"], "threshold", options).save(path)
    return path


@pytest.fixture
def pore_folder(tmp_path):
    """Two specimens, whose fields have the same file names."""
    for seed, name in enumerate(["A/1.png", "A/2.png", "样品/1.png"]):
        path = tmp_path / "images" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(_pores(seed)).save(path)
    return tmp_path / "images"


@pytest.fixture(scope="session")
def outputs():
    """Reads the bytes of a run's files, but for those that hold the time."""

    def read(folder):
        paths = [path for path in folder.rglob("*") if path.is_file() and path.suffix not in (".xlsx", ".html")]
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths if path.name != "lock"}

    return read
