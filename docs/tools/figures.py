"""Redraw docs/figures: each script in examples/ gives the picture of its name, and Chromium shows the explorer.

python docs/tools/figures.py [NAME ...]
"""

import functools
import io
import queue
import runpy
import shutil
import sys
import threading
import warnings
from pathlib import Path

from matplotlib import pyplot
from PIL import Image
from playwright.sync_api import sync_playwright

from mercer import explorer

ROOT = Path(__file__).parents[2]
SCREENSHOTS = {  # the lesson of each, and the ringed point that is pointed at
    "explorer": ("gamma", 0),
    "explorer_regression": ("regression", None),
    "explorer_representer": ("representer", 4),
}


def example(name):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    pyplot.savefig(picture := io.BytesIO(), dpi=140)
    pyplot.close("all")
    return picture


@functools.cache
def served():
    """The address of an explorer that runs until this script ends."""
    address = queue.Queue()
    threading.Thread(target=explorer.serve, args=(explorer.lessons(), 0, address.put), daemon=True).start()
    return address.get()


def screenshot(name):
    lesson, ring = SCREENSHOTS[name]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 760}, device_scale_factor=1.25)
        page.goto(f"{served()}#{lesson}")
        for _ in range(3):  # so that the time shown is not that of loading the page
            page.wait_for_selector("#held-out:not(.stale)")
            page.locator("#loss").dispatch_event("change")
        page.wait_for_selector("#held-out:not(.stale)")
        if ring is not None:
            page.locator(".point.on").nth(ring).hover(force=True)
        return io.BytesIO(page.screenshot())


if __name__ == "__main__":
    pyplot.switch_backend("Agg")
    warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")
    for name in sys.argv[1:] or [*(script.stem for script in ROOT.glob("examples/*.py")), *SCREENSHOTS]:
        picture = Image.open(screenshot(name) if name in SCREENSHOTS else example(name)).convert("RGB")
        # A palette makes the files a third of the size.
        small = picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1, dither=Image.Dither.NONE)
        small.save(ROOT / "docs" / "figures" / f"{name}.png", optimize=True)
