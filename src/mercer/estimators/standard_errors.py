"""Wahba's standard errors and the degrees of freedom of a least-squares fit, from the fitted function alone."""

from functools import cached_property
from typing import Any

import numpy as np

from mercer.compute.arrays import Collection, Floats
from mercer.compute.host import thread_count
from mercer.compute.points import median_row
from mercer.data.collections import count, take
from mercer.gram import gram
from mercer.kernels import Expansion, Linear
from mercer.kernels.fused import FusedEvaluator
from mercer.kernels.null_spaces import NullSpace, TabulatedNullSpace
from mercer.solvers.smooth.posterior import Posterior

_BATCH_VALUES = 1 << 22  # 32 MB of kernel values at a time


class Unavailable(ValueError, AttributeError):
    """Also an AttributeError, so that tools which list a model's attributes pass over this one."""


class StandardErrors:
    """`prices` holds C: one for all the outputs, or one for each."""

    def __init__(
        self, f: Expansion, space: NullSpace, weights: Floats, prices: Floats, budget: float, n_jobs: int | None
    ) -> None:
        self._f, self._weights, self._prices, self._threads = f, weights, prices, thread_count(n_jobs)
        self._null_space, levels = space, np.unique(prices)
        if np.isinf(prices).any():
            raise Unavailable("df_ and return_std need alpha above 0.")
        if (needed := 8 * len(weights) ** 2 * len(levels)) > max(budget, 8e6):
            raise Unavailable(
                f"df_ and return_std need the whole Gram of {len(weights)} rows, which is more than cache_size "
                f"allows. Set cache_size={needed // 2**20 + 1} or more."
            )
        self._origin = median_row(f.centers) if type(f.kernel) is Linear and space.has_constant else None
        shared = gram(f.kernel, f.centers, max(budget - needed, 0.0), self._threads, self._origin)
        rows = np.arange(len(weights))
        functions = space.at_centers if isinstance(space, TabulatedNullSpace) else space(f.centers)
        self._posteriors = {C: Posterior(shared, rows, 2 * C * weights, functions) for C in levels.tolist()}

    @cached_property
    def degrees_of_freedom(self) -> Any:
        each = [self._posteriors[C].degrees_of_freedom for C in self._prices.tolist()]
        return each[0] if len(each) == 1 else np.array(each)

    def at(self, X: Collection) -> Floats:
        """A row for each point, and a column for each output."""
        f, weights, used = self._f, self._weights, self._weights > 0
        # A residual is c/(2Cw), and the prior's variance is 2C times the noise's.
        squares = (f.coef.reshape(len(weights), -1)[used] ** 2 / weights[used, None]).sum(axis=0) / (2 * self._prices)
        spare = weights.sum() - self.degrees_of_freedom
        if not np.all(spare > 0):
            raise ValueError(
                "The noise cannot be estimated: the fit has as many degrees of freedom as there are rows. "
                "Sample weights count as copies, so scale them up if they are shares; otherwise regularize more."
            )
        if self._origin is None:
            evaluator = f.kernel.evaluator(f.centers)
        else:
            evaluator = FusedEvaluator(f.kernel, f.centers, Linear().formula(), self._origin)
        parts, step = [], 1 + _BATCH_VALUES // len(weights)
        for start in range(0, count(X), step):
            batch = take(X, slice(start, start + step))
            points, rows = evaluator.encode(batch), np.arange(count(batch))
            between = evaluator.block(points, rows, evaluator.centers, np.arange(len(weights)), self._threads).T
            arguments = between, evaluator.diag(points), self._null_space(batch)
            variances = {C: posterior.variances(*arguments) for C, posterior in self._posteriors.items()}
            parts.append(np.transpose([variances[C] for C in self._prices.tolist()]))
        return np.asarray(np.sqrt(np.concatenate(parts) * squares / spare))
