"""Kernels on mapped points, K(φ(x), φ(z)), where the map has parameters to learn.

Each point is mapped once, so the inner kernel keeps its fused tile.
"""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from mercer.compute.arrays import Array, Collection, Floats, Indices, Matrix
from mercer.data.collections import as_matrix, dense
from mercer.docstrings import documented
from mercer.gram import Gram
from mercer.kernels.algebra import Kernel, Unary, mapped_gram
from mercer.kernels.base import BaseKernel
from mercer.kernels.glossary import SHARED
from mercer.kernels.learnable import Differentiated, Gradients, Learnable
from mercer.parameters import COUNT, NONE, POSITIVE, Rule, number
from mercer.registry import KERNELS

# From the derivatives in the mapped points to those in the map's parameters and, if asked, in the points themselves.
Back = Callable[[Matrix, bool], Gradients]

_MOST_IN_METRIC = 10_000  # columns of a full metric, which then takes 800 MB
_SAMPLE_ROWS = 20_000  # that set a warp's knots, or a metric's first directions
_MOST_PIECES = 1024
_STEEPEST = 12.0  # the logarithm of a piece's greatest slope, so that one far value cannot overflow a distance
# A value that many rows share counts as this power of their number. By rows alone, a column of mostly zeros would have
# no knots among its other values, and by distinct values alone, a long tail would take them all.
_CROWDING = 0.3
_STANDS_OUT = 10  # times as many rows as a typical value has


def _array_rule(wanted: str, dimensions: tuple[int, ...], kinds: str = "iuf", least: float = -np.inf) -> Rule:
    """The rule for None, or an array of finite numbers that has one of these numbers of dimensions."""

    def accepts(value: Any) -> bool:
        try:
            array = np.asarray(value)
        except ValueError:
            return False
        is_shaped = array.ndim in dimensions and (array.dtype.kind in kinds or not array.size)
        return is_shaped and bool((np.isfinite(array) & (array >= least)).all())

    return Rule(accepts, wanted) | NONE


_ON_NUMBERS = Rule(lambda kernel: isinstance(kernel, Kernel) and kernel.numeric, "a Kernel on rows of numbers")
_POSITIONS = _array_rule("a list of positions from 0", (1,), "iu", 0)


def by_column(X: Matrix, factors: Floats) -> Matrix:
    """X with each column multiplied by its factor."""
    if not sparse.issparse(X):
        return X * factors
    X = sparse.csr_array(X)
    return sparse.csr_array((X.data * factors[X.indices], X.indices, X.indptr), X.shape)


def column_dots(X: Matrix, Z: Matrix) -> Floats:
    """The dot product of each column of X with the same column of Z."""
    X, Z = (Z, X) if sparse.issparse(Z) else (X, Z)
    return np.ravel(X.multiply(Z).sum(axis=0) if sparse.issparse(X) else np.einsum("ij,ij->j", X, Z))


@documented(SHARED)
class Transformed(Unary):
    """A subclass defines its map with the way back through it, and the parameters that the training points give it."""

    shares_points = False

    def transform(self, X: Collection) -> Matrix:
        """Return the mapped points. The kernel must be resolved, as a fitted or a learned one is.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray or sparse matrix of shape (n, mapped features)
            The points as the kernel inside sees them.

        Examples
        --------
        >>> from mercer import kernels
        >>> X = [[1, 1], [2, 2]]
        >>> kernels.Weighted(kernels.Gaussian(), [10, 0]).resolve(X).transform(X)
        array([[10.,  0.],
               [20.,  0.]])
        """
        return self._mapped(as_matrix(X))[0]

    def null_space_inputs(self, X: Collection) -> Matrix:
        return self.kernel.null_space_inputs(self.transform(X))

    def resolve(self, X: Collection, weights: Floats | None = None, names: Sequence[str] | None = None) -> Self:
        kernel, X = BaseKernel.resolve(self.checked(), X), as_matrix(X)
        kernel.__dict__.update(self._settled(X, np.ones(X.shape[0]) if weights is None else weights))
        kernel.check_width(X.shape[1])
        kernel.kernel = self.kernel.resolve(kernel.transform(X), weights)
        return kernel

    def check_domain(self, X: Collection) -> None:
        self.check_width((X := as_matrix(X)).shape[1])
        self.kernel.check_domain(self.kernel.as_part(self.transform(X)))

    def check_width(self, width: int) -> None:
        """Refuse parameters that do not suit each other, or the points.

        Parameters
        ----------
        width : int
            The number of the points' columns.

        Raises
        ------
        ValueError
            If they do not.
        """
        raise NotImplementedError

    def evaluator(self, centers: Collection) -> Gram:
        return mapped_gram(self.kernel, self.transform, centers)

    def differentiate(self, X: Collection, dtype: DTypeLike = np.float64, by_points: bool = False) -> Differentiated:
        mapped, back = self._mapped(as_matrix(X))
        inner = self.kernel.differentiate(mapped, dtype, by_points=True)

        def backward(G: Array) -> Gradients:
            found = inner.backward(G)
            own = back(found.points, by_points)
            return Gradients(own.parameters | found.within("kernel"), own.points)

        return Differentiated(inner.values, backward)

    def _settled(self, X: Matrix, weights: Floats) -> dict[str, Any]:
        """The parameters as arrays, with those that were left open taken from these points."""
        raise NotImplementedError

    def _mapped(self, X: Matrix) -> tuple[Matrix, Back]:
        raise NotImplementedError

    def _check_columns(self, columns: Indices, width: int) -> None:
        if columns.max(initial=-1) >= width or len(np.unique(columns)) < len(columns):
            raise ValueError(f"The columns of {type(self).__name__} must differ, and be under {width}, the width of X.")


@documented(SHARED)
@KERNELS.register()
class Weighted(Transformed):
    """K(x, z) = kernel(w∘x, w∘z), with a weight for each column.

    Learning the weights, with `learn_kernel`, finds which columns matter.

    Parameters
    ----------
    kernel
    weights : float or array-like of shape (groups,), default=1.0
        The w above, or where learning starts. A column of weight 0 is ignored.
    groups : array-like of shape (features,), default=None
        Each column's group, numbered from 0. The columns of a group share a weight, as those of one category should.
        By default each column is a group.

    Examples
    --------
    >>> from mercer import kernels
    >>> kernels.Weighted(kernels.Linear(), [2, 0])([1, 2], [3, 4])
    12.0
    """

    parameter_rules = {
        "kernel": _ON_NUMBERS,
        "weights": _array_rule("a finite number, 0 or more, or a list of them", (0, 1), least=0),
        "groups": _array_rule("a list with a number from 0 for each column", (1,), "iu", 0),
    }
    _own_learnable = {"weights": Learnable(sparse=True)}

    def __init__(self, kernel: Kernel, weights: Any = 1.0, groups: Any = None) -> None:
        self.kernel, self.weights, self.groups = kernel, weights, groups

    def check_width(self, width: int) -> None:
        if self.groups is not None and len(self.groups) != width:
            raise ValueError(f"Weighted has groups for {len(self.groups)} columns, but X has {width}. Give one each.")
        if np.size(self.weights) != (wanted := width if self.groups is None else np.max(self.groups) + 1):
            units = "columns" if self.groups is None else "groups"
            raise ValueError(
                f"Weighted has {np.size(self.weights)} weights for {wanted} {units}. Give one, or one each."
            )

    def _settled(self, X: Matrix, weights: Floats) -> dict[str, Any]:
        groups = None if self.groups is None else np.asarray(self.groups, np.intp)
        if groups is not None and groups.max(initial=0) >= len(groups):
            raise ValueError("Weighted has more groups than columns. Number them from 0, with no gaps.")
        given = np.asarray(1.0 if self.weights is None else self.weights, np.float64)
        count = X.shape[1] if groups is None else groups.max() + 1
        return {"weights": given if given.ndim else np.full(count, given), "groups": groups}

    def _mapped(self, X: Matrix) -> tuple[Matrix, Back]:
        factors = self.weights if self.groups is None else self.weights[self.groups]

        def back(slopes: Matrix, by_points: bool) -> Gradients:
            sums = column_dots(X, slopes)
            gradient = sums if self.groups is None else np.bincount(self.groups, sums)
            return Gradients({"weights": gradient}, by_column(slopes, factors) if by_points else None)

        return by_column(X, factors), back


@documented(SHARED)
@KERNELS.register()
class Metric(Transformed):
    """K(x, z) = kernel(Ax, Az).

    Under a radial kernel, that is the Mahalanobis distance of the metric AᵀA. Learning A, with `learn_kernel`, finds
    which combinations of the columns matter.

    Parameters
    ----------
    kernel
    matrix : array-like of shape (rank, columns), default=None
        The A above. By default it is the identity or, with `rank`, the leading principal directions of the training
        points.
    rank : int, default=None
        The number of A's rows. Set a small one for many columns; a full metric takes at most 10,000.
    columns : list of int, default=None
        The positions of those that A mixes; by default all. The others follow them as they are.

    Examples
    --------
    >>> from mercer import kernels
    >>> kernels.Metric(kernels.Gaussian(), [[1, 1]])([0, 3], [2, 1])
    1.0
    """

    parameter_rules = {
        "kernel": _ON_NUMBERS,
        "matrix": _array_rule("a matrix of finite numbers", (2,)),
        "rank": COUNT | NONE,
        "columns": _POSITIONS,
    }
    _own_learnable = {"matrix": Learnable(positive=False, pace=0.1, spread=0.15)}

    def __init__(self, kernel: Kernel, matrix: Any = None, rank: int | None = None, columns: Any = None) -> None:
        self.kernel, self.matrix, self.rank, self.columns = kernel, matrix, rank, columns

    def check_width(self, width: int) -> None:
        self._check_columns(columns := self._mixed(width), width)
        height, mixed = np.shape(self.matrix)
        if mixed != len(columns) or not height or self.rank not in (None, height):
            raise ValueError(
                f"Metric's matrix has shape {(height, mixed)}. It needs a column for each of the {len(columns)} that "
                "it mixes, and as many rows as its rank."
            )

    def _mixed(self, width: int) -> Indices:
        return np.arange(width) if self.columns is None else np.asarray(self.columns, np.intp)

    def _settled(self, X: Matrix, weights: Floats) -> dict[str, Any]:
        self._check_columns(columns := self._mixed(X.shape[1]), X.shape[1])
        if self.matrix is not None:
            return {"matrix": np.asarray(self.matrix, np.float64)}
        if (self.rank or 0) > len(columns):
            raise ValueError(f"Metric has rank {self.rank}, but mixes only {len(columns)} columns. Lower the rank.")
        if self.rank is None and len(columns) > _MOST_IN_METRIC:
            raise ValueError(f"A full metric takes at most {_MOST_IN_METRIC:,} columns. Give Metric a rank.")
        matrix = np.eye(self.rank or len(columns), len(columns))
        if len(matrix) < len(columns):
            sample = X[_sample(weights)][:, columns]
            sample = sample if sparse.issparse(sample) else sample - sample.mean(axis=0)
            directions = randomized_svd(sample, len(matrix), random_state=0)[2]
            matrix[: len(directions)] = directions
        return {"matrix": matrix}

    def _mapped(self, X: Matrix) -> tuple[Matrix, Back]:
        columns, rank = self._mixed(X.shape[1]), len(self.matrix)
        is_kept = np.ones(X.shape[1], bool)
        is_kept[columns] = False
        mixed = X[:, columns] if sparse.issparse(X) else np.ascontiguousarray(X[:, columns])

        def back(slopes: Matrix, by_points: bool) -> Gradients:
            points = np.empty(X.shape) if by_points else None
            if points is not None:
                points[:, columns], points[:, is_kept] = slopes[:, :rank] @ self.matrix, slopes[:, rank:]
            return Gradients({"matrix": (mixed.T @ slopes[:, :rank]).T}, points)

        # BLAS may round equal rows differently, and a rough kernel would magnify the distance between them.
        moved = mixed @ self.matrix.T if sparse.issparse(X) else np.einsum("ij,kj->ik", mixed, self.matrix)
        return np.hstack([moved, dense(X[:, is_kept])]), back


@documented(SHARED)
@KERNELS.register()
class Warped(Transformed):
    """K(x, z) = kernel(g(x), g(z)), where g takes each column through a rising, piecewise linear function of its own.

    Learning it makes the function steep where the target changes, as at a threshold, and flat elsewhere. Whatever a
    column's units are, its new spread is near 1. Values beyond the training range count as its ends.

    Parameters
    ----------
    kernel
    n_pieces : int, default=24
        The number of straight pieces for each column, up to 1,024. More can place a threshold more finely.
    columns : list of int, default=None
        The positions of those to warp; by default, all that have more than two values.
    linearity : float or array-like of shape (columns,), default=0.5
        At 0, g gives ranks, and at 1 it is a straight line. Lower it for long tails.
    bends : array-like of shape (columns, n_pieces), default=None
        The logarithm of a further factor on each piece's slope; by default 0. Learning fills these in.
    knots : array-like of shape (columns, n_pieces + 1), default=None
        The ends of the pieces. A fit fills these in.
    ranks : array-like of shape (columns, n_pieces + 1), default=None
        The share of the training rows below each knot. A fit fills these in.
    spread : float, default=1.0
        How far the bends are expected to stray in learning. Use less for a smooth function.

    Examples
    --------
    >>> from mercer import kernels
    >>> X = [[1], [10], [100], [1000]]
    >>> kernels.Warped(kernels.Gaussian(), linearity=0).resolve(X).transform(X).ravel().round(2)
    array([0.  , 0.87, 1.73, 2.6 ])
    """

    parameter_rules = {
        "kernel": _ON_NUMBERS,
        "n_pieces": number(f"an integer from 1 to {_MOST_PIECES}", lambda count: 1 <= count <= _MOST_PIECES, Integral),
        "columns": _POSITIONS,
        "linearity": _array_rule("a finite number, or a list of them", (0, 1)),
        **dict.fromkeys(("bends", "knots", "ranks"), _array_rule("a matrix of finite numbers", (2,))),
        "spread": POSITIVE,
    }

    def __init__(
        self,
        kernel: Kernel,
        n_pieces: int = 24,
        columns: Any = None,
        linearity: Any = 0.5,
        bends: Any = None,
        knots: Any = None,
        ranks: Any = None,
        spread: float = 1.0,
    ) -> None:
        self.kernel, self.n_pieces, self.columns, self.linearity = kernel, n_pieces, columns, linearity
        self.bends, self.knots, self.ranks, self.spread = bends, knots, ranks, spread

    @property
    def _own_learnable(self) -> dict[str, Learnable]:  # type: ignore[override]
        bends = Learnable(positive=False, pace=max(0.5, self.spread), spread=self.spread)
        return {"linearity": Learnable(positive=False, pace=0.3, spread=0.5), "bends": bends}

    def check_width(self, width: int) -> None:
        self._check_columns(self.columns, width)
        count, pieces = len(self.columns), self.n_pieces
        shapes = [np.shape(each) for each in (self.linearity, self.bends, self.knots, self.ranks)]
        if shapes != [(count,), (count, pieces), (count, pieces + 1), (count, pieces + 1)]:
            raise ValueError(
                f"Warped has {count} columns of {pieces} pieces, but its arrays do not. Leave them as None."
            )
        widths, gaps = np.diff(self.knots), np.diff(self.ranks)
        if not (np.isfinite(widths) & (widths >= 0) & (np.sign(widths) == np.sign(gaps))).all():
            raise ValueError("Warped's knots and ranks must rise together, within the range of float64. Scale X.")

    def _settled(self, X: Matrix, weights: Floats) -> dict[str, Any]:
        columns = np.arange(X.shape[1]) if self.columns is None else np.asarray(self.columns, np.intp)
        self._check_columns(columns, X.shape[1])
        knots, ranks = self.knots, self.ranks
        if knots is None:
            rows = _sample(weights)
            found = np.zeros((len(columns), 2, self.n_pieces + 1))
            for own, values in zip(found, dense(X[rows][:, columns]).T, strict=True):
                own[:] = _knots(values, weights[rows], self.n_pieces)
            if self.columns is None:
                is_varied = (np.diff(found[:, 0]) > 0).sum(axis=1) >= min(2, self.n_pieces)
                columns, found = columns[is_varied], found[is_varied]
            knots, ranks = found[:, 0], found[:, 1]
        linearity = np.asarray(0.5 if self.linearity is None else self.linearity, np.float64)
        bends = np.zeros((len(columns), self.n_pieces)) if self.bends is None else self.bends
        arrays = {"bends": bends, "knots": knots, "ranks": ranks}
        return {name: np.asarray(values, np.float64, "C") for name, values in arrays.items()} | {
            "columns": columns,
            "linearity": linearity if linearity.ndim else np.full(len(columns), linearity),
        }

    def _mapped(self, X: Matrix) -> tuple[Matrix, Back]:
        mapped, pieces = np.array(dense(X)), self.n_pieces
        widths, gaps = np.diff(self.knots), np.diff(self.ranks)
        # A piece's tilt is the logarithm of the factor that takes it from ranks to a straight line of a typical slope.
        tilts = np.log(np.where(gaps > 0, widths, 1.0)) - np.log(np.where(gaps > 0, gaps, 1.0))
        tilts -= np.average(tilts, axis=1, weights=gaps + 1e-300, keepdims=True) if len(tilts) else 0.0
        rises = np.sqrt(12) * gaps * np.exp(np.minimum(self.linearity[:, None] * tilts + self.bends, _STEEPEST))
        steps = np.c_[np.zeros(len(gaps)), np.cumsum(gaps > 0, axis=1)]  # a column with few values repeats its last
        places = np.empty((len(gaps), len(mapped)))
        for k, column in enumerate(self.columns):
            places[k] = np.interp(mapped[:, column], self.knots[k], steps[k])
        lower = np.minimum(places.astype(np.intp), pieces - 1)
        shares, lower = places - lower, lower + pieces * np.arange(len(gaps))[:, None]
        mapped[:, self.columns] = ((np.cumsum(rises, axis=1) - rises).take(lower) + shares * rises.take(lower)).T

        def back(slopes: Matrix, by_points: bool) -> Gradients:
            own = slopes[:, self.columns].T
            within, partly = (np.bincount(lower.ravel(), (own * part).ravel(), rises.size) for part in (1.0, shares))
            beyond = own.sum(axis=1, keepdims=True) - np.cumsum(within.reshape(rises.shape), axis=1)
            by_bends, points = rises * (partly.reshape(rises.shape) + beyond), np.array(slopes) if by_points else None
            if points is not None:
                given = dense(X)[:, self.columns]
                is_inside = (given >= self.knots[:, 0]) & (given <= self.knots[:, -1])
                points[:, self.columns] *= (rises / np.where(gaps > 0, widths, 1.0)).take(lower).T * is_inside
            return Gradients({"linearity": (by_bends * tilts).sum(axis=1), "bends": by_bends}, points)

        return mapped, back


def _knots(values: Floats, weights: Floats, pieces: int) -> tuple[Floats, Floats]:
    """The ends of so many pieces, which are values of the column, and their mid-ranks."""
    distinct, places = np.unique(values, return_inverse=True)
    if not len(distinct):
        return np.zeros(pieces + 1), np.zeros(pieces + 1)
    totals, chosen = np.bincount(places, weights), np.arange(len(distinct))
    if len(distinct) > pieces + 1:
        crowds = (totals / totals.mean()) ** _CROWDING
        middles = np.cumsum(crowds) - crowds / 2
        # A value that stands out, as 0 does among amounts, gets knots beside it too, so that it can differ from them.
        heaviest = np.argsort(-totals, kind="stable")[: pieces // 8]
        atoms = heaviest[totals[heaviest] > max(totals.sum() / pieces, _STANDS_OUT * np.median(totals))]
        beside = np.unique((atoms[:, None] + [-1, 0, 1]).clip(0, len(distinct) - 1))
        wanted = np.linspace(middles[0], middles[-1], pieces + 1 - len(beside))
        chosen = np.union1d(np.rint(np.interp(wanted, middles, chosen)).astype(np.intp), beside)
    ranks = (np.cumsum(totals) - totals / 2) / totals.sum()
    chosen = chosen[np.diff(ranks[chosen], prepend=-1.0) > 0]  # a tiny weight may be lost in rounding
    chosen = np.pad(chosen, (0, pieces + 1 - len(chosen)), "edge")
    return distinct[chosen], ranks[chosen]


def _sample(weights: Floats) -> Indices:
    """The rows that have weight, or a fixed random sample of them."""
    rows = np.flatnonzero(weights > 0)
    return rows if len(rows) <= _SAMPLE_ROWS else np.random.default_rng(0).choice(rows, _SAMPLE_ROWS, replace=False)
