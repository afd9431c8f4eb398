"""Fitting one setting on many folds, with the kernel values and the solutions of the settings before it.

Where nothing transforms X, a fold's model is fitted in place: on all the rows, with no weight outside the fold.
A weight of 0 equals no row, so `gamma="scale"`, balanced weights, n and ν's totals are all the fold's own.
Folds whose kernels then come out equal form a team, which shares one Gram.
"""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import _num_samples

from mercer.compute.arrays import Floats, Indices
from mercer.compute.host import memory_bytes, thread_count
from mercer.compute.threads import thread_map
from mercer.estimators.base import KernelMachine, Output, Task, Training
from mercer.estimators.inputs import check_weights
from mercer.estimators.pairs import PairwiseClassifier
from mercer.gram import Gram
from mercer.paths.together import solve_together
from mercer.problems import Solution
from mercer.selection.folds import Fold, Sample
from mercer.selection.study import Setting
from mercer.solvers import Monitor, Settings, small

BATCH = 10  # folds that are held at once. With more, each starts from another fold, which is then the nearer start
_LEAST_SHARE = 1 / 3  # of the rows, in a fold's training set, under which carrying the others costs more than it saves
_STATE_SHARE = 0.02  # of the machine's memory, for the solutions that one path keeps as starts
_STATE_BYTES = 24  # for each variable: c, h and its error


@dataclass(eq=False)
class Member:
    """One fold's model, on its way to being fitted."""

    fold: Fold
    model: Any
    training: Training
    values: Floats | None = None  # f on the test rows, with a row for each output, if the fit found it
    verdict: float | None = None  # the score, where a criterion gives it without a scorer


class Answer(NamedTuple):
    """One task on one fold, and f on the fold's test rows."""

    output: Output
    values: Floats | None


def can_share(model: Any, folds: Sequence[Fold]) -> bool:
    """Whether the model's answer is the same from any start, and its fit is made of the usual steps."""
    samples = [fold.whole or fold.for_fitting(model) for fold in folds if fold.error is None]
    return (
        isinstance(model, KernelMachine)
        and type(model).fit.__module__.startswith("mercer.")
        and getattr(model, "n_centers", None) is None
        and getattr(model, "max_iter", -1) == -1
        and all(set(sample.params) <= {"sample_weight"} for sample in samples)
    )


class SharedFits:
    """Fits the settings of one path, in turn.

    Attributes
    ----------
    in_place : whether the models' row numbers are those of the whole of X.
    """

    def __init__(self, model: Any, folds: Sequence[Fold], monitor: Monitor) -> None:
        self._model, self._folds, self._monitor = model, folds, monitor
        self._teams: list[Team] = []
        whole, sizes = folds[0].whole, [len(fold.train) for fold in folds]
        self.in_place = whole is not None and bool(np.mean(sizes) >= _LEAST_SHARE * _num_samples(whole.X))

    def fit(self, change: Setting, folds: Sequence[Fold]) -> list[Member | Exception]:
        """The fitted model, or what went wrong, for each of at most `BATCH` folds."""
        outcomes: dict[Fold, Member | Exception] = {}
        lineups: dict[Team, list[Member]] = {}
        for fold in folds:
            try:
                outcomes[fold] = member = self.prepare(change, fold)
                lineups.setdefault(self.team_of(member), []).append(member)
            except Exception as error:
                outcomes[fold] = error
        for team, members in lineups.items():
            outcomes.update(_attempt(team, members, change))
            if sum(other.memory for other in self._teams) > members[0].model._budget():
                team.forget_gram()
        if len(self._folds) > BATCH:
            self._teams = self._teams[:1]
        return [outcomes[fold] for fold in folds]

    def prepare(self, change: Setting, fold: Fold) -> Member:
        model = copy.copy(self._model)
        if unknown := [name for name in change if name not in vars(model)]:
            raise ValueError(f"Invalid parameter {unknown[0]!r} for estimator {model}.")
        vars(model).update(change)
        X, y, params = self._sample(fold)
        weights = params.get("sample_weight")
        if self.in_place:
            n = _num_samples(X)
            weights = check_weights(weights, n) * np.bincount(fold.train, minlength=n)
        return Member(fold, model, model._prepare(X, y, weights))

    def team_of(self, member: Member) -> "Team":
        source = None if self.in_place else member.fold
        for team in self._teams:
            if team.source is source and team.kernel == member.model.kernel_:
                member.training = replace(member.training, X=team.everyone.X)  # lets go of a converted copy
                return team
        self._teams.append(Team(source, member, self._monitor))
        return self._teams[-1]

    def _sample(self, fold: Fold) -> Sample:
        return fold.whole if self.in_place and fold.whole else fold.for_fitting(self._model)


def _attempt(team: "Team", members: list[Member], change: Setting) -> Iterator[tuple[Fold, Exception]]:
    """Fit a team's members. If that fails, each tries alone, so that only those at fault are lost."""
    try:
        team.fit(members, change)
    except Exception as error:
        if len(members) == 1:
            yield members[0].fold, error
        else:
            for member in members:
                yield from _attempt(team, [member], change)


class _Start(NamedTuple):
    """One task's latest solutions."""

    change: Setting
    folds: list[Fold]
    solutions: list[Solution]


class Team:
    """Folds with one kernel on the same points.

    Attributes
    ----------
    source : the fold whose own rows these points are, or None if they are the whole of X.
    everyone : the training data with no row held out, whose tasks give the problems their variables.
    """

    def __init__(self, source: Fold | None, first: Member, monitor: Monitor) -> None:
        self.source, self.kernel, self._monitor = source, first.model.kernel_, monitor
        self.everyone = replace(first.training, weights=np.ones(len(first.training.weights)))
        self._gram: Gram | None = None
        self._starts: dict[int, _Start] = {}
        # A problem that is not convex may have other stationary points, so it starts where a plain fit does.
        self._is_convex = self.gram(first).looks_definite(first.training.weights.nonzero()[0], centered=True)

    @property
    def memory(self) -> int:
        return self._gram.memory if self._gram else 0

    def gram(self, member: Member) -> Gram:
        if self._gram is None:
            self._gram = member.model._gram(member.training)
        return self._gram

    def forget_gram(self) -> None:
        self._gram = None

    def settings(self, members: Sequence[Member]) -> Settings:
        model, monitor = members[0].model, self._monitor
        if getattr(model, "max_time", None) is not None:
            monitor = _Allowance(model.max_time * len(members), monitor)
        n_tasks, largest = model._count_tasks(self.everyone), model._largest_task(self.everyone)
        return replace(model._settings(monitor, self.gram(members[0]), n_tasks, largest), finish=False)

    def fit(self, members: Sequence[Member], change: Setting) -> None:
        model, settings = members[0].model, self.settings(members)
        n_tasks, largest = model._count_tasks(self.everyone), model._largest_task(self.everyone)
        remembers = _STATE_BYTES * len(members) * n_tasks * largest <= _STATE_SHARE * memory_bytes() or n_tasks == 1
        at_once = 1 if largest <= small.MAX_VARIABLES else max(1, int(model._budget() // max(settings.budget, 1)))

        def answer(number: int) -> list[Answer]:
            settings.monitor.out_of_time()
            return self._answer(members, change, number, settings, remembers)

        answers = thread_map(answer, range(n_tasks), thread_count(model.n_jobs), at_once)
        for member, own in zip(members, zip(*answers, strict=True), strict=True):
            member.model._keep(member.training, [answer.output for answer in own])
            if all(answer.values is not None for answer in own):
                member.values = np.array([answer.values for answer in own])

    def _answer(
        self, members: Sequence[Member], change: Setting, number: int, settings: Settings, remembers: bool
    ) -> list[Answer]:
        gram, model = self.gram(members[0]), members[0].model
        frame = model._task(self.everyone, number)
        tasks = {member: frame._replace(weights=member.training.weights[frame.rows]) for member in members}
        tasks = {member: task for member, task in tasks.items() if self._is_convex and is_posed(model, task)}
        problems = [member.model._problem(gram, task) for member, task in tasks.items()]
        answers = {}
        if problems:
            folds, last = [member.fold for member in tasks], self._starts.pop(number, None)
            earlier = last and (last.solutions if last.folds == folds else None)
            if last and last.change is change:
                earlier = last.solutions[0]  # type: ignore[assignment]
            solutions = solve_together(problems, earlier, settings, thread_count(model.n_jobs))
            if remembers:
                self._starts[number] = _Start(change, folds, solutions)
            for (member, task), problem, solution in zip(tasks.items(), problems, solutions, strict=True):
                # The status stays the solver's: restating a float32 answer can tip it just over the tolerance.
                solution = replace(member.model._in_c_form(problem, task, solution), certificate=solution.certificate)
                answers[member] = Answer(Output.of(task, solution), self._held_out(member, task.rows, solution))
        return [
            answers.get(member) or Answer(member.model._solve(gram, member.training, number, settings), None)
            for member in members
        ]

    def _held_out(self, member: Member, rows: Indices, solution: Solution) -> Floats | None:
        """The solver has f on its own variables. Other rows are left to the model, unless K is stored."""
        gram = self.gram(member)
        if self.source is not None or (len(rows) < gram.size and not gram.memory):
            return None
        return values_on(gram, rows, solution, member.fold.test)


def values_on(gram: Gram, rows: Indices, solution: Solution, wanted: Indices) -> Floats:
    """f on some of the Gram's rows, for a solution whose variables are `rows`."""
    h = np.full(gram.size, math.nan)
    h[rows] = solution.h
    others, support = wanted[np.isnan(h[wanted])], solution.coef.nonzero()[0]
    if len(others):
        h[others] = gram.matvec(others, rows[support], solution.coef[support]) if len(support) else 0.0
    return h[wanted] + solution.intercept


def is_posed(model: Any, task: Task) -> bool:
    """Whether there is a problem to solve: a pair of classes needs some weight on each side."""
    targets = task.targets[task.weights > 0]
    return not isinstance(model, PairwiseClassifier) or abs(targets.sum()) < len(targets)


class _Allowance(Monitor):
    """The estimator's own `max_time`, within the search's watch."""

    def __init__(self, seconds: float, outer: Monitor) -> None:
        super().__init__(seconds)
        self._outer = outer

    def out_of_time(self) -> bool:
        return self._outer.out_of_time() or super().out_of_time()
