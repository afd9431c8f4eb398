"""Probabilities from decision values: Platt's sigmoid for each pair of classes, fitted to held-out scores.

Holding rows out moves a solution only through the support vectors and the rows near enough to the margin to take their
place. So the folds are solved on those rows alone, from the full solution. The other rows keep their fitted scores,
which are exactly their leave-one-out scores. With groups or dates that would flatter them, so every row is used.
"""

import math
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mercer.compute.arrays import Floats, Indices, Mask
from mercer.compute.budget import Budget
from mercer.compute.first_use import interpretable
from mercer.compute.jit import subroutine
from mercer.data.folds import FOLDS, deal_points
from mercer.fitting.formulation import Formulation
from mercer.problems import Problem, Solution
from mercer.solvers import Settings, solve_many

# Two parameters fitted to rows whose log loss totals L nats add about 1/L to it, relatively: here 0.5%.
_ENOUGH_NATS = 200.0
_RESERVES = 250  # least rows beside the support vectors; with 100, the log loss on 26 letters is 3% worse
_EXACT_ROWS = 100  # problems this small are solved to rounding error, so that weights equal copies
_TOLERANCE = 0.25  # of the margin; on nine tasks, a tighter one gave no better a log loss after calibration
_NO_SIGNAL = 1e-9  # relative differences in f that are rounding error
_TELLING_ROWS = 30  # from here on, held-out scores that show nothing mean that f knows nothing
_FLAT_SLOPE = 1e-3  # enough to keep the order of the scores


class CalibrationFolds(NamedTuple):
    """The fold that tests each row, or `FOLDS` if none does; and, with groups or dates, the rows that each fits."""

    numbers: Indices
    trains: Mask | None = None

    @classmethod
    def of(cls, form: Formulation) -> "CalibrationFolds":
        data, used = form.data, form.weights.nonzero()[0]
        if data.plan is None:
            return cls(deal_points(data.X, np.zeros(len(data), np.intp) if data.is_multilabel else data.targets, used))
        numbers, trains = np.full(len(data), FOLDS), np.ones((FOLDS, len(data)), bool)
        for fold, (train, test) in enumerate(reversed(data.plan.take(used).splits())):  # the latest period tells most
            numbers[used[test]], trains[fold, used] = fold, False
            trains[fold, used[train]] = True
        return cls(numbers, trains)

    def on(self, rows: Indices) -> "CalibrationFolds":
        return CalibrationFolds(self.numbers[rows], None if self.trains is None else self.trains[:, rows])

    def left_out(self, fold: int) -> Mask:
        return self.numbers == fold if self.trains is None else ~self.trains[fold]


def calibrate(
    problem: Problem, solution: Solution, folds: CalibrationFolds, weights: Floats, settings: Settings
) -> Floats:
    """The slope and the offset of each pair's sigmoid, as two rows; NaN if time ran out before there were any scores.

    `folds` and `weights` have an entry for each variable. A large problem takes only as many folds as can still improve
    its sigmoid.
    """
    sigmoids = np.full((2, problem.count), np.nan)
    if not solution.is_measured or Budget.current().out_of_time():
        return sigmoids
    problem, scores = problem.objective.at_fixed_c(problem, solution), problem.values(solution)
    starts = np.array([0, len(problem)]) if problem.starts is None else problem.starts
    near, margins = np.arange(len(problem)), problem.y * scores
    if folds.trains is None and problem.gram.classes is None:  # or the folds share the rows of K that the fit has kept
        parts = [slice(*ends) for ends in pairwise(starts.tolist())]
        near = np.concatenate([own.start + _near_margin(solution.coef[own], margins[own]) for own in parts])
    reduced, start, near_folds = problem.on(near), solution.on(near), folds.on(near)
    # Under a small C, all that tells the rows apart is far smaller than the margin.
    sizes = np.diff(starts)
    variances = problem.sums((solution.h - problem.spread(problem.sums(solution.h) / sizes)) ** 2) / sizes
    tol = max(_TOLERANCE * min(1.0, math.sqrt(variances.min())), 1e-6)
    settings = replace(settings, tol=tol, finish=False, polish=sizes.max() <= _EXACT_ROWS)
    # At first the hinge loss, or the number of support vectors, says how large the log loss on all the rows may be.
    slack, support = problem.sums(np.maximum(1 - margins, 0.0)), problem.sums(1.0 * (solution.coef != 0))
    nats, done = float(np.min(np.maximum(slack, support / 2))), 0
    while done < FOLDS and not nats * done / FOLDS > _ENOUGH_NATS:
        numbers = range(done, done := max(done + 1, math.ceil(FOLDS * _ENOUGH_NATS / max(nats, _ENOUGH_NATS))))
        held = {fold: mask for fold in numbers if start.coef[mask := near_folds.left_out(fold)].any()}
        refits = [_without(reduced, mask) for mask in held.values()]
        solutions = solve_many(refits, [start] * len(refits), settings) if refits else []
        if any(each.stop == "max_time" for each in solutions):
            break
        for fold, refit, each in zip(held, refits, solutions, strict=True):
            mask = near_folds.numbers == fold
            # Where a pair kept its rows, their class would have been gone, and would have lost everywhere.
            scores[near[mask]] = np.where(refit.weights > 0, -reduced.y, refit.values(each))[mask]
        sigmoids, losses = fit_sigmoids(scores, problem.y, weights, folds.numbers < done, starts)
        nats = losses.min() * FOLDS / done
    return sigmoids


def _near_margin(coef: Floats, margins: Floats) -> Indices:
    """The support vectors, and the rows that might take their place."""
    support = int(np.count_nonzero(coef))
    if (size := support + max(_RESERVES, support)) >= len(coef):
        return np.arange(len(coef))
    return np.sort(np.argpartition(np.where(coef != 0, -np.inf, margins), size)[:size])


def _without(problem: Problem, held: Mask) -> Problem:
    """The problem with these rows held out; but a pair that would lose a whole class keeps its rows."""
    left = [problem.sums(problem.weights * ~held * (problem.y == sign)) > 0 for sign in (1, -1)]
    return problem.without(held & problem.spread(left[0] & left[1]))


def fit_sigmoids(scores: Floats, signs: Floats, weights: Floats, known: Mask, starts: Indices) -> tuple[Floats, Floats]:
    """For each problem, the likeliest sigmoid for Platt's softened targets on the scores that are known.

    P(positive | f) is 1/(1 + exp(-slope·f - offset)). This returns the slopes and the offsets as two rows, and the
    total log losses. A sigmoid that would not rise has no loss, and is σ(f) or, given many rows, nearly flat.
    """
    count, owners = len(starts) - 1, np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    means = np.bincount(owners, weights, count) / np.maximum(np.bincount(owners, weights > 0, count), 1)
    rows = np.flatnonzero(known & (weights > 0))
    scores, is_positive, owners = scores[rows], signs[rows] > 0, owners[rows]
    weights = weights[rows] / np.minimum(1.0, means)[owners]  # shares are not counts of rows

    def sums(values: Floats) -> Floats:
        return np.asarray(np.bincount(owners, values, count), np.float64)

    positives, totals = sums(weights * is_positive), sums(weights)
    above, below, shares = (positives + 1) / (positives + 2), 1 / (totals - positives + 2), weights / totals[owners]
    targets, means = np.where(is_positive, above[owners], below[owners]), sums(shares * scores)
    centred = scores - means[owners]
    # The likelihood is concave, so the best slope has the sign of this covariance.
    rises = sums(shares * centred * targets) > _NO_SIGNAL * np.maximum(1.0, abs(means))
    spreads, fits = np.sqrt(np.where(rises, sums(shares * centred**2), 1.0)), np.zeros((3, count))
    _newton_on_each(np.searchsorted(rows, starts), rises, centred / spreads[owners], targets, shares, fits)
    slopes, is_telling = fits[0] / spreads, totals >= _TELLING_ROWS
    flat = [np.where(is_telling, _FLAT_SLOPE, 1.0), is_telling * np.log((positives + 1) / (totals - positives + 1))]
    losses = (slopes > 0) * fits[2] * totals**2 / np.maximum(sums(weights**2), 1e-300)
    return np.where(slopes > 0, [slopes, fits[1] - slopes * means], flat), losses


@interpretable
def _newton_on_each(starts: Indices, wanted: Mask, x: Floats, targets: Floats, shares: Floats, fits: Floats) -> None:
    for number in range(wanted.size):
        if wanted[number]:
            own = slice(starts[number], starts[number + 1])
            fits[0, number], fits[1, number], fits[2, number] = _newton(x[own], targets[own], shares[own])


@subroutine
def _newton(x: Floats, targets: Floats, shares: Floats) -> tuple[float, float, float]:
    """Minimise the log loss of σ(a·x + b) by Newton's method, halving any step that does not gain."""
    a = b = step_a = step_b = 0.0
    best = math.inf
    for _ in range(200):
        loss = g_a = g_b = h_ab = 0.0
        h_aa = h_bb = 1e-14
        for i in range(x.size):
            z = (a - step_a) * x[i] + b - step_b
            small = math.exp(-abs(z))
            loss += shares[i] * (max(z, 0.0) + math.log1p(small) - targets[i] * z)
            slope = shares[i] * ((1.0 if z > 0 else small) / (1 + small) - targets[i])
            curvature = shares[i] * small / (1 + small) ** 2
            g_a, g_b = g_a + slope * x[i], g_b + slope
            h_aa, h_ab, h_bb = h_aa + curvature * x[i] ** 2, h_ab + curvature * x[i], h_bb + curvature
        if not loss <= best:
            step_a, step_b = step_a / 2, step_b / 2
            continue
        a, b, best, determinant = a - step_a, b - step_b, loss, h_aa * h_bb - h_ab**2
        step_a, step_b = (h_bb * g_a - h_ab * g_b) / determinant, (h_aa * g_b - h_ab * g_a) / determinant
        if step_a * g_a + step_b * g_b < 1e-9 * loss:  # convergence is quadratic, so this step is all but exact
            return a - step_a, b - step_b, best
    return a, b, best
