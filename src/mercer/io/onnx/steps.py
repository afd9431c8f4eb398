"""scikit-learn's usual steps, in float64.

skl2onnx has converters for most, but they are inexact. It imputes and encodes only in float32, keeps edges and
exponents in float32, passes over settings such as `add_indicator`, and puts a value that equals a threshold above it.

Any other step on numbers is converted by skl2onnx. A conversion can be right in one place and wrong in another, so it
is kept only if it gives what the step gives where that was fitted: on rows made from what the step remembers of them,
and on the caller's sample rows. With neither, the step is refused.
"""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial, reduce
from numbers import Real
from typing import Any

import numpy as np
import onnx
import pandas as pd
from scipy import sparse
from sklearn import compose, impute, preprocessing
from sklearn.base import BaseEstimator
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction import text
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.random_projection import GaussianRandomProjection

from mercer.compute.arrays import Array, Floats
from mercer.data.collections import count, dense, take
from mercer.errors import listed, missing_extra
from mercer.estimators import KernelPCA
from mercer.io.onnx import strings
from mercer.io.onnx.functions import function_values
from mercer.io.onnx.graph import OPSETS, Graph, GraphColumns, Output, Tensor, one_hot, refuse
from mercer.io.preparation.sources import is_passthrough, selects
from mercer.sklearn_private import dropped_group, infrequent_groups, input_columns, power_scaler, training_rows

NO_STRING = ("", "nan")  # ONNX has no missing string, and onnxruntime reads a NaN among strings as the latter

_LEAST_SPREAD = 1e-9  # of a mean; below this, its rounding shows in the sixth digit of a standardised value


def transformed(graph: Graph, X: GraphColumns, step: BaseEstimator) -> GraphColumns:
    if is_passthrough(step):
        return X
    if type(step) in _ON_COLUMNS:
        return _ON_COLUMNS[type(step)](graph, X, step)
    if type(step) in _ON_NUMBERS:
        return GraphColumns.of(graph, _ON_NUMBERS[type(step)](graph, X.numbers(), step), X.width)
    if selects(step):
        return X.take(step.get_support())
    return borrowed(graph, X, step)


def _pipeline(graph: Graph, X: GraphColumns, pipeline: Pipeline) -> GraphColumns:
    for _, step in pipeline.steps:
        X = transformed(graph, X, step)
    return X


def _by_column(graph: Graph, X: GraphColumns, transformer: compose.ColumnTransformer) -> GraphColumns:
    chosen = input_columns(transformer)
    parts = [(name, step, X.take(chosen[name])) for name, step, _ in transformer.transformers_ if len(chosen[name])]
    return _weighted(graph, parts, transformer.transformer_weights or {})


def _union(graph: Graph, X: GraphColumns, union: FeatureUnion) -> GraphColumns:
    return _weighted(graph, [(name, step, X) for name, step in union.transformer_list], union.transformer_weights or {})


def _weighted(graph: Graph, parts: list[tuple[str, Any, GraphColumns]], weights: Mapping[str, float]) -> GraphColumns:
    results = []
    for name, step, X in (part for part in parts if part[1] != "drop"):
        X = transformed(graph, X, step)
        if name in weights:
            X = GraphColumns.of(graph, graph("Mul", X.numbers(), float(weights[name])), X.width)
        results.append(X)
    return GraphColumns.joined(graph, results)


def _imputed(graph: Graph, X: GraphColumns, imputer: impute.SimpleImputer) -> GraphColumns:
    fills, marker = imputer.statistics_, imputer.missing_values
    parts, gaps = [], []
    for k, fill in enumerate(fills.tolist()):
        if is_text := isinstance(fill, str):
            cells = X.take([k]).strings()
            gaps.append(graph.is_among(cells, NO_STRING if pd.isna(marker) else [str(marker)]))
        else:
            cells = X.take([k]).numbers()
            gaps.append(graph("IsNaN", cells) if pd.isna(marker) else graph("Equal", cells, graph.rounded(marker)))
        if not pd.isna(fill):  # or else the column was empty in training, and is dropped
            filled = graph("Where", gaps[-1], np.array(fill, object if is_text else float), cells)
            parts.append(replace(GraphColumns.of(graph, filled, 1, is_text), is_filled=is_text and pd.isna(marker)))
    if imputer.add_indicator:
        parts.append(
            GraphColumns.of(graph, graph.cast(graph.beside(gaps)), len(gaps)).take(imputer.indicator_.features_)
        )
    return GraphColumns.joined(graph, parts)


def _category_values(graph: Graph, X: GraphColumns, categories: Array, values: Array, unknown: Any) -> Tensor:
    """Each cell's value, by its category. With no value for `unknown`, a new category stops the runtime."""
    is_text = any(isinstance(category, str) for category in categories.tolist())
    codes = (_codes_of_strings if is_text else _codes_of_numbers)(graph, X, categories)
    return graph("Gather", values if unknown is None else np.append(values, unknown), codes)


def _codes_of_strings(graph: Graph, X: GraphColumns, categories: Array) -> Tensor:
    missing = np.flatnonzero(pd.isna(categories))
    numbers = {category: k for k, category in enumerate(categories.tolist()) if isinstance(category, str)}
    if len(missing) + ("" in numbers) > 1 or (X.is_filled and numbers.keys() & set(NO_STRING)):
        alike = [category for category in categories.tolist() if pd.isna(category) or category in NO_STRING]
        refuse(f"the categories {listed(alike)}, which it cannot tell from a missing string", "Rename them")
    return graph.lookup(X.strings(), {key: int(k) for k in missing for key in NO_STRING} | numbers, len(categories))


def _codes_of_numbers(graph: Graph, X: GraphColumns, categories: Array) -> Tensor:
    given = categories[~pd.isna(categories)]
    if given.dtype.kind in "Mm" or not all(isinstance(category, Real) for category in given.tolist()):
        refuse(f"categories such as {given[0]!r}", "Use numbers or strings")
    cells, known = X.numbers(), graph.rounded(np.where(pd.isna(categories), np.nan, categories))
    if len(np.unique(known)) < len(known):
        refuse(f"categories that are equal as {graph.dtype}, among {listed(categories.tolist(), 3)}", "Use strings")
    matches = graph("Or", graph("Equal", cells, known), graph("And", graph("IsNaN", cells), np.isnan(known)))
    return graph("ArgMax", graph("Pad", graph.cast(matches), [0, 0, 0, 1], 0.5), axis=1)


def _groups(encoder: BaseEstimator, column: int) -> tuple[Array, int | None]:
    """Each category's number once the infrequent ones are merged, and the number of those."""
    groups = infrequent_groups(encoder, column)
    return (np.arange(len(encoder.categories_[column])), None) if groups is None else (groups, groups.max())


def _one_hot_encoded(graph: Graph, X: GraphColumns, encoder: BaseEstimator) -> GraphColumns:
    parts = []
    for k, categories in enumerate(encoder.categories_):
        groups, infrequent = _groups(encoder, k)
        fallback = -1 if infrequent is None or encoder.handle_unknown == "ignore" else infrequent
        unknown = None if encoder.handle_unknown == "error" else fallback
        part = one_hot(graph, _category_values(graph, X.take([k]), categories, groups, unknown), groups.max() + 1)
        dropped = dropped_group(encoder, k)
        parts.append(part if dropped is None else part.take(np.arange(part.width) != dropped))
    return GraphColumns.joined(graph, parts)


def _ordinal_encoded(graph: Graph, X: GraphColumns, encoder: BaseEstimator) -> GraphColumns:
    parts = []
    for k, categories in enumerate(encoder.categories_):
        groups = _groups(encoder, k)[0]  # which may lack the missing category, the last
        values = np.where(pd.isna(categories), encoder.encoded_missing_value, np.resize(groups, len(categories)))
        unknown = None if encoder.handle_unknown == "error" else encoder.unknown_value
        parts.append(_category_values(graph, X.take([k]), categories, values.astype(float), unknown))
    return GraphColumns.of(graph, graph.beside(parts), len(parts))


def _target_encoded(graph: Graph, X: GraphColumns, encoder: BaseEstimator) -> GraphColumns:
    """Each column gives a feature for each class, or just one unless there are over two."""
    means, parts = np.ravel(encoder.target_mean_), []
    for number, values in enumerate(encoder.encodings_):
        k, mean = number // len(means), means[number % len(means)]
        parts.append(_category_values(graph, X.take([k]), encoder.categories_[k], values, mean))
    return GraphColumns.of(graph, graph.beside(parts), len(parts))


def _scaled(graph: Graph, X: Tensor, center: Floats | None, scale: Floats | None) -> Tensor:
    X = X if center is None else graph("Sub", X, center)
    return X if scale is None else graph("Div", X, scale)


def _clipped(graph: Graph, X: Tensor, scaler: BaseEstimator) -> Tensor:
    low, high = getattr(scaler, "feature_range", (-1, 1))
    return graph("Min", graph("Max", X, float(low)), float(high)) if getattr(scaler, "clip", False) else X


_ON_NUMBERS: dict[type, Callable[[Graph, Tensor, Any], Tensor]] = {
    preprocessing.StandardScaler: lambda graph, X, s: _scaled(graph, X, s.mean_ if s.with_mean else None, s.scale_),
    preprocessing.RobustScaler: lambda graph, X, s: _scaled(graph, X, s.center_, s.scale_),
    preprocessing.MaxAbsScaler: lambda graph, X, s: _clipped(graph, graph("Div", X, s.scale_), s),
    preprocessing.MinMaxScaler: lambda graph, X, s: _clipped(graph, graph("Add", graph("Mul", X, s.scale_), s.min_), s),
    preprocessing.Normalizer: lambda graph, X, s: strings.normalized(graph, X, s.norm),
    text.TfidfTransformer: strings.tfidf,
}


def _vectorized(graph: Graph, X: GraphColumns, vectorizer: text.CountVectorizer) -> GraphColumns:
    if X.width != 1:
        refuse(f"a {type(vectorizer).__name__} on several columns", "Give it one")
    return GraphColumns.of(graph, strings.vectorized(graph, X.strings(), vectorizer), len(vectorizer.vocabulary_))


def _binned(graph: Graph, X: GraphColumns, discretizer: preprocessing.KBinsDiscretizer) -> GraphColumns:
    """Apply a `KBinsDiscretizer`. A value's bin is the number of inner edges at or below it."""
    parts = []
    for k, edges in enumerate(discretizer.bin_edges_):
        cells = X.take([k]).numbers()
        if discretizer.dtype is not None:
            cells = graph.cast(graph.cast(cells, discretizer.dtype))
        passed = graph("GreaterOrEqual", cells, np.append(edges[1:-1], np.inf))  # there may be no inner edge
        bins = graph.row_sums(graph.cast(passed))
        if discretizer.encode == "ordinal":
            parts.append(GraphColumns.of(graph, bins, 1))
        else:
            parts.append(one_hot(graph, graph.cast(bins, np.int64), discretizer.n_bins_[k]))
    return GraphColumns.joined(graph, parts)


def _binarized(graph: Graph, X: GraphColumns, binarizer: preprocessing.Binarizer) -> GraphColumns:
    return GraphColumns.of(
        graph, graph.cast(graph("Greater", X.numbers(), graph.rounded(binarizer.threshold))), X.width
    )


def _polynomials(graph: Graph, X: GraphColumns, step: BaseEstimator) -> GraphColumns:
    """Apply `PolynomialFeatures`. Each monomial is a product of columns, padded to the top degree with ones."""
    powers = step.powers_
    degrees = powers.sum(axis=1)
    powers = np.c_[powers, max(degrees.max(), 1) - degrees]
    factors = np.array([np.repeat(np.arange(X.width + 1), row) for row in powers])
    padded = graph("Pad", X.numbers(), [0, 0, 0, 1], 1.0)
    product = reduce(partial(graph, "Mul"), (graph("Gather", padded, columns, axis=1) for columns in factors.T))
    return GraphColumns.of(graph, product, len(powers))


def _projected(graph: Graph, X: GraphColumns, step: BaseEstimator) -> GraphColumns:
    return GraphColumns.of(graph, graph("MatMul", X.numbers(), step.components_.T), len(step.components_))


def _power_transformed(graph: Graph, X: GraphColumns, step: BaseEstimator) -> GraphColumns:
    x, exponents = X.numbers(), step.lambdas_
    if step.method == "box-cox":
        values = _box_cox(graph, x, exponents)
    else:  # Yeo and Johnson's is a sum of two such curves, each of which is 0 on the other side of 0
        above = _box_cox(graph, graph("Add", graph("Max", x, 0.0), 1.0), exponents)
        below = _box_cox(graph, graph("Sub", 1.0, graph("Min", x, 0.0)), 2 - exponents)
        values = graph("Sub", above, below)
    if step.standardize:
        scaler = power_scaler(step)
        if (scaler.scale_ < _LEAST_SPREAD * abs(scaler.mean_)).any():
            refuse("a PowerTransformer that magnifies its own rounding error", "Centre the columns before it")
        values = graph("Div", graph("Sub", values, scaler.mean_), scaler.scale_)
    return GraphColumns.of(graph, values, X.width)


def _box_cox(graph: Graph, x: Tensor, exponents: Floats) -> Tensor:
    """(x^λ - 1)/λ, or log x where λ is 0. ONNX lacks expm1, so e^t - 1 is tanh(t/2)·(e^t + 1)."""
    logs, is_zero = graph("Log", x), exponents == 0
    t = graph("Mul", logs, exponents)
    growth = graph("Mul", graph("Tanh", graph("Mul", t, 0.5)), graph("Add", graph("Exp", t), 1.0))
    return graph("Where", is_zero, logs, graph("Div", growth, np.where(is_zero, 1.0, exponents)))


def _components(graph: Graph, X: GraphColumns, step: KernelPCA) -> GraphColumns:
    return GraphColumns.of(graph, function_values(graph, X, step.function_).tensor, len(step.eigenvalues_))


_ON_COLUMNS: dict[type, Callable[[Graph, GraphColumns, Any], GraphColumns]] = {
    Pipeline: _pipeline,
    compose.ColumnTransformer: _by_column,
    FeatureUnion: _union,
    impute.SimpleImputer: _imputed,
    preprocessing.OneHotEncoder: _one_hot_encoded,
    preprocessing.OrdinalEncoder: _ordinal_encoded,
    preprocessing.TargetEncoder: _target_encoded,
    text.CountVectorizer: _vectorized,
    text.TfidfVectorizer: _vectorized,
    preprocessing.KBinsDiscretizer: _binned,
    preprocessing.Binarizer: _binarized,
    preprocessing.PolynomialFeatures: _polynomials,
    preprocessing.PowerTransformer: _power_transformed,
    KernelPCA: _components,
    TruncatedSVD: _projected,
    GaussianRandomProjection: _projected,
    NeighborhoodComponentsAnalysis: _projected,
}


try:
    import onnxruntime
    import skl2onnx
except ImportError as error:
    raise missing_extra("Exporting this step needs skl2onnx and onnxruntime", "onnx") from error

_TRIAL_ROWS = 256
_LEAST_SAMPLE = 10  # different rows; fewer were probably given only to show the type and the width
_TOLERANCE = 1e-4  # of a column's range: skl2onnx keeps some constants, and some whole steps, in float32
_NEGLIGIBLE = 1e-6  # of the widest range; a column with less holds only rounding error


def borrowed(graph: Graph, X: GraphColumns, step: BaseEstimator) -> GraphColumns:
    name, source = type(step).__name__, X.numbers()
    trials = [rows for rows in (_remembered_rows(step), _sample_rows(graph, source, X.width)) if rows is not None]
    for dtype in (np.float64, np.float32):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about the trial rows, which have no names
                part = skl2onnx.to_onnx(step, np.zeros((1, X.width), dtype), target_opset=dict(OPSETS))
                widths = [_tried(part, step, rows, dtype) for rows in trials]
        except Exception as error:  # converters and runtimes raise classes of their own
            reason = str(error).partition("\n")[0].partition(". ")[0]
            continue
        if not trials:
            cure = f"Give to_onnx at least {_LEAST_SAMPLE} training rows as X"
            refuse(f"the step {name} without trying it where it was fitted", cure)
        part = onnx.compose.add_prefix(part, graph.name(name) + "/")
        entry = onnx.helper.make_node("Identity", [graph.cast(source, dtype)], [part.graph.input[0].name])
        graph.nodes += [entry, *part.graph.node]
        graph.constants += part.graph.initializer
        graph.opsets.update({opset.domain: OPSETS[opset.domain] for opset in part.opset_import})
        return GraphColumns.of(graph, graph.cast(part.graph.output[0].name), widths[0])
    refuse(f"the step {name} ({reason:.200})", "Apply that step before the model that you export")


def _tried(part: onnx.ModelProto, step: BaseEstimator, rows: Floats, dtype: Any) -> int:
    """The width of the step's output, if its graph gives that output. The step sees the rows before any rounding."""
    got, wanted = _run(part, {part.graph.input[0].name: rows.astype(dtype)}), dense(step.transform(rows))
    ranges = np.ptp(wanted, axis=0)
    allowed = _TOLERANCE * np.maximum(ranges, _NEGLIGIBLE * ranges.max())
    if got.shape != wanted.shape or not (abs(got - wanted) <= allowed).all():
        raise ValueError("skl2onnx's version of it gives other values")
    return wanted.shape[1]


def _remembered_rows(step: BaseEstimator) -> Floats | None:
    """Rows like those that the step was fitted on, if its attributes say where they lay."""
    state, random = vars(step), np.random.default_rng(0)
    if (rows := training_rows(step)) is not None:
        return dense(_some(rows)).astype(np.float64)
    if "quantiles_" in state:  # each column's values, and those between them
        values = state["quantiles_"]
        return random.permuted(_some(np.r_[values, (values[:-1] + values[1:]) / 2]), axis=0)
    if {"mean_", "components_", "explained_variance_"} <= state.keys():
        scores = random.normal(size=(_TRIAL_ROWS, len(step.components_))) * np.sqrt(step.explained_variance_)
        return np.asarray(step.mean_ + scores @ step.components_, np.float64)
    for name in ("cluster_centers_", "means_"):  # the rows lay about these
        if len(centers := state.get(name, ())) > 1:
            offsets = random.normal(size=(_TRIAL_ROWS, centers.shape[1])) * centers.std(axis=0)
            return np.asarray(random.choice(centers, _TRIAL_ROWS) + offsets, np.float64)
    return None


def _sample_rows(graph: Graph, source: str, width: int) -> Floats | None:
    """The caller's sample rows as they reach this point of the graph, if there are enough that can."""
    if graph.sample is None:
        return None
    so_far = graph.model({"rows": Output(source, (width,), np.float64)}, list(graph.inputs))
    try:
        sample, feed = _some(graph.sample.tocsr() if sparse.issparse(graph.sample) else graph.sample), {}
        columns = dict(sample.rename(columns=str).items()) if isinstance(sample, pd.DataFrame) else {}
        for name, declared in graph.inputs.items():
            tensor = declared.type.tensor_type
            cells = columns[name] if name in columns and tensor.shape.dim[1].dim_value == 1 else sample
            cells = cells.toarray() if sparse.issparse(cells) else cells
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            feed[name] = np.asarray(cells, dtype).reshape(count(sample), -1)
        rows = _run(so_far, feed)
    except Exception:  # they may be made up, or hold dates as text, and the runtime raises classes of its own
        return None
    return rows if len(np.unique(rows, axis=0)) >= _LEAST_SAMPLE else None


def _some(rows: Any) -> Any:
    """An evenly spaced sample of the rows, no larger than a trial takes."""
    return take(rows, slice(None, None, 1 + count(rows) // (_TRIAL_ROWS + 1)))


def _run(model: onnx.ModelProto, feed: dict[str, Any]) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"]).run(None, feed)[0]
