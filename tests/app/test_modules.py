import graphlib
import re
from pathlib import Path

import nital.app


def test_the_javascript_modules_have_no_import_cycle():
    paths = Path(nital.app.__file__).with_name("static").resolve().rglob("*.js")
    pattern = re.compile(r'^import [^;]*"(\.[^"]+)";', re.MULTILINE)
    imports = {
        path: {(path.parent / name).resolve() for name in pattern.findall(path.read_text("utf-8"))} for path in paths
    }
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert (order[-1].name, len(order)) == ("main.js", len(imports))
