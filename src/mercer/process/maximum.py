"""The θ that maximises a Gaussian process's marginal likelihood."""

import contextlib
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mercer.compute.arrays import Floats
from mercer.compute.budget import OutOfTime
from mercer.compute.first_use import MAX_ROWS, compile_from_now_on
from mercer.learning.descent import neighbourhoods
from mercer.learning.minimum import Minimum, newton, quasi_newton
from mercer.process.likelihood import SMALL_SAMPLE, Likelihood, Observations, most_rows
from mercer.process.priors import Prior, ScikitPrior

_DIRECT_ROWS = 1000  # up to here, samples would save little, and the steps are scikit-learn's own
_LARGEST_SAMPLE, _LAST_SAMPLES = 2500, 8  # of rows that are too many to learn from at once
_LEAP = 5.0  # in θ: after a longer move, the first step may have overshot
_FIRST_GAIN, _SAMPLE_GAIN, _LAST_GAIN = 0.05, 0.5, 0.005  # nats that are not worth a further step, at each stage
_MOST_CURVED = 100  # entries of θ, past which the curvature costs more than it saves
_RETREATS = (1.0, 0.9, 0.7, 0.4, 0.0)  # shares of the way from the start to the last stage's θ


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
    """The descent that takes the fewest steps."""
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
    return [(SMALL_SAMPLE, 2), *[(middle, 2)] * (middle > 1.5 * SMALL_SAMPLE), last]


def _samples(prior: Prior, rows: Observations, size: int, count: int) -> list[Observations]:
    """The same ones each time, so that a fit repeats."""
    if size == len(rows):
        return [rows]
    random, signal = np.random.default_rng(size), prior.signal
    order = np.resize(random.permutation(len(rows)), (count // 2, size))
    near = neighbourhoods(signal, signal.as_part(rows.X), count // 2, size, random)
    return [rows.take(each) for each in (*order, *near)]
