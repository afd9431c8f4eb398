"""The functions that m centres span, with coordinates in which ‖h‖ is the Euclidean norm.

If K = LLᵀ on the centres, then h = Σ c_j K(z_j, ·) has the coordinates a = Lᵀc. A point's features are
φ(x) = L⁻¹K(Z, x), so that h(x) = a·φ(x).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import linalg

from mercer.compute import cells
from mercer.compute.arrays import Array, Collection, Floats, Indices
from mercer.compute.budget import Budget
from mercer.compute.linalg import pivoted_cholesky, singular_vectors, solve_lower
from mercer.data.collections import count, take
from mercer.gram.base import Gram, strips
from mercer.kernels.base import BaseKernel
from mercer.kernels.null_spaces import needed_null_space
from mercer.problems.basis import RANK

Functions = Callable[[Collection], Floats]

NEGLIGIBLE = cells.NEGLIGIBLE[np.dtype(np.float64)]
_DEPENDENT = 1e-13  # a centre whose squared sine to the others' span is under this adds only rounding error
_INDEFINITE = -1e-5  # a squared sine under this is no rounding error
_SMALLEST_ISLAND = 192  # centres; smaller islands are merged, or their Python calls would outweigh their work
_PROBES = 64  # centres on which the error of float32 is measured
_INDEFINITE_KERNEL = (
    "n_centers needs a non-negative definite kernel, and {!r} is not one on the centres. "
    "Use a definite kernel, such as 'rbf', or fit exactly with n_centers=None."
)


@dataclass(frozen=True, eq=False)
class Frame:
    """What a block of rows must know of a span. It is as small as the centres, so it can travel.

    Under a narrow kernel, such as a Gaussian on one-hot columns, the centres fall into *islands* between which
    the kernel is negligible. Island g is the centres from `bounds[g]` to `bounds[g + 1]`.
    """

    kernel: BaseKernel
    gram: Gram
    bounds: Indices
    null_space: Functions


class Island:
    """Coordinates for one island's centres.

    A kernel that is definite only on Tᵀc = 0 has *anchors*: the first few centres, whose coefficients follow
    from the others' by that constraint, through the matrix `ties`.
    """

    def __init__(self, factor: Floats, ties: Floats) -> None:
        self._factor, self._ties, self.size = factor, ties, len(factor)

    def coefficients(self, coordinates: Floats) -> Floats:
        """The coefficients c of the function whose coordinates are a."""
        free = solve_lower(self._factor, coordinates, transposed=True)
        return np.concatenate([self._ties @ free, free]) if len(self._ties) else free

    def features(self, values: Array) -> Array:
        """The transpose: φ(x), given K(Z, x) in each column. It keeps their precision, and may overwrite them."""
        if anchors := len(self._ties):
            values = values[anchors:] + (self._ties.T @ values[:anchors]).astype(values.dtype)
        return solve_lower(self._single if values.dtype == np.float32 else self._factor, values, overwrite=True)

    @cached_property
    def _single(self) -> Array:
        return self._factor.astype(np.float32)


class NystroemBasis:
    """The span of K(z, ·) over some centres z, plus a null space.

    A function in it is a matrix with a column for each output. Its rows are the coordinates of h, or else the
    centres' coefficients, and then the same of the null space.

    Attributes
    ----------
    chosen : the centres that are kept, by position and in their new order. The others depend on these.
    size : the number of coordinates of h.
    mixing : the matrix that takes the null space's coordinates to its coefficients. It is made from `sampled`, the
        null space on a sample of the rows, so that raw columns hide no direction from Newton.
    reach : the largest ‖K(z, ·)‖², so that h(z)² <= reach·‖h‖².
    """

    def __init__(self, kernel: BaseKernel, centers: Collection, null_space: Functions, sampled: Floats) -> None:
        gram, functions = kernel.evaluator(centers), null_space(centers)
        constraints = needed_null_space(kernel, centers, np.ones(len(functions)))(centers)
        self.mixing = _whitening(sampled)
        self.islands: list[Island] = []
        self.reach, self.null_size = 0.0, functions.shape[1]
        kept, lengths = [], np.zeros(count(centers))
        for members in _find_islands(gram):
            K = gram.block(members, members)
            for run in strips(len(K), len(K)):
                Budget.current().check()
                lengths[members[run]] = np.sqrt(abs(K[run]).max(axis=1))
            if not np.isfinite(lengths).all():
                raise ValueError("The kernel's values overflow float64. Scale X, or lower gamma or the degree.")
            anchors, others, ties, K = _constrained(K, constraints[members])
            self.reach = max(self.reach, K.diagonal().max(initial=0.0))
            order, factor = _factorize(K, kernel)
            self.islands.append(Island(factor, ties[:, order]))
            kept.append(members[np.concatenate([anchors, others[order]])])
        self.chosen = np.concatenate(kept)
        self.centers = take(centers, self.chosen)
        self._lengths, self._null_sizes = lengths[self.chosen], abs(functions).max(axis=0)
        bounds = np.cumsum([0, *map(len, kept)])
        self.frame = Frame(kernel, kernel.evaluator(self.centers) if len(self.chosen) else gram, bounds, null_space)
        ends = np.cumsum([0, *(island.size for island in self.islands)]).tolist()
        self.size: int = ends[-1]
        self.slices = [slice(*pair) for pair in pairwise(ends)]

    def coefficients(self, x: Floats) -> Floats:
        """The coefficients of the function with these coordinates."""
        parts = [island.coefficients(x[part]) for island, part in zip(self.islands, self.slices, strict=True)]
        return np.concatenate([*parts, self.mixing @ x[self.size :]])

    def rounding_errors(self, x: Floats) -> tuple[float, float]:
        """Estimates of float64's error in f at a row, and in ‖h‖². Nearly dependent centres have large coefficients."""
        coef, null_coef = np.split(self.coefficients(x), [len(self.chosen)])
        roundoff, terms = 2.0**-52 * self.frame.gram.roundoffs, np.linalg.norm(coef * self._lengths[:, None])
        null_part = 2.0**-52 * np.linalg.norm(null_coef * self._null_sizes[:, None])
        return float(roundoff * terms * self._lengths.max(initial=0.0) + null_part), float(roundoff * terms**2)

    def pull_back(self, gradient: Floats) -> Floats:
        """A gradient in the coordinates, given one in the coefficients."""
        *parts, null = np.split(gradient.copy(), self.frame.bounds[1:])
        return np.concatenate([*map(Island.features, self.islands, parts), self.mixing.T @ null])

    def float32_noise(self) -> float:
        """The most that float32 adds to h(x)², on average over x, for ‖h‖ = 1. It is measured on some centres."""
        gram, worst = self.frame.gram, 0.0
        if gram.float32_error is None:
            return math.inf
        for island, bounds in zip(self.islands, pairwise(self.frame.bounds), strict=True):
            cols = np.arange(*bounds)
            rows = cols[:: len(cols) // _PROBES + 1]
            single = np.empty((len(rows), len(cols)), np.float32)
            gram.fill(rows, cols, single)
            share = len(cols) / len(self.chosen) / len(rows)
            worst = max(worst, share * np.linalg.norm(island.features((gram.block(rows, cols) - single).T), 2) ** 2)
        return worst

    def projection(self, values: Floats) -> Floats:
        """The coordinates of the h in the span that is nearest to one with these values at the centres."""
        return self.pull_back(np.concatenate([values, np.zeros((self.null_size, values.shape[1]))]))


def _whitening(functions: Floats) -> Floats:
    """A square matrix that makes these columns orthogonal, with mean squares of 1, as far as they are independent."""
    if functions.shape[1] <= 1 and (functions == 1).all():
        return np.eye(functions.shape[1])
    sizes = abs(functions).max(axis=0)
    sizes[sizes == 0] = 1.0
    padded = np.pad(functions / sizes, ((0, max(0, len(sizes) - len(functions))), (0, 0)))
    values, directions = singular_vectors(padded)
    values = values / math.sqrt(len(functions))
    return np.asarray(directions.T / np.where(values > RANK * values[0], values, 1.0) / sizes[:, None])


def _find_islands(gram: Gram) -> list[Indices]:
    """Groups of centres with a negligible kernel between any two groups, by breadth-first search."""
    left = np.arange(gram.size)
    groups: list[Indices] = []
    while gram.peak and len(left) >= 2 * _SMALLEST_ISLAND:
        group = frontier = left[:0]
        while len(left) and (len(frontier) or len(group) < _SMALLEST_ISLAND):
            if not len(frontier):
                group, frontier, left = np.append(group, left[0]), left[:1], left[1:]
            near = gram.product(left, frontier, np.ones(len(frontier))) > NEGLIGIBLE * gram.peak
            group, frontier, left = np.append(group, left[near]), left[near], left[~near]
        groups.append(group)
    return [*groups, left] if len(left) else groups


def _constrained(K: Floats, T: Floats) -> tuple[Indices, Indices, Floats, Floats]:
    """Anchors, the other centres, the ties between them, and the Gram of the others' tied functions."""
    if not T.shape[1]:
        return np.arange(0), np.arange(count(K)), np.zeros((0, len(K))), K
    R, order = linalg.qr(T.T, mode="r", pivoting=True)
    rank = np.count_nonzero(abs(R.diagonal()) > RANK * abs(R[0, 0]))
    anchors, others = order[:rank], order[rank:]
    ties = -linalg.solve_triangular(R[:rank, :rank], R[:rank, rank:])
    half = K[np.ix_(anchors, others)] + K[np.ix_(anchors, anchors)] @ ties / 2
    tied, least = np.empty((len(others),) * 2), _DEPENDENT * max(K.max(), -K.min())
    for run in strips(len(others), len(others)):
        Budget.current().check()
        part = K[np.ix_(others[run], others)] + ties.T[run] @ half + half.T[run] @ ties
        tied[run] = np.where(abs(part) < least, 0.0, part)  # a copy of an anchor leaves rounding error, of either sign
    return anchors, others, ties, tied


def _factorize(K: Floats, kernel: BaseKernel) -> tuple[Indices, Floats]:
    """Independent centres, and the Cholesky factor of their Gram. K is overwritten."""
    diagonal = K.diagonal().copy()
    if diagonal.min(initial=0.0) < _INDEFINITE * abs(diagonal).max(initial=0.0):
        raise ValueError(_INDEFINITE_KERNEL.format(kernel))
    if not (diagonal > 0).any():
        return np.arange(0), np.zeros((0, 0))
    lengths = np.sqrt(np.where(diagonal > 0, diagonal, np.inf))
    for row, length in zip(K, lengths, strict=True):  # by rows, so that no second matrix is made
        Budget.current().check()
        row /= length * lengths
        row[abs(row) < NEGLIGIBLE] = 0.0  # their products would be denormal, and slow
    factor, pivots, rank = pivoted_cholesky(K, _DEPENDENT)
    left_out = factor[rank:, :rank]
    if not kernel.definite and (1 - np.einsum("ij,ij->i", left_out, left_out)).min(initial=0.0) < _INDEFINITE:
        raise ValueError(_INDEFINITE_KERNEL.format(kernel))
    order, factor = pivots[:rank], np.asfortranarray(factor[:rank, :rank])
    factor *= lengths[order, None]
    return order, factor
