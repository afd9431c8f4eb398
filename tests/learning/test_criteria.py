"""Each criterion against refits or SciPy's density, and its gradient against central differences."""

import numpy as np
import pytest
from scipy import linalg, stats

from mercer import KernelRidge, kernels
from mercer.data.folds import FoldPlan
from mercer.learning.criteria import Targets, held_out_error, likelihood

RANDOM = np.random.default_rng(0)
N, RIDGE, KERNEL = 40, 0.3, kernels.Laplacian(0.5)
X, Y, WEIGHTS = RANDOM.normal(size=(N, 3)), RANDOM.normal(size=(N, 2)) + 2, RANDOM.uniform(0.3, 2, N)
A = KERNEL(X) + np.diag(RIDGE / WEIGHTS)
PLANS = {
    "rows": FoldPlan.of(N),
    "groups": FoldPlan.of(N, groups=np.arange(N) % 9),
    "time": FoldPlan.of(N, time=np.arange(N) // 3),
}


@pytest.mark.parametrize("name", PLANS)
def test_held_out_error_is_that_of_refits(name):
    plan, expected = PLANS[name], 0.0
    splits = plan.splits() if plan.params else [(np.delete(np.arange(N), i), [i]) for i in range(N)]
    for train, test in splits:
        model = KernelRidge(RIDGE, kernel=KERNEL, fit_intercept=True).fit(X[train], Y[train], WEIGHTS[train])
        expected += WEIGHTS[test] @ ((Y[test] - model.predict(X[test])) ** 2).sum(axis=1) / 2
    score = held_out_error(A.copy(), Targets.of(Y, WEIGHTS, plan))
    assert score.value == pytest.approx(expected, rel=1e-9)
    assert score.rows == sum(len(test) for _, test in splits)


def test_likelihood_is_that_of_the_contrasts_at_the_best_scale():
    Q = linalg.null_space(np.ones((1, N)))

    def by_scipy(A):
        covariance, z = Q.T @ A @ Q, Q.T @ Y
        scale = np.vdot(z, np.linalg.solve(covariance, z)) / z.size
        return -stats.multivariate_normal(cov=scale * covariance).logpdf(z.T).sum()

    other, targets = 3 * kernels.Gaussian(0.2)(X) + np.eye(N), Targets(Y, WEIGHTS)
    difference = likelihood(A.copy(), targets).value - likelihood(other.copy(), targets).value
    assert difference == pytest.approx(by_scipy(A) - by_scipy(other), rel=1e-9)


@pytest.mark.parametrize(("criterion", "name"), [(likelihood, "rows"), *((held_out_error, name) for name in PLANS)])
def test_gradient_agrees_with_finite_differences(criterion, name):
    targets, direction = Targets.of(Y, WEIGHTS, PLANS[name]), np.random.default_rng(1).normal(size=(N, N))
    direction += direction.T
    above, below = (criterion(A + step * direction, targets).value for step in (1e-6, -1e-6))
    gradient = criterion(A.copy(), targets).gradient
    np.testing.assert_allclose(gradient, gradient.T, atol=1e-12)
    assert np.vdot(gradient, direction) == pytest.approx((above - below) / 2e-6, rel=1e-6)
