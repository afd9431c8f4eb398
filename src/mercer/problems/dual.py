"""The quadratic program that every piecewise quadratic loss leads to, in the signed coefficients:

    minimise  ½ cᵀKc + Σ ψ_i(c_i)   subject to   Σ_{i in group g} c_i = totals[g].

One group gives f an intercept, and none leaves it without. The ν forms have two.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices, Mask
from mercer.compute.tiles import FEWEST_TO_HALVE
from mercer.gram import Gram
from mercer.problems import conditions
from mercer.problems.certificate import Certificate, Tolerance
from mercer.problems.conflict import NotSeparableError, conflicting_rows

# Rounding error, as a share of the margin, at which an unbounded problem is given up. Descent keeps
# Σ|c| under 8/distance², so the hulls are then within about 3e-7 of the points' length in feature space.
_UNRESOLVED = 1e-2
_THINNEST_MARGIN = 1e3  # rounding errors; the default tolerance could not be met on a thinner one
_FLOAT32_LIMIT = 0.1  # float32 is not tried if one coefficient's error could be this share of f's size
_WHOLE = np.zeros(1, np.intp)
_DIVERGED = 1e90  # points at the origin of feature space add no rounding error, however far their coefficients run


@dataclass
class Iterate:
    """c, h ≈ Kc, and a conservative estimate of the float32 error in each h_i.

    An entry whose error is 0 is exact: it has only ever been computed in float64.
    """

    gram: Gram
    rows: Indices  # the Gram's row for each variable
    c: Floats
    h: Floats
    error: Floats
    accumulated_error: float = 0.0  # what the rounding errors of many float64 updates may have added to any h_i

    @classmethod
    def at(cls, gram: Gram, rows: Indices, c: Floats, float32: bool = False) -> "Iterate":
        iterate, support = cls(gram, rows, c, np.zeros(len(c)), np.zeros(len(c))), np.flatnonzero(c)
        iterate.propagate(np.arange(len(c)), support, c[support], float32)
        return iterate

    def part(self, variables: slice) -> "Iterate":
        """A view of those variables, for one of several problems that lie end to end."""
        c, h, error = self.c[variables], self.h[variables], self.error[variables]
        return Iterate(self.gram, self.rows[variables], c, h, error, self.accumulated_error)

    def propagate(self, targets: Indices, moved: Indices, change: Floats, float32: bool) -> None:
        """Bring h up to date on `targets`, after c[moved] has changed by `change`."""
        if not len(targets) or not len(moved):
            return
        if float32:
            values, errors = self.gram.rough_matvec(self.rows[targets], self.rows[moved], change)
            np.add.at(self.error, targets, errors)
        else:
            values = self.gram.matvec(self.rows[targets], self.rows[moved], change)
        np.add.at(self.h, targets, values)

    def refresh(self, targets: Indices) -> None:
        """Make h exact on `targets`, from the coefficients alone."""
        support = np.flatnonzero(self.c)
        self.h[targets] = self.error[targets] = 0.0
        if len(support) >= FEWEST_TO_HALVE and np.count_nonzero(self.c[targets]) == len(support):
            self.propagate(support, support, self.c[support], float32=False)  # by itself, it is a symmetric product
            targets = targets[self.c[targets] == 0]
        self.propagate(targets, support, self.c[support], float32=False)


class KKT(NamedTuple):
    """The optimality conditions on some variables; see `conditions`."""

    violation: float
    levels: Floats
    grad_up: Floats  # less the level, so that a variable violates if rise > 0 or fall < 0
    grad_low: Floats


@dataclass(frozen=True, eq=False)
class Solution:
    """f = Σ_i coef_i K(x_i, ·) + levels[group], where h holds the sum at each of the problem's points."""

    coef: Floats
    levels: Floats
    certificate: Certificate
    steps: int
    h: Floats
    error: Floats  # of h, where it is float32 work that the certificate did not need to redo
    accumulated_error: float = 0.0  # see `Iterate`
    tolerance: Tolerance = field(default_factory=Tolerance)

    @property
    def intercept(self) -> float:
        return float(self.levels[0]) if len(self.levels) else 0.0

    def as_iterate(self, problem: "DualQP", factor: float = 1.0) -> Iterate:
        """A multiple of this solution, for a problem on the same rows."""
        c, h, error = factor * self.coef, factor * self.h, factor * self.error
        return Iterate(problem.gram, problem.rows, c, h, error, factor * self.accumulated_error)

    def with_levels(self, levels: Floats) -> "Solution":
        return replace(self, levels=levels)


@dataclass(eq=False)
class DualQP:
    """One dual problem.

    Attributes
    ----------
    rows : the Gram's row for each variable, so that class pairs and folds can share one Gram.
    terms : ψ for each variable, and its group.
    unit : the size of f to which a tolerance is relative. None means the margin: half the distance
        between the two groups' levels.
    """

    gram: Gram
    rows: Indices
    terms: Array
    totals: tuple[float, ...] = (0.0,)
    unit: float | None = 1.0
    lengths: Floats = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.lengths = self.gram.lengths[self.rows]

    def __len__(self) -> int:
        return len(self.rows)

    def feasible(self, start: Floats | None = None) -> Floats:
        """Coefficients that meet the bounds and the totals, near `start` if that is given."""
        if start is None and not any(self.totals):
            return np.zeros(len(self))
        low, high = self.terms["low"], self.terms["high"]
        c = np.zeros(len(self)) if start is None else np.clip(start, low, high)
        for bound in (low, high):  # rescaling must not lift a coefficient off its bound
            c = np.where(abs(c - bound) <= 1e-12 * abs(c), bound, c)
        for group, total in enumerate(self.totals):
            members = np.flatnonzero(self.terms["group"] == group)
            c[members] = _meet_total(c[members], low[members], high[members], total)
        return c

    def begin(self, start: Floats | Iterate | None, float32: bool) -> Iterate:
        """A new, feasible iterate near `start`."""
        if not isinstance(start, Iterate):
            return Iterate.at(self.gram, self.rows, self.feasible(start), float32)
        iterate = Iterate(
            self.gram, self.rows, self.feasible(start.c), start.h.copy(), start.error.copy(), start.accumulated_error
        )
        moved = np.flatnonzero(iterate.c != start.c)
        iterate.propagate(np.arange(len(self)), moved, (iterate.c - start.c)[moved], float32)
        return iterate

    def suits_float32(self, starts: Indices = _WHOLE) -> Mask:
        """Whether float32 is worth trying: for the whole, or for each problem of a batch."""
        error, terms = self.gram.float32_error, self.terms
        if error is None:
            return np.zeros(len(starts), bool)
        span = np.maximum.reduceat(terms["target"], starts) - np.minimum.reduceat(terms["target"], starts)
        widest = np.maximum.reduceat(terms["high"] - terms["low"], starts)
        return np.asarray(error * widest < _FLOAT32_LIMIT * np.maximum(self.unit or 1.0, span / 2))

    def kkt(self, iterate: Iterate, active: Indices) -> KKT:
        levels, grad_up, grad_low = np.zeros(len(self.totals)), np.empty(len(active)), np.empty(len(active))
        return KKT(
            conditions.kkt(self.terms, iterate.c, iterate.h, active, levels, grad_up, grad_low),
            levels,
            grad_up,
            grad_low,
        )

    def objective(self, iterate: Iterate) -> float:
        """½ cᵀKc + Σ ψ, which a solver lowers."""
        return -conditions.objectives(self.terms, iterate.c, iterate.h, iterate.error, 0.0, np.zeros(0))[1]

    def noise(self, c: Floats) -> float:
        """What float64 rounding may add to a violation. It raises if that shows the problem to be unbounded."""
        noise = conditions.rounding_error(self.terms, c, self.lengths, self.gram.rounding, self.gram.compensated)
        if not noise < _UNRESOLVED * (self.unit or np.inf) or abs(c).max() > _DIVERGED:
            self._refuse_if_unbounded(c, noise)
        return noise

    def tolerance(self, tol: float, levels: Floats) -> float:
        """The violation that `tol` allows."""
        return tol * (self.unit or max(0.0, (levels[1] - levels[0]) / 2))

    def lacks_margin(self, levels: Floats, noise: float) -> bool:
        """Whether the unit is the margin, and that is too near rounding error to measure anything by."""
        return self.unit is None and not self.tolerance(1.0, levels) > _THINNEST_MARGIN * max(noise, 1e-150)

    def floor(self, levels: Floats, noise: float) -> float:
        """The least violation that is worth working for. With no margin, it need only be enough to be sure of that."""
        return noise / 2 * (_THINNEST_MARGIN if self.lacks_margin(levels, noise) else 1.0)

    def certify(
        self,
        iterate: Iterate,
        tol: float,
        steps: int,
        stop: str | None,
        check: bool = True,
        levels: Floats | None = None,
    ) -> Solution:
        """Judge an iterate. `stop` says why the solver ended, and counts only if the conditions do not hold.

        Without `check`, float32 values of h are taken as they are, and only `gap_error` tells of their doubt.
        `levels` are kept if the conditions do not hold, for then they are no guide to the intercept.
        """
        everything = np.arange(len(self))
        kkt = self.kkt(iterate, everything)
        while check and iterate.error.any():
            # The violation is set by two rows, and float32 must not be able to hide either.
            grad_up, grad_low, error = kkt.grad_up, kkt.grad_low, iterate.error
            reach = min((grad_up - error).max(), -(grad_low + error).min())
            doubtful = np.flatnonzero((error > 0) & ~(np.maximum(grad_up, -grad_low) + error < reach))
            if not len(doubtful):
                break
            iterate.refresh(doubtful)
            kkt = self.kkt(iterate, everything)
        noise = self.noise(iterate.c) + iterate.accumulated_error
        status = stop or "stalled"
        holds = kkt.violation + noise <= self.tolerance(tol, kkt.levels) and self._meets_totals(iterate.c)
        if holds and not self.lacks_margin(kkt.levels, noise):
            status = "optimal" if self.gram.definite or self._looks_convex(iterate.c) else "stationary"
            levels = None
        levels = kkt.levels if levels is None else levels
        figures = conditions.objectives(self.terms, iterate.c, iterate.h, iterate.error, noise, levels)
        certificate = Certificate(status, kkt.violation, *figures)
        tolerance = Tolerance(self.tolerance(tol, kkt.levels), conditions.SENSITIVITY)
        return Solution(
            iterate.c, levels, certificate, steps, iterate.h, iterate.error, iterate.accumulated_error, tolerance
        )

    def _meets_totals(self, c: Floats) -> bool:
        """The solvers keep the totals, but the certificate does not take their word for it."""
        if not self.totals:
            return True
        sums = np.bincount(self.terms["group"], c, len(self.totals))
        return bool(abs(sums - self.totals).max() <= conditions.INFEASIBLE * abs(c).sum())

    def _looks_convex(self, c: Floats) -> bool:
        samples = (self.rows, self.rows[c != 0]) if len(self) > 300 else (self.rows,)
        return all(self.gram.looks_definite(rows, centered=bool(self.totals)) for rows in samples)

    def _refuse_if_unbounded(self, c: Floats, noise: float) -> None:
        terms = self.terms
        open_ended = np.where(c > 0, np.isinf(terms["high"]) & (terms["above"] == 0), False)
        open_ended |= np.where(c < 0, np.isinf(terms["low"]) & (terms["below"] == 0), False)
        is_swamped = not noise < _UNRESOLVED * np.ptp(terms["target"]) / 2
        if (open_ended & (is_swamped | (abs(c) > _DIVERGED))).any():
            raise NotSeparableError(conflicting_rows(self.gram, self.rows, terms, len(self.totals), c))
        if not self.gram.definite and not abs(c).max() <= _DIVERGED:
            raise ValueError(
                "The fit diverges: the kernel is not non-negative definite on these points, and this loss does not "
                "bound the coefficients. Use a definite kernel such as 'rbf', the hinge loss, or a larger lam."
            )


def _meet_total(c: Floats, low: Floats, high: Floats, total: float) -> Floats:
    """Move as few of c as possible, so that it sums to `total`: first toward zero, and then away from it."""
    for toward_zero in (True, False):
        missing = total - c.sum()
        if abs(missing) <= 1e-14 * abs(c).sum():
            break
        end = high if missing > 0 else low
        end = np.where(c * missing < 0, 0.0, c) if toward_zero else end
        # Those inside their box go first. The rest are spread evenly, in case the rows are sorted.
        inside = (c > low) & (c < high)
        order = np.argsort(np.arange(len(c)) * 0.6180339887498949 % 1 - inside, kind="stable")
        room = np.minimum(abs(end - c), 2 * abs(missing))[order]
        step = np.clip(abs(missing) - (np.cumsum(room) - room), 0.0, room)
        step[step <= 1e-14 * abs(missing)] = 0.0
        c = c.copy()
        c[order] = np.where(step >= room * (1 - 1e-12), end[order], c[order] + np.sign(missing) * step)
    return c
