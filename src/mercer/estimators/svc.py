"""Support vector classifiers."""

import warnings
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, log_expit
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.metaestimators import available_if

from mercer import parameters
from mercer.compute.arrays import Array, Collection, Floats, Indices
from mercer.estimators.base import Output, Task, Training
from mercer.estimators.batches import LARGEST_PAIR, batches_of_pairs, joined_tasks, split_outputs
from mercer.estimators.blockwise import blockwise
from mercer.estimators.libsvm_attributes import SupportVectorMachine
from mercer.estimators.pairs import PairwiseClassifier, class_pairs
from mercer.estimators.platt import Sigmoid
from mercer.estimators.probabilities import CERTAIN, calibrate, couple, deal_folds
from mercer.gram import Gram
from mercer.problems import DualQP, Solution, svm
from mercer.problems.batch import Batch
from mercer.solvers import Settings, solve
from mercer.solvers.dual.course import solve_batch


@dataclass(frozen=True, eq=False)
class _Dealt(Training):
    """Training data for a model with probabilities."""

    folds: Indices


def _has_probabilities(model: "_SupportVectorClassifier") -> bool:
    if not model._calibrates:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class _SupportVectorClassifier(PairwiseClassifier, SupportVectorMachine):
    # "deprecated" is scikit-learn's default, which `get_params` hands on. It means False.
    _rules = PairwiseClassifier._rules | {
        "probability": parameters.Rule((parameters.BOOLEAN | parameters.one_of("deprecated")).accepts, "True or False")
    }

    probability: bool

    @available_if(_has_probabilities)
    @blockwise
    def predict_proba(self, X: Collection) -> Floats:
        """Each class's probability, in the order of `classes_`. It needs `probability=True`.

        Near a boundary the likeliest class may not be the one that `predict` gives, which is never changed.
        """
        odds = self._log_odds(X)
        return expit(np.c_[odds, -odds]) if len(self.classes_) == 2 else couple(expit(odds), len(self.classes_))

    @available_if(_has_probabilities)
    @blockwise
    def predict_log_proba(self, X: Collection) -> Floats:
        """The logarithm of `predict_proba`. It is always finite."""
        odds = self._log_odds(X)
        if len(self.classes_) == 2:
            return log_expit(np.c_[odds, -odds])
        return np.log(couple(expit(odds), len(self.classes_)))

    @property
    def _calibrates(self) -> bool:
        return not isinstance(self.probability, str) and bool(self.probability)

    def _log_odds(self, X: Collection) -> Floats:
        """Of each pair's first class. LIBSVM's decision value favours it, so with two classes that is -f."""
        values = self._values(X)
        if not len(getattr(self, "probA_", ())):
            raise NotFittedError("predict_proba is not available when fitted with probability=False")
        return -(self.probA_ * (-values if len(self.classes_) == 2 else values) + self.probB_)

    def _prepare(self, X: Collection, y: Any, sample_weight: Any) -> Training:
        training = super()._prepare(X, y, sample_weight)
        pairs = self._count_tasks(training) * self._calibrates
        self.probA_: Floats = np.full(pairs, -CERTAIN.slope)
        self.probB_: Floats = np.zeros(pairs)
        if not self._calibrates:
            return training
        return _Dealt(training.X, training.targets, training.weights, deal_folds(training))

    def _solve(self, gram: Gram, training: Training, number: int, settings: Settings) -> Output:
        if not isinstance(training, _Dealt) or not all(
            len(training.members[side[number]]) for side in class_pairs(len(self.classes_))
        ):
            return super()._solve(gram, training, number, settings)
        task = self._task(training, number)
        problem = self._problem(gram, task)
        solution = solve(problem, self._warm_start(training, problem, task, number), settings)
        result = self._in_c_form(problem, task, solution)
        weights = task.weights / self.class_weight_[training.targets[task.rows]]
        equivalent = svm.classification(gram, task.rows, task.targets, task.weights, self._price(solution, result))
        sigmoid = calibrate(equivalent, result, training.folds[task.rows], weights, settings)
        if sigmoid is None and result.certificate.converged:
            message = f"There was no time left to calibrate the probabilities (max_time={self.max_time} s). Allow more."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        slope, offset = sigmoid or Sigmoid()
        self.probA_[number], self.probB_[number] = -slope, offset if len(self.classes_) == 2 else -offset
        return Output.of(task, result)

    @abstractmethod
    def _price(self, solution: Solution, in_c_form: Solution) -> float:
        """The C that gives this solution."""


class SVC(_SupportVectorClassifier):
    """The support vector classifier: minimise ½‖h‖² + C Σ (1 - y_i f(x_i))₊, for each pair of classes.

    It takes the place of scikit-learn's `SVC`, with the same parameters and fitted attributes.

    Parameters
    ----------
    C : float, default 1
        The price of slack. `np.inf` asks for the hard margin, and raises `NotSeparableError` if there is none.
    kernel : str, Kernel or function, default "rbf"
        "rbf", "linear", "poly" (or "polynomial"), "sigmoid", "laplacian", "cosine", "tanimoto", "chi2",
        "additive_chi2" or "precomputed". A function takes two collections of points and returns their matrix.
    degree, gamma, coef0
        The named kernel's constants. `gamma="scale"` is 1/(features × the variance of X), and "auto" is 1/features.
    tol : float, default 1e-3
        The largest violation of the optimality conditions that counts as converged.
    shrinking : bool, default True
        Whether to set aside rows that cannot violate those conditions.
    cache_size : float, default 200
        The most memory for kernel values, in MB.
    max_iter : int, default -1
        The most steps for each problem; -1 means no limit.
    max_time : float, optional
        Seconds after which the fit stops, warns, and keeps what it has.
    warm_start : bool, default False
        Whether to start from the last fit's coefficients.
    n_jobs : int, optional
        Threads. By default, all the cores that this process may use. The result does not depend on it.
    verbose : bool, default False
        Whether to show a progress bar.
    probability : bool, default False
        Whether to calibrate `predict_proba` on held-out scores. It never changes `predict`.
    class_weight : dict or "balanced", optional
        Multiplies C for each class.
    decision_function_shape : {"ovr", "ovo"}, default "ovr"
        With several classes, whether `decision_function` has a column for each class or for each pair.
    break_ties : bool, default False
        Whether tied votes go to the most confident class, not to the first.
    random_state
        Accepted for compatibility. No fit is random.

    Attributes
    ----------
    certificate_ : Certificate
        Whether the optimum was reached, with the objectives, in float64.
    function_ : Expansion
        The decision function, with an output for each pair of classes.
    kernel_ : Kernel
        The kernel that was used, with `gamma` as a number.
    probA_, probB_ : array of shape (pairs,)
        As in LIBSVM, a pair's first class has probability 1/(1 + exp(A·d + B)), where d is the decision
        value in its favour. They are empty unless `probability=True`.
    classes_, class_weight_, support_, n_iter_, shape_fit_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    C: float

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
    ) -> None:
        self._store(locals())

    def _problem(self, gram: Gram, task: Task) -> DualQP:
        return svm.classification(gram, task.rows, task.targets, task.weights, self.C)

    def _batches(self, training: Training) -> list[range]:
        is_plain = not (self._calibrates or self.warm_start) and all(map(len, training.members))
        if is_plain and len(self.classes_) > 2 and self._largest_task(training) <= LARGEST_PAIR:
            return batches_of_pairs(training)
        return super()._batches(training)

    def _solve_batch(self, gram: Gram, training: Training, numbers: range, settings: Settings) -> list[Output]:
        if len(numbers) == 1:
            return super()._solve_batch(gram, training, numbers, settings)
        task, starts = joined_tasks(training, numbers)
        solutions = solve_batch(Batch(self._problem(gram, task), starts), settings)
        return split_outputs(task, starts, solutions, settings.tol)

    def _price(self, solution: Solution, in_c_form: Solution) -> float:
        return self.C


class NuSVC(_SupportVectorClassifier):
    """The support vector classifier, with ν in place of C. Its other parameters and its attributes are `SVC`'s.

    Parameters
    ----------
    nu : float in (0, 1], default 0.5
        At most this share of the rows lie inside the margin, and at least this share are support vectors.
        Class weights act as sample weights in both shares.
    """

    _one_class_left = "The specified nu is infeasible: all samples with positive weights belong to the same class."

    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
    ) -> None:
        self._store(locals())

    def _encode(self, y: Any, weights: Floats) -> tuple[Array, Floats]:
        labels, weights = super()._encode(y, weights)
        totals = np.bincount(labels, weights)
        lightest, heaviest = totals[totals > 0].min(), totals.max()
        largest = 2 * lightest / (lightest + heaviest)
        if self.nu > largest * (1 + 1e-12):
            raise ValueError(
                f"The specified nu is infeasible: with classes of weight {lightest:g} and {heaviest:g}, nu can be "
                f"at most {largest:.4g}, and it is {self.nu}. Lower nu, or use class_weight='balanced'."
            )
        return labels, weights

    def _problem(self, gram: Gram, task: Task) -> DualQP:
        return svm.nu_classification(gram, task.rows, task.targets, task.weights, self.nu)

    def _in_c_form(self, problem: DualQP, task: Task, solution: Solution) -> Solution:
        return svm.nu_classification_in_c_form(problem, solution, task.targets, task.weights, self.tol)

    def _price(self, solution: Solution, in_c_form: Solution) -> float:
        return float(abs(in_c_form.coef).max() / abs(solution.coef).max())

    def _as_start(self, problem: DualQP, coef: Floats) -> Floats:
        return coef * (2 * problem.totals[0] / abs(coef).sum())

    def _advice(self, status: str) -> str:
        hint = " If nu is too small for these classes' overlap, there is no margin, and a larger nu was used."
        return super()._advice(status) + hint * (status == "stalled")
