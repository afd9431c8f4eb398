"""What an independent computation holds against a fit of `KernelClassifier`, `KernelRegressor` or `KernelRidge`.

It reads only predictions and public coefficients. Under a certificate that says `optimal`,

- the predictions must be the coefficients' function plus one of the null space;
- the coefficients must be orthogonal to the null space, and be the loss's slopes at the predictions;
- the objective must be the certificate's `primal`;
- cvxpy, set to improve the function, must neither pass `dual` nor gain more than the tolerance allows.
"""

import warnings
from itertools import combinations
from typing import NamedTuple

import cvxpy as cp
import numpy as np
import reference
from reference import LONG

_DIRECTIONS = 40  # centres along which cvxpy may move h. A restricted fit has no more, so its search is complete
_RESOLVED = 1e-12  # of the largest eigenvalue; smaller ones of a float64 matrix are too inexact to move along
_IMBALANCE = 2e-6  # of ‖c‖
_DIGITS = 1e-9  # of f or of the objective: what this check's own arithmetic may be out by
_ALMOST_NOTHING = 1e-12  # of the loss's pull at f = 0
_SLOPE_FLOOR = 1e-7  # of f: slopes are not compared more closely than such a change in f would move them


class Problem(NamedTuple):
    """Minimise ½‖h‖² + Σ prices·L. The arrays have a row for each of `rows`, and a column for each of `outputs`."""

    rows: np.ndarray
    outputs: list
    loss: reference.Loss
    y: np.ndarray
    prices: np.ndarray
    is_joint: bool = False  # whether the outputs sum to zero


def faults(model, X, y, weights):
    """A sentence for each contradiction."""
    weights = np.ones(X.shape[0]) if weights is None else weights
    values, f = _public_values(model, X), model.function_
    coef, X = f.coef.reshape(len(f.coef), values.shape[1]), reference.dense(X)
    choice = model.null_space if hasattr(model, "null_space") else "constant" if model.fit_intercept else None
    is_restricted = model.certificate_.centers is not None
    certificates = model.certificate_.parts or [model.certificate_]
    found = []
    for problem, certificate in zip(_problems(model, y, weights, len(certificates)), certificates, strict=True):
        if certificate.status == "optimal":
            own = np.isin(model.support_, problem.rows) | is_restricted
            c, centers = coef[own][:, problem.outputs], model.support_[own]
            fit = _Fit(model, X, choice, problem, centers, c, values[problem.rows][:, problem.outputs])
            found += fit.faults(certificate, model.tol, is_restricted)
    return found


def _public_values(model, X):
    if not hasattr(model, "classes_"):
        values = model.predict(X)
        if type(model.loss_).__name__ == "Poisson":  # the logarithm of a mean that underflows is lost
            values = np.where(values > 1e-300, np.log(np.maximum(values, 1e-300)), model.function_(X))
    else:
        values = model.set_params(
            decision_function_shape="ovo" if model.multi_class == "ovo" else "ovr"
        ).decision_function(X)
    return values.reshape(len(values), -1)


def _is_joint(model):
    return model.multi_class == "joint" and len(model.classes_) > 2


def _problems(model, y, weights, count):
    """The problems that the manual states, one for each of `count` certificates."""
    loss, rows, n = reference.loss_like(model.loss_), np.flatnonzero(weights), weights.sum()
    with np.errstate(divide="ignore"):
        C = 0.5 / np.asarray(model.alpha) if hasattr(model, "alpha") else 1 / (2 * n * model.lam) if model.lam else 1.0
    if hasattr(model, "classes_"):
        k, labels = len(model.classes_), np.searchsorted(model.classes_, y)
        if model.class_weight == "balanced":
            weights = weights * n / (k * np.bincount(labels, weights)[labels])
        members, prices = 1.0 * (labels[rows, None] == np.arange(k)), C * weights[rows, None] * np.ones(k)
        if model.multi_class == "ovr" and k > 2:
            yield from (Problem(rows, [j], loss, 2 * members[:, [j]] - 1, prices[:, :1]) for j in range(k))
            return
        if not _is_joint(model):
            for output, pair in enumerate(combinations(range(k), 2) if k > 2 else [(1, 0)]):
                own = members[:, pair].any(axis=1)
                yield Problem(rows[own], [output], loss, 2 * members[own, pair[0], None] - 1, prices[own, :1])
            return
        y = (k * members - 1) / (k - 1)
        if model.loss == "logistic":
            yield Problem(rows, list(range(k)), reference.SOFTMAX, members, prices, True)
            return
        if model.loss == "hinge":
            yield Problem(rows, list(range(k)), reference.EXCESS, y, 2 * prices * (1 - members), True)
            return
    else:
        y = y.reshape(len(y), -1)[rows]
        prices = weights[rows, None] * np.where(np.isinf(C), 1.0, C) * np.ones(y.shape[1])
    for outputs in np.array_split(np.arange(y.shape[1]), count):
        yield Problem(rows, outputs.tolist(), loss, y[:, outputs], prices[:, outputs])


class _Fit:
    """One problem's function: f on its rows, the coefficients c of its centres, and those that h has."""

    def __init__(self, model, X, choice, problem, centers, c, f):
        self.problem, self.c, self.f, rows = problem, c.astype(LONG), f, problem.rows
        self.T = reference.null_space(choice, model.kernel_, X[rows])
        self.places = np.searchsorted(rows, centers).clip(max=len(rows) - 1)
        is_exact = model.certificate_.centers is None
        # A fit whose null space holds the whole kernel scales that by 0. cvxpy may still move along the one asked for.
        is_zero = getattr(model.kernel_, "scale", None) == 0
        kernel, self.h = model.kernel_.kernel if is_zero else model.kernel_, self.c * (not is_zero)
        self.is_penalised = np.all(getattr(model, "alpha", 1))
        self.constraint = self.T[self.places] if is_exact else np.zeros((len(centers), 0))
        if not is_exact and kernel.null_space_degree >= 0:
            self.constraint = reference.null_space("auto", kernel, X[centers])
        if model.kernel == "precomputed":
            self.K, self.between = X[np.ix_(rows, centers)].astype(LONG), X[np.ix_(centers, centers)].astype(LONG)
            return
        # With Σc = 0 the linear kernel may measure from anywhere, and a far origin would magnify the rounding of Σc.
        if is_exact and choice is not None and not callable(choice) and _is_linear(kernel):
            X = X - np.median(X, axis=0).astype(LONG)
        self.K = reference.kernel_matrix(kernel, X[rows], X[centers]) if len(centers) else np.zeros((len(rows), 0))
        self.between = self.K[self.places] if is_exact else reference.kernel_matrix(kernel, X[centers], X[centers])

    def faults(self, certificate, tol, is_restricted):
        problem, f = self.problem, self.f
        if problem.loss.value is None:
            return ["a loss that is not convex is called optimal"]
        spread = float(np.ptp(problem.y[problem.prices > 0])) or float(abs(problem.y).max()) or 1.0
        shift = tol * (spread if problem.loss.is_smooth else min(1.0, spread))
        rest = f - self.K @ self.h
        mismatch = abs(rest - self.T @ (self.T.T @ rest)).max()
        found = _beyond("mismatch", mismatch, tol * max(spread, 1.0) + _DIGITS * abs(f).max())
        if not self.is_penalised:  # only the squares count, and each residual may be off by the tolerance
            gain = self._costs(f).sum() - self._improved(self._costs(f).sum())
            return found + _beyond("gain", gain, (problem.prices * (tol * abs(problem.y).max()) ** 2).sum())
        # Where the null space fits alone, c and the objective are all rounding error, which these floors allow for.
        pulls = problem.prices * abs(problem.loss.slope(problem.y, 0 * f)).mean()
        slip, size = (np.sqrt((part**2).sum()) for part in (self.constraint.T @ self.c, self.c))
        found += _beyond("imbalance", slip, _IMBALANCE * size + _ALMOST_NOTHING * np.linalg.norm(pulls))
        if not is_restricted:
            found += self._slope_faults(tol, shift)
        penalty, costs = float((self.h * (self.between @ self.h)).sum() / 2), self._costs(f)
        primal, magnitude = penalty + costs.sum(), abs(penalty) + abs(costs).sum()
        rounding = self._worth(4 * np.spacing(abs(f).max() + abs(problem.y).max())) + _DIGITS * magnitude
        rounding += _ALMOST_NOTHING * (pulls * abs(f)).sum() + problem.loss.rounding * problem.prices.sum()
        doubt = certificate.gap_error + rounding
        found += _beyond("error of the primal", abs(primal - certificate.primal), doubt)
        best = self._improved(magnitude) + penalty
        found += _beyond("dual above the optimum by", certificate.dual - best, doubt)
        allowed = tol * magnitude if problem.loss.is_smooth or is_restricted else 2 * self._worth(shift)
        return found + _beyond("gain", primal - best, allowed + rounding)

    def _costs(self, f):
        return self.problem.prices * self.problem.loss.value(self.problem.y, cp.Constant(f.astype(float))).value

    def _worth(self, shift):
        """What moving f by this much on every row could be worth."""
        costs = np.maximum(self._costs(self.f + shift), self._costs(self.f - shift)) - self._costs(self.f)
        return float(costs.sum() + shift * abs(self.c).sum())

    def _slope_faults(self, tol, shift):
        """c/C must be minus the slope: to within `tol` if the loss is smooth, and otherwise at an f within `shift`."""
        problem, f, c = self.problem, self.f, np.zeros(self.f.shape)
        y, slope, is_priced = problem.y, problem.loss.slope, problem.prices > 0
        c[self.places] = self.c
        if problem.loss is reference.EXCESS:
            c -= c[~is_priced][:, None]
        claimed = -c / np.where(is_priced, problem.prices, 1.0)
        slack = 1e-9 * (1 + abs(claimed))
        if problem.loss.is_smooth:  # the unit is the mean slope at a constant; the largest of these cannot be under it
            mean = np.average(y, axis=0, weights=problem.prices.max(axis=1))
            levels = (mean, np.median(y, axis=0)) if len(np.unique(y)) > 2 else (mean, 0 * mean)
            if slope(np.ones((1, 1)), np.zeros((1, 1))) == 0 != slope(np.zeros((1, 1)), np.zeros((1, 1))):
                levels = (np.log(np.maximum(mean, 1e-300)), 0 * mean)  # f is a log mean
            slopes = [np.average(abs(slope(y, 0 * f + level)), 0, problem.prices.max(axis=1)) for level in levels]
            slack, shift = tol * (np.max(slopes) or 1.0), tol * _SLOPE_FLOOR * abs(f).max()
        off = np.maximum(slope(y, f - shift) - claimed, claimed - slope(y, f + shift)) / slack
        return _beyond("error of a slope, in tolerances", off[is_priced].max(), 1.0)

    def _improved(self, magnitude):
        """The costs, plus the change in the penalty, of the best function that cvxpy finds near this one."""
        problem, (m, k) = self.problem, self.c.shape
        moves = np.eye(m, dtype=LONG)[:, np.random.default_rng(0).permutation(m)[:_DIRECTIONS]]
        if m > _DIRECTIONS:
            pull = (problem.prices * problem.loss.slope(problem.y, self.f))[self.places]
            moves = np.c_[moves, self.c, self.c + pull]
        free = reference.orthonormal(self.constraint)
        moves = reference.orthonormal(np.c_[moves - free @ (free.T @ moves)][:, : m * (m > free.shape[1])], 1e-6)
        moves = moves - free @ (free.T @ moves)
        values, vectors = np.linalg.eigh((moves.T @ (self.between @ moves)).astype(float))
        kept = values > _RESOLVED * max(values.max(initial=0.0), abs(self.between).max(initial=0.0) * 1e-3)
        moves = moves @ (vectors[:, kept] / np.sqrt(values[kept]))
        features, coordinates = self.K @ moves, (self.between @ moves).T @ self.h
        design = np.c_[features, self.T]
        if not design.size or not magnitude:
            return self._costs(self.f).sum()
        # Each variable is scaled so that a step of 1 changes either f or the penalty by about its own size.
        reach = np.sqrt((design**2).mean(axis=0)) / (float(abs(self.f - self.f.mean()).max()) or 1.0)
        reach[: len(coordinates)] += self.is_penalised / np.sqrt(magnitude)
        x = cp.Variable((design.shape[1], k))
        step = cp.multiply(1 / reach[:, None].astype(float), x)
        objective = cp.sum(
            cp.multiply(problem.prices, problem.loss.value(problem.y, self.f + (design / reach).astype(float) @ x))
        )
        if self.is_penalised and len(coordinates):
            a = step[: len(coordinates)]
            objective += cp.sum(cp.multiply(coordinates.astype(float), a)) + cp.sum_squares(a) / 2
        program = cp.Problem(cp.Minimize(objective / magnitude), [cp.sum(x, axis=1) == 0] * problem.is_joint)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                program.solve(cp.CLARABEL, max_iter=40, max_threads=1)
            except cp.SolverError:
                return self._costs(self.f).sum()
            if x.value is None:
                return self._costs(self.f).sum()
            # Whatever cvxpy says of its answer, it counts for what it is worth in long double.
            step = step.value - problem.is_joint * step.value.mean(axis=1, keepdims=True)
            change = moves @ step[: len(coordinates)]
            penalty = self.is_penalised * ((self.h + change / 2) * (self.between @ change)).sum()
            return float(np.fmin(self._costs(self.f + design @ step).sum() + penalty, self._costs(self.f).sum()))


def _is_linear(kernel):
    return _is_linear(kernel.kernel) if type(kernel).__name__ == "Scaled" else type(kernel).__name__ == "Linear"


def _beyond(name, found, allowed):
    return [] if found <= allowed else [f"{name} {found:.3g}, over {allowed:.3g}"]
