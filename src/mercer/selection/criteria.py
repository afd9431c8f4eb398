"""The criteria that judge a setting from one fit on all the rows. Cross-validation needs no such object."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from mercer.compute.arrays import Floats, Indices
from mercer.compute.budget import Budget, TooLarge
from mercer.data.folds import FoldPlan
from mercer.estimators.base import KernelMachine
from mercer.fitting import FittedModel, Formulation, SharedWork, fit_models
from mercer.fitting.coding import SumToZero
from mercer.gram.derived import ProjectedGram
from mercer.kernels.given import Precomputed
from mercer.losses import Hinge, Logistic
from mercer.problems import Problem, Risk, Solution
from mercer.problems.basis import Basis
from mercer.selection import generalized
from mercer.selection.folds import needs_probabilities, only_predicts, reads_targets, transformers
from mercer.selection.generalized import WeightedFit, couplings, spans, stiffness
from mercer.selection.leave_one_out import left_out, remaining_shares
from mercer.selection.splines import SplineFits
from mercer.selection.study import final_step
from mercer.solvers import Settings
from mercer.solvers.smooth.spectral import Eigenbases, Eigenbasis, eigenbasis_bytes


class Unsuited(ValueError):
    """The criterion cannot judge this estimator. It stops the search, where another error would fail one setting."""


@dataclass(frozen=True, eq=False)
class Solved:
    """One subproblem of a fit on all the rows, with its solution and the outputs of f that it gives."""

    form: Formulation
    outputs: Indices
    problem: Problem
    solution: Solution
    settings: Settings
    eigenbases: Eigenbases

    @property
    def risk(self) -> Risk:
        assert isinstance(self.problem.objective, Risk)
        return self.problem.objective

    @property
    def weights(self) -> Floats:
        """The weights that are above 0, scaled to mean 1. Each row is one observation, however much it weighs."""
        weights = self.problem.weights[self.problem.weights > 0]
        return np.asarray(weights / weights.mean())

    @cached_property
    def closed_form(self) -> Eigenbasis | SplineFits:
        """What gives the least-squares fits at any λ."""
        if self.problem.gram.line is not None:
            return SplineFits(self.problem)
        eigenbasis = self.eigenbases.covering([self.problem], math.inf)
        assert eigenbasis is not None
        return eigenbasis

    def columns(self) -> Iterator[tuple[int, Floats]]:
        """Each output's number, and its targets."""
        return zip(self.outputs.tolist(), self.problem.y.reshape(len(self.problem), -1).T, strict=True)

    def weighted(self) -> WeightedFit:
        """The fit on the rows that have weight, with C in their weights."""
        used = self.problem.weights.nonzero()[0]
        c, C = self.solution.coef[used], self.risk.costs(self.problem)[used]
        C = np.where(np.isinf(C), 2 * abs(c).max() + 1, C)  # no coefficient reaches this bound either
        problem = replace(self.problem.on(used), weights=C, objective=Risk(self.risk.loss, 1.0))
        return WeightedFit(problem, self.risk.loss, self.weights, c, self.problem.values(self.solution)[used])


class Criterion:
    """A way to judge a formulation. It gives either held-out values, for any scorer, or a loss of its own."""

    name: ClassVar[str]

    def suits(self, form: Formulation) -> bool:
        """Whether it applies to an exact fit of this convex objective."""
        return isinstance(form.objective, Risk)

    def fit(self, form: Formulation, settings: Settings, shared: SharedWork) -> tuple[FittedModel, list[Solved]]:
        """Check the formulation, and fit it."""
        self.check(form)
        eigenbases, solved = shared.eigenbases or Eigenbases(0), list[Solved]()
        shared.eigenbases, eigenbases.fits = eigenbases, math.inf
        gram = shared.gram = shared.gram or form.gram(Budget.current().memory)
        if not gram.looks_definite(form.weights.nonzero()[0], centered=True):
            raise Unsuited(f"criterion={self.name!r} needs a non-negative definite kernel. Use 'cv'.")
        if form.is_least_squares and gram.line is None:
            self._require(
                eigenbasis_bytes(np.ones(form.coding.largest(form.data.targets, form.weights > 0))) + gram.memory
            )

        def observe(outputs: Indices, batch: Problem, solution: Solution) -> None:
            parts = batch.solved_parts(solution)
            for own, part in zip(np.array_split(outputs, len(parts)), parts, strict=True):
                solved.append(Solved(form, own, *part, settings, eigenbases))

        fitted = fit_models({None: form}, settings, shared, observe=observe)[0]
        return fitted, sorted(solved, key=lambda each: each.outputs[0])

    def check(self, form: Formulation) -> None:
        """Refuse a formulation that this criterion cannot judge, and name those that can."""
        applies = form.centers is None and form.objective.convex
        if not (applies and self.suits(form)):
            names = ["cv", *(name for name, each in CRITERIA.items() if applies and each.suits(form))]
            raise Unsuited(f"criterion={self.name!r} does not suit this estimator. Use {_listed(names)}.")
        if isinstance(form.coding, SumToZero):
            raise Unsuited(f"criterion={self.name!r} does not suit a joint fit. Use 'cv', or set multi_class='ovo'.")

    def _require(self, size: int) -> None:
        try:
            cure = ", or use 'cv', or for a classifier 'rangacv'"
            Budget.current().require(size, f"The stored matrix of criterion={self.name!r}", cure)
        except TooLarge as error:
            raise Unsuited(*error.args) from None


class LeftOut(NamedTuple):
    """f on each row when that row is left out, and how far its leaving moves the mean of f.

    That mean moves away from the row's own class. It is no fault of a prediction, but it spoils a ranking of the rows,
    and under a strong penalty it inverts one. So the shifts are found only for a ranking.
    """

    values: Floats
    shifts: Floats | None


class HeldOutCriterion(Criterion):
    """A criterion that gives f on each row when that row is left out. For least squares, that has a closed form."""

    def held_out(self, fitted: FittedModel, solved: list[Solved], for_ranking: bool) -> LeftOut:
        form, everyone = fitted.form, np.arange(len(fitted.form.data))
        values, shares = fitted.values_at(everyone).reshape(len(everyone), -1), remaining_shares(form)
        found = LeftOut(values, np.zeros_like(values) if for_ranking else None)
        for each in solved:
            if form.is_least_squares:
                used = each.problem.weights.nonzero()[0]
                rows, rho = each.problem.rows[used], 0.5 / each.risk.C
                for output, y in each.columns():
                    values[rows, output] = each.closed_form.left_out(y, used, rho * shares[rows])
                    if found.shifts is not None:
                        found.shifts[rows, output] = (values[rows, output] - y[used]) * each.closed_form.pulls(rho)
                self._outside(each, np.setdiff1d(everyone[shares != 1], rows), found)
            else:
                self._hold_out(each, found)
        shape = len(everyone), *form.coding.shape
        return LeftOut(values.reshape(shape), None if found.shifts is None else found.shifts.reshape(shape))

    def _hold_out(self, solved: Solved, found: LeftOut) -> None:
        """Replace the fitted values of one subproblem's output, and fill in its shifts."""
        raise NotImplementedError

    def _outside(self, solved: Solved, rows: Indices, found: LeftOut) -> None:
        """The same for rows of other classes, whose leaving changes only C."""


class LeaveOneOut(HeldOutCriterion):
    name = "loo"

    def suits(self, form: Formulation) -> bool:
        return True

    def _hold_out(self, solved: Solved, found: LeftOut) -> None:
        self._outside(solved, np.arange(len(found.values)), found)

    def _outside(self, solved: Solved, rows: Indices, found: LeftOut) -> None:
        if len(rows):
            at = rows, solved.outputs[0]
            found.values[at], shifts = left_out(solved.form, solved.problem, rows, solved.settings)
            if found.shifts is not None:
                found.shifts[at] = shifts


class ApproximateLeaveOneOut(HeldOutCriterion):
    name = "alo"

    def _hold_out(self, solved: Solved, found: LeftOut) -> None:
        fit = solved.weighted()
        if len(support := fit.c.nonzero()[0]):
            stiff = stiffness(fit.problem, fit.loss, fit.c, fit.f)
            self._require(8 * int(np.count_nonzero(stiff)) ** 2)
            at = fit.problem.rows[support], solved.outputs[0]
            found.values[at] -= fit.c[support] * spans(fit.problem, stiff, support)
            if found.shifts is not None:
                found.shifts[at] = -fit.c[support] * couplings(fit.problem, stiff, support)


class LossCriterion(Criterion):
    """A generalized criterion, which estimates the held-out loss."""

    def loss(self, solved: list[Solved], seed: int) -> float:
        """The mean over the rows of every output."""
        total = sum(self._total(each, seed) for each in solved)
        return float(total / sum(each.weights.sum() * len(each.outputs) for each in solved))

    def _total(self, solved: Solved, seed: int) -> float:
        raise NotImplementedError


class GACV(LossCriterion):
    name = "gacv"

    def suits(self, form: Formulation) -> bool:
        return isinstance(form.objective, Risk) and type(form.objective.loss) in (Hinge, Logistic)

    def _total(self, solved: Solved, seed: int) -> float:
        fit, form = solved.weighted(), solved.form
        gram, rows = fit.problem.gram, fit.problem.rows
        if not isinstance(fit.loss, Hinge):
            self._require(8 * len(rows) ** 2)
            return generalized.logistic_gacv(fit)
        if gram.needs_null_space:
            diagonal = ProjectedGram(gram, rows, Basis.of(fit.problem.functions, np.ones(len(rows), bool)).T).diag()
        else:  # the Gram may measure from another origin, or lack a constant
            diagonal = (
                gram.diag() if form.kernel.costly or form.kernel == Precomputed() else form.kernel.diag(form.data.X)
            )[rows]
        return generalized.hinge_gacv(fit, diagonal)


class RandomizedGACV(GACV):
    name = "rangacv"

    def _total(self, solved: Solved, seed: int) -> float:
        fit, random = solved.weighted(), np.random.default_rng([seed, solved.outputs[0]])  # the same for every setting
        signs = random.choice([-1.0, 1.0], (len(fit.problem), generalized.PROBES))
        return generalized.randomized_gacv(fit, signs, solved.settings)


class GCV(LossCriterion):
    name = "gcv"

    def suits(self, form: Formulation) -> bool:
        return form.is_least_squares

    def _total(self, solved: Solved, seed: int) -> float:
        weights, total = solved.weights, 0.0
        is_wide = 2 * solved.form.data.features.get("n_features_in_", math.inf) > len(weights)
        for _, y in solved.columns():
            squares, spare = solved.closed_form.fit_summary(y, 0.5 / solved.risk.C)
            total += generalized.gcv(
                squares * weights.sum() / solved.problem.weights.sum(), spare, len(weights), is_wide
            )
        return total


CRITERIA: dict[str, Criterion] = {
    each.name: each for each in (LeaveOneOut(), ApproximateLeaveOneOut(), GACV(), RandomizedGACV(), GCV())
}


def check_estimator(criterion: str, estimator: BaseEstimator, scorer: Any) -> None:
    """Refuse an estimator that no criterion but "cv" can judge."""
    model = final_step(estimator)
    if not isinstance(model, KernelMachine) or model.has_centers:
        raise Unsuited(f"criterion={criterion!r} does not suit {model!r}. Use 'cv'.")
    if supervised := [step for step in transformers(estimator) if reads_targets(step)]:
        raise Unsuited(
            f"criterion={criterion!r} fits the transformers once, on all the rows, so {supervised[0]!r} would see "
            "the targets that are held out. Use 'cv'."
        )
    if getattr(model, "calibrates", False) and needs_probabilities(scorer):
        raise Unsuited(f"criterion={criterion!r} gives held-out scores, but not Platt's probabilities. Use 'cv'.")


def check_search(search: BaseEstimator, scorer: Any, plan: FoldPlan) -> None:
    """Refuse whatever a criterion other than "cv" would have to ignore."""
    criterion = search.criterion
    if plan.params or not (search.cv is None or isinstance(search.cv, int)):
        raise Unsuited(
            f"criterion={criterion!r} leaves out one row at a time, so it cannot honour groups, dates or a splitter. "
            "Only 'cv' can."
        )
    if isinstance(CRITERIA[criterion], LossCriterion) and (search.scoring is not None or search.return_train_score):
        raise Unsuited(
            f"criterion={criterion!r} is a score of its own. "
            f"With scoring or return_train_score, use 'cv' or 'loo' or 'alo'."
        )
    if not only_predicts(scorer):
        raise Unsuited(
            f"criterion={criterion!r} gives held-out values, and no model to pass to a scoring function. "
            "Use a scorer's name or make_scorer, or 'cv'."
        )


def _listed(names: Any) -> str:
    return " or ".join(map(repr, names))
