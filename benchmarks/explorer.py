"""How long the explorer takes to refit and redraw, in headless Chromium, while a point is dragged.

    python benchmarks/explorer.py [--points 200]

Each time runs from the page's request to the painted frame. It needs the `test` extra, and Chromium on PATH.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright
from sklearn.datasets import make_moons

TARGET_MS = 50
MOVES = 30
CASES = [
    *((kernel, "hinge") for kernel in ("gaussian", "linear", "polynomial", "laplacian")),
    *(("gaussian", loss) for loss in ("squared_hinge", "logistic", "squared", "ramp")),
]


def drag_times(page):
    times, box = [], page.locator(".point").last.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.mouse.down()
    for angle in np.linspace(0, 2 * np.pi, MOVES + 2, endpoint=False):  # a circle that crosses the boundary
        page.evaluate(
            "void (window.painted = new Promise((done) => new PerformanceObserver((list, observer) => {"
            "observer.disconnect(); done(list.getEntries().at(-1).duration); }).observe({type: 'measure'})))"
        )
        page.mouse.move(500 + 90 * np.cos(angle), 420 + 90 * np.sin(angle))
        times.append(page.evaluate("window.painted"))
    page.mouse.up()
    return times[2:]


def measure(address):
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.goto(address)
        print("| Kernel | Loss | Median, ms | 95th percentile, ms |\n|---|---|--:|--:|")
        for kernel, loss in CASES:
            page.select_option("#kernel", kernel)
            page.select_option("#loss", loss)
            page.wait_for_selector("body[aria-busy=false]")
            page.wait_for_timeout(200)  # until that fit is painted
            median, tail = np.percentile(drag_times(page), [50, 95])
            print(f"| {kernel} | {loss} | {median:.0f} | {tail:.0f} |", flush=True)
            yield median


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--points", type=int, default=200)
    X, y = make_moons(parser.parse_args().points, noise=0.25, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "moons.csv"
        np.savetxt(file, np.c_[X, y], "%.4f", ",", header="a,b,label", comments="")
        command = [sys.executable, "-m", "mercer", "explore", str(file), "--no-browser"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                slowest = max(measure(re.search(r"http\S+", server.stdout.readline())[0]))
            finally:
                server.terminate()
    print(f"\nThe slowest median is {slowest:.0f} ms; the target for 200 points is {TARGET_MS} ms.")


if __name__ == "__main__":
    main()
