"""Coefficients, with what is known of the function that they give."""

from dataclasses import dataclass

import numpy as np

from mercer.compute.arrays import Floats, Indices
from mercer.compute.tiles import FEWEST_TO_HALVE
from mercer.gram import Gram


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
    drift: float = 0.0  # what the rounding errors of many float64 updates may have added to any h_i

    @classmethod
    def at(cls, gram: Gram, rows: Indices, c: Floats, rough: bool = False) -> "Iterate":
        iterate, support = cls(gram, rows, c, np.zeros(len(c)), np.zeros(len(c))), np.flatnonzero(c)
        iterate.propagate(np.arange(len(c)), support, c[support], rough)
        return iterate

    def part(self, variables: slice) -> "Iterate":
        """A view of those variables, for one of several problems that lie end to end."""
        c, h, error = self.c[variables], self.h[variables], self.error[variables]
        return Iterate(self.gram, self.rows[variables], c, h, error, self.drift)

    def propagate(self, targets: Indices, moved: Indices, change: Floats, rough: bool) -> None:
        """Bring h up to date on `targets`, after c[moved] has changed by `change`."""
        if not len(targets) or not len(moved):
            return
        if rough:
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
            self.propagate(support, support, self.c[support], rough=False)  # by itself, it is a symmetric product
            targets = targets[self.c[targets] == 0]
        self.propagate(targets, support, self.c[support], rough=False)
