"""Related problems, solved together."""

import numpy as np
import pytest
from dual_problems import stated
from samples import classes
from scipy import sparse
from sklearn.base import clone

from mercer import SVC, KernelClassifier, KernelRidge, LinearSVC, NuSVC, kernels
from mercer.losses import Hinge
from mercer.problems import Risk
from mercer.problems.svm import NuClassification
from mercer.solvers import Settings, solve, solve_many

X, Y = classes(1500)
ROWS, SIGNS = np.arange(1500), 2.0 * Y - 1


def folds(K, C):
    return [stated(K, ROWS, SIGNS, 1.0 * (fold != ROWS % 5), Risk(Hinge(), C)) for fold in range(5)]


def assert_optimal(problems, solutions, gamma):
    """By the conditions for the hinge, on a kernel matrix that NumPy computes."""
    K = np.exp(-gamma * ((X[:, None] - X) ** 2).sum(axis=2))
    for problem, solution in zip(problems, solutions, strict=True):
        alpha, bound = SIGNS * solution.coef, problem.objective.C * problem.weights
        margins = SIGNS * (K @ solution.coef + solution.null_coef)
        assert (alpha >= 0).all() and (alpha <= bound).all() and abs(solution.coef.sum()) < 1e-9 * alpha.sum()
        assert margins[alpha < bound].min() > 1 - 1e-3 and margins[alpha > 0].max() < 1 + 1e-3


@pytest.mark.parametrize("settings", [Settings(), Settings(memory=1e5)], ids=["block", "no room for one"])
def test_every_fold_reaches_its_optimum_along_a_path(settings):
    K, solutions = kernels.Gaussian(0.5).training_gram(X, 2e8), [None] * 5
    for C in (0.1, 1, 30, 0.5):
        solutions = solve_many(folds(K, C), solutions, settings)
        assert_optimal(folds(K, C), solutions, 0.5)


def test_folds_share_kernel_values():
    shared, apart = (kernels.Gaussian(0.5).training_gram(X, 2e8) for _ in range(2))
    solutions, settings = [None] * 5, Settings(finish=False)
    for C in (0.25, 1, 4):
        solutions = solve_many(folds(shared, C), solutions, settings)
        for problem in folds(apart, C):
            solve(problem, None, settings)
    assert shared.evaluations < 0.6 * apart.evaluations


@pytest.mark.parametrize("settings", [Settings(), Settings(memory=1e5)], ids=["block", "no room for one"])
@pytest.mark.parametrize(("before", "after"), [(0.1, 0.4), (8, 0.1)], ids=["bounded", "free"])
def test_a_start_from_another_kernel_reaches_the_optimum(before, after, settings):
    old, new = (folds(kernels.Gaussian(gamma).training_gram(X, 2e8), 3) for gamma in (before, after))
    starts = solve_many(old, [None] * 5, settings)
    assert_optimal(new, solve_many(new, starts, settings, same_kernel=False), after)


@pytest.mark.parametrize("settings", [Settings(), Settings(max_steps=20), Settings(memory=1e5)])
@pytest.mark.parametrize(
    "kernel, objective",
    [
        (kernels.Gaussian(0.5), Risk(Hinge(), 3.0)),
        (kernels.Gaussian(0.5), NuClassification(0.3)),
        (kernels.Linear(), Risk(Hinge(), 1e3)),
        (kernels.Sigmoid(0.1), Risk(Hinge(), 1.0)),
    ],
    ids=["gaussian", "nu", "slow", "indefinite"],
)
def test_a_batch_gives_what_each_problem_gives_alone(kernel, objective, settings):
    rng, sizes = np.random.default_rng(0), [2, 700, 9, 400, 401, 64]
    X = rng.normal(size=(900, 3))
    rows = np.concatenate([np.sort(rng.choice(900, size, replace=False)) for size in sizes])
    signs = np.where(X[rows, 0] + rng.normal(size=len(rows)) > 0, 1.0, -1.0)
    signs[:2] = 1, -1
    weights, starts = rng.choice([0.5, 1.0], len(rows)), np.cumsum([0, *sizes])
    batch = stated(kernel.training_gram(X, 1e8), rows, signs, weights, objective, starts)
    for problem, together in batch.solved_parts(solve(batch, settings=settings)):
        alone = solve(problem, settings=settings)
        assert together.stop == alone.stop
        if isinstance(objective, Risk):
            np.testing.assert_array_equal(together.coef, alone.coef)
            assert (together.null_coef, together.steps) == (alone.null_coef, alone.steps)
            assert together.certificate == alone.certificate
        else:  # the solution is scaled by its margin, which comes from an h that the batch may have refreshed
            np.testing.assert_allclose(together.coef, alone.coef, rtol=1e-7)
            assert together.certificate.primal == pytest.approx(alone.certificate.primal, rel=1e-7)


ROUTES = [
    (SVC(), 100, 2, "row cache"),
    (SVC(), 200, 20, "row cache"),
    (NuSVC(), 200, 20, "row cache"),
    (SVC(), 20_000, 2, "decomposition"),
    (SVC(kernel="linear"), 20_000, 2, "semismooth Newton"),
    (KernelClassifier(null_space=None), 100, 2, "one block"),
    (KernelClassifier(null_space="linear"), 100, 2, "augmented Lagrangian"),
    (KernelClassifier("ramp"), 100, 2, "CCCP, row cache"),
    (KernelClassifier("logistic"), 100, 3, "Newton"),
    (KernelClassifier(n_centers=9), 100, 2, "Nyström"),
    (KernelRidge(0, kernel="laplacian"), 100, 2, "spectral"),
]


@pytest.mark.parametrize(("model", "n", "k", "method"), ROUTES)
def test_verbose_names_the_method(model, n, k, method, capsys):
    clone(model).set_params(verbose=True).fit(*classes(n, k))
    assert f"fit by {method}" in capsys.readouterr().err


@pytest.mark.parametrize(("long_rows", "is_newton"), [([0], False), ([1, 2, 3], False), (range(6500), True)])
def test_only_a_column_that_dwarfs_many_wide_rows_sends_them_to_conjugate_gradients(long_rows, is_newton, capsys):
    """A few documents that repeat one word thousands of times are no raw column."""
    counts = sparse.random_array((6500, 3000), density=0.003, format="lil", rng=0)
    counts[list(long_rows), 0] = np.linspace(1e3, 1e4, len(long_rows))
    model = LinearSVC(verbose=True).fit(counts.tocsr(), counts[:, 1:1500].sum(axis=1) > 2.2)
    assert model.certificate_.status == "optimal" and ("Newton" in capsys.readouterr().err) == is_newton


@pytest.mark.parametrize("n", [1500, 18_000])
def test_a_scaled_shifted_or_restricted_kernel_takes_the_same_route(n):
    (X, y), plain = classes(n), kernels.Gaussian(0.5)

    def solved(kernel, X, C):
        gram = kernel.training_gram(X, 2e8)
        return gram, solve(stated(gram, np.arange(n), 2.0 * y - 1, np.ones(n), Risk(Hinge(), C)))

    gram, expected = solved(plain, X, 1.0)
    for other, solution in [
        solved(4 * plain, X, 0.25),
        solved(plain + 1, X, 1),
        solved(plain.on([0, 1, 2]), np.c_[X, y], 1),
    ]:
        assert solution.method == expected.method and other.float32_error is not None
        assert other.evaluations < 1.3 * gram.evaluations
        np.testing.assert_allclose(solution.h + solution.null_coef, expected.h + expected.null_coef, atol=0.01)
