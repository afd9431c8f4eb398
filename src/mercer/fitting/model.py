"""The one path of every fit: state the subproblems, solve them, and assemble their solutions."""

import contextlib
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mercer.compute.arrays import Floats, Indices
from mercer.compute.budget import Budget, OutOfTime
from mercer.compute.first_use import MAX_ROWS, compile_from_now_on
from mercer.fitting.assembly import Answer, FittedModel, assemble_exact, assemble_weights
from mercer.fitting.calibration import CalibrationFolds, calibrate
from mercer.fitting.centers import fit_on_centers
from mercer.fitting.coding import CERTAIN, OneAgainstOne, OneAgainstRest
from mercer.fitting.formulation import Formulation
from mercer.gram.base import Gram, UnmadeGram
from mercer.kernels import Expansion
from mercer.problems import Problem, Solution
from mercer.solvers import Settings, solve_many
from mercer.solvers.dual.direct import share_class_blocks
from mercer.solvers.dual.row_cache import COSTLY, share_rows
from mercer.solvers.routes import Start, has_dual
from mercer.solvers.settings import MAX_VARIABLES
from mercer.solvers.smooth.spectral import Eigenbases

_MOST_IN_BATCH = 12_000  # rows: few enough that the budget is checked several times a second
_BATCH_WORK = 4e9  # multiply-adds for a batch's kernel values, for the same reason
_BYTES_PER_KEPT_VALUE = 6  # in float32, with padding and room to grow
_BYTES_PER_VARIABLE = 24  # of a solution: c, h and its error

Solutions = dict[range, dict[Hashable, Solution]]  # by the numbers of their subproblems, and then by their fits' keys
Observer = Callable[[Indices, Problem, Solution], object]  # takes a batch's outputs, the batch and its solution


@dataclass(frozen=True, eq=False)
class LastFit:
    """An earlier model to start from. `rows` has its centres' row numbers if it was exact; negative ones are gone."""

    function: Expansion
    rows: Indices | None

    def start(self, form: Formulation, problem: Problem, outputs: Indices) -> Start:
        """An exact fit's coefficients, by row number. Those of a fit on centres say nothing of the rows' own."""
        coef = self.function.stored_coef
        if self.rows is None or coef.shape[1:] != form.coding.shape or not (is_there := self.rows >= 0).any():
            return None
        positions = np.full(max(problem.rows.max(), self.rows.max()) + 1, -1)
        positions[self.rows[is_there]] = np.flatnonzero(is_there)
        positions = positions[problem.rows]
        if coef.ndim == 1:
            start = coef[positions]
        elif problem.y.ndim == 2:
            start = coef[np.ix_(positions, outputs)]
        else:
            start = np.ravel(coef[positions, np.broadcast_to(problem.spread(outputs), positions.shape)])
        start[positions < 0] = 0.0
        return start if start.any() else None


@dataclass(eq=False)
class SharedWork:
    """What fits with one kernel on the same rows pass on to each other.

    Attributes
    ----------
    remembers : whether a fit leaves its solutions for the next to start from. Every row is then a variable, so that
        they line up whatever the weights are. Otherwise a fit is just what it would be alone.
    solutions : the latest ones.
    inherited : solutions under another kernel, from which to start if there are no others.
    """

    gram: Gram | None = None
    remembers: bool = False
    eigenbases: Eigenbases | None = None
    solutions: Solutions = field(default_factory=dict)
    inherited: Solutions = field(default_factory=dict)

    @property
    def memory(self) -> int:
        return (self.gram.memory if self.gram else 0) + (self.eigenbases.memory if self.eigenbases else 0)

    def starts(self, numbers: range, keys: Sequence[Hashable]) -> tuple[list[Start], bool]:
        """Each fit's own last solution or else any other's, and whether those were found under this kernel."""
        latest = self.solutions.pop(numbers, None)
        known = latest or self.inherited.pop(numbers, {})
        return [known.get(key, next(iter(known.values()), None)) for key in keys], bool(latest) or not known


def fit_model(form: Formulation, settings: Settings, last: LastFit | None = None) -> FittedModel:
    """Fit one formulation, within the active budget."""
    Budget.current().progress.problems = len(form.coding)
    if form.centers is not None:
        return fit_on_centers(form, settings, last.function if last else None)
    return fit_models({None: form}, settings, SharedWork(), last)[0]


def fit_models(
    forms: dict[Hashable, Formulation],
    settings: Settings,
    shared: SharedWork,
    last: LastFit | None = None,
    observe: Observer | None = None,
) -> list[FittedModel]:
    """Fit exact formulations that have the same rows, kernel and coding, such as the folds of one.

    Each has a key, by which it finds its own earlier solutions in `shared`. `observe` sees every solution.
    """
    first, budget = next(iter(forms.values())), Budget.current()
    coding, targets = first.coding, first.data.targets
    if len(targets) > MAX_ROWS:
        compile_from_now_on()
    used: Any = np.ones(len(targets), bool) if shared.remembers else sum(form.weights for form in forms.values()) > 0
    try:
        gram = shared.gram = shared.gram or first.gram(budget.memory)
    except OutOfTime:
        gram = UnmadeGram()
    largest, at_once = coding.largest(targets, used), 1
    memory, most_rows = budget.memory - gram.memory, min(_MOST_IN_BATCH, _BATCH_WORK / (1 + gram.cost * largest))
    if isinstance(coding, OneAgainstOne | OneAgainstRest) and len(coding) > 1 and gram.cost >= COSTLY:
        with contextlib.suppress(OutOfTime):
            memory -= _share_values(first, first.problem(gram, range(1), used), memory)
    settings = replace(settings, memory=memory)
    if gram.classes is not None:  # a batch then keeps its rows of K
        most_rows = min(most_rows, settings.shared(largest)[0].memory / (_BYTES_PER_KEPT_VALUE * largest))
    remembers = shared.remembers and (
        len(coding) == 1 or _BYTES_PER_VARIABLE * len(forms) * len(coding) * largest <= budget.memory / 2
    )
    batches = coding.batches(targets, used, max(1, int(most_rows)))
    if len(coding) > 1 and (shared.eigenbases is None or not first.is_least_squares):
        settings, at_once = settings.shared(largest)
        if len(batches) == len(coding) and largest <= MAX_VARIABLES:
            at_once = 1  # such problems are mostly Python, which threads would only slow down
    folds = [CalibrationFolds.of(form) if form.calibrates else None for form in forms.values()]
    sigmoids = [
        np.outer([CERTAIN, 0.0], np.ones(math.prod(coding.shape))) for form in forms.values() if form.calibrates
    ]
    known_h: list[Floats | None] = [None] * len(forms)

    def fit_batch(numbers: range) -> list[Answer]:
        outputs = coding.outputs(numbers)
        if len(numbers) > 1 and budget.deadline.has_passed(budget.deadline.grace):
            for each in sigmoids:
                each[:, outputs] = np.nan
            return [Answer.nothing(outputs, form.functions.shape[1]) for form in forms.values()]
        if gram.classes is not None:  # what a batch finds there must not depend on which thread takes it
            gram.classes.kept = None
        problems = [form.problem(gram, numbers, used) for form in forms.values()]
        starts, same_kernel = shared.starts(numbers, list(forms))
        if last is not None:
            starts = [last.start(first, problems[0], outputs)]
        solutions = solve_many(problems, starts, settings, shared.eigenbases, same_kernel)
        if remembers:
            shared.solutions[numbers] = dict(zip(forms, solutions, strict=True))
        for k, (form, problem, solution) in enumerate(zip(forms.values(), problems, solutions, strict=True)):
            if (dealt := folds[k]) is not None:
                weights = form.data.weights[problem.rows]
                sigmoids[k][:, outputs] = calibrate(problem, solution, dealt.on(problem.rows), weights, settings)
            if observe is not None:
                observe(outputs, problem, solution)
            if solution.h.shape == (len(targets), *coding.shape) and solution.is_measured:
                known_h[k] = solution.h
        budget.progress.finish(len(numbers), solutions[0].method)
        return [Answer.of(outputs, each.rows, each.starts, own) for each, own in zip(problems, solutions, strict=True)]

    def assemble(form: Formulation, answers: Sequence[Answer]) -> FittedModel:
        if form.keeps == "weights":
            return assemble_weights(form, answers, gram)
        return assemble_exact(form, answers, gram, settings.finish)

    found = budget.map(fit_batch, batches, at_once)
    return [
        replace(assemble(form, [own[k] for own in found]), h=known_h[k], sigmoids=sigmoids[k] if sigmoids else None)
        for k, form in enumerate(forms.values())
    ]


def _share_values(form: Formulation, first: Problem, memory: float) -> float:
    """Keep the kernel values that the problems of the classes have in common. Returns the bytes that they take."""
    if not has_dual(first):
        return 0.0
    if isinstance(form.coding, OneAgainstOne):
        return share_class_blocks(first.gram, form.data.targets, memory)
    return share_rows(first.gram, first.rows, len(form.coding), memory)
