"""The manual counts of ASTM E562 and E112, with the values of their worked examples."""

import numpy as np
import pytest

import nital
from nital.analyses.counts.definition import run_counts
from nital.analyses.counts.pattern import place_grid, place_paths
from nital.io.writing import write_picture
from nital.runs.corrections import Correction
from nital.runs.fields import Adjustment

SHAPE = 300, 400


def make_pixels(seed):
    return nital.simulate_aluminium(SHAPE, seed).pixels


def score_marks(tool, points, scores):
    pairs = zip(np.rint(points).astype(int).tolist(), scores, strict=False)
    return tuple(Correction(tool=tool, points=[point], value=score) for point, score in pairs)


def test_point_counts_give_the_interval_of_e562(tmp_path):
    scores = {}
    for seed, (inside, boundary) in enumerate([(22, 6), (20, 0), (30, 0), (25, 0), (25, 0)]):
        write_picture(tmp_path / f"{seed}.png", make_pixels(seed))
        values = ["1"] * inside + ["0.5"] * boundary + ["0"] * 100
        scores[f"{seed}.png"] = score_marks("points", place_grid(SHAPE, 100), values)
    result = run_counts(
        tmp_path, limits=["manual_percent<=30"], adjustments=lambda ref: Adjustment(corrections=scores[ref.id])
    )
    assert [field.manual_percent for field in result.images] == [25, 20, 30, 25, 25]
    assert result.specimens[0].manual_percent_interval == pytest.approx((25 - 4.39, 25 + 4.39), abs=0.005)
    assert result.specimens[0].verdict == "pass"


def test_a_filled_in_grid_passes_only_when_checked_and_a_blind_one_hides_the_automatic_result():
    pixels = np.where(np.arange(400) % 40 < 30, 200, 40).astype(np.uint8)[None].repeat(300, 0)
    pixels[:90] = np.roll(pixels[:90], 20, axis=1)  # the points of three rows meet the dark phase
    model = nital.train_phases(pixels, method="threshold", limits=[128])
    grid = place_grid(SHAPE, 100)

    def count(scores, **options):
        adjustment = Adjustment(corrections=score_marks("points", grid, scores))
        options |= {"phase_model": model, "phase": "dark", "reading": {"keep_mount": True}}
        return run_counts(pixels, limits=["manual_percent<=60"], adjustments=lambda _: adjustment, **options).specimens[
            0
        ]

    unchecked, checked = count([]), count(["1"] + ["keep"] * 99)
    assert (unchecked.manual_percent, unchecked.automatic_percent) == (15, pytest.approx(25))
    assert (unchecked.verdict, checked.verdict, checked.manual_percent) == ("inconclusive", "pass", 15.5)
    assert count(["0"] * 99, blind=True).automatic_percent is None
    assert count(["0"] * 100, blind=True).automatic_percent == pytest.approx(25)


@pytest.mark.parametrize("method", ["lines", "circles"])
def test_100_intersections_on_2_mm_give_g_8(method):
    path = np.concatenate(place_paths(method, SHAPE, 1000))
    points = []
    for point in np.rint(path[::7]):  # only once where two lines cross
        points += [point] * all(np.abs(point - other).sum() > 3 for other in points)
    scores = score_marks(method, points, ["1"] * 100)
    corrections = (*scores, *score_marks(method, points, ["keep"]))
    options = {"method": method, "line_length_um": 2000, "pixel_size_um": 2, "blind": True, "limits": ["g_manual>=7"]}
    result = run_counts(make_pixels(0), adjustments=lambda _: Adjustment(corrections=corrections), **options)
    (specimen,) = result.specimens
    assert (specimen.intersection_count, specimen.verdict) == (100, "pass")
    assert (specimen.manual_intercept_um, specimen.g_manual) == pytest.approx((20, 8), abs=0.005)
    unconfirmed = run_counts(make_pixels(0), adjustments=lambda _: Adjustment(corrections=scores), **options)
    assert unconfirmed.specimens[0].verdict == "inconclusive"


def test_filled_in_lines_agree_with_the_automatic_grain_size():
    (specimen,) = run_counts([make_pixels(1), make_pixels(2)], method="lines", pixel_size_um=1).specimens
    assert specimen.g_manual == pytest.approx(specimen.g_automatic, abs=0.6)
    assert (
        "too long" in run_counts(make_pixels(1), method="lines", pixel_size_um=1, line_length_um=9000).images[0].cause
    )
