"""The kernel ridge machines of an automatic model: how one is fitted, and what is kept of it."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mercer.auto.examples import Examples
from mercer.compute.arrays import Floats, Matrix
from mercer.compute.budget import Budget, OutOfTime
from mercer.estimators import KernelRidge
from mercer.fitting import fit_model
from mercer.fitting.model import LastFit
from mercer.fitting.posterior import Posterior
from mercer.kernels import Expansion, Kernel

FACTORED_ROWS = 5000  # up to here, a Cholesky factor is as quick as conjugate gradients

_FEWEST_CENTERS, _MOST_CENTERS = 500, 5000
_FLOAT64_ROWS = 700  # a factor of so many takes milliseconds in either precision
_FLOAT32_CONDITION = 1e6  # the trace of WK, up to which a float32 factor leaves residuals well within the tolerance
_TOLERANCE = 0.01  # of the target's spread, in the worst row; a tighter one changes errors in their fifth digit


@dataclass(frozen=True, eq=False)
class Member:
    """One machine of an automatic model.

    Attributes
    ----------
    name : that of its kind of kernel.
    machine : a `KernelRidge` on the features, with a column for each output.
    rows : the number that it was fitted on.
    shift : if its target is log(y + shift), that number.
    """

    name: str
    machine: KernelRidge
    rows: int
    shift: float | None = None

    def values(self, X: Matrix) -> Floats:
        return self.machine.function_.evaluate(X)


class Ridge(NamedTuple):
    """A learned kernel, and the nλ that goes with it."""

    kernel: Kernel
    alpha: float

    def fit(self, examples: Examples, start: Floats | None = None, centers: int | None = None) -> KernelRidge:
        """The certified fit. On many rows it starts from any coefficients given. Cut short, it raises `OutOfTime`."""
        is_factored = centers is None and _can_factor(examples)
        return self._certified(examples, self._factored(examples)[1] if is_factored else start, centers)

    def fit_and_leave_out(self, examples: Examples) -> tuple[KernelRidge, Floats] | None:
        """The fit, and each row's error in the fit to the others; None if the rows are too many."""
        if not _can_factor(examples):
            return None
        posterior, coef = self._factored(examples)
        errors = coef * (self.alpha / (examples.weights * np.maximum(posterior.remainders, 1e-12)))[:, None]
        del posterior
        return self._certified(examples, coef), errors

    def _certified(self, examples: Examples, start: Floats | None, centers: int | None = None) -> KernelRidge:
        """This takes a fit's steps one at a time, since `fit` would warn of what the caller deals with."""
        machine = KernelRidge(self.alpha, kernel=self.kernel, fit_intercept=True, n_centers=centers, tol=_TOLERANCE)
        form, settings = machine.formulate(machine.read(examples.X, examples.y, examples.weights)), machine.limits()[1]
        last = None if start is None else LastFit(Expansion(self.kernel, examples.X, start), np.arange(len(start)))
        fitted = fit_model(form, replace(settings, memory=Budget.current().memory, linear_share=0.9), last)
        if fitted.certificate.status == "max_time":
            raise OutOfTime
        return machine.adopt(fitted)

    def _factored(self, examples: Examples) -> tuple[Posterior, Floats]:
        """The factor of the fit, in float32 if that keeps a few digits, and the coefficients that it gives."""
        gram, n, precisions = self.kernel.evaluator(examples.X), len(examples), examples.weights / self.alpha
        is_mild = n > _FLOAT64_ROWS and precisions @ gram.diag() < _FLOAT32_CONDITION
        posterior = Posterior(gram, np.arange(n), precisions, np.ones((n, 1)), np.float32 if is_mild else np.float64)
        coef = posterior.coefficients(examples.y - examples.y.mean(axis=0))
        return posterior, coef


def affordable_centers() -> int:
    """The number for a fit that cannot be exact. Their factors may take half of the budget's memory."""
    return max(_FEWEST_CENTERS, min(_MOST_CENTERS, math.isqrt(int(Budget.current().memory / 32))))


def _can_factor(examples: Examples) -> bool:
    return len(examples) <= FACTORED_ROWS and 8 * len(examples) ** 2 <= max(Budget.current().memory, 2e7)
