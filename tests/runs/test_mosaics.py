import numpy as np
import pytest
import tifffile
from pytest import approx

from nital import limits, run_grains, run_phases
from nital.measure import bands
from nital.runs import mosaic


@pytest.fixture
def both_ways(tmp_path, monkeypatch):
    """Runs on a picture whole, and then as a mosaic of small tiles."""

    def run_both(picture, run):
        tifffile.imwrite(tmp_path / "a.tif", picture, tile=(128, 128))
        whole = run(tmp_path / "a.tif", tmp_path / "whole")
        monkeypatch.setattr(limits, "MOSAIC_PIXELS", 1000)
        monkeypatch.setattr(mosaic, "TILE_PX", 320)
        monkeypatch.setattr(bands, "BAND_PIXELS", 100_000)
        tiled = run(tmp_path / "a.tif", tmp_path / "tiled")
        assert whole.failed == tiled.failed == []
        return whole.images[0], tiled.images[0]

    return run_both


def test_phases_tile_by_tile(both_ways, pores, pore_model, tmp_path):
    picture = pores(0, (700, 1100))
    picture[:, :300] = 200
    options = {"pixel_size_um": 2.0, "probabilities": True, "reading": {"crop": "0,0,1100,650"}}
    whole, tiled = both_ways(picture, lambda image, out: run_phases(image, pore_model, out, **options))
    assert (tiled.fraction_intervals_percent, tiled.phases) == (whole.fraction_intervals_percent, whole.phases)
    for name in "labels/a.tif", "uncertainty/a.tif":
        with tifffile.TiffFile(tmp_path / "tiled" / name) as file:
            assert file.pages[0].is_tiled and len(file.series[0].levels) > 1
            assert np.array_equal(file.asarray(), tifffile.imread(tmp_path / "whole" / name))
    cells = np.array(tiled.variation[0].values, float)
    assert np.nanmax(cells[:, :5]) == 0 and np.nanmean(cells[:, -10:]) > 10 and np.isnan(cells[-1]).all()
    assert all((tmp_path / "tiled" / path).is_file() for path in tiled.files.values())
    assert not list((tmp_path / "tiled").rglob("*.npz"))


@pytest.mark.parametrize("method", ["threshold", "learned"])
def test_grains_tile_by_tile(method, both_ways, etched, tmp_path):
    picture = np.hstack([etched(0, (700, 400), 20), etched(1, (700, 400), 32)])
    picture[:, 399:402] = 60
    whole, tiled = both_ways(picture, lambda image, out: run_grains(image, out, method=method, pixel_size_um=1.0))
    assert tiled.grain_count == approx(whole.grain_count, rel=0.002)
    assert tiled.g_intercept == approx(whole.g_intercept, abs=0.01)
    assert tifffile.imread(tmp_path / "tiled/labels/a.tif").max() == tiled.grain_count
    g = np.array(tiled.variation[0].values, float)
    assert np.nanmean(g[:, 0]) - np.nanmean(g[:, 2]) == approx(2 * np.log2(32 / 20), abs=0.4)


def test_the_grains_of_one_phase_tile_by_tile(both_ways, etched, pore_model):
    picture = np.maximum(etched(0, (500, 700)), 140)
    picture[200:, 300:450] = 40
    options = {"method": "threshold", "phase_model": pore_model, "phase": "métal", "pixel_size_um": 1.0}
    whole, tiled = both_ways(picture, lambda image, out: run_grains(image, out, **options))
    assert tiled.fractions_percent == whole.fractions_percent
    assert tiled.grain_count == approx(whole.grain_count, abs=1)
