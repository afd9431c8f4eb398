"""Which variables a round of decomposition works on."""

import math

import numpy as np

from mercer.compute.arrays import Indices
from mercer.problems.quadratic import Survey

FIRST_SIZE = 768  # its float32 block, 2.4 MB, is about as large as pair steps can read quickly
_LARGEST_SIZE = 4096  # one call of pair steps on it still ends within a second
_BYTES_PER_ENTRY = 16  # a float64 block and its Cholesky factor
_RETAINED = 0.5  # share of the set that may go to free variables from the last round, against zigzagging


class WorkingSets:
    """Chooses the worst violators in each direction, and keeps the last round's youngest free variables."""

    def __init__(self, variables: int, budget: float) -> None:
        self.size = FIRST_SIZE
        self._largest = int(np.clip(math.sqrt(max(budget, 0) / _BYTES_PER_ENTRY), FIRST_SIZE, _LARGEST_SIZE))
        self._round = 0
        self._entered, self._present = np.zeros(variables, np.int32), np.full(variables, -1, np.int32)

    def grow(self) -> bool:
        """Double the size, if the memory budget allows any growth."""
        before, self.size = self.size, min(2 * self.size, self._largest)
        return self.size > before

    def choose(self, active: Indices, survey: Survey) -> Indices:
        if len(active) <= self.size:
            return active
        free = np.flatnonzero(survey.rise == survey.fall)
        retained = free[self._present[active[free]] == self._round]
        each = (self.size - min(int(_RETAINED * self.size), len(retained))) // 2
        chosen = np.zeros(len(active), bool)
        chosen[np.argpartition(survey.rise, -each)[-each:]] = True
        chosen[np.argpartition(survey.fall, each)[:each]] = True
        self._round += 1
        self._entered[active[chosen]] = self._round
        retained, room = retained[~chosen[retained]], self.size - np.count_nonzero(chosen)
        chosen[retained[np.argsort(-self._entered[active[retained]], kind="stable")[:room]]] = True
        working = active[chosen]
        self._present[working] = self._round
        return working
