"""A saved model, and a data file read in the form that it takes.

The model may be made of searches, pipelines and preparation, nested in any order.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline

from mercer.auto import AnomalyDetector
from mercer.cli.console import UsageError
from mercer.cli.multilabel import as_text
from mercer.compute.arrays import Array, Collection, Floats, Mask
from mercer.data.collections import count, join_all, take
from mercer.errors import counted, listed, quoted, warn
from mercer.io import DataError, LibsvmModel, PreparedModel, TableEncoder, load
from mercer.io.data.libsvm import kernel_to_predict
from mercer.io.data.read import LibsvmFile, open_data, refuse_multilabel
from mercer.io.data.table import Chunk, Expectation, ReadOptions, Request, Table, without_labels
from mercer.io.data.targets import read_known_target
from mercer.tables.cells import match_columns, require_columns
from mercer.tables.columns import TextColumn
from mercer.tables.dates import DATE_KINDS
from mercer.tables.estimator import TableEstimator
from mercer.tables.kinds import NUMBER_KINDS, quantities

_WATCHED_CELLS = 200_000  # the most in the sample of a file that is compared with the training rows
_LEAST_WATCHED = 100  # rows, however wide
_MOVED_SHOWN = 5


def chosen_model(model: BaseEstimator) -> BaseEstimator:
    """The model without the searches and pipelines around it that only pass rows on."""
    if hasattr(model, "best_estimator_"):
        return chosen_model(model.best_estimator_)
    return chosen_model(steps[0]) if isinstance(model, Pipeline) and len(steps := _in_use(model)) == 1 else model


def steps_of(model: BaseEstimator) -> list[BaseEstimator]:
    """The steps that a row goes through, in order. A prepared model is one step."""
    model = chosen_model(model)
    if isinstance(model, TunedThresholdClassifierCV | FixedThresholdClassifier):
        return steps_of(getattr(model, "estimator_", model.estimator))
    return [part for step in _in_use(model) for part in steps_of(step)] if isinstance(model, Pipeline) else [model]


def _in_use(pipeline: Pipeline) -> list[BaseEstimator]:
    return [step for _, step in pipeline.steps if step not in (None, "passthrough")]


def final_estimator(model: BaseEstimator) -> BaseEstimator:
    """The kernel machine inside any searches, pipelines and preparation."""
    last = steps_of(model)[-1]
    return final_estimator(last.estimator_) if isinstance(last, PreparedModel) else last


def is_multilabel(model: BaseEstimator) -> bool:
    """Whether a fitted model gives each row any number of labels."""
    return getattr(final_estimator(model), "multi_class_", None) == "multilabel"


def detector_of(model: BaseEstimator) -> AnomalyDetector | None:
    """The anomaly detector in which a model ends, if it does."""
    return found if isinstance(found := final_estimator(model), AnomalyDetector) else None


def column_kinds(model: BaseEstimator) -> dict[str, str]:
    """The kind of each input column that a `TableEncoder` takes."""
    return {name: kind for encoder in table_encoders(model) for name, kind in encoder.kinds_.items()}


def table_encoders(model: BaseEstimator) -> list[TableEncoder]:
    """The encoders that take the model's own input, whole or some columns each."""
    for first in steps_of(model)[:1]:
        if isinstance(first, TableEncoder):
            return [first]
        if isinstance(first, TableEstimator):
            return [] if first.encoder_ is None else [first.encoder_]
        if isinstance(first, PreparedModel):
            return table_encoders(first.estimator_ if first.preparation_ is None else first.preparation_)
        if isinstance(first, ColumnTransformer):
            # A step that was given no columns was never fitted.
            found = (encoder for _, step, _ in first.transformers_ for encoder in table_encoders(step))
            return [encoder for encoder in found if hasattr(encoder, "kinds_")]
    return []


@dataclass(frozen=True)
class ExpectedColumns:
    """What a model expects of a file."""

    n_features: int
    columns: Mapping[str, str | None] | None = None  # with their kinds, where known; None for a matrix
    missing: Sequence[str] = ()
    target: str | None = None
    index_base: int | None = None
    may_be_wider: bool = False  # a LIBSVM model's file does not say how wide its rows were
    has_serials: bool = False  # under a LIBSVM model's precomputed kernel, the index 0 is a serial number, no feature
    dialect: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # how the training file was read
    classes: Sequence[str] = ()  # those that are strings
    weight: str | None = None  # the column of the rows' weights
    needs_weight: bool = True  # whether a file that lacks that column is refused
    needs_target: bool = True  # the same for the target, of rows that are to be scored
    multilabel: bool = False

    @classmethod
    def of(cls, model: BaseEstimator, target: str | None = None) -> "ExpectedColumns":
        """Those of a saved model. The target column is that of its training file, unless one is named."""
        classes = [label for label in np.asarray(getattr(model, "classes_", ())).tolist() if isinstance(label, str)]
        schema, dialect = cls._of_inputs(model), getattr(steps_of(model)[0], "dialect", None) or {}
        target = target or schema.target
        return dataclasses.replace(
            schema, target=target, dialect=dialect, classes=classes, multilabel=is_multilabel(model)
        )

    @classmethod
    def _of_inputs(cls, model: BaseEstimator) -> "ExpectedColumns":
        first, encoders, kinds = steps_of(model)[0], table_encoders(model), column_kinds(model)
        missing = [cell for encoder in encoders for cell in encoder.missing]
        if isinstance(first, PreparedModel):
            return cls(first.n_features_in_, kinds or None, missing, first.target, first.index_base)
        if isinstance(first, TableEncoder | TableEstimator) and kinds:
            return cls(len(kinds), kinds, missing)
        if isinstance(first, LibsvmModel):
            has_serials = first.kernel == "precomputed"
            return cls(first.n_features_in_, index_base=first.index_base, may_be_wider=True, has_serials=has_serials)
        if not hasattr(first, "n_features_in_"):
            raise DataError("This model does not take rows of a table or matrix. Use it from Python.")
        if (names := getattr(first, "feature_names_in_", None)) is None:
            return cls(first.n_features_in_)
        # An encoder's own spellings of a missing cell hold only for its columns, so it gets their text and reads it.
        own = {name for encoder in encoders if len(encoder.missing) for name in encoder.kinds_}
        return cls(first.n_features_in_, {name: "text" if name in own else kinds.get(name) for name in names})


@dataclass(frozen=True)
class RowBatch:
    X: Collection
    y: Array | None
    kept: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)  # columns to copy out, as they were written
    weights: Floats | None = None

    @property
    def counts(self) -> Mask:
        """Whether each row counts in a score: it has a target, and a weight above 0."""
        return np.asarray(~pd.isna(self.y) & (self.weights is None or self.weights > 0))


def load_estimator(path: Path) -> BaseEstimator:
    model = load(path)
    if not hasattr(model, "predict"):
        raise DataError(f"{path} holds a {type(model).__name__}, which does not predict. Use it from Python.")
    return model


def read_batches(
    path: str, schema: ExpectedColumns, options: ReadOptions, labelled: bool = False, keep: Sequence[str] = ()
) -> Iterator[RowBatch]:
    """The file's rows, some megabytes at a time, with their targets if `labelled`.

    Rows that are to be scored leave out totals, as those of training do. Otherwise every row comes.
    """
    options = dataclasses.replace(options, missing=schema.missing, multilabel=schema.multilabel)
    with open_data(path, options, Expectation(list(schema.columns or ()), schema.dialect, not labelled)) as data:
        if not isinstance(data, LibsvmFile):
            if labelled:
                refuse_multilabel(data, options)
            yield from _table_batches(data, schema, labelled, keep)
            return
        if schema.columns is not None:
            raise DataError(f"{data.file} is in LIBSVM format, but the model takes a table's named columns.")
        if schema.weight is not None:
            raise UsageError(f"--weight is for tables, but {data.file} is in LIBSVM format.")
        if set(keep) - {"label"}:
            raise UsageError("A LIBSVM file has only one column to --keep: label.")
        base = next(base for base in (options.index_base, schema.index_base, 1) if base is not None)
        for rows in data.chunks:
            kept = {name: as_text(rows.labels) if schema.multilabel else _number_text(rows.labels) for name in keep}
            width = max(schema.n_features, schema.may_be_wider * (rows.largest_index + 1 - base))
            X = kernel_to_predict(rows, schema.n_features) if schema.has_serials else rows.matrix(base, width)
            yield RowBatch(X, rows.labels, pd.DataFrame(kept))


def _number_text(labels: Floats) -> list[str]:
    return [f"{label:.15g}" for label in labels]


def _table_batches(table: Table, schema: ExpectedColumns, labelled: bool, keep: Sequence[str]) -> Iterator[RowBatch]:
    kept = require_columns(keep, table.names, table.file)
    targets = [] if schema.target is None else [schema.target]
    if not schema.needs_target:
        targets = list(match_columns(targets, table.names))
    elif labelled and not targets:
        raise UsageError(f"Give --target, the column of {table.file} that holds the right answers.")
    targets = require_columns(targets, table.names, table.file) if labelled else []
    weight = [] if schema.weight is None else [schema.weight]
    if weight and not schema.needs_weight and not match_columns(weight, table.names):
        warn(f"{table.file} has no column {quoted(weight.pop())}, so its rows count equally.")
    weight = require_columns(weight, table.names, table.file)
    if schema.columns is not None:
        features = require_columns(schema.columns, table.names, table.file)
        kinds = dict(zip(features, schema.columns.values(), strict=True))
    else:
        kinds = dict.fromkeys(_positional_features(table, schema, [*kept, *weight]), "number")
    numbers = {name for name, kind in kinds.items() if kind in NUMBER_KINDS}
    text = {name for name, kind in kinds.items() if kind and name not in numbers} | set(
        targets if schema.classes else ()
    )
    for chunk in table.chunks(
        Request(list(dict.fromkeys([*kinds, *targets, *weight])), numbers | set(weight), text, kept)
    ):
        check_times(chunk, kinds, schema.missing, every_row=not labelled)
        X = chunk.frame[list(kinds)].assign(**{name: chunk.written(name) for name in kinds if kinds[name] == "string"})
        X = _complete(X, chunk) if schema.columns is None else X.set_axis(list(schema.columns), axis="columns")
        y = read_known_target(chunk, targets[0], schema.classes) if targets else None
        weights = read_weights(chunk, weight[0], ~pd.isna(y)) if weight else None
        yield RowBatch(X, y, pd.DataFrame({name: chunk.written(name) for name in kept}), weights)


def read_weights(chunk: Chunk, name: str, is_used: Mask) -> Floats:
    """A column of weights, which each row in use must have."""
    weights = chunk.frame[name].to_numpy(float, na_value=np.nan)
    if (is_wrong := is_used & ~(weights >= 0)).any():
        row = int(is_wrong.argmax())
        fault = "empty" if np.isnan(weights[row]) else f"negative, {weights[row]:g}"
        raise DataError(f"{chunk.locate(row, name)}: the weight is {fault}. Give a number, or 0 to leave the row out.")
    return weights


def whole(batches: Iterable[RowBatch], file: str) -> RowBatch:
    """All of a file's rows as one batch."""
    if not (parts := [batch for batch in batches if count(batch.X)]):
        raise DataError(f"{file} has no rows.")
    X, kept = join_all([part.X for part in parts]), pd.concat([part.kept for part in parts], ignore_index=True)
    y, weights = (
        None if each[0] is None else np.concatenate(each)
        for each in zip(*((part.y, part.weights) for part in parts), strict=True)
    )
    return RowBatch(X.reset_index(drop=True) if isinstance(X, pd.DataFrame) else X, y, kept, weights)


def watched(batches: Iterable[RowBatch], model: BaseEstimator) -> Iterator[RowBatch]:
    """The batches; and after the last, a warning about each column that is not as it was in training.

    An even sample of the whole file is judged, since one batch of a sorted file may be unusual by itself.
    """
    first, kept, stride, seen = steps_of(model)[0], [], 1, 0
    judges = [judge for judge in table_encoders(model) or [first] if hasattr(judge, "profile_")]
    for batch in batches:
        yield batch
        if judges:
            kept.append(take(batch.X, np.arange(-seen % stride, count(batch.X), stride)))
            seen += count(batch.X)
            while sum(map(count, kept)) > max(_LEAST_WATCHED, _WATCHED_CELLS // batch.X.shape[1]):
                kept, stride = [take(joined := join_all(kept), np.arange(0, count(joined), 2))], 2 * stride
    if seen:
        moved = {name: how for judge in judges for name, how in judge.moved_columns(join_all(kept)).items()}
        _warn_of_moved(moved, getattr(first, "index_base", None) or 0)


def _warn_of_moved(moved: dict[Any, str], index_base: int) -> None:
    """A table's columns have names, and a matrix's are numbered as in its file."""
    names = [name + index_base if isinstance(name, int) else name for name in moved]
    for name, how in zip(names[:_MOVED_SHOWN], moved.values(), strict=False):
        noun = "Feature" if isinstance(name, int) else "The column"
        warn(f"{noun} {quoted(name)} {how}. Predictions that lean on it may be wrong.")
    if others := names[_MOVED_SHOWN:]:
        warn(f"{counted(len(others), 'more column')} changed too: {listed(others)}.")


def check_times(
    chunk: Chunk, kinds: Mapping[str, str | None], missing: Sequence[str] = (), every_row: bool = False
) -> None:
    """Parse the dates and durations now, while an error can still name its line.

    With `every_row` the chunk may hold totals, whose labels then count as missing cells.
    """
    for name, kind in kinds.items():
        if kind in (*DATE_KINDS, "duration"):
            column = TextColumn.of(name, chunk.frame[name], missing)
            column = without_labels(column) if every_row else column
            quantities(column, str(kind), chunk.locate)
            chunk.frame[name] = column.text()


def _positional_features(table: Table, schema: ExpectedColumns, kept: Sequence[str]) -> list[str]:
    """The columns for a model that was fitted on a matrix. It has no names, so it takes them in order."""
    target = match_columns([schema.target] if schema.target else [], table.names).values()
    names = [name for name in table.names if name not in target]
    if len(names) > schema.n_features:
        names = [name for name in names if name not in kept and name not in table.index]
    if len(names) != schema.n_features:
        raise DataError(
            f"{table.file} has {counted(len(names), 'column')}, but the model takes {schema.n_features:,}, "
            "by position. Name any others with --target or --keep."
        )
    return names


def _complete(X: pd.DataFrame, chunk: Chunk) -> Array:
    values = X.to_numpy(float)
    if (absent := np.argwhere(np.isnan(values))).size:
        row, column = absent[0]
        raise DataError(f"{chunk.locate(row, X.columns[column])}: a number is missing. This model needs them all.")
    return values
