"""The null space at a problem's points."""

from typing import NamedTuple, Self

import numpy as np

from mercer.compute.arrays import Floats, Mask

_RANK = 1e-11  # of the largest singular value, once the columns are of one size


class Basis(NamedTuple):
    """T = functions @ mixing, whose columns are independent, and orthonormal on the rows that have weight."""

    T: Floats
    mixing: Floats
    sizes: Floats  # each function's largest value

    @classmethod
    def of(cls, functions: Floats, used: Mask) -> Self:
        """From the null space's functions, one in each column. Any that the others span are merged with them."""
        part = functions[used]
        if not part.size:
            return cls(functions[:, :0], np.zeros((functions.shape[1], 0)), np.zeros(functions.shape[1]))
        sizes = abs(part).max(axis=0)
        sizes[sizes == 0] = 1.0
        _, values, directions = np.linalg.svd(part / sizes, full_matrices=False)
        kept = values > _RANK * values[0]
        mixing = directions[kept].T / values[kept] / sizes[:, None]
        return cls(functions @ mixing, mixing, sizes)

    def rounding(self, d: Floats) -> Floats:
        """How far each output's Td may be from functions @ (mixing @ d), which is how a model computes it."""
        return np.asarray(2.0**-52 * self.sizes @ (abs(self.mixing) @ abs(d)))
