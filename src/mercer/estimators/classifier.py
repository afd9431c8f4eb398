"""Classifiers, and the one that takes any loss."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mercer import losses, parameters
from mercer.compute.arrays import Array, Collection, Floats, Indices
from mercer.data import Data
from mercer.data.collections import count, take
from mercer.data.rows import read_targets
from mercer.estimators.base import KernelMachine
from mercer.estimators.prediction import BlockwiseClassifier, HeldOutValues, blockwise
from mercer.fitting import FittedModel, Formulation
from mercer.fitting.coding import CERTAIN, Coding, OneAgainstOne, SumToZero
from mercer.kernels.expansion import finite, joined
from mercer.problems import Objective, Risk


def _has_probabilities(model: "Classifier") -> bool:
    if hasattr(model, "probability"):
        if not model.calibrates:
            raise AttributeError("predict_proba is not available when probability=False")
    elif not (
        str(loss := getattr(model, "loss_", getattr(model, "loss", None))) == "logistic"
        or isinstance(loss, losses.Logistic)
    ):
        raise AttributeError("predict_proba needs loss='logistic'. For the hinge loss, use SVC(probability=True).")
    return True


class Classifier(BlockwiseClassifier, KernelMachine):
    """An estimator with a function for each pair of classes or, in a joint fit, for each class."""

    parameter_rules = KernelMachine.parameter_rules | {
        "class_weight": parameters.instance_of(dict, "a dict") | parameters.one_of("balanced", None),
        "multi_class": parameters.one_of("auto", "ovo", "joint"),
        "decision_function_shape": parameters.one_of("ovr", "ovo"),
        "break_ties": parameters.BOOLEAN,
        # "deprecated" is scikit-learn's default, which `get_params` hands on. It means False.
        "probability": parameters.Rule((parameters.BOOLEAN | parameters.one_of("deprecated")).accepts, "True or False"),
    }
    task = "classification"
    _one_class_left = "Invalid input - all samples with positive weights belong to the same class."

    __metadata_request__fit = {"groups": True, "time": True}

    classes_: Array
    probA_: Floats
    probB_: Floats

    def fit(self, X: Collection, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator is left as it was.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n, features)
            For `kernel="precomputed"`, the (n, n) kernel matrix. For a kernel on objects, any sequence.
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
            A weight of k equals k copies of the row, and 0 equals no row.
        groups, time : arrays of shape (n,), optional
            They shape the folds on which `probability=True` calibrates, as in `validate`, and do nothing else.
        """

        def read() -> Data:
            data = self.read(X, y, sample_weight)
            has_plan = self.calibrates and not self.has_centers and (groups is not None or time is not None)
            return data.with_plan(groups, time) if has_plan else data

        return self._fit(read)

    @blockwise
    def decision_function(self, X: Collection) -> Floats:
        """f on X, to float64 accuracy.

        With two classes the shape is (n,), and positive means `classes_[1]`. With more, "ovo" gives a column
        for each pair (0, 1), (0, 2), ..., positive for its first class, and "ovr" one score for each class. In a
        joint fit, those scores are the classes' functions, and the pairs get their differences.
        """
        coding, by_pair = self._fitted_coding(), self._option("decision_function_shape") == "ovo"
        return self._answer(X, lambda values: coding.scores(values, by_pair))

    @blockwise
    def predict(self, X: Collection) -> Array:
        """The class of each row: the one that wins most pairs or, in a joint fit, whose function is largest."""
        break_ties, coding = self._option("break_ties"), self._fitted_coding()
        if break_ties and self._option("decision_function_shape") == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        if isinstance(X, HeldOutValues):
            return self.classes_[coding.winners(X.values, break_ties)]
        X, n_jobs = self._points(X), self._option("n_jobs")
        winners, doubtful = np.empty(count(X), np.intp), np.zeros(count(X), bool)
        # Float32 settles most rows. Those that it cannot are done again in float64.
        for rows, values, errors in self.function_.batches(X, n_jobs, float32=True):
            if errors is None:
                winners[rows] = coding.winners(finite(values), break_ties)
                continue
            with np.errstate(invalid="ignore"):
                winners[rows] = coding.winners(values, break_ties)
                doubtful[rows] = coding.undecided(values, errors, winners[rows])
        if doubtful.any():
            batches = self.function_.batches(take(X, np.flatnonzero(doubtful)), n_jobs)
            winners[doubtful] = joined([coding.winners(finite(values), break_ties) for _, values, _ in batches])
        return self.classes_[winners]

    def margins(self, X: Collection, y: Any) -> Floats:
        """The functional margins y·f(x). With several classes, the least over the pairs that hold the row's class.

        In a joint fit, it is the function of the row's own class less the largest other one.
        """
        coding = self._fitted_coding()
        if isinstance(X, HeldOutValues):
            return coding.margins(X.values, self._class_numbers(y, len(X.values)))
        X = self._points(X)
        labels, batches = self._class_numbers(y, count(X)), self.function_.batches(X, self._option("n_jobs"))
        return joined([coding.margins(finite(values), labels[rows]) for rows, values, _ in batches])

    @available_if(_has_probabilities)
    @blockwise
    def predict_proba(self, X: Collection) -> Floats:
        """Each class's probability, in the order of `classes_`. It needs `probability=True`, or the logistic loss.

        Near a boundary the likeliest class may not be the one that `predict` gives, which is never changed.
        """
        return np.exp(self.predict_log_proba(X))

    @available_if(_has_probabilities)
    @blockwise
    def predict_log_proba(self, X: Collection) -> Floats:
        """The logarithm of `predict_proba`. It is always finite."""
        coding = self._fitted_coding()
        if not hasattr(self, "probability"):
            return self._answer(X, coding.log_probabilities)
        if not len(self.probA_):
            raise NotFittedError("predict_proba is not available when fitted with probability=False")
        # LIBSVM's sigmoid is for the first class, and with two classes f favours the second.
        slopes, offsets = -self.probA_, self.probB_ if len(self.classes_) == 2 else -self.probB_
        return self._answer(X, lambda values: coding.log_probabilities(slopes * values + offsets))

    @property
    def calibrates(self) -> bool:
        """Whether a fit also finds Platt's sigmoids."""
        return not isinstance(self._option("probability"), str) and bool(self._option("probability"))

    def _formulation(self, data: Data, objective: Objective) -> Formulation:
        form = super()._formulation(data, objective)
        if not (form.class_totals.all() or form.null_space.has_constant):
            raise ValueError("A class has no weight, which needs a constant in the null space. Remove its rows.")
        if self.calibrates and (form.centers is not None or not isinstance(form.coding, OneAgainstOne)):
            raise ValueError(
                "probability=True needs an exact fit of each pair of classes. Use the logistic loss instead."
            )
        return replace(form, calibrates=True) if self.calibrates else form

    def _coding(self, data: Data, objective: Objective) -> tuple[Coding, Floats]:
        assert data.classes is not None
        totals = data.class_totals
        class_weights = _class_weights(self._option("class_weight"), data.classes, totals)
        present = tuple((totals * class_weights > 0).tolist())
        if sum(present) < 2:
            raise ValueError(f"{self._one_class_left} Let sample_weight and class_weight leave at least two.")
        loss, scheme = objective.loss if isinstance(objective, Risk) else None, self._option("multi_class")
        if scheme == "joint" and type(loss) not in (losses.Hinge, losses.Logistic, losses.Squared):
            raise ValueError(f"multi_class='joint' takes the hinge, logistic or squared loss, not {loss!r}. Use 'ovo'.")
        if len(present) > 2 and (scheme == "joint" or (scheme == "auto" and type(loss) is losses.Logistic)):
            return SumToZero(present, on_simplex=type(loss) is losses.Squared), class_weights
        return OneAgainstOne(present, CERTAIN if isinstance(loss, losses.Logistic) else 1.0), class_weights

    def _state(self, fitted: FittedModel) -> dict[str, Any]:
        form, k = fitted.form, len(fitted.form.data.class_totals)
        labels = form.data.targets[fitted.support if form.centers is None else []]  # a drawn centre has no class
        state = super()._state(fitted) | {
            "classes_": form.data.classes,
            "class_weight_": form.class_weights,
            "n_support_": np.bincount(labels, minlength=k).astype(np.int32),
        }
        if hasattr(self, "multi_class"):
            state["is_joint_"] = isinstance(form.coding, SumToZero)
        if hasattr(self, "probability"):
            slopes, offsets = np.zeros((2, 0)) if fitted.sigmoids is None else fitted.sigmoids
            slopes, offsets = np.where(np.isnan(slopes), 1.0, slopes), np.where(np.isnan(offsets), 0.0, offsets)
            state |= {"probA_": -slopes, "probB_": offsets if k == 2 else 0.0 - offsets}
        return state

    def _fitted_coding(self) -> OneAgainstOne | SumToZero:
        if not hasattr(self, "function_"):
            check_is_fitted(self)
        return (SumToZero if getattr(self, "is_joint_", False) else OneAgainstOne)((True,) * len(self.classes_))

    def _class_numbers(self, y: Any, n: int) -> Indices:
        labels, inverse = np.unique(read_targets(y, n, self._schema(self.kernel_)), return_inverse=True)
        numbers = {label: number for number, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in labels.tolist() if label not in numbers]:
            raise ValueError(
                f"y has labels that the model was not fitted on: {unknown}. Its classes are {self.classes_}."
            )
        return np.array([numbers[label] for label in labels.tolist()])[inverse]


def _class_weights(rule: dict[Any, float] | str | None, classes: Array, totals: Array) -> Floats:
    """`totals` holds each class's sum of sample weights, so that "balanced" counts a weight as copies."""
    if rule is None:
        return np.ones(len(classes))
    if isinstance(rule, str):
        return totals.sum() / (np.count_nonzero(totals) * np.where(totals > 0, totals, np.inf))
    labels = classes.tolist()
    # A fold may lack a class that has a weight. But if a class also lacks one, a key is probably misspelt.
    if (unknown := [key for key in rule if key not in labels]) and any(label not in rule for label in labels):
        raise ValueError(f"class_weight has keys that are not classes: {unknown}. The classes are {labels}.")
    weights = np.array([rule.get(label, 1.0) for label in labels], np.float64)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"Class weights must be finite and not negative. Got {rule}.")
    return weights


class KernelClassifier(Classifier):
    """Minimise (1/n) Σ L(y_i, f(x_i)) + λ‖h‖², where y is ±1 and f is h plus a function of the null space.

    Parameters that are not listed are `SVC`'s.

    Parameters
    ----------
    loss : {"hinge", "squared_hinge", "logistic", "squared", "ramp"} or Loss, default "hinge"
    kernel : str, Kernel or function, default "rbf"
    lam : float, optional
        λ. It is 1/(2nC), where n is the sum of the sample weights. By default C is 1.
    null_space : {"auto", "constant", "linear", None}, int or function, default "auto"
        What goes unpenalised: the polynomials of a degree, or the columns that a function of X returns.
        "auto" is the constant, or more if the kernel needs it.
    multi_class : {"auto", "ovo", "joint"}, default "auto"
        "ovo" fits a function for each pair of classes. "joint" fits one for each class, and they sum to zero:
        softmax for the logistic loss, and Lee, Lin and Wahba's machine for the hinge, whose coding the
        squared loss also takes. "auto" is "joint" for the logistic loss, and otherwise "ovo".
    n_centers : int, optional
        Restrict h to the span of this many centres (Nyström's method), for more rows than an exact fit can take.
        The loss must be convex. X may then be a memory-mapped array, or a Dask array or data frame.
    centers : {"uniform", "pivoted"} or points, default "uniform"
        The centres are rows drawn uniformly, or by randomly pivoted Cholesky; or else these points.
    random_state : int, RandomState or None, default 0
        It seeds that draw. An exact fit draws nothing.
    cache_size : float, optional
        The most memory for kernel values, in MB. By default it is a quarter of the machine's.

    Attributes
    ----------
    function_ : Expansion
        It has an output for each pair of classes or, in a joint fit of three or more, for each class.
    lam_ : float
    loss_ : Loss
    certificate_, kernel_, classes_, class_weight_, support_, n_iter_, n_features_in_, feature_names_in_
        As in `SVC`.
    """

    _regularize = "raise lam"

    loss: Any
    lam: float | None

    def __init__(
        self,
        loss: Any = "hinge",
        kernel: Any = "rbf",
        lam: float | None = None,
        null_space: Any = "auto",
        *,
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        multi_class: str = "auto",
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        n_centers: int | None = None,
        centers: Any = "uniform",
        random_state: Any = 0,
        tol: float = 1e-3,
        cache_size: float | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
    ) -> None:
        self._store(locals())

    def formulate(self, data: Data) -> Formulation:
        return self._formulation(data, self._risk(self.loss, self.lam, data))
