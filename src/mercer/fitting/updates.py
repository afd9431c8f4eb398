"""Fits that follow one another on nearly the same rows, as those of `partial_fit` do.

A fit from nothing computes only about twice the kernel values that it takes to evaluate its answer on its own rows. So
a start saves little unless h comes with it. Each update hands the next what its solver knew of h, and only the effect
of what has changed is computed.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from mercer.compute.arrays import Collection, Floats, Indices
from mercer.compute.budget import Budget
from mercer.fitting.assembly import FittedModel
from mercer.fitting.formulation import Formulation
from mercer.fitting.model import LastFit, SharedWork, fit_models
from mercer.kernels import Gaussian, Kernel
from mercer.problems import Problem, Solution
from mercer.problems.dual import DualQP, Iterate
from mercer.solvers import Settings
from mercer.solvers.dual import direct
from mercer.solvers.routes import Start, has_dual
from mercer.solvers.settings import MAX_VARIABLES

_LOOSEST = 0.5  # of the margin: a bound on h's error that is any larger clears too few rows to be of use


@dataclass(frozen=True, eq=False)
class RowValues:
    """One output's coefficients and h on the rows of its problem, with their errors as in `Solution`."""

    rows: Indices
    coef: Floats
    h: Floats
    error: Floats
    accumulated_error: float


@dataclass(frozen=True, eq=False)
class Update(LastFit):
    """A model whose rows are the next fit's, less the first few that are `forgotten`, and with more at the end.

    Attributes
    ----------
    X : its rows.
    values : by output, what its solver knew. Only large quadratic programs have any.
    """

    X: Collection
    forgotten: int
    values: Mapping[int, RowValues]

    def start(self, form: Formulation, problem: Problem, outputs: Indices) -> Start:
        """The last solution on this problem's rows, with h if that is known well enough."""
        if problem.starts is not None and has_dual(problem):
            # With no room for a start's rows, the pairs would go one at a time, which is slower than having no start.
            start: Any = super().start(form, problem, outputs)
            return start if direct.suits(cast(DualQP, form.objective.form(problem)), start, Settings()) else None
        if (known := self.values.get(int(outputs[0]))) is None or not _is_resumable(problem):
            return super().start(form, problem, outputs)
        stays = known.rows >= self.forgotten
        old, norm = int(stays.sum()), math.sqrt(abs(known.coef @ known.h) + abs(known.coef) @ known.error)
        drift = norm * _kernel_distance(self.function.kernel, form.kernel, self.X)
        if not (drift < _LOOSEST and np.array_equal(known.rows[stays] - self.forgotten, problem.rows[:old])):
            return super().start(form, problem, outputs)
        c, h, error = (np.pad(each[stays], (0, len(problem) - old)) for each in (known.coef, known.h, known.error))
        error += drift
        if len(gone := np.flatnonzero(~stays & (known.coef != 0))):
            gram = form.kernel.training_gram(self.X, Budget.current().memory, form.sums_to_zero)
            h[:old] -= gram.product(known.rows[stays], known.rows[gone], known.coef[gone])
        iterate = Iterate(problem.gram, problem.rows, c, h, error, known.accumulated_error)
        iterate.refresh(np.arange(old, len(problem)))
        return iterate


def fit_update(
    form: Formulation, settings: Settings, update: Update | None
) -> tuple[FittedModel, dict[int, RowValues]]:
    """Fit an exact formulation. This also returns the values that the next update can start from."""
    values: dict[int, RowValues] = {}

    def note(outputs: Indices, problem: Problem, found: Solution) -> None:
        if _is_resumable(problem) and found.is_measured:
            values[int(outputs[0])] = RowValues(problem.rows, found.coef, found.h, found.error, found.accumulated_error)

    Budget.current().progress.problems = len(form.coding)
    return fit_models({None: form}, settings, SharedWork(), update, note)[0], values


def _is_resumable(problem: Problem) -> bool:
    """Whether it is one large quadratic program, whose h is computed from its coefficients."""
    is_large = problem.starts is None and len(problem) > MAX_VARIABLES
    return is_large and has_dual(problem) and problem.gram.features is None and problem.gram.origin is None


def _kernel_distance(last: Kernel, kernel: Kernel, X: Collection) -> float:
    """The most by which Σ c_i K(x_i, x) can differ between two kernels, as a share of its norm under the last one.

    That is known for two Gaussians, as `gamma="scale"` gives. By Cauchy and Schwarz, it is the root of the χ²
    divergence between their spectral densities, which are normal.
    """
    if last == kernel:
        return 0.0
    if type(last) is not Gaussian or type(kernel) is not Gaussian or not last.formula().scale:
        return np.inf
    change = kernel.formula().scale / last.formula().scale - 1
    with np.errstate(over="ignore"):
        return float(np.sqrt(np.expm1(-X.shape[1] / 2 * np.log1p(-(change**2))))) if abs(change) < 1 else np.inf
