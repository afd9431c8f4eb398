"""Regression with any loss."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from mercer import losses
from mercer.compute.arrays import Array, Collection, Floats
from mercer.estimators.base import Output, Task, Training
from mercer.estimators.blockwise import BlockwiseRegressor, blockwise
from mercer.estimators.general import RegularizedMachine
from mercer.estimators.inputs import check_targets
from mercer.estimators.standard_errors import StandardErrors, Unavailable
from mercer.gram import Gram
from mercer.kernels.given import Precomputed
from mercer.kernels.null_spaces import Polynomials, TabulatedNullSpace
from mercer.problems import Solution


class RegularizedRegressor(BlockwiseRegressor, RegularizedMachine):
    """What `KernelRegressor` and `KernelRidge` share."""

    @blockwise
    def predict(self, X: Collection, return_std: bool = False) -> Any:
        """The prediction at each row of X, to float64 accuracy.

        With the squared loss, `return_std=True` also returns Wahba's Bayesian standard errors. They are those
        of f, the null space's part included, and not of a new observation.
        """
        X = self._points(X)
        with np.errstate(over="ignore"):
            values = self.loss_.prediction(self.function_.evaluate(X, self.n_jobs))
        if not return_std:
            return values
        return values, self._standard_errors.at(X).reshape(values.shape)

    @property
    def df_(self) -> Any:
        """With the squared loss, the effective degrees of freedom: the trace of the matrix that takes y to f."""
        check_is_fitted(self)
        return self._standard_errors.degrees_of_freedom

    def _is_costly(self, name: str) -> bool:
        return name in ("df_", "_standard_errors") or super()._is_costly(name)

    @property
    def _is_least_squares(self) -> bool:
        return type(self.loss_) is losses.Squared

    @cached_property
    def _standard_errors(self) -> StandardErrors:
        if not self._is_least_squares:
            raise Unavailable(f"df_ and return_std need the squared loss, and this model has {self.loss_!r}.")
        if self.certificate_.centers is not None:
            raise Unavailable("df_ and return_std need an exact fit. Set n_centers=None, on a sample if need be.")
        if isinstance(self.kernel_, Precomputed):
            raise Unavailable(
                "df_ and return_std need the kernel's values, which a precomputed model does not keep. "
                "Pass the features with a Kernel object."
            )
        prices = np.atleast_1d(self._price)
        return StandardErrors(
            self.function_, self._null_space, self._center_weights, prices, self._budget(), self.n_jobs
        )

    def _encode(self, y: Any, weights: Floats) -> tuple[Array, Floats]:
        return check_targets(self, y, len(weights), numeric=True), weights

    def _task(self, training: Training, number: int) -> Task:
        return self._with_functions(training, super()._task(training, number))

    def _output(self, task: Task, solution: Solution) -> Output:
        if not self._is_least_squares:
            return Output.of(task, solution)
        # A row that happens to be fitted exactly still counts in the standard errors.
        used = task.weights > 0
        return Output.of(task, solution)._replace(rows=task.rows[used], coef=solution.coef[used])

    def _fit(self, X: Collection, y: Any, sample_weight: Any) -> None:
        self.__dict__.pop("_standard_errors", None)
        self._center_weights = np.zeros(0)
        super()._fit(X, y, sample_weight)

    def _keep(self, training: Training, outputs: Sequence[Output], gram: Gram | None = None) -> None:
        super()._keep(training, outputs, gram)
        self.__dict__.pop("_standard_errors", None)
        self._center_weights = training.weights[self.support_] if self._is_least_squares else np.zeros(0)
        space = self._null_space
        if self._is_least_squares and not isinstance(space.others, Polynomials | None):
            values = training.functions_at(self.support_)
            self._null_space = TabulatedNullSpace(space.has_constant, space.others, at_centers=values)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_standard_errors"}


class KernelRegressor(RegularizedRegressor):
    """Minimise (1/n) Σ L(y_i, f(x_i)) + λ‖h‖², where f is h plus a function of the null space.

    Parameters and attributes that are not listed are `KernelClassifier`'s.

    Parameters
    ----------
    loss : str or Loss, default "squared"
        "squared", "epsilon_insensitive", "pinball", "expectile", "huber", "poisson" or "tukey". To set a loss's
        own parameter, pass an object such as `losses.Pinball(0.9)`.

    Attributes
    ----------
    df_ : float
        With the squared loss, the effective degrees of freedom. It is computed on first use, from the whole Gram.
    """

    def __init__(
        self,
        loss: Any = "squared",
        kernel: Any = "rbf",
        lam: float | None = None,
        null_space: Any = "auto",
        *,
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson" or isinstance(self.loss, losses.Poisson)
        return tags
