import numpy as np
import pytest
from artists import artists, legend, places, rows
from matplotlib import pyplot
from sklearn.datasets import load_iris, make_moons

from mercer import SVC, KernelRegressor, kernels, losses, plot


def curves(ax):
    return {line.get_label(): line.get_data() for line in ax.get_lines()}


def test_the_usual_losses_stand_side_by_side():
    by_margin, by_residual = map(curves, plot.losses())
    m, r = by_margin["Hinge"][0], by_residual["Squared"][0]
    np.testing.assert_allclose(by_margin["Hinge"][1], np.maximum(1 - m, 0))
    np.testing.assert_allclose(by_margin["Logistic"][1], np.log1p(np.exp(-m)))
    np.testing.assert_allclose(by_margin["Squared"][1], (1 - m) ** 2)
    np.testing.assert_allclose(by_residual["Pinball(tau=0.9)"][1], np.maximum(0.9 * r, -0.1 * r))
    assert "0-1" in by_margin and "Hinge" not in by_residual


def test_chosen_losses_get_the_panels_and_the_range_that_they_need():
    (ax,) = plot.losses([losses.Huber(20), "pinball"])
    assert legend(ax) == ["Huber(delta=20)", "Pinball"] and ax.get_xlim()[1] > 20
    ax = pyplot.subplots()[1]
    ax.set_xlim(-1, 7)
    assert curves(plot.losses("hinge", ax=ax)[0])["Hinge"][0][[0, -1]].tolist() == [-1, 7]


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        (["poisson"], "Leave it out"),
        ([losses.Softmax()], "Leave it out"),
        (["hige"], "must be one of"),
        ([losses.Huber], "such as losses.Huber"),
        ([losses.Huber(-1)], "'delta' parameter"),
        ([], "no losses"),
    ],
)
def test_losses_that_cannot_be_drawn_are_refused(chosen, message):
    with pytest.raises((TypeError, ValueError), match=message):
        plot.losses(chosen)


@pytest.mark.parametrize("kernel", [kernels.Gaussian(2.0), kernels.CubicSpline()], ids=repr)
def test_the_bumps_and_the_null_part_sum_to_the_curve(kernel):
    x = np.linspace(0, 5, 12)[:, None]
    f = KernelRegressor(kernel=kernel, lam=1e-3).fit(x, 3 + np.sin(2 * x[:, 0])).function_
    ax = plot.expansion(f)
    grid, values = artists(ax, "function")[0].get_data()
    np.testing.assert_allclose(values, f(grid[:, None]))
    bumps = [bump.get_paths()[0].vertices[1 : len(grid) + 1, 1] for bump in artists(ax, "bump")]
    assert len(bumps) == 12
    np.testing.assert_allclose(sum(bumps) + artists(ax, "null-part")[0].get_ydata(), values, atol=1e-9)


def test_in_the_plane_the_centres_show_their_signs():
    X, y = make_moons(60, noise=0.2, random_state=0)
    model = SVC().fit(X, y)
    ax = plot.expansion(model.function_, X)
    assert places(ax, "positive") == rows(model.support_vectors_[y[model.support_] == 1])
    assert places(ax, "negative") == rows(model.support_vectors_[y[model.support_] == 0])


def test_one_centre_many_centres_and_none():
    assert artists(plot.expansion(kernels.Gaussian().section(1.0)), "function")[0].get_ydata().min() < 1e-3
    many = kernels.Expansion(kernels.Gaussian(), np.arange(150.0)[:, None], np.ones(150))
    assert "the 100 largest of 150 bumps" in legend(plot.expansion(many))
    flat = kernels.Expansion(kernels.Gaussian(), np.zeros((0, 1)), np.zeros(0), 2.0)
    assert set(artists(plot.expansion(flat, [[0], [1]]), "function")[0].get_ydata()) == {2.0}


def test_one_of_several_outputs_is_drawn():
    model = SVC().fit(*load_iris(return_X_y=True))
    with pytest.raises(ValueError, match=r"f.outputs\(\[0\]\)"):
        plot.expansion(model.function_)
    assert artists(plot.expansion(model.function_.outputs([0])), "function")
    with pytest.raises(TypeError, match="function_"):
        plot.expansion(model)
