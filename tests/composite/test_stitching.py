import cv2
import numpy as np
import pytest
import tifffile

import nital
from nital.composite.stitching import stitch_tiles
from nital.parallel import limit_threads

ROWS, COLUMNS = 240, 320
GRID = [(x, y) for y in (5, 221, 437) for x in (5, 293, 581)]


def create_scene(seed=0, shape=(700, 920)):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).random(shape), (0, 0), 1.8)
    return cv2.normalize(noise, None, 40, 220, cv2.NORM_MINMAX).astype(np.float32)


def write_tiles(directory, scene, corners=GRID, seed=0, noise=3, has_stage=False, gain=1):
    """Shuffled, jittered and vignetted tiles. Returns the true x and y by file name."""
    generator, expected = np.random.default_rng(seed), {}
    y, x = np.mgrid[-1 : 1 : ROWS * 1j, -1 : 1 : COLUMNS * 1j]
    light = 1 - 0.13 * (x * x + y * y)
    directory.mkdir(exist_ok=True)
    for number, corner in zip(generator.permutation(len(corners)), corners, strict=True):
        x, y = expected[f"{number}.tif"] = corner + generator.uniform(-2, 2, 2)
        tile = cv2.warpAffine(scene, np.array([[1, 0, -x], [0, 1, -y]]), (COLUMNS, ROWS), flags=cv2.INTER_LANCZOS4)
        tile = gain * ((tile.T * light.T).T + generator.normal(0, noise, tile.shape)).clip(0, 255)
        stage = {"Plane": {"PositionX": [-0.5 * corner[0]], "PositionY": [0.5 * corner[1]]}} if has_stage else {}
        metadata = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5} | stage
        pixels = tile.round().astype(np.uint8 if gain == 1 else np.uint16)
        tifffile.imwrite(directory / f"{number}.tif", pixels, ome=True, metadata=metadata)
    return expected


def get_max_position_error(result, expected):
    errors = np.array([np.subtract(result.positions[name], position) for name, position in expected.items()])
    return np.abs(errors - errors.mean(axis=0)).max()


@pytest.mark.parametrize(("is_colour", "gain"), [(False, 1), (True, 1), (False, 16), (True, 257)])
def test_mosaic_reproduces_the_scene(tmp_path, is_colour, gain):
    scene = np.dstack([create_scene() * share for share in (1, 0.9, 0.6)]) if is_colour else create_scene()
    expected = write_tiles(tmp_path / "tiles", scene, gain=gain)
    result = stitch_tiles(tmp_path / "tiles", tmp_path / "wall.ome.tif")
    assert get_max_position_error(result, expected) < 0.15
    assert not result.failed
    mosaic = nital.read_micrograph(result.path)
    assert (mosaic.pixel_size_um, mosaic.is_colour, mosaic.shape) == (0.5, is_colour, (result.height, result.width))
    x, y = np.min(list(expected.values()), axis=0)
    true = cv2.warpAffine(scene, np.array([[1, 0, -x], [0, 1, -y]]), mosaic.shape[::-1], flags=cv2.INTER_LANCZOS4)
    error = (mosaic.pixels / gain - true)[8:-8, 8:-8]
    assert error.std() < 3.6  # the noise is 3, and rises where vignetting is corrected
    assert np.abs(cv2.blur(error, (31, 31))).max() < 3
    assert [path.name for path in tmp_path.iterdir() if path.name != "tiles"] == ["wall.ome.tif"]


def test_empty_corners_are_excluded_and_result_ignores_thread_count(tmp_path):
    write_tiles(tmp_path / "tiles", create_scene(), [(5, 5), (200, 120), (420, 200), (380, 400)])
    for count in (1, 3):
        with limit_threads(count):
            result = stitch_tiles(tmp_path / "tiles", tmp_path / f"{count}.ome.tif")
    assert (tmp_path / "1.ome.tif").read_bytes() == result.path.read_bytes()
    expected = np.zeros((result.height, result.width), bool)
    for x, y in np.rint(list(result.positions.values())).astype(int):
        expected[y : y + ROWS, x : x + COLUMNS] = True
    assert (nital.read_micrograph(result.path).valid == expected).all()


def test_one_row_of_tiles_keeps_the_specimens_gradient(tmp_path):
    scene = create_scene() * np.linspace(0.4, 2, 700, dtype=np.float32).clip(0, 1)[:, None]
    write_tiles(tmp_path / "tiles", scene, GRID[:3])
    pixels = nital.read_micrograph(stitch_tiles(tmp_path / "tiles", tmp_path / "a.tif").path).pixels
    assert pixels[20:60].mean() / pixels[180:220].mean() == pytest.approx(
        scene[25:65].mean() / scene[185:225].mean(), rel=0.1
    )


def test_tiles_that_do_not_fit_are_named(tmp_path):
    expected = write_tiles(tiles := tmp_path / "tiles", create_scene())
    tifffile.imwrite(tiles / "other.tif", create_scene(1, (ROWS, COLUMNS)).astype(np.uint8))
    tifffile.imwrite(tiles / "blank.tif", np.full((ROWS, COLUMNS), 90, np.uint8))
    tifffile.imwrite(tiles / "zoom.tif", tifffile.imread(tiles / "0.tif"), ome=True, metadata={"PhysicalSizeX": 1})
    (tiles / "broken.png").write_bytes(b"\x89PNG")
    result = stitch_tiles(tiles, tmp_path / "wall.ome.tif")
    assert sorted(result.failed) == ["blank.tif", "broken.png", "other.tif", "zoom.tif"]
    assert get_max_position_error(result, expected) < 0.15


def test_stage_position_places_a_featureless_tile(tmp_path):
    scene = create_scene()
    scene[430:, 570:] = 100
    expected = write_tiles(tmp_path / "tiles", scene, has_stage=True)
    result = stitch_tiles(tmp_path / "tiles", tmp_path / "wall.ome.tif")
    assert get_max_position_error(result, expected) < 4  # the stage's jitter
    assert list(expected)[-1] in result.warnings[0]


@pytest.mark.parametrize("pattern", ["stripes", "lattice"])
def test_periodic_pattern_is_refused(tmp_path, pattern):
    y, x = np.indices((700, 920), np.float32)
    write_tiles(tmp_path / "tiles", 128 + 40 * np.sin(y / 3) + 40 * np.sin(x / 4) * (pattern == "lattice"), GRID[:3])
    with pytest.raises(nital.NitalError, match="Fewer than two images fit"):
        stitch_tiles(tmp_path / "tiles", tmp_path / "wall.ome.tif")


def test_output_replaces_only_an_earlier_mosaic_on_request(tmp_path):
    write_tiles(tmp_path, create_scene(), GRID[:2])
    first = stitch_tiles(tmp_path, tmp_path / "wall.ome.tif")
    with pytest.raises(nital.NitalError, match="exists already"):
        stitch_tiles(tmp_path, first.path)
    assert stitch_tiles(tmp_path, first.path, overwrite=True) == first
    with pytest.raises(nital.NitalError, match="one of the input images"):
        stitch_tiles(tmp_path, tmp_path / "0.tif", overwrite=True)


def test_real_tiles(data, tmp_path):
    result = stitch_tiles(data / "real" / "tiles", tmp_path / "wall.ome.tif", pixel_size_um=1)
    assert (result.width, result.height) == pytest.approx((2500, 4515), abs=4)
    assert (len(result.positions), result.warnings) == (10, ())
