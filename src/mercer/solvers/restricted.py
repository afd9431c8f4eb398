"""Newton's method for a restricted problem, with preconditioned conjugate gradients for each step.

The preconditioner is the Hessian of a sample of rows, and is renewed once the iterations that a stale one has
cost would have paid for that. A kinked loss is approached through ever sharper smooth ones. Steps are taken in
float32 where a probe shows that to be accurate enough; the point that is certified is always computed in float64.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mercer.compute.arrays import Floats
from mercer.problems.certificate import Certificate
from mercer.problems.restricted import Point, RestrictedProblem
from mercer.solvers.monitor import Settings
from mercer.solvers.sketch import Sketch

_SMALL_VALUES = 200_000  # rows × centres up to which a problem is solved to rounding error, whatever tol is
_SMALL_TOL = 1e-11
_ROUGH_VALUES = 1e7  # rows × centres under which float32 saves too little to be worth a probe
_ROUGH_ERROR = 0.5  # the most curvature that the error of float32 may add, where the least in the Hessian is 1
_ROUGH_GAIN = 1e-4  # the most that one float32 solve is asked to shrink the gradient
_FORCING = 0.2  # by which conjugate gradients shrink the gradient of a loss that is not quadratic
_SAMPLE_RANGE = (4, 32)  # rows for each centre
_SAMPLE_PRODUCTS = 4  # Hessian products that a sample may cost, within that range
_VALUE_COST = 20  # multiply-adds of BLAS that reading or computing one kernel value is worth
_CALL_COST = 3e6  # multiply-adds that the Python around one product is worth
_SHARPENING = 0.3  # of the smoothing, from one stage to the next
_WARM_SMOOTHING, _SHARPEST = 0.05, 1e-6  # of the first smoothing: where a warm start begins, and where sharpening ends
_STAGE_END = 0.5  # a stage ends once Newton's step is this share of the smoothing's own error
_FLAT_ENOUGH = 0.05  # share of the first slope at which a line search ends
_PATIENCE = 40  # steps without a better gap or violation, after which the fit has stalled
_MOST_ITERATIONS = 250  # of conjugate gradients in one step


class Result(NamedTuple):
    coordinates: Floats
    certificate: Certificate
    steps: int  # Newton steps and conjugate-gradient iterations: each reads the rows once or twice


def solve_restricted(
    problem: RestrictedProblem, start: Floats | None, settings: Settings, threads: int, unit: float = 1.0
) -> Result:
    """Solve from coordinates that are thought to be near the answer, or from 0. `tol` is in this `unit` of f."""
    return _Newton(problem, settings, threads, unit).run(start)


class _Newton:
    def __init__(self, problem: RestrictedProblem, settings: Settings, threads: int, unit: float) -> None:
        self.problem, self.settings, self.threads, self.unit, span = problem, settings, threads, unit, problem.span
        values = problem.extent.rows * span.size
        self.tol = min(settings.tol, _SMALL_TOL) if values <= _SMALL_VALUES else settings.tol
        noise = span.noise(threads) if values >= _ROUGH_VALUES else math.inf
        self.rough = noise * problem.extent.weight <= _ROUGH_ERROR
        self.steps, self.sketches, self.debt, self.damping = 0, 0, math.inf, 0.0
        self.sketch: Sketch
        # Work in multiply-adds: for one row of a product, for one row of a sample, and for the factors.
        sizes, outputs = np.array([island.size for island in span.islands], float), problem.shape[1]
        shares = sizes / max(1, span.size)
        fits = 8 * outputs * (sizes @ sizes) <= settings.budget / 2
        self.separate = outputs > 1 and not problem.loss.quadratic and fits
        factors = outputs if self.separate else 1
        self.row_cost = (_VALUE_COST + 4 * outputs) * (shares @ sizes)
        self.sample_cost = 1 + self.row_cost / 2 + (1 + factors) / 2 * (shares @ sizes**2)
        self.factor_cost = factors * ((sizes**3).sum() / 4 + len(sizes) * _CALL_COST)

    def run(self, start: Floats | None) -> Result:
        problem, monitor = self.problem, self.settings.monitor
        x = np.zeros(problem.shape) if start is None else problem.feasible(start)
        point = problem.at(
            x, self._smoothing(problem.first_smoothing * (1 if start is None else _WARM_SMOOTHING)), self.rough
        )
        first, best, idle = 0.0, (math.inf, math.inf), 0
        while True:
            step, distance = self._look(point)
            violation = max(distance, point.drift)
            first = first or violation
            monitor.report(first, violation, self.tol * self.unit)
            idle = 0 if violation < 0.9 * best[0] or point.gap < 0.9 * best[1] else idle + 1
            best = min(best[0], violation), min(best[1], point.gap)
            if status := self._status(point, violation, idle):
                if point.exact:
                    status = "optimal" if self._is_within(point, violation, self.settings.tol) else status
                    return Result(point.x, point.certificate(status, violation, step), self.steps)
                if status == "stalled" and self.rough:
                    self.rough, self.debt, idle = False, math.inf, 0
                point = point.afresh()
            elif distance < _STAGE_END * point.drift and not self._is_sharp(point):
                point = point.anchored(self._smoothing(point.mu * self._sharpening(point)), self.rough)
            else:
                direction = self._direction(point, step, distance)
                point = point.aimed(direction, self.rough)
                length = line_search(
                    lambda t, at=point, d=direction: at.slope_along(d, t), _dot(point.gradient, direction)
                )
                point = point.moved(direction, length, self.rough)
                self.steps += 1

    def _status(self, point: Point, violation: float, idle: int) -> str | None:
        if self._is_within(point, violation, self.tol):
            return "optimal"
        if self.steps >= self.settings.max_steps:
            return "max_iter"
        if self.settings.monitor.out_of_time():
            return "max_time"
        return "stalled" if idle >= (_PATIENCE if point.mu else _PATIENCE // 4) else None

    def _is_within(self, point: Point, violation: float, tol: float) -> bool:
        """The gap is tested too, because it does not depend on the preconditioner, or on the units of f."""
        floor = 1e-15 * self.problem.extent.squares
        return violation <= tol * self.unit and point.gap <= tol * point.magnitude + floor * tol

    def _is_sharp(self, point: Point) -> bool:
        """Whether the smoothing is within the tolerance. A sharper one would only be harder to solve."""
        return point.drift <= self.tol * self.unit and point.tally.slack <= 0.5 * self.tol * point.magnitude

    def _smoothing(self, mu: float) -> float:
        return mu if mu > self.problem.least_smoothing else 0.0

    def _sharpening(self, point: Point) -> float:
        return _SHARPENING if point.mu > _SHARPEST * self.problem.first_smoothing else 1.0

    def _look(self, point: Point) -> tuple[Floats, float]:
        """The preconditioner's guess at Newton's step, and the root mean square of the change that it makes in f."""
        problem, gradient = self.problem, point.gradient
        if not np.isfinite(gradient).all():
            raise ValueError("The loss or its derivative is not finite on these rows. Scale y, or check the loss.")
        # With too few curved rows the null space has no curvature. This bounds its step, and vanishes at the optimum.
        pull = 0.0 if problem.loss.quadratic else float(np.linalg.norm(gradient[problem.span.size :]))
        self.damping = 0.01 * pull / problem.scale + 1e-100
        rows, cost = self._plan_sample(point)
        if self.debt >= cost:
            self._renew(point, rows)
        step = self._precondition(-gradient)
        return step, math.sqrt(max(0.0, -_dot(gradient, step)) / point.stiffness)

    def _product_cost(self, point: Point) -> float:
        return float(point.tally.curved * self.row_cost + _CALL_COST * len(self.problem.span.islands))

    def _plan_sample(self, point: Point) -> tuple[int, float]:
        """How many rows a new preconditioner should have, and its cost."""
        affordable = _SAMPLE_PRODUCTS * self._product_cost(point) / self.sample_cost
        least, most = (factor * max(self.problem.shape[0], 100) for factor in _SAMPLE_RANGE)
        rows = int(min(max(affordable, least), most))
        return rows, min(rows, point.tally.curved) * self.sample_cost + self.factor_cost

    def _renew(self, point: Point, rows: int) -> None:
        problem, sample = self.problem, point.sample(rows, self.sketches)
        vars(self).pop("sketch", None)  # its memory is needed for the next
        dtype = np.float32 if self.rough else np.float64
        self.sketch = Sketch(problem.span, sample, problem.shape[1], self.separate, dtype, self.threads)
        self.sketches, self.debt = self.sketches + 1, 0.0

    def _precondition(self, residual: Floats) -> Floats:
        return self.problem.feasible(self.sketch.solve(residual, self.damping))

    def _direction(self, point: Point, step: Floats, distance: float) -> Floats:
        """Newton's step, by conjugate gradients. `step` is the preconditioned residual at 0."""
        problem, residual = self.problem, -point.gradient
        direction, search, power = np.zeros_like(step), step, _dot(residual, step)
        # Enough to finish, by both of the tests, if the loss were quadratic.
        enough = 0.5 * min(
            self.tol * self.unit / (distance or 1.0), math.sqrt(self.tol * point.magnitude / (point.gap or 1.0))
        )
        least = _ROUGH_GAIN if self.rough else 1e-12
        goal = power * (min(max(enough, least), _FORCING) if problem.loss.quadratic else _FORCING) ** 2
        for iteration in range(_MOST_ITERATIONS):
            if power <= goal or self.steps + 1 >= self.settings.max_steps or self.settings.monitor.out_of_time():
                break
            product = point.hessian_product(search, self.rough)
            product[problem.span.size :] += self.damping * search[problem.span.size :]
            self.steps += 1
            if not (curvature := _dot(search, product)) > 0:
                break
            direction += power / curvature * search
            residual = residual - power / curvature * product
            guess = self._precondition(residual)
            power, last = _dot(residual, guess), power
            search = guess + power / last * search
            if not problem.loss.quadratic:
                self.debt += self._product_cost(point) * (iteration > 0 or not self.rough)
                if self.debt > 2 * self._plan_sample(point)[1] and iteration >= 10 and not self.separate:
                    break
        return direction if direction.any() else step


def line_search(slope: Callable[[float], float], first: float) -> float:
    """A length at which a convex function's slope, which starts at `first`, is near 0."""
    low, high, at_low, at_high, length = 0.0, math.inf, first, math.inf, 1.0
    for trial in range(60 if first < 0 else 0):
        value = slope(length)
        if abs(value) <= -_FLAT_ENOUGH * first:
            return length
        if value < 0:
            low, at_low = length, value
        else:  # or NaN, from an overflow
            high, at_high = length, value if value < math.inf else math.inf
        if high == math.inf:
            length *= min(4.0, first / (first - value)) if value > first else 4.0
        else:  # the secant, kept away from the ends, where it would creep
            length = low + (high - low) * min(max(at_low / (at_low - at_high), 0.1 if trial < 2 else 0.25), 0.9)
    return low


def _dot(a: Floats, b: Floats) -> float:
    return float((a * b).sum())
