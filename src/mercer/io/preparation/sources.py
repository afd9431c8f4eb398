"""Which column each of a step's features is made from, for the steps that treat every column by itself."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn import compose, impute, preprocessing
from sklearn.feature_selection import SelectorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from mercer.compute.arrays import Indices
from mercer.sklearn_private import input_columns, one_hot_widths
from mercer.tables.cells import require_columns
from mercer.tables.encoder import TableEncoder

_ONE_TO_ONE = (
    *(preprocessing.StandardScaler, preprocessing.MinMaxScaler, preprocessing.MaxAbsScaler, preprocessing.RobustScaler),
    *(preprocessing.PowerTransformer, preprocessing.QuantileTransformer),
    *(preprocessing.Binarizer, preprocessing.OrdinalEncoder),
)
_WIDTHS: dict[type, Callable[[Any], Any]] = {  # the number of features that each column gives
    preprocessing.OneHotEncoder: one_hot_widths,
    preprocessing.KBinsDiscretizer: lambda step: 1 if step.encode == "ordinal" else step.n_bins_,
    preprocessing.SplineTransformer: lambda step: step.n_features_out_ // step.n_features_in_,
    preprocessing.TargetEncoder: lambda step: len(step.encodings_) // step.n_features_in_,
}


def is_passthrough(step: Any) -> bool:
    return step in (None, "passthrough") or (type(step) is preprocessing.FunctionTransformer and step.func is None)


def selects(step: Any) -> bool:
    """Whether a step only picks the columns of its `get_support`."""
    return getattr(type(step), "transform", None) is SelectorMixin.transform


def sources(step: Any, names: Sequence[Any]) -> Indices | None:
    """For each feature of a fitted step on these columns, its column's position; None if the step may mix columns.

    A subclass may do anything, so only the classes themselves are known.
    """
    kind, each = type(step), np.arange(len(names))
    is_entrywise = kind is preprocessing.FunctionTransformer and isinstance(step.func, np.ufunc)
    if is_passthrough(step) or is_entrywise or kind in _ONE_TO_ONE:
        return each
    if kind in _WIDTHS:
        return np.repeat(each, _WIDTHS[kind](step))
    if selects(step):
        return np.asarray(step.get_support(indices=True))
    return _SOURCES[kind](step, names) if kind in _SOURCES else None


def positions(columns: Sequence[str], names: Sequence[Any]) -> Indices:
    """Where some columns that an encoder knows are among these names, which may differ in case or spacing."""
    distinct, names = list(dict.fromkeys(columns)), [str(name) for name in names]
    found = pd.Index(names).get_indexer(require_columns(distinct, names, "The table"))
    return np.asarray(found[pd.Index(distinct).get_indexer(columns)])


def _imputer(imputer: impute.SimpleImputer, names: Sequence[Any]) -> Indices:
    kept = np.flatnonzero(~pd.isna(imputer.statistics_) | imputer.keep_empty_features)  # NaN marks an empty column
    return np.r_[kept, imputer.indicator_.features_] if imputer.add_indicator else kept


def _pipeline(pipeline: Pipeline, names: Sequence[Any]) -> Indices | None:
    found = np.arange(len(names))
    for _, step in pipeline.steps:
        if (own := sources(step, names)) is None:
            return None
        found, names = found[own], names if is_passthrough(step) else range(len(own))
    return found


def _by_column(transformer: compose.ColumnTransformer, names: Sequence[Any]) -> Indices | None:
    known = getattr(transformer, "feature_names_in_", None)
    is_by_name = known is not None and all(isinstance(name, str) for name in names)
    places, parts = pd.Index(names).get_indexer(known) if is_by_name else np.arange(len(names)), []
    for name, step, _ in transformer.transformers_:
        columns, made = places[input_columns(transformer)[name]], transformer.output_indices_[name]
        if len(columns) == 1 or made.stop == made.start:  # whatever a step makes of one column is that column's
            parts.append(np.resize(columns, made.stop - made.start))
        elif (own := sources(step, [names[column] for column in columns])) is None:
            return None
        else:
            parts.append(columns[own])
    return np.concatenate(parts)


def _union(union: FeatureUnion, names: Sequence[Any]) -> Indices | None:
    parts: list[Any] = [sources(step, names) for _, step in union.transformer_list if step != "drop"]
    return None if any(part is None for part in parts) else np.concatenate(parts)


def _table(encoder: TableEncoder, names: Sequence[Any]) -> Indices | None:
    return None if isinstance(names, range) else positions(encoder.feature_columns(), names)


_SOURCES: dict[type, Callable[[Any, Sequence[Any]], Indices | None]] = {
    impute.SimpleImputer: _imputer,
    impute.MissingIndicator: lambda indicator, _: indicator.features_,
    Pipeline: _pipeline,
    compose.ColumnTransformer: _by_column,
    FeatureUnion: _union,
    FrozenEstimator: lambda frozen, names: sources(frozen.estimator, names),
    TableEncoder: _table,
}
