import numpy as np
import pytest
from dual_problems import dual_of
from optimality import careful_product

from mercer import kernels
from mercer.losses import Hinge
from mercer.problems import Risk

KERNELS = {
    "linear": (kernels.Linear(), careful_product("linear")),
    "wide": (kernels.Gaussian(1e-3), careful_product("rbf", 1e-3)),
    "cubic": (kernels.Polynomial(3, 0.5, 1.0), careful_product("poly", 0.5, 3, 1.0)),
}


@pytest.mark.parametrize("n, d", [(14, 100), (390, 2), (6000, 2)])
@pytest.mark.parametrize("signs", ["mixed", "sorted", "all positive"])
@pytest.mark.parametrize("copies", [False, True])
@pytest.mark.parametrize("name", KERNELS)
def test_the_estimate_covers_the_rounding_error_of_a_violation(name, copies, signs, n, d):
    rng, rows, (kernel, product) = np.random.default_rng(0), np.arange(n), KERNELS[name]
    X = rng.normal(size=(n, d)) + 100 * (np.arange(d) == 0)
    X = X[rows % 7] if copies else X
    c = 0.7 * {"mixed": (-1.0) ** rows, "sorted": np.sign(rows - n / 2 + 0.5), "all positive": np.ones(n)}[signs]
    problem = dual_of(kernel.training_gram(X, 1e8), rows, np.sign(c), np.ones(n), Risk(Hinge(), 1.0))
    errors = problem.gram.product(rows[:100], rows, c) - product(X[:100], X, c)
    assert np.ptp(errors) <= problem.rounding_error(c)
