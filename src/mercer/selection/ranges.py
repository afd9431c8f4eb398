"""Where to look when there is no grid: ranges from the data, and a search that goes from coarse to fine.

Every value is a power of 2, so a point of the search is a tuple of exponents.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import joblib
import numpy as np
from sklearn.base import BaseEstimator, clone, is_regressor

from mercer import kernels
from mercer.compute.arrays import Collection, Floats
from mercer.compute.formula import DECAY, DIRECT, SQUARED, STRETCHED, Formula
from mercer.data.collections import sample_rows, take
from mercer.estimators.base import KernelMachine
from mercer.fitting import Formulation
from mercer.gram.fused import FusedGram
from mercer.kernels import Kernel
from mercer.kernels.fused import FusedKernel
from mercer.kernels.given import Precomputed
from mercer.kernels.transforms import Transformed
from mercer.problems import Risk
from mercer.selection.folds import Arguments
from mercer.selection.space import SearchSpace
from mercer.selection.study import Setting, find_machine, standard_error

Point = tuple[float, ...]
# It gives each setting's score on each fold, or None if it was allowed to drop the setting and did.
Evaluate = Callable[[list[Setting], bool], list[Floats | None]]

_SAMPLE = 400  # rows whose distances are measured: 80,000 pairs, in a few milliseconds
_STEP = 2  # between the exponents of the coarse grid
_WIDENINGS = 8  # rounds of moves to a better neighbour, at each step size: a factor of 65,536 at the first
_RESOLVED = 1e-9  # of the largest variance: smaller ones would need a C that float64 cannot solve for
_EXPONENTS_OF_C = (-2, 8)  # the least and the greatest exponent of C, for a kernel and targets of unit size
_NEAR, _FAR = 0.02, 0.9  # quantiles of the distances, at which the narrowest and the widest kernel fall to 1/e
_WIDER = 2  # exponents to go beyond the widest, since nearly linear fits often win
_MOST_VALUES = 7  # on one axis of the coarse grid
_GAIN = 0.1  # of the score's standard error: a smaller gain is an approach to a limit, and no reason to go on


@dataclass(frozen=True)
class Axis:
    """One parameter, with the exponents that the coarse grid tries and those that widening may reach."""

    name: str
    coarse: Sequence[float]
    highest: float = 1000.0
    is_minor: bool = False  # it moves only while the others stand still
    is_per_row: bool = False  # the same penalty on fewer rows needs a larger value


class _Reached(BaseException):
    """Ends a wrapper's fit as soon as rows reach its machine. No wrapper takes it for a fit that failed."""


def _at_machine(model: BaseEstimator, sample: Arguments) -> tuple[KernelMachine, Arguments]:
    """The machine inside any wrappers, and the arguments of the first fit that they ask of it."""
    prefix, machine = find_machine(model)
    if machine is None:
        raise ValueError(
            f"Ranges can be chosen only around a machine with a penalty to set. For {model}, give param_grid."
        )
    if machine is model:
        return machine, sample

    def fit(self: KernelMachine, X: Any, y: Any = None, sample_weight: Any = None, **_: Any) -> None:
        self.__class__ = type(machine)
        raise _Reached(self, Arguments(X, y, {"sample_weight": sample_weight}))

    tap = clone(machine)
    tap.__class__ = type(type(machine).__name__, (type(machine),), {"fit": fit})
    try:
        with joblib.parallel_config(backend="sequential"):
            clone(model).set_params(**{prefix.removesuffix("__"): tap}).fit(sample.X, sample.y, **sample.params)
    except _Reached as reached:
        return reached.args[0], reached.args[1]
    raise ValueError(f"No range can be chosen for {model}, which does not fit its estimator. Give param_grid.")


def choose_axes(model: BaseEstimator, sample: Arguments, prefix: str, space: SearchSpace) -> list[Axis]:
    """The axes for an estimator on its training rows: the penalty's and the kernel's, or those that are named."""
    model, sample = _at_machine(model, sample)
    model = clone(model)
    vars(model).update({"verbose": False} if hasattr(model, "verbose") else {})
    if hasattr(model, "nu"):
        model.nu = 1e-9  # feasible for any classes
    if model.has_centers:  # the ranges are those of an exact fit
        vars(model).update(n_centers=None, centers="uniform")
    with model.limits()[0].without_deadline().active():
        form = model.formulate(model.read(sample.X, sample.y, sample.params.get("sample_weight")))
    rows = form.weights.nonzero()[0]
    rows = rows[sample_rows(len(rows), _SAMPLE)]
    X = take(form.data.X, rows)
    width = _width_axis(model, form.kernel, X)
    width = width if width and width.name in model.get_params() else None
    if width:
        sizes = (float(form.kernel.diag(X).mean()) or 1.0,) * 2
    else:
        sizes = _variances(X[:, rows] if isinstance(form.kernel, Precomputed) else form.kernel(X))
    axes = {prefix + axis.name: axis for axis in (*_penalty_axes(model, form, *sizes), *filter(None, [width]))}
    names = space.names or [name for name in axes if name not in space.fixed]
    if unknown := [name for name in names if name not in axes]:
        raise ValueError(f"No range can be chosen for {unknown}; only for {list(axes)}. Give their values in a dict.")
    return [replace(axis, name=name) for name, axis in axes.items() if name in names]


def _variances(K: Any) -> tuple[float, float]:
    """In feature space: the total, and that along a typical direction. Unscaled columns set them far apart."""
    K = K.toarray() if hasattr(K, "toarray") else K
    values = np.linalg.eigvalsh(K - K.mean(axis=0) - K.mean(axis=1)[:, None] + K.mean()) / len(K)
    values = values[values > max(_RESOLVED * values.max(), 1e-13 * abs(K).max())]
    return (float(values.sum()), float(np.median(values))) if len(values) else (1.0, 1.0)


def _penalty_axes(model: KernelMachine, form: Formulation, size: float, typical: float) -> Iterator[Axis]:
    """C runs from where it underfits the largest direction to where it resolves a typical one."""
    weights, spread = form.weights, 1.0
    if is_regressor(model):
        spread = float(np.std(form.data.targets[weights > 0], axis=0).mean()) or 1.0
    # A loss that grows linearly has y's units, and the penalty has their square.
    is_quadratic = isinstance(form.objective, Risk) and form.objective.loss.quadratic
    unit = (1.0 if is_quadratic else spread) / (size * weights[weights > 0].mean())
    low, high = _EXPONENTS_OF_C[0], max(_EXPONENTS_OF_C[1], round(math.log2(size / typical)))
    exponents = round(math.log2(unit)) + np.array(_spaced(low, high))
    if hasattr(model, "C"):
        yield Axis("C", exponents.tolist())
    if hasattr(model, "alpha"):
        yield Axis("alpha", (-1 - exponents).tolist())
    if hasattr(model, "lam"):
        yield Axis("lam", (-round(math.log2(2 * weights.sum())) - exponents).tolist(), is_per_row=True)
    if hasattr(model, "epsilon"):
        yield Axis("epsilon", [round(math.log2(spread / 16))], is_minor=True)
    if hasattr(model, "nu") and hasattr(model, "C"):
        yield Axis("nu", [-1], 0, is_minor=True)
    elif hasattr(model, "nu"):
        totals = np.bincount(form.data.targets, weights) if form.data.classes is not None else np.ones(1)
        lightest = totals[totals > 0].min()
        highest = math.floor(math.log2(1.8 * lightest / (lightest + totals.max())))  # with room for a fold to differ
        yield Axis("nu", [highest - k for k in range(4)], highest)


def _width_axis(model: KernelMachine, kernel: Kernel, X: Collection) -> Axis | None:
    """The range of the one parameter that scales the kernel's distances, if there is one."""
    prefix = "kernel__" * isinstance(getattr(model, "kernel", None), Kernel)
    while isinstance(kernel, kernels.Columns | kernels.Scaled | Transformed):
        X = kernel.transform(X) if isinstance(kernel, Transformed) else X
        X = kernel.kernel.points(kernel.select(X)) if isinstance(kernel, kernels.Columns) else X
        kernel, prefix = kernel.kernel, prefix + "kernel__"
    formula = kernel.formula() if isinstance(kernel, FusedKernel) and hasattr(kernel, "gamma") else None
    if isinstance(kernel, kernels.Gaussian | kernels.Matern) or (
        isinstance(kernel, kernels.RadialKernel) and hasattr(kernel, "gamma")
    ):
        K = kernels.Linear()(X - X[:1] if isinstance(X, np.ndarray) else X)
        distances = K.diagonal() + K.diagonal()[:, None] - 2 * K
        distances[distances < 1e-12 * K.diagonal().max()] = 0.0
    elif formula is not None and formula.profile in (DECAY, STRETCHED):  # distances as in exp(-gamma·distance)
        metric = DIRECT if formula.metric == SQUARED else formula.metric
        power = formula.offset if formula.profile == STRETCHED else 1
        distances = FusedGram(Formula(metric), X).to_array() ** power * formula.scale / kernel.gamma
    else:
        return None
    near, far = np.quantile(distances[distances > 0], (_NEAR, _FAR)) if (distances > 0).any() else (1.0, 1.0)
    gammas = _spaced(round(-math.log2(far)) - _WIDER, round(-math.log2(near)) + 1)
    if isinstance(kernel, kernels.Matern) and np.ndim(kernel.length_scale):
        return None
    if isinstance(kernel, kernels.Matern) or getattr(kernel, "sigma", None) is not None:
        name = "length_scale" if isinstance(kernel, kernels.Matern) else "sigma"
        return Axis(prefix + name, [-(gamma + 1) // 2 for gamma in gammas])
    return Axis(prefix + "gamma", gammas)


def _spaced(low: int, high: int) -> range:
    return range(low, high + 1, _STEP * math.ceil((high - low + 1) / (_STEP * _MOST_VALUES)))


class Exploration:
    """The points that have been tried on some axes, with their scores. `share` is that of the rows which they get."""

    def __init__(self, axes: Sequence[Axis], evaluate: Evaluate, share: float = 1.0) -> None:
        self._axes, self._evaluate, self._share = axes, evaluate, share
        self._scores: dict[Point, float] = {}
        self._errors: dict[Point, float] = {}

    @property
    def best(self) -> Point | None:
        """The point with the highest score, if any has one."""
        best = max(self._scores, key=self._scores.__getitem__, default=None)
        return best if best is not None and math.isfinite(self._scores[best]) else None

    def setting(self, point: Point, share: float = 1.0) -> Setting:
        pairs = zip(self._axes, point, strict=True)
        return {axis.name: 2.0**power / (share if axis.is_per_row else 1.0) for axis, power in pairs}

    def from_coarse_grid(self) -> None:
        """Try the coarse grid, and then move to better neighbours, in steps of 4 and, on all the rows, of 2."""
        self._visit(list(itertools.product(*(axis.coarse for axis in self._axes))), True)
        for step in (_STEP, 1) if self._share == 1 else (_STEP,):
            if (best := self.best) is not None:
                self.climb(best, step)

    def climb(self, start: Point, step: int = 1) -> None:
        """Move to the best neighbour, for as long as that gains."""
        best = start
        for _ in range(_WIDENINGS):
            self._visit([best, *_neighbours(self._axes, best, step)], False)
            last, best = best, best if self.best is None else self.best
            if self._scores[best] <= self._scores[last] + _GAIN * self._errors[best]:
                break

    def _visit(self, points: Sequence[Point], may_drop: bool) -> None:
        points = [point for point in dict.fromkeys(points) if point not in self._scores]
        found = self._evaluate([self.setting(point, self._share) for point in points], may_drop)
        for point, score in zip(points, found, strict=True):
            if score is not None:
                is_valid = np.isfinite(score).all()
                self._scores[point] = score.mean() if is_valid else -math.inf
                self._errors[point] = standard_error(score) if is_valid else 0.0


def _neighbours(axes: Sequence[Axis], point: Point, step: int) -> list[Point]:
    moves = (move for move in itertools.product((-step, 0, step), repeat=len(axes)) if any(move))
    return [
        tuple(min(power + change, axis.highest) for axis, power, change in zip(axes, point, move, strict=True))
        for move in moves
        if np.count_nonzero(move) == 1
        or not any(axis.is_minor and change for axis, change in zip(axes, move, strict=True))
    ]
