"""What every loss offers."""

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from mercer.compute.arrays import Floats
from mercer.parameters import Rule, check_parameters
from mercer.registry import LOSSES

_STEP = 1e-6  # of a central difference: about the cube root of float64's precision


class DualTerms(NamedTuple):
    """A convex, piecewise quadratic loss, given by its dual: L(y, f) = max_c [-c·f - ψ(c)], where

        ψ(c) = -target·c + tube·|c| + ½·q·c²   on  low <= c <= high,

    and q is `above` for c > 0 and `below` for c < 0. So L is 0 while f is within `tube` of `target`. Under
    that it grows with curvature 1/`above` up to the slope `high`, and over it with 1/`below` up to -`low`.
    Each field is a number, or an array like y. They must have low <= 0 <= high.
    """

    target: Any
    low: Any
    high: Any
    tube: Any = 0.0
    above: Any = 0.0
    below: Any = 0.0

    def best(self, f: Floats) -> Floats:
        """The c that attains the maximum: -∂L/∂f."""
        residual = self.target - f
        excess, under = np.maximum(abs(residual) - self.tube, 0.0), residual > 0
        with np.errstate(divide="ignore", invalid="ignore"):
            size = np.where(excess > 0, excess / np.where(under, self.above, self.below), 0.0)
        return np.asarray(np.clip(np.copysign(size, residual), self.low, self.high))

    def value(self, f: Floats) -> Floats:
        c = self.best(f)
        return np.asarray(
            c * (self.target - f - 0.5 * c * np.where(c > 0, self.above, self.below)) - self.tube * abs(c)
        )

    def curvature(self, f: Floats) -> Floats:
        c = self.best(f)
        q = np.where(c > 0, self.above, self.below)
        curved = (abs(self.target - f) >= self.tube) & (c > self.low) & (c < self.high) & (q > 0)
        return np.asarray(curved / np.where(curved, q, 1.0))


class Loss(BaseEstimator):
    """A function L(y, f), applied to each row. For a classifier, y is -1 or 1.

    A new loss stores its constructor's arguments as given. If it is smooth it defines `value` and
    `derivative`, and may define `curvature`. If it has kinks it defines `dual_terms`, which give the rest.

    Attributes
    ----------
    convex : bool
        Whether L is convex in f. Unless this is set or there are dual terms, a fit claims only a stationary point.
    task : {"classification", "regression", None}
        The only kind of estimator that it suits, if there is one.
    cap : float
        With dual terms, the most that one row can cost. A finite cap makes the loss non-convex.
    quadratic : bool
        Whether the curvature is constant, so that a fit is one linear system.
    joint : bool
        Whether y and f have a column for each class, and L depends only on the differences within a row.
        `value` then has one entry for each row, and the Hessian is diag(v) - vvᵀ/Σv, where v is `curvature`.
    """

    convex: bool = False
    task: str | None = None
    cap: float = math.inf
    quadratic: bool = False
    joint: bool = False
    parameter_rules: dict[str, Rule] = {}

    def dual_terms(self, y: Floats) -> DualTerms | None:
        """The loss as a quadratic program's terms, or None to fit it by Newton's method."""
        return None

    def value(self, y: Floats, f: Floats) -> Floats:
        """L(y, f)."""
        return np.minimum(self._terms(y).value(f), self.cap)

    def derivative(self, y: Floats, f: Floats) -> Floats:
        """∂L/∂f; at a kink, a value between the two slopes."""
        terms = self._terms(y)
        return np.where(terms.value(f) > self.cap, 0.0, -terms.best(f))

    def curvature(self, y: Floats, f: Floats) -> Floats:
        """∂²L/∂f². By default it is a difference of derivatives."""
        if (terms := self.dual_terms(y)) is not None:
            return np.where(terms.value(f) > self.cap, 0.0, terms.curvature(f))
        step = _STEP * (abs(f) + (np.ptp(f) or 1.0))
        return (self.derivative(y, f + step) - self.derivative(y, f - step)) / (2 * step)

    def prediction(self, f: Floats) -> Floats:
        """What a regressor predicts, given f."""
        return f

    def surrogate(self) -> "Loss | None":
        """A convex loss from whose fit a smooth, non-convex one starts. With None it starts from a constant."""
        return None

    def check_targets(self, y: Floats) -> None:
        """Raise a ValueError if the loss, with its parameters, is not defined for these targets."""
        check_parameters(self, self.parameter_rules)

    def _terms(self, y: Floats) -> DualTerms:
        if (terms := self.dual_terms(y)) is None:
            raise ValueError(f"{type(self).__name__} must define value(y, f) and derivative(y, f), or dual_terms(y).")
        return terms

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and repr(vars(other)) == repr(vars(self))

    def __hash__(self) -> int:
        return hash(type(self))


def loss_names(task: str) -> list[str]:
    """The names of the losses that suit "classification" or "regression"."""
    return [name for name, cls in LOSSES.names.items() if getattr(cls, "task", None) in (None, task)]
