"""Judging a setting from one fit on all the rows."""

import numpy as np

from mercer.compute.arrays import Floats
from mercer.estimators.base import Task
from mercer.estimators.inputs import check_weights
from mercer.gram.derived import ProjectedGram
from mercer.losses import Hinge
from mercer.paths.influence import spans, stiffness
from mercer.paths.spectrum import Spectrum, spectrum_bytes
from mercer.problems.basis import Basis
from mercer.problems.regularized import Problem
from mercer.problems.svm import scaled
from mercer.selection import estimates
from mercer.selection.criteria import HELD_OUT, Unsuited
from mercer.selection.estimates import Fit
from mercer.selection.folds import Fold
from mercer.selection.leave_one_out import left_out, shrinkage
from mercer.selection.scoring import loss_of
from mercer.selection.sharing import SharedFits
from mercer.selection.study import Setting, Study
from mercer.selection.team import Member, Team, is_least_squares, is_posed


def judge(study: Study, fits: SharedFits, change: Setting, fold: Fold) -> tuple[Member, float | None]:
    """The fitted model and its score; or, with no score, the model with held-out values for a scorer."""
    member = fits.prepare(change, fold)
    team, model, criterion = fits.team_of(member), member.model, study.criterion
    if getattr(model, "_is_joint", False):
        raise Unsuited(f"criterion={criterion!r} does not suit a joint fit. Use 'cv', or set multi_class='ovo'.")
    if not team.is_convex:
        raise Unsuited(f"criterion={criterion!r} needs a non-negative definite kernel. Use 'cv'.")
    judged = _Judged(study, team, member)
    if is_least_squares(model) and judged.tasks:
        judged.spectrum(next(iter(judged.tasks)))  # first, so that the fit uses it too
    team.fit([member], change)
    values = team.values(member, fold.test)
    if criterion not in HELD_OUT:
        return member, -judged.estimate(values)
    member.values = judged.held_out(values)
    return member, None


class _Judged:
    def __init__(self, study: Study, team: Team, member: Member) -> None:
        self._study, self._team, self._member, self._model = study, team, member, member.model
        self._gram, self._settings = team.gram(member), team.settings([member])
        tasks = {number: team.task(member, number) for number in range(self._model._count_tasks(member.training))}
        self.tasks = {number: task for number, task in tasks.items() if is_posed(self._model, task)}

    def spectrum(self, number: int) -> Spectrum:
        spectrum = self._team.spectrum(self._member, number, self.tasks[number])
        if spectrum is None:
            raise self._too_large(spectrum_bytes(self.tasks[number].weights))
        return spectrum

    def held_out(self, values: Floats) -> Floats:
        """Each output on each row, when that row is left out."""
        member, values, rows = self._member, values.copy(), self._member.fold.test
        given = member.fold.for_fitting(self._model).params.get("sample_weight")
        shares = shrinkage(self._model, check_weights(self._model, given, len(rows)))
        for number, task in self.tasks.items():
            used, others = task.weights.nonzero()[0], rows
            if is_least_squares(self._model):
                for output, y, rho in self._outputs(number):
                    own = self.spectrum(number).left_out(y, used, rho * shares[task.rows[used]])
                    values[output, task.rows[used]] = own
                others = np.setdiff1d(rows[shares != 1], task.rows[used])
            if self._study.criterion == "loo" and len(others):
                values[number, others] = left_out(member, self._gram, task, shares, others, self._settings)
            elif not is_least_squares(self._model):
                fit = self._fit(number, values)
                support = fit.c.nonzero()[0]
                if len(support):
                    stiff = self._within_budget(stiffness(fit.problem, fit.c, fit.f))
                    values[number, fit.problem.rows[support]] -= fit.c[support] * spans(fit.problem, stiff, support)
        return values

    def estimate(self, values: Floats) -> float:
        """A generalized criterion: the mean over the rows of every output."""
        totals, sizes = [], []
        for number, task in self.tasks.items():
            weights = self._copies(task)
            if self._study.criterion == "gcv":
                for _, y, rho in self._outputs(number):
                    squares, spare = self.spectrum(number).fit_summary(y, rho)
                    totals.append(estimates.gcv(squares * weights.sum() / task.weights.sum(), spare, weights))
                    sizes.append(weights.sum())
            else:
                totals.append(self._gacv(number, self._fit(number, values)))
                sizes.append(weights.sum())
        return float(np.sum(totals) / np.sum(sizes))

    def _gacv(self, number: int, fit: Fit) -> float:
        problem = fit.problem
        if self._study.criterion == "rangacv":
            random = np.random.default_rng([self._study.seed, number])  # the same probes for every setting
            signs = random.choice([-1.0, 1.0], (len(problem), estimates.PROBES))
            return estimates.randomized_gacv(fit, signs, self._settings)
        if not isinstance(problem.loss, Hinge):
            self._within_budget(problem.prices)
            return estimates.logistic_gacv(fit)
        if self._gram.needs_null_space:
            diagonal = ProjectedGram(self._gram, problem.rows, Basis.of(problem.functions, problem.prices > 0).T).diag()
        elif self._model.kernel_.linear_scale is not None:  # its Gram measures from another origin
            diagonal = self._model.kernel_.diag(self._member.training.X)[problem.rows]
        else:
            diagonal = self._gram.diag()[problem.rows]
        return estimates.hinge_gacv(fit, diagonal)

    def _fit(self, number: int, values: Floats) -> Fit:
        task, model, output = self.tasks[number], self._model, self._member.answers[number].output
        used, c = task.weights > 0, np.zeros(self._gram.size)
        rows, c[output.rows] = task.rows[used], output.coef
        prices = scaled(model.C if hasattr(model, "C") else model._price, task.weights[used])
        prices = np.where(np.isinf(prices), 2 * abs(c).max() + 1, prices)  # no coefficient reaches this bound either
        functions = self._member.training.functions_at(rows)
        problem = Problem(self._gram, rows, loss_of(model), task.targets[used], prices, functions)
        return Fit(problem, self._copies(task), c[rows], values[number, rows])

    def _outputs(self, number: int) -> list[tuple[int, Floats, float]]:
        """For each of a least-squares task's outputs: its number among the model's, its targets and its ρ = nλ."""
        columns = self.tasks[number].targets.reshape(len(self.tasks[number].rows), -1).T
        prices = np.broadcast_to(self._model._price, len(columns))
        return [(number + k, y, 0.5 / price) for k, (y, price) in enumerate(zip(columns, prices, strict=True))]

    def _copies(self, task: Task) -> Floats:
        """The weights that are above 0, as numbers of copies. Weights that are shares are scaled up to mean 1."""
        weights = task.weights[task.weights > 0]
        return np.asarray(weights / min(1.0, weights.mean()))

    def _within_budget(self, stiff: Floats) -> Floats:
        if (needed := 8 * int(np.count_nonzero(stiff)) ** 2) > self._model._budget():
            raise self._too_large(needed)
        return stiff

    def _too_large(self, needed: int) -> Unsuited:
        return Unsuited(
            f"criterion={self._study.criterion!r} needs a stored matrix here, which is more than cache_size allows. "
            f"Set cache_size={(needed + self._gram.memory) // 2**20 + 1} or more, or use 'cv', or for a classifier "
            "'rangacv'."
        )
