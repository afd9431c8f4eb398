"""Which variables a round of decomposition works on."""

import math

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices, Mask
from mercer.compute.jit import compiled
from mercer.problems.quadratic import Survey

FIRST_SIZE = 1536  # its float32 block, 9 MB, is about as large as pair steps can read quickly
_TRIAL_SIZE, _BUSY = 384, 0.25  # the size at first, until more than this share of a set moves
_LARGEST_SIZE = 4096  # one call of pair steps on it still ends within a second
_BYTES_PER_ENTRY = 16  # a float64 block and its Cholesky factor
_RETAINED = 0.7  # share of the set that may go to free variables from the last round, against zigzagging
_BINS = 1024


class WorkingSets:
    """Chooses the worst violators in each direction, and keeps the last round's youngest free variables."""

    def __init__(self, variables: int, budget: float) -> None:
        self.size, self._trial = FIRST_SIZE, _TRIAL_SIZE
        self._largest = int(np.clip(math.sqrt(max(budget, 0) / _BYTES_PER_ENTRY), FIRST_SIZE, _LARGEST_SIZE))
        self._last = np.zeros(0, np.intp)
        self._age = np.zeros(variables)  # rounds since each was last chosen as a violator

    def grow(self) -> bool:
        """Double the size, if the memory budget allows any growth."""
        before, self.size, self._trial = self.size, min(2 * self.size, self._largest), _LARGEST_SIZE
        return self.size > before

    def note(self, moved: int) -> None:
        """While few variables move in a round, there are few support vectors, and a small set finds them sooner."""
        if moved > _BUSY * self._trial:
            self._trial = min(4 * self._trial, _LARGEST_SIZE)

    def choose(self, active: Indices, survey: Survey) -> Indices:
        """A subset of `active`, which must be ascending."""
        if len(active) <= self.size:
            return active
        places = np.searchsorted(active, self._last).clip(max=len(active) - 1)
        retained = places[(active[places] == self._last) & (survey.rise[places] == survey.fall[places])]
        size = min(self.size, self._trial)
        each = (size - min(int(_RETAINED * size), len(retained))) // 2
        chosen = worst_violators(survey, each)
        retained, fresh = retained[~chosen[retained]], chosen.nonzero()[0]
        self._age[self._last] += 1
        self._age[active[fresh]] = 0
        retained = retained[np.argsort(self._age[active[retained]], kind="stable")[: size - len(fresh)]]
        self._last = active[np.sort(np.concatenate((fresh, retained)))]
        return self._last


def worst_violators(survey: Survey, each: int) -> Mask:
    """Up to `each` variables that most want to rise, and as many that most want to fall."""
    top = survey.violation / 2 if len(survey.levels) else survey.violation
    scale, counts = _BINS / (top + survey.violation), np.empty(_BINS, np.intp)
    chosen = np.zeros(len(survey.rise), bool)
    _mark_lowest(survey.rise, top, -scale, each, counts, chosen)
    _mark_lowest(survey.fall, -top, scale, each, counts, chosen)
    return chosen


@compiled
def _mark_lowest(values: Floats, origin: float, scale: float, count: int, counts: Array, chosen: Mask) -> None:
    """Mark up to `count` entries, those with the lowest (value - origin)·scale, by a histogram.

    Ties are common (at the start, everything ties) and make a partition quadratic. Here they are spread evenly.
    """
    for place in range(counts.size):
        counts[place] = 0
    for i in range(values.size):
        key = max((values[i] - origin) * scale, 0.0)
        if key < counts.size:
            counts[int(key)] += 1
    last = 0
    while last < counts.size - 1 and counts[last] < count:
        count, last = count - counts[last], last + 1
    credit = 0
    for i in range(values.size):
        key = (values[i] - origin) * scale
        if key < last + 1:
            credit += count if key >= last or last == 0 else counts[last]
            if credit >= counts[last]:
                chosen[i], credit = True, credit - counts[last]
