"""The two linear support vector machines, with scikit-learn's parameters, attributes and objective."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from mercer import losses, parameters
from mercer.compute.arrays import Collection, Floats, Matrix
from mercer.data import Data, Schema
from mercer.docstrings import documented, glossary
from mercer.estimators.base import KernelMachine
from mercer.estimators.classifier import Classifier
from mercer.estimators.glossary import SHARED
from mercer.estimators.regressor import Regressor
from mercer.fitting import FittedModel, Formulation
from mercer.fitting.coding import Coding, OneAgainstRest
from mercer.kernels import Kernel, Linear
from mercer.kernels.features import linear_function
from mercer.problems import Objective, Risk

_AMPLE_ITERATIONS = 1000  # scikit-learn's default; under three hundred are usual
_NOT_KEPT = ("support_", "n_support_", "class_weight_")

_RULES = {
    "C": parameters.POSITIVE,
    "fit_intercept": parameters.BOOLEAN,
    "intercept_scaling": parameters.POSITIVE,
    "dual": parameters.BOOLEAN | parameters.one_of("auto"),
}

_SHARED = SHARED | glossary("""
fit_intercept : bool
    Whether f has the constant b. Turn it off only if X and y are already centred.
intercept_scaling : float
    The s above. Raise it to penalise the intercept less, which matters when the rows lie far from the origin.
max_iter : int
    The most Newton steps and passes of coordinate descent for each problem, where -1 means no limit. Under 300 are
    usual, so a fit that reaches it probably needs X scaled.
dual : bool or "auto"
    It is accepted for compatibility. The method is chosen from the data.
random_state : int, RandomState or None
    It is accepted for compatibility. No fit is random.
function_ : mercer.kernels.Expansion
    The fitted f, whose centres are the rows of `coef_`.
n_iter_ : int
    The most iterations that any problem took.
""")


class LinearMachine(KernelMachine):
    """An estimator that keeps only its weights. As in LIBLINEAR, the intercept is the weight of a constant feature."""

    C: float
    fit_intercept: bool
    intercept_scaling: float
    max_iter: int

    @property
    def coef_(self) -> Matrix:
        """The weights, with a row for each output. They are changed by assigning to this attribute, not in place."""
        if not hasattr(self, "function_"):
            raise AttributeError("coef_ is only available after fit")
        weights = self.function_.centers
        if sparse.issparse(weights):
            return weights
        weights = weights[0] if self.task == "regression" and self.function_.stored_coef.ndim == 1 else weights.view()
        weights.flags.writeable = False
        return weights

    @coef_.setter
    def coef_(self, weights: Matrix) -> None:
        self._set_function(weights if sparse.issparse(weights) else np.array(weights, np.float64, ndmin=2), None)

    @property
    def intercept_(self) -> Any:
        """The constant in each output; the number 0 without `fit_intercept`."""
        intercepts = np.atleast_1d(self.function_.intercept)
        return intercepts if self.fit_intercept or intercepts.any() else 0.0

    @intercept_.setter
    def intercept_(self, intercepts: Any) -> None:
        self._set_function(None, intercepts)

    @property
    def runs_to_the_end(self) -> bool:
        return self.max_iter == -1 or self.max_iter >= _AMPLE_ITERATIONS

    def _set_function(self, weights: Matrix | None, intercepts: Any) -> None:
        check_is_fitted(self)
        f = self.function_
        if weights is not None and weights.shape != f.centers.shape:
            raise ValueError(f"coef_ must have {f.centers.shape[0]} rows of {f.centers.shape[1]} weights.")
        intercepts = np.full(f.centers.shape[0], f.intercept if intercepts is None else intercepts, np.float64)
        self.function_ = linear_function(f.centers if weights is None else weights, intercepts, np.shape(f.intercept))

    def _formulation(self, data: Data, objective: Objective) -> Formulation:
        return replace(super()._formulation(data, objective), keeps="weights")

    def _squared_norms(self, X: Collection) -> Any:
        return super()._squared_norms(X) + (self.function_.intercept / self.intercept_scaling) ** 2

    def _make_kernel(self) -> Kernel:
        return Linear() + float(self.intercept_scaling) ** 2 * bool(self.fit_intercept)

    def _null_space_choice(self) -> Any:
        return None

    def _schema(self, kernel: Kernel) -> Schema:
        return replace(super()._schema(kernel), drops_negative_weights=True)

    def _state(self, fitted: FittedModel) -> dict[str, Any]:
        state = {name: value for name, value in super()._state(fitted).items() if name not in _NOT_KEPT}
        return state | {"kernel_": fitted.function.kernel, "n_iter_": int(fitted.steps.max())}

    def _objective_state(self, form: Formulation) -> dict[str, Any]:
        assert isinstance(form.objective, Risk)
        return {"loss_": form.objective.loss}


@documented(_SHARED)
class LinearSVC(LinearMachine, Classifier):
    """The linear support vector classifier, which takes the place of scikit-learn's `LinearSVC`.

    For each class against the rest, it minimises ½(‖w‖² + (b/s)²) + C Σ L(y_i, w·x_i + b), where y is ±1. A y with a
    column of 0 and 1 for each label is multi-label. The model holds no training rows.

    Parameters
    ----------
    penalty : {"l2"}, default="l2"
        The L1 penalty is refused, since it is not the norm of a kernel's space.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        The L above. The hinge is the textbook's SVM, and is slower to fit but less moved by far outliers.
    multi_class : {"ovr"}, default="ovr"
        Each class is fitted against the rest. Crammer and Singer's machine is refused.
    class_weight : dict, "balanced" or None, default=None
        What multiplies the cost of each class's rows. Use "balanced" when a rare class matters as much as a common one.
        As in LIBLINEAR, with three or more classes it does so only in that class's own problem.
    C, fit_intercept, intercept_scaling, dual, tol, max_iter, max_time, n_jobs, verbose, random_state

    Attributes
    ----------
    coef_ : ndarray of shape (classes, features), or (1, features) for two classes
        The weights w. They are changed by assigning to this attribute, and not in place.
    intercept_ : ndarray of shape (classes,) or (1,)
        The b of each class; the number 0 without `fit_intercept`.
    classes_, multi_class_, function_, certificate_, kernel_, loss_, n_iter_, n_features_in_, feature_names_in_

    See Also
    --------
    SVC : With `kernel="linear"`, it leaves the intercept unpenalised, and keeps its support vectors.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from mercer import LinearSVC
    >>> X, y = load_iris(return_X_y=True)
    >>> model = LinearSVC().fit(X, y)
    >>> model.coef_.shape, model.certificate_.status
    ((3, 4), 'optimal')
    """

    parameter_rules = (
        Classifier.parameter_rules
        | _RULES
        | {
            "penalty": parameters.one_of("l2", "l1"),
            "loss": parameters.one_of("squared_hinge", "hinge"),
            "multi_class": parameters.one_of("ovr", "crammer_singer"),
        }
    )

    penalty: str
    loss: str
    multi_class: str

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool | int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        max_time: float | None = None,
    ) -> None:
        self._store(locals())

    def formulate(self, data: Data) -> Formulation:
        if self.penalty == "l1":
            raise ValueError(
                "penalty='l1' is not supported: it is not the norm of a kernel's space. Use penalty='l2', or "
                "scikit-learn's LinearSVC if the weights must be sparse."
            )
        if self.multi_class == "crammer_singer":
            raise ValueError(
                "multi_class='crammer_singer' is not supported. Use 'ovr', or for a joint fit of all the classes "
                "KernelClassifier(kernel='linear', multi_class='joint')."
            )
        return self._formulation(data, Risk(losses.Hinge() if self.loss == "hinge" else losses.SquaredHinge(), self.C))

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, which saves memory if most columns were 0 in every training row.

        Returns
        -------
        Self
            The fitted estimator.

        Examples
        --------
        >>> from mercer import LinearSVC
        >>> LinearSVC().fit([[-1, 0], [1, 0]], [0, 1]).sparsify().coef_.nnz
        1
        """
        check_is_fitted(self)
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again.

        Returns
        -------
        Self
            The fitted estimator.

        Examples
        --------
        >>> from mercer import LinearSVC
        >>> LinearSVC().fit([[-1, 0], [1, 0]], [0, 1]).sparsify().densify().coef_.round(3)
        array([[0.8, 0. ]])
        """
        check_is_fitted(self)
        self.coef_ = self.function_.weights.T
        return self

    def _coding(self, data: Data, objective: Objective) -> tuple[Coding, Floats | None]:
        coding, class_weights = super()._coding(data, objective)
        if class_weights is None or not isinstance(coding, OneAgainstRest):
            return coding, class_weights
        return replace(coding, side_weights=tuple((1.0, own) for own in class_weights.tolist())), None

    def _require_constant(self, form: Formulation) -> None:
        """A class with no weight gets a constant whether or not the others have one."""


@documented(_SHARED)
class LinearSVR(LinearMachine, Regressor):
    """Linear support vector regression, which takes the place of scikit-learn's `LinearSVR`.

    It minimises ½(‖w‖² + (b/s)²) + C Σ L(y_i, w·x_i + b). The model holds no training rows.

    Parameters
    ----------
    epsilon : float, default=0.0
        The tube's half-width, in the units of y: errors up to this cost nothing. Raise it to ignore small ones.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
        The L above: (|y - f| - ε)₊, or its square. The square is quicker to fit, and more moved by outliers.
    C, fit_intercept, intercept_scaling, dual, tol, max_iter, max_time, n_jobs, verbose, random_state

    Attributes
    ----------
    coef_ : ndarray of shape (features,) or (outputs, features)
        The weights w. They are changed by assigning to this attribute, and not in place.
    intercept_ : ndarray of shape (outputs,)
        The b of each output; the number 0 without `fit_intercept`.
    function_, certificate_, kernel_, loss_, n_iter_, n_features_in_, feature_names_in_

    See Also
    --------
    SVR : With `kernel="linear"`, it leaves the intercept unpenalised, and keeps its support vectors.

    Examples
    --------
    >>> from mercer import LinearSVR
    >>> model = LinearSVR(C=100).fit([[0], [1], [2], [3]], [1, 3, 5, 7])
    >>> model.coef_.round(2), model.intercept_.round(2)
    (array([2.]), array([1.]))
    """

    parameter_rules = (
        Regressor.parameter_rules
        | _RULES
        | {"loss": parameters.one_of("epsilon_insensitive", "squared_epsilon_insensitive")}
    )

    epsilon: float
    loss: str

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: bool | int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
        max_time: float | None = None,
    ) -> None:
        self._store(locals())

    def formulate(self, data: Data) -> Formulation:
        kind = losses.EpsilonInsensitive if self.loss == "epsilon_insensitive" else losses.SquaredEpsilonInsensitive
        return self._formulation(data, Risk(kind(self.epsilon), self.C))
