"""Newton's method for a restricted problem, with preconditioned conjugate gradients for each step.

The preconditioner is the Hessian of a sample of rows, and is renewed once the iterations since the last one have
cost as much as a new one. A kinked loss is approached through ever sharper smooth ones. Steps are taken in float32
where a probe shows that to be accurate enough; the point that is certified is always computed in float64.
"""

import functools
import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from mercer.compute.arrays import Array, Floats, Indices
from mercer.compute.budget import Budget, OutOfTime
from mercer.compute.linalg import ridged_cholesky, solve_lower
from mercer.data.collections import join_all
from mercer.problems.certificate import Solution, no_evidence
from mercer.problems.nystroem.basis import NystroemBasis
from mercer.problems.nystroem.objective import HessianSample
from mercer.problems.nystroem.problem import NystroemPoint, NystroemProblem
from mercer.solvers.line_search import line_search
from mercer.solvers.settings import Settings

_STRIP_VALUES, _LEAST_STRIP = 1 << 22, 2048  # features that are held at once; BLAS is slow on fewer rows
_SYRK_WORK = 1e10  # multiply-adds, about a quarter of a second, between checks of the budget
_CANCELLATION = 30.0  # roundoffs: the Schur complement is a difference of sums that are this uncertain
_SAMPLE_RANGE = (4, 32)  # rows for each centre: an iteration then gains about a factor of 1.5, or of 4
_SAMPLE_FEATURES = 1 << 25  # but wide rows are kept to the low end, or to 256 MB
_SAMPLE_PRODUCTS = 4  # Hessian products that a sample may cost, within that range
_VALUE_COST = 35  # multiply-adds of BLAS that reading or computing one kernel value is worth
_CALL_COST = 3e6  # and that the Python around one island's product is worth


class Costs:
    """Work in multiply-adds, given the number of curved rows. It is counted and not timed, so that fits repeat.

    Attributes
    ----------
    separate : whether outputs need factors of their own, and there is room for them.
    """

    def __init__(self, basis: NystroemBasis, outputs: int, quadratic: bool, memory: float) -> None:
        sizes = np.array([island.size for island in basis.islands], float)
        blocks, self._unknowns = sizes / max(1, basis.size), max(basis.size + basis.null_size, 100)
        self._width = max(1.0, getattr(basis.centers, "size", 0) / max(1, len(basis.chosen)))
        self.separate = outputs > 1 and not quadratic and 8 * outputs * (sizes @ sizes) <= memory / 2
        factors, self._calls = outputs if self.separate else 1, len(sizes) * _CALL_COST
        self._product_row = (_VALUE_COST + 4 * outputs) * float(blocks @ sizes)
        self._sample_row = 1 + self._product_row / 2 + (1 + factors) / 2 * float(blocks @ sizes**2)
        self._factors = factors * (float((sizes**3).sum()) / 4 + self._calls)

    def of_product(self, curved: int) -> float:
        return curved * self._product_row + self._calls

    def sample_rows(self, curved: int) -> int:
        affordable = _SAMPLE_PRODUCTS * self.of_product(curved) / self._sample_row
        least, most = (rows * self._unknowns for rows in _SAMPLE_RANGE)
        return int(max(least, min(affordable, most, _SAMPLE_FEATURES / self._width)))

    def of_hessian(self, curved: int) -> float:
        return min(self.sample_rows(curved), curved) * self._sample_row + self._factors


class SubsampledHessian:
    """The preconditioner: the Hessian on a sample of the rows, factorised.

    In the basis's coordinates it is I + ΦᵀVΦ, bordered by the null space, where V holds the rows' curvatures. Each
    island has its own factor, and the border is eliminated last. With `separate`, each output has its own factors;
    otherwise they share those of their mean curvature.
    """

    def __init__(self, basis: NystroemBasis, sample: HessianSample, outputs: int, separate: bool, dtype: Any) -> None:
        self._span, self._dtype = basis, np.dtype(dtype)
        self._groups = [slice(k, k + 1) for k in range(outputs)] if separate else [slice(None)]
        v, functions = np.zeros((0, outputs)), np.zeros((0, basis.null_size))
        gram, homes = None, np.zeros(0)
        if sample.points:
            X = join_all(sample.points)
            gram, functions = basis.frame.gram.at(X), basis.frame.null_space(X) @ basis.mixing
            homes, v = np.concatenate(sample.homes), np.concatenate(sample.curvatures)
        v = v if separate else v.mean(axis=1, keepdims=True)
        # For each island, and each group of outputs: a factor L, and L⁻¹ times the border.
        self._factors = [
            self._factorize(number, gram, np.flatnonzero(np.isin(homes, (number, len(basis.islands)))), v, functions)
            for number in range(len(basis.islands))
        ]
        self._corners = [self._corner(group, functions * np.sqrt(v[:, [group]])) for group in range(len(self._groups))]

    def solve(self, right: Floats, damping: float) -> Floats:
        """The inverse times `right`, with `damping` added to the null space's diagonal."""
        size, unit = self._span.size, abs(right).max(initial=0.0) or 1.0
        out = right / unit  # within float32's range
        for group, columns in enumerate(self._groups):
            x = out[:, columns]
            for part, factors in zip(self._span.slices, self._factors, strict=True):
                factor, border = factors[group]
                x[part] = solve_lower(factor, x[part])
                x[size:] -= np.einsum("ij,ik->jk", border, x[part])
            values, vectors = self._corners[group]
            x[size:] = vectors @ (vectors.T @ x[size:] / (values[:, None] + damping))
            self._substitute_back(group, x)
        return out * unit

    def _substitute_back(self, group: int, x: Floats) -> None:
        null_coef = x[self._span.size :]
        for part, factors in zip(self._span.slices, self._factors, strict=True):
            factor, border = factors[group]
            x[part] = solve_lower(factor, x[part] - np.einsum("ij,jk->ik", border, null_coef), transposed=True)

    def _factorize(self, number: int, gram: Any, rows: Indices, v: Floats, functions: Floats) -> list[Any]:
        frame, island = self._span.frame, self._span.islands[number]
        cols = np.arange(*frame.bounds[number : number + 2])
        hessians = [np.zeros((island.size, island.size), self._dtype, order="F") for _ in self._groups]
        borders = np.zeros((len(hessians), island.size, functions.shape[1]))
        syrk, gemm = linalg.get_blas_funcs(("syrk", "gemm"), dtype=self._dtype)
        step = max(_LEAST_STRIP, _STRIP_VALUES // max(1, len(cols)))
        for start in range(0, len(rows) if island.size else 0, step):
            strip = rows[start : start + step]
            values = np.empty((len(strip), len(cols)), self._dtype)
            gram.fill(strip, cols, values)
            features = island.features(values.T)
            for group, hessian in enumerate(hessians):
                roots = np.sqrt(v[strip, group])
                curved = slice(None) if roots.all() else roots > 0
                if (scaled := features[:, curved] * roots[curved].astype(self._dtype)).size:
                    for part in np.array_split(scaled, 1 + int(scaled.size * len(scaled) / 2 / _SYRK_WORK), axis=1):
                        Budget.current().check()
                        syrk(1.0, part, beta=1.0, c=hessian, lower=True, overwrite_c=True)
                    if functions.size:
                        borders[group] += gemm(1.0, scaled, (functions[strip] * roots[:, None])[curved])
        factors = [_factor_with_identity(hessian) for hessian in hessians]
        return [(L, solve_lower(L, border).astype(np.float64)) for L, border in zip(factors, borders, strict=True)]

    def _corner(self, group: int, scaled_basis: Floats) -> tuple[Floats, Floats]:
        """The eigenvalues and vectors of the null space's Schur complement."""
        whole = scaled_basis.T @ scaled_basis
        borders = [factors[group][1] for factors in self._factors]
        values, vectors = np.linalg.eigh(functools.reduce(np.subtract, (B.T @ B for B in borders), whole))
        float32_noise = _CANCELLATION * np.finfo(self._dtype).eps * np.einsum("ji,jk,ki->i", vectors, whole, vectors)
        return np.maximum(values, float32_noise + np.finfo(float).eps * whole.trace()), vectors


def _factor_with_identity(hessian: Array) -> Array:
    """The Cholesky factor of I + hessian, whose lower triangle is given in Fortran order."""
    np.fill_diagonal(hessian, hessian.diagonal() + 1)
    return ridged_cholesky(hessian.T) if len(hessian) else hessian


_SMALL_VALUES, _SMALL_TOL = 200_000, 1e-11  # up to these rows × centres, a problem is solved to rounding error
_FLOAT32_VALUES = 1e7  # rows × centres under which float32 saves too little to be worth a probe
_FLOAT32_ERROR = 0.5  # the most curvature that float32's error may add, where the least in the Hessian is 1
_FLOAT32_GAIN = 1e-6  # the most that one float32 solve is asked to shrink the gradient
_MARGIN = 0.8  # of the tolerance, before float64 is asked, so that it seldom finds more to do

_FORCING = 0.3  # by which conjugate gradients shrink the gradient of a loss that is not quadratic
_MOST_ITERATIONS = 250  # of conjugate gradients in one step
_DAMPING = 0.01  # a step in the null space is at most 1/this times the size of the targets

# Gentle stages, each solved well, are quickest: on covtype, 0.3 and 0.5 take three times the iterations.
_SHARPENING = 0.75  # of the smoothing, from one stage to the next; a small problem takes four at once
_STAGE_END = 0.25  # a stage ends once Newton's step is this share of the smoothing's own error
_WARM_SMOOTHING, _SHARPEST = 0.05, 1e-6  # of the first smoothing: where a warm start begins, and where it ends

_CANCELLED = 1e-11  # a gradient that updates have brought down to this share is mostly their rounding error

_NO_SCORES = np.full(3, math.inf)
_PROGRESS = np.array([0.9, 0.9, 0.999])  # factors by which the violation, the gap or the objective must fall
_PATIENCE = 10  # steps without such progress, after which the fit has stalled
_KINKED_PATIENCE = 100  # the same for a smoothed loss, whose steps may each only bring a few rows to the kink
_MOST_ROUNDS = 3000  # steps and stages; a few hundred are usual, and a fit that takes more is only creeping
_ROUNDING = 1e-9  # of the targets' size: a violation under it that stops falling is rounding error


class _Outlook(NamedTuple):
    """The preconditioner's view from a point."""

    step: Floats  # its guess at Newton's step
    distance: float  # the root mean square of that step's change in f
    violation: float
    gap: float
    infeasibility: float  # the part of the gap that the null space has left to gain


def solve_nystroem(problem: NystroemProblem, start: Floats | None, settings: Settings) -> Solution:
    """Solve from coordinates that are thought to be near the answer, or from 0.

    The solution has a coefficient for each centre. Its steps are Newton steps and conjugate-gradient iterations,
    each of which reads the rows once or twice.
    """
    method = _RestrictedNewton(problem, settings, np.zeros(problem.shape) if start is None else problem.feasible(start))
    try:
        evidence = method.run(is_warm=start is not None)
    except OutOfTime:
        evidence = no_evidence(1)
    with Budget.current().without_deadline().active():
        coef, null_coef = np.split(problem.basis.coefficients(method.x), [len(problem.basis.chosen)])
    nothing = np.zeros((0, coef.shape[1]))
    return Solution(coef, null_coef, evidence, "Nyström", method.steps, nothing, nothing)


class _RestrictedNewton:
    """`x` holds the latest coordinates."""

    def __init__(self, problem: NystroemProblem, settings: Settings, x: Floats) -> None:
        self.problem, self.settings, self.unit, self.x = problem, settings, problem.unit, x
        values = problem.extent.rows * problem.basis.size
        self.tol = min(settings.tol, _SMALL_TOL) if values <= _SMALL_VALUES else settings.tol
        self.sharpening = _SHARPENING ** (4 if values <= _SMALL_VALUES else 1)
        self.float32 = values >= _FLOAT32_VALUES  # if a probe then allows it
        self.costs = Costs(problem.basis, problem.shape[1], problem.loss.quadratic, settings.memory)
        self.hessian: SubsampledHessian | None = None
        self.steps, self.samples, self.damping = 0, 0, 0.0
        self.debt = math.inf  # work since the last preconditioner

    def run(self, is_warm: bool) -> Array:
        """Descend from `x`, and return the evidence for where that ends."""
        problem, share = self.problem, _WARM_SMOOTHING if is_warm else 1.0
        self.float32 = self.float32 and problem.basis.float32_noise() * problem.extent.weight <= _FLOAT32_ERROR
        point = problem.at(self.x, self._smoothing(share * problem.first_smoothing), self.float32)
        first, best, idle, last_drift = 0.0, _NO_SCORES, 0, math.inf
        rounds, steepest = 0, 0.0  # the steepest gradient since it was last computed afresh
        while True:
            if point.steepness < _CANCELLED * steepest:
                point, steepest = point.afresh(self.float32), 0.0
            outlook, steepest = self._look(point), max(steepest, point.steepness)
            first = first or outlook.violation
            Budget.current().progress.report(first, outlook.violation, self.tol * self.unit)
            scores = np.array([outlook.violation, outlook.gap, point.magnitude])
            improved = scores < _PROGRESS * best
            idle, best = 0 if improved.any() else idle + 1, np.where(improved, scores, best)
            rounds += 1
            is_solved = self._is_within(point, outlook, self.tol * (1.0 if point.exact else _MARGIN))
            stop = None if is_solved else self._reason_to_stop(point, outlook, idle, rounds)
            if is_solved or stop:
                if point.exact:
                    holds, self.x = self._is_within(point, outlook, self.settings.tol), point.x
                    return point.evidence(holds, stop, outlook.violation, outlook.infeasibility, self.settings.tol)
                if stop == "stalled" and self.float32:
                    self.float32, self.debt, best = False, math.inf, _NO_SCORES
                point = point.afresh()
            elif outlook.distance < _STAGE_END * point.drift and not self._is_sharp(point):
                mu, is_quick = point.mu, point.drift < self.sharpening**2 * last_drift / 2
                # While moving the anchors is enough, a sharper loss would only be worse conditioned.
                if not is_quick and mu > _SHARPEST * problem.first_smoothing:
                    mu, best = self._smoothing(self.sharpening * mu), _NO_SCORES
                last_drift, point = point.drift, point.anchored(mu, self.float32)
            else:
                direction = self._direction(point, outlook)
                point = point.aimed(direction, self.float32)
                length = line_search(partial(point.slope_along, direction), _dot(point.gradient, direction))
                self.x = point.x + length * direction
                point = point.moved(direction, length, self.float32)
                self.steps += 1

    def _reason_to_stop(self, point: NystroemPoint, outlook: _Outlook, idle: int, rounds: int) -> str | None:
        if limit := self.settings.limit_reached(self.steps):
            return limit
        is_kinked = point.mu and outlook.violation > _ROUNDING * self.problem.scale
        return "stalled" if idle >= (_KINKED_PATIENCE if is_kinked else _PATIENCE) or rounds >= _MOST_ROUNDS else None

    def _is_within(self, point: NystroemPoint, outlook: _Outlook, tol: float) -> bool:
        """The gap is tested too, because it does not depend on the preconditioner, or on the units of f."""
        return outlook.violation <= tol * self.unit and outlook.gap <= tol * point.magnitude + self.problem.resolution

    def _is_sharp(self, point: NystroemPoint) -> bool:
        """Whether the smoothing is within the tolerance."""
        return point.drift <= _MARGIN * self.tol * self.unit and point.tally.slack <= 0.5 * self.tol * point.magnitude

    def _smoothing(self, mu: float) -> float:
        return mu if mu > self.problem.least_smoothing else 0.0

    def _look(self, point: NystroemPoint) -> _Outlook:
        problem, gradient, size = self.problem, point.gradient, self.problem.basis.size
        if not np.isfinite(gradient).all():
            raise ValueError("The loss or its derivative is not finite on these rows. Scale y, or check the loss.")
        # With too few curved rows the null space has no curvature. This bounds its step, and vanishes at the optimum.
        pull = 0.0 if problem.loss.quadratic else float(np.linalg.norm(gradient[size:]))
        self.damping = _DAMPING * pull / problem.scale + 1e-100
        if self.debt >= self.costs.of_hessian(point.tally.curved):
            sample = point.sample(self.costs.sample_rows(point.tally.curved), self.samples)
            self.hessian = None  # its memory is needed for the next
            dtype = np.float32 if self.float32 else np.float64
            self.hessian = SubsampledHessian(problem.basis, sample, problem.shape[1], self.costs.separate, dtype)
            self.samples, self.debt = self.samples + 1, 0.0
        step = self._precondition(-gradient)
        distance = math.sqrt(max(0.0, -_dot(gradient, step)) / point.stiffness)
        # Where the null space nearly separates classes its coefficients are large, and the optimum may be as far again.
        reach = abs(point.x[size:]).max(initial=0.0) / problem.scale
        infeasibility = point.infeasibility(step if reach * _DAMPING < 1 else self._precondition(-gradient, reach))
        return _Outlook(step, distance, max(distance, point.drift), point.gap + infeasibility, infeasibility)

    def _precondition(self, residual: Floats, reach: float = 1.0) -> Floats:
        """With `reach`, the step in the null space may be that many times longer."""
        assert self.hessian is not None
        return self.problem.feasible(self.hessian.solve(residual, self.damping / reach))

    def _direction(self, point: NystroemPoint, outlook: _Outlook) -> Floats:
        """Newton's step, by conjugate gradients."""
        problem, residual, search = self.problem, -point.gradient, outlook.step
        direction, power, curved = np.zeros_like(search), _dot(residual, search), point.tally.curved
        first, least = power, _FLOAT32_GAIN if self.float32 else 1e-12
        for iteration in range(_MOST_ITERATIONS):
            if not power > 0 or self.settings.limit_reached(self.steps + 1):
                break
            product = point.hessian_product(search, self.float32)
            product[problem.basis.size :] += self.damping * search[problem.basis.size :]
            self.steps += 1
            if not (curvature := _dot(search, product)) > 0:
                break
            direction += power / curvature * search
            if problem.loss.quadratic:  # every iterate is then a better fit, which is kept if time runs out
                self.x = point.x + direction
            residual = residual - power / curvature * product
            guess = self._precondition(residual)
            power, last = _dot(residual, guess), power
            search = guess + power / last * search
            if problem.loss.quadratic:  # one step is the whole fit, and its preconditioner is never stale
                Budget.current().progress.report(1.0, math.sqrt(abs(power) / first), self.tol)
                if power < first * least**2 or self._would_finish(point, direction, residual, power):
                    break
                continue
            self.debt += self.costs.of_product(curved)
            if power <= first * _FORCING**2:
                break
            if iteration >= _PATIENCE and problem.shape[1] == 1 and self.debt > 2 * self.costs.of_hessian(curved):
                break
        return direction if direction.any() else outlook.step

    def _would_finish(self, point: NystroemPoint, direction: Floats, residual: Floats, power: float) -> bool:
        """Whether a quadratic loss would pass both tests after this step, with room to spare."""
        objective, tol = point.magnitude + _dot(point.gradient, direction) / 2, _MARGIN**2 * self.tol
        return power <= (tol * self.unit) ** 2 * point.stiffness and _dot(residual, residual) / 2 <= tol * objective


def _dot(a: Floats, b: Floats) -> float:
    return float((a * b).sum())
