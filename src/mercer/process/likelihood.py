"""The marginal likelihood of a Gaussian process, with its derivatives in θ.

With A the covariance of the observations, P = A⁻¹ and c = Py, the negative log likelihood is ½yᵀc + ½ log det A, plus a
constant. Its derivatives in A are ½(P - ccᵀ).
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg.blas import dgemm

from mercer.compute.arrays import Collection, Floats, Indices
from mercer.compute.budget import Budget, blas_threads
from mercer.compute.linalg import invert
from mercer.data.blocks import total
from mercer.data.collections import take
from mercer.kernels import Kernel
from mercer.kernels.algebra import Composite, Scaled, Sum
from mercer.process.priors import NOISE, Prior

SMALL_SAMPLE = 600  # rows: always within memory, and too few for BLAS to gain from threads

_NUDGE = 1e-3  # of θ: little beside a period's own precision, and enough to outweigh rounding where c is huge
_TETHER = 3.0  # in θ. A signal that a sample is too small to show would be switched off, and might never come back


@dataclass(frozen=True, eq=False)
class Observations:
    """Points, a column of y for each output, and each row's known variance."""

    X: Collection
    y: Floats
    alpha: Floats

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Indices) -> Self:
        return replace(self, X=take(self.X, rows), y=self.y[rows], alpha=self.alpha[rows])


def negative_log_density(y: Floats, c: Floats, log_determinant: float) -> float:
    """That of the columns of y, given c = A⁻¹y."""
    return np.float64(np.vdot(y, c) + y.shape[1] * log_determinant + y.size * math.log(2 * math.pi)) / 2


def bytes_per_pair(prior: Prior) -> int:
    """What the likelihood's gradient takes, for each pair of rows."""

    def arrays(kernel: Kernel) -> int:
        return 1 + sum(map(arrays, kernel.parts)) if isinstance(kernel, Composite) else 5

    return 8 * (2 + arrays(prior.signal) + 3 * prior.depth)


class Likelihood:
    """The negative log likelihood of some samples of the rows, as if each were independent of the others.

    With a `tether`, θ also has a weak normal prior about that point.
    """

    def __init__(self, prior: Prior, samples: list[Observations], tether: Floats | None = None) -> None:
        self._prior, self._samples, self._tether = prior, samples, tether

    def __call__(self, theta: Floats) -> tuple[float, Floats]:
        """Its value and its gradient. The value is infinite where the covariance is not definite."""
        return self._measure(theta, curves=False)[:2]

    def curved(self, theta: Floats) -> tuple[float, Floats, Floats]:
        """The same, and the average information (Gilmour, Thompson and Cullis), which stands in for its Hessian."""
        return self._measure(theta, curves=True)

    def _measure(self, theta: Floats, curves: bool) -> tuple[float, Floats, Floats]:
        prior, budget = self._prior.at(theta), Budget.current()
        nudged = [self._prior.at(theta + step) for step in _NUDGE * np.eye(len(theta))] if curves else []
        at_once = int(budget.memory / (bytes_per_pair(prior) * len(self._samples[0]) ** 2))
        is_shared = len(self._samples) > 1 and at_once > 1 and not prior.depth and prior.signal.numeric
        with blas_threads(1 if is_shared or len(self._samples[0]) <= SMALL_SAMPLE else budget.threads):
            found = budget.map(lambda rows: _of_sample(prior, nudged, rows), self._samples, at_once if is_shared else 1)
        if self._tether is not None:
            away = (theta - self._tether) / _TETHER
            found.append((float(away @ away) / 2, away / _TETHER, np.eye(len(nudged)) / _TETHER**2))
        return tuple(map(total, zip(*found, strict=True)))


def _of_sample(prior: Prior, nudged: list[Prior], rows: Observations) -> tuple[float, Floats, Floats]:
    Budget.current().check()
    y, outputs, c = rows.y, rows.y.shape[1], np.array(rows.y, order="F")
    with np.errstate(over="ignore", invalid="ignore"):
        K, backward = prior.signal.differentiate(prior.signal.as_part(rows.X))
        A = K if isinstance(prior.signal, Scaled | Sum) else K.copy()  # those two do not read their values again
        A.flat[:: len(A) + 1] += prior.noise + rows.alpha
        try:
            P, log_determinant = invert(A, c)
        except np.linalg.LinAlgError:
            log_determinant = math.nan
        if not math.isfinite(value := negative_log_density(y, c, log_determinant)):
            return math.inf, np.zeros(len(prior.theta)), np.zeros((len(nudged),) * 2)
    information = np.zeros((0, 0))
    if nudged:
        base = _times(prior, rows, c)
        changes = np.stack([_times(each, rows, c) - base for each in nudged], axis=2) / _NUDGE
        solved = P @ changes.reshape(len(P), -1)
        information = changes.reshape(y.size, -1).T @ solved.reshape(y.size, -1) / 2
    Budget.current().check()
    G = dgemm(-0.5, c, c, outputs / 2, P.T, trans_b=True, overwrite_c=True).T
    return value, prior.gradient(backward(G).parameters | {NOISE: np.trace(G)}), information


def _times(prior: Prior, rows: Observations, c: Floats) -> Floats:
    """Ac, but for the known variances."""
    everyone, gram = np.arange(len(rows)), prior.gram(rows.X)
    product = gram.product(everyone, everyone, c if c.shape[1] > 1 else c[:, 0])
    return np.asarray(product.reshape(c.shape) + prior.noise_at(rows.X)[:, None] * c)


def most_rows(prior: Prior) -> int:
    """Those whose likelihood has a gradient within the budget's memory."""
    return max(SMALL_SAMPLE, math.isqrt(int(Budget.current().memory / bytes_per_pair(prior))))
