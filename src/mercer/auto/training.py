"""The course of an automatic fit: learn the kernels, find held-out values, blend them, and fit all the rows.

A kernel has hundreds of parameters, so even leave-one-out values flatter it on the rows that it was learned from. The
*trial* folds therefore learn the kernels without their test rows. On a small table, learning then goes on with all the
rows. How much that lowers the trials' errors measures the flattery, and the other rows' errors are enlarged by as much.
"""

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mercer.auto.blends import Blend, MeanBlend, SoftmaxBlend
from mercer.auto.candidates import Candidate, O
from mercer.auto.examples import Examples
from mercer.auto.machines import FACTORED_ROWS, Member, Ridge
from mercer.compute.arrays import Floats, Indices
from mercer.compute.budget import Budget, Deadline, OutOfTime, blas_threads
from mercer.data.folds import FOLDS, Split
from mercer.estimators import KernelRidge
from mercer.learning.criteria import Targets
from mercer.learning.descent import Descent
from mercer.learning.learn import standardised

EXACT_ROWS = 30_000  # an exact fit to so many takes about half a minute on two cores
CENTERS = 5000

_TRIAL_ROWS = 300  # are tested, at least, if the table has them
_MANY_ROWS = 15_000  # from here on, a tenth of the rows is enough for a trial
_STEPS = (
    (30, 10),
    (600, O.get("st", 60)),
    (3000, O.get("st", 60)),
    (20_000, O.get("big", 200)),
)  # for so many rows; more would learn the noise of a small table
_FURTHER_STEPS, _FURTHER_PACE = 1 / 3, 0.5  # with all the rows, as shares of a trial's
_SCREENED_ROWS = 4000  # of a large table: the fits to so many show which members are worth their cost
_LEAST_SHARE, _LEAST_COSTLY_SHARE = 0.01, 0.15  # of a member in the blend
_FIRST_ROWS, _GROWTH = 400, 3  # under a time limit, the fits grow from this size by this factor
_MOST_FLATTERY = 1.5


@contextlib.contextmanager
def share_of_time(share: float) -> Iterator[Budget]:
    """The work in the block may take this share of the time that is left."""
    budget = Budget.current()
    deadline = Deadline(share * (budget.deadline.end - time.time()), budget.deadline, grace=0.05)
    with replace(budget, deadline=deadline).active() as part:
        yield part


def learn(descent: Descent, examples: Examples, steps: int, tick: Any = bool, pace: float = 1.0) -> bool:
    """Run a descent on these rows, and return whether it had time. Rows that allow no folds teach it nothing."""
    plan, weights = replace(examples.plan, labels=None, classes=None), examples.weights
    if len(examples) < 3 or (plan.params and not plan.can_split):
        steps, plan = 0, replace(plan, groups=None, time=None)
    return descent.run(examples.X, Targets.of(standardised(examples.y, weights), weights, plan), steps, tick, pace)


@dataclass(eq=False)
class _Contender:
    """A candidate on its way: its rows with its own targets, its latest machine, and its held-out values."""

    candidate: Candidate
    examples: Examples
    descent: Descent = field(init=False)
    machine: KernelRidge = field(init=False)
    rows: Indices = field(init=False)  # that the machine was fitted on

    def __post_init__(self) -> None:
        self.values = np.zeros(self.examples.y.shape)

    @property
    def ridge(self) -> Ridge:
        return Ridge(self.descent.kernel, self.descent.ridge)

    def predictions(self, machine: KernelRidge, rows: Indices) -> Floats:
        with Budget.current().without_deadline().active():
            return machine.function_.evaluate(self.examples.X[rows])

    def error(self, values: Floats, rows: Indices) -> float:
        return float(self.examples.weights[rows] @ ((self.examples.y[rows] - values) ** 2).sum(axis=1))


class Training:
    """One automatic fit. `progress` has `stage(name, share)`, which returns the function that counts a step of it.

    Attributes
    ----------
    trials : the splits whose test rows had no part in their own predictions.
    held : the rows that have held-out values.
    is_complete : whether there was time for everything.
    """

    def __init__(self, examples: Examples, candidates: Sequence[Candidate], progress: Any) -> None:
        self._examples, self._progress, n = examples, progress, len(examples)
        self._contenders = [_Contender(each, replace(examples, y=each.targets(examples.y))) for each in candidates]
        self._splits = examples.plan.splits(FOLDS if n < _MANY_ROWS else 2 * FOLDS)
        self._steps = float(np.interp(n, *zip(*_STEPS, strict=True)))
        self.trials: list[Split] = []
        self.held, self.is_complete = np.zeros(0, np.intp), True

    def run(self) -> None:
        tested = np.cumsum([len(test) for _, test in reversed(self._splits)])
        trials = self._splits[-1 - int(np.searchsorted(tested[:-1], _TRIAL_ROWS)) :]
        for number, split in reversed(list(enumerate(trials))):
            if self.trials and not self.is_complete:
                break
            self._learn(split[0], 1.0, 0.4 / (number + 1), 0.5 / len(trials))
            with share_of_time(0.6):
                self._try(split)
        self._progress.stage("fit", 0.3)
        try:
            with share_of_time(0.8):
                self._finish_small() if len(self._examples) <= FACTORED_ROWS else self._finish_large()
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
        """Those for the trials' test rows, in turn, each by a blend of the other held-out rows if there are any."""
        others = [np.setdiff1d(self.held, test) for _, test in self.trials]
        blends = [self.blend(rows if len(rows) else None) for rows in others]
        return np.vstack([self.answers(blend, test) for blend, (_, test) in zip(blends, self.trials, strict=True)])

    def _values(self, rows: Indices) -> tuple[list[Floats], list[float | None]]:
        return [each.values[rows] for each in self._contenders], [each.candidate.shift for each in self._contenders]

    def _learn(self, rows: Indices | None, effort: float, seconds: float, shown: float) -> None:
        """Learn every kernel: afresh on some rows, or further on all. The last two are shares of time and of the bar."""
        steps = [max(1, round(self._steps * effort * each.candidate.effort)) for each in self._contenders]
        tick = self._progress.stage("learn kernels", shown, sum(steps))

        def run(number: int) -> bool:
            each = self._contenders[number]
            if rows is None:
                return learn(each.descent, each.examples, steps[number], tick, _FURTHER_PACE)
            each.descent = Descent(
                each.candidate.kernel, self._examples.plan.seed + number + O.get('seed', 0), is_local=each.candidate.is_local, shrinkage=O.get('shr', 1.0)
            )
            return learn(each.descent, each.examples.take(rows), steps[number], tick)

        with share_of_time(seconds) as budget, blas_threads(1):
            self.is_complete &= all(budget.map(run, range(len(steps))))

    def _try(self, split: Split) -> None:
        """Fit a trial's machines, on ever more of its rows. The first size is always finished."""
        (train, test), budget = split, Budget.current()
        self._progress.stage("hold out", 0.0)
        self.trials.append(split)
        self.held = np.union1d(self.held, test)
        sizes = _sizes(min(len(train), EXACT_ROWS), budget.deadline.is_set)
        try:
            for size in sizes:
                with (budget if size > sizes[0] else budget.without_deadline()).active():
                    self._fit_each(train[:size], test)
                if size == _SCREENED_ROWS < sizes[-1]:
                    self._prune(_LEAST_COSTLY_SHARE)
            if len(train) > EXACT_ROWS:
                self._fit_each(train, test, CENTERS)
        except OutOfTime:
            self.is_complete = False

    def _fit_each(self, rows: Indices, test: Indices, centers: int | None = None) -> None:
        """A machine on centres has seen more rows, but is coarser. It is kept only if it predicts better."""
        for each in self._contenders:
            values = each.predictions(machine := each.ridge.fit(each.examples.take(rows), None, centers), test)
            if centers is None or each.error(values, test) < each.error(each.values[test], test):
                each.machine, each.rows, each.values[test] = machine, rows, values

    def _finish_small(self) -> None:
        everyone, tested = np.arange(len(self._examples)), self.held
        self._learn(None, _FURTHER_STEPS, 0.3, 0.0)
        others = self._splits[: len(self._splits) - len(self.trials)]
        held = np.concatenate([test for _, test in self._splits])
        found = [self._refit(each, others) for each in self._contenders]
        for each, (machine, values) in zip(self._contenders, found, strict=True):
            values[tested] = each.values[tested]
            each.machine, each.rows, each.values = machine, everyone, values
        self.held = np.sort(held)

    def _refit(self, each: _Contender, others: Sequence[Split]) -> tuple[KernelRidge, Floats]:
        """The fit to all the rows, and the values of those that the other splits test, without their flattery."""
        ridge, examples = each.ridge, each.examples
        if not others:
            return ridge.fit(examples), each.values.copy()
        values = np.zeros(examples.y.shape)
        found = None if examples.plan.params else ridge.fit_and_leave_out(examples)
        for train, test in self.trials if found else [*self.trials, *others]:
            values[test] = each.predictions(ridge.fit(examples.take(train)), test)
        honest, flattered = (each.error(known[self.held], self.held) for known in (each.values, values))
        each.beta = np.sqrt(honest / (flattered or 1.0))  # XX
        machine, errors = found or (ridge.fit(examples), examples.y - values)
        return machine, examples.y - errors * np.clip(np.sqrt(honest / (flattered or 1.0)), 1.0, _MOST_FLATTERY)

    def _finish_large(self) -> None:
        """The kernels have seen enough rows. Machines that had all of a trial's take in its test rows too."""
        self._prune(_LEAST_COSTLY_SHARE / 3)
        n = len(self._examples)
        for each in self._contenders if self.is_complete else ():
            if each.machine.has_centers:
                each.machine, each.rows = each.ridge.fit(each.examples, None, CENTERS), np.arange(n)
            elif len(each.rows) == len(self.trials[-1][0]):
                start = np.zeros(each.values.shape)
                start[each.rows] = each.machine.dual_coef_
                each.machine, each.rows = each.ridge.fit(each.examples, start), np.arange(n)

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
