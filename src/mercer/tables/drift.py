"""Whether a column's new values are like those of training. Only a change that would spoil predictions counts."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Floats, Matrix

_SAMPLE = 2000  # rows, whose quartiles are good to a few percent
_FEW_ROWS = 5  # fewer may all be unusual, or all lack a cell, by chance
_MANY_ROWS = 20  # fewer have no quartiles to speak of
_MARGIN = 0.1  # of the training range, by which a value must lie outside it; among few rows, the whole range
_FENCE = 3.0  # interquartile ranges, beyond which Tukey calls a value far out
_SHRUNK = 1 / 50  # of the interquartile range: the change from cents to euros is caught, and a narrow selection is not
_MORE_BLANKS = 0.3  # of the rows, beyond the share in training


def profile(X: Matrix) -> Floats:
    """Five rows: each column's least value, its quartiles, its greatest value, and the share of it that is NaN."""
    X = sample = sparse.csr_array(X) if sparse.issparse(X) else X
    if X.shape[0] > _SAMPLE:
        sample = sample[np.random.default_rng(0).choice(X.shape[0], _SAMPLE, replace=False)]
    if sparse.issparse(X):
        sample, least, greatest = sample.toarray(), X.min(axis=0).toarray().ravel(), X.max(axis=0).toarray().ravel()
    else:
        least, greatest = np.fmin.reduce(X, axis=0), np.fmax.reduce(X, axis=0)
    low, high = _quantiles(sample, (0.25, 0.75))
    return np.array([least, low, high, greatest, np.isnan(sample).mean(axis=0)], np.float64)


def moved(before: Floats, X: Floats, are_dates: Sequence[bool]) -> dict[int, str]:
    """The columns of X that have left their profile, each with words that say how."""
    least, low, high, greatest, blanks = before
    counts, (new_low, middle, new_high) = (~np.isnan(X)).sum(axis=0), _quantiles(X, (0.25, 0.5, 0.75))
    margin, spread = np.where(counts < _FEW_ROWS, 1.0, _MARGIN) * (greatest - least), high - low
    is_outside = (2 * ((least - margin > X) | (greatest + margin < X)).sum(axis=0) > counts) & (least < greatest)
    has_quartiles = (counts >= _MANY_ROWS) & (spread > 0) & ~np.array(are_dates, bool)
    is_far = (middle < low - _FENCE * spread) | (middle > high + _FENCE * spread)
    has_shrunk = (new_low < new_high) & (new_high - new_low < _SHRUNK * spread)
    has_moved, found = is_outside | (has_quartiles & (is_far | has_shrunk)), {}
    for k in np.flatnonzero(has_moved | (2 * counts < len(X))).tolist():
        if how := emptied(blanks[k], 1 - counts[k] / len(X), len(X), "missing"):
            found[k] = how
        elif has_moved[k]:
            now, *then = (shown(values[k], are_dates[k]) for values in (middle, least, greatest, low, high))
            found[k] = (
                f"has moved far from its training range. Its median is {now}, and in training it ran from {then[0]} "
                f"to {then[1]}, with half between {then[2]} and {then[3]}"
            )
    return found


def emptied(before: float, now: float, rows: int, state: str) -> str:
    """Words for a column of which most rows now give nothing, if far fewer did in training; or else none."""
    if rows < _FEW_ROWS or now <= max(0.5, before + _MORE_BLANKS):
        return ""
    return f"is mostly {state}: in {now:.0%} of the rows, against {before:.0%} in training"


def _quantiles(X: Floats, levels: Sequence[float]) -> Floats:
    """Those of each column's numbers. NumPy's own way of skipping NaN takes one column at a time."""
    lasts = np.maximum((~np.isnan(X)).sum(axis=0) - 1, 0)
    return np.take_along_axis(np.sort(X, axis=0), np.rint(np.outer(levels, lasts)).astype(np.intp), axis=0)


def shown(value: float, is_date: bool) -> str:
    return str(np.datetime64(int(value), "D")) if is_date and np.isfinite(value) else f"{value:.6g}"
