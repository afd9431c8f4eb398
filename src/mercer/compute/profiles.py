"""The second stage of a tile: turn its dot products or distances into function values, in place."""

from typing import Any

from mercer.compute.arrays import Array, Indices
from mercer.compute.elementary import LOG2_E, exp2, log2
from mercer.compute.formula import COSINE, DECAY, MATERN, POLYHARMONIC, POWER, SQUARED, TANH, TANIMOTO, Formula
from mercer.compute.jit import subroutine
from mercer.compute.panels import Scratch
from mercer.compute.vectors import absolute, fma, if_greater, item, lanes, load, maximum, minimum, splat, sqrt, store


@subroutine
def apply(formula: Formula, z_norms: Array, cols: Indices, first: int, count: int, scratch: Scratch) -> None:
    tile, width, x_norms = scratch.tile, lanes(scratch.tile), load(scratch.norms, 0)
    if formula.metric == SQUARED and formula.profile == DECAY:
        # The Gaussian, in one pass. The clamp keeps K <= 1, and passes NaN on to exp2, which gives 0.
        rate, half = splat(tile, 2 * LOG2_E * formula.scale), x_norms * 0.5
        for j in range(count):
            exponent = load(tile, j * width) - fma(splat(tile, item(z_norms, item(cols, first + j))), 0.5, half)
            store(tile, j * width, exp2(minimum(0.0, exponent * rate)))
        return
    if COSINE <= formula.metric <= SQUARED:
        for j in range(count):
            dot, z_norm = load(tile, j * width), splat(tile, item(z_norms, item(cols, first + j)))
            if formula.metric == SQUARED:
                store(tile, j * width, maximum(0.0, fma(dot, -2.0, x_norms + z_norm)))
            else:
                size = x_norms + z_norm - dot if formula.metric == TANIMOTO else sqrt(x_norms) * sqrt(z_norm)
                store(tile, j * width, dot / if_greater(size, 0.0, size, 1.0))
    scale, offset = splat(tile, formula.scale), splat(tile, formula.offset)
    for at in range(0, count * width if formula.profile else 0, width):
        t = load(tile, at)
        if formula.profile == POWER:
            t = _power(fma(t, scale, offset), formula.degree, splat(tile, 1.0))
        elif formula.profile == DECAY:
            t = exp2(t * scale * -LOG2_E)
        elif formula.profile == TANH:
            t = fma(t, scale, offset)
            decay = exp2(absolute(t) * (-2 * LOG2_E))
            t = if_greater(t, 0.0, 1.0 - decay, decay - 1.0) / (1.0 + decay)
        elif formula.profile == MATERN:
            s = minimum(sqrt(t) * scale, 1e4)  # the value is long since 0, and s² must not overflow
            factor = fma(fma(s, (formula.degree > 1) / 3, 1.0 * (formula.degree > 0)), s, 1.0)
            t = factor * exp2(s * -LOG2_E)
        elif formula.profile == POLYHARMONIC:
            t = _power(t, formula.degree // 2, scale) * (sqrt(t) if formula.degree % 2 else log2(t) * (0.5 / LOG2_E))
        store(tile, at, t)


@subroutine
def _power(base: Any, degree: int, factor: Any) -> Any:
    """factor·base^degree, by repeated squaring."""
    while degree:
        if degree & 1:
            factor = factor * base
        base, degree = base * base, degree >> 1
    return factor
