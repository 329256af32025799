"""Time every command, public function and app action on simulated inputs, small and large.

Cold is a whole process on the small input. Warm and large are timed within another, whose peak memory is given.
"""

import argparse
import json
import os
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

from cases import COMMANDS, COUNTS, FUNCTIONS, ONE_MASK, SHAPES, TITLES, Case
from common import print_table, time_best

import nital

HERE = Path(__file__).resolve().parent


class PublicNames(dict):
    """Loads only the names that an expression uses, as a script would."""

    def __missing__(self, name):
        if name not in nital.__all__:
            raise KeyError(name)
        return getattr(nital, name)


def fill_template(template, size):
    height, width = SHAPES.get(size, SHAPES["wide"])
    return template.format(s=size, width=width, height=height, count=COUNTS.get(size))


def load_arrays(template, size):
    """What an expression is given ready-made."""
    return {"grains": nital.read_labels(fill_template(ONE_MASK, size))} if ", grains" in template else {}


def remove_outputs():
    shutil.rmtree("out", ignore_errors=True)
    for path in Path().glob("out.*"):
        path.unlink()


def run_command(line):
    from nital.cli.main import app

    with redirect_stdout(sys.stderr):
        if app(shlex.split(line), standalone_mode=False):
            sys.exit(f"Failed: nital {line}")


def time_call(case, size):
    remove_outputs()
    line, names = fill_template(case.text, size), PublicNames(load_arrays(case.text, size))
    return time_best(partial(eval, line, {}, names) if case.is_python else partial(run_command, line), 1)


def time_peer(case, size):
    import peers

    return eval(fill_template(case.peer, size), vars(peers) | load_arrays(case.peer, size))


def time_case(case):
    """In the child process."""
    figures = {"small": min(time_call(case, "small") for _ in range(3))}
    if case.large:
        figures["large"] = time_call(case, case.large)
    figures["memory"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    if case.peer:
        figures["ratios"] = [
            time_peer(case, size) / figures[key] for key, size in (("small", "small"), ("large", case.large))
        ]
    return figures


def run_python(*arguments, **environment):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, env=os.environ | environment)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def time_in_child(case):
    return json.loads(run_python(HERE / "everything.py", "--child", json.dumps(case)))


def time_cold_process(case, **environment):
    """A whole process on the small input, from its start to its exit."""
    remove_outputs()
    if case.is_python:
        arguments = [HERE / "everything.py", "--once", json.dumps(case)]
    else:
        arguments = ["-m", "nital", *shlex.split(fill_template(case.text, "small"))]
    return time_best(partial(run_python, *arguments, **environment), 1)


def build_row(case):
    figures = time_in_child(case)
    large = f"{TITLES[case.large]}: {figures['large']:.2f}" if case.large else ""
    ratios = " / ".join(f"{ratio:,.{0 if ratio > 20 else 1}f}" for ratio in figures.get("ratios", ()))
    cold = min(time_cold_process(case) for _ in range(3 if figures["small"] < 1 else 1))
    times = [f"{cold:.2f}", f"{figures['small']:.2f}", large]
    return [case.title, *times, f"{figures['memory']:.0f}", ratios]


def report_start_up():
    rows = [["`--help`", f"{time_best(partial(run_python, '-m', 'nital', '--help'), 5):.2f}", ""]]
    for case in {
        case.title: Case(case.text) for case in COMMANDS if case.name in ("phases run", "grains run", "grade run")
    }.values():
        with tempfile.TemporaryDirectory() as cache:
            first, *later = (time_cold_process(case, NUMBA_CACHE_DIR=cache) for _ in range(4))
        rows.append([case.title, f"{min(later) - time_in_child(case)['small']:.2f}", f"{first - min(later):.1f}"])
    with tempfile.TemporaryDirectory() as cache:
        first, later = (time_cold_process(Case("demo -o out"), NUMBA_CACHE_DIR=cache) for _ in range(2))
    rows.append(["`demo`, which runs three analyses", "", f"{first - later:.1f}"])
    print_table(["", "start-up (s)", "first-use compilation (s)"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", help="time only the cases with such text, 'start-up' or 'app'")
    parser.add_argument("--work", type=Path, help="a folder that keeps the inputs between calls")
    for role in ("--child", "--once"):
        parser.add_argument(role, type=lambda text: Case(*json.loads(text)), help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child or options.once:
        print(json.dumps(time_case(options.child) if options.child else time_call(options.once, "small")))
        return

    def is_selected(text):
        return not options.only or any(part in text for part in options.only)

    with tempfile.TemporaryDirectory() as temporary:
        os.chdir(options.work or temporary)
        os.environ["NITAL_OBJECTIVES"] = str(Path("objectives.toml").resolve())
        os.environ["NITAL_LAB"] = str(Path("lab.json").resolve())
        if not Path("recipe.toml").exists():
            run_python(HERE / "inputs.py")
        header = ["cold (s)", "warm (s)", "large (s)", "peak MB", "times the peer's speed, small / large"]
        for title, cases in (("Command", COMMANDS), ("Function", FUNCTIONS)):
            if rows := [build_row(case) for case in cases if is_selected(case.text)]:
                print_table([title, *header], rows)
        if is_selected("start-up"):
            report_start_up()
        if is_selected("app"):
            for script in ("app_actions.py", "app.py"):
                subprocess.run([sys.executable, HERE / script], check=True)


if __name__ == "__main__":
    main()
