"""A sparse inverse Cholesky factor (Vecchia, 1988) of what a low-rank factor leaves out of W⁻¹ + K.

A rough kernel's eigenvalues fall so slowly that no affordable rank explains it. But given its nearest neighbours, a
point depends little on the rest. So the rows are shuffled, and each small group of them is conditioned on the earlier
rows that are nearest to its members. With the low-rank factor, this is the preconditioner of Zhao and others (2024).
"""

from typing import NamedTuple

import numpy as np

from mercer.compute.arrays import Floats, Indices
from mercer.compute.budget import Budget
from mercer.compute.linalg import ridged_cholesky, solve_lower
from mercer.compute.tiles import dot_products
from mercer.gram import Gram
from mercer.gram.triangle import Triangle

# The rows that share one small factor, and the neighbours of each. With 16 and 16, a tenth of the steps are saved.
_GROUP, _NEIGHBOURS = 32, 8

BYTES_PER_ROW = 8 * _GROUP * (_NEIGHBOURS + 1)


class _Group(NamedTuple):
    own: Indices
    given: Indices  # the rows that it is conditioned on, and then its own
    weights: Floats  # its rows of the factor


class Vecchia:
    """U, with UᵀU near the inverse of diag(noise) + K - FFᵀ. `factor` is Fᵀ, and `whitened` becomes UF.

    With `keeps`, the values that the search for neighbours computes are kept for `product`.
    """

    def __init__(self, gram: Gram, rows: Indices, factor: Floats, noise: Floats, keeps: bool) -> None:
        self._order = order = np.random.default_rng(0).permutation(len(rows))
        self._triangle = triangle = Triangle(gram, rows[order], keeps)
        F, halves = np.ascontiguousarray(factor.T), gram.diag()[rows[order]].astype(np.float32) / 2
        self.whitened = np.empty(F.shape)

        def group(own: Indices, earlier: Indices) -> _Group:
            given = np.concatenate([earlier, own])
            points, known = rows[given], F[given]
            matrix = gram.block(points, points) - dot_products(known)
            matrix.flat[:: len(given) + 1] += noise[given]
            weights = solve_lower(ridged_cholesky(matrix), np.eye(len(given), len(own), -len(earlier)), True).T
            self.whitened[own] = weights @ known
            return _Group(own, given, weights)

        def groups(start: int) -> list[_Group]:
            values, found = triangle.band(start), []
            for at in range(0, len(values), _GROUP):
                earlier = np.arange(first := start + at)
                if first > _GROUP * _NEIGHBOURS:
                    distances = halves[:first] - values[at : at + _GROUP, :first]  # but for a constant in each row
                    earlier = np.unique(np.argpartition(distances, _NEIGHBOURS)[:, :_NEIGHBOURS])
                found.append(group(order[first : first + _GROUP], order[earlier]))
            return found

        self._groups = [each for found in Budget.current().map(groups, triangle.starts) for each in found]

    @property
    def log_determinant(self) -> float:
        """That of the matrix whose inverse UᵀU is."""
        return -2 * sum(float(np.log(weights[:, -len(own) :].diagonal()).sum()) for own, _, weights in self._groups)

    def product(self, coef: Floats) -> Floats:
        """K @ coef, in float32."""
        out = np.empty(coef.shape)
        out[self._order] = self._triangle.product(coef[self._order])
        return out

    def times(self, x: Floats) -> Floats:
        """Ux."""
        out = np.empty(x.shape)
        for own, given, weights in self._groups:
            out[own] = weights @ x[given]
        return out

    def transposed_times(self, x: Floats) -> Floats:
        """Uᵀx."""
        out = np.zeros(x.shape)
        for own, given, weights in self._groups:
            out[given] += weights.T @ x[own]
        return out
