"""The course of an automatic fit: learn the kernels, find held-out values, blend them, and fit all the rows.

A kernel has hundreds of parameters, so even leave-one-out values flatter it on the rows that it was learned from. The
*trial* folds therefore learn the kernels without their test rows. On a small table, learning then goes on with all the
rows. How much that lowers the trials' errors measures the flattery, and the other rows' errors are enlarged by as much.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mercer.auto.blends import Blend, MeanBlend, SoftmaxBlend
from mercer.auto.candidates import Candidate
from mercer.auto.examples import Examples
from mercer.auto.machines import FACTORED_ROWS, Member, Ridge, affordable_centers
from mercer.auto.progress import Stages
from mercer.compute.arrays import Floats, Indices
from mercer.compute.budget import Budget, OutOfTime, blas_threads
from mercer.data.folds import FOLDS, Split
from mercer.estimators import KernelRidge
from mercer.learning.criteria import Targets
from mercer.learning.descent import Descent
from mercer.learning.learn import standardised

EXACT_ROWS = 30_000  # an exact fit to so many takes about half a minute on two cores

_TRIAL_ROWS = 200  # are tested, at least, if the table has them
_MANY_ROWS = 15_000  # from here on, a tenth of the rows is enough for a trial
_FURTHER_STEPS, _FURTHER_PACE = 1 / 3, 0.5  # with all the rows, as shares of a trial's
_SCREENED_ROWS = 4000  # of a large table: the fits to so many show which members are worth their cost
_LEAST_SHARE, _LEAST_COSTLY_SHARE = 0.01, 0.12  # of a member in the blend
_FIRST_ROWS, _GROWTH = 400, 3  # under a time limit, the fits grow from this size by this factor
_MOST_FLATTERY = 1.5


class _Effort(NamedTuple):
    """How a kernel is learned from a table of so many rows. A small one's noise would soon be learned too."""

    rows: float
    steps: float
    sample_rows: float
    shrinkage: float


_EFFORTS = [_Effort(30, 10, 500, 3), _Effort(600, 20, 500, 3), _Effort(3000, 60, 500, 1), _Effort(20_000, 200, 700, 1)]


def learn(
    descent: Descent, examples: Examples, steps: int, tick: Callable[[], object] = bool, pace: float = 1.0
) -> bool:
    """Run a descent on these rows, and return whether it had time. Rows that allow no folds teach it nothing."""
    plan, weights = replace(examples.plan, labels=None, classes=None), examples.weights
    if len(examples) < 3 or (plan.params and not plan.can_split):
        steps, plan = 0, replace(plan, groups=None, time=None)
    return descent.run(examples.X, Targets.of(standardised(examples.y, weights), weights, plan), steps, tick, pace)


@dataclass(eq=False)
class _Contender:
    """A candidate on its way: the rows with its own targets, its held-out values, and its latest machine."""

    candidate: Candidate
    examples: Examples
    values: Floats
    descent: Descent = field(init=False)
    machine: KernelRidge = field(init=False)
    rows: Indices = field(init=False)  # that the machine was fitted on

    @property
    def ridge(self) -> Ridge:
        return Ridge(self.descent.kernel, self.descent.ridge)

    def predictions(self, machine: KernelRidge, rows: Indices) -> Floats:
        return machine.function_.evaluate(self.examples.X[rows])

    def error(self, values: Floats, rows: Indices) -> float:
        """The norm of the weighted errors of these rows' values."""
        return math.sqrt(self.examples.weights[rows] @ ((self.examples.y[rows] - values) ** 2).sum(axis=1))


class _Refit(NamedTuple):
    """A fit to all the rows, their held-out errors, and the factor by which those are too small."""

    machine: KernelRidge
    errors: Floats
    flattery: float


class Training:
    """One automatic fit.

    Attributes
    ----------
    trials : the splits whose test rows had no part in their own predictions.
    held : the rows that have held-out values.
    is_complete : whether there was time for everything.
    """

    def __init__(self, examples: Examples, candidates: Sequence[Candidate], stages: Stages) -> None:
        self._examples, self._stages, n = examples, stages, len(examples)
        self._contenders = [
            _Contender(each, replace(examples, y=each.targets(examples.y)), np.zeros(examples.y.shape))
            for each in candidates
        ]
        self._splits = examples.plan.splits(FOLDS if n < _MANY_ROWS else 2 * FOLDS)
        columns = np.transpose(_EFFORTS)
        self._effort = _Effort(*(np.interp(n, columns[0], column) for column in columns))
        self.trials: list[Split] = []
        self.held, self.is_complete = np.zeros(0, np.intp), True

    def run(self) -> None:
        budget, is_small = Budget.current(), len(self._examples) <= FACTORED_ROWS
        tested = np.cumsum([len(test) for _, test in reversed(self._splits)])
        count = 1 + int(np.searchsorted(tested[:-1], _TRIAL_ROWS))
        learning, trying = np.array([0.4, 0.1] if is_small else [0.2, 0.35]) / count  # shares of the bar
        for number, split in enumerate(self._splits[: -count - 1 : -1]):  # the last has the most rows, in time
            with budget.share(0.4 / (count - number)).active():
                self._learn(split[0], learning)
            self._stages.begin("hold out", trying)
            with budget.share(0.6).active():
                self._try(split)
            if not self.is_complete:
                break
        try:
            with budget.share(0.8).active():
                (self._learn_from_all if is_small and self.is_complete else self._take_in_tests)()
        except OutOfTime:
            self.is_complete = False
        self._prune(_LEAST_SHARE)

    @property
    def members(self) -> list[Member]:
        return [Member(c.candidate.name, c.machine, len(c.rows), c.candidate.shift) for c in self._contenders]

    def blend(self, rows: Indices | None = None) -> Blend:
        """The one that suits these of the held-out rows, or all."""
        examples, rows = self._examples, self.held if rows is None else rows
        kind = MeanBlend if examples.plan.labels is None else SoftmaxBlend
        return kind.fitted(*self._values(rows), examples.y[rows], examples.weights[rows], examples.y)

    def answers(self, blend: Blend, rows: Indices) -> Floats:
        """A blend's, on some of the held-out rows."""
        return blend(*self._values(rows))

    def honest_answers(self) -> Floats:
        """Those for the trials' test rows, in turn, each by a blend of other held-out rows if there are any."""
        tests = parts = [test for _, test in self.trials]
        if len(tests[0]) == len(self.held):
            parts = [tests[0][half] for _, half in self._examples.plan.take(tests[0]).partition(2)]
        answers = []
        for part in parts:
            others = np.setdiff1d(self.held, part)
            answers.append(self.answers(self.blend(others if len(others) else None), part))
        rows, wanted = np.concatenate(parts), np.concatenate(tests)
        return np.vstack(answers)[np.argsort(rows)][np.searchsorted(np.sort(rows), wanted)]

    def _values(self, rows: Indices) -> tuple[list[Floats], list[float | None]]:
        return [each.values[rows] for each in self._contenders], [each.candidate.shift for each in self._contenders]

    def _learn(self, rows: Indices | None, shown: float) -> None:
        """Learn every kernel, side by side: afresh on some rows, or further on all. It has this share of the bar."""
        effort, seed = self._effort, self._examples.plan.seed
        usual = effort.steps * (_FURTHER_STEPS if rows is None else 1.0)
        steps = [max(1, round(usual * each.candidate.effort)) for each in self._contenders]
        tick = self._stages.begin("learn kernels", shown, sum(steps))

        def run(number: int) -> bool:
            each = self._contenders[number]
            if rows is None:
                return learn(each.descent, each.examples, steps[number], tick, _FURTHER_PACE)
            each.descent = Descent(
                each.candidate.kernel,
                seed + number,
                shrinkage=effort.shrinkage,
                sample_rows=round(effort.sample_rows),
                is_local=each.candidate.is_local,
            )
            return learn(each.descent, each.examples.take(rows), steps[number], tick)

        with blas_threads(1):
            self.is_complete &= all(Budget.current().map(run, range(len(steps))))

    def _try(self, split: Split) -> None:
        """Fit a trial's machines, on ever more of its rows. The first size is always finished."""
        (train, test), budget = split, Budget.current()
        self.trials.append(split)
        self.held = np.union1d(self.held, test)
        sizes = _sizes(min(len(train), EXACT_ROWS), budget.deadline.is_set)
        try:
            for size in sizes:
                with (budget if size > sizes[0] else budget.without_deadline()).active():
                    self._fit_each(train[:size], test)
                if not self.is_complete:  # in too little time, one member on many rows beats several on few
                    self._prune(1.0)
                elif size == _SCREENED_ROWS < sizes[-1]:
                    self._prune(_LEAST_COSTLY_SHARE)
            if len(train) > EXACT_ROWS:
                self._fit_each(train, test, affordable_centers())
        except OutOfTime:
            self.is_complete = False

    def _fit_each(self, rows: Indices, test: Indices, centers: int | None = None) -> None:
        """A machine on centres has seen more rows, but is coarser. It is kept only if it predicts better."""
        for each in self._contenders:
            machine = each.ridge.fit(each.examples.take(rows), None, centers)
            values = each.predictions(machine, test)
            if centers is None or each.error(values, test) < each.error(each.values[test], test):
                each.machine, each.rows, each.values[test] = machine, rows, values

    def _learn_from_all(self) -> None:
        """Learn further from every row, and find a held-out value for each."""
        with Budget.current().share(0.3).active():
            self._learn(None, 0.15)
        tick, refits = self._stages.begin("fit", 0.25, len(self._contenders)), []
        for each in self._contenders:
            refits.append(self._refit(each))
            tick()
        # One member's flattery is measured too roughly to set it against the others', so half is common to all.
        usual = math.exp(np.mean(np.log([refit.flattery for refit in refits])))
        for each, (machine, errors, flattery) in zip(self._contenders, refits, strict=True):
            values = each.examples.y - math.sqrt(usual * flattery) * errors
            values[self.held] = each.values[self.held]
            each.machine, each.rows, each.values = machine, np.arange(len(values)), values
        self.held = np.sort(np.concatenate([test for _, test in self._splits]))

    def _refit(self, each: _Contender) -> _Refit:
        ridge, examples, tested = each.ridge, each.examples, self.held
        values = np.zeros(examples.y.shape)
        if len(self.trials) == len(self._splits):
            return _Refit(ridge.fit(examples), values, 1.0)
        left_out = None if examples.plan.params else ridge.fit_and_leave_out(examples)
        for train, test in self.trials if left_out else self._splits:
            values[test] = each.predictions(ridge.fit(examples.take(train)), test)
        flattery = each.error(each.values[tested], tested) / (each.error(values[tested], tested) or math.inf)
        machine, errors = left_out or (ridge.fit(examples), examples.y - values)
        return _Refit(machine, errors, min(max(flattery, 1.0), _MOST_FLATTERY))

    def _take_in_tests(self) -> None:
        """Leave the kernels as they are. Machines that had all of a trial's rows take in its test rows too."""
        self._prune(_LEAST_COSTLY_SHARE)
        tick, everyone = self._stages.begin("fit", 0.35, len(self._contenders)), np.arange(len(self._examples))
        for each in self._contenders:
            if each.machine.has_centers:
                each.machine, each.rows = each.ridge.fit(each.examples, None, each.machine.n_centers), everyone
            elif len(each.rows) == len(self.trials[-1][0]):
                start = np.zeros(each.values.shape)
                start[each.rows] = each.machine.dual_coef_
                each.machine, each.rows = each.ridge.fit(each.examples, start), everyone
            tick()

    def _prune(self, least: float) -> None:
        shares = self.blend().shares
        is_kept = (shares >= least) | (np.arange(len(shares)) == shares.argmax())
        self._contenders = [each for each, kept in zip(self._contenders, is_kept, strict=True) if kept]


def _sizes(rows: int, is_timed: bool) -> list[int]:
    """The numbers of rows on which a trial's machines are fitted, in turn."""
    sizes = [_SCREENED_ROWS] * (rows > FACTORED_ROWS)
    if is_timed:
        sizes = [_FIRST_ROWS, _FIRST_ROWS * _GROWTH, *sizes, _SCREENED_ROWS * _GROWTH]
    return [*(size for size in sizes if 1.2 * size < rows), rows]
