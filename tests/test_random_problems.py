"""A quick part of benchmarks/random_problems.py: no independent check may contradict a certificate."""

import numpy as np
import pytest
import random_cases
import random_problems
import regularized_optimality
from optimality import audit, careful_product

from mercer import SVC, SVR, KernelRegressor, NuSVC, NuSVR, OneClassSVM

# Each of these once showed a fault.
PAST_FAULTS = (283, 286, 295, 368, 379, 543, 1116, 1416, 2249, 2498, 3122)
PAST_FAULTS_OF_ANY = (202, 235, 239, 279, 403, 443, 489, 515, 942, 1076, 1278, 1475, 1600, 1624, 1763, 2949, 4613, 7021)
PAST_FAULTS_OF_ANY += (8277, 10617)


@pytest.mark.parametrize("seed", range(150))
def test_a_random_problem(seed):
    case = random_cases.draw_svm(seed, most_rows=1300)
    assert random_problems.check(case).faults == [], case


@pytest.mark.parametrize("seed", PAST_FAULTS)
def test_a_past_fault(seed):
    case = random_cases.draw_svm(seed)
    assert random_problems.check(case).faults == [], case


@pytest.mark.parametrize("seed", [*range(120), *PAST_FAULTS_OF_ANY])
def test_a_random_problem_of_any_estimator(seed):
    case = random_cases.draw_any(seed, most_rows=300)
    assert random_problems.check(case).faults == [], case


@pytest.mark.parametrize("seed", range(60))
def test_a_random_linear_problem_or_spline(seed):
    case = random_cases.draw_large(seed, most_rows=600)
    assert random_problems.check(case).faults == [], case


@pytest.mark.parametrize("n_centers", [None, 20])
@pytest.mark.parametrize("loss", ["squared", "pinball"])
@pytest.mark.parametrize("part", ["lam", "intercept", "stored_coef"])
def test_the_check_notices_a_wrong_model_of_any_loss(part, loss, n_centers):
    X = np.random.default_rng(0).normal(size=(60, 2))
    y = np.sin(2 * X[:, 0]) + X[:, 1]
    model = KernelRegressor(loss, lam=0.01, n_centers=n_centers).fit(X, y)
    assert not regularized_optimality.faults(model, X, y, None)
    holder = model if part == "lam" else model.function_
    setattr(holder, part, getattr(holder, part) * 1.1 + 0.1 * (part == "intercept"))
    assert regularized_optimality.faults(model, X, y, None)


@pytest.mark.parametrize("kind", [SVC, NuSVC, SVR, NuSVR, OneClassSVM])
def test_the_check_itself_notices_a_wrong_model(kind):
    X = np.random.default_rng(0).normal(size=(60, 2))
    y = None if kind is OneClassSVM else 1.0 * (X[:, 0] > 0)
    model = kind(gamma=1.0).fit(X, y)
    assert audit(model, X, y, None, careful_product("rbf", 1.0))[0].violation < 1e-9
    assert audit(model, X, y, None, careful_product("rbf", 1.1))[0].violation > 1e-3
