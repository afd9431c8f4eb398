import numpy as np
import pytest
from scipy import sparse, special
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import kernels as gp
from sklearn.metrics import pairwise

from mercer import SVC
from mercer.kernels import ChiSquared, Gaussian, Laplacian, Matern

X = np.random.default_rng(0).uniform(size=(600, 5))  # large enough for the tiles


def test_agrees_with_scikit_learn():
    np.testing.assert_allclose(Laplacian(0.7)(X), pairwise.laplacian_kernel(X, gamma=0.7), rtol=1e-13)
    np.testing.assert_allclose(ChiSquared(0.7)(X), pairwise.chi2_kernel(X, gamma=0.7), rtol=1e-13)


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5, np.inf])
@pytest.mark.parametrize("offset", [0, 1e7])
def test_matern_is_accurate_on_far_apart_clusters_of_near_duplicates(nu, offset):
    points = np.r_[X[:300], X[:300] + 1e-7] + offset * (X[:, :1] > 0.5)
    np.testing.assert_allclose(Matern(0.5, nu)(points), gp.Matern(0.5, nu=nu)(points), atol=1e-13)


@pytest.mark.parametrize("nu", [0.01, 0.3, 0.8, 1, 1.01, 2, 3.7, 12])
def test_matern_at_any_nu_matches_the_bessel_function(nu):
    s = np.r_[np.geomspace(1e-15, 1e5, 20_000), np.geomspace(1e-140, 1e-15, 500) if nu < 1 else []]
    expected = 2 ** (1 - nu) / special.gamma(nu) * s**nu * special.kv(nu, s)
    np.testing.assert_allclose(Matern(np.sqrt(2 * nu), nu).profile(s), expected, rtol=0, atol=2e-13)
    assert Matern(nu=nu).profile(np.array([0, np.inf])).tolist() == [1, 0]


def test_a_large_nu_nears_the_gaussian_where_bessel_functions_overflow():
    points = np.r_[0, 1e-200, np.geomspace(1e-9, 1e12, 150)][:, None]
    K = Matern(nu=1000)(points[:1], points)
    np.testing.assert_allclose(K, np.exp(-(cdist(points[:1], points) ** 2) / 2), atol=3e-4)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (Gaussian(gamma=1, sigma=1), "two spellings"),
        (Matern([1, 2]), "2 length scales, but X has 5"),
        (Matern([1, 1, 0, 1, 1]), "length_scale"),
        (Matern(nu=0), "nu"),
        (Laplacian(-1), "gamma"),
    ],
)
def test_bad_parameters(kernel, message):
    with pytest.raises(ValueError, match=message):
        kernel(X)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", [ChiSquared(), Gaussian() + ChiSquared().on([0])], ids=repr)
def test_chi_squared_refuses_negative_values(kernel, form):
    model = SVC(kernel=kernel).fit(form(X[:30]), X[:30, 0] > 0.5)
    for attempt in (lambda: model.predict(form(-X)), lambda: model.fit(form(-X), X[:, 0] > 0.5)):
        with pytest.raises(ValueError, match="Negative values"):
            attempt()
