"""What an estimator asks for: everything that determines a fit, and nothing of how it is found."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from mercer.compute.arrays import Floats, Mask
from mercer.data import Data
from mercer.data.collections import take
from mercer.fitting.coding import Coding
from mercer.gram import Gram
from mercer.kernels import Kernel
from mercer.kernels.features import spanning_features
from mercer.kernels.null_spaces import NullSpace
from mercer.losses import Squared
from mercer.problems import Objective, Problem, Risk


@dataclass(frozen=True)
class CenterChoice:
    """The centres that h is restricted to.

    Attributes
    ----------
    rule : "uniform" or "pivoted", to draw `count` of the rows; or else the centres themselves.
    unit : the size of f that the tolerance is a share of.
    fills_memory : whether stored kernel values may take all the budget's memory, since the user has set that.
    """

    rule: Any
    count: int
    unit: float = 1.0
    fills_memory: bool = False


@dataclass(frozen=True, eq=False)
class Formulation:
    """Minimise `objective`, for each subproblem of `coding`, over the kernel's functions plus the null space's.

    Attributes
    ----------
    kernel : resolved on the data.
    class_weights : for a classifier, what multiplies the weights of each class's rows.
    centers : None for an exact fit, in which every row may be a centre. Otherwise `data` is `SampledData`.
    keeps : which rows an exact model keeps as centres: those with coefficients, those with weight, or all. With
        "weights" it keeps none, and the kernel is the linear one, or that plus a constant.
    calibrates : whether the model also gets a sigmoid for each pair of classes.
    """

    data: Data
    kernel: Kernel
    null_space: NullSpace
    coding: Coding
    objective: Objective
    class_weights: Floats | None = None
    centers: CenterChoice | None = None
    keeps: Literal["support", "weighted", "all", "weights"] = "support"
    calibrates: bool = False

    @cached_property
    def weights(self) -> Floats:
        """Each row's weight in the objective."""
        data = self.data
        return data.weights if self.class_weights is None else data.weights * self.class_weights[data.targets]

    @cached_property
    def functions(self) -> Floats:
        """The null space at each row."""
        return self.null_space(self.data.X)

    @property
    def class_totals(self) -> Floats:
        """Each class's weight in the objective."""
        return self.data.class_totals * (1.0 if self.class_weights is None else self.class_weights)

    @property
    def sums_to_zero(self) -> bool:
        """Whether each output's coefficients will."""
        return self.null_space.has_constant and self.objective.sums_to_zero

    @property
    def is_least_squares(self) -> bool:
        return isinstance(self.objective, Risk) and type(self.objective.loss) is Squared

    def gram(self, memory: float) -> Gram:
        """The Gram of all the rows, which keeps at most so many bytes."""
        if self.keeps != "weights":
            return self.kernel.training_gram(self.data.X, memory, self.sums_to_zero)
        gram = self.kernel.evaluator(self.data.X)
        gram.definite = gram.predicts_by_weights = True
        return gram

    def problem(self, gram: Gram, numbers: range, used: Mask) -> Problem:
        """Some of the subproblems, with a variable for each of their rows that is `used`."""
        rows, y, starts = self.coding.encode(numbers, self.data.targets, used)
        objective, features = self.coding.objective(self.objective, numbers.start), None
        if isinstance(objective, Risk) and objective.interpolates:
            features = spanning_features(self.kernel, take(self.data.X, rows))
        weights = self.coding.weights(numbers, y, self.weights[rows])
        return Problem(gram, rows, y, weights, self.functions[rows], objective, starts, features)
