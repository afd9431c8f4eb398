"""The Shapley values of a product, in which each factor is either a row's u_k or a background row's v_k.

    φ_j = (u_j - v_j) ∫₀¹ Π_{k≠j} (t u_k + (1 - t) v_k) dt

The integrand is a polynomial, so Gauss and Legendre's rule is exact. At each node, the products of the factors before
j and after j give every φ_j in two passes. A vector holds the products of several centres.
"""

import functools
import math
from typing import Any

import numpy as np
from scipy.special import roots_legendre

from mercer.compute.arrays import Floats, Indices, aligned
from mercer.compute.jit import compiled, subroutine
from mercer.compute.vectors import (
    LOG2_E,
    absolute,
    add_to,
    exp2,
    fma,
    item,
    lane_count,
    lanes,
    largest,
    load,
    splat,
    store,
)

# With d factors of size at most 1, the rule's error on n nodes is under exp(-2n²/d), by its bound on a Bernstein
# ellipse. So this many times √d leave only rounding error, and from 81 factors on they are fewer than d/2.
_NODES_PER_ROOT = 4.5
_SCRATCH_ROWS = 6


def product_values(rows: Floats, background: Floats) -> Floats:
    """Each row's φ, summed over the background. All three have the shape (rows, factors, centres).

    The number of centres must be a multiple of a vector's lanes.
    """
    factors, out = rows.shape[1], np.zeros(rows.shape)
    scratch = aligned(_SCRATCH_ROWS * (factors + 1) * lane_count(np.float64), np.float64).reshape(_SCRATCH_ROWS, -1)
    rules, order = _rules(factors), np.empty(factors, np.intp)
    for row, own in zip(rows, out, strict=True):
        _add_values(row, background, *rules, order, scratch, own)
    return out


@compiled
def multiply_by_decays(x: Floats, z: Floats, scale: float, is_squared: bool, places: Indices, out: Floats) -> None:
    """Multiply out[r, places[k], i] by exp(-scale·|x[r, k] - z[k, i]|), or by that of the squared difference."""
    (_, factors, width), rate = out.shape, -LOG2_E * scale
    for row in range(len(x)):
        for k in range(len(z)):
            for start in range(0, width, lanes(z)):
                gaps, at = load(z, k * width + start) - x[row, k], (row * factors + places[k]) * width + start
                store(out, at, load(out, at) * exp2((gaps * gaps if is_squared else absolute(gaps)) * rate))


@functools.lru_cache(8)
def _rules(most: int) -> tuple[Indices, Floats, Floats]:
    """For each number of factors, the pairs of nodes ½ ± s that it needs; and for each such count, s and weights."""
    pairs = np.array([math.ceil(min(d / 2, _NODES_PER_ROOT * math.sqrt(d)) / 2) for d in range(most + 1)], np.intp)
    offsets, weights = np.zeros((2, pairs[-1] + 1, pairs[-1]))
    for count in range(1, len(offsets)):
        offsets[count, :count], weights[count, :count] = np.array(roots_legendre(2 * count))[:, count:] / 2
    return pairs, offsets, weights


@compiled
def _add_values(
    U: Floats, V: Floats, pairs: Indices, offsets: Floats, weights: Floats, order: Indices, scratch: Floats, out: Floats
) -> None:
    """Add one row's φ against each row of V. At t = ½ + s, a factor is its middle plus s times its gap."""
    (factors, width), step = U.shape, lanes(U)
    middles, gaps, moments = scratch[0], scratch[1], scratch[2]
    for start in range(0, width, step):
        for b in range(len(V)):
            # A factor that is the same in both rows has no value, and needs no nodes.
            common, count = splat(U, 1.0), 0
            for k in range(factors):
                own, other = k * width + start, (b * factors + k) * width + start
                u, v = load(U, own), load(V, other)
                if item(U, own) != item(V, other) or largest(absolute(u - v)) > 0:
                    store(middles, count * step, (u + v) * 0.5)
                    store(gaps, count * step, u - v)
                    order[count], count = k, count + 1
                else:
                    common = common * u
            store(middles, count * step, splat(U, 1.0))  # a partner for the last, if their number is odd
            store(gaps, count * step, splat(U, 0.0))
            _integrate(common, count, offsets[pairs[count], : pairs[count]], weights[pairs[count]], scratch)
            for k in range(count):
                couple, partner = (k & ~1) * step, (k ^ 1) * step
                integral = fma(
                    load(middles, partner), load(moments, couple), load(gaps, partner) * load(moments, couple + step)
                )
                add_to(out, order[k] * width + start, integral * load(gaps, k * step))


@subroutine
def _integrate(common: Any, count: int, offsets: Floats, weights: Floats, scratch: Floats) -> None:
    """For each couple of factors, the integrals of the product of all the others, and of s times that.

    A couple is a quadratic in s. Taking factors by twos, and nodes by twos, saves a third of the loads and stores.
    """
    step = lanes(scratch)
    middles, gaps, moments, befores, quadratics = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    slopes, end = scratch[5], (count + count % 2) * step
    for at in range(0, end, 2 * step):
        m, g, other_m, other_g = load(middles, at), load(gaps, at), load(middles, at + step), load(gaps, at + step)
        store(quadratics, at, m * other_m)
        store(quadratics, at + step, g * other_g)
        store(slopes, at // 2, fma(m, other_g, g * other_m))
        store(moments, at, splat(scratch, 0.0))
        store(moments, at + step, splat(scratch, 0.0))
    for node in range(len(offsets)):
        s, below, above = offsets[node], common, common
        for at in range(0, end, 2 * step):
            store(befores, at, below)
            store(befores, at + step, above)
            even, slope = fma(load(quadratics, at + step), s * s, load(quadratics, at)), load(slopes, at // 2)
            below, above = below * fma(slope, -s, even), above * fma(slope, s, even)
        below = above = splat(scratch, weights[node])
        for at in range(end - 2 * step, -1, -2 * step):
            low, high = load(befores, at) * below, load(befores, at + step) * above
            store(moments, at, load(moments, at) + (high + low))
            store(moments, at + step, fma(high - low, s, load(moments, at + step)))
            even, slope = fma(load(quadratics, at + step), s * s, load(quadratics, at)), load(slopes, at // 2)
            below, above = below * fma(slope, -s, even), above * fma(slope, s, even)
