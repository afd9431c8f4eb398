"""The restricted problems that make up a model, each with a rule that any block of rows can apply to its targets."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mercer import losses
from mercer.compute.arrays import Array, Floats, Indices
from mercer.estimators.base import Training
from mercer.estimators.pairs import class_pairs
from mercer.problems.nystroem.objective import Coding

ABSENT = -50.0  # the score of a class that has no weight, beside scores that sum to zero


class Statement(NamedTuple):
    """One problem, and the model's outputs that it gives."""

    coding: Coding
    loss: losses.Loss
    C: float
    outputs: Indices
    centered: bool = False


class _Excess(losses.Loss):
    """L = (f - y)₊: what Lee, Lin and Wahba's machine pays for each wrong class."""

    convex = True

    def dual_terms(self, y: Floats) -> losses.DualTerms:
        return losses.DualTerms(y, -1.0, 0.0)


def for_numbers(model: Any, training: Training) -> tuple[list[Statement], Floats]:
    """The problems, and the null-space coefficients of outputs that need none. Those with one C share a problem."""
    prices = np.broadcast_to(model._price, training.targets[0].size)
    groups = [np.flatnonzero(prices == price) for price in np.unique(prices)]
    statements = [Statement(partial(_numbers, own), model.loss_, float(prices[own[0]]), own) for own in groups]
    return statements, np.zeros((_null_size(training), len(prices)))


def for_classes(model: Any, training: Training) -> tuple[list[Statement], Floats]:
    """The same for a classifier. A class that has no weight takes no part, and always loses."""
    k, C = len(model.classes_), model._price
    present = np.bincount(training.targets, training.weights, k) > 0
    if model._is_joint:
        classes, levels = np.flatnonzero(present), np.zeros((_null_size(training), k))
        levels[:1, ~present] = ABSENT
        if isinstance(model.loss_, losses.Logistic):
            return [Statement(partial(_members, classes), losses.Softmax(), C, classes, True)], levels
        if isinstance(model.loss_, losses.Hinge):  # its penalty is (λ/2) Σ ‖h_j‖², which doubles C
            return [Statement(partial(_wrong_classes, classes), _Excess(), 2 * C, classes, True)], levels
        return [Statement(partial(_simplex, classes), model.loss_, C, classes)], levels
    statements, levels = [], np.zeros((_null_size(training), k * (k - 1) // 2))
    for output, (positive, negative) in enumerate(zip(*class_pairs(k), strict=True)):
        if present[positive] and present[negative]:
            statements.append(Statement(partial(_pair, positive, negative), model.loss_, C, np.array([output])))
        else:
            levels[:, output] = model._constant_levels(training, float(present[positive]) - present[negative])
    return statements, levels


def _null_size(training: Any) -> int:
    return int(training.functions.shape[1])


def _numbers(columns: Indices, targets: Array, weights: Floats) -> tuple[Indices, Floats, Floats]:
    rows = np.flatnonzero(weights)
    return rows, targets.reshape(len(weights), -1)[np.ix_(rows, columns)], weights[rows, None]


def _pair(positive: int, negative: int, targets: Array, weights: Floats) -> tuple[Indices, Floats, Floats]:
    rows = np.flatnonzero(((targets == positive) | (targets == negative)) & (weights > 0))
    return rows, np.where(targets[rows, None] == positive, 1.0, -1.0), weights[rows, None]


def _members(classes: Indices, targets: Array, weights: Floats) -> tuple[Indices, Floats, Floats]:
    rows = np.flatnonzero(weights)
    return rows, (targets[rows, None] == classes).astype(np.float64), weights[rows, None]


def _simplex(classes: Indices, targets: Array, weights: Floats) -> tuple[Indices, Floats, Floats]:
    """1 for a row's class, and -1/(k - 1) for the others."""
    rows, members, w = _members(classes, targets, weights)
    return rows, (len(classes) * members - 1) / (len(classes) - 1), w


def _wrong_classes(classes: Indices, targets: Array, weights: Floats) -> tuple[Indices, Floats, Floats]:
    rows, y, w = _simplex(classes, targets, weights)
    return rows, y, w * (y < 0)
