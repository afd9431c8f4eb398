"""Which variables a round of decomposition works on."""

import math
from functools import cached_property

import numpy as np

from mercer.compute.arrays import Floats, Indices, Mask
from mercer.compute.first_use import interpretable
from mercer.compute.jit import subroutine
from mercer.problems.dual import KKT, DualQP

BINS = 2048  # of the histogram that ranks violators
FIRST_SIZE = 1536  # its float32 block, 9 MB, is about as large as pair steps can read quickly
_TRIAL_SIZE, _BUSY = 384, 0.25  # the size at first, until more than this share of a set moves
_LARGEST_SIZE = 4096  # one call of pair steps on it still ends within a second
_BYTES_PER_ENTRY = 16  # a float64 block and its Cholesky factor

# These were set on a dozen problems; the time is flat for a factor of two either way.
_RETAINED = 0.7  # share of the set that may go to free variables from the last round, against zigzagging
_REDUCTION = 0.2  # a round solves its block to this share of the violation
_LOCAL_REDUCTION = 0.07  # the same for a neighbourhood, whose work its outside disturbs less
_LOCAL_SIZE = 0.5  # of the full size
_LOCAL_REACH = 0.05  # of the violation: a bounded variable this near to violating may join a neighbourhood
_STRIDE = 7919  # between one round's lots and the next's: any prime that is not small
_GLOBAL_VIOLATORS = 32  # added to each neighbourhood, so that Σc can move between regions
# The tenth nearest must be this much nearer than the last, in -log K. Points in up to a dozen dimensions pass.
_NEAREST, _CONTRAST = 10, 0.4


class WorkingSets:
    """Chooses the worst violators and the last round's free variables, or, once those are too many, a neighbourhood."""

    def __init__(self, problem: DualQP, memory: float) -> None:
        self._problem, self.size, self._trial = problem, FIRST_SIZE, _TRIAL_SIZE
        self._largest = int(min(max(math.sqrt(max(memory, 0) / _BYTES_PER_ENTRY), FIRST_SIZE), _LARGEST_SIZE))
        self._last, self._draw = np.zeros(0, np.intp), 0
        self._age = np.zeros(len(problem))  # rounds since each was last chosen as a violator

    def grow(self) -> bool:
        """Double the size, if the memory budget allows any growth."""
        before, self.size, self._trial = self.size, min(2 * self.size, self._largest), _LARGEST_SIZE
        return self.size > before

    def note(self, moved: int) -> None:
        """While few variables move in a round, there are few support vectors, and a small set finds them sooner."""
        if moved > _BUSY * self._trial:
            self._trial = min(4 * self._trial, _LARGEST_SIZE)

    def choose(self, active: Indices, kkt: KKT) -> tuple[Mask, float]:
        """Which of `active` to work on, and the share of the violation that is worth working down to."""
        if len(active) <= self.size:
            return np.ones(len(active), bool), 0.0
        free = kkt.grad_up == kkt.grad_low
        chosen = self._neighbourhood(active, kkt, free) if self._is_crowded(free) else None
        reduction = _LOCAL_REDUCTION
        if chosen is None:
            chosen, reduction = self._worst_and_retained(active, kkt, free), _REDUCTION
        self._last = active[chosen]
        return chosen, reduction

    def violators(self, kkt: KKT, count: int, free: Mask) -> Mask:
        """The worst pair, and others by lot, in which a worse violator has the better chance.

        The very worst all lie in one place, and a few steps there overshoot. A spread of them pull against each
        other, so that many reach their bounds at once. That matters only while few variables are free.
        """
        if self._is_crowded(free):
            return mark_worst(kkt, count)
        self._draw = (self._draw + _STRIDE) % len(self._age)
        lots, grad_up, grad_low = self._lots[self._draw : self._draw + len(free)], kkt.grad_up, kkt.grad_low
        drawn = kkt._replace(
            grad_up=np.minimum(grad_up, grad_up * lots), grad_low=np.maximum(grad_low, grad_low * lots)
        )
        chosen = mark_worst(drawn, count - 2)
        chosen[[grad_up.argmax(), grad_low.argmin()]] = True
        return chosen

    @cached_property
    def _lots(self) -> Floats:
        """Factors in (0, 1], mostly small. They are the same in every fit."""
        return np.square(np.square(1 - np.random.default_rng(0).random(2 * len(self._age))))

    def _is_crowded(self, free: Mask) -> bool:
        return bool(np.count_nonzero(free) > self.size)

    def _worst_and_retained(self, active: Indices, kkt: KKT, free: Mask) -> Mask:
        was_chosen = np.zeros(len(self._age), bool)
        was_chosen[self._last] = True
        retained, size = (free & was_chosen[active]).nonzero()[0], min(self.size, self._trial)
        chosen = self.violators(kkt, size - min(int(_RETAINED * size), len(retained)), free)
        retained, fresh = retained[~chosen[retained]], active[chosen]
        self._age[self._last] += 1
        self._age[fresh] = 0
        chosen[retained[np.argsort(self._age[active[retained]], kind="stable")[: size - len(fresh)]]] = True
        return chosen

    def _neighbourhood(self, active: Indices, kkt: KKT, free: Mask) -> Mask | None:
        """The variables that K ties most closely to the worst violator; None if all are about as far from it.

        What converges slowly is a trade between near neighbours, which needs all of them in one block.
        """
        problem, count = self._problem, int(_LOCAL_SIZE * self.size) - _GLOBAL_VIOLATORS
        violations = np.maximum(kkt.grad_up, -kkt.grad_low)
        places = (free | (violations > -_LOCAL_REACH * kkt.violation)).nonzero()[0]
        variables, worst = active[places], active[[violations.argmax()]]
        values = np.empty((1, len(places)), np.float64 if problem.gram.float32_error is None else np.float32)
        problem.gram.fill(problem.rows[worst], problem.rows[variables], values)
        cosines = abs(values[0]) / (problem.lengths[worst] * problem.lengths[variables] + 1e-300)
        order = np.argpartition(-cosines, (_NEAREST, count))
        near, far = -np.log(cosines[order[[_NEAREST, count]]] + 1e-300)
        if not near < _CONTRAST * far:
            return None
        chosen = mark_worst(kkt, _GLOBAL_VIOLATORS)
        chosen[places[order[:count]]] = True
        return chosen


def mark_worst(kkt: KKT, count: int) -> Mask:
    """The variables that `worst_violators` chooses, as a mask."""
    top = kkt.violation / 2 if len(kkt.intercepts) else kkt.violation
    chosen, mask = np.empty(count + 1, np.intp), np.zeros(len(kkt.grad_up), bool)
    found = worst_violators(kkt.grad_up, kkt.grad_low, top, kkt.violation, count, np.empty(BINS, np.intp), chosen)
    mask[chosen[:found]] = True
    return mask


@interpretable
def worst_violators(
    grad_up: Floats, grad_low: Floats, top: float, violation: float, count: int, counts: Indices, chosen: Indices
) -> int:
    """List up to `count` variables in `chosen`: half that most want to rise, and half that most want to fall.

    `top` bounds the rates' violations. They are ranked by a histogram in `counts`. Ties are common (at the
    start, everything ties) and make a partition quadratic; here they are spread evenly. Returns the number.
    """
    bins = min(counts.size, 4 * grad_up.size) // 2 - 1  # for each direction, with one more for those that are far off
    scale = bins / (top + violation)
    for place in range(2 * bins + 2):
        counts[place] = 0
    for i in range(grad_up.size):
        counts[np.uintp(_place(grad_up[i], grad_low[i], top, scale, bins))] += 1
    rising, falling = grad_up.size - counts[2 * bins] - counts[2 * bins + 1], 0
    for place in range(bins):
        rising, falling = rising - counts[2 * place + 1], falling + counts[2 * place + 1]
    wanted = min(rising, max(count // 2, count - falling))
    last_up, share_up = _last_place(counts, 0, bins, wanted)
    last_down, share_down = _last_place(counts, 1, bins, min(falling, count - wanted))
    found = credit_up = credit_down = 0
    for i in range(grad_up.size):
        place = _place(grad_up[i], grad_low[i], top, scale, bins)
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
def _place(grad_up: float, grad_low: float, top: float, scale: float, bins: int) -> int:
    """Even for a variable that would rather rise, odd for one that would rather fall, and low for a bad violator."""
    distance = (top - max(grad_up, -grad_low)) * scale
    return 2 * (int(max(distance, 0.0)) if distance < bins else bins) + (grad_up < -grad_low)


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
