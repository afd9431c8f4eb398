"""A fit on m centres: choose them from a sample, and solve on blocks of rows, wherever those are."""

import math
from functools import partial

import numpy as np

from mercer.compute.arrays import Array, Collection, Floats, Indices
from mercer.compute.budget import Budget, OutOfTime, TooLarge, memory_bytes
from mercer.data.collections import count, projections, take
from mercer.data.sampled import SampledData
from mercer.data.sources import Part
from mercer.fitting.assembly import Answer, FittedModel, assemble_on_centers
from mercer.fitting.coding import Coding
from mercer.fitting.formulation import CenterChoice, Formulation
from mercer.gram.base import UnmadeGram
from mercer.gram.low_rank import LowRank
from mercer.kernels import Expansion
from mercer.losses import DualTerms, Loss
from mercer.problems import Objective, Risk
from mercer.problems.nystroem.basis import Frame, NystroemBasis
from mercer.problems.nystroem.objective import Design, Room, RowBlock
from mercer.problems.nystroem.problem import NystroemProblem
from mercer.problems.problem import JointHinge, simplex
from mercer.solvers import Settings, solve
from mercer.solvers.routes import cut_short

_SAMPLE_ROWS = 4096  # at least, from which constants such as a null space's scaling are fixed
_CANDIDATES = {"uniform": 2, "pivoted": 4}  # rows in the sample, for each centre
_DEFAULT_ROOM = 2 << 30  # bytes. Fused kernel values are cheap enough that they need not take more unasked
_WORKER_SHARE = 0.25  # of a Dask worker's memory
_FACTOR_BYTES = 16  # for each pair of centres: the factors of their Gram and of the preconditioner


def sample_size(rule: object, centers: int) -> int:
    """The rows that a fit with these centres must have in hand."""
    return max(_SAMPLE_ROWS, centers * _CANDIDATES[rule] if isinstance(rule, str) else 0)


def fit_on_centers(form: Formulation, settings: Settings, last: Expansion | None) -> FittedModel:
    """Solve the restricted problems. `last` is an earlier function to start from, on any centres."""
    data, choice, coding, budget = form.data, form.centers, form.coding, Budget.current()
    assert isinstance(data, SampledData) and choice is not None
    centers, rows = _candidates(form, data, choice)
    numbers, answers = [range(number, number + 1) for number in range(len(coding))], []
    try:
        if isinstance(choice.rule, str):
            chosen = _draw(form, centers, rows, choice, data.seed)
            centers, rows = take(centers, chosen), rows[chosen]
        basis = NystroemBasis(form.kernel, centers, form.null_space, form.functions[form.weights > 0])
        centers, rows = basis.centers, rows[basis.chosen] if len(rows) else rows
        classes = None if data.classes is None else (data.classes, form.class_weights)
        loss = form.objective.loss if isinstance(form.objective, Risk) and classes is None else None
        blocks = data.blocks.map(_against, basis.frame, Room(_room(data, choice, basis)), classes, loss)
        start = None if last is None else _projected(last, form, basis)
        for number in numbers:
            outputs, objective = coding.outputs(number), coding.objective(form.objective, number.start)
            risk, select = _as_risk(objective), partial(_select, coding, number, isinstance(objective, JointHinge))
            centered = risk.loss.joint or isinstance(objective, JointHinge)
            problem = NystroemProblem(basis, blocks, select, risk.loss, risk.C, len(outputs), centered, choice.unit)
            solution = solve(problem, None if start is None else start[:, outputs], settings)
            answers.append(Answer.of(outputs, np.arange(len(basis.chosen)), None, solution))
            budget.progress.finish(1, solution.method)
            budget.check()
    except OutOfTime:
        if not answers:  # one centre, with no coefficient, shows what the points are like
            centers, rows = (take(centers, slice(1)), rows[:1]) if len(rows) else (centers, rows)
        for number in numbers[len(answers) :]:
            sample = form.problem(UnmadeGram(), number, form.weights > 0)
            answers.append(Answer.of(coding.outputs(number), sample.rows, None, cut_short(sample)))
    return assemble_on_centers(form, answers, centers, data.rows[rows])


def _candidates(form: Formulation, data: SampledData, choice: CenterChoice) -> tuple[Collection, Indices]:
    """The points that may be centres, and their places in the sample unless they were given."""
    if not isinstance(choice.rule, str):
        return choice.rule, np.zeros(0, np.intp)
    used = np.flatnonzero(data.drawn & (form.weights > 0))
    return take(data.X, used), used


def _draw(form: Formulation, X: Collection, rows: Indices, choice: CenterChoice, seed: int) -> Indices:
    """The centres' positions in X. Copies are merged and points sorted, so a weight equals copies in any order."""
    _, firsts, inverse = np.unique(projections(form.data.X, rows), return_index=True, return_inverse=True)
    weights, m = np.bincount(inverse, form.weights[rows]).astype(float), choice.count
    if (needed := _FACTOR_BYTES * min(m, len(firsts)) ** 2) > memory_bytes():
        raise TooLarge(
            f"n_centers={m} needs about {needed / 2**30:.0f} GB for its factors, which is more than this machine "
            f"has. Use at most {math.isqrt(memory_bytes() // (2 * _FACTOR_BYTES))}."
        )
    if choice.rule == "uniform" or len(firsts) <= m:
        return firsts[_uniform(weights, m, seed)]
    if form.kernel.null_space_degree >= 0 and not form.kernel.diag(take(X, firsts[:99])).any():
        raise ValueError(
            f"centers='pivoted' needs a kernel with a positive diagonal, unlike {form.kernel!r}. Use 'uniform'."
        )
    # Randomly pivoted Cholesky draws rows in proportion to what the earlier ones leave unexplained.
    pool = _uniform(np.ones(len(firsts)), max(2 * m, int(Budget.current().memory / (8 * m))), seed)
    gram = form.kernel.evaluator(take(X, firsts[pool]))
    gram.definite, gram.needs_null_space = form.kernel.definite, form.kernel.null_space_degree >= 0
    low_rank = LowRank(gram, np.arange(len(pool)), m, seed)
    low_rank.grow(m, weights[pool])
    return firsts[pool[np.sort(low_rank.pivots) if len(low_rank.pivots) else np.arange(1)]]


def _uniform(weights: Floats, count: int, seed: int) -> Indices:
    """Distinct rows, each drawn in proportion to its weight."""
    with np.errstate(over="ignore"):
        arrivals = np.random.default_rng(seed).exponential(size=len(weights)) / weights
    return np.sort(np.argsort(arrivals, kind="stable")[:count])


def _room(data: SampledData, choice: CenterChoice, basis: NystroemBasis) -> float:
    """The bytes for stored kernel values, in each process that holds rows."""
    room = Budget.current().memory
    if not choice.fills_memory:
        if basis.frame.gram.fused:
            room = 0 if data.is_mapped else min(room, _DEFAULT_ROOM)
        room = min(room, _WORKER_SHARE * (getattr(data.blocks, "memory", 0) or math.inf))
    return float(room - _FACTOR_BYTES * sum(island.size**2 for island in basis.islands))


def _against(part: Part, frame: Frame, room: Room, classes: tuple[Array, Floats] | None, loss: Loss | None) -> RowBlock:
    """A block, checked and set against the centres. A classifier's has class numbers, and their weights too."""
    frame.kernel.check_domain(part.read(slice(None)))
    design = Design(frame, part.read, len(part.y), room)
    if classes is None:
        targets = np.asarray(part.y, np.float64)
        if loss is not None:
            loss.check_targets(targets)
        return RowBlock(design, part.first, targets, part.weights)
    numbers = np.searchsorted(classes[0], part.y.ravel())
    return RowBlock(design, part.first, numbers, part.weights * classes[1][numbers])


def _select(
    coding: Coding, number: range, wrong_only: bool, targets: Array, weights: Floats
) -> tuple[Indices, Floats, Floats]:
    """A block's share of one subproblem. With `wrong_only`, a row costs nothing in its own class's column."""
    rows, y, _ = coding.encode(number, targets, weights > 0)
    y, w = y if y.ndim == 2 else y[:, None], weights[rows, None]
    return (rows, simplex(y), w * (y == 0)) if wrong_only else (rows, y, w)


class _Excess(Loss):
    """L = (f - y)₊: what Lee, Lin and Wahba's machine pays for each wrong class."""

    convex = True

    def dual_terms(self, y: Floats) -> DualTerms:
        return DualTerms(y, -1.0, 0.0)


def _as_risk(objective: Objective) -> Risk:
    if isinstance(objective, JointHinge):
        return Risk(_Excess(), objective.C)
    assert isinstance(objective, Risk)
    return objective


def _projected(last: Expansion, form: Formulation, basis: NystroemBasis) -> Floats | None:
    """The coordinates of an earlier function, projected onto the basis, if it is of the same kind."""
    outputs = math.prod(form.coding.shape)
    if last.kernel != form.kernel or np.size(last.intercept) != outputs:
        return None
    if getattr(last.centers, "shape", ())[1:] != getattr(basis.centers, "shape", ())[1:]:
        return None
    start = basis.projection(last.penalised().evaluate(basis.centers).reshape(count(basis.centers), outputs))
    null_coef = np.vstack([np.reshape(last.intercept, (1, -1)), last.null_coef.reshape(-1, outputs)])
    if len(null_coef := null_coef[not form.null_space.has_constant :]) == basis.null_size:
        start[basis.size :] = np.linalg.solve(basis.mixing, null_coef)
    return start
