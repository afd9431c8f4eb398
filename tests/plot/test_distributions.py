import numpy as np
import pytest
from artists import artists, legend
from sklearn.datasets import load_digits, make_moons

from mercer import SVC, SVR, kernels, plot


def bars(ax, gid):
    top, edges, bottom = artists(ax, gid)[0].get_data()
    return top - bottom, edges


def test_bars_count_each_classs_margins():
    X, y = make_moons(120, noise=0.25, random_state=0)
    model = SVC(C=5).fit(X, y)
    ax, margins = plot.margins(model, X, y), model.margins(X, y).round(9)
    for k in (0, 1):
        heights, edges = bars(ax, f"class-{k}")
        np.testing.assert_array_equal(heights, np.histogram(margins[y == k], edges)[0])
    assert f"{1 - model.score(X, y):.1%} below 0" in legend(ax)


def test_many_classes_are_counted_together():
    X, y = (part[:200] for part in load_digits(return_X_y=True))
    assert bars(plot.margins(SVC().fit(X, y), X, y), "class-0")[0].sum() == 200


def test_points_of_any_sort():
    words, y = ["tataat", "ggcgcc", "ttataa", "gcgcgg"], [1, 0, 1, 0]
    ax = plot.margins(SVC(kernel=kernels.Spectrum(2), C=np.inf).fit(words, y), words, y)
    assert "0.0% below 1" in legend(ax)


def test_a_regression_has_no_margins():
    with pytest.raises(ValueError, match="Only a classifier"):
        plot.margins(SVR().fit([[0], [1]], [0, 1]), [[0], [1]], [0, 1])
