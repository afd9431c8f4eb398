"""The general problem, solved by cvxpy in the primal with explicit features."""

import warnings

import cvxpy as cp
import numpy as np

from mercer import losses

CONVEX = {
    losses.Hinge(): lambda y, f: cp.pos(1 - cp.multiply(y, f)),
    losses.SquaredHinge(): lambda y, f: cp.square(cp.pos(1 - cp.multiply(y, f))),
    losses.Logistic(): lambda y, f: cp.logistic(-cp.multiply(y, f)),
    losses.Squared(): lambda y, f: cp.square(y - f),
    losses.EpsilonInsensitive(0.2): lambda y, f: cp.pos(cp.abs(y - f) - 0.2),
    losses.SquaredEpsilonInsensitive(0.2): lambda y, f: cp.square(cp.pos(cp.abs(y - f) - 0.2)),
    losses.Pinball(0.8): lambda y, f: cp.maximum(0.8 * (y - f), -0.2 * (y - f)),
    losses.Expectile(0.8): lambda y, f: 0.8 * cp.square(cp.pos(y - f)) + 0.2 * cp.square(cp.neg(y - f)),
    losses.Huber(0.3): lambda y, f: cp.huber(y - f, 0.3) / 2,
    losses.Gamma(): lambda y, f: cp.multiply(y, cp.exp(-f)) + f - np.log(y) - 1,
    losses.Poisson(): lambda y, f: cp.exp(f) - cp.multiply(y, f),
}


def features(K, T):
    """Φ with ΦΦᵀ = K, apart from the null space."""
    P = np.eye(len(K)) - T @ np.linalg.pinv(T)
    values, vectors = np.linalg.eigh(P @ K @ P)
    kept = values > 1e-13 * values.max()
    return vectors[:, kept] * np.sqrt(values[kept])


def minimum(K, T, cost, outputs=None):
    """The least ½‖h‖² + cost(f), and f there. Several outputs sum to zero."""
    Phi, columns = features(K, T), () if outputs is None else (outputs,)
    w = cp.Variable((Phi.shape[1], *columns))
    f = Phi @ w + (T @ cp.Variable((T.shape[1], *columns)) if T.shape[1] else 0)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cost(f)), [cp.sum(f, axis=1) == 0] if outputs else [])
    with warnings.catch_warnings():  # it may fall just short of 1e-9, which is far tighter than any comparison
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        problem.solve(solver="CLARABEL", tol_gap_abs=1e-9, tol_gap_rel=1e-9, tol_feas=1e-9)
    return problem.value, f.value
