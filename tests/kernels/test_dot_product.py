import math

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from mercer import SVC
from mercer.kernels import Linear, Polynomial, Sigmoid, Tanimoto

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 3))


def test_the_quadratic_map_of_the_plane():
    root = math.sqrt(2)
    np.testing.assert_allclose(Polynomial(2, 1, 0).feature_map([[3, 5]]), [[9, 15 * root, 25]])
    np.testing.assert_allclose(Polynomial(2, 1, 1).feature_map([[3, 5]]), [[1, 3 * root, 5 * root, 9, 15 * root, 25]])


@pytest.mark.parametrize("degree", [0, 1, 2, 5])
@pytest.mark.parametrize(("gamma", "coef0"), [(1, 0), (0.3, 2), ("scale", 1)])
def test_polynomial_is_linear_on_its_feature_map(degree, gamma, coef0):
    kernel = Polynomial(degree, gamma, coef0)
    features, K = kernel.feature_map(sparse.csr_array(X)), kernel(X)
    assert features.shape[1] == math.comb(2 + bool(coef0) + degree, degree)
    np.testing.assert_allclose(Linear()(features), K, atol=1e-13 * K.max())


def test_the_two_give_one_machine():
    kernel, y = Polynomial(2), X[:, 0] * X[:, 1] > 0.1
    lifted = kernel.feature_map(X)
    np.testing.assert_allclose(
        SVC(kernel=kernel).fit(X, y).decision_function(X),
        SVC(kernel="linear").fit(lifted, y).decision_function(lifted),
        atol=1e-8,
    )


@pytest.mark.parametrize(
    ("kernel", "message"),
    [(Polynomial(5), "would not fit"), (Polynomial(5000), "about 1e"), (Polynomial(2, coef0=-1), "indefinite")],
)
def test_impossible_maps_are_refused(kernel, message):
    with pytest.raises(ValueError, match=message):
        kernel.feature_map(np.ones((10, 784)))


@pytest.mark.parametrize("form", [np.asarray, lambda bits: bits.astype(np.uint8), sparse.csr_array])
def test_tanimoto_is_jaccard_on_fingerprints(form):
    bits = np.random.default_rng(0).random((600, 1024)) < np.linspace(0.01, 0.6, 600)[:, None]  # counts past 255
    np.testing.assert_allclose(Tanimoto()(form(bits))[::50], 1 - cdist(bits[::50], bits, "jaccard"), atol=1e-14)


def test_a_fit_on_an_indefinite_kernel_ends_with_a_warning():
    with pytest.warns(UserWarning, match="only local"):
        model = SVC(kernel=Sigmoid(2, -1), C=10).fit(X, X[:, 0] * X[:, 1] > 0)
    assert model.certificate_.status == "stationary"
