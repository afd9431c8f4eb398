"""What the estimators with a choice of loss and null space share."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from mercer import parameters
from mercer.compute.arrays import Collection, Floats, Indices, Matrix
from mercer.data.collections import count
from mercer.estimators.base import KernelMachine, Task, Training
from mercer.estimators.restricted import RULES, fit_restricted, is_restricted
from mercer.gram import Gram
from mercer.kernels import Expansion, Scaled
from mercer.kernels.given import Precomputed
from mercer.kernels.null_spaces import NULL_SPACE, NullSpace, Polynomials, holds_kernel
from mercer.kernels.retention import unlabelled
from mercer.losses.base import Loss, loss_names
from mercer.problems.regularized import Problem
from mercer.registry import LOSSES


@dataclass(frozen=True, eq=False)
class GeneralTraining(Training):
    functions: Floats  # the null space at each row

    def functions_at(self, rows: Indices) -> Floats:
        return self.functions[rows]


class RegularizedMachine(KernelMachine):
    """Minimise (1/n) Σ L(y_i, f(x_i)) + λ‖h‖², where n is the sum of the sample weights."""

    _rules = KernelMachine._rules | {"lam": parameters.POSITIVE | parameters.NONE, "null_space": NULL_SPACE} | RULES
    _kind = "regression"

    loss: Any
    lam: float | None
    null_space: Any
    n_centers: int | None
    centers: Any
    random_state: Any

    def _fit(self, X: Collection, y: Any, sample_weight: Any) -> None:
        if is_restricted(self):
            fit_restricted(self, X, y, sample_weight)
        else:
            super()._fit(X, y, sample_weight)

    def _unit(self, training: Training) -> float:
        """The size of f that `tol` is a share of, in a fit on centres."""
        return 1.0

    def _warm_start(self, training: Training, problem: Any, task: Task, number: int) -> Floats | None:
        """The coefficients of a fit on centres say nothing of the rows' own."""
        was_restricted = hasattr(self, "certificate_") and self.certificate_.centers is not None
        return None if was_restricted else super()._warm_start(training, problem, task, number)

    def _prepare(self, X: Collection, y: Any, sample_weight: Any) -> Training:
        self.loss_ = self._make_loss()
        training = super()._prepare(X, y, sample_weight)
        self.loss_.check_targets(training.targets if self._kind == "regression" else np.array([-1.0, 1.0]))
        n = self._total_weight(training)
        self._price = self._price_for(n)
        self.lam_ = 1 / (2 * n * self._price)
        choice = self._null_space_choice()
        if isinstance(self.kernel_, Precomputed) and choice not in ("auto", "constant", None, 0):
            raise ValueError(
                "With kernel='precomputed', X holds kernel values and not features, so null_space can be only "
                "'constant' or None. Pass the features with a Kernel object."
            )
        self._null_space = NullSpace.resolve(choice, self.kernel_, training.X, training.weights)
        if holds_kernel(choice, self.kernel_):
            self.kernel_ = Scaled(self.kernel_, 0)  # h is 0 at the optimum, and K could add only rounding error
        return GeneralTraining(training.X, training.targets, training.weights, self._null_space(training.X))

    def _make_loss(self) -> Loss:
        loss = self.loss
        if isinstance(loss, str) and loss in loss_names(self._kind):
            loss = LOSSES.make(loss)
        if isinstance(loss, type) and issubclass(loss, Loss):
            raise ValueError(f"loss is a class. Pass an instance of it: loss={loss.__name__}().")
        if not isinstance(loss, Loss) or loss.task not in (None, self._kind) or loss.joint:
            raise ValueError(
                f"The 'loss' parameter of {type(self).__name__} must be one of {loss_names(self._kind)}, "
                f"or a mercer.losses.Loss for {self._kind}. Got {loss!r}."
            )
        return copy.copy(loss)  # so that a later set_params leaves the fitted model alone

    def _check_kernel(self) -> None:
        """`NullSpace.resolve` does this."""

    def _total_weight(self, training: Training) -> float:
        return float(training.weights.sum())

    def _price_for(self, n: float) -> float:
        """C."""
        return 1.0 if self.lam is None else 1 / (2 * n * self.lam)

    def _null_space_choice(self) -> Any:
        return self.null_space

    @property
    def _sums_to_zero(self) -> bool:
        return self._null_space.has_constant

    def _with_functions(self, training: Training, task: Task) -> Task:
        assert isinstance(training, GeneralTraining)
        everyone = len(task.rows) == count(training.X)
        return task._replace(functions=training.functions if everyone else training.functions[task.rows])

    def _problem(self, gram: Gram, task: Task) -> Any:
        assert task.functions is not None
        return Problem(gram, task.rows, self.loss_, task.targets, self._price * task.weights, task.functions)

    def _retained(self, points: Collection, rows: Indices) -> Collection:
        others = self._null_space.others
        if isinstance(others, Polynomials) and others.kernel != self.kernel_:  # they read columns of their own
            return unlabelled(self.kernel_, points, rows)
        return super()._retained(points, rows)

    def _function(self, training: Training, centers: Collection, coef: Matrix, levels: Floats) -> Expansion:
        return Expansion(self.kernel_, centers, coef, *self._null_space.split(levels))

    def _advice(self, status: str) -> str:
        return super()._advice(status).replace("regularize more", "raise lam")

    def _warn_unless_optimal(self) -> None:
        # A stationary point is all that a non-convex loss was asked for.
        if self.loss_.convex or not self.certificate_.converged:
            super()._warn_unless_optimal()
