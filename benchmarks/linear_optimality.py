"""What cvxpy holds against a fit of `LinearSVC` or `LinearSVR`, from `coef_` and `intercept_` alone."""

import warnings

import cvxpy as cp
import numpy as np
import reference
from reference import LONG
from scipy import sparse

_DIGITS = 1e-9  # of the objective: what this check's own arithmetic may be out by


def faults(model, X, y, weights):
    """A sentence for each contradiction. These estimators promise to converge, so any other status is one."""
    weights = np.ones(X.shape[0]) if weights is None else weights
    Z = np.c_[reference.dense(X), np.full(len(y), model.intercept_scaling * model.fit_intercept)]
    coef = np.atleast_2d(model.coef_)
    coef = np.c_[coef, np.zeros(len(coef)) + model.intercept_ / model.intercept_scaling]
    classes = getattr(model, "classes_", None)
    targets = [y] if classes is None else [np.where(y == each, 1.0, -1.0) for each in classes[-len(coef) :]]
    found = []
    for w, target, certificate in zip(coef, targets, model.certificate_.parts or [model.certificate_], strict=True):
        if certificate.status != "optimal":
            found.append(f"it ended as {certificate.status}")
            continue
        prices, reach = model.C * weights, abs(Z) @ abs(w) + abs(target)
        primal = _objective(model, Z, target, prices, w)
        doubt = certificate.gap_error + _DIGITS * primal + _worth(model, Z, target, prices, w, 1e-15 * reach)
        best = min(primal, _objective(model, Z, target, prices, _improved(model, Z, target, prices, w, primal)))
        allowed = doubt + 2 * _worth(model, Z, target, prices, w, model.tol) + model.tol * primal
        checks = {
            "error of the primal": (abs(primal - certificate.primal), doubt),
            "dual above the optimum by": (certificate.dual - best, doubt),
            "gain": (primal - best, allowed),
        }
        found += [f"{name} {size:.3g}, over {most:.3g}" for name, (size, most) in checks.items() if not size <= most]
    return found


def _losses(model, y, f, shift=0.0, library=np):
    excess = library.abs(y - f) - model.epsilon if hasattr(model, "epsilon") else 1 - library.multiply(y, f)
    excess = library.maximum(excess + shift, 0)
    return library.square(excess) if model.loss.startswith("squared") else excess


def _objective(model, Z, y, prices, w):
    w = w.astype(LONG)
    return float(w @ w / 2 + prices @ _losses(model, y, Z @ w))


def _worth(model, Z, y, prices, w, shift):
    """What moving f by this much on every row could be worth."""
    return float(prices @ (_losses(model, y, Z @ w, shift) - _losses(model, y, Z @ w)))


def _improved(model, Z, y, prices, w, magnitude):
    """The best weights that cvxpy finds, in steps from w that are scaled to suit it."""
    sizes, step = np.sqrt((Z**2).mean(axis=0)) + 1 / np.sqrt(magnitude or 1.0), cp.Variable(len(w))
    costs = prices @ _losses(model, y, Z @ w + sparse.csr_array(Z / sizes) @ step, library=cp)
    program = cp.Problem(cp.Minimize((cp.sum_squares(w + step / sizes) / 2 + costs) / (magnitude or 1.0)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            program.solve(cp.CLARABEL, max_iter=60, max_threads=1)
        except cp.SolverError:
            return w
    return w if step.value is None else w + step.value / sizes
