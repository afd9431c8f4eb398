"""The quadratic program that every piecewise quadratic loss leads to, in the signed coefficients:

    minimise  ½ cᵀKc + Σ ψ_i(c_i)   subject to   Σ_{i in group g} c_i = totals[g].

One group gives f an intercept, and none leaves it without. The ν forms have two.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from mercer.compute.arrays import Array, Floats, Indices, Mask
from mercer.compute.tiles import FEWEST_TO_HALVE
from mercer.gram import Gram
from mercer.problems import conditions
from mercer.problems.certificate import Solution, make_evidence
from mercer.problems.conditions import SENSITIVITY, THINNEST_MARGIN, Programs

# Rounding error, as a share of the margin, at which an unbounded problem is given up. Descent keeps
# Σ|c| under 8/distance², so the hulls are then within about 3e-7 of the points' length in feature space.
_UNRESOLVED = 1e-2
_FLOAT32_LIMIT = 0.1  # float32 drifts if one coefficient's error could be this share of f's size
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

    @classmethod
    def of(cls, qp: "DualQP", solution: Solution, factor: Floats | float = 1.0) -> "Iterate":
        """A multiple of a solution, for a program on the same rows."""
        c, h, error = factor * solution.coef, factor * solution.h, factor * solution.error
        return cls(qp.gram, qp.rows, c, h, error, float(np.max(factor)) * solution.accumulated_error)

    def copy(self) -> "Iterate":
        return replace(self, c=self.c.copy(), h=self.h.copy(), error=self.error.copy())

    def part(self, variables: slice) -> "Iterate":
        """A view of those variables, for one of several problems that lie end to end."""
        c, h, error = self.c[variables], self.h[variables], self.error[variables]
        return Iterate(self.gram, self.rows[variables], c, h, error, self.accumulated_error)

    def propagate(self, targets: Indices, moved: Indices, change: Floats, float32: bool) -> None:
        """Bring h up to date on `targets`, after c[moved] has changed by `change`."""
        if len(targets) and len(moved):
            self.add(targets, *self.effect(targets, moved, change, float32))

    def effect(self, targets: Indices, moved: Indices, change: Floats, float32: bool) -> tuple[Floats, Floats | None]:
        """What that change adds to h, and in float32 to its error."""
        factors = self.rows[targets], self.rows[moved], change
        return self.gram.float32_product(*factors) if float32 else (self.gram.product(*factors), None)

    def add(self, targets: Indices, values: Floats, errors: Floats | None) -> None:
        np.add.at(self.h, targets, values)
        if errors is not None:
            np.add.at(self.error, targets, errors)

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
    intercepts: Floats
    grad_up: Floats  # less the intercept, so that a variable violates if grad_up > 0 or grad_low < 0
    grad_low: Floats


@dataclass(eq=False)
class DualQP:
    """One dual problem, or a batch of them.

    Attributes
    ----------
    rows : the Gram's row for each variable, so that class pairs and folds can share one Gram.
    terms : ψ for each variable, and its group.
    totals : a number for each group. In a batch, each may be an array with an entry for each problem.
    unit : the size of f to which a tolerance is relative. None means the margin: half the distance
        between the two groups' intercepts.
    starts : in a batch, where each problem's variables start, and then their number.
    """

    gram: Gram
    rows: Indices
    terms: Array
    totals: tuple[Any, ...] = (0.0,)
    unit: float | None = 1.0
    starts: Indices | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def lengths(self) -> Floats:
        return self.gram.lengths[self.rows]

    @cached_property
    def programs(self) -> Programs:
        """The form in which compiled code takes one problem and a batch alike."""
        starts = np.array([0, len(self)]) if self.starts is None else self.starts
        totals = np.empty((len(starts) - 1, len(self.totals)))
        for group, total in enumerate(self.totals):
            totals[:, group] = total
        return Programs(starts, self.terms, totals, float(self.unit or 0.0))

    @property
    def sizes(self) -> Indices:
        """Each problem's number of variables."""
        return self.programs.starts[1:] - self.programs.starts[:-1]

    def part(self, number: int) -> tuple[slice, "DualQP"]:
        """One problem's variables, and that problem."""
        starts, _, totals, _ = self.programs
        own = slice(starts[number], starts[number + 1])
        return own, DualQP(self.gram, self.rows[own], self.terms[own], tuple(totals[number].tolist()), self.unit)

    def feasible(self, start: Floats | None = None) -> Floats:
        """Coefficients that meet the bounds and the totals, near `start` if that is given."""
        if (start is None or not start.any()) and not self.programs.totals.any():
            return np.zeros(len(self))
        c = np.zeros(len(self)) if start is None else np.array(start, np.float64)
        conditions.meet_totals(self.programs, c)
        return c

    def begin(self, start: Floats | Iterate | None, float32: bool) -> Iterate:
        """A new, feasible iterate near `start`."""
        if not isinstance(start, Iterate):
            return Iterate.at(self.gram, self.rows, self.feasible(start), float32)
        c = self.feasible(start.c)
        iterate, moved = replace(start.copy(), gram=self.gram, rows=self.rows, c=c), np.flatnonzero(c != start.c)
        iterate.propagate(np.arange(len(self)), moved, (c - start.c)[moved], float32)
        return iterate

    def float32_shares(self) -> Floats:
        """For each problem, the error that one coefficient could bring to h in float32, as a share of f's size."""
        error, terms, starts = self.gram.float32_error, self.terms, self.programs.starts[:-1]
        if error is None:
            return np.full(len(starts), np.inf)
        span = np.maximum.reduceat(terms["target"], starts) - np.minimum.reduceat(terms["target"], starts)
        widest = np.maximum.reduceat(terms["high"] - terms["low"], starts)
        return np.asarray(error * widest / np.maximum(self.unit or 1.0, span / 2))

    def suits_float32(self) -> Mask:
        """Whether float32 alone is likely to reach the tolerance, for each problem."""
        return self.float32_shares() < _FLOAT32_LIMIT

    def kkt(self, iterate: Iterate, active: Indices) -> KKT:
        intercepts, up, low = np.zeros(len(self.totals)), np.empty(len(active)), np.empty(len(active))
        return KKT(conditions.kkt(self.terms, iterate.c, iterate.h, active, intercepts, up, low), intercepts, up, low)

    def objective(self, iterate: Iterate) -> float:
        """½ cᵀKc + Σ ψ, which a solver lowers."""
        return -conditions.objectives(self.terms, iterate.c, iterate.h, iterate.error, 0.0, np.zeros(0))[1]

    def rounding_errors(self, c: Floats) -> Floats:
        """What float64 rounding may add to each problem's violation."""
        starts, gram = self.programs.starts, self.gram
        errors = np.empty(len(starts) - 1)
        conditions.rounding_errors(starts, self.terms, c, self.lengths, gram.roundoffs, gram.compensated, errors)
        return errors

    def rounding_error(self, c: Floats) -> float:
        """The same for a single problem. It raises if that shows the problem to be unbounded."""
        rounding = float(self.rounding_errors(c)[0])
        if not rounding < _UNRESOLVED * (self.unit or np.inf) or abs(c).max() > _DIVERGED:
            self._refuse_if_unbounded(c, rounding)
        return rounding

    def tolerance(self, tol: float, intercepts: Floats) -> Any:
        """The violation that `tol` allows."""
        return tol * (self.unit or np.maximum(0.0, (intercepts[1] - intercepts[0]) / 2))

    def lacks_margin(self, intercepts: Floats, rounding: Any) -> Any:
        """Whether the unit is the margin, and that is too near rounding error to measure anything by."""
        return self.unit is None and ~(self.tolerance(1.0, intercepts) > THINNEST_MARGIN * np.maximum(rounding, 1e-150))

    def floor(self, intercepts: Floats, rounding: float) -> float:
        """The least violation that is worth working for. With no margin, it need only be enough to be sure of that."""
        return rounding / 2 * (THINNEST_MARGIN if self.lacks_margin(intercepts, rounding) else 1.0)

    def certify(
        self,
        iterate: Iterate,
        tol: float,
        method: str,
        steps: Any,
        stop: str | None = None,
        check: bool = True,
        intercepts: Floats | None = None,
        rounding: float | None = None,
    ) -> Solution:
        """Measure an iterate. `stop` says why the solver ended, and counts only if the conditions do not hold.

        Without `check`, float32 values of h are taken as they are, and only the gap's error tells of them.
        `intercepts` are kept if the conditions do not hold, for then those are no guide to the intercept.
        `rounding` is the error of a single problem's h, if that was not computed from c.
        """
        starts, c = self.programs.starts, iterate.c
        count, longest = len(starts) - 1, max(2, self.sizes.max())
        if self.starts is not None:
            roundings = self.rounding_errors(c)
        else:
            roundings = np.array([self.rounding_error(c) if rounding is None else rounding])
        evidence = make_evidence(count, stop, sensitivity=SENSITIVITY, convex=self.gram.definite)
        found = np.full((count, len(self.totals)), np.nan)
        if intercepts is not None:
            found[:] = intercepts.T
        arrays = c, iterate.h, iterate.error, roundings + iterate.accumulated_error
        scratch, unsettled = (np.arange(longest), np.empty((3, longest))), np.empty(count, bool)
        conditions.measure(self.programs, *arrays, tol, *scratch, found, evidence, unsettled)
        if check and unsettled.any():
            for variables, part in map(self.part, unsettled.nonzero()[0].tolist()):
                part.settle(iterate.part(variables))
            return self.certify(iterate, tol, method, steps, stop, False, intercepts)
        for number in () if self.gram.definite else evidence["holds"].nonzero()[0].tolist():
            variables = slice(starts[number], starts[number + 1])
            evidence["convex"][number] = self._looks_convex(self.rows[variables], c[variables])
        null_coef = found[0] if self.starts is None else found.T
        return Solution(c, null_coef, evidence, method, steps, iterate.h, iterate.error, iterate.accumulated_error)

    def settle(self, iterate: Iterate) -> None:
        """Make h exact wherever float32 could be hiding one of the two rows that set the violation."""
        marks = np.empty(len(self))
        while conditions.mark_doubtful(*self.kkt(iterate, np.arange(len(self)))[2:], iterate.error, marks):
            iterate.refresh(np.flatnonzero(marks))

    def _looks_convex(self, rows: Indices, c: Floats) -> bool:
        samples = (rows, rows[c != 0]) if len(rows) > 300 else (rows,)
        return all(self.gram.looks_definite(sample, centered=bool(self.totals)) for sample in samples)

    def _refuse_if_unbounded(self, c: Floats, rounding: float) -> None:
        terms = self.terms
        open_ended = np.where(c > 0, np.isinf(terms["high"]) & (terms["above"] == 0), False)
        open_ended |= np.where(c < 0, np.isinf(terms["low"]) & (terms["below"] == 0), False)
        is_swamped = not rounding < _UNRESOLVED * np.ptp(terms["target"]) / 2
        if (open_ended & (is_swamped | (abs(c) > _DIVERGED))).any():
            raise NotSeparableError(conflicting_rows(self.gram, self.rows, terms, len(self.totals), c))
        if not self.gram.definite and not abs(c).max() <= _DIVERGED:
            raise ValueError(
                "The fit diverges: the kernel is not non-negative definite on these points, and this loss does not "
                "bound the coefficients. Use a definite kernel such as 'rbf', the hinge loss, or a larger lam."
            )


_SHARE = 1e-6  # of the largest coefficient; those that are not diverging are far smaller
_MOST_TO_THIN = 300  # rows, which take a few milliseconds
_FLAT = 1e-13  # eigenvalues under this, of K with a unit diagonal, are rounding error


class NotSeparableError(ValueError):
    """No function that float64 can resolve meets a hard margin (`C=np.inf`, or `lam=0`). It is a `ValueError`.

    Parameters
    ----------
    rows : ndarray of int
        The training rows that conflict, which the error keeps as `rows`. For a classifier, the convex hulls of their
        two classes meet in feature space, or are closer than float64 resolves.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import SVC, NotSeparableError
    >>> try:
    ...     SVC(kernel="linear", C=np.inf).fit([[0], [1], [2]], [0, 1, 0])
    ... except NotSeparableError as error:
    ...     print(error.rows)
    [0 1 2]
    """

    def __init__(self, rows: Indices) -> None:
        self.rows = np.asarray(rows)
        shown = ", ".join(map(str, self.rows[:10])) + (", ..." if len(self.rows) > 10 else "")
        super().__init__(
            f"The hard margin (C=inf) was not found: under this kernel rows {shown} conflict, exactly or to within "
            "float64's precision. Use a finite C (a lam above 0) or a more flexible kernel, such as one with a larger "
            "gamma, or correct those rows (they are in this error's `rows`)."
        )

    def __reduce__(self) -> tuple[type, tuple[Indices]]:
        return type(self), (self.rows,)


def conflicting_rows(gram: Gram, rows: Indices, terms: Array, groups: int, c: Floats) -> Indices:
    """The rows to blame when a hard margin does not exist, from coefficients that are diverging."""
    with np.errstate(over="ignore", invalid="ignore"):  # a long point pulls hard with a small coefficient
        sizes = np.nan_to_num(abs(np.array([c, c * gram.lengths[rows]])), nan=np.inf)
    named = ((sizes >= _SHARE * sizes.max(axis=1, keepdims=True)) & (sizes > 0)).any(axis=0).nonzero()[0]
    if len(named) <= _MOST_TO_THIN and gram.definite and np.isfinite(c).all():
        named = named[_essential(gram, rows[named], terms[named], groups, np.sign(c[named]))]
    return np.unique(rows[named])


def _essential(gram: Gram, rows: Indices, terms: Array, groups: int, signs: Floats) -> Indices:
    """Few of these that conflict by themselves: at most two more than feature space has dimensions.

    A conflict is a direction, with these signs, that gains in the linear terms but changes neither h nor the
    totals. Non-negative least squares finds one whose columns are independent.
    """
    from scipy.optimize import nnls

    lengths = np.where(gram.lengths[rows] > 0, gram.lengths[rows], 1.0)
    values, vectors = linalg.eigh(gram.block(rows, rows) / lengths / lengths[:, None])
    features = (vectors * np.sqrt(np.where(values > _FLAT * len(rows), values, 0.0))).T
    linear = (
        np.vstack([terms["group"] == np.arange(groups)[:, None], terms["target"] - signs * terms["tube"]]) / lengths
    )
    system = np.vstack([features, linear / np.maximum(abs(linear).max(axis=1, keepdims=True), 1e-300)]) * signs
    try:
        weights = nnls(system, np.arange(len(system)) == len(system) - 1)[0]
    except RuntimeError:  # it ran out of iterations
        return np.arange(len(rows))
    return weights.nonzero()[0] if weights.any() else np.arange(len(rows))
