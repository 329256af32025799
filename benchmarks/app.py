"""The browser app's response times, in Chromium, on simulated images.

Each time runs within the page, from the release of the mouse button to the frame that shows the new overlay.
The peer refits a forest of 100 trees on the same strokes and predicts from scikit-image features that it has kept.
"""

import shutil
import statistics
import tempfile
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import tifffile
from common import print_table, serve_app, time_best
from peers import Peer
from playwright.sync_api import expect, sync_playwright

from nital.io.labels import read_labels
from nital.io.writing import write_picture
from nital.simulate.aluminium import simulate_aluminium
from nital.simulate.steel import simulate_steel

SHAPE = (960, 1280)

START_TIMER = """() => {
  const canvas = document.querySelector("#canvas");
  addEventListener("pointerup", () => {
    const start = performance.now();
    window.elapsed = new Promise((resolve) => new MutationObserver(
      () => canvas.ariaBusy === "false" && resolve((performance.now() - start) / 1000)
    ).observe(canvas, { attributes: true }));
  }, true);
}"""
TO_SCREEN = """async (points) => {
  const { camera, canvas } = await import("./viewer/camera.js");
  const box = canvas.getBoundingClientRect();
  return points.map(([x, y]) => [
    box.x + box.width / 2 + (x - camera.x) * camera.zoom, box.y + box.height / 2 + (y - camera.y) * camera.zoom]);
}"""
WAIT_FOR_TRAINING = """async () => {
  const { state } = await import("./store.js");
  while (state.status.training.phases.state === "waiting") await new Promise((resume) => setTimeout(resume, 50));
}"""
ZOOM_AND_PAN = """async () => {
  const { camera, moveTo, zoomBy } = await import("./viewer/camera.js");
  const times = [];
  for (let frame = 0; frame < 180; frame++) {
    if (frame < 60) zoomBy(1.05);
    else moveTo(camera.x + 15 / camera.zoom, camera.y + 8 / camera.zoom, camera.zoom);
    times.push(await new Promise(requestAnimationFrame));
  }
  return times.slice(1).map((time, index) => (time - times[index]) / 1000);
}"""


@contextmanager
def open_page(browser, directory, tab):
    with (
        serve_app(directory, HOME=str(directory.parent), USERPROFILE=str(directory.parent)) as (address, _),
        browser.new_page(viewport={"width": 1440, "height": 900}) as page,
    ):
        page.goto(f"{address}#{tab}")
        expect(page.locator("#canvas")).to_have_attribute("aria-busy", "false")
        page.evaluate(START_TIMER)
        yield page


def time_drag(page, *points):
    first, *rest = page.evaluate(TO_SCREEN, [[int(x), int(y)] for x, y in points])
    page.mouse.move(*first)
    page.mouse.down()
    for point in rest:
        page.mouse.move(*point, steps=4)
    page.mouse.up()
    return page.evaluate("window.elapsed")


def find_interior_points(mask, count):
    """Well-spread (x, y, distance to the mask's edge)."""
    depth = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1].copy()
    for _ in range(count):
        _, radius, _, (x, y) = cv2.minMaxLoc(depth)
        cv2.circle(depth, (x, y), 110, 0, -1)
        yield x, y, radius


def time_strokes(browser, directory):
    steel = simulate_steel(SHAPE, 1, "mixed")
    write_picture(directory / "steel.png", steel.pixels)
    rounds = list(zip(*(find_interior_points(steel.phases == number, 6) for number in (1, 2, 3)), strict=True))
    times = []
    with open_page(browser, directory, "phases") as page:
        page.get_by_text("Add a phase").click()
        expect(page.get_by_label("Name of phase 3")).to_be_focused()
        page.keyboard.press("Enter")
        for round_index, centres in enumerate(rounds):
            for number, (x, y, radius) in enumerate(centres, 1):
                page.keyboard.press(str(number))
                if round_index == len(rounds) - 1:
                    page.evaluate(WAIT_FOR_TRAINING)
                times.append(time_drag(page, (x - radius / 2, y), (x + radius / 2, y)))
    return times[3:-3], times[-3:], time_peer(steel.pixels, read_labels(directory / "nital/phases/labels/steel.tif"))


def time_peer(pixels, labels):
    features = Peer().features(pixels)
    return time_best(lambda: Peer().fit_features([(features, labels)]).predict_features(features), 2)


def time_grain_edits(browser, directory):
    alloy = simulate_aluminium(SHAPE, 1)
    write_picture(directory / "aluminium.png", alloy.pixels)
    largest = np.argsort(-np.bincount(alloy.grains.ravel()))[:12]
    centres = [next(find_interior_points(alloy.grains == grain, 1)) for grain in largest]
    with open_page(browser, directory, "grains") as page:
        page.keyboard.press("s")
        edits = [time_drag(page, (x, y - radius / 2), (x, y + radius / 2)) for x, y, radius in centres[:6]]
        page.keyboard.press("m")
        edits += [time_drag(page, (x - radius / 2, y), (x + radius / 2, y)) for x, y, radius in centres[:6]]
        page.get_by_role("tab", name="Grade").click()
        expect(page.locator("#canvas")).to_have_attribute("aria-busy", "false")
        clicks = []
        for index, (x, y, _) in enumerate(centres):
            page.keyboard.press("gb"[index % 2])
            clicks.append(time_drag(page, (x, y)))
    return edits, clicks[2:]


def time_frames(browser, directory):
    pixels = np.tile(simulate_steel((1000, 1000), 1, "mixed").pixels, (10, 10))
    tifffile.imwrite(directory / "mosaic.tif", pixels, tile=(512, 512))
    with open_page(browser, directory, "phases") as page:
        return page.evaluate(ZOOM_AND_PAN)


def main():
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as temporary:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        painting, interrupting, peer = time_strokes(browser, Path(tempfile.mkdtemp(dir=temporary)))
        edits, clicks = time_grain_edits(browser, Path(tempfile.mkdtemp(dir=temporary)))
        frames = time_frames(browser, Path(tempfile.mkdtemp(dir=temporary)))

    def format_row(name, times, peer=None):
        median = statistics.median(times)
        compared = [f"{peer:.2f}", f"{peer / median:.1f}x"] if peer else ["", ""]
        return [name, len(times), f"{median:.3f}", f"{max(times):.3f}", *compared]

    print_table(
        ["action (simulated images, 1280x960)", "times", "median, s", "slowest, s", "peer, s", "faster by"],
        [
            format_row("stroke to overlay", painting, peer),
            format_row("the same, during background training", interrupting, peer),
            format_row("split or merge to overlay and figures", edits),
            format_row("click on a grain to overlay and grade", clicks),
            format_row("one frame of zooming and panning 100 Mpx", frames),
        ],
    )


if __name__ == "__main__":
    main()
