"""The examples in docstrings run."""

import doctest
import importlib
from pathlib import Path

import pytest

import nital

SOURCE_DIRECTORY = Path(nital.__file__).parents[1]
MODULE_NAMES = [
    ".".join(path.relative_to(SOURCE_DIRECTORY).with_suffix("").parts)
    for path in sorted((SOURCE_DIRECTORY / "nital").rglob("*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("module_name", MODULE_NAMES)
def test_docstring_examples_run(module_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = doctest.testmod(importlib.import_module(module_name), extraglobs={"nital": nital})
    assert result.attempted and not result.failed
