"""What every kernel offers."""

import copy
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from mercer.compute.arrays import Collection, Floats, Matrix
from mercer.compute.formula import Formula
from mercer.compute.host import thread_count
from mercer.data.collections import as_matrix, as_objects, count, variance
from mercer.kernels.evaluator import Evaluator
from mercer.kernels.expansion import Expansion, is_few
from mercer.kernels.fused import FusedEvaluator
from mercer.parameters import Rule, check_parameters

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence


class Kernel(BaseEstimator):
    """A symmetric function K(x, z) of two points.

    A new kernel stores its constructor's arguments as given, and defines `block`. Kernels combine by
    `+`, `*`, `**`, a non-negative scale, `on` and `normalized`.

    Attributes
    ----------
    numeric : bool
        Whether points are rows of numbers. If not, they reach `block` as the user gave them.
    definite : bool
        Whether cᵀKc >= 0 is known for every c that is orthogonal to the null space. If not, a fit tests a sample.
    null_space_degree : int
        The degree of the polynomials that a fit must leave unpenalised; -1 if it needs none.
    costly : bool
        Whether values come from a user's function that a fit must not call twice on the same points.
    linear_scale : float or None
        s, if K(x, z) = s·x·z. Functions of such a kernel are evaluated through their weights.
    polynomial_degree : int or None
        p, if every function of the kernel is known to be a polynomial in X of degree p at most.
    """

    __array_ufunc__ = None  # so that a NumPy scalar times a kernel reaches __rmul__
    _rules: dict[str, Rule] = {}

    @property
    def numeric(self) -> bool:
        return True

    @property
    def definite(self) -> bool:
        return False

    @property
    def null_space_degree(self) -> int:
        return -1

    @property
    def costly(self) -> bool:
        return False

    @property
    def linear_scale(self) -> float | None:
        return None

    @property
    def polynomial_degree(self) -> int | None:
        return None if self.linear_scale is None else 1

    def null_space_inputs(self, X: Collection) -> Matrix:
        """The variables of those polynomials: the columns of X that the parts which need a null space read."""
        return as_matrix(X)

    def block(self, X: Collection, Z: Collection) -> Floats:
        """The matrix of K(x, z) for x in X and z in Z."""
        raise NotImplementedError(f"{type(self).__name__} must define block(X, Z).")

    def __call__(self, X: Collection, Z: Collection | None = None) -> Floats:
        """The Gram block K(X, Z), or K(X, X) if Z is not given."""
        kernel = self.resolve(X if Z is None else Z)
        A = kernel.points(X)
        B = A if Z is None else kernel.points(Z)
        if not count(A) or not count(B):
            return np.zeros((count(A), count(B)))
        evaluator = kernel.evaluator(B)
        if is_few(count(A), count(B)) and (Z is not None or evaluator.fused):  # costly kernels use symmetry
            return evaluator.few(A)
        A = evaluator.centers if Z is None else evaluator.encode(A)
        return evaluator.block(A, np.arange(count(X)), evaluator.centers, np.arange(count(B)), thread_count())

    def diag(self, X: Collection) -> Floats:
        """K(x, x) for each x in X."""
        kernel = self.resolve(X)
        if not count(X):
            return np.zeros(0)
        evaluator = kernel.evaluator(kernel.points(X))
        return evaluator.diag(evaluator.centers)

    def section(self, x: Any) -> Expansion:
        """The function K(x, ·) for one point x. Its inner product with any h in the RKHS is h(x)."""
        if hasattr(x, "to_frame"):
            x = x.to_frame().T
        elif sparse.issparse(x):
            x = x.reshape(1, -1)
        elif not hasattr(x, "columns"):
            x = np.reshape(x, (1, -1)) if self.numeric else [x]
        return Expansion(self, x, np.ones(1))

    def on(self, columns: "int | str | Iterable[int] | Iterable[str]") -> "Kernel":
        """This kernel on some columns of X, by position or by a data frame's names."""
        from mercer.kernels.columns import Columns

        plain: Any = columns.tolist() if hasattr(columns, "tolist") else columns
        return Columns(self, list(plain) if isinstance(plain, range) else plain).checked()

    def normalized(self) -> "Kernel":
        """K(x, z) / √(K(x, x) K(z, z)): the cosine of the angle between two points' features."""
        return _algebra().Normalized(self).checked()

    def __add__(self, other: "Kernel") -> "Kernel":
        return _algebra().Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __radd__(self, other: int) -> "Kernel":
        return self if isinstance(other, int) and other == 0 else NotImplemented  # `sum` starts from 0

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        if isinstance(other, Kernel):
            return _algebra().Product(self, other).checked()
        return _algebra().Scaled(self, other).checked() if isinstance(other, Real) else NotImplemented

    __rmul__ = __mul__

    def __pow__(self, exponent: int) -> "Kernel":
        return _algebra().Power(self, exponent).checked()

    def resolve(self, X: Collection, weights: Floats | None = None, names: "Sequence[str] | None" = None) -> Self:
        """A checked copy in which all that depends on the training points, such as `gamma="scale"`, is fixed."""
        check_parameters(self, self._rules)
        return copy.copy(self)

    def points(self, X: Any) -> Collection:
        """X, checked, in the form that this kernel takes."""
        X = as_matrix(X) if self.numeric else as_objects(X)
        self.check_domain(X)
        return X

    def as_part(self, X: Collection) -> Collection:
        """The same when this kernel is a part of another, whose points have been checked."""
        return self.points(X)

    def check_domain(self, X: Collection) -> None:
        """Raise a ValueError if the kernel is not defined on these points."""

    def evaluator(self, centers: Collection) -> Evaluator:
        """This kernel, which must be resolved, made ready for many evaluations against `centers`."""
        return Evaluator(self, centers)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Kernel) or type(self) is not type(other):
            return False
        theirs = other.get_params(deep=False)
        return all(_same(value, theirs[name]) for name, value in self.get_params(deep=False).items())

    def __hash__(self) -> int:
        return hash(type(self))


class FusedKernel(Kernel):
    """A kernel that is a scalar profile of a dot product or a distance, and so runs on the fused tiles."""

    @property
    def definite(self) -> bool:
        return True

    def formula(self) -> Formula:
        """The metric and the profile. The kernel is resolved."""
        raise NotImplementedError

    def resolve(self, X: Collection, weights: Floats | None = None, names: "Sequence[str] | None" = None) -> Self:
        kernel = super().resolve(X, weights, names)
        if isinstance(rule := getattr(kernel, "gamma", None), str):
            kernel.gamma = _gamma_by_rule(rule, self.points(X), weights)
        return kernel

    def block(self, X: Matrix, Z: Matrix) -> Floats:
        return self(X, Z)

    def evaluator(self, centers: Matrix) -> Evaluator:
        return FusedEvaluator(self, centers, self.formula())


def _algebra() -> Any:
    """Imported late, because its classes are kernels themselves."""
    from mercer.kernels import algebra

    return algebra


def _gamma_by_rule(rule: str, X: Matrix, weights: Floats | None) -> float:
    if rule == "auto" or not X.shape[0]:
        return 1 / X.shape[1]
    spread = variance(X, weights)
    gamma = 1 / (X.shape[1] * spread) if spread else 1.0
    if not 0 < gamma < np.inf:
        raise ValueError(
            "The dual coefficients or intercepts are not finite: the variance of X is outside the range of "
            "float64. Scale X, for example with StandardScaler."
        )
    return gamma


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return bool(np.array_equal(a, b))
    return list(a) == list(b) if isinstance(a, list | tuple) and isinstance(b, list | tuple) else bool(a == b)
