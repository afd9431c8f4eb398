"""The areas under the ROC curve and the precision-recall curve.

An interval or a permutation test needs thousands of them, and scikit-learn's checks cost more than a small fit.
"""

from collections.abc import Callable

import numpy as np

from mercer.compute.arrays import Floats, Mask

Area = Callable[[Mask, Floats, Floats | None], float]  # of which rows are positive, their scores and their weights


def auc(is_positive: Mask, scores: Floats, weights: Floats | None) -> float:
    """The chance that a positive row outscores a negative one, with a tie as half."""
    hits, alarms = _flagged(is_positive, scores, weights)
    return float(np.diff(alarms) @ (hits[1:] + hits[:-1]) / (2 * hits[-1] * alarms[-1]))


def average_precision(is_positive: Mask, scores: Floats, weights: Floats | None) -> float:
    """The mean, over the positive rows, of the precision at the cut-off that just flags each."""
    hits, alarms = _flagged(is_positive, scores, weights)
    return float(np.diff(hits) @ (hits[1:] / (hits + alarms)[1:]) / hits[-1])


def _flagged(is_positive: Mask, scores: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """The weights of the positive and of the negative rows above each cut-off, from one that flags none."""
    places = 1 + np.unique(-scores, return_inverse=True)[1]
    weights = np.ones(len(scores)) if weights is None else weights
    return np.bincount(places, weights * is_positive).cumsum(), np.bincount(places, weights * ~is_positive).cumsum()
