"""Kernel principal components against scikit-learn's dense decomposition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.decomposition import KernelPCA as Theirs
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import check_estimator

from mercer import KernelPCA, kernels
from mercer.compute.budget import TooLarge

X, Z = np.split(np.random.default_rng(0).normal(size=(720, 5)) * [3, 2, 1.5, 1, 0.5], [700])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks():
    check_estimator(KernelPCA())


@pytest.mark.parametrize("solver", ["auto", "dense"])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "cosine", "sigmoid"])
def test_it_gives_scikit_learns_components(kernel, solver):
    settings = {"kernel": kernel, "gamma": 0.02, "fit_inverse_transform": kernel != "sigmoid", "alpha": 0.1}
    ours, theirs = KernelPCA(4, eigen_solver=solver, **settings), Theirs(4, eigen_solver="dense", **settings)
    assert_allclose(ours.fit_transform(X), theirs.fit_transform(X), atol=1e-8)
    assert_allclose(components := ours.transform(Z), theirs.transform(Z), atol=1e-8)
    assert_allclose(ours.eigenvalues_, theirs.eigenvalues_, rtol=1e-11)
    assert ours.status_ == "complete" and (ours.n_iter_ > 1) == (solver == "auto")
    if ours.fit_inverse_transform:
        assert_allclose(ours.inverse_transform(components), theirs.inverse_transform(components), atol=1e-5)


@pytest.mark.parametrize(
    "kernel",
    [kernels.Gaussian(3.0), kernels.Laplacian(0.1) + 5, kernels.Matern(2.0, nu=0.7), kernels.ThinPlate(1)],
    ids=repr,
)
def test_any_kernel_gives_the_eigenpairs_of_its_centred_gram(kernel):
    model, K = KernelPCA(6, kernel=kernel).fit(X), kernel(X)
    K = K - K.mean(axis=0) - K.mean(axis=1)[:, None] + K.mean()
    assert_allclose(model.eigenvalues_, np.linalg.eigvalsh(K)[::-1][:6], rtol=1e-10)
    assert_allclose(model.transform(X), model.eigenvectors_ * np.sqrt(model.eigenvalues_), atol=1e-8)


def test_the_reported_residual_is_true_at_a_loose_tolerance():
    model, K = KernelPCA(3, kernel="rbf", tol=1e-4).fit(X), kernels.Gaussian(0.2)(X)
    image = K @ model.eigenvectors_
    residuals = np.linalg.norm(image - image.mean(axis=0) - model.eigenvalues_ * model.eigenvectors_, axis=0)
    assert (
        model.residual_ == pytest.approx(residuals.max() / model.eigenvalues_[0], rel=1e-6) and model.residual_ < 1e-4
    )


def test_equal_eigenvalues_and_a_rank_below_the_components():
    corners = np.repeat(np.eye(4), 100, axis=0)
    model = KernelPCA(5, kernel="rbf", gamma=50).fit(corners)
    assert_allclose(model.eigenvalues_, [100, 100, 100, 0, 0], atol=1e-9)
    assert KernelPCA(5, remove_zero_eig=True).fit_transform(corners).shape == (400, 3)
    assert not KernelPCA(2, kernel="rbf").fit(np.ones((400, 2))).transform(corners[:, :2]).any()


def test_far_sparse_and_precomputed_points():
    wanted = abs(PCA(3).fit(X).transform(Z))
    assert_allclose(abs(KernelPCA(3).fit(X + 1e7).transform(Z + 1e7)), wanted, atol=1e-6)
    assert_allclose(abs(KernelPCA(3).fit(sparse.csr_array(X)).transform(sparse.csr_array(Z))), wanted, atol=1e-8)
    assert_allclose(abs(KernelPCA(3, kernel="precomputed").fit(X @ X.T).transform(Z @ X.T)), wanted, atol=1e-8)


def test_limits_are_kept_and_reported():
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        assert KernelPCA(3, kernel="rbf", max_iter=2).fit(X).n_iter_ == 2
    with pytest.raises(TooLarge, match="few n_components"):
        KernelPCA(kernel="rbf", cache_size=100).fit(np.tile(X, (5, 1)))
    with pytest.raises(ValueError, match="negative eigenvalues"):
        KernelPCA(kernel="sigmoid", gamma=1).fit(Z)
    with pytest.raises(ValueError, match="there are 2 components"):
        KernelPCA(2, fit_inverse_transform=True).fit(Z).inverse_transform(Z)
