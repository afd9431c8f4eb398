"""What every estimator shares. It states a `Formulation`, and adopts the answer; `fitting` does the rest."""

import contextlib
import copy
import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mercer import parameters
from mercer.compute.arrays import Array, Collection, Floats, Matrix
from mercer.compute.budget import Budget
from mercer.data import Data, Schema
from mercer.data.collections import count, take
from mercer.data.rows import check_points
from mercer.data.sampled import SampledData
from mercer.docstrings import documented
from mercer.estimators.glossary import SHARED
from mercer.estimators.prediction import HeldOutValues, blockwise
from mercer.estimators.updates import KeptRows, holds_centers
from mercer.fitting import FittedModel, Formulation, fit_model
from mercer.fitting.centers import sample_size
from mercer.fitting.coding import Coding, Outputs
from mercer.fitting.formulation import CenterChoice
from mercer.fitting.model import LastFit
from mercer.fitting.primal_dual import PrimalDual, is_certified, primal_dual
from mercer.fitting.updates import Update, fit_update
from mercer.kernels import Expansion, Kernel, Scaled
from mercer.kernels.expansion import finite, joined
from mercer.kernels.features import linear_weights
from mercer.kernels.fused import FusedKernel, gamma_by_rule
from mercer.kernels.given import BlockFunction, Precomputed, is_process_kernel
from mercer.kernels.null_spaces import NULL_SPACE, NullSpace, holds_kernel, reads_ranges
from mercer.losses.base import Loss, loss_names
from mercer.parameters import Rule
from mercer.problems import Certificate, Objective, Risk
from mercer.registry import KERNELS, LOSSES
from mercer.solvers import Settings

# The parameters that every estimator understands, and what each is for one whose constructor does not take it.
_DEFAULTS: dict[str, Any] = {
    "kernel": "rbf",
    "null_space": "constant",
    "n_centers": None,
    "centers": "uniform",
    "random_state": 0,
    "probability": False,
    "class_weight": None,
    "multi_class": "ovo",
    "decision_function_shape": "ovr",
    "break_ties": False,
    "tol": 1e-3,
    "max_iter": -1,
    "shrinking": True,
    "warm_start": False,
    "cache_size": None,
    "n_jobs": None,
    "max_time": None,
    "verbose": False,
}

CACHES = ("_posterior", "_row_values")  # attributes that only save time, and are left out of a model file
FEATURES = ("n_features_in_", "feature_names_in_")

_ADVICE = {
    "max_iter": "Solver terminated early (max_iter={max_iter}). Raise max_iter, or scale X with StandardScaler.",
    "max_time": "The fit ran out of time ({time_limit}). Allow more; warm_start=True resumes from here.",
    "stalled": "The fit stalled: float64's rounding error here is too large to certify tol={tol}, whatever violation "
    "is measured. Scale X, for example with StandardScaler, {regularize}, or raise tol.",
    "stationary": "The kernel is not non-negative definite on these points, so the certificate is only local: "
    "a better fit may exist. Use a definite kernel, such as 'rbf', for a global one.",
}


def given_kernel(kernel: Any, constants: Mapping[str, Any], defaults: Mapping[str, Any]) -> Kernel:
    """The kernel that a user has given: a name, which takes the constants; a `Kernel`; or a function of blocks."""
    if isinstance(kernel, str):
        return KERNELS.make(kernel, constants)
    if isinstance(kernel, type):
        raise ValueError(f"kernel is a class. Pass an instance of it: kernel={kernel.__name__}().")
    if not isinstance(kernel, Kernel):
        return BlockFunction(copy.deepcopy(kernel) if is_process_kernel(kernel) else kernel)
    for name, default in defaults.items():
        if constants.get(name, default) != default:
            raise ValueError(
                f"{name}={constants[name]!r} would be ignored, because kernel is a Kernel object. "
                f"Give it to the kernel, or set kernel__{name}."
            )
    return kernel


def adopted(model: BaseEstimator, state: Mapping[str, Any], stale: Sequence[str] = ()) -> dict[str, Any]:
    """A model's attributes after a fit. Those that only some fits leave are dropped, if they are listed as `stale`."""
    dropped = (*FEATURES, *stale)
    return {name: value for name, value in vars(model).items() if name not in dropped} | dict(state)


def _takes_more_rows(model: "KernelMachine") -> bool:
    if model.has_centers or not hasattr(model, "kernel") or get_tags(model).input_tags.pairwise:
        raise AttributeError(
            "partial_fit needs an exact fit with a kernel that it can evaluate: no n_centers, and not 'precomputed'. "
            "For a linear model, use SVC or SVR with kernel='linear'."
        )
    return True


@documented(SHARED)
class KernelMachine(BaseEstimator, ABC):
    """An estimator whose function is a kernel expansion.

    A new one stores its constructor's arguments as given, and defines `formulate`. Any of the usual parameters that it
    takes, such as `tol`, `n_centers` or `probability`, then work as they do for the others.
    """

    parameter_rules: ClassVar[dict[str, Rule]] = {
        "kernel": parameters.instance_of(str, "a kernel's name") | Rule(callable, "a Kernel or a function"),
        "degree": parameters.WHOLE,
        "gamma": parameters.GAMMA,
        "coef0": parameters.FINITE,
        "tol": parameters.POSITIVE,
        "C": parameters.POSITIVE_OR_INFINITE,
        "lam": parameters.NON_NEGATIVE | parameters.NONE,
        "nu": parameters.number("a number above 0, and at most 1", lambda value: 0 < value <= 1),
        "epsilon": parameters.NON_NEGATIVE,
        "null_space": NULL_SPACE,
        "n_centers": parameters.number("an integer, 1 or more", lambda m: m >= 1 and m is not True, Integral)
        | parameters.NONE,
        "centers": parameters.one_of("uniform", "pivoted")
        | Rule(lambda points: hasattr(points, "__len__") and not isinstance(points, str), "some points"),
        "shrinking": parameters.BOOLEAN,
        "max_iter": parameters.number("an integer, or -1 for no limit", lambda value: value >= -1, Integral),
        "warm_start": parameters.BOOLEAN,
        "cache_size": parameters.POSITIVE | parameters.NONE,
        **parameters.RUNNING,
    }
    task: ClassVar[str | None] = None
    _regularize = "regularize more"
    _for_any_null_space = "Use KernelClassifier or KernelRegressor, which take any null space."

    kernel: Any
    kernel_: Kernel
    function_: Expansion
    certificate_: Certificate
    support_: Array
    loss_: Loss

    def fit(self, X: Collection, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator is left as it was.

        Parameters
        ----------
        X
        y : array-like of shape (n,) or (n, outputs)
            The targets.
        sample_weight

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
        >>> from mercer import SVR
        >>> SVR().fit([[0], [1], [2]], [0, 1, 4]).certificate_.status
        'optimal'
        """
        return self._fit(lambda: self.read(X, y, sample_weight))

    def _fit(self, read: Callable[[], Data]) -> Self:
        budget, settings = self.limits()
        with contextlib.closing(budget.progress):
            with budget.without_deadline().active():
                form = self.formulate(read())
            with budget.active():
                fitted = fit_model(form, settings, self._last_fit())
        self.adopt(fitted)
        self._warn_unless_optimal(fitted)
        return self

    @available_if(_takes_more_rows)
    def partial_fit(
        self, X: Collection, y: Any = None, classes: Any = None, sample_weight: Any = None, *, window: int | None = None
    ) -> Self:
        """Add rows, and go on from the last solution to the optimum that `fit` would find for all the rows so far.

        That needs the earlier rows, so the model keeps a copy of them all in `kept_rows_`, and is saved with it. `fit`
        keeps none. So start with `partial_fit`; or else, in the first call after `fit`, pass its rows again, followed
        by the new ones. If this fails or is interrupted, the estimator is left as it was.

        It needs an exact fit with a kernel that it can evaluate, so the linear machines do not have it.

        Parameters
        ----------
        X
        y : array-like of shape (n,) or (n, outputs), default=None
            The new rows' targets. A one-class model has none.
        classes : array-like of shape (classes,), default=None
            A classifier's classes, if the first call's y lacks some. Later calls cannot add any.
        sample_weight
        window : int, default=None
            The most rows to keep and to fit. The oldest are forgotten, which lets the model follow a drift.

        Returns
        -------
        Self
            The fitted estimator.

        Raises
        ------
        ValueError
            If the rows are not like the earlier ones, or if after `fit` they do not begin with its rows.

        Examples
        --------
        >>> from mercer import SVC
        >>> model = SVC().partial_fit([[0], [3]], ["low", "high"])
        >>> len(model.partial_fit([[1], [4]], ["low", "high"]).kept_rows_.X)
        4
        """
        return self._update(X, y, classes, sample_weight, window)

    def _update(self, X: Collection, y: Any, classes: Any, sample_weight: Any, window: int | None) -> Self:
        if window is not None and not (parameters.COUNT.accepts(window) and window is not True):
            raise ValueError(f"window must be a number of rows, 1 or more, or None. Got {window!r}.")
        budget, settings = self.limits()
        with contextlib.closing(budget.progress):
            with budget.without_deadline().active():
                every = self._all_rows(X, y, classes, sample_weight)
                form = self.formulate(data := every.latest(window or len(every)))
            with budget.active():
                fitted, values = fit_update(form, settings, self._as_update(every, len(every) - len(data)))
        kept = {"kept_rows_": KeptRows(data.X, data.targets, data.weights), "_row_values": values}
        self.__dict__ = adopted(self, self._state(fitted) | kept)
        self._warn_unless_optimal(fitted)
        return self

    def _all_rows(self, X: Collection, y: Any, classes: Any, sample_weight: Any) -> Data:
        """The rows that the model has kept, if any, and then those of an update."""
        known = getattr(self, "classes_", None) if getattr(self, "multi_class_", "") != "multilabel" else None
        if classes is not None and self.task != "classification":
            raise ValueError("classes is for a classifier. Pass sample_weight by its name.")
        if classes is not None and known is not None and np.unique(classes).tolist() != known.tolist():
            raise ValueError(f"classes is {classes}, but the model's are {known}. To change them, start again.")
        if (kept := getattr(self, "kept_rows_", None)) is not None:
            features = {name: value for name, value in vars(self).items() if name in FEATURES}
            earlier = Data(self._schema(self._make_kernel()), kept.X, kept.targets, kept.weights, known, features)
            return earlier.followed_by(X, y, sample_weight)
        if hasattr(self, "function_") and not self._follows_fit(self._points(X)):
            raise ValueError(
                f"An update needs the earlier rows, and this {type(self).__name__} was made by fit, which keeps none. "
                "Just this once, pass them again, in their order, followed by the new ones. Or start with partial_fit "
                "in place of fit."
            )
        data, classes = self.read(X, y, sample_weight), classes if known is None else known
        return data if classes is None else data.among(classes)

    def _follows_fit(self, X: Collection) -> bool:
        """Whether these rows are known to begin with those of the fit. A model with no coefficients cannot tell."""
        return bool(abs(self.function_.stored_coef).sum()) and holds_centers(X, self.function_, self.support_)

    def _as_update(self, every: Data, forgotten: int) -> Update | None:
        """The model as a start for these rows, less so many at their start."""
        if not hasattr(self, "function_"):
            return None
        values = vars(self).get("_row_values", {}) if hasattr(self, "kept_rows_") else {}  # other rows may have come
        return Update(self.function_, self.support_ - forgotten, every.X, forgotten, values)

    # The steps of a fit, which a search takes one at a time.

    def limits(self) -> tuple[Budget, Settings]:
        """Check the parameters, and return the limits that they set on a fit.

        Returns
        -------
        budget : Budget
            The time, memory and threads. Its clock starts now.
        settings : Settings
            The tolerance, and the most steps.
        """
        parameters.check_parameters(self, self.parameter_rules)
        budget = Budget.of(*map(self._option, ("cache_size", "n_jobs", "max_time", "verbose")))
        steps = self._option("max_iter")
        return budget, Settings(
            float(self._option("tol")), math.inf if steps == -1 else steps, budget.memory, self._option("shrinking")
        )

    def read(self, X: Any, y: Any, sample_weight: Any = None) -> Data:
        """Check the arguments of `fit`. For a fit on centres, the rows stay where they are.

        Parameters
        ----------
        X
        y : array-like of shape (n,) or (n, outputs)
            The targets.
        sample_weight

        Returns
        -------
        Data
            The checked rows.
        """
        kernel = self._make_kernel()
        schema = self._schema(kernel)
        if not self.has_centers:
            return Data.of(X, y, sample_weight, schema)
        rule, m = self._option("centers"), self._count_centers(kernel)
        parameters.check_parameters(self, {"random_state": parameters.SEED})
        seed = int(check_random_state(self._option("random_state")).randint(2**31))
        extremes = reads_ranges(self._null_space_choice(), kernel)
        return SampledData.sampling(
            X, y, sample_weight, schema, sample_size(rule, m), seed, extremes, self._option("n_jobs")
        )

    @abstractmethod
    def formulate(self, data: Data) -> Formulation:
        """State what to fit on these rows, and change nothing. A new estimator must define this.

        Parameters
        ----------
        data : Data
            What `read` returned.

        Returns
        -------
        Formulation
            The objective, with its kernel, null space and subproblems. `_formulation` makes one.
        """

    def adopt(self, fitted: FittedModel) -> Self:
        """Take on the fitted attributes of a formulation's answer, all at once.

        Parameters
        ----------
        fitted : FittedModel
            The answer.

        Returns
        -------
        Self
            The fitted estimator.
        """
        self.__dict__ = adopted(self, self._state(fitted), stale=("kept_rows_", "_row_values"))
        return self

    @property
    def has_centers(self) -> bool:
        """Whether the parameters ask for a fit on centres, and not for an exact one."""
        centers = self._option("centers")
        return self._option("n_centers") is not None or not (isinstance(centers, str) and centers == "uniform")

    @property
    def runs_to_the_end(self) -> bool:
        """Whether `max_iter` lets a fit reach the optimum, so that its answer is the same from any start."""
        return bool(self._option("max_iter") == -1)

    # Stating a problem.

    def _formulation(self, data: Data, objective: Objective) -> Formulation:
        """This objective on the data, with the kernel, null space and centres that the parameters give."""
        if isinstance(objective, Risk):
            objective.loss.check_targets(np.array([-1.0, 1.0]) if self.task == "classification" else data.targets)
        coding, class_weights = self._coding(data, objective)
        weights = data.weights if class_weights is None else data.weights * class_weights[data.targets]
        kernel, choice = self._resolved_kernel(data), self._null_space_choice()
        if not hasattr(self, "null_space") and kernel.null_space_degree > -(
            choice is None or not objective.sums_to_zero
        ):
            raise ValueError(
                f"{kernel!r} needs a null space of polynomials, which this {type(self).__name__} does not have. "
                + self._for_any_null_space
            )
        if isinstance(kernel, Precomputed) and choice not in ("auto", "constant", None, 0):
            raise ValueError(
                "With kernel='precomputed', X holds kernel values and not features, so null_space can be only "
                "'constant' or None. Pass the features with a Kernel object."
            )
        null_space = NullSpace.resolve(choice, kernel, data.X, weights)
        if holds_kernel(choice, kernel):
            kernel = Scaled(kernel, 0)  # h is 0 at the optimum, and K could add only rounding error
        centers = self._center_choice(data, kernel, objective) if self.has_centers else None
        return Formulation(data, kernel, null_space, coding, objective, class_weights, centers)

    def _risk(self, loss: Any, lam: float | None, data: Data) -> Risk:
        """The risk (1/n) Σ L + λ‖h‖², where n is the sum of the sample weights. With no λ, C is 1."""
        task = str(self.task)
        if isinstance(loss, str) and loss in loss_names(task):
            loss = LOSSES.make(loss)
        if isinstance(loss, type) and issubclass(loss, Loss):
            raise ValueError(f"loss is a class. Pass an instance of it: loss={loss.__name__}().")
        if not isinstance(loss, Loss) or loss.task not in (None, task) or loss.joint:
            raise ValueError(
                f"The 'loss' parameter of {type(self).__name__} must be one of {loss_names(task)}, "
                f"or a mercer.losses.Loss for {task}. Got {loss!r}."
            )
        loss = copy.copy(loss)  # so that a later set_params leaves the fitted model alone
        if lam == 0:
            self._require_interpolant(loss)
            return Risk(loss, math.inf)
        return Risk(loss, 1.0) if lam is None else Risk(loss, 1 / (2 * float(data.weights.sum()) * lam), from_lam=True)

    def _require_interpolant(self, loss: Loss) -> None:
        """Refuse λ = 0 unless its limit can be found: the function of least norm among those of least loss."""
        if self.has_centers:
            raise ValueError("n_centers needs lam above 0. Use a small one, such as 1e-10.")
        if not (loss.quadratic or (loss.convex and loss.dual_terms(np.ones(1)) is not None)):
            cure = "the hinge loss, for the hard margin" if self.task == "classification" else "the squared loss"
            raise ValueError(
                f"lam=0 asks for the function of least norm that has no loss, which {loss!r} does not offer. "
                f"Use a small lam above 0, or {cure}."
            )

    def _coding(self, data: Data, objective: Objective) -> tuple[Coding, Floats | None]:
        """The subproblems, and the weights of the classes if there are any."""
        return Outputs.of(data.targets.shape[1:], objective), None

    def _schema(self, kernel: Kernel) -> Schema:
        return Schema(type(self).__name__, kernel.numeric, self.task)

    def _null_space_choice(self) -> Any:
        return self._option("null_space")

    def _make_kernel(self) -> Kernel:
        return given_kernel(self._option("kernel"), vars(self), {"gamma": "scale", "degree": 3, "coef0": 0.0})

    def _resolved_kernel(self, data: Data) -> Kernel:
        kernel = self._make_kernel()
        knows_rules = isinstance(kernel, FusedKernel) or (isinstance(self._option("kernel"), str) and kernel.numeric)
        if knows_rules and str(rule := getattr(kernel, "gamma", None)) in ("scale", "auto"):
            # The data knows the variance of all the rows, even beside a sample, and keeps it for the next fit.
            gamma = gamma_by_rule(str(rule), data.X.shape[1], data.variance if rule == "scale" else 1.0)
            kernel = copy.copy(kernel)
            kernel.gamma = gamma
        kernel = kernel.resolve(data.X, data.weights, data.names)
        kernel.check_domain(data.X)
        return kernel

    def _count_centers(self, kernel: Kernel) -> int:
        """Their number. This refuses, before any row is read, parameters that a fit on centres cannot take."""
        rule, m = self._option("centers"), self._option("n_centers")
        if isinstance(kernel, Precomputed):
            raise ValueError("n_centers needs a kernel that it can evaluate, not 'precomputed'. Pass the features.")
        if isinstance(rule, str) and m is None:
            raise ValueError(f"centers={rule!r} would be ignored, because n_centers is None. Set n_centers.")
        if not isinstance(rule, str) and m not in (None, count(rule)):
            raise ValueError(f"centers has {count(rule)} points, but n_centers is {m}. Leave n_centers as None.")
        return int(m or count(rule))

    def _center_choice(self, data: Data, kernel: Kernel, objective: Objective) -> CenterChoice:
        if not isinstance(objective, Risk) or not objective.convex:
            raise ValueError(
                f"n_centers needs a convex loss, and {getattr(objective, 'loss', objective)!r} does not say that it is "
                "one. Use a convex loss, such as the hinge or Huber's, or fit exactly with n_centers=None. A loss of "
                "your own can set convex = True."
            )
        rule = self._option("centers")
        if not isinstance(rule, str):
            try:
                rule = data.check_like_rows(rule)
                kernel.check_domain(rule)
            except ValueError as error:
                raise ValueError(f"centers must be points like those of X. {error}") from None
        return CenterChoice(rule, self._count_centers(kernel), fills_memory=self._option("cache_size") is not None)

    def _option(self, name: str) -> Any:
        return vars(self).get(name, _DEFAULTS[name])

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments, as given."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name not in ("self", "__class__"))

    # Keeping the answer.

    def _last_fit(self) -> LastFit | None:
        if not (self._option("warm_start") and hasattr(self, "function_")):
            return None
        return LastFit(self.function_, self.support_ if self.certificate_.centers is None else None)

    def _state(self, fitted: FittedModel) -> dict[str, Any]:
        """The fitted attributes."""
        form = fitted.form
        return (
            form.data.features
            | self._objective_state(form)
            | {
                "kernel_": form.kernel,
                "function_": fitted.function,
                "support_": fitted.support.astype(np.int32 if form.centers is None else np.intp),
                "certificate_": fitted.certificate,
                "n_iter_": int(fitted.steps.sum()),
            }
        )

    def _objective_state(self, form: Formulation) -> dict[str, Any]:
        if not isinstance(risk := form.objective, Risk):
            return {}
        lam = 1 / (2 * float(form.data.weights.sum()) * risk.C)
        return {"loss_": risk.loss, "C_": risk.C, "lam_": lam, "null_space_": form.null_space}

    def _warn_unless_optimal(self, fitted: FittedModel) -> None:
        certificate = fitted.certificate
        if not certificate.converged:
            usable = f"The model is usable, with a KKT violation of {certificate.kkt_violation:.3g}."
            if math.isinf(certificate.kkt_violation):
                usable = "The model is usable, but there was no time to measure how far it is from the optimum."
            warnings.warn(f"{self._advice(certificate.status)} {usable}", ConvergenceWarning, stacklevel=4)
        elif certificate.status == "stationary" and fitted.form.objective.convex:  # no more was asked of another loss
            warnings.warn(self._advice("stationary"), stacklevel=4)
        elif fitted.sigmoids is not None and np.isnan(fitted.sigmoids).any():
            message = f"There was no time left to calibrate the probabilities ({self._time_limit}). Allow more."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)

    def _advice(self, status: str) -> str:
        limits = {name: self._option(name) for name in ("max_iter", "tol")}
        return _ADVICE[status].format(time_limit=self._time_limit, regularize=self._regularize, **limits)

    @property
    def _time_limit(self) -> str:
        return "the search's max_time" if self._option("max_time") is None else f"max_time={self._option('max_time')} s"

    # Prediction.

    @blockwise
    def evaluate(self, X: Collection) -> Floats:
        """Return the function f on X, to float64 accuracy, before any link or vote.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n,) or (n, outputs)
            The values, with a column for each output of `function_` if there are several.

        Examples
        --------
        >>> from mercer import SVC
        >>> SVC(kernel="linear").fit([[-1], [1]], [0, 1]).evaluate([[0.5], [2]])
        array([0.5, 2. ])
        """
        return self._answer(X, lambda values: values)

    def _points(self, X: Collection) -> Collection:
        """X, checked against what the model was fitted on."""
        if not hasattr(self, "function_"):
            check_is_fitted(self)
        X = check_points(self, X, self.kernel_.numeric, reset=False)
        self.kernel_.check_domain(X)
        return X

    def _answer(self, X: Collection, decode: Callable[[Floats], Array]) -> Any:
        """What `decode` makes of f on X. It gets a run of rows at a time, so that many outputs never fill memory."""
        if isinstance(X, HeldOutValues):
            return decode(X.values)
        X = self._points(X)
        return joined([decode(finite(values)) for _, values, _ in self.function_.batches(X, self._option("n_jobs"))])

    def primal_dual(self, X: Collection, y: Any = None, sample_weight: Any = None) -> PrimalDual:
        """Return α for every training row, the margins, the slacks, and the objective's two terms in the λ form.

        A model keeps only its support vectors, so this takes the arguments of `fit` again.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n, features)
            The training rows, in their order. After `partial_fit`, they are all those that were kept.
        y : array-like of shape (n,) or (n, outputs), default=None
            Their targets. A one-class model has none.
        sample_weight : array-like of shape (n,), default=None
            Their weights, if the fit had any.

        Returns
        -------
        PrimalDual
            A record with `alpha`, `margins`, `slacks`, `risk`, `penalty` and more.

        Raises
        ------
        ValueError
            If the rows, or the parameters, are plainly not those of the fit.

        Examples
        --------
        >>> from mercer import SVC
        >>> X, y = [[-1], [1], [3]], [-1, 1, 1]
        >>> fit = SVC(kernel="linear", C=0.25).fit(X, y).primal_dual(X, y)
        >>> fit
        <PrimalDual of 3 rows: objective=0.5, risk=0.333333, penalty=0.166667, lam=0.666667>
        """
        data, f = Data.of(self._points(X), y, sample_weight, self._schema(self.kernel_)), self.function_
        form = self.formulate(data if data.classes is None else data.among(self.classes_))
        support = getattr(self, "support_", None) if self.certificate_.centers is None else None
        if form.coding.shape == np.shape(f.intercept) and (support is None or holds_centers(data.X, f, support)):
            found = primal_dual(form, f, support, self._squared_norms(data.X))
            if is_certified(found, form, self.certificate_):
                return found
        raise ValueError(
            "These are not the rows of the fit. Pass the same X, y and sample_weight, in the same order. "
            "If a parameter has been set since, fit again."
        )

    def _squared_norms(self, X: Collection) -> Any:
        """‖h‖² for each output, given the training rows."""
        f = self.function_
        if isinstance(f.kernel, Precomputed):
            return (f.coef * f.penalised().evaluate(take(X, f.centers))).sum(axis=0)
        return f.inner(f)

    @property
    def intercept_(self) -> Floats:
        """The constant in each output."""
        return np.atleast_1d(self.function_.intercept)

    @property
    def coef_(self) -> Matrix:
        """For a linear kernel, the weights w of each output's h(x) = w·x: shape (outputs, features). It is read-only.

        For a `FeatureMap`, they are the weights of the features that it gives.
        """
        weights = linear_weights(self.function_) if hasattr(self, "function_") else None
        if weights is None:
            raise AttributeError("coef_ is only available when using a linear kernel, after fit")
        return weights

    def __dir__(self) -> list[str]:
        """scikit-learn reads every attribute to list it, and a notebook reads all that are listed."""
        return [name for name in object.__dir__(self) if not self._is_costly(name) and hasattr(self, name)]

    def _is_costly(self, name: str) -> bool:
        """Whether reading an attribute could start long work, or run a user's code."""
        return name == "coef_" and hasattr(self, "function_") and self.kernel_.linear_scale is None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "function_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = isinstance(self._option("kernel"), str) and self._option("kernel") == "precomputed"
        tags.input_tags.sparse = True
        return tags
