"""Time every action of the app, as its page asks for it, on the inputs in the current directory (see `inputs.py`).

One server takes the small input twice, cold and warm, and then each large one. An edit's time includes the new view.
With `--phases-only`, it takes the small and then the 20 Mpx steel image, so that the peak memory is that image's.
"""

import argparse
import base64
import io
import re
import shutil
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import cv2
import httpx
import numpy as np
import tifffile
from cases import TITLES
from common import print_table, serve_app
from inputs import read_points

from nital.app import certificate_routes, image_routes, project_routes
from nital.project.trainers import TRAINING_DELAY_S
from nital.simulate.particles import simulate_porosity
from nital.simulate.steel import STEEL_CLASSES

COLUMNS = {"cold": "small", "warm": "small"} | {title: size for size, title in TITLES.items()}
STEEL_IDS = {name: number for number, name in enumerate(STEEL_CLASSES, 1)}


class Client:
    """Asks the server what the page would, and keeps the times by action and column."""

    def __init__(self, address, process):
        self.client, self.process_directory = (
            httpx.Client(base_url=address, timeout=600, trust_env=False),
            f"/proc/{process}",
        )
        self.seconds, self.peak_mb, self.paths = defaultdict(dict), defaultdict(int), set()
        self.column, self.keys = "cold", {}

    def request(self, method, path, json=None, **options):
        self.paths.add("/" + path.split("?")[0])
        response = self.client.request(method, path, json=json, **options)
        if response.is_error:
            raise RuntimeError(f"{path}: {response.text}")
        return response.json() if "json" in response.headers["content-type"] else response.content

    @contextmanager
    def time_action(self, action):
        Path(self.process_directory, "clear_refs").write_text("5")  # resets the peak (Linux)
        start = time.perf_counter()
        yield
        self.seconds[action][self.column] = time.perf_counter() - start
        peak_kb = int(re.search(r"VmHWM:\s*(\d+)", Path(self.process_directory, "status").read_text())[1])
        self.peak_mb[action] = max(self.peak_mb[action], peak_kb // 1024)

    @property
    def image(self):
        return f"api/images/{next(iter(self.keys.values()))}"

    def get_view(self, analysis, query=""):
        return self.request("GET", f"{self.image}/views/{analysis}{query}")

    def add_edit(self, kind, points, **options):
        self.request("POST", f"{self.image}/edits", {"kind": kind, "points": points, **options})

    def wait_until(self, condition):
        while not condition(status := self.request("GET", "api/status")):
            time.sleep(0.02)
        return status

    def wait_for_model(self, analysis):
        self.get_view(analysis)
        self.wait_until(lambda status: status["training"][analysis]["state"] in ("done", "failed"))
        assert self.get_view(analysis)["source"] == "final"

    def run(self, path, json=None):
        self.request("POST", path, json)
        task = self.wait_until(lambda status: status["run"]["state"] not in ("waiting", "running"))["run"]
        assert task["state"] == "done", task


def open_images(page, directory):
    page.request("POST", "api/open", {})
    with page.time_action("drop the files"):
        for path in sorted(Path(directory, "images").iterdir()):
            page.request("PUT", f"api/files?name={path.name}", content=path.read_bytes())
        page.keys = {image["id"]: image["key"] for image in page.request("POST", "api/refresh")["images"]}
    with page.time_action("show an image"):
        image = page.request("GET", page.image)
        level = (max(image["width"], image["height"]) // 1500).bit_length()
        for column in range(-(-image["width"] // (512 << level))):
            for row in range(-(-image["height"] // (512 << level))):
                page.request("GET", f"{page.image}/tiles/{level}/{column}/{row}")
    with page.time_action("every thumbnail"):
        for key in page.keys.values():
            page.request("GET", f"api/images/{key}/thumbnail")
    with page.time_action("set the scale"):
        page.request(
            "POST", f"{page.image}/scale", {"scope": "default", "length": "100 um", "ends": [[0, 0], [200, 0]]}
        )
    first = next(iter(page.keys))
    return [(int(x), int(y), name) for image, x, y, name in read_points(directory)[1] if image == first]


def time_phases(page, size):
    points = open_images(page, f"steel-{size}")
    with page.time_action("add a phase, or change a setting"):
        page.request("POST", "api/classes", {"name": "martensite"})
        page.request("POST", "api/settings", {"sample": {"operator": "QA"}})
    page.get_view("phases")
    near = sorted(points, key=lambda point: max(point[:2]))
    by_phase = {name: [point for point in near if point[2] == name][:3] for name in STEEL_IDS}
    *earlier, last = [point for points in by_phase.values() for point in points]

    def paint(x, y, name, kind="label"):
        page.add_edit(kind, [[x, y]], radius_px=4, phase=STEEL_IDS[name])

    for point in earlier:
        paint(*point)
    with page.time_action("phases: first preview"):
        page.get_view("phases")
    with page.time_action("phases: a stroke"):
        paint(*last)
        page.get_view("phases")
    with page.time_action("phases: undo and redo"):
        for way in ("undo", "redo"):
            page.request("POST", f"api/history/{way}")
            page.get_view("phases")
    with page.time_action(f"phases: the final model, after its pause of {TRAINING_DELAY_S} s"):
        page.wait_for_model("phases")
    with page.time_action("phases: uncertainty"):
        page.get_view("phases", "?uncertainty=true")
    with page.time_action("phases: a correction"):
        paint(*last, "correction")
        page.get_view("phases")
    with page.time_action("phases: run and report"):
        page.run("api/run", {"analyses": ["phases"]})
    with page.time_action("open the report"):
        page.request(
            "GET",
            f"files/results/{page.request('GET', 'api/project')['reports'][0]['runs'][0]['directory']}/report.html",
        )
    with page.time_action("save a recipe"):
        page.run("api/recipes", {"analyses": ["phases"], "name": "steel"})
    with page.time_action("start and cancel a recipe's run"):
        page.request("POST", "api/run", {"recipe": "steel"})
        page.request("POST", "api/cancel")
        page.wait_until(lambda status: status["run"]["state"] not in ("waiting", "running"))
    with page.time_action("phases: exclude an area"):
        page.add_edit("exclusion", [[0, 0], [30, 0], [0, 30]])
        page.get_view("phases")
    with page.time_action("clear the labels"):
        page.request("POST", f"{page.image}/clear", {"analysis": "phases", "kinds": ["label", "correction"]})
        page.get_view("phases")


def time_grains_and_grade(page, size):
    clicks = open_images(page, f"aluminium-{size}")
    with page.time_action("grains: first view"):
        page.get_view("grains")
    line = [[150, 200], [350, 200]]
    with page.time_action("grains: a split"):
        page.add_edit("split", line)
        page.get_view("grains")
    with page.time_action("grains: a merge"):
        page.add_edit("merge", [[x, 300] for x in range(150, 350, 4)])
        page.get_view("grains")
    with page.time_action("grains: the object table, and one object in it"):
        page.request("GET", f"{page.image}/objects/grains")
        page.request("GET", f"{page.image}/objects/grains/row?x=200&y=200")
    with page.time_action("grains: name a specimen, set a limit, and wait for its verdict"):
        page.request("POST", "api/specimens", dict.fromkeys(page.keys.values(), "bar 1"))
        page.request("POST", "api/settings", {"limits": {"grains": {"g_planimetric": {"min": 1}}}})
        while not all(specimen["is_complete"] for specimen in page.request("GET", "api/specimens/grains")):
            time.sleep(0.25)
    with page.time_action("grains: run and report"):
        page.run("api/run", {"analyses": ["grains"]})
    page.get_view("grade")
    *earlier, last = clicks
    for x, y, label in earlier:
        page.add_edit(label, [[x, y]])
    with page.time_action("grade: first preview"):
        page.get_view("grade")
    with page.time_action("grade: a click"):
        page.add_edit(last[2], [last[:2]])
        page.get_view("grade")
    with page.time_action(f"grade: the final model, after its pause of {TRAINING_DELAY_S} s"):
        page.wait_for_model("grade")
    with page.time_action("grade: run and report"):
        page.run("api/run", {"analyses": ["grade"]})


def time_other_analyses(page):
    for analysis in page.request("GET", "api/project")["analyses"]:
        if analysis["name"] not in ("phases", "grains", "grade"):
            with page.time_action(f"{analysis['name']}: first view"):
                page.get_view(analysis["name"])


def time_housekeeping(page):
    with page.time_action("list projects and objectives; save the lab's name"):
        for path in "recent", "objectives", "lab":
            page.request("GET", f"api/{path}")
        page.request("POST", "api/lab", {"name": "Lab", "address": ""})
    with page.time_action("recover an edit; deal with a missing image"):
        project = page.request("GET", "api/project")
        directory, image = Path(project["directory"]), page.request("GET", page.image)
        page.request("POST", "api/recovery", {"directory": str(directory), "image": image["identity"]})
        shutil.copy(directory / image["id"], directory / "copy.png")
        (copy_key,) = (one["key"] for one in page.request("POST", "api/refresh")["images"] if one["id"] == "copy.png")
        page.request("POST", f"api/images/{copy_key}/transfer", {"source": image["key"]})
        page.request("POST", "api/missing/dismiss")
        page.request("POST", "api/skipped/grains", {"keys": [copy_key], "is_skipped": True})


def time_certificates(page):
    page.run("api/run", {"analyses": ["grains"]})
    run = page.request("GET", "api/project")["reports"][0]["runs"][0]["directory"]
    page.request("POST", "api/lab", {"name": "Lab", "address": ""})
    with page.time_action("read an order; issue, find and verify its certificate"):
        order = base64.b64encode(b"order,approver\n4711,QA\n").decode()
        page.request("POST", "api/order", {"name": "order.csv", "content": order})
        page.request("POST", f"api/reports/{run}/issue", {"reason": None})
        issue = page.request("GET", "api/register?search=4711")[0]
        page.request("GET", f"api/register/pdf?number={issue['number']}&issue={issue['issue']}")
        page.request("GET", f"api/reports/{run}/verification")
    page.request("POST", "api/specimens", dict.fromkeys(page.keys.values(), "bar 2"))
    page.run("api/run", {"analyses": ["grains"]})
    with page.time_action("compare two runs"):
        other = page.request("GET", "api/project")["reports"][0]["runs"][0]["directory"]
        page.request("GET", f"api/comparison?run={run}&run={other}")


def open_arrays(page, **pages_by_name):
    """A new project with one TIFF file for each list of arrays. Returns its state."""
    page.request("POST", "api/open", {})
    for name, pages in pages_by_name.items():
        with tifffile.TiffWriter(buffer := io.BytesIO()) as writer:
            for pixels in pages:
                writer.write(pixels)
        page.request("PUT", f"api/files?name={name}.tif", content=buffer.getvalue())
    project = page.request("POST", "api/refresh")
    page.keys = {image["id"]: image["key"] for image in project["images"]}
    return project


def time_composites(page):
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 200, (768, 4300)), (0, 0), 2)
    scene, lines = (128 + noise).astype(np.uint8), np.where(np.arange(1024) % 20 < 4, 30, 220).astype(np.uint8)
    project = open_arrays(
        page, tiles=[scene[:, left : left + 1024] for left in range(0, 3277, 819)], stage=[np.tile(lines, (768, 1))]
    )
    keys = project["stacks"][0]["keys"]
    with page.time_action("calibrate an objective, and remove its image"):
        page.request("POST", f"{page.image}/micrometer", {"name": "10x", "division_um": 10, "uncertainty_um": 1})
        page.request("POST", "api/removed", {"keys": list(page.keys.values()), "is_removed": True})
    with page.time_action("choose five tiles of a file, and stitch them"):
        page.request("POST", f"api/images/{keys[0]}/pages", {"pages": list(range(len(keys)))})
        page.request("POST", "api/composites/mosaic", {"keys": keys})
        assert page.wait_until(lambda status: status["composite"]["state"] in ("done", "failed"))["composite"]["result"]


def time_teaching(page):
    """On 3 Mpx, whatever the column."""
    section = simulate_porosity((1500, 2000))
    open_arrays(page, pores=[section.pixels])
    page.request("POST", f"{page.image}/scale", {"pixel_size_um": 1})
    page.get_view("porosity")
    clicks = []
    for role, mask in ("pore", section.particles), ("metal", ~section.particles):
        points = np.argwhere(cv2.erode(mask.view(np.uint8), np.ones((7, 7))))[:, ::-1]
        clicks.append([(role, point) for point in np.random.default_rng(0).choice(points, 3).tolist()])
    for index, (role, point) in enumerate([*clicks[0], *clicks[1]]):
        with page.time_action(
            {3: "teach, 3 Mpx: the first result", 5: "teach, 3 Mpx: a click"}.get(index, "teach: other clicks")
        ):
            page.add_edit("teach", [point], analysis="porosity", value=role)
            page.get_view("porosity")
    page.get_view("dimensions")
    with page.time_action("dimensions, 3 Mpx: a drawing"):
        page.add_edit("length", [[10, 10], [200, 90]], analysis="dimensions", name="wall", radius_px=5)
        page.get_view("dimensions")
    with page.time_action("save a template, and follow it"):
        page.run("api/recipes", {"analyses": ["dimensions"], "name": "wall"})
        page.request("POST", "api/recipes/adopt", {"name": "wall"})


def check_coverage(page):
    routes = [*image_routes.router.routes, *project_routes.router.routes, *certificate_routes.router.routes]
    missed = [route.path for route in routes if not any(map(route.path_regex.match, page.paths))]
    assert not missed, f"These actions are not timed: {missed}"


def time_all_actions(page):
    for page.column, size in COLUMNS.items():
        if Path(f"steel-{size}").exists():
            time_phases(page, size)
        time_grains_and_grade(page, size)
        if size == "small":
            time_other_analyses(page)
            time_certificates(page)
            time_housekeeping(page)
            time_composites(page)
            time_teaching(page)
            page.request("POST", "api/open", {})
            with page.time_action("sample images"):
                page.request("POST", "api/samples/steel")
    check_coverage(page)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--phases-only", action="store_true")
    options, start = parser.parse_args(), time.perf_counter()
    with tempfile.TemporaryDirectory() as home, serve_app(HOME=home, USERPROFILE=home) as server:
        page = Client(*server)
        page.request("GET", "api/project")
        page.seconds["start `nital app`"]["cold"] = time.perf_counter() - start
        if options.phases_only:
            for page.column in "cold", TITLES["wide"]:
                time_phases(page, COLUMNS[page.column])
        else:
            time_all_actions(page)
    rows = [
        [action, *(f"{times[column]:.2f}" if column in times else "" for column in COLUMNS), page.peak_mb[action] or ""]
        for action, times in page.seconds.items()
    ]
    print_table(["App action (s)", *COLUMNS, "server's peak MB"], rows)


if __name__ == "__main__":
    main()
