import base64
import contextlib
import os
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest

from nital.app.server import AppServer
from nital.io.writing import write_picture
from nital.simulate.datasets import write_simulated

TIMEOUT_MS = int(os.environ.get("NITAL_TEST_TIMEOUT_MS", 120_000))
TO_SCREEN = """async (points) => {
  const { camera, canvas } = await import("./viewer/camera.js");
  const box = canvas.getBoundingClientRect();
  return points.map(([x, y]) => [
    box.x + box.width / 2 + (x + 0.5 - camera.x) * camera.zoom,
    box.y + box.height / 2 + (y + 0.5 - camera.y) * camera.zoom]);
}"""

DROP_FILES = """(files) => {
  const createEntry = (path) => {
    const name = path.split("/").at(-1);
    const bytes = () => Uint8Array.from(atob(files[path]), (letter) => letter.charCodeAt(0));
    const file = (resolve) => resolve(new File([bytes()], name));
    return { name, fullPath: `/${path}`, isFile: true, file };
  };
  const items = Object.keys(files).map((path) => ({ webkitGetAsEntry: () => createEntry(path), getAsFile() {} }));
  dispatchEvent(Object.assign(new Event("drop"), { dataTransfer: { items } }));
}"""


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    root = tmp_path_factory.mktemp("simulated")
    write_simulated("steel", root / "steel", 2, (240, 320), 0)
    write_simulated("aluminium", root / "aluminium", 2, (300, 400), 1)
    return root


@pytest.fixture
def steel(simulated, tmp_path):
    return shutil.copytree(simulated / "steel/images", tmp_path / "Gefüge 钢")


@pytest.fixture
def aluminium(simulated, tmp_path):
    return shutil.copytree(simulated / "aluminium/images", tmp_path / "profiles")


@pytest.fixture
def spots(spot_analysis, tmp_path):
    """Three fields with 4, 5 and 6 squares in a row, of sides 6, 8, 10 and so on. The first square is the palest."""
    for count in 4, 5, 6:
        pixels = np.full((200, 400), 200, np.uint8)
        for index in range(count):
            pixels[100 : 106 + 2 * index, 50 * index + 50 : 52 * index + 56] = 30 if index else 90
        write_picture(tmp_path / f"spots/{count}.png", pixels)
    return tmp_path / "spots"


class RunningServer:
    """A server in this process, where the libraries are loaded already."""

    def __init__(self, directory, home, **options):
        self._server = AppServer(directory, home=home, **options)
        self.address, self.service = self._server.address, self._server.state.service
        self._thread = threading.Thread(target=self._server.run)
        self._thread.start()

    def stop(self):
        self._server.stop()
        self._thread.join()


@pytest.fixture
def start_server(tmp_path, monkeypatch):
    monkeypatch.setenv("NITAL_LAB", str(tmp_path / "lab.json"))
    monkeypatch.setenv("NITAL_OBJECTIVES", str(tmp_path / "objectives.toml"))
    with contextlib.ExitStack() as stack:

        def start(directory, **options):
            server = RunningServer(directory, tmp_path / "home", **options)
            stack.callback(server.stop)
            return server

        yield start


@pytest.fixture
def launch_command(tmp_path):
    """Starts `nital app` as a user does, and returns the process and the address that it prints."""
    environment = os.environ | dict.fromkeys(("HOME", "USERPROFILE"), str(tmp_path / "home"))
    with contextlib.ExitStack() as stack:

        def launch(*arguments):
            command = [sys.executable, "-m", "nital", "app", *arguments, "--no-browser"]
            process = subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8", env=environment)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process, process.stdout.readline().split()[-1]

        yield launch


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium on the PATH, such as Debian's package chromium")
    playwright = pytest.importorskip("playwright.sync_api")
    playwright.expect.set_options(timeout=TIMEOUT_MS)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


class Tab:
    """A page, driven in the image's own pixels."""

    def __init__(self, page):
        self.page, self.keys = page, page.keyboard

    def wait_until_idle(self):
        self.page.bring_to_front()  # a tab behind another draws once a second
        self.page.locator('#canvas[aria-busy="false"]').wait_for()

    def press(self, label, role="button", exact=False):
        self.page.get_by_role(role, name=label, exact=exact).first.click()

    def drag(self, *points, wait=True):
        if wait:
            self.wait_until_idle()
        first, *rest = self.page.evaluate(TO_SCREEN, [[int(x), int(y)] for x, y in points])
        self.page.mouse.move(*first)
        self.page.mouse.down()
        for point in rest:
            self.page.mouse.move(*point, steps=3)
        self.page.mouse.up()

    def click(self, x, y):
        self.drag((x, y))

    def get_value(self, key, table="#results"):
        """A quantity's text in the table of the image, or in "#specimen"."""
        return self.get_text(f'{table} [data-quantity="{key}"] .value')

    def expect_saved(self):
        self.page.locator("#saved", has_text="All saved").wait_for()

    def drop_files(self, files):
        """`files` maps a path, which may have directories, to its content."""
        self.page.locator("#header h1").wait_for()
        self.page.evaluate(DROP_FILES, {name: base64.b64encode(content).decode() for name, content in files.items()})

    def get_text(self, selector):
        self.wait_until_idle()
        return self.page.locator(selector).inner_text()

    def run_report(self):
        """Runs what is chosen on the report page, and returns the text of the report."""
        self.press("Run ")
        with self.page.context.expect_page(timeout=TIMEOUT_MS) as opened:
            self.press("Open report", "link")
        return opened.value.locator("body").inner_text()


@pytest.fixture
def open_tab(browser):
    """Opens an address. The test fails on a script error, or on a request to any other address."""
    context, problems, addresses = browser.new_context(viewport={"width": 1300, "height": 800}), [], []
    context.set_default_timeout(TIMEOUT_MS)
    context.on("weberror", lambda error: problems.append(str(error.error)))
    context.on("console", lambda message: "Content Security" in message.text and problems.append(message.text))
    context.on("request", lambda request: request.url.startswith(("blob:", *addresses)) or problems.append(request.url))

    def open_address(address):
        addresses.append(address.partition("#")[0])
        page = context.new_page()
        page.goto(address)
        return Tab(page)

    yield open_address
    context.close()
    assert problems == []
