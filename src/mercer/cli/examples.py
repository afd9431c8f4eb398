"""A training file as examples: features, targets, and what they ask for."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mercer.cli.console import UsageError
from mercer.cli.rows import Schema
from mercer.compute.arrays import Array, Collection
from mercer.io import DataError
from mercer.io.data.errors import counted, listed, quoted, warn
from mercer.io.data.formats import LibsvmFile, open_data
from mercer.io.data.libsvm import joined
from mercer.io.data.names import loose, require_columns
from mercer.io.data.options import ReadOptions
from mercer.io.data.read import target_values
from mercer.io.data.table import Request, Table
from mercer.io.preparation.dates import DATE_KINDS
from mercer.io.preparation.kinds import doubts, infer_kinds, plain_values, spelling_doubts, text_column
from mercer.io.preparation.targets import as_labels, infer_task

_USUAL_TARGETS = ("target", "label", "class", "y")
_MOST_CLASSES = 1000  # half a million pairs of classes


@dataclass(frozen=True)
class Roles:
    """What the user said about the columns."""

    target: str | None = None
    group: str | None = None
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    task: str | None = None


@dataclass(frozen=True)
class Examples:
    file: str
    X: Collection
    y: Array
    schema: Schema
    task: str
    reason: str  # for the task
    groups: Array | None = None

    @property
    def classes(self) -> list[object]:
        return np.unique(self.y).tolist() if self.task == "classification" else []


def read_examples(path: str, roles: Roles, options: ReadOptions) -> Examples:
    with open_data(path, options, [roles.target] if roles.target else []) as data:
        if isinstance(data, LibsvmFile):
            return _matrix_examples(data, roles, options)
        if options.index_base is not None:
            raise UsageError(f"--index-base is for LIBSVM files, but {data.file} is a table.")
        return _table_examples(data, roles, options)


def _matrix_examples(data: LibsvmFile, roles: Roles, options: ReadOptions) -> Examples:
    for name, value in {**dataclasses.asdict(roles), "missing": options.missing}.items():
        if value and name != "task":
            raise UsageError(f"--{name} is for tables, but {data.file} is in LIBSVM format.")
    rows = joined(list(data.chunks))
    if not len(rows.values):
        raise DataError(f"{data.file} has labels but no features.")
    base = rows.index_base if options.index_base is None else options.index_base
    X = rows.matrix(base)
    y, task, reason = _targets(rows.labels, roles.task, data.file)
    return Examples(data.file, X, y, Schema(X.shape[1], index_base=base), task, reason)


def _table_examples(table: Table, roles: Roles, options: ReadOptions) -> Examples:
    def find(*names: str | None) -> list[str]:
        return require_columns([name for name in names if name is not None], table.names, table.file)

    (target,), group = find(roles.target or _usual_target(table)), find(roles.group)
    if target in group:
        raise UsageError("--group must be another column than --target.")
    declared = dict.fromkeys(find(*roles.categorical), "category") | dict.fromkeys(find(*roles.text), "text")
    unused = {target, *group, *find(*roles.drop)}
    features = [name for name in table.names if name not in unused]
    numbers = {target} if roles.task == "regression" else set()
    request = Request([*features, target, *group], numbers, {*declared, *group} - numbers)
    chunk = next(table.chunks(request, whole=True))
    frame = chunk.frame

    if (unanswered := frame[target].isna()).all():
        raise DataError(f"{table.file}: the target column {quoted(target)} is empty.")
    if unanswered.any():
        warn(f"{table.file}: left out {counted(unanswered.sum(), 'row')} with no {quoted(target)}.")
        frame = frame[~unanswered].reset_index(drop=True)
    y, task, reason = _targets(target_values(frame[target]), roles.task, table.file)

    X = frame[features]
    inferred = infer_kinds(X.drop(columns=[name for name in declared if name in X]))
    kinds = {name: kind for name in features if (kind := declared.get(name) or inferred.get(name))}
    if not kinds:
        raise DataError(f"{table.file} has nothing to learn from: no other column than the target varies.")
    for name in (name for name, kind in kinds.items() if kind in DATE_KINDS):
        plain_values(name, chunk.frame[name], kinds[name], (), chunk.locate)  # so that an error has a line
    for doubt in [*doubts(X, kinds), *(spelling_doubts(target, y) if y.dtype.kind == "O" else [])]:
        warn(doubt)
    schema = Schema(len(features), kinds, tuple(options.missing), target)
    return Examples(table.file, X, y, schema, task, reason, _groups(frame[group[0]]) if group else None)


def _usual_target(table: Table) -> str:
    usual = [name for name in table.names if loose(name) in _USUAL_TARGETS]
    # Beside a column x, y is as likely to be a coordinate.
    if len(usual) != 1 or (loose(usual[0]) == "y" and "x" in map(loose, table.names) and len(table.names) > 2):
        raise UsageError(f"Give --target, the column to predict. {table.file} has {listed(table.names, 30)}.")
    return usual[0]


def _targets(y: Array, task: str | None, file: str) -> tuple[Array, str, str]:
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
    return as_labels(y), task, reason


def _groups(column: pd.Series) -> Array:
    text = text_column(str(column.name), column).text()
    if text.isna().any():
        raise DataError(f"The --group column is empty in {counted(text.isna().sum(), 'row')}. Fill it in.")
    return pd.factorize(text)[0]
