"""Folds that have one kernel on the same points, and the three ways in which they share their work.

Quadratic programs are solved side by side. Least squares uses one eigendecomposition for every fold and every λ.
Any other problem starts from the nearest earlier solution.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from mercer.compute.arrays import Floats, Indices
from mercer.compute.host import memory_bytes, thread_count
from mercer.compute.threads import thread_map
from mercer.estimators.base import Output, Task, Training
from mercer.estimators.pairs import PairwiseClassifier
from mercer.gram import Gram
from mercer.losses import Squared
from mercer.paths.spectrum import Spectrum, spectrum_bytes
from mercer.paths.together import as_quadratic, solve_from_other_kernel, solve_together
from mercer.problems import DualQP, Solution
from mercer.selection.folds import Fold
from mercer.selection.study import Setting
from mercer.solvers import Monitor, Settings
from mercer.solvers.dual.block import MAX_VARIABLES

BATCH = 10  # folds that are held at once. With more, each starts from another fold, which is then the nearer start
_STATE_SHARE = 0.02  # of the machine's memory, for the solutions that one path keeps as starts
_STATE_BYTES = 24  # for each variable: c, h and its error
_ROWS_PER_FIT = 100  # an eigendecomposition of n rows pays for itself over about n/100 fits

Seeds = dict[tuple[Any, ...], list[Solution]]  # by task and folds


@dataclass(eq=False)
class Context:
    """What the teams of one path have in common.

    Attributes
    ----------
    changes : the path's settings.
    inherited, bequeathed : the first setting's solutions on the path before this one, and on this one.
    """

    changes: Sequence[Setting]
    n_folds: int
    monitor: Monitor
    inherited: Seeds = field(default_factory=dict)
    bequeathed: Seeds = field(default_factory=dict)


class Answer(NamedTuple):
    """One task on one fold. `solution` is there if it has a variable for each of `rows`."""

    output: Output
    rows: Indices | None = None
    solution: Solution | None = None


@dataclass(eq=False)
class Member:
    """One fold's model, on its way to being fitted."""

    fold: Fold
    model: Any
    training: Training
    answers: Sequence[Answer] = ()
    values: Floats | None = None  # f on the test rows, with a row for each output, if the fit found it


class _Start(NamedTuple):
    """One task's latest solutions."""

    change: Setting
    folds: tuple[Fold, ...]
    solutions: list[Solution]


class Team:
    """Keeps the Gram, the spectra and the latest solutions from one setting to the next.

    Attributes
    ----------
    source : the fold whose own rows these points are, or None if they are the whole of X.
    everyone : the training data with no row held out, whose tasks give the problems their variables.
    """

    def __init__(self, source: Fold | None, first: Member, context: Context) -> None:
        self.source, self.kernel, self._context = source, first.model.kernel_, context
        self.everyone = replace(first.training, weights=np.ones(len(first.training.weights)))
        self._gram: Gram | None = None
        self._spectra: dict[int, Spectrum] = {}
        self._starts: dict[int, _Start] = {}
        self._last_models: dict[Fold, Any] = {}
        # A problem that is not convex may have other stationary points, so it starts where a plain fit does.
        loss, rows = getattr(first.model, "loss_", None), first.training.weights.nonzero()[0]
        self.is_convex = (loss is None or loss.convex) and self.gram(first).looks_definite(rows, centered=True)

    @property
    def memory(self) -> int:
        return (self._gram.memory if self._gram else 0) + sum(each.memory for each in self._spectra.values())

    def free_memory(self) -> None:
        self._gram, self._spectra = None, {}

    def gram(self, member: Member) -> Gram:
        if self._gram is None:
            self._gram = member.model._gram(member.training)
        return self._gram

    def spectrum(self, member: Member, number: int, task: Task) -> Spectrum | None:
        """That of a least-squares task, or None if there is no room for it."""
        if number not in self._spectra or not self._spectra[number].covers(task.rows, task.weights):
            room = member.model._budget() - self.gram(member).memory
            self._spectra.pop(number, None)
            if self.memory + spectrum_bytes(task.weights) > member.model._budget():
                self._spectra.clear()
            if spectrum_bytes(task.weights) > room:
                return None
            assert task.functions is not None
            spectrum = self._spectra[number] = Spectrum(self.gram(member), task.rows, task.weights, task.functions)
            return spectrum
        return self._spectra[number]

    def settings(self, members: Sequence[Member]) -> Settings:
        model, monitor = members[0].model, self._context.monitor
        if model.max_time is not None:
            monitor = _Allowance(model.max_time * len(members), monitor)
        n_tasks, largest = model._count_tasks(self.everyone), model._largest_task(self.everyone)
        return replace(model._settings(monitor, self.gram(members[0]), n_tasks, largest), finish=False)

    def task(self, member: Member, number: int, frame: Task | None = None) -> Task:
        """The member's task, with a variable for each of the team's rows."""
        frame, training = frame or member.model._task(self.everyone, number), member.training
        functions = None if frame.functions is None else training.functions_at(frame.rows)
        return frame._replace(weights=training.weights[frame.rows], functions=functions)

    def fit(self, members: Sequence[Member], change: Setting) -> None:
        model, settings = members[0].model, self.settings(members)
        n_tasks, largest = model._count_tasks(self.everyone), model._largest_task(self.everyone)
        remembers = _STATE_BYTES * len(members) * n_tasks * largest <= _STATE_SHARE * memory_bytes() or n_tasks == 1
        is_serial = largest <= MAX_VARIABLES or is_least_squares(model)
        at_once = 1 if is_serial else max(1, int(model._budget() // max(settings.budget, 1)))
        for member in members if self.is_convex else ():
            if (last := self._last_models.get(member.fold, next(iter(self._last_models.values()), None))) is not None:
                vars(member.model).update(warm_start=True, function_=last.function_, support_=last.support_)

        def answer(number: int) -> list[Answer]:
            settings.monitor.out_of_time()
            answers = self._answer(members, change, number, settings, remembers)
            # What is not remembered is not kept until the other tasks are done, either.
            return answers if remembers else [Answer(answer.output) for answer in answers]

        answers = thread_map(answer, range(n_tasks), thread_count(model.n_jobs), at_once)
        for member, own in zip(members, zip(*answers, strict=True), strict=True):
            member.model._keep(member.training, [answer.output for answer in own])
            member.answers, gram = own, self.gram(member)
            # The solver has f on its own variables. Other rows are left to the model, unless K is stored.
            is_known = all(answer.rows is not None and len(answer.rows) == gram.size for answer in own)
            if self.source is None and (is_known or gram.memory):
                member.values = self.values(member, member.fold.test)
        self._last_models = {member.fold: member.model for member in members}

    def values(self, member: Member, rows: Indices) -> Floats:
        """A fitted member's f on some rows, with a row for each output."""
        gram, functions = self.gram(member), member.training.functions_at(rows)
        return np.vstack([values_at(gram, answer, rows, functions).T for answer in member.answers])

    def _answer(
        self, members: Sequence[Member], change: Setting, number: int, settings: Settings, remembers: bool
    ) -> list[Answer]:
        gram, model, answers = self.gram(members[0]), members[0].model, {}
        frame = model._task(self.everyone, number)
        tasks = {member: self.task(member, number, frame) for member in members if self.is_convex}
        tasks = {member: task for member, task in tasks.items() if is_posed(model, task)}
        solutions: Sequence[Solution | None] = [None] * len(tasks)
        problems = [member.model._problem(gram, task) for member, task in tasks.items() if not np.ndim(_price(model))]
        if problems and is_least_squares(model):
            solutions = self._least_squares(list(tasks), list(tasks.values()), problems, number, settings)
        elif problems and (programs := as_quadratic(problems)):
            folds = tuple(member.fold for member in tasks)
            solutions = self._side_by_side(programs, change, folds, number, settings, thread_count(model.n_jobs))
            if remembers:
                self._starts[number] = _Start(change, folds, solutions)
            if remembers and change is self._context.changes[0] and self._context.n_folds <= BATCH:
                self._context.bequeathed[number, *folds] = solutions
        for (member, task), problem, solution in zip(tasks.items(), problems, solutions, strict=False):
            if solution is not None:
                # The status stays the solver's: restating a float32 answer can tip it just over the tolerance.
                solution = replace(member.model._in_c_form(problem, task, solution), certificate=solution.certificate)
                answers[member] = Answer(member.model._output(task, solution), task.rows, solution)
        return [
            answers.get(member) or Answer(member.model._solve(gram, member.training, number, settings))
            for member in members
        ]

    def _side_by_side(
        self,
        problems: list[DualQP],
        change: Setting,
        folds: tuple[Fold, ...],
        number: int,
        settings: Settings,
        threads: int,
    ) -> list[Solution]:
        last, seeds = self._starts.pop(number, None), self._context.inherited.pop((number, *folds), None)
        earlier: list[Solution] | Solution | None = None
        if last is not None:
            earlier = last.solutions if last.folds == folds else last.solutions[0] if last.change is change else None
        elif seeds is not None and len(seeds[0].coef) == len(problems[0]):
            return solve_from_other_kernel(problems, seeds, settings, threads)
        return solve_together(problems, earlier, settings, threads)

    def _least_squares(
        self, members: list[Member], tasks: list[Task], problems: list[Any], number: int, settings: Settings
    ) -> list[Solution | None]:
        union = tasks[0]._replace(weights=np.max([task.weights for task in tasks], axis=0))
        fits = len(self._context.changes) * (self._context.n_folds if len(members) > 1 else 1)
        are_alike = all(((task.weights == union.weights) | (task.weights == 0)).all() for task in tasks)
        pays = number in self._spectra or np.count_nonzero(union.weights) < _ROWS_PER_FIT * fits > _ROWS_PER_FIT
        is_penalised = math.isfinite(_price(members[0].model))
        if not (are_alike and pays and is_penalised) or not (spectrum := self.spectrum(members[0], number, union)):
            return [None] * len(problems)
        solutions = [spectrum.solve(problem, settings.tol) for problem in problems]
        # Rounding, or a null space that a fold does not pin down, can spoil the closed form.
        return [solution if solution.certificate.converged else None for solution in solutions]


def values_at(gram: Gram, answer: Answer, rows: Indices, functions: Floats) -> Floats:
    """f on some of the Gram's rows, where the null space has these values."""
    output = answer.output
    h = np.full((gram.size, *output.coef.shape[1:]), math.nan)
    if answer.solution is not None:
        h[answer.rows] = answer.solution.h
    others = rows[np.isnan(h[rows]).reshape(len(rows), -1).any(axis=1)]
    if len(others):
        h[others] = 0.0
        if len(output.rows):
            columns = output.coef.reshape(len(output.rows), -1).T
            h[others] = gram.matmat(others, output.rows, columns, float32=False)[0].T.reshape(-1, *h.shape[1:])
    return np.asarray(h[rows] + functions @ output.levels)


def is_posed(model: Any, task: Task) -> bool:
    """Whether there is a problem to solve: a pair of classes needs some weight on each side."""
    if not isinstance(model, PairwiseClassifier) or task.targets.ndim > 1:
        return True
    targets = task.targets[task.weights > 0]
    return bool(abs(targets.sum()) < len(targets))


def is_least_squares(model: Any) -> bool:
    return type(getattr(model, "loss_", None)) is Squared


def _price(model: Any) -> Any:
    """A general estimator's C. `KernelRidge` may have one for each output."""
    return getattr(model, "_price", 1.0)


class _Allowance(Monitor):
    """The estimator's own `max_time`, within the search's watch."""

    def __init__(self, seconds: float, outer: Monitor) -> None:
        super().__init__(seconds)
        self._outer = outer

    def out_of_time(self) -> bool:
        return self._outer.out_of_time() or super().out_of_time()
