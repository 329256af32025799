"""The manual's examples work, its links lead somewhere, and its reference is complete."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import nital
from nital.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TESTED_ELSEWHERE = ("nital app", "nital demo", "nital grade study")
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def read_page(page):
    return page.read_text(encoding="utf-8")


def find_code_blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", read_page(page), re.MULTILINE | re.DOTALL)


def create_example_files(page):
    """The files and variables that a page's examples take the reader to have."""
    grading = page.name == "grading.md"
    nital.write_simulated("aluminium" if grading else "steel", ".", 5 if grading else 2, (300, 360))
    shutil.copytree("images", "specimens")
    shutil.copy(min(Path("images").iterdir()), "field.png")
    if page.name != "running.md":
        return {}
    nital.train_phases("images", "points.csv", method="threshold", output="steel.nital")
    nital.Recipe(kind="grains").save("procedure.toml")
    field = nital.simulate_steel((100, 100), treatment="air-cooled")
    return {"array": field.pixels, "labels": field.phases}


@pytest.mark.parametrize("page", [page for page in PAGES if find_code_blocks(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NITAL_LAB", str(tmp_path / "lab.json"))
    variables = create_example_files(page)
    for language, code in find_code_blocks(page):
        if language == "python":
            exec(code, variables)
            continue
        for line in code.splitlines():
            if line.startswith("nital ") and not line.startswith(TESTED_ELSEWHERE):
                result = CliRunner().invoke(app, shlex.split(line, comments=True)[1:], catch_exceptions=False)
                assert result.exit_code == 0, f"{line}\n{result.output}"


@every_page
def test_options_exist(page, commands):
    known = {
        "--help",
        *(name for one in commands.values() for p in one.params for name in (*p.opts, *p.secondary_opts)),
    }
    lines = [
        line
        for line in read_page(page).splitlines()
        if not re.search(r"dask |python |pip |pyinstaller |uv |--device |--max-grey ", line)
    ]
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", "\n".join(lines))) <= known


@every_page
def test_link_targets_exist(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_page(page)):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", read_page(linked), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_reference_has_every_command_and_public_name(commands):
    reference = read_page(ROOT / "docs" / "reference.md")
    assert [name for name in commands if f"nital {name}" not in reference] == []
    assert [name for name in nital.__all__ if name not in reference or not getattr(nital, name)] == []
