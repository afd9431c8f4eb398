import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from mercer.explorer import lessons

expect.set_options(timeout=60_000)  # a first fit may have to compile


@pytest.fixture(scope="session")
def hostile():
    """A class's label, which must stay text."""
    return "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="session")
def address(tmp_path_factory, hostile):
    """`mercer explore` in a process of its own, on a file with an ID, three classes, long names and a missing cell."""
    file, long = tmp_path_factory.mktemp("explorer") / "a&amp;b.csv", "Length of the longest petal in full flower in "
    labels = hostile, f"{long}spring", f"{long}summer"
    rows = [
        f"{k},{100 + k % 3 + k / 40},{k % 3 * 2 + k * 7 % 5 / 4},{k * 7 % 11 or ''},{labels[k % 3]}" for k in range(30)
    ]
    file.write_text("\n".join([f"n,<i>x</i>,{long}mm,{long}cm,label", *rows]))
    command = [sys.executable, "-m", "mercer", "explore", str(file), "--target", "label", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/\w+/", server.stdout.readline())[0]
        finally:
            server.terminate()


@pytest.fixture(scope="session")
def lesson():
    """A lesson's setting, with some changes."""
    settings = {scene.name: scene.setting for scene in lessons()}
    return lambda name, **changes: settings[name].model_copy(update=changes)


class Tab:
    """The explorer in one tab. It passes on to Playwright's page whatever it does not define."""

    def __init__(self, page):
        self.page, self.points = page, page.locator(".point")

    def __getattr__(self, name):
        return getattr(self.page, name)

    def show(self, link):
        self.goto(f"#{link}")
        expect(self.locator("nav [aria-current=true]")).to_have_attribute("href", f"#{link.partition('?')[0]}")
        return self.settled()

    def settled(self):
        """The objective and the drawing of the fit, once they are up to date."""
        expect(self.locator("body")).to_have_attribute("aria-busy", "false")
        return self.inner_text("#objective"), self.inner_html("#fit")

    def says(self, text):
        expect(self.locator("#message")).to_contain_text(text)

    def value(self, slider):
        return self.inner_text(f"output[for={slider}-slider]")

    def pixel(self, x, y):
        """Where a place in a lesson's window is on the screen."""
        box = self.evaluate("document.querySelector('#plane .paper').getBoundingClientRect().toJSON()")
        return box["x"] + (x + 2) / 4 * box["width"], box["y"] + (1.5 - y) / 3 * box["height"]

    def centre(self, point):
        box = point.locator(".ring").bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def places(self):
        """Where each point is drawn, within the plane."""
        return self.points.evaluate_all("(points) => points.map((point) => point.getAttribute('transform'))")

    def drag(self, start, end):
        self.mouse.move(*start)
        self.mouse.down()
        self.mouse.move(*end, steps=3)
        self.mouse.up()

    def hold(self, question):
        """Keep the page's requests of one kind from the server, so that it waits for their answers."""
        self.route(f"**/api/*/{question}", lambda _: None)


@pytest.fixture
def open_tab(browser, address):
    """It opens tabs of one browser, which must log no error and load nothing from elsewhere."""
    contexts, faults = [], []

    def open_tab(width=1280, height=800, **options):
        if not contexts or options:
            clipboard = ["clipboard-read", "clipboard-write"]
            contexts.append(browser.new_context(base_url=address, permissions=clipboard, **options))
        page = contexts[-1].new_page()
        page.set_viewport_size({"width": width, "height": height})
        page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
        return Tab(page)

    yield open_tab
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def tab(open_tab):
    return open_tab()
