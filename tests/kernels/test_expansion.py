import pickle

import numpy as np
import pytest
from scipy import sparse

from mercer import SVC, KernelRegressor
from mercer.kernels import Expansion, Gaussian, Linear, Polynomial, Spectrum, ThinPlate

rng = np.random.default_rng(0)
X, Z, W = rng.normal(size=(3, 20, 3))
a, b = rng.normal(size=(2, 20))


@pytest.mark.parametrize("kernel", [Gaussian(0.5), Linear(), Linear() + Gaussian()], ids=repr)
def test_is_an_inner_product_space(kernel):
    f, g = Expansion(kernel, X, a, 1.5), Expansion(kernel, sparse.csr_array(Z), b, -4)
    np.testing.assert_allclose((np.float64(2) * f - g / 4)(W), 2 * f(W) - g(W) / 4)
    np.testing.assert_allclose([f.inner(g), g.inner(f)], a @ kernel(X, Z) @ b)
    assert (f + g).norm() ** 2 + (f - g).norm() ** 2 == pytest.approx(2 * f.norm() ** 2 + 2 * g.norm() ** 2)
    assert (f - f).norm() < 1e-6
    assert (abs(f(W) - 1.5) <= f.norm() * np.sqrt(kernel.diag(W))).all()


def test_the_norm_is_that_of_the_weights_in_feature_space():
    kernel = Polynomial(3)
    assert Expansion(kernel, X, a).norm() == pytest.approx(np.linalg.norm(a @ kernel.feature_map(X)))


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
def test_several_outputs(form):
    both, parts = Expansion(Gaussian(), X, form(np.c_[a, b]), [1, 2]), [Expansion(Gaussian(), X, c) for c in (a, b)]
    np.testing.assert_allclose(both(W), np.transpose([part(W) for part in parts]) + np.array([1, 2]))
    np.testing.assert_allclose(both.norm(), [part.norm() for part in parts])
    np.testing.assert_allclose(Gaussian().section(W[0]).inner(both), both(W[:1])[0] - [1, 2])


def test_batch_size_and_threads_do_not_change_values():
    f, many = Expansion(Gaussian(), X, a), np.random.default_rng(1).normal(size=(20_000, 3))
    np.testing.assert_allclose(f(many)[:5], f(many[:5]), atol=1e-14)
    np.testing.assert_array_equal(f(many, n_jobs=1), pickle.loads(pickle.dumps(f))(many, n_jobs=2))


def test_no_centres_leave_the_intercept():
    f = Expansion(Gaussian(), X[:0], [], 3.0)
    np.testing.assert_array_equal(f(W), 3.0)
    assert f.norm() == 0


def test_functions_of_strings():
    f = Spectrum(2).section("abab") - 2 * Spectrum(2).section("ba")
    np.testing.assert_array_equal(f(["ab", "ba", "zz"]), [2, -1, 0])
    assert f.norm() == pytest.approx(np.sqrt(5))


def test_a_fitted_function_reproduces_its_decisions():
    model = SVC().fit(X, a > 0)
    values = [model.kernel_.section(w).inner(model.function_) + model.intercept_[0] for w in W]
    np.testing.assert_allclose(values, model.decision_function(W))


def test_misuse():
    with pytest.raises(ValueError, match="different spaces"):
        Expansion(Gaussian(1), X, a).inner(Expansion(Gaussian(2), X, a))
    with pytest.raises(ValueError, match="20 centres"):
        Expansion(Gaussian(), X, a[:5])
    with pytest.raises(ValueError, match="2 features"):
        Expansion(Gaussian(), X, a)(W[:, :2])


@pytest.mark.parametrize("kernel", [Gaussian(0.5), Linear(), ThinPlate()], ids=repr)
@pytest.mark.parametrize("outputs", [(), (2,)])
def test_a_split_proves_the_representer_theorem(kernel, outputs):
    random = np.random.default_rng(0)
    rows, anywhere = random.normal(size=(2, 20, 4))
    f = KernelRegressor(kernel=kernel, lam=1e-3).fit(rows, random.normal(size=(20, *outputs))).function_
    points = np.repeat(random.normal(size=(3 if kernel == Linear() else 8, 4)), 2, axis=0)
    inside, rest = f.split(points)
    np.testing.assert_array_equal(inside.centers, points)
    np.testing.assert_allclose(rest(points), 0, atol=1e-9)
    np.testing.assert_allclose(inside(anywhere) + rest(anywhere), f(anywhere), atol=1e-9)
    np.testing.assert_allclose(inside.inner(rest), 0, atol=1e-8)
    np.testing.assert_allclose(inside.norm() ** 2 + rest.norm() ** 2, f.norm() ** 2)
    assert np.all(rest.norm() > 1e-3)
    np.testing.assert_allclose(f.split(rows)[1](anywhere), 0, atol=1e-7)


def test_a_function_of_strings_splits_too():
    inside, rest = Spectrum(2).section("abcd").split(["ab", "xy"])
    np.testing.assert_allclose([*inside.coef, rest.norm() ** 2, inside("ab")], [1, 0, 2, 1], atol=1e-12)
