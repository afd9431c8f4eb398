"""The Matérn profile at any ν, from a table: a Bessel function costs over ten times as much as a look-up."""

import functools
import math

import numpy as np
from scipy import special

from mercer.compute.arrays import Floats

# As a function of log s the profile is analytic, so that quintics on pieces this short match it to rounding error.
_PIECES_PER_UNIT, _NODES = 128, 6
_LEAST, _MOST = 1e-150, 2e3  # of s; K_ν overflows below, and the profile is 0 above
_CHUNK = 1 << 14  # values at a time, so that the temporaries stay in cache


def matern_profile(nu: float, s: Floats) -> Floats:
    """2^(1-ν)/Γ(ν) · s^ν K_ν(s), with an absolute error near 1e-14."""
    first, table = _table(nu)
    flat, out = s.ravel(), np.empty(s.size)
    for start in range(0, s.size, _CHUNK):
        part = flat[start : start + _CHUNK]
        place = np.log(part.clip(math.exp((first + 0.5) / _PIECES_PER_UNIT), _MOST)) * _PIECES_PER_UNIT
        piece = np.floor(place)
        coefficients, within = table.take(piece.astype(np.intp) - first, axis=0), place - piece - 0.5
        value = coefficients[:, 0]
        for coefficient in coefficients.T[1:]:
            value = value * within + coefficient
        out[start : start + _CHUNK] = np.where(part > 0, value.clip(0.0, 1.0), 1.0)
    return out.reshape(s.shape)


@functools.lru_cache(8)
def _table(nu: float) -> tuple[int, Floats]:
    """The number of the first piece, and each piece's polynomial about its middle."""
    least = max(_LEAST, 1e-19 ** (0.5 / min(nu, 1.0)))  # nearer than this, the profile rounds to 1
    first, last = (math.floor(math.log(s) * _PIECES_PER_UNIT) for s in (least, _MOST))
    nodes = np.polynomial.chebyshev.chebpts1(_NODES) / 2
    values = _exact(nu, np.exp((np.arange(first, last + 1)[:, None] + 0.5 + nodes) / _PIECES_PER_UNIT))
    return first, np.ascontiguousarray(np.linalg.solve(np.vander(nodes), values.T).T)


def _exact(nu: float, s: Floats) -> Floats:
    """K_ν overflows for large ν, so this starts from an order in (0, 1] and climbs by its recurrence."""
    steps = math.ceil(nu) - 1
    order = nu - steps
    value = _direct(order, s)
    if steps:
        below, value = value, _direct(order + 1, s)
        for reached in order + np.arange(1, steps):
            below, value = value, value + s * s / (4 * reached * (reached - 1)) * below
    return value


def _direct(nu: float, s: Floats) -> Floats:
    return 2 ** (1 - nu) / math.gamma(nu) * s**nu * special.kv(nu, s)
