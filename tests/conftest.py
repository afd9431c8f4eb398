import os
import shutil
from pathlib import Path

import pytest

# The tests run side by side, and the idle threads of one process's BLAS would spin against the others.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # no test may reach the network


def pytest_configure():
    """The tests are of compiled code, whatever the cache holds. Those of a first use start their own processes."""
    from mercer.compute.first_use import compile_from_now_on

    compile_from_now_on()


def pytest_collection_modifyitems(items):
    """A fit that stops short, or a numerical warning, fails any test that does not expect it."""
    for item in (item for item in items if item.path.is_relative_to(Path(__file__).parent)):
        for rule in ("error::sklearn.exceptions.ConvergenceWarning", "error::RuntimeWarning:mercer.*"):
            item.add_marker(pytest.mark.filterwarnings(rule), append=False)


@pytest.fixture(scope="module")
def browser():
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("needs Chromium on PATH, or its path in CHROMIUM")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
