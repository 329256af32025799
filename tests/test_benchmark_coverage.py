import inspect
import runpy
from pathlib import Path

import nital

CASES = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "cases.py"))


def test_every_command_is_timed(commands):
    timed = {case.name.removesuffix(" steel") for case in CASES["COMMANDS"]}
    assert commands.keys() - timed == {"app"}  # app_actions.py has that one


def test_every_public_function_is_timed():
    public = {name: getattr(nital, name) for name in nital.__all__}
    functions = {name for name, value in public.items() if inspect.isfunction(value)}
    loaders = {f"{name}.load" for name, value in public.items() if hasattr(value, "load")}
    assert functions | loaders == {case.name for case in CASES["FUNCTIONS"]}
