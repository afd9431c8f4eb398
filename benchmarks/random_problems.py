"""Fit random, often hostile problems with every estimator, and check each certificate independently.

    python benchmarks/random_problems.py                              # 10,000 problems
    python benchmarks/random_problems.py --family any --seeds 17 342  # these again, in detail

A certificate that says `optimal` must be true of the model's predictions and public coefficients, recomputed in long
double. A saved model must predict the same, a `NotSeparableError` must name rows that do conflict, and every fit must
end by itself. The exit status is 1 if any does not.
"""

import argparse
import io
import math
import time
import warnings
from collections import Counter
from typing import NamedTuple

import linear_optimality
import numpy as np
import random_cases
import reference
import regularized_optimality
from optimality import audit, careful_product
from scipy.optimize import nnls
from sklearn import svm

import mercer
from mercer.cli.app import warm_up

FAMILIES = {  # and how many of each
    "svm": (random_cases.draw_svm, 2000),
    "any": (random_cases.draw_any, 7000),
    "large": (random_cases.draw_large, 1000),
}
HANG_SECONDS = 60
_PEER_WORK = 500_000_000  # steps × rows; scikit-learn's solver has no other limit, and here it may never end


class Result(NamedTuple):
    status: str
    seconds: float
    faults: list
    summary: str = ""


def check(case, seconds=HANG_SECONDS):
    """Fit the problem, and list whatever an independent computation holds against the outcome."""
    model, start = getattr(mercer, case.kind)(**case.settings, max_time=seconds), time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            model.fit(case.X, case.y, case.weights)
        except mercer.NotSeparableError as error:
            return Result("not separable", time.perf_counter() - start, _doubts_of_conflict(case, error.rows))
        except ValueError as error:
            if "diverges" not in str(error) or case.settings["kernel"] != "sigmoid":
                raise
            return Result("unbounded", time.perf_counter() - start, [])
    elapsed, certificate = time.perf_counter() - start, model.certificate_
    faults = [f"warned: {warning.message}" for warning in caught if issubclass(warning.category, RuntimeWarning)]
    if certificate.status == "max_time":
        faults.append(f"still running after {seconds} s")
    is_convex = not isinstance(getattr(model, "loss_", None), mercer.losses.Ramp | mercer.losses.Tukey)
    if certificate.status not in ("optimal", "optimal" if is_convex else "stationary") and not caught:
        faults.append(f"{certificate.status} with no warning")
    if case.kind in random_cases.SVMS:
        faults += _svm_faults(case, model)
    elif case.kind.startswith("Linear"):
        faults += linear_optimality.faults(model, case.X, case.y, case.weights)
    else:
        faults += regularized_optimality.faults(model, case.X, case.y, case.weights)
    gap = certificate.gap / (abs(certificate.primal) or 1.0)
    summary = f", violation {certificate.kkt_violation:.2g}, relative gap {gap:.1g}"
    return Result(certificate.status, elapsed, faults + _faults_of_saving(case, model), summary)


def _values(model, X):
    return model.decision_function(X) if hasattr(model, "decision_function") else model.predict(X)


def _faults_of_saving(case, model):
    file = io.BytesIO()
    try:
        mercer.save(model, file)
    except mercer.io.ModelFileError:  # it holds a user's function
        return []
    loaded = mercer.load(io.BytesIO(file.getvalue()))
    is_same = np.array_equal(_values(loaded, case.X), _values(model, case.X))
    return [] if is_same and loaded.certificate_ == model.certificate_ else ["saving and loading changed the model"]


def _svm_faults(case, model):
    if hasattr(model, "classes_"):
        model.set_params(decision_function_shape="ovo")
    values, certificate, faults = _values(model, case.X), model.certificate_, []
    X = np.arange(len(values)) if model.kernel == "precomputed" else case.X
    audits = audit(model, X, case.y, case.weights, _product(case, model), values=values.reshape(len(values), -1))
    price = abs(model.dual_coef_).sum() + min(case.settings.get("C", 0), 1e6) * len(model.support_)
    for part, found, intercept in zip(certificate.parts or [certificate], audits, model.intercept_, strict=True):
        faults += _contradictions(case, part, found, np.spacing(abs(intercept)) * max(price, found.leverage))
    if case.kind == "OneClassSVM":
        share = np.average(model.predict(case.X) < 0, weights=case.weights)
        faults += [f"a share of {share:.3g} is flagged"] * bool(share > model.nu * (1 + 1e-12))
    return faults


def _product(case, model):
    """(X, Z, c) -> K(X, Z) c, in long double. With a precomputed kernel, the points are row numbers."""
    if model.kernel == "precomputed":
        return lambda X, Z, c: case.X[np.ix_(X, Z)] @ c.astype(np.longdouble)
    if model.kernel in random_cases.SVM_KERNELS:
        return careful_product(model.kernel, model.gamma, model.degree, model.coef0)
    kernel = getattr(model, "kernel_", None) or mercer.SVC(**case.settings | {"C": 1e-9}).fit(case.X, case.y).kernel_
    return lambda X, Z, c: reference.kernel_matrix(kernel, reference.dense(X), reference.dense(Z)) @ c


def _contradictions(case, certificate, found, granularity):
    """`granularity` is what the last digit of the intercept is worth in the objectives."""
    tol = case.settings["tol"] * (min(1.0, np.ptp(case.y) or 1.0) if case.kind.endswith("SVR") else 1.0)
    limits = {"infeasibility": 1e-10}
    if certificate.converged:
        limits |= {"violation": tol, "misplacement": tol, "mismatch": tol}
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
    product, signs = _product(case, mercer.SVC(**case.settings)), np.where(case.y[rows] == case.y[rows[0]], 1.0, -1.0)
    points = rows if case.settings["kernel"] == "precomputed" else case.X[rows]
    K = np.array([product(points, points[[j]], np.ones(1)) for j in range(len(rows))], float)
    values, vectors = np.linalg.eigh(K / (K.diagonal().max() or 1.0))
    features = (vectors * np.sqrt(values.clip(0))).T * signs
    target = np.r_[np.zeros(len(rows)), 1, 1]
    distance = nnls(np.vstack([features, signs > 0, signs < 0]), target, maxiter=100 * len(rows))[1]
    return [] if distance < 1e-5 else [f"the hulls of the rows named are {distance:.2g} apart"]


def peer_seconds(case):
    """scikit-learn's time on the same problem, or infinity if it gives up or refuses."""
    X = reference.dense(case.X)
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
    parser.add_argument("--family", choices=FAMILIES, help="only those of one of random_cases' draws")
    parser.add_argument("--first", type=int, default=0, help="the first problem's number")
    parser.add_argument("--count", type=int, help="problems of each family")
    parser.add_argument("--seeds", type=int, nargs="+", help="only these problems, each with its line")
    parser.add_argument("--slow", type=float, default=2.0, help="seconds past which a fit is listed")
    parser.add_argument("--peer", action="store_true", help="time scikit-learn too on the svm problems that are listed")
    parser.add_argument("--stalled", action="store_true", help="list the fits that stall too")
    parser.add_argument("--hang", type=float, default=HANG_SECONDS, help="seconds past which a fit has hung")
    arguments = parser.parse_args()
    warm_up()
    statuses, failures, times = Counter(), 0, []
    for family in [arguments.family] if arguments.family else FAMILIES:
        draw, count = FAMILIES[family]
        for seed in arguments.seeds or range(arguments.first, arguments.first + (arguments.count or count)):
            case = draw(seed)
            try:
                result = check(case, arguments.hang)
            except Exception as error:
                result = Result("error", 0.0, [repr(error)])
            statuses[result.status] += 1
            failures += bool(result.faults)
            times.append(result.seconds)
            is_notable = result.seconds > arguments.slow or (arguments.stalled and result.status == "stalled")
            if result.faults or is_notable or arguments.seeds:
                peer = f" (scikit-learn {peer_seconds(case):.2f} s)" if arguments.peer and family == "svm" else ""
                faults = "".join(f"\n    FAULT: {fault}" for fault in result.faults)
                outcome = f"{result.status} in {result.seconds:.2f} s{peer}{result.summary}"
                print(f"{family} {seed}: {outcome}: {case}{faults}", flush=True)
    print(", ".join(f"{count} {status}" for status, count in statuses.most_common()))
    print(f"{failures} with faults. Median fit {np.median(times) * 1e3:.1f} ms, slowest {max(times):.1f} s.")
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()
