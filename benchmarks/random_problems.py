"""Fit random, often hostile problems with all five SVMs, and check each certificate independently.

    python benchmarks/random_problems.py                 # 2,000 problems
    python benchmarks/random_problems.py --seeds 17 342  # these again, in detail

A certificate that says `converged` must survive a recomputation in long double, a `NotSeparableError` must
name rows that do conflict, and every fit must end by itself. The exit status is 1 if any does not.
"""

import argparse
import math
import time
import warnings
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from optimality import audit, careful_product
from scipy import sparse
from scipy.optimize import nnls
from sklearn import svm

import mercer
from mercer.estimators.warmup import warm_up

KINDS = ("SVC", "SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM")
KERNELS = ("rbf",) * 5 + ("linear", "linear", "poly", "poly", "sigmoid")
# Rows, and how often. Solvers change at 400 variables, and at a working set of 1,536.
SIZES = {(2, 30): 0.15, (30, 400): 0.4, (400, 1100): 0.33, (1100, 4000): 0.12}
HANG_SECONDS = 60
_PEER_WORK = (
    500_000_000  # steps × rows; scikit-learn's solver has no other limit, and on these problems it may never end
)


class Case(NamedTuple):
    kind: str
    settings: dict
    X: Any
    y: Any
    weights: Any
    traits: list

    def __str__(self):
        settings = ", ".join(f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in self.settings.items())
        return f"{self.kind}({settings}) on {self.X.shape[0]}×{self.X.shape[1]} {' '.join(self.traits)}"


class Result(NamedTuple):
    status: str
    seconds: float
    faults: list
    summary: str = ""


def draw(seed, most_rows=math.inf):
    """The problem with this number."""
    rng, traits = np.random.default_rng(seed), []

    def sometimes(trait, chance):
        if happens := rng.random() < chance:
            traits.append(trait)
        return happens

    kind = KINDS[seed % len(KINDS)]
    n = int(min(rng.integers(*list(SIZES)[rng.choice(len(SIZES), p=list(SIZES.values()))]), most_rows))
    X = _points(rng, n, sometimes)
    y = _targets(rng, X, kind, sometimes)
    X, spread = _distorted(rng, X, sometimes)
    weights = None
    if sometimes("weights", 0.3):
        weights = rng.integers(0, 4, n).astype(float) if rng.random() < 0.5 else _log_uniform(rng, 1e-2, 1e2, n)
        weights[:3] = np.maximum(weights[:3], 1.0)  # these rows hold one of each class
    settings = _settings(rng, kind, spread, y, weights)
    is_sparse = sometimes("sparse", 0.2)
    if y is not None and sometimes("sorted", 0.25):  # running sums then grow large
        order = np.argsort(y, kind="stable")
        X, y, weights = X[order], y[order], None if weights is None else weights[order]
    return Case(kind, settings, sparse.csr_array(X) if is_sparse else X, y, weights, traits)


def _log_uniform(rng, low, high, size=None):
    return 10 ** rng.uniform(math.log10(low), math.log10(high), size)


def _points(rng, n, sometimes):
    X = rng.normal(size=(n, rng.choice([1, 2, 3, 5, 10, 30, 100], p=[0.1, 0.2, 0.2, 0.2, 0.15, 0.1, 0.05])))
    if sometimes("clusters", 0.2):
        X += rng.normal(size=(4, X.shape[1]))[rng.integers(0, 4, n)] * _log_uniform(rng, 1, 100)
    if sometimes("lattice", 0.15):
        X = X.round()
    if sometimes("zeros", 0.2):
        X *= rng.random(X.shape) < 0.3
    if sometimes("duplicates", 0.25):
        X = X[rng.integers(0, max(2, n // rng.choice([2, 10])), n)]
    return X


def _targets(rng, X, kind, sometimes):
    if kind == "OneClassSVM":
        return None
    score = X @ rng.normal(size=X.shape[1])
    score = score / (score.std() or 1.0) + rng.choice([0, 1]) * np.sin(2 * X[:, 0])
    score += rng.choice([0, 0.05, 0.5, 5]) * rng.normal(size=len(X))
    if kind.endswith("SVR"):
        if sometimes("scaled-targets", 0.25):
            score = (score + rng.choice([0, 100])) * _log_uniform(rng, 1e-4, 1e4)
        return score
    shares = [1 / 3, 2 / 3] if len(X) > 2 and sometimes("3-classes", 0.15) else [0.5]
    if len(shares) == 1 and sometimes("imbalance", 0.25):
        shares = [_log_uniform(rng, 0.005, 0.2)]
    y = np.digitize(score, np.quantile(score, shares))
    for label in range(len(shares) + 1):  # a row of each class goes first, with its point if there is one
        row = label + np.argmax(y[label:] == label)
        X[[label, row]], y[row], y[label] = X[[row, label]], y[label], label
    return y


def _distorted(rng, X, sometimes):
    """X as raw data comes, and the mean squared distance that a user would fit gamma to."""
    if sometimes("scale", 0.25):
        X = X * _log_uniform(rng, 1e-4, 1e4)
    if sometimes("raw-columns", 0.15):
        X = X * _log_uniform(rng, 1e-2, 1e4, X.shape[1])
    spread = float(X.var(axis=0).sum()) or 1.0
    if sometimes("offset", 0.15):
        X = X + _log_uniform(rng, 1, 1e6) * math.sqrt(spread) * (np.arange(X.shape[1]) == 0)
    if sometimes("sentinels", 0.1):
        X = np.where(rng.random(X.shape) < 0.02, -9999.0, X)
    return X, spread


def _settings(rng, kind, spread, y, weights):
    kernel = str(rng.choice(KERNELS))
    settings = {"kernel": kernel, "tol": float(rng.choice([1e-3, 1e-3, 1e-3, 1e-2, 1e-6]))}
    if kernel != "linear":
        settings["gamma"] = _log_uniform(rng, 1e-3, 1e2 if kernel == "rbf" else 3) / spread
    if kernel in ("poly", "sigmoid"):
        settings["coef0"] = float(rng.choice([0.0, 1.0]))
    if kernel == "poly":
        settings["degree"] = int(rng.integers(2, 5))
    if kind in ("SVC", "SVR", "NuSVR"):
        is_hard = kind != "NuSVR" and kernel != "sigmoid" and rng.random() < 0.1
        settings["C"] = math.inf if is_hard else _log_uniform(rng, 1e-3, 1e6)
    if kind == "SVR":
        settings["epsilon"] = float(rng.choice([0, 0.01, 0.1, 1]) * y.std())
    if kind.startswith(("Nu", "One")):
        largest = 1.0
        if kind == "NuSVC":
            totals = np.bincount(y, weights)
            largest = 2 * totals.min() / (totals.min() + totals.max())
        settings["nu"] = float(
            largest * rng.choice([rng.uniform(0.05, 1), _log_uniform(rng, 1e-4, 1), 1], p=[0.7, 0.27, 0.03])
        )
    if rng.random() < 0.1:
        settings["shrinking"] = False
    if rng.random() < 0.1:
        settings["cache_size"] = 1
    return settings


def check(case, seconds=HANG_SECONDS):
    """Fit the problem, and list whatever an independent computation holds against the outcome."""
    model, start = getattr(mercer, case.kind)(**case.settings, max_time=seconds), time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            model.fit(case.X, case.y, case.weights)
        except mercer.NotSeparableError as error:
            return Result("not separable", time.perf_counter() - start, _doubts_of_conflict(case, error.rows))
    elapsed, certificate = time.perf_counter() - start, model.certificate_
    faults = [f"warned: {warning.message}" for warning in caught if issubclass(warning.category, RuntimeWarning)]
    if certificate.status == "max_time":
        faults.append(f"still running after {seconds} s")
    if certificate.status != "optimal" and not caught:
        faults.append(f"{certificate.status} with no warning")
    audits = audit(model, case.X, case.y, case.weights, _product(case))
    price = abs(model.dual_coef_).sum() + min(case.settings.get("C", 0), 1e6) * len(model.support_)
    for part, found, intercept in zip(certificate.parts or [certificate], audits, model.intercept_, strict=True):
        faults += _contradictions(case, part, found, np.spacing(abs(intercept)) * max(price, found.leverage))
    gap = certificate.gap / (abs(certificate.primal) or 1.0)
    violation = max(found.violation for found in audits)
    score = "" if case.y is None else f", score {model.score(case.X, case.y, case.weights):.2g}"
    return Result(certificate.status, elapsed, faults, f", violation {violation:.2g}, relative gap {gap:.1g}{score}")


def _product(case):
    constants = {name: case.settings[name] for name in ("gamma", "degree", "coef0") if name in case.settings}
    return careful_product(case.settings["kernel"], **constants)


def _contradictions(case, certificate, found, granularity):
    """`granularity` is what the last digit of the intercept is worth in the objectives."""
    tol = case.settings["tol"]
    limits = {"infeasibility": 1e-10}
    if certificate.converged:
        limits |= {"violation": tol, "misplacement": tol}
    faults = [f"{name} {getattr(found, name):.3g}" for name, most in limits.items() if not getattr(found, name) <= most]
    # ν-regression's objectives depend on its ε, which the attributes fix only to within the tolerance.
    if certificate.converged and case.kind != "NuSVR":
        allowed = certificate.gap_error + 4 * granularity + 1e-10 * (abs(found.primal) + abs(found.dual))
        for name in ("primal", "dual") if math.isfinite(case.settings.get("C", 1)) else ("dual",):
            if not abs(getattr(certificate, name) - getattr(found, name)) <= allowed:
                faults.append(
                    f"{name} {getattr(certificate, name):.10g} ± {allowed:.2g}, not {getattr(found, name):.10g}"
                )
    return faults


def _doubts_of_conflict(case, rows):
    """The two classes' hulls, on these rows, must come within rounding error of one another."""
    if case.kind != "SVC" or len(rows) > 300:
        return []
    points, signs = case.X[rows], np.where(case.y[rows] == case.y[rows[0]], 1.0, -1.0)
    K = np.array([_product(case)(points, points[[j]], np.ones(1)) for j in range(len(rows))], float)
    values, vectors = np.linalg.eigh(K / (K.diagonal().max() or 1.0))
    features = (vectors * np.sqrt(values.clip(0))).T * signs
    target = np.r_[np.zeros(len(rows)), 1, 1]
    distance = nnls(np.vstack([features, signs > 0, signs < 0]), target, maxiter=100 * len(rows))[1]
    return [] if distance < 1e-5 else [f"the hulls of the rows named are {distance:.2g} apart"]


def peer_seconds(case):
    """scikit-learn's time on the same problem, or infinity if it gives up or refuses."""
    X = case.X.toarray() if sparse.issparse(case.X) else case.X
    model, start = (
        getattr(svm, case.kind)(**case.settings, max_iter=_PEER_WORK // max(250, len(X))),
        time.perf_counter(),
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            model.fit(X, case.y, case.weights)
        except ValueError:
            return math.inf
    return math.inf if model.fit_status_ else time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--first", type=int, default=0, help="the first problem's number")
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--seeds", type=int, nargs="+", help="only these problems, each with its line")
    parser.add_argument("--slow", type=float, default=2.0, help="seconds past which a fit is listed")
    parser.add_argument("--peer", action="store_true", help="time scikit-learn too on the problems that are listed")
    parser.add_argument("--stalled", action="store_true", help="list the fits that stall too")
    parser.add_argument("--hang", type=float, default=HANG_SECONDS, help="seconds past which a fit has hung")
    arguments = parser.parse_args()
    warm_up()
    statuses, failures, times = Counter(), 0, []
    for seed in arguments.seeds or range(arguments.first, arguments.first + arguments.count):
        case = draw(seed)
        result = check(case, arguments.hang)
        statuses[result.status] += 1
        failures += bool(result.faults)
        times.append(result.seconds)
        is_notable = result.seconds > arguments.slow or (arguments.stalled and result.status == "stalled")
        if result.faults or is_notable or arguments.seeds:
            peer = f" (scikit-learn {peer_seconds(case):.2f} s)" if arguments.peer else ""
            faults = "".join(f"\n    FAULT: {fault}" for fault in result.faults)
            print(
                f"{seed}: {result.status} in {result.seconds:.2f} s{peer}{result.summary}: {case}{faults}", flush=True
            )
    print(", ".join(f"{count} {status}" for status, count in statuses.most_common()))
    print(f"{failures} with faults. Median fit {np.median(times) * 1e3:.1f} ms, slowest {max(times):.1f} s.")
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()
