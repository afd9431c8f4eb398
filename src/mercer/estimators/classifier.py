"""Classifiers, and the one that takes any loss."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mercer import losses, parameters
from mercer.compute.arrays import Array, Collection, Floats, Indices
from mercer.data import Data, Schema
from mercer.data.collections import count, take
from mercer.data.rows import class_numbers, read_targets
from mercer.docstrings import documented
from mercer.estimators.base import KernelMachine
from mercer.estimators.glossary import SHARED
from mercer.estimators.prediction import BlockwiseClassifier, HeldOutValues, blockwise
from mercer.fitting import FittedModel, Formulation
from mercer.fitting.coding import CERTAIN, Coding, MultiLabel, OneAgainstOne, OneAgainstRest, SumToZero
from mercer.kernels import Kernel
from mercer.kernels.expansion import finite, joined
from mercer.problems import Objective, Risk

# The values of `multi_class_`.
SCHEMES: dict[str, Any] = {"ovo": OneAgainstOne, "ovr": OneAgainstRest, "joint": SumToZero, "multilabel": MultiLabel}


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


@documented(SHARED)
class Classifier(BlockwiseClassifier, KernelMachine):
    """An estimator with a function for each pair of classes, for each class, or for each label."""

    parameter_rules = KernelMachine.parameter_rules | {
        "class_weight": parameters.instance_of(dict, "a dict") | parameters.one_of("balanced", None),
        "multi_class": parameters.one_of("auto", "ovo", "ovr", "joint"),
        "decision_function_shape": parameters.one_of("ovr", "ovo"),
        "break_ties": parameters.BOOLEAN,
        # "deprecated" is scikit-learn's default, which `get_params` hands on. It means False.
        "probability": parameters.Rule((parameters.BOOLEAN | parameters.one_of("deprecated")).accepts, "True or False"),
    }
    task = "classification"
    _one_class_left = "Invalid input - all samples with positive weights belong to the same class."

    __metadata_request__fit = {"groups": True, "time": True}

    classes_: Array
    multi_class_: str
    probA_: Floats
    probB_: Floats

    def fit(self, X: Collection, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator is left as it was.

        Parameters
        ----------
        X
        y : array-like of shape (n,) or (n, labels)
            The classes. With `multi_class="ovr"`, it may be multi-label: a matrix of 0 and 1, dense or sparse.
        sample_weight
        groups : array-like of shape (n,), default=None
            Rows of one group share a fold when `probability=True` calibrates. It does nothing else.
        time : array-like of shape (n,), default=None
            The rows' dates, which make those folds predict later rows from earlier ones. It does nothing else.

        Returns
        -------
        Self
            The fitted estimator.

        Raises
        ------
        ValueError
            If a parameter or the data is not valid. The message names the cause and the cure.
        NotSeparableError
            If there is no penalty, and no function fits the rows without loss.

        Warns
        -----
        ConvergenceWarning
            If the fit stops short of the optimum. The model is then usable, and `certificate_` says how near it came.

        Examples
        --------
        >>> from mercer import SVC
        >>> SVC().fit([[0], [1], [3]], ["low", "low", "high"]).classes_.tolist()
        ['high', 'low']
        """

        def read() -> Data:
            data = self.read(X, y, sample_weight)
            has_plan = self.calibrates and not self.has_centers and (groups is not None or time is not None)
            return data.with_plan(groups, time) if has_plan else data

        return self._fit(read)

    @blockwise
    def decision_function(self, X: Collection) -> Floats:
        """Return f on X, to float64 accuracy.

        With two classes, a positive value means `classes_[1]`. With more, `decision_function_shape="ovo"` gives a
        column for each pair (0, 1), (0, 2), ..., positive for its first class, and "ovr" one score for each class. If
        each class has a function, those are the scores, and the pairs get their differences. Labels get a column each.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n,), (n, classes) or (n, pairs)
            The decision values.

        Examples
        --------
        >>> from mercer import SVC
        >>> SVC(kernel="linear").fit([[-1], [1]], [0, 1]).decision_function([[-2], [0.5]])
        array([-2. ,  0.5])
        """
        coding, by_pair = self._fitted_coding(), self._option("decision_function_shape") == "ovo"
        return self._answer(X, lambda values: coding.scores(values, by_pair))

    @blockwise
    def predict(self, X: Collection) -> Array:
        """Return the class of each row: the one that wins most pairs, or whose function is largest.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n,) or (n, labels)
            The classes. A multi-label model gives a column of 0 and 1 for each label.

        Examples
        --------
        >>> from mercer import SVC
        >>> SVC().fit([[0], [3]], ["low", "high"]).predict([[1], [4]]).tolist()
        ['low', 'high']
        """
        break_ties, coding = self._option("break_ties"), self._fitted_coding()
        if break_ties and self._option("decision_function_shape") == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        if isinstance(X, HeldOutValues):
            return self._named(coding.winners(X.values, break_ties))
        X, n_jobs = self._points(X), self._option("n_jobs")
        shape = (count(X), *coding.shape) if isinstance(coding, MultiLabel) else count(X)
        winners, doubtful = np.empty(shape, np.intp), np.zeros(count(X), bool)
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
        return self._named(winners)

    def margins(self, X: Collection, y: Any) -> Floats:
        """Return the functional margins y·f(x), where y is ±1.

        With several classes it is the least over the pairs that hold the row's class. If each class has a function, it
        is that of the row's own class less the largest other one. For a multi-label model it is the least over labels.

        Parameters
        ----------
        X
        y : array-like of shape (n,) or (n, labels)
            The true classes.

        Returns
        -------
        ndarray of shape (n,)
            A margin below 0 is on the wrong side, and one below 1 has slack.

        Raises
        ------
        ValueError
            If y has a class that the model was not fitted on.

        Examples
        --------
        >>> from mercer import SVC
        >>> SVC(kernel="linear").fit([[-1], [1]], [0, 1]).margins([[-2], [0.5]], [0, 0])
        array([ 2. , -0.5])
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
        """Return each class's probability. It needs `probability=True`, or the logistic loss.

        Near a boundary the likeliest class may not be the one that `predict` gives, which is never changed.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n, classes)
            The probabilities, in the order of `classes_`. Each row sums to 1, unless the model is multi-label.

        Examples
        --------
        >>> from mercer import KernelClassifier
        >>> KernelClassifier("logistic").fit([[0], [2]], [0, 1]).predict_proba([[1]]).round(3)
        array([[0.5, 0.5]])
        """
        return np.exp(self.predict_log_proba(X))

    @available_if(_has_probabilities)
    @blockwise
    def predict_log_proba(self, X: Collection) -> Floats:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n, classes)
            The logarithms, which are always finite.

        Examples
        --------
        >>> from mercer import KernelClassifier
        >>> KernelClassifier("logistic").fit([[0], [2]], [0, 1]).predict_log_proba([[1]]).round(3)
        array([[-0.693, -0.693]])
        """
        coding = self._fitted_coding()
        if not hasattr(self, "probability"):
            return self._answer(X, coding.log_probabilities)
        if not len(self.probA_):
            raise NotFittedError("predict_proba is not available when fitted with probability=False")
        # LIBSVM's sigmoid is for the first class, and with two classes f favours the second.
        slopes, offsets = -self.probA_, -self.probB_ if coding.shape else self.probB_
        return self._answer(X, lambda values: coding.log_probabilities(slopes * values + offsets))

    @property
    def calibrates(self) -> bool:
        """Whether a fit also finds Platt's sigmoids."""
        return not isinstance(self._option("probability"), str) and bool(self._option("probability"))

    def _formulation(self, data: Data, objective: Objective) -> Formulation:
        form = super()._formulation(data, objective)
        self._require_constant(form)
        if self.calibrates and (form.centers is not None or isinstance(form.coding, SumToZero)):
            raise ValueError(
                "probability=True needs an exact fit of each class or pair of classes. Use the logistic loss instead."
            )
        return replace(form, calibrates=True) if self.calibrates else form

    def _require_constant(self, form: Formulation) -> None:
        """Refuse a null space that lacks the constant, if some output is one."""
        if form.coding.constants().any() and not form.null_space.has_constant:
            raise ValueError(
                "A class has no weight, or a label is the same on every row, which needs a constant in the null "
                "space. Remove its rows, or its column."
            )

    def _schema(self, kernel: Kernel) -> Schema:
        takes_labels = self._option("multi_class") == "ovr" and not self.has_centers
        return replace(super()._schema(kernel), takes_labels=takes_labels)

    def _coding(self, data: Data, objective: Objective) -> tuple[Coding, Floats | None]:
        if data.classes is None:
            return _label_coding(self._option("class_weight"), data), None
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
        if len(present) > 2 and scheme == "ovr":
            return OneAgainstRest.of(present), class_weights
        return OneAgainstOne(present, CERTAIN if isinstance(loss, losses.Logistic) else 1.0), class_weights

    def _state(self, fitted: FittedModel) -> dict[str, Any]:
        form, data = fitted.form, fitted.form.data
        if data.classes is None:
            classes, counts = np.arange(form.coding.shape[0]), np.diff(fitted.function.stored_coef.indptr)
        else:
            labels = data.targets[fitted.support if form.centers is None else []]  # a drawn centre has no class
            classes, counts = data.classes, np.bincount(labels, minlength=len(data.classes))
        state = super()._state(fitted) | {
            "classes_": classes,
            "multi_class_": next(name for name, kind in SCHEMES.items() if type(form.coding) is kind),
            "class_weight_": np.ones(len(classes)) if form.class_weights is None else form.class_weights,
            "n_support_": counts.astype(np.int32),
        }
        if hasattr(self, "probability"):
            slopes, offsets = np.zeros((2, 0)) if fitted.sigmoids is None else fitted.sigmoids
            slopes, offsets = np.where(np.isnan(slopes), 1.0, slopes), np.where(np.isnan(offsets), 0.0, offsets)
            state |= {"probA_": -slopes, "probB_": 0.0 - offsets if form.coding.shape else offsets}
        return state

    def _fitted_coding(self) -> OneAgainstOne | OneAgainstRest | SumToZero:
        if not hasattr(self, "function_"):
            check_is_fitted(self)
        kind = SCHEMES[self.multi_class_]
        return (kind.of if issubclass(kind, OneAgainstRest) else kind)((True,) * len(self.classes_))

    def _named(self, winners: Array) -> Array:
        return winners.astype(np.intp) if self.multi_class_ == "multilabel" else self.classes_[winners]

    def _class_numbers(self, y: Any, n: int) -> Indices:
        """Each row's position in `classes_`; for a multi-label model, whether it has each label."""
        is_multilabel = self.multi_class_ == "multilabel"
        y = read_targets(y, n, replace(self._schema(self.kernel_), takes_labels=is_multilabel))
        if is_multilabel:
            if y.shape[1:] != self.classes_.shape:
                raise ValueError(f"y has shape {y.shape}. Give it a column for each of {len(self.classes_)} labels.")
            return y
        return class_numbers(y, self.classes_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._option("multi_class") == "ovr" and not self.has_centers
        return tags


def _label_coding(rule: dict[Any, float] | str | None, data: Data) -> MultiLabel:
    """Each label is two classes, 0 and 1, which `rule` weighs. One with weight on only one side is a constant."""
    # Unlike a matrix product, einsum makes no float64 copy of the labels.
    totals = np.transpose([np.einsum("i,ij->j", data.weights, side) for side in (~data.targets, data.targets)])
    sides = np.array([_class_weights(rule, np.arange(2), own) for own in totals])
    has_weight = totals * sides > 0
    if not has_weight.all(axis=1).any():
        raise ValueError("No label of y is 1 on some rows and 0 on others, among those that have weight.")
    fixed = np.where(has_weight.all(axis=1), 0.0, np.where(has_weight[:, 1], CERTAIN, -CERTAIN))
    return MultiLabel(tuple(fixed.tolist()), () if rule is None else tuple(map(tuple, sides.tolist())))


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


@documented(SHARED)
class KernelClassifier(Classifier):
    """A classifier with any loss, kernel and null space.

    It minimises (1/n) Σ L(y_i, f(x_i)) + λ‖h‖², where y is ±1 and f is h plus a function of the null space.

    Parameters
    ----------
    loss : {"hinge", "squared_hinge", "logistic", "squared", "ramp"} or Loss, default="hinge"
        The L above. The hinge gives the SVM, and keeps few rows. Use "logistic" for probabilities, "squared" for speed,
        and "ramp" if some labels are wrong.
    kernel, lam, null_space, degree, gamma, coef0
    multi_class : {"auto", "ovo", "ovr", "joint"}, default="auto"
        With "ovo" there is a function for each pair of classes, and with "ovr" one for each class against the rest, or
        for each label of a multi-label y. "joint" fits all the classes' functions at once, and they sum to zero:
        softmax for the logistic loss, and Lee, Lin and Wahba's machine for the hinge, whose coding the squared loss
        also takes. "auto" is "joint" for the logistic loss, and otherwise "ovo".
    class_weight, decision_function_shape, break_ties, n_centers, centers, random_state
    tol, cache_size, max_iter, max_time, warm_start, n_jobs, verbose

    Attributes
    ----------
    classes_, class_weight_, multi_class_, function_, certificate_, kernel_, loss_, lam_, C_, null_space_, support_
    n_support_, coef_, intercept_, n_iter_, kept_rows_, n_features_in_, feature_names_in_

    See Also
    --------
    SVC : The hinge loss, with scikit-learn's parameters.
    KernelSearchCV : It chooses `lam` and `gamma`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from mercer import KernelClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = KernelClassifier("logistic", lam=1e-3).fit(X, y)
    >>> model.predict_proba(X[:1]).round(1)
    array([[1., 0., 0.]])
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
