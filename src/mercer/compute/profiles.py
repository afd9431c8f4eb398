"""The second stage of a tile: turn its dot products or distances into function values, in place."""

from typing import Any

from mercer.compute.arrays import Array, Indices
from mercer.compute.formula import (
    COSINE,
    DECAY,
    MATERN,
    POLYHARMONIC,
    POWER,
    SQUARED,
    STRETCHED,
    TANH,
    TANIMOTO,
    Formula,
)
from mercer.compute.jit import subroutine
from mercer.compute.panels import Scratch
from mercer.compute.vectors import (
    LOG2_E,
    absolute,
    exp2,
    fma,
    if_greater,
    item,
    lanes,
    load,
    log2,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    wide_lanes,
    wide_load,
)

_TANH_NEAR = 0.45  # the fraction is good to float64's last place up to here


@subroutine
def apply(formula: Formula, z_norms: Array, cols: Indices, first: int, count: int, scratch: Scratch) -> None:
    """The metric and the profile get a pass each, so that any two can be combined. Fusing them gains nothing."""
    tile, width = scratch.tile, wide_lanes(scratch.tile)
    for j in range(count if COSINE <= formula.metric <= SQUARED else 0):
        z_norm = item(z_norms, item(cols, first + j))
        if formula.metric == SQUARED:  # the clamp keeps a Gaussian at most 1, and passes NaN on to exp2, which gives 0
            squares = fma(wide_load(tile, j * width), -2.0, wide_load(scratch.norms, 0) + z_norm)
            store(tile, j * width, maximum(0.0, squares))
            continue
        for lane in range(0, width, lanes(tile)):
            dot, x_norms = load(tile, j * width + lane), load(scratch.norms, lane)
            size = x_norms + z_norm - dot if formula.metric == TANIMOTO else sqrt(x_norms) * sqrt(splat(tile, z_norm))
            store(tile, j * width + lane, dot / if_greater(size, 0.0, size, 1.0))
    if formula.profile == DECAY:
        rate = splat(tile, -LOG2_E * formula.scale)
        for at in range(0, count * width, lanes(tile)):
            store(tile, at, exp2(load(tile, at) * rate))
    scale, offset = splat(tile, formula.scale), splat(tile, formula.offset)
    if formula.profile == STRETCHED:  # three short passes keep more vectors in flight than one long one
        log_rate = log2(scale * LOG2_E)
        for at in range(0, count * width, lanes(tile)):
            t = load(tile, at)
            store(tile, at, if_greater(t, 0.0, minimum(fma(log2(t), offset, log_rate), 16.0), -1000.0))
        for at in range(0, count * width, lanes(tile)):
            store(tile, at, 0.0 - exp2(load(tile, at)))
        for at in range(0, count * width, lanes(tile)):
            store(tile, at, exp2(load(tile, at)))
    has_pass = formula.profile and formula.profile != DECAY and formula.profile != STRETCHED
    for at in range(0, count * width if has_pass else 0, lanes(tile)):
        t = load(tile, at)
        if formula.profile == POWER:
            t = _power(fma(t, scale, offset), formula.degree, splat(tile, 1.0))
        elif formula.profile == TANH:
            t = _tanh(fma(t, scale, offset))
        elif formula.profile == MATERN:
            s = minimum(sqrt(t) * scale, 1e4)  # the value is long since 0, and s² must not overflow
            factor = fma(fma(s, (formula.degree > 1) / 3, 1.0 * (formula.degree > 0)), s, 1.0)
            t = factor * exp2(s * -LOG2_E)
        elif formula.profile == POLYHARMONIC:
            t = _power(t, formula.degree // 2, scale) * (sqrt(t) if formula.degree % 2 else log2(t) * (0.5 / LOG2_E))
        store(tile, at, t)
    for at in range(0, count * width if formula.factor != 1 or formula.shift != 0 else 0, lanes(tile)):
        store(tile, at, fma(load(tile, at), formula.factor, formula.shift))


@subroutine
def _tanh(t: Any) -> Any:
    """Near 0, where 1 - exp(-2t) cancels, Lambert's continued fraction takes over."""
    size, square = absolute(t), t * t
    decay = exp2(size * (-2 * LOG2_E))
    above = t * fma(fma(square + 378.0, square, 17325.0), square, 135135.0)
    below = fma(fma(fma(square, 28.0, 3150.0), square, 62370.0), square, 135135.0)
    far = if_greater(t, 0.0, 1.0 - decay, decay - 1.0)
    return if_greater(_TANH_NEAR, size, above, far) / if_greater(_TANH_NEAR, size, below, 1.0 + decay)


@subroutine
def _power(base: Any, degree: int, factor: Any) -> Any:
    """factor·base^degree, by repeated squaring."""
    while degree:
        if degree & 1:
            factor = factor * base
        base, degree = base * base, degree >> 1
    return factor
