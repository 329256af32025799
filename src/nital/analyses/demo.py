"""The three analyses from start to finish, on simulated images that the models have not seen."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nital.analyses.grade.definition import run_grade
from nital.analyses.grade.training import train_grade
from nital.analyses.grains.definition import measure_grains, run_grains
from nital.analyses.phases.definition import run_phases
from nital.analyses.phases.training import train_phases
from nital.errors import NitalError
from nital.results.schema import RunResult
from nital.simulate.datasets import write_simulated
from nital.text import format_name_list

_SHAPE = (576, 768)
_PIXEL_SIZE_UM = 0.5
_OUTPUTS = ("phases", "grains", "grade", "steel.nital", "aluminium.nital")


@dataclass(frozen=True)
class DemoStep:
    title: str
    result: RunResult
    truth: str
    report: Path


def run_demo(directory: str | Path) -> Iterator[DemoStep]:
    """Yields each analysis as it is finished."""
    directory = Path(directory)
    is_earlier_demo = (directory / "simulated" / "steel-training" / "truth.json").exists()
    if not is_earlier_demo and (existing := [name for name in _OUTPUTS if (directory / name).exists()]):
        raise NitalError(
            f"{directory} already holds {format_name_list(existing)}. Choose an empty directory for the demo."
        )

    def simulate_set(name: str, kind: str, count: int, seed: int) -> tuple[Path, dict[str, Any]]:
        target = directory / "simulated" / name
        write_simulated(kind, target, count, _SHAPE, seed)
        return target, json.loads((target / "truth.json").read_text(encoding="utf-8"))["images"][-1]

    def get_options(specimen: str) -> Any:
        return {"pixel_size_um": _PIXEL_SIZE_UM, "sample": {"specimen": specimen}, "overwrite": True}

    training_set, (steel, truth) = (
        simulate_set("steel-training", "steel", 3, 1)[0],
        simulate_set("steel", "steel", 1, 2),
    )
    train_phases(training_set / "images", training_set / "points.csv", output=directory / "steel.nital", overwrite=True)
    result = run_phases(
        steel / "images", directory / "steel.nital", directory / "phases", **get_options("simulated steel")
    )
    fractions = ", ".join(f"{name} {percent:.1f}%" for name, percent in truth["fractions_percent"].items())
    yield DemoStep("Phase fractions", result, fractions, directory / "phases" / "report.html")

    alloy, truth = simulate_set("aluminium", "aluminium", 4, 2)  # the fourth is of about grade B
    field = alloy / "images" / truth["image"]
    result = run_grains(field, directory / "grains", **get_options("simulated aluminium"))
    exact = measure_grains(alloy / "masks" / field.name, pixel_size_um=_PIXEL_SIZE_UM).images[0]
    size = f"G {exact.g_planimetric:.1f}, {truth['grain_count']} grains"
    yield DemoStep("Grain size", result, size, directory / "grains" / "report.html")

    training_set = simulate_set("aluminium-training", "aluminium", 10, 1)[0]
    train_grade(
        training_set / "images", training_set / "points.csv", output=directory / "aluminium.nital", overwrite=True
    )
    result = run_grade(field, directory / "aluminium.nital", directory / "grade", **get_options("simulated aluminium"))
    grade = f"grade {truth['grade']}, good area {truth['good_area_percent']:.1f}%"
    yield DemoStep("Grade", result, grade, directory / "grade" / "report.html")
