import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_circles
from sklearn.model_selection import GridSearchCV, cross_val_score

from mercer import SVC, kernels
from mercer.compute import tiles
from mercer.kernels import CubicSpline, Gaussian, Linear, Polynomial, Sigmoid, ThinPlate

X = np.random.default_rng(0).normal(size=(30, 3))


@pytest.mark.parametrize(
    "text",
    [
        "Gaussian(sigma=2).on([0, 1]) + 0.5 * Polynomial(degree=2)",
        "(Linear() + Gaussian()) * Linear().on('age')",
        "2 * (Linear() * Gaussian()) + (Linear() + Linear())",
        "((3 * Linear()) ** 2).normalized()",
    ],
)
def test_repr_is_how_it_was_written(text):
    assert repr(eval(text, dict(vars(kernels)))) == text


def test_operators():
    K = Linear()(X)
    for kernel in [np.float64(2) * Linear(), Linear() * 2, sum([Linear(), Linear()])]:
        np.testing.assert_allclose(kernel(X), 2 * K)
    np.testing.assert_array_equal((Linear() ** 0)(X), np.ones_like(K))
    np.testing.assert_array_equal((0 * Linear())(X), np.zeros_like(K))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: -1 * Linear(), "0 or more"),
        (lambda: np.nan * Linear(), "finite"),
        (lambda: Linear() ** 0.5, "an integer"),
        (lambda: Linear() ** -1, "an integer"),
        (lambda: ThinPlate() * Gaussian(), "null space"),
        (lambda: Gaussian() * (Linear() + 2 * CubicSpline().on(0)), "null space"),
        (lambda: ThinPlate(1) ** 2, "null space"),
        (lambda: ThinPlate().normalized(), "null space"),
        (lambda: (Linear() * Linear()).set_params(k2=ThinPlate())(X), "null space"),
        (lambda: (2 * Linear()).set_params(scale=-2)(X), "0 or more"),
        (lambda: SVC(kernel=kernels.Sum(Linear(), "rbf")).fit(X, X[:, 0] > 0), "must be a Kernel"),
        (lambda: Sigmoid(coef0=-100).normalized()(X), "cannot be normalised"),
    ],
)
def test_invalid_combinations_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_kernels_cannot_be_subtracted():
    with pytest.raises(TypeError):
        Linear() - Gaussian()


def test_declarations_follow_the_parts():
    assert (Gaussian() * Linear()).null_space_degree == -1
    assert (Gaussian() + 2 * ThinPlate(3) + CubicSpline().on(0)).null_space_degree == 2
    assert (Gaussian() + ThinPlate()).definite
    assert not (Gaussian() + Sigmoid()).definite
    np.testing.assert_array_equal((CubicSpline().on(2) + Gaussian()).null_space_inputs(X), X[:, [2]])


def test_each_part_resolves_on_its_own_columns():
    kernel = Gaussian("scale").on([0]) + Gaussian("scale").on([1, 2])
    fitted = SVC(kernel=kernel).fit(X, X[:, 0] > 0).kernel_
    assert fitted.k1.kernel.gamma == pytest.approx(1 / X[:, 0].var())
    assert fitted.k2.kernel.gamma == pytest.approx(1 / (2 * X[:, 1:].var()))
    assert kernel.k1.kernel.gamma == "scale"


def test_a_grid_search_reaches_nested_parameters():
    X, y = make_circles(90, noise=0.1, factor=0.5, random_state=0)
    model = SVC(kernel=Linear() + 2 * Gaussian().on([0, 1]))
    grid = {"kernel__k2__kernel__kernel__gamma": [1e-3, 2.0], "kernel__k2__scale": [0.01, 3.0]}
    results = GridSearchCV(model, grid, cv=3).fit(X, y).cv_results_
    for params, score in zip(results["params"], results["mean_test_score"], strict=True):
        gamma, scale = params.values()
        assert score == cross_val_score(SVC(kernel=Linear() + scale * Gaussian(gamma)), X, y, cv=3).mean()
    assert np.ptp(results["mean_test_score"]) > 0.3
    assert model.kernel == clone(model).kernel == Linear() + 2 * Gaussian().on([0, 1])


def test_a_sum_of_fused_kernels_never_writes_a_block(monkeypatch):
    gram = (Gaussian().on([0]) + 0.5 * Polynomial().normalized()).evaluator(X)
    monkeypatch.delattr(tiles, "block")
    rows = np.arange(len(X))
    values = gram.product(rows, rows, X[:, 0])
    assert gram.fused
    np.testing.assert_allclose(values, gram.to_array() @ X[:, 0])
    assert not (Gaussian() + kernels.BlackBox(np.dot)).evaluator(X).fused


@pytest.mark.parametrize("scale", [1e-50, 1e50])
def test_a_scale_beyond_float32_gives_the_same_fit(scale):
    X, y = make_circles(600, noise=0.2, factor=0.5, random_state=0)
    scaled = SVC(kernel=scale * Gaussian(), C=1 / scale, tol=1e-8).fit(X, y)
    plain = SVC(kernel=Gaussian(), tol=1e-8).fit(X, y)
    np.testing.assert_allclose(scaled.decision_function(X), plain.decision_function(X), atol=1e-6)


def test_a_few_predictions_run_no_compiled_code(monkeypatch):
    from mercer.gram import fused, spline

    kernel = Gaussian() * kernels.Matern(nu=1) + CubicSpline().on(0) + kernels.FeatureMap(np.sin).normalized() ** 2
    f = kernels.Expansion(kernel, X, X[:, 0])
    expected = kernel(X) @ X[:, 0]
    for module, name in [(tiles, "_sweep"), (fused, "lay_out"), (spline, "_cubic_block")]:
        monkeypatch.delattr(module, name)
    np.testing.assert_allclose(f(X), expected)
