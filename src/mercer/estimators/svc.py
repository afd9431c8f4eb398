"""Support vector classifiers."""

from typing import Any

import numpy as np

from mercer import parameters
from mercer.compute.arrays import Array, Floats
from mercer.estimators.base import Task
from mercer.estimators.libsvm_attributes import SupportVectorMachine
from mercer.estimators.pairs import PairwiseClassifier
from mercer.gram import Gram
from mercer.problems import Problem, Solution, forms


class _SupportVectorClassifier(PairwiseClassifier, SupportVectorMachine):
    _rules = PairwiseClassifier._rules | {
        "probability": parameters.Rule(
            lambda value: value is False, "False; for probabilities, use CalibratedClassifierCV"
        )
    }


class SVC(_SupportVectorClassifier):
    """The support vector classifier: minimise ½‖h‖² + C Σ (1 - y_i f(x_i))₊, for each pair of classes.

    It takes the place of scikit-learn's `SVC`, with the same parameters and fitted attributes.

    Parameters
    ----------
    C : float, default 1
        The price of slack. `np.inf` asks for the hard margin, and raises `NotSeparableError` if there is none.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"}, Kernel or function, default "rbf"
        A function takes two collections of points and returns their matrix.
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

    def _problem(self, gram: Gram, task: Task) -> Problem:
        return forms.classification(gram, *task, self.C)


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

    def _problem(self, gram: Gram, task: Task) -> Problem:
        return forms.nu_classification(gram, *task, self.nu)

    def _in_c_form(self, problem: Problem, task: Task, solution: Solution) -> Solution:
        return forms.nu_classification_in_c_form(problem, solution, task.targets, task.weights, self.tol)

    def _as_start(self, problem: Problem, coef: Floats) -> Floats:
        return coef * (2 * problem.totals[0] / abs(coef).sum())

    def _advice(self, status: str) -> str:
        hint = " The margin may be zero, which means that nu is too small for these classes' overlap."
        return super()._advice(status) + hint * (status == "stalled")
