"""Sequential minimal optimisation on a stored block, with second-order choice of pairs (Fan, Chen and Lin, 2005).

A step is two passes over vectors: one finds the partner that gains most, and one updates the rates and
finds the next worst violator. The passes work in the block's precision, on rates measured from the start
of the call, so float32 loses nothing that matters. The coefficients stay in float64.
"""

import math
from typing import Any

import numpy as np

from mercer.compute.arrays import Array, Floats, Indices
from mercer.compute.first_use import interpretable, stands_in_for
from mercer.compute.jit import subroutine
from mercer.compute.vectors import (
    approximate_inverse_root,
    fma,
    if_greater,
    lane_numbers,
    lanes,
    largest,
    load,
    maximum,
    splat,
    store,
)
from mercer.problems.conditions import advance, piece, slopes

# Rows of the scratch array. Each group has its own two rows of rates, infinite outside the group.
CHANGE, DIAGONAL, UP, DOWN = 0, 1, 2, 3
_OVERSHOOT = 1.3  # over-relaxation saves a sixth of the steps. Float64 does without, to land exactly on an optimum


def scratch_rows(groups: int) -> int:
    return 2 + 2 * groups


def change_error(scratch: Array, steps: int, travel: float, value_error: float | None) -> float:
    """The error of `scratch[CHANGE]` in float32: that of the kernel values, and that of the running sum."""
    return 2 * travel * (value_error or 0.0) + steps * 1e-7 * float(abs(scratch[CHANGE]).max())


@interpretable
def pair_steps(
    K: Array,
    slots: Indices,
    terms: Array,
    c: Floats,
    h: Floats,
    intercepts: Floats,
    target: float,
    limit: int,
    scratch: Array,
) -> tuple[int, float]:
    """Improve c until its violation is at most `target`, or for `limit` steps. Returns the steps and their length.

    Variable k has the row `K[slots[k]]`, or is held still if that is -1. The rows of K and of `scratch` are padded
    to whole vectors. h is Kc on entry; what must be added to it is left in `scratch[CHANGE]`.
    """
    groups, stride = intercepts.size, K.shape[1]
    single = K.itemsize == 4
    roundoff, tiny = (1e-7, 1e-25) if single else (2e-16, 1e-100)
    for k in range(stride):
        scratch[CHANGE, k] = 0
        scratch[DIAGONAL, k] = 0
        for group in range(groups):
            scratch[UP + 2 * group, k], scratch[DOWN + 2 * group, k] = -math.inf, math.inf
        if k < c.size and slots[k] >= 0:
            scratch[DIAGONAL, k] = K[slots[k], k] + max(terms[k].above, terms[k].below)
            _set_rates(terms, c, h, intercepts, k, scratch)
    steps = settled = group = i_slot = j_slot = 0
    step = travel = 0.0
    while settled < groups:
        group = group + 1 if group + 1 < groups else 0
        i, top = _update_and_find_worst(K, i_slot, j_slot, step, UP + 2 * group, scratch)
        if steps >= limit:
            break
        own = 0.0 + scratch[DIAGONAL, i]
        j, violation = _find_partner(
            K, max(slots[i], 0), own, top, roundoff * abs(own) + tiny, DOWN + 2 * group, scratch
        )
        if not violation > target:
            step, settled = 0.0, settled + 1
            continue
        slope = top - (scratch[DOWN + 2 * group, j] - scratch[CHANGE, j])
        i_low, i_high, i_curvature = piece(terms[i], c[i], True)
        j_low, j_high, j_curvature = piece(terms[j], c[j], False)
        i_slot, j_slot = slots[i], slots[j]
        both = 0.0 + K[i_slot, i] + K[j_slot, j]
        curvature = max(both - 2.0 * K[i_slot, j], roundoff * abs(both) + tiny) + i_curvature + j_curvature
        step = min((_OVERSHOOT if single else 1.0) * slope / curvature, min(i_high - c[i], c[j] - j_low))
        c[i], c[j] = advance(c[i], step, i_low, i_high), advance(c[j], -step, j_low, j_high)
        _set_rates(terms, c, h, intercepts, i, scratch)
        _set_rates(terms, c, h, intercepts, j, scratch)
        steps, travel, settled = steps + 1, travel + step, 0
    return steps, travel


@subroutine
def _set_rates(terms: Array, c: Floats, h: Floats, intercepts: Floats, k: int, scratch: Array) -> None:
    group = terms[k].group
    up, down = slopes(terms[k], c[k])
    scratch[UP + 2 * group, k] = up - h[k] - intercepts[group]
    scratch[DOWN + 2 * group, k] = down - h[k] - intercepts[group]


@subroutine
def _update_and_find_worst(K: Array, i: int, j: int, step: float, row: int, scratch: Array) -> tuple[int, float]:
    """Apply the last step to the change in h, and find the variable with the largest rise."""
    stride, index = K.shape[1], lane_numbers(K)
    best, where = splat(K, -math.inf), splat(K, 0)
    for k in range(0, stride, lanes(K)):
        change = fma(load(K, i * stride + k) - load(K, j * stride + k), step, load(scratch, k))
        store(scratch, k, change)
        grad_up = load(scratch, row * stride + k) - change
        where, best = if_greater(grad_up, best, index, where), maximum(grad_up, best)
        index = index + lanes(K)
    return _first_largest(best, where)


@stands_in_for(_update_and_find_worst)
def _(K: Array, i: int, j: int, step: float, row: int, scratch: Array) -> tuple[int, float]:
    scratch[CHANGE] += step * (K[i] - K[j])
    grad_up = scratch[row] - scratch[CHANGE]
    return (worst := grad_up.argmax()), float(grad_up[worst])


@subroutine
def _find_partner(
    K: Array, i: int, own: float, top: float, floor: float, row: int, scratch: Array
) -> tuple[int, float]:
    """The j whose pair with i gains about most, slope² / curvature; and the violation, which is the largest slope."""
    stride, index = K.shape[1], lane_numbers(K)
    best, where, steepest = splat(K, -1), splat(K, 0), splat(K, 0)
    for k in range(0, stride, lanes(K)):
        slope = load(scratch, k) - load(scratch, row * stride + k) + top
        curvature = fma(load(K, i * stride + k), -2.0, load(scratch, DIAGONAL * stride + k) + own)
        gain = slope * approximate_inverse_root(maximum(curvature, floor))
        where, best = if_greater(gain, best, index, where), maximum(gain, best)
        steepest, index = maximum(slope, steepest), index + lanes(K)
    return _first_largest(best, where)[0], 0.0 + largest(steepest)


@stands_in_for(_find_partner)
def _(K: Array, i: int, own: float, top: float, floor: float, row: int, scratch: Array) -> tuple[int, float]:
    slope = scratch[CHANGE] - scratch[row] + top
    gain = slope / np.sqrt(np.maximum(scratch[DIAGONAL] + own - 2 * K[i], floor))
    return gain.argmax(), max(0.0, float(slope.max()))


@subroutine
def _first_largest(best: Any, where: Any) -> tuple[int, float]:
    top = largest(best)
    return int(-largest(if_greater(top, best, -math.inf, 0.0 - where))), 0.0 + top
