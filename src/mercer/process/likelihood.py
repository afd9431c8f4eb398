"""The marginal likelihood of a Gaussian process, and the θ that maximises it.

With A the covariance of the observations, P = A⁻¹ and c = Py, the negative log likelihood is ½yᵀc + ½ log det A, plus a
constant. Its derivatives in A are ½(P - ccᵀ).
"""

import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.linalg.blas import dgemm

from mercer.compute.arrays import Collection, Floats, Indices
from mercer.compute.budget import Budget, OutOfTime, blas_threads
from mercer.compute.first_use import MAX_ROWS, compile_from_now_on
from mercer.compute.linalg import invert
from mercer.data.blocks import total
from mercer.data.collections import take
from mercer.kernels import Kernel
from mercer.kernels.algebra import Composite, Scaled, Sum
from mercer.learning.descent import neighbourhoods
from mercer.learning.minimum import Minimum, newton, quasi_newton
from mercer.process.priors import NOISE, Prior, ScikitPrior

_DIRECT_ROWS = 1000  # up to here, samples would save little, and the steps are scikit-learn's own
_FIRST_ROWS = 600  # of each of the first two samples
_LARGEST_SAMPLE, _LAST_SAMPLES = 2500, 8  # of rows that are too many to learn from at once
_LEAP = 5.0  # a move in θ that may have been one
_TETHER = 3.0  # in θ. A signal that a sample is too small to show would be switched off, and might never come back
_FIRST_GAIN, _SAMPLE_GAIN, _LAST_GAIN = 0.05, 0.5, 0.005  # nats that are not worth a further step, at each stage
_MOST_CURVED = 100  # entries of θ, past which the curvature costs more than it saves
_RETREATS = (1.0, 0.9, 0.7, 0.4, 0.0)  # shares of the way from the start to the last stage's θ
_NUDGE = 1e-3  # of θ: little beside a period's own precision, and enough to outweigh rounding where c is huge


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
        with blas_threads(1 if is_shared or len(self._samples[0]) <= _FIRST_ROWS else budget.threads):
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
    return max(_FIRST_ROWS, math.isqrt(int(Budget.current().memory / bytes_per_pair(prior))))


def maximise(prior: Prior, rows: Observations, start: Floats, optimizer: Callable[..., Any] | None) -> Minimum:
    """The best θ from one start, by the user's optimiser if there is one.

    Most of the steps are taken on small samples, and only the last few on all the rows, or on large samples if those
    are too many. Half of the samples are random, and show the broad shape. Half are neighbourhoods, for the detail.
    """
    bounds, found = prior.bounds, Minimum(start, math.inf, "max_time")
    if len(rows) > MAX_ROWS:
        compile_from_now_on()
    with contextlib.suppress(OutOfTime):
        *earlier, last = _stages(len(rows), most_rows(prior))
        if optimizer is not None:
            likelihood = Likelihood(prior, _samples(prior, rows, *last))

            def objective(theta: Floats, eval_gradient: bool = True) -> Any:
                return likelihood(theta) if eval_gradient else likelihood(theta)[0]

            theta, value = optimizer(objective, start, bounds=bounds)
            return Minimum(np.asarray(theta, np.float64), float(value), None)
        if not earlier:
            return _directly(Likelihood(prior, _samples(prior, rows, *last)), start, prior)
        found = _from_afar(Likelihood(prior, _samples(prior, rows, *earlier[0]), start), start, bounds, _FIRST_GAIN)
        for stage in [*earlier[1:], last]:
            likelihood = Likelihood(prior, _samples(prior.at(found.x), rows, *stage))
            # With little noise, what suits a sample may leave more rows' covariance singular in float64.
            for theta in start + np.outer(_RETREATS, found.x - start):
                found = _from_near(likelihood, theta, bounds, _LAST_GAIN if stage is last else _SAMPLE_GAIN)
                if found.value < math.inf or found.stop == "max_time":
                    break
        return found
    return found._replace(value=math.inf, stop="max_time")


def _from_near(likelihood: Likelihood, start: Floats, bounds: Floats, gain: float) -> Minimum:
    if len(start) > _MOST_CURVED:
        return quasi_newton(likelihood, start, bounds, gain)
    return newton(likelihood.curved, start, bounds, gain)


def _from_afar(likelihood: Likelihood, start: Floats, bounds: Floats, gain: float) -> Minimum:
    """The better end of two descents. Each finds maxima that the other misses, and on few rows both are cheap."""
    first = _from_near(likelihood, start, bounds, gain)
    if len(start) > _MOST_CURVED or first.stop == "max_time":
        return first
    second = quasi_newton(likelihood, start, bounds, gain)
    return second if second.value < first.value else first


def _directly(likelihood: Likelihood, start: Floats, prior: Prior) -> Minimum:
    """On few rows, one of scikit-learn's kernels takes scikit-learn's steps, and so ends where it would there.

    But the first of those may leap to where the likelihood is flat, as at a tiny length scale. Short steps then get a
    turn too.
    """
    careful = partial(_from_afar, likelihood, start, prior.bounds, _LAST_GAIN / 10)
    if not isinstance(prior, ScikitPrior):
        return careful()
    found = quasi_newton(likelihood, start, prior.bounds)
    if found.stop == "max_time" or (found.stop is None and 0 < abs(found.x - start).max() < _LEAP):
        return found
    other = careful()
    return other if other.value < found.value - _LAST_GAIN else found._replace(stop=other.stop)


def _stages(rows: int, most: int) -> list[tuple[int, int]]:
    """The size and the number of the samples of each stage."""
    size = min(_LARGEST_SAMPLE, most)
    last = (rows, 1) if rows <= most else (size, min(_LAST_SAMPLES, 2 * -(-rows // size)))
    if rows <= _DIRECT_ROWS:
        return [last]
    middle = min(last[0] // 2, _LARGEST_SAMPLE)
    return [(_FIRST_ROWS, 2), *[(middle, 2)] * (middle > 1.5 * _FIRST_ROWS), last]


def _samples(prior: Prior, rows: Observations, size: int, count: int) -> list[Observations]:
    """The same ones each time, so that a fit repeats."""
    if size == len(rows):
        return [rows]
    random, signal = np.random.default_rng(size), prior.signal
    order = np.resize(random.permutation(len(rows)), (count // 2, size))
    near = neighbourhoods(signal, signal.as_part(rows.X), count // 2, size, random)
    return [rows.take(each) for each in (*order, *near)]
