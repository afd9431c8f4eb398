"""The estimators that read a raw table, as graphs: the automatic and additive models, and the anomaly detector."""

from functools import reduce
from operator import add
from typing import Any

import numpy as np

from mercer.additive.estimators import AdditiveModel
from mercer.additive.spaces import LevelSpace, Space
from mercer.auto.blends import MeanBlend, SoftmaxBlend
from mercer.auto.detector import CANCELLED, LEAST_SUM, AnomalyDetector
from mercer.auto.estimators import AutoModel
from mercer.auto.layout import Layout
from mercer.auto.scaling import FURTHEST, GRID
from mercer.io.onnx.answers import Outputs, expit, labels, linked
from mercer.io.onnx.functions import function_values
from mercer.io.onnx.graph import Graph, GraphColumns, Output, refuse
from mercer.io.onnx.symbols import Symbol
from mercer.io.onnx.tables import TableParts
from mercer.tables.estimator import TableEstimator

_CYCLE_YEARS, _CYCLE_DAYS = 400, 146_097  # after which the calendar repeats


def table_answers(graph: Graph, X: GraphColumns, model: TableEstimator) -> Outputs:
    """X has the columns of the model's encoder, in the order of its `kinds_`; or else those of a matrix."""
    if isinstance(model, AutoModel):
        return _automatic(graph, X, model)
    if not isinstance(model, AdditiveModel | AnomalyDetector):
        refuse(f"a {type(model).__name__}", "End the model in one of Mercer's estimators")
    table = None if model.encoder_ is None else TableParts(graph, X, model.encoder_)
    read = [
        Symbol(graph, X.take([name]).numbers()) if table is None else table.coded(name)
        for name in model.coded_columns()
    ]
    return _additive(graph, read, model) if isinstance(model, AdditiveModel) else _detector(graph, read, model)


def _vector(column: Symbol) -> Output:
    return Output(column.apply("Squeeze", [1]).tensor)


def _columns(X: Symbol, width: int) -> GraphColumns:
    return GraphColumns.of(X.graph, X.tensor, width)


def _automatic(graph: Graph, X: GraphColumns, model: Any) -> Outputs:
    features, blend = _features(graph, X, model.layout_), model.blend_
    values = [function_values(graph, features, member.machine.function_) for member in model.members_]
    if isinstance(blend, MeanBlend):
        return {"prediction": _vector(_mean(values, [member.shift for member in model.members_], blend))}
    logs, k = _softmax(values, blend), len(model.classes_)
    return {
        "label": labels(graph, model.classes_, logs.apply("ArgMax", axis=1, keepdims=0).tensor),
        "probabilities": Output(logs.apply("Exp").tensor, (k,)),
        "scores": _vector(logs.columns([1]) - logs.columns([0])) if k == 2 else Output(logs.tensor, (k,)),
    }


def _features(graph: Graph, X: GraphColumns, layout: Layout) -> GraphColumns:
    """As `Layout.features`."""
    table = None if layout.encoder is None else TableParts(graph, X, layout.encoder)
    parts, codes = [], []
    if len(layout.fill):
        numbers = Symbol(graph, X.numbers()) if table is None else table.numbers
        filled = numbers.filled(layout.fill)
        parts = [_columns(filled, len(layout.fill))]
        parts += [_columns(_date_part(filled.columns([k]), part), 1) for k, part in layout.calendar]
        parts.append(_columns(numbers.apply("IsNaN").number(), len(layout.fill)).take(layout.blanks))
        for k, values in zip(layout.coded, layout.codes, strict=True):
            codes.append(_columns(numbers.columns([k]).equals(graph.rounded(values)).number(), len(values)))
    if table is not None and (others := table.others()):
        parts.append(GraphColumns.joined(graph, others).take(np.r_[layout.near, layout.far]))
    return GraphColumns.joined(graph, parts + codes)


def _date_part(days: Symbol, part: int) -> Symbol:
    """The days since the start of the day, the week, the month or the year."""
    whole = days.floor()
    if part < 2:
        return _remainder(whole + 3, 7) if part else ((days - whole) * 1e6).apply("Round") / 1e6
    unit, count = ("M", 12 * _CYCLE_YEARS) if part == 2 else ("Y", _CYCLE_YEARS)
    starts = np.arange(-1, count + 2).astype(f"datetime64[{unit}]").astype("datetime64[D]").astype(np.float64)
    day = _remainder(whole, _CYCLE_DAYS)
    guess = (day * (count / _CYCLE_DAYS)).floor() + 1  # its place among the starts, or next to that
    place = guess + 1 - (guess.lookup(starts) > day).number() - ((guess + 1).lookup(starts) > day).number()
    return day - place.lookup(starts)


def _remainder(whole: Symbol, divisor: int) -> Symbol:
    return whole - divisor * (whole / divisor).floor()


def _mean(values: list[Symbol], shifts: list[float | None], blend: MeanBlend) -> Symbol:
    total: Any = blend.mean
    for f, shift, factor, share in zip(values, shifts, blend.factors, blend.shares, strict=True):
        if shift is not None:
            f = factor * f.clip(*np.log([blend.low + shift, blend.high + shift])).apply("Exp") - shift
        total = total + share * (f - blend.mean)
    return Symbol.clip(total, blend.low, blend.high)


def _softmax(values: list[Symbol], blend: SoftmaxBlend) -> Symbol:
    scores: Any = blend.offsets + np.log(blend.priors)
    for f, (straight, bent) in zip(values, blend.coef, strict=True):
        terms = blend.terms((1 - f).beside(f) if len(blend.priors) == 2 else f, blend.priors, _arcsinh)
        scores = scores + straight * terms[0] + bent * terms[1]
    return Symbol.apply(scores, "LogSoftmax", axis=1)


def _arcsinh(x: Symbol) -> Symbol:
    """Runtimes have it only in float32."""
    return x.apply("Sign") * (abs(x) + (x * x + 1).apply("Sqrt")).apply("Log")


def _detector(graph: Graph, read: list[Symbol], model: AnomalyDetector) -> Outputs:
    scaling, parts = model.scaling_, []
    if len(scaling.numbers):
        x = Symbol.beside(*(read[column] for column in scaling.numbers))
        differs = 1 - x.equals(graph.rounded(scaling.middles)).number()
        marks = x.apply("IsNaN").number().at_least(differs * (scaling.factors == 0))
        scaled = ((x - scaling.middles) * scaling.factors).filled(0.0).clip(-FURTHEST, FURTHEST)
        parts = [scaled, marks * scaling.mark_weights]
        if scaling.relations.size:
            is_whole = 1 - marks.columns(scaling.related).row_sums().at_most(1.0)
            residuals = scaled.columns(scaling.related) @ scaling.relations - scaling.residual_means
            parts.append((residuals / GRID).apply("Round") * GRID * is_whole)
    for column, slots, weights in zip(scaling.categories, scaling.slots, scaling.slot_weights, strict=True):
        slot = read[column].filled(len(slots) - 1).lookup(slots.astype(float))
        parts.append(slot.equals(range(len(weights))).number() * weights)
    features = _columns(Symbol.beside(*parts), scaling.width)
    whole, own = (function_values(graph, features, f) for f in (model.kernel_sum_, model.own_terms_))
    logs = (whole - own).at_least(CANCELLED * own + LEAST_SUM).apply("Log")
    scores = ((logs - model.typical_) / model.machine_.kernel_.gamma - model.offset_).apply("Squeeze", [1])
    return {
        "label": labels(graph, np.array([1, -1]), graph.cast((scores < 0).tensor, np.int64)),
        "scores": Output(scores.tensor),
    }


def _additive(graph: Graph, read: list[Symbol], model: Any) -> Outputs:
    outline, basis = model.outline_, model.basis_
    for column, levels in outline.levels.items() if outline.encoder is None else ():
        matches = read[at := outline.columns.index(column)].equals(graph.rounded(levels)).number()
        read[at] = (matches.row_sums() > 0).where((matches * range(len(levels))).row_sums(), np.nan)
    functions, terms = [_space(read, space) for space in basis.spaces], [read[0].apply("IsNaN").number() * 0.0]
    for term, (members, picks) in enumerate(zip(basis.members, basis.picks, strict=True)):
        if len(coef := model.coef_[basis.owners == term]):
            factors = [functions[k].columns(own) for k, own in zip(members, picks, strict=True)]
            terms.append((factors[0] * factors[1] if len(factors) == 2 else factors[0]) @ coef[:, None])
    for column, is_logged in ((outline.offset, False), (outline.exposure, True)):
        if column is not None:
            cells = read[outline.columns.index(column)]
            terms.append(cells.apply("Log") if is_logged else cells)
    f = reduce(add, terms) + model.intercept_
    if not hasattr(model, "classes_"):
        return {"prediction": Output(linked(graph, _vector(f).tensor, model.loss_))}
    scores = _vector(f)
    return {
        "label": labels(graph, model.classes_, graph.cast(graph("Greater", scores.tensor, 0.0), np.int64)),
        "probabilities": Output(expit(graph, (f * [-1, 1]).tensor), (2,)),
        "scores": scores,
    }


def _space(read: list[Symbol], space: Space) -> Symbol:
    """A column for each of a main effect's functions."""
    x = Symbol.beside(*(read[column] for column in space.columns))
    if isinstance(space, LevelSpace):
        return x.filled(len(space.shares) - 1).equals(range(len(space.shares))).number() - space.shares
    is_blank = x.apply("IsNaN").number().row_sums().at_most(1.0)
    points = _columns(((x - space.origin) / space.span).filled(0.0), len(space.columns))
    if not np.size(space.functions.intercept):
        return is_blank - space.blank_share
    return (function_values(x.graph, points, space.functions) * (1 - is_blank)).beside(is_blank - space.blank_share)
