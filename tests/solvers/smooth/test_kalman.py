"""Splines of one variable in O(n), against SciPy and against the same kernel by its dense route."""

import numpy as np
import pytest
from scipy.interpolate import make_smoothing_spline

from mercer import KernelRegressor, KernelSearchCV, kernels

SPREADS = {
    "even": lambda x: x,
    "repeated": lambda x: x.round(1),
    "close": lambda x: np.r_[x[::2], x[::2] * (1 + 1e-12)],
    "uneven": lambda x: np.exp(8 * x),
}


def curve(spread, n=450):
    random = np.random.default_rng(0)
    x = SPREADS[spread](random.uniform(0, 1, n))
    return x[:, None], np.sin(6 * x / x.max()) + random.normal(size=n) / 3, random.integers(0, 4, n).astype(float)


def models(x, **settings):
    """A sum of two halves is the same kernel, which the O(n) route does not know."""
    half = 0.5 * kernels.CubicSpline()
    assert half.resolve(x).training_gram(x, 1e9).line and not (half + half).resolve(x).training_gram(x, 1e9).line
    lam = 1e-5 * np.ptp(x) ** 3
    return [
        KernelRegressor(kernel=kernel, **{"lam": lam, "tol": 1e-7} | settings)
        for kernel in (kernels.CubicSpline(), half + half)
    ]


def test_it_is_scipys_spline_at_a_size_that_no_dense_method_could_take():
    x = np.linspace(0, 10, 60_000)
    y, lam = np.sin(x) + np.random.default_rng(0).normal(size=len(x)), 1e-7
    model = KernelRegressor(kernel=kernels.CubicSpline(), lam=lam, max_time=20).fit(x[:, None], y)
    assert model.certificate_.status == "optimal"
    between = x[:-1] + 1e-5
    assert model.predict(between[:, None]) == pytest.approx(
        make_smoothing_spline(x, y, lam=len(x) * lam)(between), abs=1e-5
    )


@pytest.mark.parametrize("loss", ["squared", "huber"])
@pytest.mark.parametrize("spread", SPREADS)
def test_it_agrees_with_the_dense_route_inside_and_beyond_the_rows(spread, loss):
    x, y, weights = curve(spread)
    quick, dense = (model.fit(x, y, weights) for model in models(x, loss=loss))
    grid = np.linspace(-0.5, 1.5, 301)[:, None] * x.max()
    assert quick.certificate_.status == "optimal"
    assert quick.predict(grid) == pytest.approx(dense.predict(grid), abs=1e-7)


@pytest.mark.parametrize("spread", SPREADS)
def test_so_do_its_degrees_of_freedom_and_standard_errors(spread):
    x, y, weights = curve(spread)
    quick, dense = (model.fit(x, y, weights) for model in models(x))
    grid = np.linspace(-0.5, 1.5, 41)[:, None] * x.max()
    assert quick.df_ == pytest.approx(dense.df_, rel=1e-7)
    assert quick.predict(grid, return_std=True)[1] == pytest.approx(dense.predict(grid, return_std=True)[1], rel=1e-5)


@pytest.mark.parametrize("criterion", ["gcv", "loo", "cv"])
@pytest.mark.parametrize("spread", ["repeated", "uneven"])
def test_so_do_the_criteria(spread, criterion):
    x, y, _ = curve(spread)
    grid = {"lam": np.logspace(-7, -1, 4) * np.ptp(x) ** 3}
    quick, dense = (KernelSearchCV(model, grid, criterion=criterion).fit(x, y) for model in models(x))
    assert quick.cv_results_["mean_test_score"] == pytest.approx(dense.cv_results_["mean_test_score"], rel=1e-5)
