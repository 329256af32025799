from pathlib import Path

import nbformat
import numpy as np
from nbclient import NotebookClient

import nital

EXAMPLE = Path(__file__).parents[2] / "examples" / "grain-size.ipynb"
SLOW_LOOP = """
import time
from nital.progress import track_progress
for _ in track_progress(range(3), "Images"):
    time.sleep(0.6)
"""


def test_example_notebook_shows_an_overlay_a_table_and_a_plot(tmp_path):
    notebook = nbformat.read(EXAMPLE, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(SLOW_LOOP))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    image, result, fields, _, plot, bar = (
        [one.data for one in cell.outputs if "data" in one][-1] for cell in code_cells
    )
    assert "data:image/jpeg" in image["text/html"] and image["text/plain"].startswith("<Micrograph aluminium-001.png")
    assert "data:image/jpeg" in result["text/html"] and "G, planimetric" in result["text/html"]
    assert "aluminium-004.png" in fields["text/html"] and "image/png" in plot
    assert bar["text/html"] == ""  # it was shown, and cleared at the end


def test_data_frames_are_the_same_from_memory_and_from_files(tmp_path):
    squares = np.arange(1, 26).reshape(5, 5).repeat(8, axis=0).repeat(8, axis=1)
    in_memory = nital.measure_grains(squares, pixel_size_um=2, sample={"specimen": "<b>"})
    nital.measure_grains(squares, tmp_path, pixel_size_um=2, sample={"specimen": "<b>"})
    stored = nital.RunResult.load(tmp_path)
    for result in in_memory, stored:
        assert result.to_dataframe("objects").query("~cut")["area_um2"].tolist() == [256] * 9
        assert "<b>" not in result._repr_html_() and "data:image/jpeg" in result._repr_html_()
    assert in_memory.to_dataframe("specimens").equals(stored.to_dataframe("specimens"))
    assert repr(stored) == "<RunResult measure-grains: 1 images, 1 specimens, 0 failed>"
