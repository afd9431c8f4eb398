"""A function in the kernel's Hilbert space, plus one in a null space."""

import copy
import math
from collections.abc import Callable, Iterator
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from scipy import linalg, sparse

from mercer.compute.arrays import Array, Collection, Floats, Indices, Matrix
from mercer.compute.budget import BLOCK_VALUES, Budget, memory_bytes
from mercer.compute.points import median_row, shifted
from mercer.data.collections import count, dense, join, one_point, take
from mercer.docstrings import documented
from mercer.gram import Gram
from mercer.kernels.base import MAX_WEIGHTS, BaseKernel, is_few
from mercer.kernels.glossary import SHARED
from mercer.kernels.null_spaces import evaluate_functions, needed_null_space, stacked

_NARROWEST_PANEL = 16  # rows; the tiles would pad a smaller batch, and so its many outputs, to several times its size
_FEW_WEIGHTS = 1 << 21  # 16 MB: so many are kept dense, even if most are 0
_FILLED = 8  # and so are more, if one in this many is not 0: a dense matrix predicts several times as quickly
_BYTES_PER_PAIR = 40  # of points in a split: their Gram, its bordered copy, and what LAPACK makes of that
_NEGLIGIBLE_SUM = 1e-10  # of Σ|coef|: above what solvers leave of a sum that they hold at zero


@documented(SHARED)
class Expansion:
    """The function f(x) = Σ_i coef_i K(center_i, x) + intercept + null_space(x) @ null_coef.

    The first sum is h, an element of the kernel's Hilbert space; `inner` and `norm` concern h alone. Expansions of one
    kernel can be added, subtracted and scaled. A fitted model's `function_` is one, and `plot.expansion` draws it.

    Parameters
    ----------
    kernel : Kernel
        The K above.
    centers : collection of m points
        The points at which the kernel's bumps stand.
    coef : array-like or sparse matrix of shape (m,) or (m, outputs)
        Their weights. Several functions that share their centres have a column each.
    intercept : float or array-like of shape (outputs,), default=0.0
        The constant.
    null_space : callable, default=None
        The unpenalised functions other than the constant. It takes n points to a matrix of shape (n, M).
    null_coef : array-like of shape (M,) or (M, outputs), default=None
        Their coefficients.
    sums_to_zero : bool, default=None
        Whether each output's coefficients sum to zero but for rounding, which a linear kernel then leaves out of its
        weights. By default they do if their sum is under 1e-10 of their size.
    weights : array-like or sparse matrix of shape (features, outputs), default=None
        For a linear kernel, the w with h(x) = w·x, if they are known better than the coefficients give them.

    Raises
    ------
    ValueError
        If the shapes do not agree.

    Examples
    --------
    >>> from mercer import kernels
    >>> f = kernels.Expansion(kernels.Linear(), [[1, 0], [0, 1]], [3, 4], intercept=1)
    >>> print(f([1, 1]), f.norm(), (2 * f).weights)
    8.0 5.0 [6. 8.]
    """

    __array_ufunc__ = None  # so that a NumPy scalar times an expansion reaches __rmul__

    def __init__(
        self,
        kernel: BaseKernel,
        centers: Collection,
        coef: Matrix,
        intercept: Any = 0.0,
        null_space: Callable[[Collection], Floats] | None = None,
        null_coef: Floats | None = None,
        sums_to_zero: bool | None = None,
        weights: Matrix | None = None,
    ) -> None:
        self.kernel = kernel.resolve(centers)
        self.centers = self.kernel.points(centers)
        self.stored_coef: Matrix = coef.tocsc() if sparse.issparse(coef) else np.asarray(coef, np.float64, "C")
        shape = self.stored_coef.shape
        if len(shape) not in (1, 2) or shape[0] != count(self.centers):
            raise ValueError(
                f"coef has shape {shape}, but there are {count(self.centers)} centres: give a row for each."
            )
        self.intercept = np.full(shape[1:], intercept, np.float64)[()]
        self.null_space, self.sums_to_zero = null_space, sums_to_zero
        self.null_coef = np.zeros((0, *shape[1:])) if null_coef is None else np.asarray(null_coef, np.float64)
        if (null_space is None) != (not len(self.null_coef)) or self.null_coef.shape[1:] != shape[1:]:
            raise ValueError("null_space and null_coef go together, and null_coef needs a column for each output.")
        self.given_weights = weights
        if weights is not None and (
            self.kernel.linear_scale is None or weights.shape != (self.centers.shape[1], math.prod(shape[1:]))
        ):
            raise ValueError("weights need a linear kernel, a row for each feature and a column for each output.")

    @property
    def coef(self) -> Floats:
        """The coefficients, as a dense array."""
        return dense(self.stored_coef)

    @property
    def weights(self) -> Floats:
        """For a linear kernel, the w with h(x) = w·x: Σ_i coef_i center_i, scaled. It has a column for each output."""
        weights = self.stored_weights
        weights = dense(weights)
        return np.asarray(weights.reshape(len(weights), *self.stored_coef.shape[1:]))

    @cached_property
    def stored_weights(self) -> Matrix:
        """The same as a matrix, which is sparse if its centres are and most of a large one would be zeros."""
        if self.kernel.linear_scale is None:
            raise AttributeError("weights exist only for the linear kernel")
        shape = self.centers.shape[1], math.prod(self.stored_coef.shape[1:])
        weights = self._summed_weights(shape) if self.given_weights is None else self.given_weights
        if not sparse.issparse(weights):
            return np.ascontiguousarray(weights)
        if math.prod(shape) <= max(_FEW_WEIGHTS, min(MAX_WEIGHTS, _FILLED * weights.nnz)):
            return weights.toarray(order="C")
        return sparse.csr_array(weights) if shape[0] <= MAX_WEIGHTS else weights

    @property
    def is_linear(self) -> bool:
        """Whether h is evaluated through its weights."""
        if self.kernel.linear_scale is None:
            return False
        outputs = 1 if sparse.issparse(self.centers) else math.prod(self.stored_coef.shape[1:])
        return bool(self.given_weights is not None or self.centers.shape[1] * outputs <= MAX_WEIGHTS)

    def __call__(self, X: Collection, n_jobs: int | None = None) -> Floats:
        """Return f at some points, or at one, to float64 accuracy.

        Parameters
        ----------
        X : collection of n points, or one point
            They are of the centres' sort.
        n_jobs : int, default=None
            The number of threads; by default, all the cores that this process may use.

        Returns
        -------
        ndarray of shape (n,) or (n, outputs)
            The values. A single point has no first axis.

        Raises
        ------
        ValueError
            If the points are not like the centres, or a value overflows.

        Examples
        --------
        >>> from mercer import kernels
        >>> kernels.Expansion(kernels.Gaussian(), [[0]], [2])([[0], [1]]).round(3)
        array([2.   , 0.736])
        """
        is_single = self.kernel.is_point(X)
        X = self.kernel.points(one_point(X, self.kernel.numeric) if is_single else X)
        if self.kernel.numeric and self.centers.ndim == 2 and X.shape[1] != self.centers.shape[1]:
            cure = " A vector is one point; for many points of one feature, use X.reshape(-1, 1)." * is_single
            raise ValueError(f"X has {X.shape[1]} features, but the centres have {self.centers.shape[1]}.{cure}")
        return self.evaluate(X, n_jobs)[0 if is_single else slice(None)]

    def evaluate(self, X: Collection, n_jobs: int | None = None) -> Floats:
        """Return f at points that have already been checked, which saves that time.

        Parameters
        ----------
        X
        n_jobs : int, default=None
            The number of threads; by default, all the cores that this process may use.

        Returns
        -------
        ndarray of shape (n,) or (n, outputs)
            The values.

        Examples
        --------
        >>> from mercer import kernels
        >>> f = kernels.Linear().section([1, 2])
        >>> f.evaluate(f.kernel.points([[3, 4]]))
        array([11.])
        """
        return joined([finite(values) for _, values, _ in self.batches(X, n_jobs)])

    def batches(
        self, X: Collection, n_jobs: int | None = None, float32: bool = False
    ) -> Iterator[tuple[slice, Floats, Floats | None]]:
        """Evaluate f on checked points, a run of them at a time, so that many outputs never fill memory.

        Parameters
        ----------
        X
        n_jobs : int, default=None
            The number of threads; by default, all the cores that this process may use.
        float32 : bool, default=False
            Whether the values may be computed in float32.

        Yields
        ------
        rows : slice
            The run.
        values : ndarray of shape (rows,) or (rows, outputs)
            The function there.
        errors : ndarray of the same shape, or None
            If float32 was used, how far off each value may be.
        """
        n, m, coef = count(X), count(self.centers), self.stored_coef
        features = 1 if getattr(X, "ndim", 1) != 2 else X.nnz // max(1, n) if sparse.issparse(X) else X.shape[1]
        step = 1 + BLOCK_VALUES // (features + math.prod(coef.shape[1:]) + len(self.null_coef))
        for start in range(0, max(n, 1), step):
            rows = slice(start, min(n, start + step))
            batch, errors = X if n <= step else take(X, rows), None
            if not n or not m:
                values = np.zeros((count(batch), *coef.shape[1:]))
            elif self.is_linear:
                values = batch @ self.stored_weights
                values = dense(values).reshape(-1, *coef.shape[1:])
            elif self._table is not None:
                with np.errstate(over="ignore", invalid="ignore"):  # `finite` reports it
                    values = self._table(batch)
            elif is_few(n, m) or step < _NARROWEST_PANEL:
                with np.errstate(over="ignore", invalid="ignore"):  # `finite` reports it
                    values = (coef.T @ self._gram.at(batch).to_array().T).T
            else:
                with Budget.current().with_jobs(n_jobs).active():
                    float32 = float32 and self._gram.float32_error is not None
                    values, errors = self._gram.at(batch).multiply(np.arange(count(batch)), np.arange(m), coef, float32)
            values += self._unpenalised(batch)
            yield rows, values, errors if float32 else None

    def outputs(self, columns: Indices) -> "Expansion":
        """Return some of the outputs, which are computed just as they are among the rest.

        Parameters
        ----------
        columns : list of int
            Their numbers.

        Returns
        -------
        Expansion
            A function with those outputs. One that has a single output is returned as it is.

        Examples
        --------
        >>> from mercer import kernels
        >>> kernels.Expansion(kernels.Linear(), [[1]], [[2, 3]]).outputs([1])([[10]])
        array([[30.]])
        """
        if self.stored_coef.ndim == 1:
            return self
        part = copy.copy(self)  # without what has been computed from the coefficients
        part.stored_coef, part.null_coef = self.stored_coef[:, columns], self.null_coef[:, columns]
        part.intercept = self.intercept[columns]
        if self.is_linear:
            part.stored_weights = self.stored_weights[:, columns]
            part.given_weights = None if self.given_weights is None else part.stored_weights
        return part

    def penalised(self) -> "Expansion":
        """Return the function h alone, without the null space's part.

        Returns
        -------
        Expansion
            The same centres and coefficients, with no intercept.

        Examples
        --------
        >>> from mercer import kernels
        >>> kernels.Expansion(kernels.Linear(), [[1]], [2], intercept=5).penalised()([[10]])
        array([20.])
        """
        return Expansion(
            self.kernel, self.centers, self.stored_coef, sums_to_zero=self.sums_to_zero, weights=self.given_weights
        )

    def inner(self, other: "Expansion") -> Any:
        """Return the inner product ⟨h, g⟩ = Σ_ij coef_i other.coef_j K(center_i, other.center_j).

        Parameters
        ----------
        other : Expansion
            A function of the same kernel, whose penalised part is g.

        Returns
        -------
        float or ndarray of shape (outputs,)
            The product, for each output.

        Raises
        ------
        ValueError
            If the kernels differ.

        Examples
        --------
        >>> from mercer import kernels
        >>> k = kernels.Gaussian()
        >>> h = kernels.Expansion(k, [[0], [1]], [2, -1])
        >>> print(h.inner(k.section(3)).round(6) == h(3).round(6))  # the reproducing property
        True
        """
        self._require_same_space(other)
        if self.given_weights is not None or other.given_weights is not None:
            return (self.weights * other.weights).sum(axis=0) / self.kernel.linear_scale
        h = self.penalised().evaluate(other.centers)
        return (h.T * other.coef.T).sum(axis=-1)

    def norm(self) -> Any:
        """Return ‖h‖, the root of the penalty. An SVM's margin is 2/‖h‖ wide.

        Returns
        -------
        float or ndarray of shape (outputs,)
            The norm, for each output.

        Examples
        --------
        >>> from mercer import SVC
        >>> print(2 / SVC(kernel="linear").fit([[0], [4]], [0, 1]).function_.norm())
        4.0
        """
        return np.sqrt(np.maximum(self.inner(self), 0.0))

    def split(self, points: Collection) -> tuple["Expansion", "Expansion"]:
        """Split f into its part in the span of K(x, ·) at some points, and the orthogonal rest.

        The rest is 0 at those points, and ‖h‖² is the sum of the two parts' squared norms. So the first part fits the
        points just as f does, with no larger a penalty, which proves the representer theorem.

        The first part keeps the null space's functions. For a spline kernel, whose norm ignores polynomials, the span
        is that of the splines with knots at the points.

        Parameters
        ----------
        points : collection of m points
            They may repeat. The time grows as m³. If their Gram matrix is nearly singular, as the Gaussian kernel's is
            on many close points, the rest is 0 there to only a few digits.

        Returns
        -------
        inside : Expansion
            The projection, whose centres are the points.
        rest : Expansion
            The difference, `f - inside`.

        Raises
        ------
        ValueError
            If the points' Gram matrix would not fit in memory.

        Examples
        --------
        >>> from mercer import kernels
        >>> f = kernels.Expansion(kernels.Gaussian(), [[0], [1], [2]], [1, -2, 1])
        >>> inside, rest = f.split([[0.5], [3]])
        >>> print(abs(rest([[0.5], [3]])).max() < 1e-12, abs(inside.inner(rest)) < 1e-12)
        True True
        """
        points = self.kernel.points(points)
        if not (m := count(points)):
            raise ValueError("split needs at least 1 point.")
        if _BYTES_PER_PAIR * m**2 > memory_bytes():
            raise ValueError(f"The Gram matrix of {m:,} points would not fit in memory. Split on fewer.")
        space, K, h = needed_null_space(self.kernel, points, np.ones(m)), self.kernel(points), self.penalised()(points)
        size = abs(K).max() or 1.0  # of the polynomials too, so that neither block is lost beside the other
        T = size * space(points)
        system = np.block([[K, T], [T.T, np.zeros((T.shape[1], T.shape[1]))]])
        found = linalg.lstsq(system, np.concatenate([h, np.zeros((T.shape[1], *h.shape[1:]))]))[0]
        projection = Expansion(self.kernel, points, found[:m], *space.split(size * found[m:]))
        no_centers = take(self.centers, slice(0)), self.coef[:0]
        null_part = Expansion(self.kernel, *no_centers, self.intercept, self.null_space, self.null_coef)
        return projection + null_part, self.penalised() - projection

    def __add__(self, other: "Expansion") -> "Expansion":
        if not isinstance(other, Expansion):
            return NotImplemented
        self._require_same_space(other)
        if self.stored_coef.shape[1:] != other.stored_coef.shape[1:]:
            raise ValueError("Expansions with different numbers of outputs cannot be added.")
        coef = np.concatenate([self.coef, other.coef])
        if self.null_space is other.null_space:
            null_part = self.null_space, self.null_coef + other.null_coef
        else:
            null_part = stacked(self.null_space, other.null_space), np.concatenate([self.null_coef, other.null_coef])
        centers = join(self.centers, other.centers)
        sums_to_zero = self.sums_to_zero and other.sums_to_zero
        are_summed = self.given_weights is None and other.given_weights is None
        weights = None if are_summed else self.stored_weights + other.stored_weights
        intercept = self.intercept + other.intercept
        return Expansion(self.kernel, centers, coef, intercept, *null_part, sums_to_zero, weights)

    def __mul__(self, factor: float) -> "Expansion":
        if not isinstance(factor, Real):
            return NotImplemented
        coef, intercept, null_coef = self.stored_coef * factor, self.intercept * factor, self.null_coef * factor
        known = self.sums_to_zero, None if self.given_weights is None else self.given_weights * factor
        return Expansion(self.kernel, self.centers, coef, intercept, self.null_space, null_coef, *known)

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Expansion":
        return self * (1 / divisor)

    def __neg__(self) -> "Expansion":
        return self * -1.0

    def __sub__(self, other: "Expansion") -> "Expansion":
        return self + -other

    def __repr__(self) -> str:
        outputs = f", {self.stored_coef.shape[1]} outputs" if self.stored_coef.ndim == 2 else ""
        return f"<Expansion of {self.kernel!r} on {count(self.centers)} centres{outputs}>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_gram", "_table", "stored_weights")}

    @cached_property
    def _gram(self) -> Gram:
        return self.kernel.evaluator(self.centers)

    @cached_property
    def _table(self) -> Callable[[Collection], Floats] | None:
        return self._gram.tabulated(self.stored_coef)

    def _summed_weights(self, shape: tuple[int, int]) -> Matrix:
        """The sums are about a central point, or a large offset in a feature would swamp w with rounding error."""
        if not count(self.centers):
            return sparse.csc_array(shape)
        coef = self.stored_coef.reshape(-1, shape[1])
        if (coef.nnz if sparse.issparse(coef) else coef.size) <= shape[1]:  # one term in each sum, so nothing cancels
            return self.centers.T @ coef * self.kernel.linear_scale
        origin = median_row(self.centers)
        total, size = np.ravel(coef.sum(axis=0)), np.ravel(abs(coef).sum(axis=0))
        is_zero = abs(total) <= _NEGLIGIBLE_SUM * size if self.sums_to_zero is None else self.sums_to_zero
        is_sparse = sparse.issparse(self.centers) and math.prod(shape) > _FEW_WEIGHTS
        weights = shifted(self.centers, origin).T @ (sparse.csc_array(coef) if is_sparse else coef)
        if origin.any() and not np.all(is_zero):
            weights = weights + sparse.csc_array(origin[:, None]) @ sparse.csc_array(np.where(is_zero, 0, total)[None])
        return weights * self.kernel.linear_scale

    def _unpenalised(self, X: Collection) -> Any:
        if self.null_space is None or not count(X):
            return self.intercept
        return self.intercept + evaluate_functions(self.null_space, X, len(self.null_coef)) @ self.null_coef

    def _require_same_space(self, other: "Expansion") -> None:
        if self.kernel != other.kernel:
            raise ValueError(f"These functions lie in different spaces: {self.kernel!r} and {other.kernel!r}.")


def joined(parts: list[Array]) -> Array:
    """The answers for runs of rows, as one array in C order."""
    return np.ascontiguousarray(parts[0] if len(parts) == 1 else np.concatenate(parts))


def finite(values: Floats) -> Floats:
    """A function's values, unless some have overflowed."""
    if not np.isfinite(values).all():
        raise ValueError("The model's value overflows float64 on some rows of X. Scale them as in training.")
    return values
