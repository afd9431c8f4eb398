"""What a fit proves about itself."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

# From best to worst.
STATUSES = ("optimal", "stationary", "max_iter", "max_time", "stalled")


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
