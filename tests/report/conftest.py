import numpy as np
import pytest
from pypdf import PdfReader

import nital


@pytest.fixture
def runs(tmp_path, monkeypatch):
    """A grain size that passes and a phase fraction that fails, in the current directory, and a lab without details."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NITAL_LAB", str(tmp_path / "lab.json"))
    squares = np.arange(1, 101).reshape(10, 10).repeat(10, axis=0).repeat(10, axis=1)
    nital.measure_grains(squares, "grains", pixel_size_um=2, limits=["G>=7"], sample={"specimen": "bar 1"})
    nital.measure_phases(1 + squares % 2, "phases", classes=["a", "b"], limits=["a<=1"], sample={"specimen": "bar 1"})
    return squares


@pytest.fixture
def read_pages():
    return lambda path: [" ".join(page.extract_text().split()) for page in PdfReader(path).pages]
