"""A kernel's values between a graph's rows and some centres."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add, mul
from typing import Any

import numpy as np

from mercer import kernels
from mercer.compute import formula as formulas
from mercer.compute.arrays import Collection, Floats
from mercer.compute.formula import TINY, Formula
from mercer.data.collections import as_matrix, dense
from mercer.gram.spline import unit_cubic
from mercer.io.onnx.graph import Graph, GraphColumns, refuse
from mercer.io.onnx.symbols import Symbol
from mercer.kernels.given import AdditiveChiSquared
from mercer.kernels.radial import LARGEST_MATERN, PIECES_PER_UNIT, formula_of, matern_table
from mercer.kernels.splines import unit_periodic

# The values against a run of the centres; or, given None, a column with each row's value against itself.
Values = Callable[[slice | None], Symbol]

MAPS = (kernels.Columns, kernels.Weighted, kernels.Metric, kernels.Warped)

# A column's share of gamma ‖z‖² above which ‖x‖² - 2 x·z + ‖z‖² would put an error of over 1e-11 in the exponent.
_FAR = 1e5
_ROUNDING = 1e-14  # of a coordinate: what a map in the graph may differ by from the same map of a centre


@dataclass(frozen=True, eq=False)
class Part:
    """A part of a kernel, with the graph's rows and the centres as they reach it."""

    graph: Graph
    kernel: Any
    columns: GraphColumns
    centers: Collection

    def rows(self) -> Symbol:
        return Symbol(self.graph, self.columns.numbers())

    def dense_centers(self) -> Floats:
        """The centres are 0 in any columns of the rows that they lack."""
        self.graph.require_room(8 * self.centers.shape[0] * self.columns.width)
        centers = dense(as_matrix(self.centers))
        return np.pad(centers, ((0, 0), (0, self.columns.width - centers.shape[1])))

    def parts(self) -> list["Part"]:
        """The kernel's own parts. If it is one of the `MAPS`, the rows and the centres go through that."""
        kernel = self.kernel
        if type(kernel) not in MAPS:
            return [replace(self, kernel=part) for part in kernel.parts]
        if type(kernel) is kernels.Columns:
            columns = self.columns.take(kernel.positions(self.centers))
            return [Part(self.graph, kernel.kernel, columns, kernel.select(self.centers))]
        rows = _MAPPED[type(kernel)](self.rows(), kernel, self.columns.width)
        return [self.on(kernel.kernel, rows, kernel.transform(self.centers))]

    def on(self, kernel: Any, rows: Symbol, centers: Collection) -> "Part":
        return Part(self.graph, kernel, GraphColumns.of(self.graph, rows.tensor, centers.shape[1]), centers)


def values_of(part: Part) -> Values:
    kernel, kind = part.kernel, type(part.kernel)
    if kind in MAPS:
        return values_of(part.parts()[0])
    if kind in _OF_PARTS:
        inner = [values_of(each) for each in part.parts()]
        return lambda run: _OF_PARTS[kind](kernel, [values(run) for values in inner])
    if kind in _OTHERS:
        return _OTHERS[kind](part)
    if (formula := _formula(kernel)) is None:
        refuse(f"the kernel {kernel!r}", "Use a built-in kernel on numbers, or one that defines formula()")
    return _fused(part, formula)


def _formula(kernel: Any) -> Formula | None:
    return Formula(formulas.DOT) if kernel.linear_scale == 1 else formula_of(kernel)


def _fused(part: Part, formula: Formula) -> Values:
    metric = _metric(part, formula)
    if (formula.factor, formula.shift) == (1, 0):
        return lambda run: _profile(formula, metric(run))
    return lambda run: formula.factor * _profile(formula, metric(run)) + formula.shift


def _profile(formula: Formula, t: Symbol) -> Symbol:
    """As `Formula.from_metric`."""
    scale, degree = formula.scale, formula.degree
    if formula.profile in (formulas.POWER, formulas.TANH):
        t = scale * t + formula.offset
        return t**degree if formula.profile == formulas.POWER else t.apply("Tanh")
    if formula.profile in (formulas.DECAY, formulas.STRETCHED):
        return (-scale * (t if formula.profile == formulas.DECAY else t**formula.offset)).apply("Exp")
    if formula.profile == formulas.MATERN:
        s = (scale * t.apply("Sqrt")).at_most(LARGEST_MATERN)
        return (1 + s * ((degree > 0) + s * ((degree > 1) / 3))) * (-1 * s).apply("Exp")
    if formula.profile == formulas.POLYHARMONIC:
        power = scale * t.apply("Sqrt") ** degree
        return power if degree % 2 else power * t.at_least(TINY).apply("Log") / 2
    return t


def _metric(part: Part, formula: Formula) -> Values:
    X, Z, metric = part.rows(), part.dense_centers(), formula.metric
    if metric in (formulas.SQUARED, formulas.DIRECT) and formula.profile == formulas.DECAY:
        return _squares_by_products(X, Z, formula.scale)
    if metric >= formulas.SQUARED:
        distances = _summed(X, Z, _COSTS[metric])
        if formula.profile != formulas.STRETCHED:
            return distances
        # A rough kernel would magnify the rounding of a map, where a row is one of the centres.
        least = (_ROUNDING * abs(Z).max(axis=0)) ** (1 if metric == formulas.MANHATTAN else 2)
        return lambda run: ((t := distances(run)) > least.sum()).where(t, 0.0)
    x_norms, z_norms = (X * X).row_sums(), np.square(Z).sum(axis=1)

    def values(run: slice | None) -> Symbol:
        dots, norms = (x_norms, x_norms) if run is None else (X @ Z[run].T, z_norms[run])
        if metric == formulas.COSINE:
            lengths = x_norms if run is None else x_norms.apply("Sqrt") * np.sqrt(z_norms[run])
            return dots / lengths.at_least(TINY)
        return dots / (x_norms + norms - dots).at_least(TINY) if metric == formulas.TANIMOTO else dots

    return values


def _squares_by_products(X: Symbol, Z: Floats, gamma: float) -> Values:
    """‖x‖² - 2 x·z + ‖z‖², measured from the median, or a large offset in a feature would cancel."""
    origin = np.median(Z, axis=0)
    # A column that spans very many widths would cancel even so, and is subtracted from each centre instead.
    is_far = gamma * np.square(Z - origin).max(axis=0) > _FAR
    far = _summed(X.columns(np.flatnonzero(is_far)), Z[:, is_far], _COSTS[formulas.DIRECT]) if is_far.any() else None
    near, Z = (X - origin) * ~is_far, (Z - origin) * ~is_far
    rows, slopes = near.beside((near * near).row_sums()), np.c_[-2 * Z, np.ones(len(Z))]

    def values(run: slice | None) -> Symbol:
        if run is None:
            return _zeros(X)
        squares = rows.apply("Gemm", slopes[run].T, np.square(Z[run]).sum(axis=1)).at_least(0.0)
        return squares + far(run) if far else squares

    return values


def _summed(X: Symbol, Z: Floats, cost: Callable[[Symbol, Symbol], Symbol]) -> Values:
    """Σ_k cost(x_k, z_k), by a loop over the columns, so that no tensor is rows × centres × columns."""
    zeros, cells = _zeros(X), X.apply("Transpose").apply("Unsqueeze", [2])

    def step(body: Graph, *tensors: str) -> str:
        total, x, z = (Symbol(body, tensor) for tensor in tensors)
        return (total + cost(x, z)).tensor

    def values(run: slice | None) -> Symbol:
        if run is None:
            return zeros
        return Symbol(X.graph, X.graph.scan(step, (zeros + np.zeros(len(Z[run]))).tensor, cells.tensor, Z[run].T))

    return values


def _zeros(X: Symbol) -> Symbol:
    return X.columns([0]) * 0.0


_COSTS: dict[int, Callable[[Symbol, Symbol], Symbol]] = {
    **dict.fromkeys((formulas.SQUARED, formulas.DIRECT), lambda x, z: (gaps := x - z) * gaps),
    formulas.MANHATTAN: lambda x, z: abs(x - z),
    formulas.CHI_SQUARED: lambda x, z: (gaps := x - z) * gaps / (x + z).at_least(TINY),
}


def _matern(part: Part) -> Values:
    kernel = part.kernel
    if np.ndim(kernel.length_scale):
        Z, shrink = part.dense_centers(), 1 / np.asarray(kernel.length_scale, np.float64)
        origin = np.median(Z, axis=0)
        return _matern(part.on(kernels.Matern(1.0, kernel.nu), (part.rows() - origin) * shrink, (Z - origin) * shrink))
    if (formula := kernel.fused_formula()) is not None:
        return _fused(part, formula)
    squares, (first, table) = _metric(part, Formula(formulas.DIRECT)), matern_table(float(kernel.nu))
    coefficients = [part.graph.constant(column) for column in table.T]

    def values(run: slice | None) -> Symbol:
        """As `matern_profile`."""
        s = (math.sqrt(2 * kernel.nu) / kernel.length_scale * squares(run).apply("Sqrt")).filled(LARGEST_MATERN)
        place = s.clip(math.exp((first + 0.5) / PIECES_PER_UNIT), LARGEST_MATERN).apply("Log") * PIECES_PER_UNIT
        piece, within = place.floor() - first, place - place.floor() - 0.5
        return (s > 0).where(reduce(lambda a, b: a * within + b, map(piece.lookup, coefficients)).clip(0, 1), 1.0)

    return values


def _cubic_spline(part: Part) -> Values:
    low, high = map(float, part.kernel.bounds)
    s, t = (part.rows() - low) / (high - low), (part.dense_centers()[:, 0] - low) / (high - low)
    rows, centers = (s.clip(0, 1), s - s.clip(0, 1)), (t.clip(0, 1), t - t.clip(0, 1))
    return lambda run: (high - low) ** 3 * unit_cubic(*rows, *(each[run] for each in centers))


def _periodic_spline(part: Part) -> Values:
    period = float(part.kernel.period)
    s, t = part.rows().apply("Mod", period, fmod=1) / period, part.dense_centers()[:, 0] % period / period
    return lambda run: period**3 * unit_periodic(s - s.floor(), t[run])


def _constant(part: Part) -> Values:
    """It reads no column, so its values are one row, which the others broadcast."""
    value = Symbol(part.graph, part.graph.constant(float(part.kernel.value)))
    return lambda run: value


def _normalized(part: Part) -> Values:
    inner, diagonal = values_of(part.parts()[0]), part.kernel.kernel.diag(part.centers)
    own, theirs = inner(None), np.where(diagonal > 0, diagonal, np.inf) ** -0.5
    scales = (own > 0).where(own, np.inf) ** -0.5
    return lambda run: inner(run) * scales * (scales if run is None else theirs[run])


def _warped(X: Symbol, kernel: kernels.Warped, width: int) -> Symbol:
    """Each piece adds its rise times the share of it that lies below the cell. The other columns pass through."""
    if not len(kernel.columns):
        return X
    at_knots, widths = np.zeros((kernel.n_pieces + 1, width)), np.diff(kernel.knots)
    at_knots[:, kernel.columns] = kernel.knots.T
    heights = kernel.transform(at_knots)[:, kernel.columns].T
    cells = X.columns(kernel.columns).apply("Unsqueeze", [2])
    shares = (cells - kernel.knots[:, :-1]) / np.where(widths > 0, widths, 1)
    warped = (shares.clip(0, 1) * np.diff(heights)).apply("ReduceSum", [2], keepdims=0) + heights[:, 0]
    order = np.arange(width)
    order[kernel.columns] = width + np.arange(len(kernel.columns))
    return X.beside(warped).columns(order)


def _mixed(X: Symbol, kernel: kernels.Metric, width: int) -> Symbol:
    mixed = np.arange(width) if kernel.columns is None else kernel.columns
    moved, kept = X.columns(mixed) @ kernel.matrix.T, np.delete(np.arange(width), mixed)
    return moved.beside(X.columns(kept)) if len(kept) else moved


_MAPPED: dict[type, Callable[[Symbol, Any, int], Symbol]] = {
    kernels.Weighted: lambda X, kernel, _: (
        X * (kernel.weights if kernel.groups is None else kernel.weights[kernel.groups])
    ),
    kernels.Metric: _mixed,
    kernels.Warped: _warped,
}
_OF_PARTS: dict[type, Callable[[Any, list[Symbol]], Symbol]] = {
    kernels.Sum: lambda _, values: reduce(add, values),
    kernels.Product: lambda _, values: reduce(mul, values),
    kernels.Scaled: lambda kernel, values: kernel.scale * values[0],
    kernels.Power: lambda kernel, values: values[0] ** kernel.exponent,
}
_OTHERS: dict[type, Callable[[Part], Values]] = {
    kernels.Matern: _matern,
    kernels.CubicSpline: _cubic_spline,
    kernels.PeriodicSpline: _periodic_spline,
    kernels.Constant: _constant,
    kernels.Normalized: _normalized,
    AdditiveChiSquared: lambda part: _fused(part, Formula(formulas.CHI_SQUARED, factor=-1.0)),
}
