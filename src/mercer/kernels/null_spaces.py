"""Null spaces: the functions that a fit leaves unpenalised."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import combinations_with_replacement
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from mercer import parameters
from mercer.compute.arrays import Collection, Floats
from mercer.compute.budget import MEGABYTE, Budget
from mercer.data.collections import as_matrix, count, dense
from mercer.kernels.base import BaseKernel

Functions = Callable[[Collection], Floats]  # from n points to an (n, M) matrix

NULL_SPACE = (
    parameters.one_of("auto", "constant", "linear", None)
    | parameters.number("a degree", lambda value: value >= 0 and not isinstance(value, bool), Integral)
    | parameters.CALLABLE
)
_DEGREES = {None: -1, "constant": 0, "linear": 1}
_MAX_FUNCTIONS, _MAX_VALUES = 5000, 1 << 28  # the functions are stored densely at every row, and factorised
_BYTES_PER_VALUE = 40  # the functions, their orthonormal basis, and what a solver makes of that


@dataclass(frozen=True, eq=False)
class Polynomials:
    """The monomials of degree 1 to `degree` in (x - middle)/reach, which lies in [-1, 1] on the training points.

    x is the columns of X or, if `kernel` is given, those that it needs.
    """

    degree: int
    middle: Floats
    reach: Floats
    kernel: BaseKernel | None = None

    @classmethod
    def on(cls, X: Collection, weights: Floats, degree: int, kernel: BaseKernel | None = None) -> "Polynomials":
        x = _variables(X, kernel)
        size = math.comb(x.shape[1] + degree, degree)
        if size > _MAX_FUNCTIONS or size * x.shape[0] > _MAX_VALUES:
            raise ValueError(
                f"The polynomials of degree {degree} in {x.shape[1]} features are {size} functions: too many for a "
                "null space. Lower the degree, pass a function of a few columns, or add kernels.Linear() to the kernel."
            )
        work, cure = f"A null space of {size:,} functions on {x.shape[0]:,} rows", ", or lower its degree"
        Budget.current().require(_BYTES_PER_VALUE * size * x.shape[0], work, cure, spare=200 * MEGABYTE)
        x = dense(x)[weights > 0]
        low, high = x.min(axis=0) / 2, x.max(axis=0) / 2
        return cls(int(degree), low + high, np.where(high > low, high - low, 1.0), kernel)

    def __call__(self, X: Collection) -> Floats:
        x = _variables(X, self.kernel)
        x = (dense(x) - self.middle) / self.reach
        powers = (list(combinations_with_replacement(range(x.shape[1]), p)) for p in range(1, self.degree + 1))
        return np.hstack(
            [reduce(np.multiply, (x[:, column] for column in np.transpose(factors))) for factors in powers]
        )


@dataclass(frozen=True, eq=False)
class Stacked:
    """Two sets of functions, side by side."""

    first: Functions
    second: Functions

    def __call__(self, X: Collection) -> Floats:
        return np.hstack([evaluate_functions(self.first, X), evaluate_functions(self.second, X)])


def stacked(first: Functions | None, second: Functions | None) -> Functions | None:
    return second if first is None else first if second is None else Stacked(first, second)


@dataclass(frozen=True, eq=False)
class NullSpace:
    """The constant, if `has_constant`, and then the `others`."""

    has_constant: bool
    others: Functions | None = None

    @classmethod
    def resolve(cls, choice: Any, kernel: BaseKernel, X: Collection, weights: Floats) -> "NullSpace":
        """What an estimator's `null_space` means for a resolved kernel and its training points."""
        needed, least = kernel.null_space_degree, needed_null_space(kernel, X, weights)
        if callable(choice):
            space = cls(False, choice)
            is_enough = needed < 0 or _spans(space(X)[weights > 0], least(X)[weights > 0])
        elif choice == "auto":
            return cls(True, least.others)
        else:
            degree = _DEGREES.get(choice, choice)
            space = cls(degree >= 0, Polynomials.on(X, weights, degree) if degree > 0 else None)
            is_enough = degree >= needed
        if not is_enough:
            raise ValueError(
                f"{kernel!r} needs the polynomials of degree {needed} in its null space, and null_space={choice!r} "
                "does not hold them. Use null_space='auto'."
            )
        return space

    def __call__(self, X: Collection) -> Floats:
        """A column for each function."""
        constant = np.ones((count(X), int(self.has_constant)))
        return constant if self.others is None else np.hstack([constant, evaluate_functions(self.others, X)])

    def split(self, null_coef: Floats) -> tuple[Any, Functions | None, Floats | None]:
        """An expansion's `intercept`, `null_space` and `null_coef`, from a coefficient for each function."""
        rest = null_coef[int(self.has_constant) :]
        intercept = null_coef[0] if self.has_constant else 0.0
        return (intercept, self.others, rest) if len(rest) else (intercept, None, None)


@dataclass(frozen=True, eq=False, kw_only=True)
class TabulatedNullSpace(NullSpace):
    """A user's functions, with their values at a model's centres, which may lack the columns that they read."""

    at_centers: Floats


def needed_null_space(kernel: BaseKernel, X: Collection, weights: Floats) -> NullSpace:
    """The polynomials to which coefficients must be orthogonal, for the kernel to be definite on them."""
    degree = kernel.null_space_degree
    return NullSpace(degree >= 0, Polynomials.on(X, weights, degree, kernel) if degree > 0 else None)


def holds_kernel(choice: Any, kernel: BaseKernel) -> bool:
    """Whether an estimator's `null_space` holds every function of a resolved kernel."""
    degree = -1 if callable(choice) or choice == "auto" else _DEGREES.get(choice, choice)
    return kernel.polynomial_degree is not None and 0 < kernel.polynomial_degree <= degree


def reads_ranges(choice: Any, kernel: BaseKernel) -> bool:
    """Whether a fit needs the range of X's columns, as polynomials and spline kernels do."""
    return kernel.null_space_degree > 0 or not (callable(choice) or choice in ("auto", "constant", None, 0))


def evaluate_functions(functions: Functions, X: Collection, expected: int | None = None) -> Floats:
    """What a null space gives on X, as a finite matrix with a row for each point."""
    values: Any = functions(X)
    values = np.asarray(values.toarray() if sparse.issparse(values) else values, np.float64)
    matrix = values[:, None] if values.ndim == 1 else values
    if matrix.ndim != 2 or len(matrix) != count(X) or expected not in (None, matrix.shape[1]):
        raise ValueError(
            f"null_space returned shape {values.shape} for {count(X)} points. It must return a row for each point "
            f"and a column for each function: shape ({count(X)}, {expected or 'M'})."
        )
    if not np.isfinite(matrix).all():
        raise ValueError("The null space's functions are NaN or infinite on some rows of X. Check those rows.")
    return matrix


def _variables(X: Collection, kernel: BaseKernel | None) -> Any:
    if kernel is not None:
        return kernel.null_space_inputs(X)
    try:
        return as_matrix(X)
    except (TypeError, ValueError):
        raise ValueError(
            "A null space of polynomials needs X to be a matrix of numbers. Pass null_space a function of X instead."
        ) from None


def _spans(functions: Floats, wanted: Floats) -> bool:
    functions = functions / np.maximum(abs(functions).max(axis=0), 1e-300)
    return bool(abs(functions @ np.linalg.lstsq(functions, wanted)[0] - wanted).max() < 1e-6)
