"""Classification with any loss."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, log_softmax
from sklearn.utils.metaestimators import available_if

from mercer import losses, parameters
from mercer.compute.arrays import Array, Collection, Floats
from mercer.estimators.base import Output, Task, Training
from mercer.estimators.blockwise import blockwise
from mercer.estimators.codings import ABSENT
from mercer.estimators.general import GeneralTraining, RegularizedMachine
from mercer.estimators.pairs import PairwiseClassifier, class_pairs
from mercer.estimators.probabilities import CERTAIN, couple
from mercer.gram import Gram
from mercer.problems import Solution
from mercer.problems.regularized import Multicategory
from mercer.solvers import Settings


def _has_probabilities(model: "KernelClassifier") -> bool:
    loss = getattr(model, "loss_", model.loss)
    if not (loss == "logistic" or isinstance(loss, losses.Logistic)):
        raise AttributeError("predict_proba needs loss='logistic'. For the hinge loss, use SVC(probability=True).")
    return True


class KernelClassifier(PairwiseClassifier, RegularizedMachine):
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

    _rules = (
        PairwiseClassifier._rules
        | RegularizedMachine._rules
        | {"multi_class": parameters.one_of("auto", "ovo", "joint")}
    )
    _kind = "classification"

    multi_class: str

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

    @blockwise
    def decision_function(self, X: Collection) -> Floats:
        """As in `SVC`. In a joint fit, "ovr" gives each class's function, and "ovo" their differences."""
        if not getattr(self, "_is_joint", False):
            return super().decision_function(X)
        values, (first, second) = self._values(X), class_pairs(len(self.classes_))
        return values if self.decision_function_shape == "ovr" else values[:, first] - values[:, second]

    @blockwise
    def predict(self, X: Collection) -> Array:
        """The class of each row: the one that wins most pairs, or whose function is largest."""
        if not getattr(self, "_is_joint", False):
            return super().predict(X)
        return self.classes_[self._values(X).argmax(axis=1)]

    def margins(self, X: Collection, y: Any) -> Floats:
        """As in `SVC`. In a joint fit, the row's own class's function less the largest other one."""
        if not getattr(self, "_is_joint", False):
            return super().margins(X, y)
        values = self._values(X)
        own = self._class_numbers(y, len(values))[:, None] == np.arange(len(self.classes_))
        return np.asarray(values[own] - np.where(own, -np.inf, values).max(axis=1))

    @available_if(_has_probabilities)
    @blockwise
    def predict_proba(self, X: Collection) -> Floats:
        """Each class's probability, in the order of `classes_`. It needs the logistic loss."""
        return np.exp(self.predict_log_proba(X))

    @available_if(_has_probabilities)
    @blockwise
    def predict_log_proba(self, X: Collection) -> Floats:
        """The logarithm of `predict_proba`."""
        values = self._values(X)
        if len(self.classes_) == 2:
            return np.asarray(log_expit(np.c_[-values, values]))
        return log_softmax(values, axis=1) if self._is_joint else np.log(couple(expit(values), len(self.classes_)))

    def _prepare(self, X: Collection, y: Any, sample_weight: Any) -> Training:
        training = super()._prepare(X, y, sample_weight)
        if self.multi_class == "joint" and type(self.loss_) not in (losses.Hinge, losses.Logistic, losses.Squared):
            raise ValueError(
                f"multi_class='joint' takes the hinge, logistic or squared loss, not {self.loss_!r}. Use 'ovo'."
            )
        wants_joint = self.multi_class == "joint" or (
            self.multi_class == "auto" and type(self.loss_) is losses.Logistic
        )
        self._is_joint = wants_joint and len(self.classes_) > 2
        if len(self.classes_) > 2 and not self._null_space.has_constant and not all(map(len, training.members)):
            raise ValueError("A class has no weight, which needs a constant in the null space. Remove its rows.")
        return training

    def _encode(self, y: Any, weights: Floats) -> tuple[Array, Floats]:
        self._n = float(weights.sum())  # before class weights, which multiply C as they do in SVC
        return super()._encode(y, weights)

    def _total_weight(self, training: Training) -> float:
        return float(self.__dict__.pop("_n"))

    def _count_tasks(self, training: Training) -> int:
        return 1 if self._is_joint else super()._count_tasks(training)

    def _largest_task(self, training: Training) -> int:
        return len(training.weights) if self._is_joint else super()._largest_task(training)

    def _task(self, training: Training, number: int) -> Task:
        if not self._is_joint:
            return self._with_functions(training, super()._task(training, number))
        rows = training.weights.nonzero()[0]
        targets = (training.targets[rows, None] == np.arange(len(self.classes_))).astype(np.float64)
        return self._with_functions(training, Task(rows, targets, training.weights[rows]))

    def _problem(self, gram: Gram, task: Task) -> Any:
        if not self._is_joint:
            return super()._problem(gram, task)
        members = task.targets[:, task.targets.any(axis=0)]
        problem, k = super()._problem(gram, task._replace(targets=members)), members.shape[1]
        if isinstance(self.loss_, losses.Logistic):
            problem.loss = losses.Softmax()
            return problem

        if isinstance(self.loss_, losses.Hinge):  # its penalty is (λ/2) Σ ‖h_j‖², which doubles C
            return Multicategory(gram, task.rows, members.argmax(axis=1), k, 2 * problem.prices, problem.functions)
        problem.y = (k * members - 1) / (k - 1)
        return problem

    def _as_start(self, problem: Any, coef: Floats) -> Floats:
        if not self._is_joint:
            return coef
        k = problem.k if isinstance(problem, Multicategory) else problem.y.shape[1]
        return coef if coef.shape[1] == k else np.zeros((len(coef), k))

    def _in_c_form(self, problem: Any, task: Task, solution: Solution) -> Solution:
        """A class with no weight took no part in a joint fit. It gets a function that always loses."""
        if not self._is_joint or (present := task.targets.sum(axis=0) > 0).all():
            return solution
        coef, h, error, levels = (np.zeros((len(a), len(present))) for a in (*[solution.coef] * 3, solution.levels))
        coef[:, present], h[:, present], levels[:, present] = solution.coef, solution.h, solution.levels
        levels[0, ~present] = ABSENT
        tolerance = solution.tolerance._replace(sensitivity=float(np.max(solution.tolerance.sensitivity)))
        return replace(solution, coef=coef, levels=levels, h=h, error=error, tolerance=tolerance)

    def _solve(self, gram: Gram, training: Training, number: int, settings: Settings) -> Output:
        course = RegularizedMachine if self._is_joint else PairwiseClassifier
        return course._solve(self, gram, training, number, settings)

    def _constant_levels(self, training: Training, value: float) -> Floats:
        assert isinstance(training, GeneralTraining)
        size = CERTAIN.slope if isinstance(self.loss_, losses.Logistic) else 1.0
        return size * value * np.eye(1, training.functions.shape[1])[0]
