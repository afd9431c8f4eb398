"""How the members' values become answers. A blend is fitted to values of rows that the members did not see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import optimize, special

from mercer.compute.arrays import Floats

_BEND = 0.04  # a class's value is taken on a log scale above this, or above half of its share if that is less
_STIFFNESS, _OFFSET_STIFFNESS = 4.0, 1.0  # of the normal priors on a softmax's coefficients, and on its offsets

Shifts = Sequence[float | None]


@dataclass(frozen=True, eq=False)
class MeanBlend:
    """A weighted mean of the members' predictions and of the target's mean, kept within the target's range.

    Attributes
    ----------
    shares : each member's weight. What is left of 1 goes to the mean.
    factors : for a member that fits the logarithm, what takes exp(f), which is near a median, to a mean.
    """

    shares: Floats
    factors: Floats
    mean: float
    low: float
    high: float

    @classmethod
    def fitted(cls, values: Sequence[Floats], shifts: Shifts, y: Floats, weights: Floats, seen: Floats) -> Self:
        """`seen` is the targets of all the training rows."""
        y, ones, weights = y[:, 0], np.ones(len(values)), weights / weights.sum()
        plain = cls(ones, ones, float(weights @ y), float(seen.min()), float(seen.max()))
        medians, added = plain._predictions(values, shifts), np.array([shift or 0.0 for shift in shifts])
        is_logged = np.array([shift is not None for shift in shifts])
        factors = np.divide(plain.mean + added, weights @ medians + added, out=ones.copy(), where=is_logged)
        errors = np.c_[(medians + added) * factors - added, np.full(len(y), plain.mean)] - y[:, None]
        errors = errors / (abs(errors).max() or 1.0) * np.sqrt(weights)[:, None]
        # Scaling the solution to a sum of 1 solves the problem on the simplex.
        row = np.full(errors.shape[1], np.linalg.norm(errors, axis=0).min() or 1e-9)
        shares = optimize.nnls(np.vstack([errors, row]), np.r_[0 * y, 1.0], maxiter=1000)[0]
        return cls(shares[:-1] / shares.sum(), factors, plain.mean, plain.low, plain.high)

    def __call__(self, values: Sequence[Floats], shifts: Shifts) -> Floats:
        """The prediction, as one column."""
        deviations = self._predictions(values, shifts) - self.mean
        return np.clip(self.mean + (deviations * self.shares).sum(axis=1, keepdims=True), self.low, self.high)

    def _predictions(self, values: Sequence[Floats], shifts: Shifts) -> Floats:
        return np.hstack(
            [
                f if shift is None else factor * np.exp(f.clip(*np.log([self.low + shift, self.high + shift]))) - shift
                for f, shift, factor in zip(values, shifts, self.factors, strict=True)
            ]
        )


@dataclass(frozen=True, eq=False)
class SoftmaxBlend:
    """A softmax of the members' values, which estimate the classes' probabilities but are not confined to [0, 1].

    Each member enters both as it is and on a scale like the logarithm's, on which small probabilities differ.

    Attributes
    ----------
    coef : a row for each member, with its two weights, which are not negative.
    offsets, priors : for each class, its offset, and its share of the training rows.
    """

    coef: Floats
    offsets: Floats
    priors: Floats

    @classmethod
    def fitted(cls, values: Sequence[Floats], shifts: Shifts, y: Floats, weights: Floats, seen: Floats) -> Self:
        """`y` and `seen`, the targets of all the training rows, are indicators."""
        y, weights, size = every_class(y), weights / weights.mean(), 2 * len(values)
        priors = (weights @ y + every_class(seen).mean(axis=0)) / (len(y) + 1)
        terms, first = _terms(values, priors), np.r_[np.full(size, 0.5 / size), np.zeros(len(priors))]
        stiffness = np.r_[np.full(size, _STIFFNESS), np.full(len(priors), _OFFSET_STIFFNESS)]

        def cost(point: Floats) -> tuple[float, Floats]:
            logs = special.log_softmax(np.einsum("t,tik->ik", point[:size], terms) + point[size:] + np.log(priors), 1)
            slopes, pulls = weights[:, None] * (np.exp(logs) - y), stiffness * (point - first)
            gradient = np.r_[np.einsum("tik,ik->t", terms, slopes), slopes.sum(axis=0)] + pulls
            return pulls @ (point - first) / 2 - weights @ (logs * y).sum(axis=1), gradient

        bounds = [(0, None)] * size + [(None, None)] * len(priors)
        point = optimize.minimize(cost, first, jac=True, method="L-BFGS-B", bounds=bounds).x
        return cls(point[:size].reshape(-1, 2), point[size:], priors)

    @staticmethod
    def terms(f: Any, priors: Floats, arcsinh: Callable[[Any], Any] = np.arcsinh) -> tuple[Any, Any]:
        """A member's two terms, which are 0 where its values are the priors. An exported graph passes tensors."""
        bends = np.minimum(_BEND, priors * 0.5)
        return 4 * (f - priors), arcsinh(f / bends) - np.arcsinh(priors / bends)

    @property
    def shares(self) -> Floats:
        """Each member's part of all the weights."""
        return np.asarray(self.coef.sum(axis=1) / (self.coef.sum() or 1.0))

    def __call__(self, values: Sequence[Floats], shifts: Shifts) -> Floats:
        """The logarithm of each class's probability."""
        scores = (self.coef.reshape(-1, 1, 1) * _terms(values, self.priors)).sum(axis=0)
        return np.asarray(special.log_softmax(scores + self.offsets + np.log(self.priors), axis=1))


Blend = MeanBlend | SoftmaxBlend


def every_class(values: Floats) -> Floats:
    """Values with a column for each class, where two classes had only the second one's."""
    return np.c_[1 - values, values] if values.shape[1] == 1 else values


def _terms(values: Sequence[Floats], priors: Floats) -> Floats:
    return np.array([each for f in values for each in SoftmaxBlend.terms(every_class(f), priors)])
