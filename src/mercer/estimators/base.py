"""The course of every fit: validate, encode the targets, state the problems, solve them, keep an expansion."""

import copy
import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, pairwise
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from mercer import parameters
from mercer.compute.arrays import Array, Collection, Floats, Indices, Matrix
from mercer.compute.host import memory_bytes, thread_count
from mercer.compute.points import median_row
from mercer.compute.threads import thread_map
from mercer.data.collections import count, take
from mercer.estimators.audit import Audit
from mercer.estimators.forecast import advise_if_long
from mercer.estimators.inputs import check_points, check_weights
from mercer.estimators.linear_weights import linear_weights
from mercer.gram import Gram, gram
from mercer.kernels import Expansion, Kernel
from mercer.kernels.expansion import MAX_WEIGHTS
from mercer.kernels.given import BlockFunction, Precomputed, is_process_kernel
from mercer.kernels.retention import blanked, unlabelled
from mercer.parameters import Rule
from mercer.problems import Certificate, DualQP, Solution
from mercer.problems.certificate import Tolerance
from mercer.registry import KERNELS
from mercer.solvers import Monitor, Settings, solve

_MEGABYTE = 1 << 20
_MEMORY_SHARE = 0.25  # of the machine's memory, where cache_size is None
_LEAST_SHARE = 36 * _MEGABYTE  # of the budget, for one problem: a first working set in float64, with its factor
_THREADED_ROWS = 400  # smaller problems are mostly Python, which threads would only slow down

_ADVICE = {
    "max_iter": "Solver terminated early (max_iter={max_iter}). Raise max_iter, or scale X with StandardScaler.",
    "max_time": "The fit ran out of time (max_time={max_time} s). Allow more; warm_start=True resumes from here.",
    "stalled": "The fit stalled: float64's rounding error here is too large to certify tol={tol}, whatever violation "
    "is measured. Scale X, for example with StandardScaler, regularize more, or raise tol.",
    "stationary": "The kernel is not non-negative definite on these points, so the certificate is only local: "
    "a better fit may exist. Use a definite kernel, such as 'rbf', for a global one.",
}


@dataclass(frozen=True, eq=False)
class Training:
    """Checked training data."""

    X: Collection
    targets: Array  # numbers, or class numbers
    weights: Floats  # not negative; class weights are included

    @cached_property
    def members(self) -> list[Indices]:
        """Each class's rows, but for those of no weight."""
        order = np.argsort(self.targets.astype(np.min_scalar_type(self.targets.max())), kind="stable")  # by radix
        order = order[self.weights[order] > 0]
        ends = np.searchsorted(self.targets[order], np.arange(self.targets.max() + 2)).tolist()
        return [order[start:stop] for start, stop in pairwise(ends)]

    def functions_at(self, rows: Indices) -> Floats:
        """The null space on some rows. The support vector machines have the constant."""
        return np.ones((len(rows), 1))


class Task(NamedTuple):
    """One problem's share of the training data. A weight of 0 holds a row out."""

    rows: Indices
    targets: Floats
    weights: Floats
    functions: Floats | None = None  # the null space at these rows, for an estimator that offers a choice


class Output(NamedTuple):
    """What a model keeps of one solution."""

    rows: Indices  # those whose coefficient is not 0
    coef: Floats
    levels: Floats  # the intercept, or the coefficients of the null space's functions
    certificate: Certificate
    steps: int
    tolerance: Tolerance = Tolerance()

    @classmethod
    def of(cls, task: Task, solution: Solution) -> "Output":
        kept = np.flatnonzero(solution.coef if solution.coef.ndim == 1 else solution.coef.any(axis=1))
        rest = solution.levels, solution.certificate, solution.steps, solution.tolerance
        return cls(task.rows[kept], solution.coef[kept], *rest)


class KernelMachine(BaseEstimator, ABC):
    """An estimator whose outputs each solve one problem on a shared Gram."""

    _rules: dict[str, Rule] = {
        "kernel": parameters.instance_of(str, "a kernel's name") | Rule(callable, "a Kernel or a function"),
        "degree": parameters.WHOLE,
        "gamma": parameters.GAMMA,
        "coef0": parameters.FINITE,
        "tol": parameters.POSITIVE,
        "C": parameters.POSITIVE_OR_INFINITE,
        "nu": parameters.number("a number above 0, and at most 1", lambda value: 0 < value <= 1),
        "epsilon": parameters.NON_NEGATIVE,
        "shrinking": parameters.BOOLEAN,
        "cache_size": parameters.POSITIVE | parameters.NONE,
        "verbose": parameters.BOOLEAN | parameters.WHOLE,
        "max_iter": parameters.number("an integer, or -1 for no limit", lambda value: value >= -1, Integral),
        "max_time": parameters.POSITIVE_OR_INFINITE | parameters.NONE,
        "warm_start": parameters.BOOLEAN,
        "n_jobs": parameters.number("an integer other than 0", lambda value: value != 0, Integral) | parameters.NONE,
    }
    _kernel_defaults: dict[str, Any] = {"gamma": "scale", "degree": 3, "coef0": 0.0}
    _drops_negative_weights = False

    kernel: Any
    tol: float
    cache_size: float | None
    verbose: bool
    max_iter: int
    max_time: float | None
    warm_start: bool
    n_jobs: int | None

    def fit(self, X: Collection, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator is left as it was.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n, features)
            For `kernel="precomputed"`, the (n, n) kernel matrix. For a kernel on objects, any sequence.
        y : array of shape (n,)
        sample_weight : array of shape (n,), optional
            A weight of k equals k copies of the row, and 0 equals no row.
        """
        before = vars(self).copy()
        try:
            self._fit(X, y, sample_weight)
        except BaseException:
            self.__dict__ = before
            raise
        self._warn_unless_optimal()
        return self

    def _fit(self, X: Collection, y: Any, sample_weight: Any) -> None:
        training = self._prepare(X, y, sample_weight)
        n_tasks = self._count_tasks(training)
        with Monitor(self.max_time, bool(self.verbose), n_tasks) as monitor:
            shared = self._gram(training)
            settings = self._settings(monitor, shared, n_tasks, self._largest_task(training))
            if self.verbose and self.max_time is None:
                advise_if_long(self, shared, training, n_tasks, monitor)

            def fit_batch(numbers: range) -> list[Output]:
                outputs = self._solve_batch(shared, training, numbers, settings)
                monitor.finish_problems(len(numbers))
                return outputs

            threads = thread_count(self.n_jobs) if n_tasks > 1 else 1
            batches = self._batches(training)
            is_small = n_tasks == 1 or (len(batches) == n_tasks and self._largest_task(training) <= _THREADED_ROWS)
            at_once = 1 if is_small else max(1, int((self._budget() - shared.memory) // max(settings.budget, 1)))
            outputs = list(chain.from_iterable(thread_map(fit_batch, batches, threads, at_once, monitor.cancel)))
        self._keep(training, outputs, shared)

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keep a constructor's arguments, as given."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name not in ("self", "__class__"))

    # What each kind of estimator defines.

    @abstractmethod
    def _encode(self, y: Any, weights: Floats) -> tuple[Array, Floats]:
        """Check y. Returns the targets, and the weights with class weights multiplied in."""

    @abstractmethod
    def _problem(self, gram: Gram, task: Task) -> Any:
        """State one task's problem."""

    def _count_tasks(self, training: Training) -> int:
        return 1

    def _batches(self, training: Training) -> list[range]:
        """The tasks' numbers, in runs that one thread solves."""
        return [range(number, number + 1) for number in range(self._count_tasks(training))]

    def _largest_task(self, training: Training) -> int:
        return len(training.weights)

    def _task(self, training: Training, number: int) -> Task:
        rows = training.weights.nonzero()[0]
        return Task(rows, training.targets[rows], training.weights[rows])

    def _in_c_form(self, problem: DualQP, task: Task, solution: Solution) -> Solution:
        """The solution with one coefficient for each row, and f = h + intercept."""
        return solution

    def _as_start(self, problem: DualQP, coef: Floats) -> Floats:
        """An earlier fit's coefficients, as a start for this problem."""
        return coef

    @property
    def _sums_to_zero(self) -> bool:
        """Whether the coefficients sum to zero, so that a linear kernel may measure from any origin."""
        return True

    # The steps of a fit.

    def _prepare(self, X: Collection, y: Any, sample_weight: Any) -> Training:
        """Check the parameters and the data, and fix `kernel_`."""
        parameters.check_parameters(self, self._rules)
        kernel = self._make_kernel()
        X = check_points(self, X, kernel.numeric, reset=True)
        weights = check_weights(self, sample_weight, count(X))
        training = Training(X, *self._encode(y, weights))
        self.kernel_ = kernel.resolve(X, weights, getattr(self, "feature_names_in_", None))
        self.kernel_.check_domain(X)
        self._check_kernel()
        return training

    def _check_kernel(self) -> None:
        """Refuse a kernel that needs more of a null space than this estimator has."""
        if self.kernel_.null_space_degree > (0 if self._sums_to_zero else -1):
            raise ValueError(
                f"{self.kernel_!r} needs a null space of polynomials, which {type(self).__name__} does not have. "
                "Use KernelClassifier or KernelRegressor, which take any null space."
            )

    def _make_kernel(self) -> Kernel:
        if isinstance(self.kernel, str):
            return KERNELS.make(self.kernel, vars(self))
        if not isinstance(self.kernel, Kernel):
            if isinstance(self.kernel, type):
                raise ValueError(f"kernel is a class. Pass an instance of it: kernel={self.kernel.__name__}().")
            return BlockFunction(copy.deepcopy(self.kernel) if is_process_kernel(self.kernel) else self.kernel)
        for name, default in self._kernel_defaults.items():
            if getattr(self, name) != default:
                raise ValueError(
                    f"{name}={getattr(self, name)!r} would be ignored, because kernel is a Kernel object. "
                    f"Give it to the kernel, or set kernel__{name}."
                )
        return self.kernel

    def _budget(self) -> float:
        return _MEMORY_SHARE * memory_bytes() if self.cache_size is None else self.cache_size * _MEGABYTE

    def _origin(self, X: Collection) -> Floats | None:
        """Where a linear kernel measures from. Far from the points, their products would be all rounding."""
        if not self.kernel_.linear_scale or not self._sums_to_zero or X.shape[1] > MAX_WEIGHTS:
            return None
        origin = median_row(X)
        return origin if origin.any() else None

    def _gram(self, training: Training) -> Gram:
        X = training.X
        return gram(self.kernel_, X, self._budget(), thread_count(self.n_jobs), self._origin(X))

    def _settings(self, monitor: Monitor, gram: Gram, n_tasks: int, rows: int | None = None) -> Settings:
        """Each of several problems gets the memory that its rows can use, and as many run at once as then fit.

        The share must not depend on the number of threads, or n_jobs would change the result.
        """
        budget = self._budget() - gram.memory
        if n_tasks > 1:
            budget = min(budget / 2, max(_LEAST_SHARE, 2.0 * (rows or gram.size) ** 2))
        max_steps = math.inf if self.max_iter == -1 else self.max_iter
        return Settings(float(self.tol), max_steps, budget, getattr(self, "shrinking", True), monitor)

    def _solve_batch(self, gram: Gram, training: Training, numbers: range, settings: Settings) -> list[Output]:
        return [self._solve(gram, training, number, settings) for number in numbers]

    def _solve(self, gram: Gram, training: Training, number: int, settings: Settings) -> Output:
        task = self._task(training, number)
        problem = self._problem(gram, task)
        solution = solve(problem, self._warm_start(training, problem, task, number), settings)
        return self._output(task, self._in_c_form(problem, task, solution))

    def _output(self, task: Task, solution: Solution) -> Output:
        return Output.of(task, solution)

    def _warm_start(self, training: Training, problem: Any, task: Task, number: int) -> Floats | None:
        """The last fit's coefficients, by row number. Any start is safe: it is made feasible first."""
        if not self.warm_start or not hasattr(self, "function_"):
            return None
        last, columns = self.function_.stored_coef, task.targets.shape[1:]
        if math.prod(last.shape[1:]) != self._count_tasks(training) * math.prod(columns):
            return None
        own = last if self._count_tasks(training) == 1 else last[:, [number]]
        coef = np.zeros((max(len(training.weights), self.support_.max(initial=0) + 1), *columns))
        coef[self.support_] = np.reshape(own.toarray() if sparse.issparse(own) else own, (own.shape[0], *columns))
        return self._as_start(problem, coef[task.rows]) if coef[task.rows].any() else None

    def _keep(self, training: Training, outputs: Sequence[Output], gram: Gram | None = None) -> None:
        """Set the fitted attributes. The outputs share one set of centres. Given their Gram, it audits the function."""
        X, rows = training.X, np.concatenate([output.rows for output in outputs])
        support = self._order_support(training, np.unique(rows))
        position = np.empty(count(X), np.intp)
        position[support] = np.arange(len(support))
        coef = _coefficient_matrix(outputs, position[rows], len(support))
        levels = np.moveaxis(np.array([output.levels for output in outputs]), 0, -1)
        centers = support if isinstance(self.kernel_, Precomputed) else self._support_points(training, support)
        function = self._function(training, centers, coef, levels.reshape(len(levels), *coef.shape[1:]))
        function.sums_to_zero = self._sums_to_zero
        if (origin := self._origin(X)) is not None:
            function.intercept = function.intercept - origin @ function.weights
        parts = [output.certificate for output in outputs]
        if gram is not None:
            audit = Audit(function, gram, training, partial(self._task, training), origin, self.n_jobs)
            parts = [audit.certify(number, output) for number, output in enumerate(outputs)]
        self.function_ = function
        self.support_: Array = support.astype(np.int32)
        self.certificate_ = parts[0] if len(parts) == 1 else Certificate.worst_of(parts)
        self.n_iter_: Any = sum(output.steps for output in outputs)

    def _support_points(self, training: Training, support: Indices) -> Collection:
        """The centres for these rows. One of no weight has no coefficient, and the heaviest row stands in for it."""
        rows = np.where(training.weights[support] > 0, support, training.weights.argmax())
        return self._retained(take(training.X, rows), support)

    def _retained(self, points: Collection, rows: Indices) -> Collection:
        """What the model keeps of its centres, which have these row numbers."""
        return unlabelled(self.kernel_, blanked(self.kernel_, points), rows)

    def _function(self, training: Training, centers: Collection, coef: Matrix, levels: Floats) -> Expansion:
        return Expansion(self.kernel_, centers, coef, levels[0])

    def _order_support(self, training: Training, support: Indices) -> Indices:
        return support

    def _warn_unless_optimal(self) -> None:
        certificate = self.certificate_
        if certificate.status != "optimal":
            message = self._advice(certificate.status)
            if not certificate.converged:
                message += f" The model is usable, with a KKT violation of {certificate.kkt_violation:.3g}."
            warnings.warn(message, UserWarning if certificate.converged else ConvergenceWarning, stacklevel=3)

    def _advice(self, status: str) -> str:
        return _ADVICE[status].format_map(vars(self))

    # Prediction.

    def _points(self, X: Collection) -> Collection:
        """X, checked against what the model was fitted on."""
        if not hasattr(self, "function_"):
            check_is_fitted(self)
        X = check_points(self, X, self.kernel_.numeric, reset=False)
        self.kernel_.check_domain(X)
        return X

    def _values(self, X: Collection) -> Floats:
        X = self._points(X)
        return self.function_.evaluate(X, self.n_jobs)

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
        tags.input_tags.pairwise = isinstance(self.kernel, str) and self.kernel == "precomputed"
        tags.input_tags.sparse = True
        return tags


def _coefficient_matrix(outputs: Sequence[Output], positions: Indices, centers: int) -> Matrix:
    """One problem's coefficients as they are; for several, a column each, sparse because each uses few centres."""
    values = np.concatenate([output.coef for output in outputs])
    if len(outputs) == 1:
        coef = np.zeros((centers, *values.shape[1:]))
        coef[positions] = values
        return coef
    starts = np.cumsum([0, *(len(output.coef) for output in outputs)])
    matrix = sparse.csc_array((values, positions, starts), shape=(centers, len(outputs)))
    matrix.sort_indices()
    return matrix
