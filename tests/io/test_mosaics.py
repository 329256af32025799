import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tifffile
import zarr

from nital import limits
from nital.errors import NitalError
from nital.image.lazy import LazyArray
from nital.image.tiles import split_tiles
from nital.io.discovery import find_images
from nital.io.options import ReadOptions
from nital.io.pyramid import write_pyramid
from nital.io.reading import read_micrograph
from nital.parallel import limit_threads


@pytest.fixture(autouse=True)
def small_mosaics(monkeypatch):
    monkeypatch.setattr(limits, "MOSAIC_PIXELS", 1000)


def assert_reads_lazily(image, expected):
    assert isinstance(image.pixels, LazyArray)
    pixels = pickle.loads(pickle.dumps(image)).pixels
    windows = [tile.outer for tile in split_tiles(expected.shape, 70, 9)]
    with ThreadPoolExecutor(4) as pool:
        for window, part in zip(windows, pool.map(pixels.__getitem__, windows), strict=True):
            assert np.array_equal(part, expected[window])
    for key in (np.s_[::7, 3::5], np.s_[-9:], np.s_[5, 4:999], np.s_[3:3, :]):
        assert np.array_equal(pixels[key], expected[key])


@pytest.mark.parametrize("colour", [False, True, "planes"])
@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"byteorder": ">"},
        {"rowsperstrip": 7, "compression": "lzw", "predictor": True},
        {"tile": (48, 64), "bigtiff": True},
    ],
)
def test_tiff_windows(tmp_path, picture, colour, layout):
    pixels = (np.dstack([picture, picture[::-1], picture // 2]) if colour else picture).astype("u2") * 16
    if colour == "planes":
        tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(pixels, 2, 0), photometric="rgb", planarconfig=2, **layout)
    else:
        tifffile.imwrite(tmp_path / "a.tif", pixels, **layout)
    image = read_micrograph(tmp_path / "a.tif")
    assert image.white_level == 4095
    assert_reads_lazily(image, pixels)


@pytest.mark.parametrize("version", [2, 3])
def test_ome_zarr(tmp_path, picture, version):
    pixels = np.stack([picture, picture[::-1], picture // 2])
    group = zarr.open_group(tmp_path / "a.ome.zarr", mode="w", zarr_format=version)
    group.create_array("0", data=pixels[None], chunks=(1, 1, 128, 128))
    axes = [{"name": "t"}, {"name": "c", "type": "channel"}, *({"name": name, "unit": "nanometer"} for name in "yx")]
    level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 500, 500]}]}
    entry = {"multiscales": [{"axes": axes, "datasets": [level]}]}
    group.attrs.update({"ome": entry} if version == 3 else entry)
    (ref,) = find_images(tmp_path)
    image = read_micrograph(ref)
    assert image.pixel_size_um == 0.5
    assert_reads_lazily(image, np.dstack(pixels))


def test_exclusions_equal_those_in_memory(tmp_path, picture):
    pixels = np.dstack([picture] * 3 + [(picture > 90) * np.uint8(255)])
    tifffile.imwrite(tmp_path / "a.tif", pixels, tile=(64, 64))
    tifffile.imwrite(tmp_path / "mask.tif", picture < 160, tile=(64, 64))
    options = ReadOptions(crop=(10, 20, 200, 100), mask=tmp_path / "mask.tif")
    image = pickle.loads(pickle.dumps(read_micrograph(tmp_path / "a.tif", options)))
    assert np.array_equal(image.valid[15:130, 5:], read_micrograph(pixels, options).valid[15:130, 5:])
    assert_reads_lazily(image, picture)


def test_a_truncated_mosaic_is_refused_on_opening(tmp_path, picture):
    tifffile.imwrite(path := tmp_path / "a.tif", picture, tile=(64, 64))
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(NitalError, match="truncated"):
        read_micrograph(path)


@pytest.mark.parametrize("dtype", ["u1", "i4"])
def test_label_pyramid(tmp_path, dtype):
    labels = np.memmap(tmp_path / "labels", dtype, "w+", shape=(1101, 777))
    labels[:] = np.random.default_rng(0).integers(0, 3, labels.shape)
    write_pyramid(tmp_path / "a.tif", labels, 0.25, [(0, 0, 0), (1, 2, 3), (4, 5, 6)])
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert len(file.series[0].levels) == 3
        for number, level in enumerate(file.series[0].levels):
            assert np.array_equal(level.asarray(), labels[:: 2**number, :: 2**number])
    assert read_micrograph(tmp_path / "a.tif").pixel_size_um == 0.25


def test_colour_pyramid_averages_in_bounded_memory(tmp_path):
    rows = np.broadcast_to(np.array([0, 200], np.uint8).repeat(3).reshape(1, 2, 1, 3), (10_000, 2, 600, 3))
    source = LazyArray(
        (20_000, 600, 3), rows.dtype, lambda w: rows[w[0].start // 2 : w[0].stop // 2].reshape(-1, 600, 3)
    )
    tracemalloc.start()
    with limit_threads(1):
        write_pyramid(tmp_path / "a.tif", source)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (tifffile.imread(tmp_path / "a.tif", level=1) == 100).all()
    assert peak < np.prod(source.shape) / 3
