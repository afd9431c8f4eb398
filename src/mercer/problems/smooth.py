"""The primal problem of a smooth loss: minimise ½ cᵀKc + Σ C_i L(y_i, f_i), where f = Kc + Td and Tᵀc = 0.

It is solved when c_i/C_i + L′(y_i, f_i) = 0 on every row. Arrays here have a column for each output.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mercer.compute.arrays import Floats, Indices, Mask
from mercer.compute.budget import BLOCK_VALUES, Budget
from mercer.compute.linalg import cholesky_solver, ridged_cholesky, summed
from mercer.compute.tiles import FEWEST_TO_HALVE, dot_products
from mercer.gram import Gram
from mercer.losses import Loss
from mercer.problems.basis import Basis
from mercer.problems.certificate import Solution, make_evidence, with_error

_STRIP_VALUES = 1 << 19  # of the functions at a time, which stay in cache
_LEAST_STRIP = 1024  # rows; BLAS is slow on fewer
_REACH = 4.0  # typical Newton steps, at the start, that one row may ask for
_BALANCING_STEPS = 8  # Newton steps that bring the dual point onto Tᵀc = 0; two are usual
_BALANCED = 1e-9  # the largest Tᵀc that counts as 0, relative to c
_RESOLUTION = 1e-13  # of f, and of the loss's slope: what the last few digits of float64 are worth


@dataclass(frozen=True, eq=False)
class Curvature:
    """W, the Hessian of Σ C_i L_i in the values f, which has a block for each row.

    Separate outputs share one column of weights. For joint ones, a row's block is diag(w) - wwᵀ/Σw.
    """

    weights: Floats
    joint: bool

    def times(self, f: Floats) -> Floats:
        w = self.weights
        if not self.joint:
            return w * f
        # Measured from the heaviest output, whose own term would otherwise cancel.
        f = f - f[self._heaviest][:, None]
        f -= np.einsum("ij,ij->i", w, f)[:, None] / self._totals
        f *= w
        return f

    def row_sizes(self) -> Floats:
        """The trace of each row's block."""
        return np.asarray(self._diagonal.sum(axis=1))

    def normal_solver(
        self, functions: Sequence[Floats], penalised: int, dtype: Any = np.float64
    ) -> Callable[[Floats], Floats]:
        """b ↦ (UᵀWU + J)⁻¹b. `functions` stack to Uᵀ, and J is the identity on the first `penalised` of them.

        The products that make the matrix are in `dtype`.
        """
        m, (n, k) = sum(map(len, functions)), self.weights.shape
        if not m:
            return lambda b: b
        step = max(_LEAST_STRIP, _STRIP_VALUES // (m * k))
        roots = np.sqrt(self._diagonal.T).astype(dtype)
        shares = np.ascontiguousarray(self.weights.T / np.sqrt(self._totals.T), dtype) if self.joint else None

        def add_strips(strips: range) -> Floats:
            matrix, own = np.zeros((k * m, k * m)), np.zeros((k, m, m))
            for part in (slice(number * step, (number + 1) * step) for number in strips):
                Budget.current().check()
                U = np.concatenate([block[:, part] for block in functions], dtype=dtype)
                for output in range(k):
                    own[output] += dot_products(U * roots[output, part])
                if shares is not None:
                    matrix -= dot_products(np.multiply(shares[:, None, part], U, order="C").reshape(k * m, -1))
            np.einsum("iaib->iab", matrix.reshape(k, m, k, m))[...] = own
            return matrix

        strips = -(-n // step)
        is_spread = strips > 1 and (k * m) ** 2 <= BLOCK_VALUES  # a copy for each thread takes little room
        flat = summed(add_strips, strips, (k * m) ** 2) if is_spread else add_strips(range(strips))
        matrix = flat.reshape(k, m, k, m)
        np.einsum("iaia->ia", matrix)[:, :penalised] += 1.0
        if self.joint:  # W ignores a function that is added to every output, and so does b
            sizes = np.einsum("iaia->ia", matrix).max(axis=0)
            np.einsum("iaja->ija", matrix)[:, :, penalised:] += sizes[penalised:] / k
        solve = cholesky_solver(ridged_cholesky(flat))
        return (lambda b: solve(b.T.reshape(-1, 1)).reshape(k, m).T) if self.joint else solve

    @cached_property
    def _heaviest(self) -> tuple[Indices, Indices]:
        return np.arange(len(self.weights)), self.weights.argmax(axis=1)

    @cached_property
    def _diagonal(self) -> Floats:
        w = self.weights
        if not self.joint:
            return w
        heaviest = self._heaviest[1][:, None] == np.arange(w.shape[1])  # whose share of the total would cancel
        others = np.where(heaviest, (w * ~heaviest).sum(axis=1, keepdims=True), self._totals - w)
        return np.asarray(w * others / self._totals)

    @cached_property
    def _totals(self) -> Floats:
        return np.maximum(self.weights.sum(axis=1, keepdims=True), 1e-300)


class Point(NamedTuple):
    c: Floats
    h: Floats  # Kc
    d: Floats


@dataclass(eq=False)
class SmoothProblem:
    """Several outputs are separate problems on one matrix, unless the loss is joint.

    Attributes
    ----------
    y : the targets, of shape (n,) or (n, outputs). A solution's arrays are shaped to match.
    C : C times each row's weight. A weight of 0 holds the row out.
    """

    gram: Gram
    rows: Indices
    loss: Loss
    y: Floats
    C: Floats
    basis: Basis

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.y.size // len(self)

    @cached_property
    def definite(self) -> bool:
        return self.gram.looks_definite(self.rows, centered=False)

    def begin(self, c: Floats | None = None, float32: bool = False) -> Point:
        """A feasible point near c, whose null space part is the best constant."""
        T, used = self.basis.T, self.C[:, None] > 0
        d = T.T @ (used * self._constant)
        if c is None:
            return Point(np.zeros(self.shape), np.zeros(self.shape), d)
        c = used * c.reshape(self.shape)
        c = c - c.mean(axis=1, keepdims=True) * self.loss.joint
        c = c - used * (T @ (T.T @ c))
        return Point(c, self.product(c, float32), d)

    def product(self, c: Floats, float32: bool = False) -> Floats:
        """Kc."""
        support = np.flatnonzero(c.any(axis=1))
        coef = c[support] if c.shape[1] > 1 else c[support, 0]
        multiply, cols = self.gram.quick_product if float32 else self.gram.product, self.rows[support]
        if not FEWEST_TO_HALVE <= len(support) < len(self) or self.gram.line is not None:
            return multiply(self.rows, cols, coef).reshape(c.shape)
        h, others = np.empty(c.shape), np.flatnonzero(~c.any(axis=1))  # by itself, the support's product is symmetric
        for part in (support, others):
            h[part] = multiply(self.rows[part], cols, coef).reshape(len(part), -1)
        return h

    def values(self, point: Point) -> Floats:
        return np.asarray(point.h + self.basis.T @ point.d)

    def costs(self, f: Floats) -> Floats:
        """Σ C_i L_i, for each separate problem."""
        with np.errstate(over="ignore"):
            return np.asarray(self.C @ self._apply(self.loss.value, f))

    def objective(self, point: Point) -> float:
        return float(0.5 * (point.c * point.h).sum() + self.costs(self.values(point)).sum())

    def residual(self, c: Floats, f: Floats) -> Floats:
        """c/C + L′."""
        return c / np.where(self.C > 0, self.C, 1.0)[:, None] + self._apply(self.loss.derivative, f)

    def violation(self, residual: Floats) -> float:
        """The largest residual, relative to the loss's mean slope at the best constant."""
        return float((abs(residual) / self.slope).max())

    def newton_model(self, residual: Floats, f: Floats, radius: Floats) -> tuple[Curvature, Floats]:
        """The curvature, and the change in f that each row asks for.

        Where that would pass `radius` the curvature is raised to suit, which fades as the residual does.
        """
        v = self._apply(self.loss.curvature, f)
        if not self.loss.quadratic:
            v = np.maximum(v, abs(residual) / radius)
        v = np.maximum(v, 1e-150)
        weights = self.C[:, None] * (v[:, :1] if self.loss.quadratic else v)
        return Curvature(weights, self.loss.joint), -residual / v

    @cached_property
    def slope(self) -> Floats:
        """The unit of each output's residual. The floors keep it above the rounding error of a large f."""
        start, shares = self.values(self.begin()), self.C / self.C.sum()
        slope = shares @ abs(self._apply(self.loss.derivative, self._constant))
        floors = 1e-3 * abs(self._apply(self.loss.derivative, start)) + 1e-7 * abs(
            self._apply(self.loss.curvature, start) * start
        )
        slope = np.maximum(slope, shares @ floors)
        slope = np.where(slope > 0, slope, 1.0)
        return np.full_like(slope, slope.max()) if self.loss.joint else slope

    @cached_property
    def radius(self) -> Floats:
        """How far the loss's quadratic model is trusted at first, for each output."""
        curvature = self.C @ np.maximum(self._apply(self.loss.curvature, self._constant), 0.0) / self.C.sum()
        spread = np.maximum(np.ptp(self.y[self.C > 0], axis=0), 1e-150)
        with np.errstate(divide="ignore"):
            return np.asarray(_REACH * np.minimum(self.slope / curvature, spread if spread.max() > 1e-150 else 1.0))

    @cached_property
    def condition(self) -> float:
        """A bound on the condition number of Newton's first system."""
        curvature = abs(self._apply(self.loss.curvature, self._constant)).max(axis=1)
        return float(1 + self.C @ (curvature * self.gram.lengths[self.rows] ** 2))

    def magnitude(self, point: Point) -> Floats:
        """Each separate problem's objective, with no terms that cancel."""
        costs = self.C @ abs(self._apply(self.loss.value, self.values(point)))
        return np.asarray(0.5 * abs(self._by_problem(point.c * point.h, np.sum)) + costs)

    def certify(self, point: Point, tol: float, method: str, steps: int, stop: str | None) -> Solution:
        """Measure a point whose h is exact. `stop` says why the solver ended, and counts only if the conditions fail.

        Small residuals are not enough for a convex problem: where K or C is huge, they can leave a wide gap.
        """
        c, f = point.c, self.values(point)
        residual = self.residual(c, f)
        violations, convex = self._by_problem(abs(residual) / self.slope, np.max), self.loss.convex and self.definite
        primal = 0.5 * self._by_problem(c * point.h, np.sum) + self.costs(f)
        holds, gap, error_bound = (violations <= tol) & self._is_balanced(c), np.full(len(primal), np.inf), 0.0 * primal
        if convex:
            resolution = _RESOLUTION * self._by_problem(self.C[:, None] * self.slope * abs(f), np.sum)
            allowed = tol * self.magnitude(point) + resolution
            gap, error_bound = self._gap(point, f, residual, allowed)
            holds &= gap + error_bound <= allowed
        lengths = self.gram.lengths[self.rows, None]
        error_bound += 2.0**-52 * (
            8 * abs(primal) + self.gram.roundoffs * self._by_problem(abs(c) * lengths, np.sum) ** 2
        )
        # In a joint loss, a slope also moves with the row's other outputs.
        curvature = (1 + self.loss.joint) * abs(self._apply(self.loss.curvature, f)).max(axis=0)
        evidence = make_evidence(
            len(primal),
            stop,
            violation=violations,
            primal=primal,
            dual=primal - gap,
            gap_error=error_bound,
            allowed=tol,
            sensitivity=self._by_problem((curvature / self.slope)[None], np.max),
            holds=holds,
            convex=convex,
        )
        evidence = with_error(evidence, self.basis.rounding_error(point.d), abs(c).sum(axis=0))
        coef, null_coef = self.coefficients(point)
        h = point.h.reshape(coef.shape)
        return Solution(coef, null_coef, evidence, method, steps, h, np.zeros_like(h))

    def coefficients(self, point: Point) -> tuple[Floats, Floats]:
        """Those of the kernel's functions and of the null space's, shaped to match y."""
        null_coef = self.basis.mixing @ point.d
        return point.c.reshape(self.y.shape), null_coef.reshape(len(null_coef), *self.y.shape[1:])

    def _is_balanced(self, c: Floats) -> Mask:
        """Whether Tᵀc = 0. Where the null space fits alone, c is all rounding error, and counts as 0."""
        slip, size = (np.sqrt(self._by_problem(part**2, np.sum)) for part in (self.basis.T.T @ c, c))
        pull = np.linalg.norm(self.C) * self.slope[: len(size)]
        return np.asarray(slip <= _BALANCED * size + _RESOLUTION * pull)

    def _gap(self, point: Point, f: Floats, residual: Floats, allowed: Floats) -> tuple[Floats, Floats]:
        """The duality gap, and its doubt.

        For any z, c̃ = -C L′(z) is a dual point if Tᵀc̃ = 0, and no conjugate of L is needed to value it: the gap is
        ½(c - c̃)ᵀK(c - c̃) + Σ C [L(f) - L(z) - L′(z)(f - z)]. One Newton step from f gives a z with c̃ ≈ c. Where the
        loss is nearly straight that step can be far off, and f itself is the better z.
        """
        gap, error_bound = self._gap_from(point, f, f + self.newton_model(residual, f, self.radius)[1])
        if (gap + error_bound <= allowed).all():
            return gap, error_bound
        other, other_bound = self._gap_from(point, f, f)
        is_better = ~(gap + error_bound <= other + other_bound)
        return np.where(is_better, other, gap), np.where(is_better, other_bound, error_bound)

    def _gap_from(self, point: Point, f: Floats, z: Floats) -> tuple[Floats, Floats]:
        T, C = self.basis.T, self.C[:, None]
        for _ in range(_BALANCING_STEPS):
            slopes = self._apply(self.loss.derivative, z)
            dual = -C * slopes
            if not abs(T.T @ dual).max(initial=0.0) > 1e-15 * np.linalg.norm(dual):
                break
            curvature = self.newton_model(1e-3 * slopes, z, self.radius)[0]
            z = z + T @ curvature.normal_solver([T.T], 0)(T.T @ dual)
        else:
            dual = -C * self._apply(self.loss.derivative, z)
        apart = point.c - dual
        gap = np.maximum(self.costs(f) - self.costs(z) + self._by_problem(dual * (f - z), np.sum), 0.0)
        norm = self._by_problem((self.gram.lengths[self.rows] @ abs(apart))[None] ** 2, np.sum)  # a bound, for nothing
        if self.gram.needs_null_space or (norm > gap + 1e-12 * abs(self.costs(f))).any():
            norm = abs(self._by_problem(apart * self.product(apart, float32=True), np.sum))
        return gap + 0.5 * norm, self._by_problem(abs(point.d * (T.T @ dual)), np.sum)

    @cached_property
    def _constant(self) -> Floats:
        return np.zeros(self.shape) + best_constant(self.loss, self.y, self.C)

    def _apply(self, method: Any, f: Floats) -> Floats:
        """One of the loss's methods, with 0 on rows that are held out. Overflow is left to the line search."""
        Budget.current().check()  # with many outputs, these passes add up to seconds between products
        with np.errstate(over="ignore", invalid="ignore"):
            return np.where(self.C[:, None] > 0, _applied(method, self.y, f, self.loss.joint), 0.0)

    def _by_problem(self, values: Floats, reduce: Any) -> Floats:
        columns = reduce(values, axis=0)
        return np.asarray(reduce(columns, keepdims=True) if self.loss.joint else columns)


def best_constant(loss: Loss, y: Floats, weights: Floats) -> Floats:
    """For each output, the best of a few constants, which suit losses of a margin, of a residual and of a log mean."""
    columns, used = y.reshape(len(y), -1), weights > 0
    if loss.joint:
        return np.zeros(columns.shape[1])
    mean = weights @ columns / weights.sum()
    median = np.quantile(columns, 0.5, axis=0, weights=weights, method="inverted_cdf")
    candidates = np.array([0 * mean, mean, median, np.log(np.where(mean > 0, mean, 1.0))])
    with np.errstate(over="ignore", invalid="ignore"):
        values = [_applied(loss.value, y, np.zeros(columns.shape) + f, joint=False)[used] for f in candidates]
        costs = np.nan_to_num([weights[used] @ value for value in values], nan=np.inf, posinf=np.inf)
    if not np.isfinite(costs.min(axis=0)).all():
        raise ValueError(f"{loss!r} is NaN or infinite at f = 0 and at the mean of y. Check its `value`, and scale y.")
    return np.asarray(candidates[costs.argmin(axis=0), np.arange(len(mean))])


def _applied(method: Callable[[Floats, Floats], Floats], y: Floats, f: Floats, joint: bool) -> Floats:
    """What one of a loss's methods gives, with a row for each point."""
    values = np.asarray(method(y, f.reshape(y.shape)), np.float64)
    if values.shape != y.shape and not joint:
        raise ValueError(
            f"{method.__qualname__} returned shape {values.shape}. It must return a value for each row: "
            f"shape {y.shape}."
        )
    return values.reshape(len(y), -1)
