"""The functions of one main effect, in coordinates in which its penalty is a sum of squares.

Each function averages to 0 over the training rows. That makes the decomposition an ANOVA: an interaction's functions
are products of these, and so average to 0 in each of their arguments.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mercer.compute.arrays import Floats, Indices, Mask
from mercer.compute.linalg import least_squares, singular_vectors
from mercer.gram.base import strips
from mercer.kernels import CubicSpline, Expansion, Kernel, PeriodicSpline, ThinPlate
from mercer.kernels.null_spaces import NullSpace, Polynomials
from mercer.problems.basis import Basis
from mercer.problems.nystroem.basis import NystroemBasis
from mercer.terms import Cubic, Periodic, Surface, Term

# The kinds of function. Those of one kind in one term are a part, with one smoothing parameter. The linear have none.
LINEAR, SMOOTH, LEVEL, BLANK = range(4)

_SAMPLE_ROWS = 2000  # that order the smooth functions, and take the linear ones out of them
_PHASES = 1e9  # in a period; phases that differ by less differ by rounding


@dataclass(frozen=True, eq=False)
class LevelSpace:
    """A factor's functions: the indicator of each level, less its share. A missing or new level is the last one."""

    columns: Indices
    shares: Floats

    @classmethod
    def of(cls, columns: Indices, rows: Floats, weights: Floats, levels: int) -> Self:
        codes = np.nan_to_num(rows[:, columns[0]], nan=levels).astype(np.intp)
        return cls(columns, np.bincount(codes, weights, levels + 1) / weights.sum())

    @property
    def kinds(self) -> Indices:
        return np.full(len(self.shares), LEVEL)

    @property
    def sizes(self) -> Floats:
        return np.ones(len(self.shares))

    def values(self, rows: Floats) -> Floats:
        """A row for each function."""
        codes = np.nan_to_num(rows[:, self.columns[0]], nan=len(self.shares) - 1)
        return np.asarray((codes == np.arange(len(self.shares))[:, None]) - self.shares[:, None])


@dataclass(frozen=True, eq=False)
class SplineSpace:
    """The linear functions of some columns, the smooth ones from the least wiggly on, and a mark of missing cells.

    Attributes
    ----------
    origin, span : the functions take (x - origin)/span.
    functions : one output for each but the mark. They count as 0 where a cell is missing.
    kinds : of each function.
    sizes : each one's root mean square.
    blank_share : of the training rows. There is a mark if this is neither 0 nor 1.
    """

    columns: Indices
    origin: Floats
    span: float
    functions: Expansion
    kinds: Indices
    sizes: Floats
    blank_share: float

    @classmethod
    def of(cls, term: Term, columns: Indices, rows: Floats, weights: Floats, centers: int) -> Self:
        """With at most so many centres."""
        is_known = ~np.isnan(rows[:, columns]).any(axis=1)
        share = float(weights[~is_known].sum() / weights.sum()) if is_known.any() else 1.0
        x, weights = rows[is_known][:, columns], weights[is_known]
        if not len(x):
            x, weights = np.zeros((1, len(columns))), np.ones(1)
        origin, span = x.min(axis=0), float(term.period if isinstance(term, Periodic) else np.ptp(x, axis=0).max() or 1)
        functions, kinds, sizes = _functions(term, (x - origin) / span, weights / weights.sum(), centers)
        if 0 < share < 1:
            kinds, sizes = np.r_[kinds, BLANK], np.r_[sizes, 1.0]
        return cls(columns, origin, span, functions, kinds, sizes, share)

    def values(self, rows: Floats) -> Floats:
        """A row for each function."""
        x, out = (rows[:, self.columns] - self.origin) / self.span, np.empty((len(self.kinds), len(rows)))
        is_blank, count = np.isnan(x).any(axis=1), np.size(self.functions.intercept)
        out[:count] = _by_function(self.functions, np.nan_to_num(x))
        out[:count, is_blank] = 0.0
        out[count:] = is_blank - self.blank_share
        return out


Space = LevelSpace | SplineSpace


def _functions(term: Term, x: Floats, shares: Floats, most: int) -> tuple[Expansion, Indices, Floats]:
    """A term's functions of the scaled points, with their kinds and sizes."""
    (kernel, centers), (sample, roots) = _centers(term, x, most), _sample(x, shares)
    null_space = NullSpace(True, None if isinstance(term, Periodic) else Polynomials.on(x, shares, 1))
    T = roots * null_space(sample)
    null_coef, coef, sizes = _lines(T, roots, np.ptp(x, axis=0) > 0), np.zeros((0, 0)), np.zeros(0)
    lines = null_coef.shape[1]
    if len(centers) and (basis := NystroemBasis(kernel, centers, null_space, T)).size:
        centers = basis.centers
        coef = basis.coefficients(np.eye(basis.size + basis.null_size, basis.size))[: len(centers)]
        smooth = roots * Expansion(kernel, centers, coef).evaluate(sample)
        linear_parts = least_squares(T, smooth)
        sizes, directions = singular_vectors(smooth - T @ linear_parts)  # a rotation leaves the penalty as it is
        coef, null_coef = coef @ directions.T, np.c_[null_coef, -linear_parts @ directions.T]
    coef = np.c_[np.zeros((len(coef), lines)), coef]
    functions = Expansion(kernel, centers[: len(coef)], coef, *null_space.split(null_coef))
    functions.intercept -= sum(_by_function(functions, x[run]) @ shares[run] for run in strips(len(x), 8 * len(coef)))
    return functions, np.repeat([LINEAR, SMOOTH], [lines, len(sizes)]), np.r_[np.ones(lines), sizes]


def _sample(x: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Points that stand for all, and a column with the roots of their shares."""
    if len(x) <= _SAMPLE_ROWS:
        return x, np.sqrt(shares)[:, None]
    drawn = np.random.default_rng(0).choice(len(x), _SAMPLE_ROWS, p=shares)
    rows = np.r_[drawn, x.argmin(axis=0), x.argmax(axis=0)]  # the ends, so that a column that is mostly 0 still varies
    return x[rows], np.full((len(rows), 1), len(rows) ** -0.5)


def _lines(T: Floats, roots: Floats, varies: Mask) -> Floats:
    """The null space's coefficients of independent linear functions, given it on the sample, times the roots.

    Each has a spread of 1. That is its interquartile range if this is less than its standard deviation, since a few far
    values would otherwise make the weak prior on its coefficient a strong one.
    """
    centered = (T - roots * (roots * T).sum(axis=0))[:, 1:] * varies
    slopes = Basis.of(centered, np.ones(len(T), bool)).mixing
    ranges = [np.ptp(np.quantile(np.unique(values.round(9)), [0.25, 0.75])) for values in (centered @ slopes / roots).T]
    return np.vstack([np.zeros(len(ranges)), slopes / np.clip(ranges, 1e-6, 1.0)])


def _by_function(f: Expansion, x: Floats) -> Floats:
    """f(x) transposed. With as many outputs as centres, one block and one product are the quickest way to it."""
    T = NullSpace(True, f.null_space)(x)
    K = f.kernel.evaluator(f.centers).at(x).block(np.arange(len(x)), np.arange(len(f.centers)))
    values = f.coef.T @ K.T
    values += np.vstack([f.intercept, f.null_coef]).T @ T.T
    return values


def _centers(term: Term, x: Floats, most: int) -> tuple[Kernel, Floats]:
    """The term's kernel, and at most so many centres. Those of one column are quantiles of its distinct values."""
    if isinstance(term, Surface):
        return ThinPlate(2, 2), _spread_out(x, most)
    if isinstance(term, Periodic):
        values = np.unique(np.round(x[:, 0] * _PHASES) % _PHASES) / _PHASES
        ranks = np.linspace(0, len(values), min(most, len(values)), endpoint=False)
        return PeriodicSpline(), values[ranks.astype(np.intp), None]
    values = np.unique(x[:, 0]) if isinstance(term, Cubic) and most else x[:0, 0]
    ranks = np.linspace(0, len(values) - 1, min(most, len(values)))
    return CubicSpline((0.0, 1.0)), values[np.rint(ranks).astype(np.intp), None]


def _spread_out(x: Floats, most: int) -> Floats:
    """Some of the points, each of which is the farthest from those before it."""
    x = np.unique(x[:: 1 + len(x) // (10 * _SAMPLE_ROWS)], axis=0)
    distances, chosen = np.full(len(x), np.inf), list[int]()
    while len(chosen) < min(most, len(x)):
        chosen.append(int(distances.argmax()))
        distances = np.minimum(distances, np.square(x - x[chosen[-1]]).sum(axis=1))
    return x[chosen]
