"""Kernels whose values or features come from the user: a function of blocks, of pairs or of points, or a matrix."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import additive_chi2_kernel

from mercer.compute.arrays import Collection, Floats, Indices, Matrix
from mercer.compute.budget import Budget
from mercer.data.collections import as_matrix, count, each, take
from mercer.docstrings import documented
from mercer.gram import Gram
from mercer.gram.functions import PairGram
from mercer.gram.stored import StoredGram
from mercer.kernels.algebra import Kernel, mapped_gram
from mercer.kernels.dot_product import Linear
from mercer.kernels.glossary import SHARED
from mercer.parameters import BOOLEAN, CALLABLE, NONE
from mercer.registry import KERNELS

_SYMMETRY_SAMPLE = 500  # rows of a precomputed matrix that are compared with its columns
_SAME_FEATURES = 1e-4  # relative; a mapping in float32 differs by less than this from one batch to another
_POINTS_AT_ONCE = 64  # calls of a user's mapping between checks of the budget


class BlockFunction(Kernel):
    """K(X, Z) = function(X, Z), for a function that takes two collections and returns a matrix."""

    parameter_rules = {"function": CALLABLE}

    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        self.function = function

    @property
    def numeric(self) -> bool:
        return False

    def block(self, X: Collection, Z: Collection) -> Floats:
        return self.function(X, Z)


def is_process_kernel(function: Any) -> bool:
    """Whether this is one of scikit-learn's Gaussian-process kernels, which are functions of two collections."""
    from sklearn.gaussian_process import kernels

    return isinstance(function, kernels.Kernel)


@KERNELS.register("additive_chi2")
class AdditiveChiSquared(Kernel):
    """K(x, z) = -Σ (x_k - z_k)² / (x_k + z_k), as scikit-learn computes it."""

    def block(self, X: Matrix, Z: Matrix) -> Floats:
        return np.asarray(additive_chi2_kernel(X, Z))


@KERNELS.register("precomputed")
class Precomputed(Kernel):
    """A point is its row of kernel values against the training set, and a centre is a training row's number."""

    def is_point(self, x: Any) -> bool:
        return False  # a vector is the row numbers of centres

    def points(self, X: Any) -> Collection:
        return X if getattr(X, "ndim", 0) == 1 and X.dtype.kind == "i" else super().points(X)

    def block(self, X: Matrix, Z: Indices) -> Floats:
        return _pick_columns(X, Z)

    def training_gram(self, X: Collection, memory: float, sums_to_zero: bool = False) -> Gram:
        return StoredGram(_symmetric(X))


def _pick_columns(X: Matrix, centers: Indices) -> Matrix:
    if X.ndim == 1:
        raise ValueError(
            "A precomputed model does not keep the kernel values between its centres. With the training "
            "matrix K, ‖h‖² is f.coef @ K[f.centers][:, f.centers] @ f.coef."
        )
    return X[:, centers]


def _symmetric(K: Matrix) -> Floats:
    if K.shape[0] != K.shape[1]:
        raise ValueError(
            f"Precomputed matrix must be a square matrix. Input is a {K.shape[0]}x{K.shape[1]} matrix. "
            "Pass the kernel's values between all the training points."
        )
    K = K.toarray() if sparse.issparse(K) else K
    step = len(K) // _SYMMETRY_SAMPLE + 1
    sample = K[::step, ::step]
    if abs(sample - sample.T).max() <= 1e-6 * abs(sample).max():
        return K
    warnings.warn("The precomputed kernel is not symmetric. The fit uses (K + K.T) / 2.", stacklevel=2)
    return (K + K.T) / 2


class BlackBox(Kernel):
    """K(x, z) = function(x, z), for any Python objects: strings, sets, graphs.

    A fit whose Gram fits in `cache_size` asks for each unordered pair at most once, and a prediction asks only for
    the support vectors.

    Parameters
    ----------
    function : callable
        It takes two points, and returns a number. It is taken to be symmetric and definite; `kernels.check` tests that.

    Examples
    --------
    >>> from mercer import SVC, kernels
    >>> shared = kernels.BlackBox(lambda a, b: len(a & b))
    >>> SVC(kernel=shared).fit([{"tea", "milk"}, {"glue", "tape"}], ["food", "tools"]).predict([{"tape"}]).tolist()
    ['tools']
    """

    parameter_rules = {"function": CALLABLE}

    def __init__(self, function: Callable[[Any, Any], float]) -> None:
        self.function = function

    @property
    def numeric(self) -> bool:
        return False

    @property
    def costly(self) -> bool:
        return True

    def block(self, X: Collection, Z: Collection) -> Floats:
        return self(X, Z)

    def evaluator(self, centers: Collection) -> Gram:
        return PairGram(self.function, centers)


@documented(SHARED)
class FeatureMap(Kernel):
    """K(x, z) = phi(x)·phi(z), for points of any sort.

    Parameters
    ----------
    phi : callable
        It takes a collection of n points to a dense or sparse matrix of n rows, or one point to a vector.
    pointwise : bool, default=None
        Whether phi takes one point. By default it does, unless it turns a collection of one into one row. Set it if
        that guess is wrong.

    Examples
    --------
    >>> from mercer import kernels
    >>> kernels.FeatureMap(lambda word: [len(word), word.count("a")], pointwise=True)("banana", "and")
    21.0
    """

    parameter_rules = {"phi": CALLABLE, "pointwise": BOOLEAN | NONE}

    def __init__(self, phi: Callable[[Any], Any], pointwise: bool | None = None) -> None:
        self.phi, self.pointwise = phi, pointwise

    @property
    def numeric(self) -> bool:
        return False

    @property
    def definite(self) -> bool:
        return True

    @property
    def costly(self) -> bool:
        return True

    def resolve(self, X: Collection, weights: Floats | None = None, names: Sequence[str] | None = None) -> Self:
        kernel = super().resolve(X, weights, names)
        if self.pointwise is None and count(X := self.points(X)):
            first = _stacked(take(X, slice(1)))
            try:
                shape = np.shape(self.phi(first))
                kernel.pointwise = len(shape) != 2 or shape[0] != 1
            except (AttributeError, LookupError, TypeError, ValueError):
                self.phi(each(first)[0])  # if it takes neither, the traceback shows both attempts
                kernel.pointwise = True
        return kernel

    def block(self, X: Collection, Z: Collection) -> Floats:
        return self(X, Z)

    def evaluator(self, centers: Collection) -> Gram:
        return mapped_gram(Linear(), self.features, centers)

    def features(self, X: Collection) -> Matrix:
        """Return phi of each point. The kernel must be resolved, or have `pointwise` set.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray or sparse matrix of shape (n, features of phi)
            A row for each point.

        Raises
        ------
        ValueError
            If phi gives another shape, or gives a point other features alone than among the rest.

        Examples
        --------
        >>> from mercer import kernels
        >>> kernels.FeatureMap(lambda word: [len(word)], pointwise=True).features(["a", "abc"]).tolist()
        [[1], [3]]
        """
        X = _stacked(X)
        if self.pointwise:
            points, pieces = each(X), Budget.current().pieces(count(X), _POINTS_AT_ONCE)
            rows = [self.phi(x) for part in pieces for x in points[part]]
            return sparse.vstack(rows) if sparse.issparse(rows[0]) else np.array([np.ravel(row) for row in rows])
        features = self.phi(X)
        if len(shape := np.shape(features)) != 2 or shape[0] != count(X):
            raise ValueError(
                f"phi returned shape {shape} for {count(X)} points; it must return a row for each. "
                "For a function of one point, use FeatureMap(phi, pointwise=True)."
            )
        features = as_matrix(features)
        if count(X) > 1 and not _agree(features[:1], as_matrix(self.phi(take(X, slice(1))))):
            raise ValueError(
                "phi gives the first point other features alone than among the rest, so it defines no kernel. Fit "
                "any scaler or vocabulary beforehand; for a function of one point, use FeatureMap(phi, pointwise=True)."
            )
        return features


def _stacked(X: Collection) -> Collection:
    """A list of equally long rows of numbers as an array, and anything else as it is."""
    if isinstance(X, list) and all(isinstance(x, list | np.ndarray) for x in X):
        try:
            array = np.array(X)
        except ValueError:  # ragged
            return X
        return array if array.dtype.kind in "biuf" else X
    return X


def _agree(a: Matrix, b: Matrix) -> bool:
    return a.shape == b.shape and bool(abs(a - b).max() <= _SAME_FEATURES * abs(a).max())
