"""Platt scaling: the sigmoid that turns a score into a probability."""

import math
from typing import NamedTuple

import numpy as np

from mercer.compute.arrays import Floats
from mercer.compute.jit import compiled

_NO_SIGNAL = 1e-9  # relative differences in f that are rounding error


class Sigmoid(NamedTuple):
    """P(positive | f) = 1 / (1 + exp(-slope·f - offset)). The slope is above 0."""

    slope: float = 1.0
    offset: float = 0.0


def fit_sigmoid(scores: Floats, signs: Floats, weights: Floats) -> tuple[Sigmoid, float]:
    """The likeliest sigmoid for Platt's softened targets, and its mean loss. If that would not rise, σ(f)."""
    positives, total = weights[signs > 0].sum(), weights.sum()
    targets = np.where(signs > 0, (positives + 1) / (positives + 2), 1 / (total - positives + 2))
    shares = weights / total
    mean = (shares * scores).sum()
    centred = scores - mean
    # The likelihood is concave, so the best slope has the sign of this covariance.
    if not (shares * centred * targets).sum() > _NO_SIGNAL * max(1.0, abs(mean)):
        return Sigmoid(), math.nan
    spread = math.sqrt((shares * centred**2).sum())
    slope, offset, loss = _newton(centred / spread, targets, shares)
    return Sigmoid(slope / spread, offset - slope / spread * mean) if slope > 0 else Sigmoid(), loss


@compiled
def _newton(x: Floats, targets: Floats, shares: Floats) -> tuple[float, float, float]:
    """Minimise the log loss of σ(a·x + b) by Newton's method, halving any step that does not gain."""
    a = b = step_a = step_b = 0.0
    best = math.inf
    for _ in range(200):
        loss = g_a = g_b = h_ab = 0.0
        h_aa = h_bb = 1e-14
        for i in range(x.size):
            z = (a - step_a) * x[i] + b - step_b
            small = math.exp(-abs(z))
            loss += shares[i] * (max(z, 0.0) + math.log1p(small) - targets[i] * z)
            slope = shares[i] * ((1.0 if z > 0 else small) / (1 + small) - targets[i])
            curvature = shares[i] * small / (1 + small) ** 2
            g_a, g_b = g_a + slope * x[i], g_b + slope
            h_aa, h_ab, h_bb = h_aa + curvature * x[i] ** 2, h_ab + curvature * x[i], h_bb + curvature
        if not loss <= best:
            step_a, step_b = step_a / 2, step_b / 2
            continue
        a, b, best, determinant = a - step_a, b - step_b, loss, h_aa * h_bb - h_ab**2
        step_a, step_b = (h_bb * g_a - h_ab * g_b) / determinant, (h_aa * g_b - h_ab * g_a) / determinant
        if step_a * g_a + step_b * g_b < 1e-9 * loss:  # convergence is quadratic, so this step is all but exact
            return a - step_a, b - step_b, best
    return a, b, best
