"""A training file as examples: features, targets, and what they ask for."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mercer.cli.console import UsageError
from mercer.cli.inputs import ExpectedColumns, check_times
from mercer.compute.arrays import Array, Collection
from mercer.io import DataError
from mercer.io.data.cells import loose, require_columns
from mercer.io.data.libsvm import joined
from mercer.io.data.read import LibsvmFile, open_data
from mercer.io.data.table import Expectation, ReadOptions, Request, Table, TextColumn
from mercer.io.data.targets import as_labels, infer_task, read_target, stray_message, stray_rows
from mercer.io.errors import counted, listed, quoted, warn
from mercer.io.preparation.kinds import infer_kinds

_USUAL_TARGETS = ("target", "label", "class", "y")
_MOST_CLASSES = 1000  # half a million pairs of classes


@dataclass(frozen=True)
class ColumnRoles:
    """What the user said about the columns."""

    target: str | None = None
    group: str | None = None
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    task: str | None = None
    keep: Sequence[str] = ()
    day_first: bool | None = None
    keep_outliers: bool = False


@dataclass(frozen=True)
class Examples:
    file: str
    X: Collection
    y: Array
    schema: ExpectedColumns
    task: str
    reason: str  # for the task
    groups: Array | None = None
    identifiers: Sequence[str] = ()  # columns that were left out as IDs
    spellings: Mapping[str, str] | None = None  # the file's, of classes that are not strings

    @property
    def classes(self) -> list[object]:
        return np.unique(self.y).tolist() if self.task == "classification" else []


def read_examples(path: str, roles: ColumnRoles, options: ReadOptions, unscaled: bool = False) -> Examples:
    """Read a training file. With `unscaled`, a table's numbers are marked as bits or counts, to stay as they are."""
    with open_data(path, options, Expectation([roles.target] if roles.target else [])) as data:
        if isinstance(data, LibsvmFile):
            return _matrix_examples(data, roles, options)
        if options.index_base is not None:
            raise UsageError(f"--index-base is for LIBSVM files, but {data.file} is a table.")
        return _table_examples(data, roles, options, unscaled)


def _matrix_examples(data: LibsvmFile, roles: ColumnRoles, options: ReadOptions) -> Examples:
    for name, value in {**dataclasses.asdict(roles), "missing": options.missing}.items():
        if name != "task" and (value or (name == "day_first" and value is not None)):
            raise UsageError(f"--{name.replace('_', '-')} is for tables, but {data.file} is in LIBSVM format.")
    rows = joined(list(data.chunks))
    if not len(rows.values):
        raise DataError(f"{data.file} has labels but no features.")
    base = rows.index_base if options.index_base is None else options.index_base
    X = rows.matrix(base)
    y, task, reason = _targets(rows.labels, roles.task, data.file, {})
    return Examples(data.file, X, y, ExpectedColumns(X.shape[1], index_base=base), task, reason)


def _table_examples(table: Table, roles: ColumnRoles, options: ReadOptions, unscaled: bool) -> Examples:
    def find(*names: str | None) -> list[str]:
        return require_columns([name for name in names if name is not None], table.names, table.file)

    (target,), group, kept = find(roles.target or _usual_target(table)), find(roles.group), set(find(*roles.keep))
    if target in group:
        raise UsageError("--group must be another column than --target.")
    declared = dict.fromkeys(find(*roles.categorical), "category") | dict.fromkeys(find(*roles.text), "text")
    unused = {target, *group, *find(*roles.drop)}
    if both := kept & unused:
        raise UsageError(f"--keep makes a feature of {listed(both)}, but --target, --group or --drop leaves it out.")
    unused |= set(table.index) - kept - set(declared)
    features = [name for name in table.names if name not in unused]
    numbers = {target} if roles.task == "regression" else set()
    chunk = next(table.chunks(Request([*features, target, *group], numbers, {*declared, *group} - numbers), whole=True))

    answers = read_target(chunk, target, roles.task, is_categorical=target in declared)
    if not (rows := np.flatnonzero(~pd.isna(answers.values))).size:
        raise DataError(f"{table.file}: the target column {quoted(target)} is empty.")
    frame = chunk.frame
    if len(rows) < len(frame):
        warn(f"{table.file}: left out {counted(len(frame) - len(rows), 'row')} with no {quoted(target)}.")
        frame = frame.take(rows).reset_index(drop=True)
    y, task, reason = _targets(answers.values[rows], roles.task, table.file, answers.spellings)
    if task == "regression" and not roles.keep_outliers and (strays := stray_rows(y)).size:
        message = stray_message(y, strays, chunk.locate(rows[strays[0]], target))
        raise DataError(f"{message} Correct it, or if it is right, give --keep-outliers.")

    X = frame[features]
    judged = X.drop(columns=[name for name in declared if name in X])
    inferred = infer_kinds(judged, (), kept, roles.day_first, set(features) if unscaled else ())
    kinds = {name: kind for name in features if (kind := declared.get(name) or inferred.kinds.get(name))}
    if not kinds:
        ids = listed(inferred.identifiers)
        cure = f" To use {ids}, which looks like an ID, give --keep." if ids else ""
        raise DataError(f"{table.file} has nothing to learn from: no other column than the target varies.{cure}")
    check_times(chunk, kinds)
    labels = np.unique(y).tolist() if task == "classification" else []
    spellings = {str(c): answers.spellings[c] for c in labels if answers.spellings.get(c, str(c)) != str(c)}
    classes = [label for label in labels if isinstance(label, str)]
    dialect = {key: value for key, value in table.dialect.items() if key != "comma_columns"}
    if by_comma := [name for name in table.dialect.get("comma_columns", ()) if name in (*kinds, target)]:
        dialect["comma_columns"] = by_comma
    schema = ExpectedColumns(len(features), kinds, tuple(options.missing), target, dialect=dialect, classes=classes)
    groups = _groups(frame[group[0]]) if group else None
    return Examples(table.file, X, y, schema, task, reason, groups, inferred.identifiers, spellings or None)


def _usual_target(table: Table) -> str:
    usual = [name for name in table.names if loose(name) in _USUAL_TARGETS]
    # Beside a column x, y is as likely to be a coordinate.
    if len(usual) != 1 or (loose(usual[0]) == "y" and "x" in map(loose, table.names) and len(table.names) > 2):
        raise UsageError(f"Give --target, the column to predict. {table.file} has {listed(table.names, 30)}.")
    return usual[0]


def _targets(y: Array, task: str | None, file: str, spellings: Mapping[Any, str]) -> tuple[Array, str, str]:
    distinct = pd.unique(y)
    if len(distinct) < 2:
        raise DataError(f"{file}: the target is {listed(distinct.tolist())} in every row. It must vary.")
    task, reason = infer_task(y) if task is None else (task, "--task asks")
    if task == "regression":
        return y.astype(float), task, reason
    if len(distinct) > _MOST_CLASSES or len(distinct) > max(20, len(y) / 2):
        raise DataError(
            f"{file}: the target has {len(distinct):,} values in {len(y):,} rows, such as "
            f"{listed(distinct[:2].tolist())}. That is too many classes; check --target and --task."
        )
    return as_labels(y, spellings), task, reason


def _groups(column: pd.Series) -> Array:
    text = TextColumn.of(str(column.name), column).text()
    if text.isna().any():
        raise DataError(f"The --group column is empty in {counted(text.isna().sum(), 'row')}. Fill it in.")
    return pd.factorize(text)[0]
