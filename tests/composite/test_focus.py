import cv2
import numpy as np
import pytest
import tifffile

import nital
from nital.composite.focus import stack_focus


def create_scene(seed=0):
    noise = np.random.default_rng(seed).normal(size=(240, 320))
    scene = cv2.GaussianBlur(noise, (0, 0), 1.2) + 2 * cv2.GaussianBlur(noise, (0, 0), 5)
    return cv2.normalize(scene, None, 20, 235, cv2.NORM_MINMAX).astype(np.float32)


def create_series(scene, drift_px=0, zoom=0):
    """Five frames of a slope. Each is sharp in one fifth of the columns."""
    frames = []
    for index in range(5):
        sigmas = [1e-3 + 1.3 * abs(index - band) for band in range(5)]
        frame = np.hstack(
            [cv2.GaussianBlur(scene, (0, 0), one)[:, 64 * i : 64 * i + 64] for i, one in enumerate(sigmas)]
        )
        transform = cv2.getRotationMatrix2D((160, 120), 0, 1 + zoom * (index - 2))
        transform[:, 2] += drift_px * (index - 2)
        frame = cv2.warpAffine(frame, transform, (320, 240), flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT)
        frames.append((frame + np.random.default_rng(index).normal(0, 1, frame.shape)).round().astype(np.uint8))
    return frames


@pytest.mark.parametrize(("drift_px", "zoom"), [(0, 0), (2.3, 0), (1, 0.006)])
def test_result_is_sharp_everywhere(tmp_path, drift_px, zoom):
    frames = create_series(scene := create_scene(), drift_px, zoom)
    tifffile.imwrite(tmp_path / "series.tif", frames, photometric="minisblack")
    image = nital.read_micrograph(stack_focus(tmp_path / "series.tif", tmp_path / "a.ome.tif", pixel_size_um=2).path)
    assert (image.pixel_size_um, image.valid) == (2, None)
    assert (image.pixels - scene)[8:-8, 8:-8].std() < 0.25 * (frames[2] - scene).std()


def test_frames_of_another_field_or_size_are_named(tmp_path):
    frames = [np.dstack([frame, frame, frame // 2]) for frame in create_series(create_scene())]
    frames.insert(3, create_scene(1).astype(np.uint8))
    for number, frame in enumerate([*frames, frames[0][:100]]):
        tifffile.imwrite(tmp_path / f"{number}.tif", frame)
    result = stack_focus(tmp_path, tmp_path / "a.ome.tif")
    assert sorted(result.failed) == ["3.tif", "6.tif"]
    assert nital.read_micrograph(result.path).is_colour
    with pytest.raises(nital.NitalError, match="does not show the same field"):
        stack_focus([tmp_path / "2.tif", tmp_path / "3.tif"], tmp_path / "b.ome.tif")
