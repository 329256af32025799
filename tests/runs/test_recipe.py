import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nital import run_grains, run_phases, run_recipe
from nital.errors import NitalError
from nital.runs.recipe import Recipe

FORMAT_1 = """
format_version = 1
kind = "phases"
model = "pores.nital"

[reading]
pixel_size_um = 0.5
crop = [0, 0, 100, 90]

[measure]
graphite = "pores"

[limits]
pores = { min = 1, max = 2 }

[sample]
etchant = "none"
"""


def test_a_recipe_moves_with_its_folder_and_a_run_writes_one_that_repeats_it(pore_folder, pore_model, tmp_path):
    shutil.copy(pore_model, tmp_path)
    (tmp_path / "lab.toml").write_text(FORMAT_1, encoding="utf-8")
    first = run_recipe(tmp_path / "lab.toml", pore_folder, tmp_path / "out")
    assert first.specimens[1].verdict == "fail" and first.images[0].area_mm2 == pytest.approx(9000 / 4e6)
    assert first.images[0].nodularity is not None
    assert run_recipe(tmp_path / "out/recipe.toml", pore_folder, tmp_path / "again") == first
    assert 'model = "pores.nital"' in Recipe.load(tmp_path / "lab.toml").to_toml(tmp_path)


def test_options_override_a_recipe():
    recipe = Recipe(kind="grains", reading={"pixel_size_um": 1, "keep_bars": True})
    changed = recipe.merge(reading={"objective": "50x"}, method=None)
    assert changed == Recipe(kind="grains", reading={"objective": "50x", "keep_bars": True})


def test_limit_option_keeps_the_other_end_of_the_recipe_limit(pore_folder, pore_model):
    recipe = Recipe(kind="phases", model=pore_model, limits={"pores": {"min": 0.1, "max": 2}})
    (check,) = run_recipe(recipe, pore_folder / "A", limits=["PORES>=0.5"]).specimens[0].limits
    assert (check.min, check.max) == (0.5, 2) and check.value > 2 and check.verdict != "pass"


def test_written_recipe_carries_no_identity(pore_folder, pore_model, tmp_path):
    sample = {"specimen": "heat 1", "operator": "x", "approver": "y", "notes": "z", "etchant": "none"}
    run_phases(pore_folder, pore_model, tmp_path / "out", sample=sample)
    repeated = run_recipe(tmp_path / "out/recipe.toml", pore_folder)
    assert [specimen.specimen for specimen in repeated.specimens] == ["A", "样品"]
    assert repeated.recipe["sample"] == {"etchant": "none"}


def test_specimen_option_wins_over_the_recipe_table(pore_folder, pore_model, tmp_path):
    (tmp_path / "s.csv").write_text("image,specimen\nA/1.png,x\nA/2.png,y\n样品/1.png,y\n", encoding="utf-8")
    recipe = Recipe(kind="phases", model=pore_model, specimens=tmp_path / "s.csv")
    assert [one.specimen for one in run_recipe(recipe, pore_folder).specimens] == ["x", "y"]
    assert [one.specimen for one in run_recipe(recipe, pore_folder, sample={"specimen": "z"}).specimens] == ["z"]


def test_recipe_of_several_analyses_shares_its_leading_settings(etched, pore_model, tmp_path):
    shutil.copy(pore_model, tmp_path)
    (tmp_path / "lab.toml").write_text(
        'reading = { pixel_size_um = 2 }\n[[analyses]]\nkind = "phases"\nmodel = "pores.nital"\n'
        '[[analyses]]\nkind = "grains"\nmethod = "threshold"\nlimits = { G = { max = 1 } }\n',
        encoding="utf-8",
    )
    phases, grains = run_recipe(tmp_path / "lab.toml", etched(0), tmp_path / "out")
    assert (phases.images[0].pixel_size_um, grains.specimens[0].verdict) == (2, "fail")
    assert sorted(path.parent.name for path in tmp_path.glob("out/*/report.html")) == ["grains", "phases"]


def test_a_recipe_of_another_kind_or_with_idle_settings_is_refused(pore_folder, pore_model):
    with pytest.raises(NitalError, match="kind 'phases', not 'grains'"):
        run_grains(pore_folder, recipe=Recipe(kind="phases"))
    with pytest.raises(NitalError, match="stages: there is no setting"):
        run_phases(pore_folder, pore_model, recipe=Recipe(kind="phases", stages=True))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind = ", "not valid TOML"),
        ("", "kind: this setting is required"),
        ('kind = "grains"\nformat_version = 2', "format_version"),
        ('kind = "measure-grains"\n[measure]\ngraphite = "a"', "graphite: there is no setting"),
        ('kind = "grain"', "kind: expected one of phases, grains"),
        ('kind = "grains"\nmodle = "a"', "modle: there is no setting"),
        ('kind = "grains"\n[reading]\npixel_size_um = 0', "reading.*pixel_size_um"),
        ('kind = "grains"\n[limits]\nG = {}', "limits.G: a limit needs"),
    ],
)
def test_mistakes_are_named(text, message, tmp_path):
    (tmp_path / "r.toml").write_text(text, encoding="utf-8")
    with pytest.raises(NitalError, match=message):
        Recipe.load(tmp_path / "r.toml")


values = st.sampled_from(
    ['"grains"', '"\\u0000"', "1", "nan", "true", "[]", "[1, 2]", "{}", "{mask = 1}", "{self = 1}", "1979-05-27"]
)


@given(st.dictionaries(st.sampled_from([*type(Recipe(kind="grains")).model_fields, "self"]), values, max_size=3))
def test_any_recipe_is_refused_plainly_or_round_trips(tmp_path_factory, settings):
    path = tmp_path_factory.getbasetemp() / "any.toml"
    path.write_text("\n".join(f"{k} = {v}" for k, v in ({"kind": '"grains"'} | settings).items()), encoding="utf-8")
    try:
        recipe = Recipe.load(path)
    except NitalError:
        return
    recipe.save(path)
    assert Recipe.load(path).to_dict() == recipe.to_dict()
