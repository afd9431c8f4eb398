"""The course of a fit on m centres: take a census, choose the centres, solve on blocks of rows, keep an expansion."""

import contextlib
import math
import warnings
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from threadpoolctl import threadpool_limits

from mercer import parameters
from mercer.compute.arrays import Array, Collection, Floats, Indices
from mercer.compute.host import memory_bytes, thread_count
from mercer.data.collections import count, take
from mercer.estimators import codings
from mercer.estimators.base import Training
from mercer.estimators.census import StandIn, stand_in
from mercer.estimators.inputs import check_points
from mercer.estimators.probabilities import projections
from mercer.estimators.sources import Part, Source, open_source
from mercer.gram import centers as choices
from mercer.kernels import Expansion
from mercer.kernels.given import Precomputed
from mercer.problems import Certificate
from mercer.problems.nystroem.basis import Frame, NystroemBasis
from mercer.problems.nystroem.design import Design, Room
from mercer.problems.nystroem.objective import Rows
from mercer.problems.nystroem.problem import NystroemProblem
from mercer.solvers import Monitor, Settings
from mercer.solvers.nystroem.newton import solve_nystroem

RULES = {
    "n_centers": parameters.number("an integer, 1 or more", lambda m: m >= 1 and m is not True, Integral)
    | parameters.NONE,
    "centers": parameters.one_of("uniform", "pivoted")
    | parameters.Rule(lambda points: hasattr(points, "__len__") and not isinstance(points, str), "some points"),
    "random_state": parameters.WHOLE | parameters.instance_of(np.random.RandomState, "a RandomState") | parameters.NONE,
}

_SAMPLE_ROWS = 4096  # at least, from which constants such as a null space's scaling are fixed
_CANDIDATES = {"uniform": 2, "pivoted": 4}  # rows in the sample, for each centre
_DEFAULT_ROOM = 2 << 30  # bytes. Fused kernel values are cheap enough that they need not take more unasked
_WORKER_SHARE = 0.25  # of a Dask worker's memory
_FACTOR_BYTES = 16  # for each pair of centres: the factors of their Gram and of the preconditioner


def is_restricted(model: Any) -> bool:
    """Whether an estimator's parameters ask for a fit on centres."""
    centers = getattr(model, "centers", "uniform")
    return getattr(model, "n_centers", None) is not None or not (isinstance(centers, str) and centers == "uniform")


def fit_restricted(model: Any, X: Any, y: Any, sample_weight: Any) -> None:
    """Set the fitted attributes of a `RegularizedMachine`."""
    kernel, threads = _check(model), thread_count(model.n_jobs)
    seed = int(check_random_state(model.random_state).randint(2**31))
    source, by_class = open_source(model, X, y, sample_weight, kernel.numeric), model._kind == "classification"
    wanted = model.n_centers * _CANDIDATES[model.centers] if isinstance(model.centers, str) else 0
    sample = stand_in(source.parts, max(_SAMPLE_ROWS, wanted), by_class, seed)
    training = _prepare(model, kernel, source, sample)
    statements, levels = (codings.for_classes if by_class else codings.for_numbers)(model, training)
    blas = threadpool_limits(threads, "blas") if model.n_jobs else contextlib.nullcontext()
    with Monitor(model.max_time, bool(model.verbose), len(statements)) as monitor, blas:
        centers, rows = _choose_centers(model, training, sample.rows, seed, threads)
        functions = training.functions_at(training.weights.nonzero()[0])
        span = NystroemBasis(model.kernel_, centers, model._null_space, threads, functions)
        classes = (model.classes_, model.class_weight_) if by_class else None
        blocks = source.parts.map(_against, span.frame, Room(_room(model, source, span)), classes)
        max_steps = math.inf if model.max_iter == -1 else model.max_iter
        settings = Settings(float(model.tol), max_steps, model._budget(), monitor=monitor)
        x = np.zeros((span.size + span.null_size, levels.shape[1]))
        start, parts, steps = _warm_start(model, span, x.shape), list[Certificate](), 0
        for coding, loss, C, outputs, centered in statements:
            problem = NystroemProblem(span, blocks, coding, loss, C, len(outputs), centered)
            own = None if start is None else start[:, outputs]
            x[:, outputs], certificate, taken = solve_nystroem(problem, own, settings, threads, model._unit(training))
            parts, steps = [*parts, certificate], steps + taken
            monitor.finish_problems()
    coef, m = span.coefficients(x), len(span.chosen)
    coef[m:] += levels  # of the outputs that needed no problem
    coef = coef[:, 0] if coef.shape[1] == 1 and training.targets.ndim == 1 else coef
    model.support_ = rows[span.chosen] if len(rows) else rows
    centers = model._retained(span.centers, model.support_ if len(rows) else span.chosen)
    model.function_ = model._function(training, centers, coef[:m], coef[m:])
    model.function_.sums_to_zero = False
    model.certificate_ = parts[0] if len(parts) == 1 else Certificate.worst_of(parts)
    model.n_iter_ = steps
    if by_class:
        model._n_support = np.zeros(len(model.classes_), np.int32)  # a centre belongs to no class


def _check(model: Any) -> Any:
    """Refuse what cannot be done before any row is read. Returns the kernel."""
    parameters.check_parameters(model, model._rules)
    kernel, loss = model._make_kernel(), model._make_loss()
    if isinstance(kernel, Precomputed):
        raise ValueError("n_centers needs a kernel that it can evaluate, not 'precomputed'. Pass the features.")
    if not loss.convex:
        raise ValueError(
            f"n_centers needs a convex loss, and {loss!r} does not say that it is one. Use a convex loss, such as "
            "the hinge or Huber's, or fit exactly with n_centers=None. A loss of your own can set convex = True."
        )
    if isinstance(model.centers, str) and model.n_centers is None:
        raise ValueError(f"centers={model.centers!r} would be ignored, because n_centers is None. Set n_centers.")
    if not isinstance(model.centers, str) and model.n_centers not in (None, given := count(model.centers)):
        raise ValueError(f"centers has {given} points, but n_centers is {model.n_centers}. Leave n_centers as None.")
    if not np.all(getattr(model, "alpha", 1)):
        raise ValueError("n_centers needs alpha above 0. Use a small one, such as 1e-8.")
    return kernel


def _prepare(model: Any, kernel: Any, source: Source, sample: StandIn) -> Training:
    """Fix the estimator's constants as an exact fit would, from the stand-in."""
    X = sample.X
    if source.columns is not None and isinstance(X, np.ndarray):
        import pandas as pd

        X = pd.DataFrame(X, columns=source.columns)
    training: Training = model._prepare(X, sample.y, sample.weights)
    rule = getattr(kernel, "gamma", None) if hasattr(model.kernel_, "gamma") else None
    if sample.variance and isinstance(rule, str) and rule == "scale":
        model.kernel_.gamma = 1 / (model.n_features_in_ * sample.variance)
    return training


def _choose_centers(
    model: Any, training: Training, rows: Indices, seed: int, threads: int
) -> tuple[Collection, Indices]:
    """The centres, and their row numbers if they are training rows."""
    if not isinstance(model.centers, str):
        return _given_centers(model), np.zeros(0, np.intp)
    # Copies of a point are merged, and the points are sorted, so that a weight equals copies in any order.
    used = np.flatnonzero(training.weights[: len(rows)])
    _, firsts, inverse = np.unique(projections(training.X, used), return_index=True, return_inverse=True)
    used, weights, m = used[firsts], np.bincount(inverse, training.weights[used]).astype(float), model.n_centers
    if (needed := _FACTOR_BYTES * min(m, len(used)) ** 2) > memory_bytes():
        raise ValueError(
            f"n_centers={m} needs about {needed / 2**30:.0f} GB for its factors, which is more than this machine "
            f"has. Use at most {math.isqrt(memory_bytes() // (2 * _FACTOR_BYTES))}."
        )
    if model.centers == "uniform" or len(used) <= m:
        used = used[choices.uniform(weights, m, seed)]
    elif model.kernel_.null_space_degree >= 0 and not model.kernel_.diag(take(training.X, used[:99])).any():
        raise ValueError(
            f"centers='pivoted' needs a kernel with a positive diagonal, unlike {model.kernel_!r}. Use 'uniform'."
        )
    else:
        pool = choices.uniform(np.ones(len(used)), max(2 * m, int(model._budget() / (8 * m))), seed)
        used = used[pool]
        used = used[choices.pivoted(model.kernel_, take(training.X, used), weights[pool], m, seed, threads)]
    return take(training.X, used), rows[used]


def _given_centers(model: Any) -> Collection:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X (has|does not have valid) feature names")
            centers = check_points(model, model.centers, model.kernel_.numeric, reset=False)
        model.kernel_.check_domain(centers)
    except ValueError as error:
        raise ValueError(f"centers must be points like those of X. {error}") from None
    return centers


def _room(model: Any, source: Source, span: NystroemBasis) -> float:
    """Bytes for stored kernel values, in each process that holds rows."""
    room = model._budget()
    if model.cache_size is None:
        if span.frame.evaluator.fused:
            room = 0 if source.is_mapped else min(room, _DEFAULT_ROOM)
        room = min(room, _WORKER_SHARE * (getattr(source.parts, "memory", 0) or math.inf))
    return float(room - _FACTOR_BYTES * sum(island.size**2 for island in span.islands))


def _against(part: Part, frame: Frame, room: Room, classes: tuple[Array, Floats] | None) -> Rows:
    """A block with its targets encoded, and set against the centres."""
    frame.evaluator.kernel.check_domain(part.read(slice(None)))
    design = Design(frame, part.read, len(part.y), room, part.threads)
    if classes is None:
        return Rows(design, part.first, np.asarray(part.y, np.float64), part.weights)
    numbers = np.searchsorted(classes[0], part.y.ravel())
    return Rows(design, part.first, numbers, part.weights * classes[1][numbers])


def _warm_start(model: Any, span: NystroemBasis, shape: tuple[int, ...]) -> Floats | None:
    """The last fit's function, projected onto the span, if it is of the same kind. Any start is safe."""
    last = getattr(model, "function_", None) if model.warm_start else None
    if last is None or last.kernel != model.kernel_ or np.size(last.intercept) != shape[1]:
        return None
    if getattr(last.centers, "shape", ())[1:] != getattr(span.centers, "shape", ())[1:]:
        return None
    penalised = Expansion(last.kernel, last.centers, last.stored_coef, sums_to_zero=last.sums_to_zero)
    h = penalised.evaluate(span.centers, model.n_jobs)
    start = span.projection(h.reshape(len(h), shape[1]))
    levels = np.vstack([np.reshape(last.intercept, (1, -1)), last.null_coef.reshape(-1, shape[1])])
    if len(levels := levels[not model._null_space.has_constant :]) == span.null_size:
        start[span.size :] = np.linalg.solve(span.mixing, levels)
    return start
