"""What a kernel is learned by. Each criterion judges the least-squares fit with a constant, on a sample of the rows.

It takes A = K + diag(noise), which it may overwrite, and gives its value with the symmetric matrix G of its derivatives
in A. Below, P is the inverse of A on coefficients that sum to zero, and c = Py. docs/learning.md has the formulas.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mercer.compute import tiles
from mercer.compute.arrays import Array, Floats, Indices, Mask
from mercer.compute.linalg import invert
from mercer.data.folds import FoldPlan


@dataclass(frozen=True, eq=False)
class Targets:
    """What a criterion needs of some rows.

    Attributes
    ----------
    y : a column for each output.
    weights : above 0.
    trains, tests : if the rows have groups or dates, a column for each fold: whether it fits the row, and tests it.
    """

    y: Floats
    weights: Floats
    trains: Mask | None = None
    tests: Mask | None = None

    @classmethod
    def of(cls, y: Floats, weights: Floats, plan: FoldPlan) -> Self:
        """With the folds of the plan, if it has groups or dates."""
        if not plan.params:
            return cls(y, weights)
        splits = plan.splits()
        trains, tests = np.zeros((2, len(y), len(splits)), bool)
        for fold, (train, test) in enumerate(splits):
            trains[train, fold] = tests[test, fold] = True
        return cls(y, weights, trains, tests)

    def take(self, rows: Indices) -> Self:
        return type(self)(*(None if each is None else each[rows] for each in vars(self).values()))  # type: ignore[arg-type]


class Score(NamedTuple):
    """A criterion's value, as a sum over so many rows, and its derivatives in A."""

    value: float
    rows: int
    gradient: Array


def held_out_error(A: Array, targets: Targets) -> Score:
    """Half the weighted sum of squared errors: of each row by the fit to the others, or else of each fold."""
    return _leave_one_out(A, targets) if targets.trains is None else _by_folds(A, targets)


def likelihood(A: Array, targets: Targets) -> Score:
    """The negative log of the restricted marginal likelihood, less a constant, at the likeliest scale of A."""
    P, log_determinant = _precision(A)
    y, free = targets.y.astype(A.dtype), len(P) - 1
    c, outputs = P @ y, y.shape[1]
    variance = max(float(np.vdot(c, y)) / (free * outputs), float(np.finfo(A.dtype).eps) ** 2)
    gradient = outputs / 2 * P - np.dot(c / (2 * variance), c.T)
    return Score(outputs / 2 * (free * np.log(variance) + log_determinant), len(P), gradient)


def _leave_one_out(A: Array, targets: Targets) -> Score:
    P, weights = _precision(A)[0], targets.weights[:, None].astype(A.dtype)
    c, p = P @ targets.y.astype(A.dtype), P.diagonal()[:, None]
    if not (p > 0).all():
        raise np.linalg.LinAlgError("Rounding error has swamped a leverage.")
    errors = c / p
    squares, pulls = (weights * errors**2).sum(axis=1), P @ (weights * errors / p)
    gradient = tiles.dot_products(P * np.sqrt(squares / p[:, 0]))
    gradient -= _symmetric(pulls, c)
    return Score(float(squares.sum()) / 2, len(P), gradient)


def _by_folds(A: Array, targets: Targets) -> Score:
    assert targets.trains is not None and targets.tests is not None
    y, value, tested = targets.y.astype(A.dtype), 0.0, 0
    pulls, coefs = np.zeros((2, len(A), targets.trains.shape[1], y.shape[1]), A.dtype)
    for fold, (train, test) in enumerate(zip(targets.trains.T, targets.tests.T, strict=True)):
        if not train.any() or not test.any():
            continue
        inverse, between = invert(A[train][:, train])[0], A[test][:, train]
        # The predictions are linear in y, and those of a constant are that constant.
        through = inverse.sum(axis=1, keepdims=True)
        mean, shortfalls = through.T / through.sum(), 1 - between @ through
        coefs[train, fold] = c = inverse @ (y[train] - (constant := mean @ y[train]))
        errors = y[test] - constant - between @ c
        pulls[test, fold] = weighted = targets.weights[test, None] * errors
        pulls[train, fold] = -inverse @ (between.T @ pulls[test, fold]) - mean.T @ (shortfalls.T @ weighted)
        value, tested = value + float(np.vdot(weighted, errors)) / 2, tested + len(errors)
    return Score(value, tested, -_symmetric(pulls.reshape(len(A), -1), coefs.reshape(len(A), -1)))


def _precision(A: Array) -> tuple[Array, float]:
    """P, and the logarithm of det A · 1ᵀA⁻¹1."""
    P, log_determinant = invert(A)
    through = P.sum(axis=1)
    if not (total := through.sum()) > 0:
        raise np.linalg.LinAlgError("Rounding error has swamped the constant.")
    P -= np.outer(through / total, through)
    return P, log_determinant + float(np.log(total))


def _symmetric(left: Array, right: Array) -> Array:
    """The symmetric part of left @ right.T."""
    return np.asarray(np.c_[left, right] / 2 @ np.c_[right, left].T)


CRITERIA = {"loo": held_out_error, "likelihood": likelihood}
