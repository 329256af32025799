import io

import numpy as np
import pytest
import tifffile
from PIL import Image

from nital.errors import NitalError
from nital.project import display
from nital.project.images import get_live_window


def decode_tile(tile):
    return np.array(Image.open(io.BytesIO(tile[0])))


def open_image(open_service, directory, pixels):
    tifffile.imwrite(directory / "field.tif", pixels)
    service = open_service(directory)
    return service, *service.project.snapshot.images.values()


def test_full_size_tiles_are_exact_to_the_odd_edge(tmp_path, open_service):
    pixels = np.random.default_rng(0).integers(0, 256, (515, 701, 3), np.uint8)
    service, entry = open_image(open_service, tmp_path, pixels)
    assert (decode_tile(service.renderer.render_tile(entry, 0, 1, 1, (0, 1))) == pixels[512:, 512:]).all()
    with pytest.raises(NitalError, match="outside"):
        service.renderer.render_tile(entry, 0, 2, 0, (0, 1))


@pytest.mark.parametrize("cache_bytes", [2**30, 2**14])
def test_coarse_tiles_are_block_means_whether_cached_or_read(tmp_path, open_service, monkeypatch, cache_bytes):
    monkeypatch.setattr(display, "_LEVEL_BYTES", cache_bytes)
    pixels = np.add.outer(np.arange(1101) // 11, np.arange(1203) // 9).astype(np.uint8)
    service, entry = open_image(open_service, tmp_path, pixels)
    for level in 2, 4:
        tile, step = decode_tile(service.renderer.render_tile(entry, level, 0, 0, (0, 1))), 2**level
        assert tile.shape == pixels[::step, ::step].shape
        assert np.abs(tile[:60, :60] - pixels[step // 2 :: step, step // 2 :: step][:60, :60].astype(int)).max() <= 3


def test_a_flat_16_bit_image_is_shown_stretched_and_stays_as_it_is(tmp_path, open_service):
    pixels = np.random.default_rng(0).integers(30_000, 30_200, (64, 64), np.uint16)
    service, entry = open_image(open_service, tmp_path, pixels)
    stretched = decode_tile(service.renderer.render_tile(entry, 0, 0, 0, service.renderer.get_ranges(entry)[0]))
    assert len(np.unique(stretched)) > 190
    assert (service.images.read_original(entry).pixels == pixels).all()


@pytest.mark.parametrize("centre", [(0, 0), (9999, 7000), (5000, 3100), (1535, 1537)])
def test_the_live_part_of_a_large_image_holds_the_viewers_centre(centre):
    rows, columns = get_live_window((7001, 10_000), centre)
    assert 0 <= columns.start <= centre[0] < columns.stop <= 10_000
    assert 0 <= rows.start <= centre[1] < rows.stop <= 7001
    assert rows.stop - rows.start > 1024
