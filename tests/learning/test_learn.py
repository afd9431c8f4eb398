import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from mercer import SVC, KernelRegressor, learn_kernel
from mercer.kernels import (
    Gaussian,
    Laplacian,
    Linear,
    Metric,
    PoweredExponential,
    Sigmoid,
    Spectrum,
    ThinPlate,
    Weighted,
)
from mercer.learning.criteria import CRITERIA, Targets

RANDOM = np.random.default_rng(0)
X, X_test = RANDOM.normal(size=(2, 200, 6))
y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.2 * RANDOM.normal(size=200)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_it_ends_where_scipy_can_go_no_lower(criterion):
    rows, targets = X[:80, :2], Targets(y[:80, None], np.ones(80))

    def value(logs):
        A = Weighted(Gaussian(), np.exp(logs[:2]))(rows) + np.exp(logs[2]) * np.eye(80)
        return CRITERIA[criterion](A, targets).value

    found = learn_kernel(Weighted(Gaussian()), rows, y[:80], criterion, fixed="kernel__gamma", shrinkage=0, n_steps=300)
    end = np.log([*found.kernel.weights, 80 * found.lam])
    assert value(end) == pytest.approx(optimize.minimize(value, end).fun, rel=1e-4) and value(end) < value([0, 0, -2])
    assert found.kernel.kernel.gamma is None and len(found.history) == 300


@pytest.mark.parametrize("inner", [Gaussian(0.1), Laplacian(0.1)], ids=repr)
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_weights_find_the_columns_that_matter(inner, layout):
    kernel = Weighted(inner)
    before, found = clone(kernel), learn_kernel(kernel, layout(X), y, n_steps=60, sample_size=100)
    assert found.kernel.weights[:2].min() > 5 * found.kernel.weights[2:].max() and kernel == before
    truth = np.sin(2 * X_test[:, 0]) + X_test[:, 1]
    assert KernelRegressor(kernel=found.kernel, lam=found.lam).fit(X, y).score(X_test, truth) > 0.93


def test_a_learned_kernel_improves_an_svc():
    labels, truth = (np.where(rows[:, 0] * rows[:, 1] > 0, "same", "other") for rows in (X, X_test))
    kernel = learn_kernel(Weighted(Gaussian("scale")), X, labels, n_steps=50).kernel
    assert SVC(kernel=kernel, C=10).fit(X, labels).score(X_test, truth) > 0.93
    assert SVC(C=10).fit(X, labels).score(X_test, truth) < 0.9


def test_a_metric_of_rank_one_finds_the_direction():
    direction = np.array([2, -1, 1, 0, 0, 0]) / np.sqrt(6)
    found = learn_kernel(Metric(Gaussian(0.2), rank=1), X, np.tanh(X @ direction), shrinkage=0, n_steps=200).kernel
    assert abs(found.matrix[0] @ direction) / np.linalg.norm(found.matrix) > 0.99


def test_the_exponent_follows_the_roughness():
    x = np.sort(X[:, :1], axis=0)
    rough = np.cumsum(np.sqrt(np.diff(x[:, 0], prepend=x[0, 0])) * X[:, 1])
    exponents = [
        learn_kernel(PoweredExponential(), x, f, "likelihood").kernel.exponent for f in (rough, np.sin(x[:, 0]))
    ]
    assert exponents[0] == pytest.approx(1, abs=0.25) and 1.8 < exponents[1] < 2


def test_multiple_kernel_learning_on_strings():
    words = ["".join(letters) for letters in np.random.default_rng(1).choice(list("acgt"), (120, 20))]
    counts = np.array([word.count("a") for word in words]) + 0.3 * X[:120, 0]
    found = learn_kernel(1.0 * Spectrum(1) + 1.0 * Spectrum(4), words, counts, n_steps=40).kernel
    assert found.k1.scale > 50 * found.k2.scale


@pytest.mark.parametrize("name", ["groups", "time"])
def test_what_only_marks_a_group_or_a_period_gets_no_weight(name):
    units = np.arange(200) // 10
    marks, effects = np.random.default_rng(1).normal(size=(2, 20))
    rows, target = np.c_[X[:, 0], marks[units]], X[:, 0] + effects[units] + 0.1 * X[:, 1]
    weights = [
        learn_kernel(Weighted(Laplacian(0.2)), rows, target, n_steps=50, **given).kernel.weights
        for given in ({}, {name: units})
    ]
    assert weights[0][1] > weights[0][0] and weights[1][1] < weights[1][0] / 2


def test_one_seed_repeats_and_rows_of_no_weight_do_not_count():
    options, weights = {"n_steps": 12, "sample_size": 50}, np.arange(200) % 3
    first = learn_kernel(Weighted(Gaussian()), X, np.where(weights, y, 1e6), sample_weight=weights, **options)
    kept = weights > 0
    second = learn_kernel(Weighted(Gaussian()), X[kept], y[kept], sample_weight=4 * weights[kept], **options)
    assert first.kernel == second.kernel and first.lam == second.lam


def test_lambda_can_be_held_and_a_constant_target_does_no_harm():
    found = learn_kernel(Weighted(Linear()), X, np.ones(200), lam=0.01, fixed=["lam"], n_steps=5)
    assert found.lam == 0.01 and np.isfinite(found.kernel.weights).all()


def test_out_of_time_it_gives_the_kernel_so_far():
    with pytest.warns(ConvergenceWarning, match="max_time"):
        found = learn_kernel(Gaussian(), X, y, n_steps=10**7, max_time=0.05)
    assert found.lam > 0 and found.kernel.gamma > 0


def test_it_shows_progress(capsys):
    learn_kernel(Gaussian(), X, y, n_steps=3, verbose=True)
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("kernel", "options", "message"),
    [
        ("rbf", {}, "'kernel' parameter of learn_kernel"),
        (Gaussian(), {"criterion": "gcv"}, "'loo' or 'likelihood'"),
        (Gaussian(), {"fixed": ["width"]}, r"can be learned is \['gamma', 'lam'\]"),
        (Gaussian(), {"criterion": "likelihood", "groups": np.arange(200) % 9}, "cannot follow groups"),
        (Gaussian(), {"sample_weight": np.arange(200) < 2}, "needs 3 rows"),
        (ThinPlate(), {}, "needs a null space"),
        (2.0 * Sigmoid(), {}, "not non-negative definite"),
    ],
)
def test_mistakes_are_named(kernel, options, message):
    with pytest.raises(ValueError, match=message):
        learn_kernel(kernel, X, y, **options)
