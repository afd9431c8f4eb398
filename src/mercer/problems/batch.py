"""Many small problems, end to end, so that stating and judging them takes a few calls and not a few each."""

from dataclasses import dataclass

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices
from mercer.compute.jit import compiled
from mercer.compute.vectors import choose
from mercer.problems.certificate import Certificate
from mercer.problems.conditions import INFEASIBLE, kkt, objectives, rounding_error
from mercer.problems.dual import DualQP, Iterate


@dataclass(frozen=True, eq=False)
class Batch:
    """Problem k has the variables of `whole` from `starts[k]` up to `starts[k + 1]`, which sum to 0."""

    whole: DualQP
    starts: Indices

    def __len__(self) -> int:
        return len(self.starts) - 1

    def part(self, number: int) -> tuple[slice, DualQP]:
        part, whole = slice(self.starts[number], self.starts[number + 1]), self.whole
        return part, DualQP(whole.gram, whole.rows[part], whole.terms[part], whole.totals, whole.unit)

    def certify(self, iterate: Iterate, tol: float) -> tuple[Floats, list[Certificate | None]]:
        """The intercepts, and what `Problem.certify` would give; None unless that is "optimal" with no more work."""
        whole, gram, figures, n = self.whole, self.whole.gram, np.empty((len(self), 6)), np.diff(self.starts).max()
        arrays, spare = (iterate.c, iterate.h, iterate.error, whole.lengths), (np.arange(n), np.empty((2, n)))
        _judge(self.starts, whole.terms, *arrays, gram.rounding, gram.compensated, *spare, figures)
        allowed = whole.tolerance(tol, np.zeros(1)) if gram.definite else -1.0
        certificates = [
            Certificate("optimal", violation, primal, dual, error_bound) if violation + noise <= allowed else None
            for _, noise, violation, primal, dual, error_bound in figures.tolist()
        ]
        return figures[:, 0].copy(), certificates


@compiled
def _judge(
    starts: Indices,
    all_terms: Array,
    all_c: Floats,
    all_h: Floats,
    all_errors: Floats,
    lengths: Floats,
    rounding: float,
    compensated: bool,
    everything: Indices,
    spare: Floats,
    figures: Floats,
) -> None:
    """A row of figures for each: level, rounding error, violation and objectives.

    The error is infinite if c is off its total, or if float32 could be hiding the violation.
    """
    for number in range(starts.size - 1):
        part, row = slice(starts[number], starts[number + 1]), figures[number]
        terms, c, h, error, grad_up, grad_low = (
            all_terms[part],
            all_c[part],
            all_h[part],
            all_errors[part],
            spare[0],
            spare[1],
        )
        row[0] = total = size = 0.0
        row[2], top, hidden = kkt(terms, c, h, everything[: c.size], row[:1], grad_up, grad_low), -np.inf, -np.inf
        for k in range(c.size):
            total, size, top = total + c[k], size + abs(c[k]), max(top, grad_up[k])
            hidden = max(hidden, choose(error[k] > 0, max(grad_up[k], -grad_low[k]) + error[k], -np.inf))
        noise = rounding_error(terms, c, lengths[part], rounding, compensated)
        row[1] = noise if hidden < top and abs(total) <= INFEASIBLE * size else np.inf
        row[3], row[4], row[5] = objectives(terms, c, h, error, noise, row[:1])
