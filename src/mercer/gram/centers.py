"""Choosing centres from a sample of the rows."""

import numpy as np

from mercer.compute.arrays import Collection, Floats, Indices
from mercer.gram.computed import ComputedGram
from mercer.gram.low_rank import LowRank
from mercer.kernels import Kernel


def uniform(weights: Floats, count: int, seed: int) -> Indices:
    """Distinct rows, each drawn in proportion to its weight."""
    with np.errstate(over="ignore"):
        arrivals = np.random.default_rng(seed).exponential(size=len(weights)) / weights
    return np.sort(np.argsort(arrivals, kind="stable")[:count])


def pivoted(kernel: Kernel, X: Collection, weights: Floats, count: int, seed: int, threads: int) -> Indices:
    """Rows drawn in proportion to what the earlier ones leave unexplained; fewer, if they explain all."""
    low_rank = LowRank(ComputedGram(kernel.evaluator(X), threads), np.arange(len(weights)), count, seed)
    low_rank.grow(count, weights)
    return np.sort(low_rank.pivots) if len(low_rank.pivots) else np.arange(1)
