"""Support vector classifiers."""

from typing import Any

from mercer.data import Data
from mercer.estimators.classifier import Classifier
from mercer.estimators.svm import SupportVectorMachine
from mercer.fitting import Formulation
from mercer.losses import Hinge
from mercer.problems import Risk
from mercer.problems.svm import NuClassification


class SVC(SupportVectorMachine, Classifier):
    """The support vector classifier: minimise ½‖h‖² + C Σ (1 - y_i f(x_i))₊, for each pair of classes.

    It takes the place of scikit-learn's `SVC`, with the same parameters and fitted attributes.

    Parameters
    ----------
    C : float, default 1
        The cost of slack. `np.inf` asks for the hard margin, and raises `NotSeparableError` if there is none.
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

    def formulate(self, data: Data) -> Formulation:
        return self._formulation(data, Risk(Hinge(), self.C))


class NuSVC(SupportVectorMachine, Classifier):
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

    def formulate(self, data: Data) -> Formulation:
        objective = NuClassification(self.nu)
        form = self._formulation(data, objective)
        totals = form.class_totals
        objective.require_feasible(totals[totals > 0].min(), totals.max())
        return form

    def _advice(self, status: str) -> str:
        hint = " If nu is too small for these classes' overlap, there is no margin, and a larger nu was used."
        return super()._advice(status) + hint * (status == "stalled")
