"""What a fit proves about itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mercer.compute.arrays import Floats

# From best to worst.
STATUSES = ("optimal", "stationary", "max_iter", "max_time", "stalled")


class Tolerance(NamedTuple):
    """The violation that a problem allows, and how much a unit of error in f can add to it, for each output."""

    allowed: float = math.inf
    sensitivity: Floats | float = 0.0


@dataclass(frozen=True)
class Certificate:
    """The state of a fit, measured in float64. Objectives are in the C form, ½‖h‖² + C Σ L.

    Attributes
    ----------
    status : str
        "optimal"; "stationary" if the conditions hold but the problem is not convex; or what stopped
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
    """

    status: str
    kkt_violation: float
    primal: float
    dual: float
    gap_error: float
    parts: tuple["Certificate", ...] = field(default=(), repr=False)
    centers: int | None = None

    @property
    def converged(self) -> bool:
        """Whether the optimality conditions hold to within the tolerance."""
        return self.status in ("optimal", "stationary")

    @property
    def gap(self) -> float:
        """primal - dual: at most this much is left to gain."""
        return self.primal - self.dual

    def with_error(self, errors: Floats, tolerance: Tolerance, coef: Floats) -> "Certificate":
        """The certificate of a function whose outputs differ from this one's by up to `errors` on any row."""
        added, costs = np.atleast_1d(tolerance.sensitivity * errors, abs(coef).sum(axis=0) * errors)
        parts = self.parts or [self]
        if len(parts) != len(added):  # the outputs are not separate problems
            added, costs = np.full(len(parts), added.max()), np.full(len(parts), costs.sum())
        each = zip(parts, added.tolist(), costs.tolist(), strict=True)
        parts = [part._loosened(more, cost, tolerance.allowed) for part, more, cost in each]
        return self.worst_of(parts) if self.parts else parts[0]

    def _loosened(self, added: float, cost: float, allowed: float) -> "Certificate":
        violation = self.kkt_violation + added
        status = "stalled" if self.converged and not violation <= allowed else self.status
        return replace(self, status=status, kkt_violation=violation, gap_error=self.gap_error + cost)

    @classmethod
    def worst_of(cls, parts: Sequence["Certificate"]) -> "Certificate":
        worst = max(parts, key=lambda part: (STATUSES.index(part.status), part.kkt_violation))
        return replace(worst, parts=tuple(parts))

    def __str__(self) -> str:
        scope = f" (the worst of {len(self.parts)} problems)" if len(self.parts) > 1 else ""
        scope += "" if self.centers is None else f", for the problem restricted to {self.centers} centres"
        return (
            f"{self.status}: KKT violation {self.kkt_violation:.3g}, primal {self.primal:.7g}, "
            f"dual {self.dual:.7g}, gap {self.gap:.3g} ± {self.gap_error:.1g}{scope}"
        )
