"""Gaussian processes against scikit-learn's."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor as Theirs
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, DotProduct, ExpSineSquared, Matern, RationalQuadratic
from sklearn.gaussian_process.kernels import WhiteKernel as White
from sklearn.utils.estimator_checks import check_estimator

from mercer import GaussianProcessRegressor, KernelSearchCV, kernels
from mercer.compute.budget import Budget, Deadline, TooLarge

pytestmark = pytest.mark.filterwarnings("ignore:The optimal value found")

KERNELS = [
    2.0 * RBF([1.0, 2.0, 0.5]) + White(0.1),
    White(0.1, "fixed") + Matern(1.5, nu=0.5) * ConstantKernel(3.0) + White(0.2),
    ConstantKernel(2.0, "fixed") * Matern([1.0, 2.0, 3.0], nu=2.5) + DotProduct(0.5) ** 2 + 1.0,
    RBF([2.0]) * (RationalQuadratic(0.7, 1.3) + White(0.3)) + RBF(0.5, "fixed") ** 0.5,
    ConstantKernel(2.0) * ConstantKernel(0.3) * RBF(2.0) ** 3 * Matern(3.0, nu=1.5) + ExpSineSquared(9.0, 40.0),
]


def sample(n, outputs=1, noise=0.2, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, 3))
    y = np.sin(2 * X[:, :1]) + X[:, 1:2] * np.arange(1, outputs + 1) + noise * random.normal(size=(n, outputs))
    return X, y if outputs > 1 else y[:, 0]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning", "ignore:The fit stalled")
def test_scikit_learns_checks():
    check_estimator(GaussianProcessRegressor())


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_a_given_kernel_gives_scikit_learns_answers(kernel, outputs):
    (X, y), Z = sample(60, outputs), sample(9, seed=1)[0]
    settings = {"alpha": np.linspace(0.01, 0.1, 60), "optimizer": None, "normalize_y": True, "n_targets": outputs}
    ours, theirs = GaussianProcessRegressor(kernel, **settings), Theirs(kernel, **settings)
    for _ in ("the prior", "the posterior"):
        for option in ("return_std", "return_cov"):
            for got, wanted in zip(ours.predict(Z, **{option: True}), theirs.predict(Z, **{option: True}), strict=True):
                assert_allclose(got, wanted, atol=1e-9, strict=True)
        ours.fit(X, y), theirs.fit(X, y)
    for name in ("L_", "alpha_", "y_train_", "log_marginal_likelihood_value_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-8)
    assert_allclose(ours.sample_y(Z, 3), theirs.sample_y(Z, 3), atol=1e-6)
    theta = kernel.theta + 0.1
    (value, gradient), wanted = ours.log_marginal_likelihood(theta, True), theirs.log_marginal_likelihood(theta, True)
    assert_allclose(
        [value, ours.log_marginal_likelihood(theta), *gradient], [wanted[0], wanted[0], *wanted[1]], atol=1e-7
    )


@pytest.mark.parametrize("kernel", KERNELS[:2], ids=str)
def test_on_few_rows_it_learns_what_scikit_learn_does(kernel):
    settings = {"n_restarts_optimizer": 1, "random_state": 0}
    ours, theirs = (kind(kernel, **settings).fit(*sample(60)) for kind in (GaussianProcessRegressor, Theirs))
    assert ours.log_marginal_likelihood() == pytest.approx(theirs.log_marginal_likelihood(), abs=1e-3)
    assert type(ours.kernel_) is type(kernel) and ours.approximate_ == () and ours.status_ == "complete"


def test_by_way_of_samples_it_ends_at_the_maximum_for_all_the_rows():
    X, y = sample(1100)
    ours = GaussianProcessRegressor(KERNELS[0]).fit(X, y)
    value, gradient = Theirs(ours.kernel_, optimizer=None).fit(X, y).log_marginal_likelihood(ours.theta_, True)
    assert ours.log_marginal_likelihood() == pytest.approx(value) and abs(gradient).max() < 0.5
    assert ours.noise_ == pytest.approx(0.04, rel=0.15)


@pytest.mark.parametrize("kernel", [1.0 * RBF(), 1.0 * kernels.Matern(nu=2.5)], ids=str)
def test_many_rows_with_no_noise_are_interpolated(kernel):
    X, Z = (np.random.default_rng(seed).random((n, 2)) for seed, n in enumerate((1050, 50)))
    model = GaussianProcessRegressor(kernel).fit(X, np.sin(4 * X).sum(axis=1))
    assert_allclose(model.predict(Z), np.sin(4 * Z).sum(axis=1), atol=1e-3)


def test_one_of_mercers_kernels_is_learned_with_its_noise():
    (X, y), (Z, new) = sample(200), sample(2000, seed=1)
    ours = GaussianProcessRegressor(1.0 * kernels.Weighted(kernels.Gaussian(0.5))).fit(X, y)
    theirs = Theirs(1.0 * RBF([1.0] * 3) + White(0.1)).fit(X, y)
    assert ours.log_marginal_likelihood() == pytest.approx(theirs.log_marginal_likelihood(), abs=0.02)
    assert ours.kernel_.kernel.weights.argmin() == 2 and ours.noise_ == pytest.approx(
        theirs.kernel_.k2.noise_level, rel=0.02
    )
    low, high = ours.predict_interval(Z, 0.9)
    assert 0.86 < np.mean((low < new) & (new < high)) < 0.94
    assert GaussianProcessRegressor(kernels.Gaussian(), alpha=0.04).fit(X, y).noise_ == 0


def test_the_gradient_under_one_of_mercers_kernels():
    kernel = 2.0 * kernels.PoweredExponential(0.5, 1.97).on([0, 1]) + kernels.Metric(kernels.Laplacian(0.1), rank=1)
    model = GaussianProcessRegressor(kernel, alpha=0.1, optimizer=None).fit(*sample(40))
    value, gradient = model.log_marginal_likelihood(model.theta_, True)
    assert value == pytest.approx(model.log_marginal_likelihood_value_)
    assert_allclose(gradient, approx_fprime(model.theta_, model.log_marginal_likelihood, 1e-7), rtol=1e-4, atol=1e-5)


def test_a_kernel_on_strings():
    words = ["".join(word) for word in np.random.default_rng(0).choice(list("ab"), (60, 9))]
    y = [word.count("ab") for word in words]
    model = GaussianProcessRegressor(1.0 * kernels.Spectrum(2), alpha=1e-6).fit(words[:40], y[:40])
    assert_allclose(model.predict(words[40:], return_std=True)[0], y[40:], atol=1e-3)


@pytest.mark.parametrize("signal", [RBF([0.7, 3.0, 3.0]), Matern(2.0, nu=0.5)], ids=str)
def test_past_the_factor_the_mean_is_exact_and_the_rest_is_close(signal):
    (X, y), Z = sample(1200), sample(30, seed=1)[0]
    exact, large = (
        GaussianProcessRegressor(signal, alpha=0.04, optimizer=None, cache_size=size).fit(X, y) for size in (None, 8)
    )
    assert large.approximate_ == ("variances", "likelihood") and not hasattr(large, "L_")
    (mean, deviations), wanted = large.predict(Z, return_std=True), exact.predict(Z, return_std=True)
    assert_allclose(mean, wanted[0], atol=1e-5)
    assert_allclose(deviations, wanted[1], rtol=0.02)
    assert_allclose(*(each.predict(Z, return_cov=True)[1] for each in (large, exact)), atol=0.01 * wanted[1].max() ** 2)
    assert large.log_marginal_likelihood() == pytest.approx(exact.log_marginal_likelihood(), abs=0.01 * len(y))
    with pytest.raises(TooLarge, match="Set cache_size"):
        large.log_marginal_likelihood(large.theta_, eval_gradient=True)


def test_rows_that_are_too_many_to_learn_from_at_once_are_sampled():
    model = GaussianProcessRegressor(KERNELS[0], cache_size=10).fit(*sample(1300))
    assert "theta" in model.approximate_ and model.noise_ == pytest.approx(0.04, rel=0.2)


def test_a_refit_forgets_the_last_and_a_search_takes_it():
    X, y = sample(50)
    model = GaussianProcessRegressor(RBF(), alpha=0.1, optimizer=None).fit(X, y)
    assert_allclose(-model.predict(X), model.fit(X, -y).predict(X))
    assert KernelSearchCV(model, {"alpha": [0.1, 1e3]}, cv=2).fit(X, y).best_params_ == {"alpha": 0.1}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"kernel": "rbf"}, "one of scikit-learn's kernels or of Mercer's"),
        ({"kernel": kernels.ThinPlate()}, "no covariance"),
        ({"kernel": RBF([1.0, 2.0])}, "2 length scales, but X has 3"),
        ({"kernel": DotProduct(), "alpha": 0.0}, "increasing the 'alpha'"),
        ({"alpha": [1.0, 2.0]}, "same number of entries"),
        ({"alpha": -1}, "0 or more"),
    ],
)
def test_a_mistake_is_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        GaussianProcessRegressor(**settings).fit(*sample(20))


def test_a_leap_to_a_tiny_length_scale_is_not_the_last_word():
    x = np.random.default_rng(0).random((80, 1))
    y = 5 * np.sin(12 * x[:, 0]) + 2 * np.random.default_rng(1).normal(size=80)
    ours, theirs = (kind(alpha=1.0).fit(x, y) for kind in (GaussianProcessRegressor, Theirs))
    assert ours.log_marginal_likelihood() >= theirs.log_marginal_likelihood() - 1e-6
    assert 0.05 < ours.kernel_.k2.length_scale < 0.3


def test_a_fit_with_no_time_for_its_factor_still_predicts():
    X, y = sample(3500)
    with Budget(deadline=Deadline(-1.0)).active(), pytest.warns(UserWarning, match="max_time"):
        model = GaussianProcessRegressor(RBF(), alpha=0.04).fit(X, y)
    assert model.status_ == "max_time" and np.isfinite(model.predict(X[:9])).all()


@pytest.mark.parametrize("kernel", [RBF(), 1.0 * kernels.Gaussian()], ids=repr)
def test_a_kernel_that_is_left_at_another_theta_is_the_one_that_predicts(kernel):
    X, y = sample(30)
    model = GaussianProcessRegressor(kernel, alpha=0.1).fit(X, y)
    model.log_marginal_likelihood(model.theta_ + 1, clone_kernel=False)
    expected = GaussianProcessRegressor(model.kernel_, alpha=0.1, optimizer=None).fit(X, y).predict(X + 0.1)
    assert_allclose(model.predict(X + 0.1), expected)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X + 0.1), expected)
