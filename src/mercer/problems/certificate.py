"""What a fit proves about itself, and the one place where that becomes a status.

Solvers never write a status. A problem measures a solution, and leaves its `EVIDENCE`. Whatever is learnt later, such
as the rounding error of the model's own coefficients, is added to that. `certificate_of` then gives the verdict.
"""

from dataclasses import dataclass, field, fields, replace
from itertools import repeat
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from mercer.compute.arrays import Array, Floats, Indices

STATUSES = ("optimal", "stationary", "max_iter", "max_time", "stalled")  # from best to worst
_ROUNDING = 1e-6  # of f, for a fit that is exact

# One record for each separate problem. `allowed` is the violation that the tolerance allows, and `sensitivity` is how
# much a unit of error in f can add to the violation. `holds` says that the optimality conditions are met. If they are
# not, `stop` is the number of the status that says why the solver ended.
_MEASURES = ("violation", "primal", "dual", "gap_error", "allowed", "sensitivity")
EVIDENCE = np.dtype(
    [*((name, float) for name in _MEASURES), ("stop", np.int32), ("holds", bool), ("convex", bool)], True
)


class _Parts:
    """The field `Certificate.parts`. It may be given evidence, since millions of pairs would take seconds to list."""

    def __set__(self, owner: "Certificate", parts: Any) -> None:
        vars(owner)["parts"] = parts

    def __get__(self, owner: "Certificate | None", kind: type | None = None) -> tuple["Certificate", ...]:
        if owner is None:
            return ()
        if isinstance(parts := vars(owner)["parts"], np.ndarray):
            statuses = map(STATUSES.__getitem__, _status_numbers(parts).tolist())
            columns = [parts[name].tolist() for name in _MEASURES[:4]]
            vars(owner)["parts"] = tuple(map(Certificate, statuses, *columns, repeat(()), repeat(owner.centers)))
        return cast(tuple[Certificate, ...], vars(owner)["parts"])


@dataclass(frozen=True, repr=False)
class Certificate:
    """The state of a fit, measured in float64. Objectives are in the C form, ½‖h‖² + C Σ L.

    Attributes
    ----------
    status : str
        It is "optimal"; "stationary" if the conditions hold but the problem is not convex; or what stopped
        the fit short: "max_iter", "max_time" or "stalled".
    kkt_violation : float
        The largest violation of the optimality conditions, in the units of f. It is what `tol` bounds.
    primal, dual : float
        The optimal objective lies between these two, if the problem is convex.
    gap_error : float
        A conservative estimate of the rounding error in `primal`, `dual` and `gap`.
    parts : tuple of Certificate
        With several classes or outputs, one for each problem; the other fields are then the worst one's.
    centers : int or None
        If not None, all of this concerns the restricted problem, in which h lies in the span of this many centres.
        The violation is then a root mean square over the rows.

    Examples
    --------
    >>> from mercer import SVC
    >>> certificate = SVC(kernel="linear").fit([[-1], [1]], [0, 1]).certificate_
    >>> certificate.status, round(certificate.primal, 6), round(certificate.dual, 6)
    ('optimal', 0.5, 0.5)
    """

    status: str
    kkt_violation: float
    primal: float
    dual: float
    gap_error: float
    parts: _Parts = _Parts()
    centers: int | None = None

    @property
    def converged(self) -> bool:
        """Whether the optimality conditions hold to within the tolerance."""
        return self.status in ("optimal", "stationary")

    @property
    def gap(self) -> float:
        """primal - dual: at most this much is left to gain."""
        return self.primal - self.dual

    @property
    def resolution(self) -> float:
        """The least difference in f that the fit can be trusted to show: twice the violation, plus rounding.

        A row that belongs on the margin is within this of it, and an f that varies by less is in effect constant.
        """
        return 2 * self.kkt_violation + _ROUNDING

    def __repr__(self) -> str:
        shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.name != "parts")
        return f"Certificate({', '.join(shown)})"

    def __str__(self) -> str:
        scope = f" (the worst of {len(self.parts)} problems)" if len(self.parts) > 1 else ""
        scope += "" if self.centers is None else f", for the problem restricted to {self.centers} centres"
        return (
            f"{self.status}: KKT violation {self.kkt_violation:.3g}, primal {self.primal:.7g}, "
            f"dual {self.dual:.7g}, gap {self.gap:.3g} ± {self.gap_error:.1g}{scope}"
        )


@dataclass(frozen=True, eq=False)
class Solution:
    """The function Σ_i coef_i K(x_i, ·) + Σ_k null_coef_k φ_k, with the evidence that it solves a problem.

    Several outputs have a column each. The problems of a batch lie end to end in `coef`, `h` and `error`, and have a
    column each in `null_coef`.

    Attributes
    ----------
    method : the name of the route that found it.
    steps : the solver's steps; for a batch, those of each problem.
    h : the first sum at each of the problem's points.
    error : that of h, where it is float32 work that the evidence did not need to redo.
    accumulated_error : what the rounding of many float64 updates may have added to any entry of h.
    dual : the quadratic program's own solution, if that had other variables or another scale.
    weights : by each problem's number, those of the Gram's features, where `coef` does not give them closely enough.
    """

    coef: Floats
    null_coef: Floats
    evidence: Array
    method: str
    steps: Any
    h: Floats
    error: Floats
    accumulated_error: float = 0.0
    dual: "Solution | None" = None
    weights: dict[int, Floats] = field(default_factory=dict)

    @property
    def certificate(self) -> Certificate:
        return certificate_of(self.evidence)

    @property
    def converged(self) -> bool:
        return bool(self.evidence["holds"].all())

    @property
    def stop(self) -> str | None:
        """What stopped the solver short, or None if it converged."""
        return None if self.converged else STATUSES[_status_numbers(self.evidence).max()]

    @property
    def is_measured(self) -> bool:
        """Whether there was time to compute h, and so the evidence."""
        return bool(np.isfinite(self.evidence["violation"]).all())

    def part(self, number: int, variables: slice) -> "Solution":
        """The solution of one problem of a batch."""
        dual = None if self.dual is None else self.dual.part(number, variables)
        null_coef, evidence = self.null_coef[:, number], self.evidence[number : number + 1]
        own = replace(self.on(variables), weights={0: self.weights[number]} if number in self.weights else {})
        return replace(own, null_coef=null_coef, evidence=evidence, steps=self.steps[number], dual=dual)

    def on(self, variables: Indices | slice) -> "Solution":
        """The same function, for a problem with only these variables."""
        return replace(self, coef=self.coef[variables], h=self.h[variables], error=self.error[variables], dual=None)

    @classmethod
    def joined(cls, parts: list["Solution"]) -> "Solution":
        """The solution of a batch, from those of its problems."""
        duals = [part.dual for part in parts if part.dual is not None]
        return cls(
            np.concatenate([part.coef for part in parts]),
            np.transpose([part.null_coef for part in parts]),
            np.concatenate([part.evidence for part in parts]),
            ", ".join(dict.fromkeys(part.method for part in parts)),
            np.array([part.steps for part in parts]),
            np.concatenate([part.h for part in parts]),
            np.concatenate([part.error for part in parts]),
            max(part.accumulated_error for part in parts),
            cls.joined(duals) if len(duals) == len(parts) else None,
            {number: part.weights[0] for number, part in enumerate(parts) if part.weights},
        )


def make_evidence(count: int, stop: str | None, **values: ArrayLike) -> Array:
    """The evidence for so many problems. Fields that are not given are 0, or false."""
    evidence = np.zeros(count, EVIDENCE)
    for name, value in (values | {"stop": STATUSES.index(stop or "stalled")}).items():
        evidence[name] = value
    return evidence


def no_evidence(count: int) -> Array:
    """That of problems whose time ran out before anything could be measured."""
    return make_evidence(count, "max_time", violation=np.inf, primal=np.inf, dual=-np.inf)


def amended(evidence: Array, **values: ArrayLike) -> Array:
    """A copy with other values in some fields."""
    evidence = evidence.copy()
    for name, value in values.items():
        evidence[name] = value
    return evidence


def with_error(evidence: Array, errors: Floats, sizes: Floats) -> Array:
    """The evidence for a function whose outputs are off by up to `errors` on any row. `sizes` are their Σ|coef|."""
    errors, costs = np.atleast_1d(errors, sizes * errors)
    if len(errors) != len(evidence):  # the outputs are not separate problems
        errors, costs = errors.max(), costs.sum()
    violation = evidence["violation"] + evidence["sensitivity"] * errors
    holds = evidence["holds"] & (violation <= evidence["allowed"])
    return amended(evidence, violation=violation, holds=holds, gap_error=evidence["gap_error"] + costs)


def certificate_of(evidence: Array, centers: int | None = None) -> Certificate:
    """The verdict on one problem, or on the worst of several."""
    numbers = _status_numbers(evidence)
    worst = 0 if len(numbers) == 1 else np.where(numbers == numbers.max(), evidence["violation"], -np.inf).argmax()
    violation, primal, dual, gap_error = evidence[worst].item()[:4]
    parts = evidence if len(evidence) > 1 else ()
    return Certificate(STATUSES[numbers[worst]], violation, primal, dual, gap_error, parts, centers)


def _status_numbers(evidence: Array) -> Array:
    return np.where(evidence["holds"], ~evidence["convex"], evidence["stop"])
