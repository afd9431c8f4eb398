import matplotlib
import pytest
from matplotlib import pyplot


@pytest.fixture(autouse=True)
def _no_windows():
    matplotlib.use("Agg")
    yield
    pyplot.close("all")
