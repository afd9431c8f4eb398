"""Losses for classes: functions of the margin m = y·f."""

import math

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax

from mercer.compute.arrays import Floats
from mercer.losses.base import DualTerms, Loss
from mercer.parameters import POSITIVE
from mercer.registry import LOSSES


@LOSSES.register("hinge")
class Hinge(Loss):
    """L = (1 - m)₊. It gives the support vector machine."""

    convex, task = True, "classification"

    def dual_terms(self, y: Floats) -> DualTerms:
        return DualTerms(y, np.minimum(y, 0.0), np.maximum(y, 0.0))


@LOSSES.register("ramp")
class Ramp(Hinge):
    """L = min(cap, (1 - m)₊). It is not convex: rows that would cost more, such as mislabelled ones, have no say.

    Parameters
    ----------
    cap : float, default 1
        1 gives up on every misclassified row, and 2 only on those beyond the other class's margin.
    """

    convex = False
    parameter_rules = {"cap": POSITIVE}

    def __init__(self, cap: float = 1.0) -> None:
        self.cap = cap


@LOSSES.register("squared_hinge")
class SquaredHinge(Loss):
    """L = (1 - m)₊²."""

    convex, task = True, "classification"

    def dual_terms(self, y: Floats) -> DualTerms:
        return DualTerms(y, np.where(y < 0, -math.inf, 0.0), np.where(y > 0, math.inf, 0.0), above=0.5, below=0.5)


@LOSSES.register("logistic")
class Logistic(Loss):
    """L = log(1 + exp(-m)), so that f is the log-odds. With several classes a classifier uses `Softmax`."""

    convex, task = True, "classification"

    def value(self, y: Floats, f: Floats) -> Floats:
        return np.asarray(-log_expit(y * f))

    def derivative(self, y: Floats, f: Floats) -> Floats:
        return np.asarray(-y * expit(-y * f))

    def curvature(self, y: Floats, f: Floats) -> Floats:
        return np.asarray(expit(f) * expit(-f))


class Softmax(Loss):
    """L = -Σ_j y_j log p_j, with p = exp(f)/Σ exp(f). A row of y is 1 in its class's column, and otherwise 0."""

    convex, task, joint = True, "classification", True

    def value(self, y: Floats, f: Floats) -> Floats:
        return np.asarray(-(y * log_softmax(f, axis=1)).sum(axis=1))

    def derivative(self, y: Floats, f: Floats) -> Floats:
        others = softmax(f, axis=1) * (1 - y)  # p - 1 would lose a confident row's digits
        return np.asarray(others - y * others.sum(axis=1, keepdims=True))

    def curvature(self, y: Floats, f: Floats) -> Floats:
        return np.asarray(softmax(f, axis=1))
