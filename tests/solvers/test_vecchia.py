"""Least squares under a rough kernel, on rows enough for the sparse inverse factor."""

import numpy as np
import pytest
from scipy import linalg

from mercer import KernelRidge, kernels
from mercer.gram.triangle import Triangle
from mercer.solvers.smooth import linear_system

RANDOM = np.random.default_rng(0)
N = 1500
X, Y, WEIGHTS = RANDOM.normal(size=(N, 3)), RANDOM.normal(size=(N, 2)), RANDOM.uniform(0.5, 2, N)
KERNEL = kernels.Laplacian(0.3) + kernels.PoweredExponential(0.3, 1.2)


@pytest.mark.parametrize(
    ("alpha", "cache_size"), [(1e-2, 200), (1e-7, 200), (1e-2, 16)], ids=["kept", "stiff", "tight"]
)
def test_it_gives_the_direct_solution_in_few_steps(alpha, cache_size, monkeypatch):
    monkeypatch.setattr(linear_system, "_ROUGH_ROWS", 1000)
    model = KernelRidge(alpha, kernel=KERNEL, fit_intercept=True, cache_size=cache_size).fit(X, Y, WEIGHTS)
    system = np.block([[KERNEL(X) + np.diag(alpha / WEIGHTS), np.ones((N, 1))], [np.ones((1, N)), 0]])
    exact = linalg.solve(system, np.r_[Y, [[0, 0]]], assume_a="sym")
    np.testing.assert_allclose(model.predict(X[:50] + 0.1), KERNEL(X[:50] + 0.1, X) @ exact[:-1] + exact[-1], atol=1e-5)
    assert model.certificate_.status == "optimal" and 3 < model.n_iter_ < 50


def test_a_triangle_multiplies_as_the_whole_matrix_does():
    rows = RANDOM.permutation(N)[:300]
    triangle = Triangle(KERNEL.evaluator(X), rows, is_kept=True)
    np.testing.assert_allclose(triangle.product(Y[:300]), KERNEL(X[rows]) @ Y[:300], atol=1e-4)
