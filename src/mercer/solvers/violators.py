"""Finding the worst violators, in two passes."""

import numpy as np

from mercer.compute.arrays import Floats, Indices, Mask
from mercer.compute.jit import compiled, subroutine
from mercer.problems.quadratic import Survey

BINS = 2048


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
