"""Which variables a round of decomposition works on."""

import math

import numpy as np

from mercer.compute.arrays import Floats, Indices, Mask
from mercer.compute.jit import compiled, subroutine
from mercer.problems.quadratic import Survey

FIRST_SIZE = 1536  # its float32 block, 9 MB, is about as large as pair steps can read quickly
_TRIAL_SIZE, _BUSY = 384, 0.25  # the size at first, until more than this share of a set moves
_LARGEST_SIZE = 4096  # one call of pair steps on it still ends within a second
_BYTES_PER_ENTRY = 16  # a float64 block and its Cholesky factor
_RETAINED = 0.7  # share of the set that may go to free variables from the last round, against zigzagging
BINS = 2048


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
        chosen = mark_worst(survey, size - min(int(_RETAINED * size), len(retained)))
        retained, fresh = retained[~chosen[retained]], chosen.nonzero()[0]
        self._age[self._last] += 1
        self._age[active[fresh]] = 0
        retained = retained[np.argsort(self._age[active[retained]], kind="stable")[: size - len(fresh)]]
        self._last = active[np.sort(np.concatenate((fresh, retained)))]
        return self._last


def mark_worst(survey: Survey, count: int) -> Mask:
    """`worst_violators`, as a mask."""
    top = survey.violation / 2 if len(survey.levels) else survey.violation
    chosen, mask = np.empty(count + 1, np.intp), np.zeros(len(survey.rise), bool)
    found = worst_violators(survey.rise, survey.fall, top, survey.violation, count, np.empty(BINS, np.intp), chosen)
    mask[chosen[:found]] = True
    return mask


@compiled
def worst_violators(
    rise: Floats, fall: Floats, top: float, violation: float, count: int, counts: Indices, chosen: Indices
) -> int:
    """List up to `count` variables in `chosen`: half that most want to rise, and half that most want to fall.

    `top` bounds the rates' violations. They are ranked by a histogram in `counts`. Ties are common (at the
    start, everything ties) and make a partition quadratic; here they are spread evenly. Returns the number.
    """
    bins = min(counts.size, 4 * rise.size) // 2 - 1  # for each direction, with one more for those that are far off
    scale = bins / (top + violation)
    for place in range(2 * bins + 2):
        counts[place] = 0
    for i in range(rise.size):
        counts[np.uintp(_place(rise[i], fall[i], top, scale, bins))] += 1
    rising, falling = rise.size - counts[2 * bins] - counts[2 * bins + 1], 0
    for place in range(bins):
        rising, falling = rising - counts[2 * place + 1], falling + counts[2 * place + 1]
    wanted = min(rising, max(count // 2, count - falling))
    last_up, share_up = _last_place(counts, 0, bins, wanted)
    last_down, share_down = _last_place(counts, 1, bins, min(falling, count - wanted))
    found = credit_up = credit_down = 0
    for i in range(rise.size):
        place = _place(rise[i], fall[i], top, scale, bins)
        if place > max(last_up, last_down):
            continue
        is_chosen = place < (last_down if place & 1 else last_up)
        if place == last_up:
            is_chosen, credit_up = _spread(credit_up, share_up, counts[place])
        elif place == last_down:
            is_chosen, credit_down = _spread(credit_down, share_down, counts[place])
        if is_chosen:
            chosen[found] = i
            found += 1
    return found


@subroutine
def _place(rise: float, fall: float, top: float, scale: float, bins: int) -> int:
    """Even for a variable that would rather rise, odd for one that would rather fall, and low for a bad violator."""
    distance = (top - max(rise, -fall)) * scale
    return 2 * (int(max(distance, 0.0)) if distance < bins else bins) + (rise < -fall)


@subroutine
def _last_place(counts: Indices, place: int, bins: int, wanted: int) -> tuple[int, int]:
    """The place in one direction at which `wanted` is reached, and how many it must give."""
    while place < 2 * bins - 2 and counts[place] < wanted:
        wanted, place = wanted - counts[place], place + 2
    return place, wanted


@subroutine
def _spread(credit: int, share: int, among: int) -> tuple[bool, int]:
    credit += share
    return credit >= among, credit - among * (credit >= among)
