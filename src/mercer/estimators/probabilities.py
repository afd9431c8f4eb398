"""Probabilities from decision values: Platt's sigmoid for each pair of classes, then pairwise coupling."""

import math

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Collection, Floats, Indices
from mercer.estimators.base import Training
from mercer.estimators.platt import Sigmoid, fit_sigmoid
from mercer.paths.folds import held_out_scores
from mercer.problems import DualQP, Solution
from mercer.solvers import Settings

FOLDS = 5
# Two parameters fitted to rows whose log loss totals L nats add about 1/L to it, relatively: here 0.5%.
_ENOUGH_NATS = 200.0
_PAIR_FLOOR = 1e-7  # as in LIBSVM: coupling needs every pair's probability strictly inside (0, 1)
_BLOCK_VALUES = 1 << 20  # entries that are worked on at once: 8 MB


CERTAIN = Sigmoid(-math.log(_PAIR_FLOOR))  # for the constant ±1 that stands against a class of no weight


def deal_folds(training: Training) -> Indices:
    """A fold for each row. Nothing is random.

    Each class is sorted along a fixed direction and dealt in turn, so the order of the rows does not matter.
    Copies of a point stay together, like one weighted row, unless there are enough for every fold: a point
    seen that often will be seen again.
    """
    folds = np.zeros(len(training.weights), np.intp)
    for rows in training.members:
        keys = projections(training.X, rows)
        order = np.argsort(keys, kind="stable")
        _, points, copies = np.unique(keys[order], return_inverse=True, return_counts=True)
        folds[rows[order]] = np.where(copies[points] < FOLDS, points, np.arange(len(rows))) % FOLDS
    return folds


def projections(X: Collection, rows: Indices) -> Floats:
    is_numeric = sparse.issparse(X) or (isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf")
    if not is_numeric:
        return rows.astype(np.float64)
    if sparse.issparse(X):
        part = X[rows]
        owners = np.repeat(np.arange(len(rows)), np.diff(part.indptr))
        return np.asarray(np.bincount(owners, part.data * np.cos(part.indices + 1.0), len(rows)), np.float64)
    direction = np.cos(np.arange(X.shape[1]) + 1.0)
    # Not BLAS, which may round equal rows differently. In blocks, to bound memory.
    blocks = np.array_split(rows, 1 + len(rows) * X.shape[1] // _BLOCK_VALUES)
    return np.concatenate([np.einsum("ij,j->i", X[block], direction) for block in blocks])


def calibrate(
    problem: DualQP, solution: Solution, folds: Indices, weights: Floats, settings: Settings
) -> Sigmoid | None:
    """Platt's sigmoid on held-out scores, or None if time ran out before there were any.

    A large problem stops after fewer folds, once more scores could not improve the sigmoid.
    """
    signs, weights = problem.terms["target"], weights / min(1.0, weights.mean())  # shares are not counts of rows
    scores, known = np.zeros(len(signs)), np.zeros(len(signs), bool)
    # The hinge loss is about the size of the log loss, and says when a look at the latter is worthwhile.
    slack = np.maximum(1 - signs * (solution.h + solution.intercept), 0.0)
    for variables, values in held_out_scores(problem, solution, folds, settings):
        scores[variables], known[variables] = values, True
        slack[variables] = np.maximum(1 - signs[variables] * values, 0.0)
        if slack[known].sum() > _ENOUGH_NATS:
            part = weights[known]
            sigmoid, loss = fit_sigmoid(scores[known], signs[known], part)
            if sigmoid != Sigmoid() and loss * part.sum() ** 2 / (part**2).sum() > _ENOUGH_NATS:
                return sigmoid
    return fit_sigmoid(scores[known], signs[known], weights[known])[0] if known.any() else None


def couple(pairwise: Floats, n_classes: int) -> Floats:
    """Class probabilities from r_ij = P(i | i or j), given for the pairs (0, 1), (0, 2), ... in columns.

    This is Wu, Lin and Weng's second method: minimise Σ (r_ji p_i - r_ij p_j)² = pᵀQp with Σp = 1.
    The answer is proportional to (Q + 11ᵀ)⁻¹1, and is never negative.
    """
    first, second = np.triu_indices(n_classes, 1)
    classes, step = np.arange(n_classes), max(1, _BLOCK_VALUES // n_classes**2)
    result = np.empty((len(pairwise), n_classes))
    for start in range(0, len(pairwise), step):
        part = np.clip(pairwise[start : start + step], _PAIR_FLOOR, 1 - _PAIR_FLOOR)
        r = np.zeros((len(part), n_classes, n_classes))
        r[:, first, second], r[:, second, first] = part, 1 - part
        Q = -r * r.transpose(0, 2, 1)
        Q[:, classes, classes] = (r**2).sum(axis=1)
        p = np.maximum(np.linalg.solve(Q + 1, np.ones((len(part), n_classes, 1)))[..., 0], np.finfo(float).eps)
        result[start : start + step] = p / p.sum(axis=1, keepdims=True)
    return result
