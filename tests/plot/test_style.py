from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb

from mercer import SVC, plot
from mercer.plot import style

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISION = {
    "normal": np.eye(3),
    "protanopia": [[0.152286, 1.052583, -0.204868], [0.114503, 0.786281, 0.099216], [-0.003882, -0.048116, 1.051998]],
    "deuteranopia": [[0.367322, 0.860646, -0.227968], [0.280085, 0.672501, 0.047413], [-0.01182, 0.04294, 0.968881]],
    "tritanopia": [[1.255528, -0.076749, -0.178779], [-0.078411, 0.930809, 0.147602], [0.004733, 0.691367, 0.3039]],
}
TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def distance(vision, *colours):
    """The CIE76 difference between two colours as they are seen. About 2.3 is just noticeable."""
    rgb = np.array([to_rgb(colour) for colour in colours])
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    x, y, z = np.cbrt((linear @ np.transpose(VISION[vision])).clip(0, 1) @ TO_XYZ.T / TO_XYZ.sum(axis=1)).T
    return np.linalg.norm(np.diff([116 * y, 500 * (x - y), 200 * (y - z)]))


@pytest.mark.parametrize("vision", VISION)
def test_colour_blind_readers_can_tell_the_classes_apart(vision):
    assert distance(vision, *style.COLOURS[:2]) > 50
    assert min(distance(vision, *pair) for pair in combinations(style.COLOURS, 2)) > 15


def test_that_test_would_catch_red_against_green():
    assert distance("deuteranopia", "tab:red", "tab:green") < 15


def test_classes_also_differ_in_shape():
    assert len({(style.colour(k), style.shape(k)) for k in range(42)}) == 42
    assert style.shape(0) != style.shape(1)


@pytest.mark.filterwarnings("error")
def test_long_names_stay_apart_and_their_legend_fits():
    names = np.array([f"Customers who renewed their yearly contract in region number {k}" for k in range(7)])
    X, y = np.random.default_rng(0).normal(size=(70, 2)), names[np.arange(70) % 7]
    X = pd.DataFrame(X, columns=names[:2])
    ax = plot.decision(SVC().fit(X, y), X, y)
    ax.figure.canvas.draw()
    assert [" ".join(label.get_text().split()) for label in ax.get_legend().get_texts()[:7]] == names.tolist()
    assert all(ax.figure.bbox.contains(*corner) for corner in ax.get_legend().get_window_extent().get_points())
    assert not ax.get_legend().get_window_extent().overlaps(ax.xaxis.label.get_window_extent())
    assert len({style.text(name * 3) for name in names}) == 7
