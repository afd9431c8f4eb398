"""The null space at a problem's points."""

from typing import NamedTuple, Self

import numpy as np

from mercer.compute.arrays import Floats, Mask

_RANK = 1e-11  # of the largest singular value, once the columns are of one size
_REBALANCING = 0.01  # the relative change in c, as a root mean square, within which Tᵀc = 0 must be


class Basis(NamedTuple):
    """T = functions @ mixing, whose columns are independent, and orthonormal on the rows that have weight."""

    T: Floats
    mixing: Floats
    functions: Floats
    sizes: Floats  # each function's largest value

    @classmethod
    def of(cls, functions: Floats, used: Mask) -> Self:
        """From the null space's functions, one in each column. Any that the others span are merged with them."""
        part = functions[used]
        if not part.size:
            return cls(functions[:, :0], np.zeros((functions.shape[1], 0)), functions, np.zeros(functions.shape[1]))
        sizes = abs(part).max(axis=0)
        sizes[sizes == 0] = 1.0
        _, values, directions = np.linalg.svd(part / sizes, full_matrices=False)
        kept = values > _RANK * values[0]
        mixing = directions[kept].T / values[kept] / sizes[:, None]
        return cls(functions @ mixing, mixing, functions, sizes)

    def rounding(self, d: Floats) -> Floats:
        """How far each output's Td may be from functions @ (mixing @ d), which is how a model computes it."""
        return np.asarray(2.0**-52 * self.sizes @ (abs(self.mixing) @ abs(d)))


def balance_factor(functions: Floats, c: Floats) -> Floats:
    """What `is_near_balance` needs of some rows. The factors of several blocks of rows can be stacked."""
    root = np.sqrt(abs(c[c != 0]))
    return np.asarray(np.linalg.qr(np.c_[root[:, None] * functions[c != 0], root * np.sign(c[c != 0])], mode="r"))


def is_near_balance(*factors: Floats) -> bool:
    """Whether a small relative change in each coefficient would make Tᵀc = 0, given a factor for each output.

    A small Tᵀc is not enough. A function that is huge on a few far rows, whose coefficients are 0, is tiny on all the
    others, and a huge multiple of it may still lower the objective.
    """
    change = size = 0.0
    for factor in factors:
        span, target = Basis.of(factor[:, :-1], np.ones(len(factor), bool)).T, factor[:, -1]
        change, size = change + np.square(span.T @ target).sum(), size + float(target @ target)
    return bool(change <= _REBALANCING**2 * size)
