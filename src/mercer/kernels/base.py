"""What every kernel offers."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator

from mercer.compute.arrays import Collection, Floats, Matrix
from mercer.compute.budget import BLOCK_VALUES
from mercer.compute.points import median_row
from mercer.data.collections import as_matrix, as_objects, count, is_one_object, is_one_row, one_point
from mercer.docstrings import documented
from mercer.gram import Gram
from mercer.gram.derived import scaled
from mercer.gram.functions import BlockGram
from mercer.gram.fused import LinearGram
from mercer.gram.stored import CachedGram, StoredGram
from mercer.kernels.glossary import SHARED
from mercer.kernels.learnable import Differentiated, Gradients, Learnable
from mercer.parameters import Rule, check_parameters

FEW_ROWS = 128  # with `_FEW_VALUES`: batches up to either go through NumPy, in milliseconds, and compile nothing
MAX_WEIGHTS = 1 << 24  # a linear model with more features, or more dense weights, keeps to its centres
_FEW_VALUES = 1 << 18
_STORED_ROWS = 400  # up to here the whole matrix costs less than the calls that would fetch parts of it


def is_few(rows: int, centers: int) -> bool:
    """Whether a block is so small that it is not worth compiling for."""
    return rows * centers <= _FEW_VALUES or (rows <= FEW_ROWS and rows * centers <= BLOCK_VALUES)


@documented(SHARED)
class BaseKernel(BaseEstimator):
    """The values and properties of a kernel. `Kernel` adds the algebra, and is the class to derive from."""

    parameter_rules: dict[str, Rule] = {}

    @property
    def numeric(self) -> bool:
        """Whether points are rows of numbers."""
        return True

    @property
    def definite(self) -> bool:
        """Whether cᵀKc >= 0 is known for every c that is orthogonal to the null space."""
        return False

    @property
    def null_space_degree(self) -> int:
        """The degree of the polynomials that a fit must leave unpenalised; -1 if it needs none."""
        return -1

    @property
    def costly(self) -> bool:
        """Whether values come from a user's function that a fit must not call twice on the same points."""
        return False

    @property
    def linear_scale(self) -> float | None:
        """The s, if K(x, z) = s·x·z; otherwise None."""
        return None

    @property
    def polynomial_degree(self) -> int | None:
        """The p, if every function of the kernel is known to be a polynomial of degree p at most; otherwise None."""
        return None if self.linear_scale is None else 1

    def null_space_inputs(self, X: Collection) -> Matrix:
        """Return the variables of the null space's polynomials: the columns that the parts which need one read.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray or sparse matrix of shape (n, variables)
            Those columns.
        """
        return as_matrix(X)

    def block(self, X: Collection, Z: Collection) -> Floats:
        """Return the matrix of K(x, z) for x in X and z in Z. A new kernel defines this, and users call the kernel.

        Parameters
        ----------
        X
        Z : collection of m points
            They are of the same sort. Both have been checked, and the kernel is resolved.

        Returns
        -------
        ndarray of shape (n, m)
            The values.
        """
        raise NotImplementedError(f"{type(self).__name__} must define block(X, Z).")

    def __call__(self, X: Collection, Z: Collection | None = None) -> Any:
        """Return the Gram block K(X, Z), or the number K(x, z) for two single points.

        A single point is a vector or a number; for a kernel on objects, it is anything but a list, a tuple, an array
        or a table. Constants that depend on data, such as `gamma="scale"`, come from Z, or else from X.

        Parameters
        ----------
        X : collection of n points, or one point
            For most kernels, an array or a sparse matrix of shape (n, features).
        Z : collection of m points, or one point, default=None
            By default it is X, which must then be a collection.

        Returns
        -------
        ndarray of shape (n, m), (n,) or (m,), or float
            The kernel's values. A single point has no axis.

        Raises
        ------
        ValueError
            If the points are outside the kernel's domain, or if two single points would have to settle a constant.

        Examples
        --------
        >>> from mercer import kernels
        >>> k = kernels.Polynomial(degree=2)
        >>> k([1, 2], [3, 4])
        144.0
        >>> k([[1, 2], [0, 0]])
        array([[36.,  1.],
               [ 1.,  1.]])
        """
        if Z is None:
            return _gram_block(self.resolve(X), X, None)
        x_is_point, z_is_point = self.is_point(X), self.is_point(Z)
        X = one_point(X, self.numeric) if x_is_point else X
        Z = one_point(Z, self.numeric) if z_is_point else Z
        kernel = self.resolve(X if z_is_point else Z)
        if x_is_point and z_is_point:
            if kernel != self.resolve(Z):
                raise ValueError(
                    f"{self!r} takes a constant from the training points, so it has no value at two single ones. "
                    "Give that constant, or use a fitted model's kernel_."
                )
            return float(_gram_block(kernel, X, Z)[0, 0])
        values = _gram_block(kernel, X, Z)
        return values[0] if x_is_point else values[:, 0] if z_is_point else values

    def is_point(self, x: Any) -> bool:
        """Say whether x is one point, and not a collection of them.

        Parameters
        ----------
        x : object
            What a user has passed.

        Returns
        -------
        bool
            True for one point.
        """
        return is_one_row(x) if self.numeric else is_one_object(x)

    def diag(self, X: Collection) -> Floats:
        """Return K(x, x) for each x in X, without the rest of the matrix.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n,)
            The squared lengths of the points' features.

        Examples
        --------
        >>> from mercer import kernels
        >>> kernels.Linear().diag([[3, 4], [1, 0]])
        array([25.,  1.])
        """
        kernel = self.resolve(X)
        if not count(X):
            return np.zeros(0)
        return kernel.evaluator(kernel.points(X)).diag()

    def resolve(self, X: Collection, weights: Floats | None = None, names: Sequence[str] | None = None) -> Self:
        """Return a checked copy in which all that depends on the training points, such as `gamma="scale"`, is fixed.

        Parameters
        ----------
        X
        weights : ndarray of shape (n,), default=None
            The points' sample weights.
        names : list of str, default=None
            The names of X's columns, if it has lost them.

        Returns
        -------
        Kernel
            The copy, which a fitted model keeps as `kernel_`. Resolving it again changes nothing.

        Raises
        ------
        ValueError
            If a parameter is not valid.

        Examples
        --------
        >>> from mercer import kernels
        >>> kernels.Gaussian("scale").resolve([[0], [4]])
        Gaussian(gamma=0.25)
        """
        check_parameters(self, self.parameter_rules)
        return copy.copy(self)

    def points(self, X: Any) -> Collection:
        """Return X, checked, in the form that this kernel takes.

        Parameters
        ----------
        X

        Returns
        -------
        collection of n points
            For a kernel on numbers, a finite float64 matrix.

        Raises
        ------
        ValueError
            If the kernel is not defined on these points.
        """
        X = as_matrix(X) if self.numeric else as_objects(X)
        self.check_domain(X)
        return X

    def as_part(self, X: Collection) -> Collection:
        """Return X in the form that this kernel takes as a part of another, whose points have been checked.

        Parameters
        ----------
        X

        Returns
        -------
        collection of n points
            The same points.
        """
        return self.points(X)

    def check_domain(self, X: Collection) -> None:
        """Refuse points on which the kernel is not defined.

        Parameters
        ----------
        X

        Raises
        ------
        ValueError
            If there are any.
        """

    def evaluator(self, centers: Collection) -> Gram:
        """Prepare some points for many blocks and products. The kernel must be resolved.

        Parameters
        ----------
        centers : collection of m points
            They have been checked.

        Returns
        -------
        mercer.gram.Gram
            Their Gram, which keeps no values.
        """
        return BlockGram(self.block, centers)

    @property
    def learnable(self) -> dict[str, Learnable]:
        """A `Learnable` for each parameter that `learn_kernel` may change, by its name in `get_params`."""
        return {}

    def differentiate(self, X: Collection, dtype: DTypeLike = np.float64, by_points: bool = False) -> Differentiated:
        """Return K(X, X), and the way back to its gradients. A kernel with `learnable` parameters defines this.

        The kernel is resolved, and X is checked.

        Parameters
        ----------
        X
        dtype : numpy.dtype, default=np.float64
            The precision of the values.
        by_points : bool, default=False
            Whether the derivatives in X are wanted too, as they are inside a map that is learned.

        Returns
        -------
        Differentiated
            The values, and the function that gives the gradients.

        Raises
        ------
        ValueError
            If the derivatives in X are wanted, and the kernel has none.
        """
        if by_points:
            raise ValueError(
                f"{self!r} has no derivatives in its points, so nothing that maps those points can be learned. "
                "Use a linear, polynomial or radial kernel there, or define differentiate."
            )
        rows = np.arange(count(X))
        return Differentiated(self.evaluator(X).block(rows, rows).astype(dtype), lambda G: Gradients({}))

    def training_gram(self, X: Collection, memory: float, sums_to_zero: bool = False) -> Gram:
        """Return the Gram that a fit works on.

        Parameters
        ----------
        X
        memory : float
            The most bytes in which to keep values, if that pays.
        sums_to_zero : bool, default=False
            Whether the coefficients will sum to zero. The kernel may then be replaced by any that gives them the same
            function, up to a constant. A linear one measures from the points' middle, or far points' products would be
            all rounding.

        Returns
        -------
        mercer.gram.Gram
            The Gram of X.
        """
        if (scale := self.linear_scale) is not None:
            origin = median_row(X) if sums_to_zero and scale and X.shape[1] <= MAX_WEIGHTS else np.zeros(0)
            gram: Gram = LinearGram(X, origin if origin.any() else None)
            gram = gram if scale == 1 else scaled(gram, scale)
            gram.predicts_by_weights = True
        else:
            gram = self.evaluator(X)
        if gram.size <= _STORED_ROWS:
            everyone = np.arange(gram.size)
            gram = StoredGram(gram.block(everyone, everyone), gram)
        elif not gram.fused:
            gram = CachedGram(gram, memory)
        gram.definite, gram.needs_null_space = self.definite, self.null_space_degree >= 0
        return gram

    def __copy__(self) -> Self:
        """Every fit makes several copies, and the usual way, through scikit-learn's pickling, is ten times slower."""
        other = object.__new__(type(self))
        other.__dict__.update(vars(self))
        return other

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, BaseKernel) or type(self) is not type(other):
            return False
        theirs = other.get_params(deep=False)
        return all(_same(value, theirs[name]) for name, value in self.get_params(deep=False).items())

    def __hash__(self) -> int:
        return hash(type(self))


def _gram_block(kernel: BaseKernel, X: Collection, Z: Collection | None) -> Floats:
    """A resolved kernel's values between two collections, or within one."""
    A = kernel.points(X)
    B = A if Z is None else kernel.points(Z)
    if not count(A) or not count(B):
        return np.zeros((count(A), count(B)))
    gram = kernel.evaluator(B)
    gram = gram if Z is None else gram.at(A)
    return gram.to_array() if is_few(gram.size, gram.width) else gram.block(*map(np.arange, (gram.size, gram.width)))


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return bool(np.array_equal(a, b))
    return list(a) == list(b) if isinstance(a, list | tuple) and isinstance(b, list | tuple) else bool(a == b)
