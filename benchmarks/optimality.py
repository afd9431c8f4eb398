"""The optimality conditions of a fitted SVM, recomputed from scikit-learn's public attributes alone.

Nothing here uses Mercer's code, so it can judge Mercer and its peers alike.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import pairwise_kernels

_BLOCK_VALUES = 1 << 22


class Audit(NamedTuple):
    """One binary problem or regression. The violation is LIBSVM's stopping measure; objectives are in the C form."""

    violation: float
    infeasibility: float  # how far a bound or a total is missed, as a share of Σ|c|
    misplacement: float  # the largest violation with the intercept that the model has, not the best one
    primal: float
    dual: float
    leverage: float  # the most that the primal changes for each unit by which the intercept is off
    mismatch: float  # how far the model's own values are from those of its coefficients


def quick_product(kernel, **constants):
    """(X, Z, c) -> K(X, Z) c in float64, by BLAS: for large, well-scaled data."""

    def product(X, Z, c):
        return _by_blocks(
            X, len(c), lambda part: pairwise_kernels(part, Z, kernel, filter_params=True, **constants) @ c
        )

    return product


def careful_product(kernel, gamma=1.0, degree=3, coef0=0.0):
    """The same in long double, with distances from differences: for data of any scale."""

    def product(X, Z, c):
        X, Z, c = _dense(X), _dense(Z), c.astype(np.longdouble)
        if kernel == "rbf":
            return _by_blocks(X, len(c), lambda part: np.exp(-gamma * cdist(part, Z, "sqeuclidean"), dtype=c.dtype) @ c)
        X, Z = X.astype(np.longdouble), Z.astype(np.longdouble)
        if kernel == "linear":
            return X @ (c @ Z)

        def block(part):
            t = gamma * (part @ Z.T) + coef0
            return np.tanh(t) if kernel == "sigmoid" else np.prod([t] * degree, axis=0)

        return _by_blocks(X, len(c) * degree, lambda part: block(part) @ c)

    return product


def audit(model, X, y, weights, product, neighbours_only=False, values=None):
    """An `Audit` for each of the model's problems; optionally only for the pairs of classes (i, i + 1).

    `values` are the model's own on X, with a column for each problem. If given, they decide the misplacement.
    """
    kind, settings = type(model).__name__, model.get_params()
    weights = np.ones(X.shape[0]) if weights is None else np.asarray(weights, float)
    audits, intercepts = [], np.ravel(model.intercept_)
    is_linear = str(settings["kernel"]).endswith(("linear", "* Linear()"))
    if is_linear and kind != "OneClassSVM" and X.shape[0] * X.shape[1] <= _BLOCK_VALUES:
        # Σc is 0 only to rounding, which a far origin would magnify by its squared distance.
        origin = np.median(_dense(X), axis=0).astype(np.longdouble)
        X, intercepts = _dense(X) - origin, intercepts + _dense(model.coef_) @ origin
    for number, rows, targets, c in _problems(model, X.shape[0], y, neighbours_only):
        rows, targets, c = (part[weights[rows] > 0] for part in (rows, targets, c))
        h = product(X[rows], X[rows[c != 0]], c[c != 0]) if c.any() else np.zeros(len(c))
        f = h + intercepts[number] if values is None else values[rows, number]
        audits.append(_audit_one(kind, settings, targets, weights[rows], c, h, intercepts[number], f))
    return audits


def _problems(model, n, y, neighbours_only):
    """The number, rows, targets and coefficients of each problem, unpacked from LIBSVM's layout."""
    packed = _dense(model.dual_coef_)
    coef = np.zeros((len(packed), n))
    coef[:, model.support_] = packed
    if not hasattr(model, "classes_"):
        yield 0, np.arange(n), np.zeros(n) if y is None else np.asarray(y, float), coef[0]
        return
    labels = np.searchsorted(model.classes_, y)
    for number, (i, j) in enumerate(combinations(range(len(model.classes_)), 2)):
        if j == i + 1 or not neighbours_only:
            rows = np.flatnonzero((labels == i) | (labels == j))
            is_first = labels[rows] == i
            signs = np.where(is_first, 1.0, -1.0) * (1 if len(packed) > 1 else -1)
            yield number, rows, signs, np.where(is_first, coef[j - 1, rows], coef[i, rows])


def _audit_one(kind, settings, targets, weights, c, h, intercept, f):
    size, nu, tube, total = abs(c).sum(), settings.get("nu"), settings.get("epsilon", 0.0), 0.0
    if kind == "OneClassSVM":
        targets, low, high, total = 0 * targets, 0 * weights, weights, nu * weights.sum()
    else:
        bound = weights * (size / (nu * weights.sum()) if kind == "NuSVC" else settings["C"])
        is_regression = kind.endswith("SVR")
        low, high = (np.where(is_regression | (targets * side > 0), side * bound, 0.0) for side in (-1, 1))
    # The slack lets a coefficient that was rounded to float32, or rescaled by a ν form, still count as bounded.
    slack = 1e-7 if size < 1e38 and (c == c.astype(np.float32)).all() else 1e-11
    can_rise, can_fall, residual = c < high * (1 - slack), c > low * (1 - slack), targets - h
    missed = max(abs(c.sum(dtype=np.longdouble) - total), (c - high).max(), (low - c).max())
    if kind == "NuSVR":
        spare = settings["C"] * nu * weights.sum() - size
        tol = settings["tol"] * min(1.0, np.ptp(targets) or 1.0)
        widest = tol / 2 if spare > 1e-9 * size else np.inf  # a tube has a width only if ν binds
        tube = min(widest, _best_tube(residual, c, can_rise, can_fall))
        missed = max(missed, -spare)
    top = (residual - np.where(c >= 0, tube, -tube))[can_rise].max(initial=-np.inf)
    bottom = (residual - np.where(c > 0, tube, -tube))[can_fall].min(initial=np.inf)
    outside = residual - intercept
    below = (targets - f - np.where(c >= 0, tube, -tube))[can_rise].max(initial=0.0)
    above = (f - targets + np.where(c > 0, tube, -tube))[can_fall].max(initial=0.0)
    with np.errstate(invalid="ignore"):  # an infinite C prices only what lies outside, which the violation measures
        losses = np.maximum(outside - tube, 0) * high + np.minimum(outside + tube, 0) * low
    norm = c @ h
    primal = norm / 2 + np.where(np.isfinite(losses), losses, 0.0).sum() + total * intercept
    dual = targets @ c - tube * size - norm / 2
    figures = max(top - bottom, 0), missed / (size or 1), max(below, above), primal, dual
    prices = np.where(outside >= tube, high, 0.0) - np.where(outside <= -tube, low, 0.0)
    return Audit(
        *map(float, figures), float(size + prices[np.isfinite(prices)].sum()), float(abs(f - h - intercept).max())
    )


def _best_tube(residual, c, can_rise, can_fall):
    """The ε that makes the violation least: midway between the residuals' upper edge and their lower one."""

    def edge(rising, falling):
        ends = residual[rising].max(initial=-np.inf), residual[falling].min(initial=np.inf)
        return np.mean([end for end in ends if np.isfinite(end)])

    return max(0.0, (edge(can_rise & (c >= 0), c > 0) - edge(c < 0, can_fall & (c <= 0))) / 2)


def _by_blocks(X, width, function):
    step = 1 + _BLOCK_VALUES // width
    return np.concatenate([function(X[start : start + step]) for start in range(0, X.shape[0], step)])


def _dense(X):
    return X.toarray() if sparse.issparse(X) else np.asarray(X)
