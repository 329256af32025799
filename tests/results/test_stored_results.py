"""Results and recipes that earlier releases wrote."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pytest

import nital

FIXTURES = Path(__file__).parent / "format-1"


def assert_contains(found, expected):
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(found[key], value)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_contains(*pair)
    else:
        assert found == expected


@pytest.mark.parametrize("kind", ["phases", "grains"])
def test_results_and_recipes_open_whole(kind):
    result = nital.RunResult.load(FIXTURES / kind)
    assert_contains(result.model_dump(mode="json"), json.loads((FIXTURES / kind / "results.json").read_bytes()))
    assert result.to_dataframe("specimens")["verdict"].tolist() == ["pass"]
    recipe = FIXTURES / kind / "recipe.toml"
    assert nital.Recipe.load(recipe).to_dict() == tomllib.loads(recipe.read_text(encoding="utf-8"))


def test_stored_recipe_does_not_pass_on_its_specimen_and_signatures(caplog):
    result = nital.run_recipe(FIXTURES / "grains/recipe.toml", np.arange(1, 65).reshape(8, 8).repeat(9, 0).repeat(9, 1))
    assert result.specimens[0].specimen == "specimen" and result.recipe["sample"] == {"etchant": "2% nital"}
    assert "--specimen, --operator, --approver" in caplog.text


def test_results_of_release_0_2_open_whole_and_are_certified_with_a_note(tmp_path, caplog):
    directory = FIXTURES.with_name("release-0.2")
    stored = json.loads((directory / "results.json").read_bytes())
    assert_contains(nital.RunResult.load(directory).model_dump(mode="json"), stored)
    assert nital.write_certificate(directory, tmp_path / "c.pdf", decision_rule="simple") == "fail"
    assert "judged by nital 0.2.0" in caplog.text
