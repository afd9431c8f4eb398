"""What a LIBSVM model file holds, as an estimator that predicts."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from mercer.compute.arrays import Array, Floats, Indices, Matrix
from mercer.compute.points import squared_norms
from mercer.data.collections import as_matrix
from mercer.docstrings import documented, glossary
from mercer.fitting.coding import PAIR_FLOOR, class_pairs, class_scores, couple, tally
from mercer.kernels import Expansion
from mercer.registry import KERNELS

SVM_TYPES = ("c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr")  # in the order of svm-train's -s
KERNEL_NAMES = ("linear", "poly", "rbf", "sigmoid", "precomputed")  # and of its -t
DENSITY_MARKS = 10
MAX_VECTORS = 10_000_000  # more than any kernel machine has rows; a header that claims more is refused at once
MAX_CLASSES = 3000  # the line rho, with a number for each pair, then stays under half the limit on a line

_FAR = 1e300  # a squared distance at which every Gaussian is 0, and which is still finite
_CERTAIN = 1e30  # stands for an infinite decision value: it saturates any sigmoid, and sums of it fit in float32
_BLOCK_VALUES = 1 << 22  # decision values that are held at once: 32 MB

_SHARED = glossary("""
X : array-like or sparse matrix of shape (n, features)
    The rows. A dense X needs at least `n_features_in_` columns, and a sparse one may stop short. For a precomputed
    kernel, it is the kernel's values against the training rows, with no column of serial numbers.
""")


@documented(_SHARED)
class LibsvmModel(BaseEstimator):
    """A model read from LIBSVM's format. It predicts as `svm-predict` does, and cannot be refitted.

    `mercer.load` and `load_libsvm` make one, and set its parameters from the file, so there is no need to construct or
    change it. The file does not say how wide the training rows were, so X may have more columns than `n_features_in_`.

    Parameters
    ----------
    svm_type : {"c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr"}, default="c_svc"
        The kind of machine. The first two are classifiers, the third detects outliers, and the last two are regressors.
    kernel : {"linear", "poly", "rbf", "sigmoid", "precomputed"}, default="rbf"
        The kernel: x·z, (gamma x·z + coef0)^degree, exp(-gamma ‖x - z‖²), tanh(gamma x·z + coef0), or values that X
        holds.
    degree : int, default=3
        The power of the "poly" kernel.
    gamma : float, default=0.0
        The factor in the "poly", "rbf" and "sigmoid" kernels.
    coef0 : float, default=0.0
        The constant in the "poly" and "sigmoid" kernels.
    index_base : {1, 0}, default=1
        Column j of X is the file's feature j + index_base. `load_libsvm` can be told which.
    empty_probabilities : bool, default=False
        Whether a classifier of one class has the lines probA and probB, which are then empty.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        A classifier's labels, sorted.
    function_ : mercer.kernels.Expansion
        The fitted f. With two classes it is positive for `classes_[1]`. With more it has an output for each pair
        (0, 1), (0, 2), ... of `classes_`, positive for its first. Where a rho is not finite, its output is the constant
        ±1e30.
    n_features_in_ : int
        The fewest columns that a dense X can have.
    label_ : ndarray of shape (classes,)
        The file's line of that name: the labels, in its own order, which the next five follow. A line that the file
        lacks is empty.
    nr_sv_ : ndarray of shape (classes,)
        The number of support vectors of each class.
    rho_ : ndarray of shape (pairs,) or (1,)
        The constant that is taken from each decision value.
    probA_ : ndarray of shape (pairs,) or (1,)
        The slope A of each pair's sigmoid, under which its first class has probability 1/(1 + exp(A·d + B)) at the
        decision value d. A regressor's is the scale of its errors' Laplace distribution.
    probB_ : ndarray of shape (pairs,)
        The offset B of each sigmoid.
    sv_coef_ : ndarray of shape (support vectors, classes - 1) or (support vectors, 1)
        Each support vector's coefficient against each other class, or its only one if there are no classes.
    prob_density_marks_ : ndarray of shape (10,)
        The decision values at which a one-class model's probability of an inlier rises by a tenth.
    support_vectors_ : sparse matrix of shape (support vectors, features)
        The support vectors, as a CSR array. For a precomputed kernel, they are the training rows' numbers, from 0.

    See Also
    --------
    load_libsvm : It reads such a model.
    save_libsvm : It writes one.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from mercer import SVC, io
    >>> X, y = load_iris(return_X_y=True)
    >>> io.save_libsvm(SVC(gamma=0.5, probability=True).fit(X, y), "iris.model")
    >>> model = io.load_libsvm("iris.model")
    >>> model.svm_type, model.kernel, model.gamma, model.rho_.shape
    ('c_svc', 'rbf', 0.5, (3,))
    >>> model.predict(X[::50])
    array([0, 1, 2])
    """

    label_: Array
    nr_sv_: Array
    rho_: Floats
    probA_: Floats
    probB_: Floats
    prob_density_marks_: Floats
    sv_coef_: Floats
    support_vectors_: Matrix

    def __init__(
        self,
        svm_type: str = "c_svc",
        kernel: str = "rbf",
        degree: int = 3,
        gamma: float = 0.0,
        coef0: float = 0.0,
        index_base: int = 1,
        empty_probabilities: bool = False,
    ) -> None:
        self.svm_type, self.kernel, self.index_base = svm_type, kernel, index_base
        self.degree, self.gamma, self.coef0 = degree, gamma, coef0
        self.empty_probabilities = empty_probabilities

    def fit(self, X: Any, y: Any = None) -> NoReturn:
        """Refuse to fit, since a LIBSVM model file does not keep C or nu. Fit a new `SVC` or `SVR` instead.

        Parameters
        ----------
        X : array-like of shape (n, features)
            It is ignored.
        y : array-like of shape (n,), default=None
            It is ignored.

        Raises
        ------
        ValueError
            Always.

        Examples
        --------
        >>> from mercer.io import LibsvmModel
        >>> LibsvmModel().fit([[0], [1]], [0, 1])
        Traceback (most recent call last):
        ValueError: A LIBSVM model file does not keep C or nu, so it cannot be refitted. Fit a new SVC or SVR.
        """
        raise ValueError("A LIBSVM model file does not keep C or nu, so it cannot be refitted. Fit a new SVC or SVR.")

    def predict(self, X: Matrix) -> Array:
        """Return labels or values. A tied vote goes to the class that the file lists first.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n,)
            A classifier's labels, or a regressor's values. A one-class model gives 1 for an inlier, and -1 for an
            outlier.

        Raises
        ------
        ValueError
            If X has too few columns.

        Examples
        --------
        >>> from mercer import SVC, io
        >>> io.save_libsvm(SVC().fit([[0], [3]], [7, 9]), "small.model")
        >>> io.load_libsvm("small.model").predict([[1], [4]]).tolist()
        [7, 9]
        """
        if self.is_classifier:
            return self._from_pairs(X, self._elected)
        return self._values(X) if self.is_regressor else np.where(self._values(X) > 0, 1, -1)

    @available_if(lambda self: not self.is_regressor)
    def decision_function(self, X: Matrix) -> Floats:
        """Return the decision values of a classifier or a one-class model. A regressor does not have this method.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n,) or (n, classes)
            With two classes, a positive value means `classes_[1]`, whichever the file lists first. With more, each of
            `classes_` has a score: its votes, plus a fraction for their confidence. An inlier's value is positive.

        Examples
        --------
        >>> from mercer import SVC, io
        >>> io.save_libsvm(SVC(kernel="linear").fit([[-1], [1]], [0, 1]), "small.model")
        >>> io.load_libsvm("small.model").decision_function([[-2], [0.5]]).round(2)
        array([-2. ,  0.5])
        """
        if len(self.rho_) == 1:
            return self._values(X)
        return self._from_pairs(X, lambda values: class_scores(values.T, len(self.label_)))

    @available_if(lambda self: self.has_probabilities and not self.is_regressor)
    def predict_proba(self, X: Matrix) -> Floats:
        """Return each class's probability. The file must hold probabilities, and not be a regressor's.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n, classes) or (n, 2)
            A column for each of `classes_`; for a one-class model, outlier and then inlier.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from mercer import SVC, io
        >>> X, y = load_iris(return_X_y=True)
        >>> io.save_libsvm(SVC(probability=True).fit(X, y), "iris.model")
        >>> io.load_libsvm("iris.model").predict_proba(X[:1]).round(1)
        array([[1., 0., 0.]])
        """
        if not self.is_classifier:
            passed = np.searchsorted(self.prob_density_marks_, self._values(X), side="right")
            inlier = np.clip(passed / DENSITY_MARKS, 0.001, 0.999)
            return np.c_[1 - inlier, inlier]
        return self._from_pairs(X, self._probabilities)

    def score(self, X: Matrix, y: Any, sample_weight: Any = None) -> float:
        """Return R² for a regressor, and otherwise accuracy.

        Parameters
        ----------
        X
        y : array-like of shape (n,)
            The right answers. A one-class model's are 1 for an inlier, and -1 for an outlier.
        sample_weight : array-like of shape (n,), default=None
            The rows' weights in the score. By default each is 1.

        Returns
        -------
        float
            The score, which is 1 at best. R² is not the squared correlation that `svm-predict` prints.

        Examples
        --------
        >>> from mercer import SVC, io
        >>> io.save_libsvm(SVC().fit([[0], [3]], [7, 9]), "small.model")
        >>> io.load_libsvm("small.model").score([[1], [4]], [7, 7])
        0.5
        """
        return (r2_score if self.is_regressor else accuracy_score)(y, self.predict(X), sample_weight=sample_weight)

    @property
    def is_classifier(self) -> bool:
        """Whether `svm_type` is "c_svc" or "nu_svc"."""
        return self.svm_type.endswith("svc")

    @property
    def is_regressor(self) -> bool:
        """Whether `svm_type` is "epsilon_svr" or "nu_svr"."""
        return self.svm_type.endswith("svr")

    @property
    def has_probabilities(self) -> bool:
        """Whether the file holds probabilities. A regressor's are the scale of its errors' Laplace distribution."""
        return bool(len(self.probA_) or len(self.prob_density_marks_) or self.empty_probabilities)

    @property
    def classes_(self) -> Array:
        """A classifier's labels, sorted."""
        if not self.is_classifier:
            raise AttributeError(f"A model of the type {self.svm_type} has no classes_.")
        return np.sort(self.label_)

    @property
    def n_features_in_(self) -> int:
        """The fewest columns that X can have."""
        vectors = self.support_vectors_
        return int(vectors.max(initial=0)) + 1 if self.kernel == "precomputed" else int(vectors.shape[1])

    @cached_property
    def function_(self) -> Expansion:
        """The fitted f, whose outputs follow `classes_` and not the file's order."""
        kernel = KERNELS.make(self.kernel, vars(self))
        # A rho that is not finite decides its pair alone. NaN loses every comparison with 0, as an infinite rho does.
        matters = np.isfinite(self.rho_)
        rho = np.nan_to_num(self.rho_, nan=_CERTAIN, posinf=_CERTAIN, neginf=-_CERTAIN)
        if len(rho) == 1:
            sign = self._outputs[1][0] if self.is_classifier else 1.0
            return Expansion(kernel, self.support_vectors_, sign * matters * self.sv_coef_[:, 0], -sign * rho[0])
        # Against class j, a vector of class i uses column j - 1 if i < j, and column j otherwise.
        k, (outputs, signs) = len(self.label_), self._outputs
        rows, columns = self.sv_coef_.nonzero()
        own = np.repeat(np.arange(k), self.nr_sv_)[rows]
        pairs = _pair_numbers(k)[own, columns + (columns >= own)]
        entries = (signs * matters)[pairs] * self.sv_coef_[rows, columns], (rows, outputs[pairs])
        coef = sparse.csc_array(entries, shape=(len(self.sv_coef_), len(self.rho_)))
        return Expansion(kernel, self.support_vectors_, coef, (-signs * rho)[np.argsort(outputs)])

    def function_on(self, width: int) -> Expansion:
        """Return `function_` for rows of so many columns.

        Parameters
        ----------
        width : int
            The number of columns, which is at least `n_features_in_`.

        Returns
        -------
        mercer.kernels.Expansion
            The same function, whose support vectors are 0 in the further columns.
        """
        f = self.function_
        return Expansion(f.kernel, _with_width(f.centers, width), f.stored_coef, f.intercept)

    @cached_property
    def _outputs(self) -> tuple[Indices, Floats]:
        """For each of the file's pairs, its output of `function_` and the sign between the two."""
        k, ranks = len(self.label_), np.argsort(np.argsort(self.label_))
        first, second = (ranks[side] for side in np.triu_indices(k, 1))
        outputs = _pair_numbers(k)[first, second]
        return outputs, np.where(class_pairs(k)[0][outputs] == first, 1.0, -1.0)

    @property
    def _sigmoids(self) -> tuple[Floats, Floats]:
        """Each of the file's pairs' A and B. Where LIBSVM's A·d is NaN, it gives the first class the floor."""
        undefined = np.isnan(self.rho_) | (np.isinf(self.rho_) & (self.probA_ == 0))
        return np.where(undefined, 0.0, self.probA_), np.where(undefined, _CERTAIN, self.probB_)

    @property
    def log_odds_lines(self) -> tuple[Floats, Floats]:
        """For each output f of `function_`, the slope and the offset of the log odds of its positive class."""
        if not (self.is_classifier and self.has_probabilities):
            raise AttributeError("log_odds_lines needs a classifier that was trained with -b 1")
        (outputs, signs), (A, B) = self._outputs, self._sigmoids
        order = np.argsort(outputs)
        return -A[order], -(signs * B)[order]

    def _from_pairs(self, X: Matrix, answer: Callable[[Floats], Array]) -> Array:
        """Apply `answer` to the outputs of `function_`, a block of rows at a time, since pairs may be millions."""
        X, step = as_matrix(X), 1 + _BLOCK_VALUES // (1 + len(self.rho_))
        blocks = [X] if X.shape[0] <= step else (X[start : start + step] for start in range(0, X.shape[0], step))
        return np.concatenate([answer(np.c_[self._values(block)]) for block in blocks])

    def _in_file_order(self, values: Floats) -> Floats:
        """LIBSVM's decision values, from the outputs of `function_`."""
        outputs, signs = self._outputs
        return values[:, outputs] * signs

    def _elected(self, values: Floats) -> Array:
        wins = self._in_file_order(values).T > 0
        return self.label_[tally(wins, ~wins, len(self.label_)).argmax(axis=0)]

    def _probabilities(self, values: Floats) -> Floats:
        (A, B), k = self._sigmoids, len(self.label_)
        odds = -(A * self._in_file_order(values) + B)
        chances = expit(np.c_[odds, -odds]).clip(PAIR_FLOOR, 1 - PAIR_FLOOR) if k == 2 else couple(expit(odds), k)
        return chances[:, np.argsort(self.label_)]

    def _values(self, X: Matrix) -> Floats:
        X, width = as_matrix(X), self.n_features_in_
        if X.shape[1] < width and (self.kernel == "precomputed" or not sparse.issparse(X)):
            raise ValueError(f"X has {X.shape[1]} features, but the model's support vectors use {width}.")
        if not len(self.rho_):  # a classifier of one class
            return np.zeros((X.shape[0], 0))
        if X.shape[1] == width or self.kernel == "precomputed":
            return self.function_.evaluate(X)
        if X.shape[1] < width or self.kernel != "rbf":
            return self.function_.evaluate(_with_width(X, width))
        # Every support vector is 0 in the further columns, so they multiply all of a row's kernel values alike.
        with np.errstate(over="ignore"):
            factors = np.exp(-self.gamma * np.minimum(squared_norms(X[:, width:]), _FAR))
        intercept = self.function_.intercept
        return ((self.function_.evaluate(_with_width(X, width)) - intercept).T * factors).T + intercept

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "rho_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.estimator_type = True, "outlier_detector"
        if self.is_classifier:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        elif self.is_regressor:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("function_", "_outputs")}


def _pair_numbers(k: int) -> Indices:
    """The number of the pair {i, j}, at [i, j] and at [j, i]."""
    numbers = np.zeros((k, k), np.intp)
    numbers[np.triu_indices(k, 1)] = np.arange(k * (k - 1) // 2)
    return numbers + numbers.T


def _with_width(X: Matrix, width: int) -> Matrix:
    return X[:, :width] if X.shape[1] > width else sparse.csr_array((X.data, X.indices, X.indptr), (X.shape[0], width))


def is_usable(values: Array, name: str, svm_type: str) -> bool:
    """Whether a model can predict with these numbers on the line of this name.

    LIBSVM's rho is infinite where only one side bounds it, as with a class of weight 0 or a one-class ν of 1.
    For a ν-SVC it is then divided by an infinite margin, which gives NaN.
    """
    if name != "rho" or svm_type.endswith("svr"):
        return bool(np.isfinite(values).all())
    return svm_type == "nu_svc" or not np.isnan(values).any()


def check_model(model: LibsvmModel) -> None:
    """Raise a ValueError unless the parts agree in size, whichever kind of file they came from."""
    if model.svm_type not in SVM_TYPES or model.kernel not in KERNEL_NAMES or model.index_base not in (0, 1):
        raise ValueError("its svm_type, kernel_type or index base is unknown")
    k = len(model.label_) if model.is_classifier else 2
    pairs, listed = k * (k - 1) // 2, k * model.is_classifier
    sizes = {
        "label": {listed},
        "nr_sv": {listed},
        "rho": {pairs},
        "probA": {0, pairs * (model.svm_type != "one_class")},
        "probB": {len(model.probA_) * model.is_classifier},
        "prob_density_marks": {0, DENSITY_MARKS * (model.svm_type == "one_class")},
    }
    for name, allowed in sizes.items():
        values = getattr(model, f"{name}_")
        if values.ndim != 1 or len(values) not in allowed or not is_usable(values, name, model.svm_type):
            raise ValueError(f"{name} has {values.size} values, where {max(allowed)} finite numbers belong")
    if model.empty_probabilities and k != 1:
        raise ValueError(f"probA and probB are empty, where {pairs} numbers belong")
    total = model.support_vectors_.shape[0]
    if model.sv_coef_.shape != (total, k - 1) or not np.isfinite(model.sv_coef_).all():
        raise ValueError(f"the support vectors do not have {k - 1} finite coefficients each")
    if model.is_classifier and (len(set(model.label_)) != k or model.nr_sv_.min() < 0 or model.nr_sv_.sum() != total):
        raise ValueError("a label is repeated, or nr_sv does not add up to total_sv")
    if model.kernel == "precomputed" and model.support_vectors_.min(initial=0) < 0:
        raise ValueError("a support vector has no serial number")
    KERNELS.make(model.kernel, vars(model)).resolve(model.support_vectors_)
