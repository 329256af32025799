import csv

import numpy as np
import pytest
from typer.testing import CliRunner

from nital.analyses.phases.study import study_phases
from nital.cli.main import app
from nital.io.tables.delimited import write_csv
from nital.io.writing import write_picture
from nital.simulate.datasets import write_simulated


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_the_command_writes_every_table(tmp_path):
    write_simulated("steel", tmp_path, count=3, shape=(160, 200))
    arguments = [tmp_path / "images", "--points", tmp_path / "points.csv", "-o", tmp_path / "out", "--window", "21"]
    result = CliRunner().invoke(app, ["phases", "study", *map(str, arguments), "--window", "61"])
    assert result.exit_code == 0, result.output
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert all(f"Table {number}." in page for number in (2, 4, 5, 6, 7, 8, 9, 10))
    assert "Simulated" in page
    scores = rows(tmp_path / "out" / "scores.csv")
    assert {row["protocol"] for row in scores} == {"held_out", "random_80_20", "all_points"}
    assert len(rows(tmp_path / "out" / "ranking.csv")) == 2 * 20
    fractions = rows(tmp_path / "out" / "fractions.csv")
    assert len(fractions) == 3 * 6
    for row in fractions:
        assert sum(float(value) for name, value in row.items() if name.endswith("_percent")) == pytest.approx(100)


def test_holding_out_images_exposes_what_the_random_split_hides(tmp_path):
    """Left and right swap their greys from image to image, so only a leak can score well."""
    points = []
    for number, greys in enumerate([(10, 50), (80, 115), (175, 145), (240, 210)]):
        write_picture(tmp_path / f"{number}.png", np.repeat(np.uint8([greys]), 40, 1).repeat(40, 0))
        points += [
            (f"{number}.png", x, y, "<b>铁素体" if x < 40 else "=Perlit")
            for x in (10, 20, 60, 70)
            for y in range(0, 40, 5)
        ]
    write_csv(tmp_path / "points.csv", ["image", "x", "y", "phase"], points)
    study = study_phases(tmp_path, tmp_path / "points.csv", tmp_path / "out", windows=[11])
    tree = next(trial for trial in study.best if trial.classifier == "tree")
    assert study.random[tree].accuracy == 1
    assert study.held_out[tree].accuracy < 0.7
    assert study.fractions_percent["0.png"]["tree"] == pytest.approx([50, 50], abs=8)
    assert "<b>铁素体" not in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert {row["true_phase"] for row in rows(tmp_path / "out" / "confusion.csv")} == {"<b>铁素体", "'=Perlit"}


@pytest.mark.parametrize("points_a_phase", [1, 2])
def test_very_few_points_are_explained(tmp_path, points_a_phase):
    write_picture(tmp_path / "a.png", np.repeat(np.uint8([[40, 200]]), 40, 1).repeat(40, 0))
    points = [("a.png", x, y, name) for x, name in [(10, "dark"), (70, "bright")] for y in range(points_a_phase)]
    write_csv(tmp_path / "points.csv", ["image", "x", "y", "phase"], points)
    study_phases(tmp_path, tmp_path / "points.csv", tmp_path / "out", windows=[11])
    assert 'class="notice' in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
