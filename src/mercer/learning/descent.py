"""The one optimiser of kernels: Adam (Kingma and Ba, 2015), on a fresh sample of the rows at each step.

Half of the samples are random, and half are the neighbours of one row. A random sample shows the broad shape of the
function, but is far sparser than the data. A neighbourhood shows the detail that a fit to all the rows will resolve.
"""

import copy
import math
import time
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
from scipy.special import expit

from mercer.compute import arrays
from mercer.compute.arrays import Floats, Indices
from mercer.compute.budget import Budget, OutOfTime
from mercer.compute.first_use import compile_from_now_on
from mercer.data.collections import count, take
from mercer.kernels import Kernel
from mercer.learning.criteria import CRITERIA, Score, Targets
from mercer.learning.slots import Slot, place

SAMPLE_ROWS = 500  # a step's cost grows as the cube; with 250 and more steps, the errors on real tables were no lower

_PACE = 0.2  # of a step, in the logarithm of a parameter
_MOMENTUM, _MEMORY = 0.75, 0.95  # Adam's two rates of forgetting; few steps are taken, so both are quick
_FIRST_RIDGE = 0.1  # of the kernel's mean diagonal
_LEAST_RIDGE = 1e-7  # of its largest diagonal entry
_FLOAT32_RIDGE = 3e-4  # of the same: above this, float32 keeps enough digits of a sample's inverse
_FARTHEST = 30.0  # from its first value, on the scale on which a parameter is learned
_WARM_UP = 0.25  # the share of the first run that takes only random samples, while distances mean little
_NEIGHBOURHOODS = 6  # are found at once
_MOST_NEIGHBOURS = 30_000  # rows that are searched for them
_PRIOR_ROWS = 5000  # the priors weigh as they would beside this many rows at most, since samples are noisier than all
_PULL = 1.5  # nats that a sparse entry must gain for each factor of e, once it is past `_NEGLIGIBLE`
_NEGLIGIBLE = math.log(0.05)  # of its first value
_SMOOTHING = 0.7  # of the running mean of the squared errors


class Descent:
    """The state of one kernel's learning. It can be run again, on other rows, from where it stopped.

    Attributes
    ----------
    ridge : nλ, which is the variance of the noise in the kernel's units.
    history : the criterion for each row of each step's sample.
    """

    def __init__(
        self,
        kernel: Kernel,
        seed: int,
        criterion: str = "loo",
        ridge: float | None = None,
        fixed: Collection[str] = (),
        shrinkage: float = 1.0,
        sample_rows: int = SAMPLE_ROWS,
        is_local: bool = True,
    ) -> None:
        self._kernel, self._random, self._criterion = copy.deepcopy(kernel), np.random.default_rng(seed), criterion
        self._shrinkage, self._sample_rows, self._is_local = shrinkage, sample_rows, is_local
        self._slots = [Slot(self._kernel, name, how) for name, how in kernel.learnable.items() if name not in fixed]
        sizes, hows = [slot.size for slot in self._slots], [slot.how for slot in self._slots]
        # The last entry of each vector is the ridge's.
        self._paces = np.r_[np.repeat([how.pace for how in hows], sizes), "lam" not in fixed]
        self._stiffness = np.r_[np.repeat([how.spread**-2 for how in hows], sizes), 0.0]
        self._is_sparse = np.r_[np.repeat([how.sparse for how in hows], sizes), False]
        self._offsets, self._means, self._squares = np.zeros((3, len(self._paces)))
        place(self._slots, self._offsets)
        self._first_ridge = ridge or math.nan
        self._peak = 0.0  # the largest K(x, x) in the latest sample
        self._typical = 0.0  # the running mean of `history`
        self.history: list[float] = []

    @property
    def kernel(self) -> Kernel:
        return copy.deepcopy(self._kernel)

    @property
    def ridge(self) -> float:
        return self._first_ridge * math.exp(self._offsets[-1]) + _LEAST_RIDGE * self._peak

    def run(
        self, X: arrays.Collection, targets: Targets, steps: int, tick: Callable[[], object] = bool, pace: float = 1.0
    ) -> bool:
        """Take so many steps, which shorten to nothing over the second half. Returns whether there was time for all.

        Under a deadline they shorten as the time runs out, if that comes first.
        """
        compile_from_now_on()  # the steps would magnify the other rounding of a first use, and so not repeat
        budget, n = Budget.current(), len(targets.y)
        if math.isnan(self._first_ridge):
            self._first_ridge = _FIRST_RIDGE * float(self._kernel.diag(take(X, slice(SAMPLE_ROWS))).mean() or 1.0)
        allowed, samples = budget.deadline.end - time.time(), self._samples(X, n, steps)
        try:
            for step in range(steps):
                if budget.out_of_time():
                    return False
                left = min(
                    1 - step / steps, 1.0 if allowed == math.inf else (budget.deadline.end - time.time()) / allowed
                )
                rows = next(samples)
                self._step(take(X, rows), targets.take(rows), n, _PACE * pace * min(1.0, 2 * left))
                tick()
        except OutOfTime:
            return False
        return True

    def _measure(self, X: arrays.Collection, targets: Targets) -> tuple[Score, Floats]:
        """The criterion on these rows, and its derivatives in the offsets. It tries float32, if that may do."""
        if self.history and self.ridge > _FLOAT32_RIDGE * self._peak * targets.weights.max():
            try:
                return self._gradient(X, targets, np.float32)
            except np.linalg.LinAlgError:
                pass
        try:
            return self._gradient(X, targets, np.float64)
        except np.linalg.LinAlgError:
            raise ValueError(
                f"{self._kernel!r} is not non-negative definite on these rows, or overflows on them, so it cannot be "
                "learned. Use a definite kernel, such as Gaussian, and scale X."
            ) from None

    def _gradient(self, X: arrays.Collection, targets: Targets, dtype: Any) -> tuple[Score, Floats]:
        with np.errstate(over="ignore", invalid="ignore"):
            K, backward = self._kernel.differentiate(X, dtype)
            self._peak = float(K.diagonal().max())
            A = K.copy()
            A.flat[:: len(A) + 1] += self.ridge / targets.weights
            score = CRITERIA[self._criterion](A, targets)
            found, by_ridge = backward(score.gradient).parameters, score.gradient.diagonal() @ (1 / targets.weights)
            parts = [np.ravel(found[slot.name] * slot.slopes) for slot in self._slots]
        gradient = np.concatenate([*parts, [by_ridge * (self.ridge - _LEAST_RIDGE * self._peak)]])
        if not np.isfinite(gradient).all():
            raise np.linalg.LinAlgError("The gradient is not finite.")
        return score, gradient

    def _step(self, X: arrays.Collection, targets: Targets, n: int, length: float) -> None:
        score, gradient = self._measure(X, targets)
        if not score.rows:  # every row of the sample is in one fold
            return
        self.history.append(score.value / score.rows)
        gradient *= min(n, max(_PRIOR_ROWS, len(targets.y))) / score.rows
        if self._criterion == "loo":  # an error becomes nats, as if it were normal; outputs are partly alike
            self._typical += (self.history[-1] - self._typical) * (1 - _SMOOTHING if self._typical else 1.0)
            gradient *= math.sqrt(targets.y.shape[1]) / (2 * self._typical or 1.0)
        pulls = self._is_sparse * _PULL * expit(self._offsets - _NEGLIGIBLE)
        gradient += self._shrinkage * (self._stiffness * self._offsets + pulls)
        self._means += (1 - _MOMENTUM) * (gradient - self._means)
        self._squares += (1 - _MEMORY) * (gradient**2 - self._squares)
        steps = len(self.history)
        moves = self._means / (1 - _MOMENTUM**steps) / (np.sqrt(self._squares / (1 - _MEMORY**steps)) + 1e-3)
        self._offsets = np.clip(self._offsets - length * self._paces * moves, -_FARTHEST, _FARTHEST)
        place(self._slots, self._offsets)

    def _samples(self, X: arrays.Collection, n: int, steps: int) -> Iterator[Indices]:
        size, random = self._sample_rows, self._random
        while n <= size:
            yield np.arange(n)
        unused, near = np.zeros(0, np.intp), list[Indices]()
        for step in range(steps):
            if self._is_local and step % 2 and len(self.history) >= _WARM_UP * steps:
                near = near or neighbourhoods(self._kernel, X, _NEIGHBOURHOODS, size, random)
                yield near.pop()
                continue
            if len(unused) < size:
                unused = random.choice(n, min(n, size * steps), replace=False)
            yield unused[:size]
            unused = unused[size:]


def neighbourhoods(
    kernel: Kernel, X: arrays.Collection, number: int, size: int, random: np.random.Generator
) -> list[Indices]:
    """So many sets of rows, each of those that are nearest to a random one, by the kernel's distance."""
    pool = random.choice(count(X), min(count(X), max(_MOST_NEIGHBOURS, size)), replace=False)
    gram = kernel.evaluator(take(X, pool))
    distances = gram.diag() - 2 * gram.block(np.arange(min(number, len(pool))), np.arange(len(pool)))
    return list(pool[np.argsort(distances, kind="stable")[:, :size]])
