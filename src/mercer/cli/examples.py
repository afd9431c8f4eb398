"""A training file as examples: features, targets, and what they ask for."""

import contextlib
import dataclasses
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mercer.auto.detector import usable_kinds
from mercer.cli.console import UsageError
from mercer.cli.inputs import ExpectedColumns, check_times, read_weights
from mercer.cli.multilabel import as_indicators, labels_in
from mercer.compute.arrays import Array, Collection, Floats, Indices, Mask
from mercer.errors import counted, listed, quoted, warn
from mercer.io import DataError
from mercer.io.data.libsvm import joined
from mercer.io.data.read import LibsvmFile, open_data, refuse_multilabel
from mercer.io.data.table import Chunk, Expectation, ReadOptions, Request, Table
from mercer.io.data.targets import Target, as_labels, infer_task, read_target, stray_message, stray_rows
from mercer.tables.cells import loose, require_columns
from mercer.tables.columns import TextColumn
from mercer.tables.dates import DATE_KINDS, date_kinds, days
from mercer.tables.kinds import QUANTITY_KINDS, infer_kinds, is_named_as_id, names_individuals, quantities

ANOMALY = "anomaly"  # the task that needs no target

_USUAL_TARGETS = ("target", "label", "class", "y")
_MOST_CLASSES = 1000  # half a million pairs of classes
_MOST_LABELS = 5000  # each takes a fit, and some bytes for every row
_MOST_DATES = 3  # columns, each of which costs more fits
_DATE_NAME = re.compile(r"date|time|day|month|period|created|_at$", re.IGNORECASE)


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
    time: str | None = None
    weight: str | None = None
    terms: Sequence[str] = ()  # those that an additive model's terms name


@dataclass(frozen=True)
class Examples:
    """The rows that have a target and a weight.

    Attributes
    ----------
    y : for a multi-label file, a column of 0 and 1 for each label; with no target, zeros.
    reason : why the task is what it is.
    identifiers : the columns that were left out as IDs.
    spellings : the file's, of classes that are not strings, or of the labels that y's columns stand for.
    shaping : the columns of "group" and "time", as far as they were given.
    aside : the columns that are no features, but may name or date the rows, as they were written.
    left_out : the positions of the file's other rows.
    ignored : the columns of dates and text, if the task has no use for them.
    """

    file: str
    X: Collection
    y: Array
    schema: ExpectedColumns
    task: str
    reason: str
    identifiers: Sequence[str] = ()
    spellings: Mapping[str, str] | None = None
    weights: Floats | None = None
    groups: Indices | None = None
    time: Floats | None = None
    shaping: Mapping[str, str] = field(default_factory=dict)
    aside: pd.DataFrame = field(default_factory=pd.DataFrame)
    left_out: Sequence[int] = ()
    ignored: Sequence[str] = ()

    @cached_property
    def classes(self) -> list[object]:
        """The classes, if each row has one."""
        return np.unique(self.y).tolist() if self.kind == "classification" else []

    @property
    def kind(self) -> str:
        """The task; or "multilabel", which has a classification's losses and metrics of its own."""
        return "multilabel" if self.schema.multilabel else self.task

    @property
    def rows(self) -> Indices:
        """Each example's position among the file's rows."""
        return np.delete(np.arange(len(self.y) + len(self.left_out)), list(self.left_out))

    def constant_columns(self) -> list[str]:
        """A table's columns that were left out for being the same in every row."""
        accounted = {*(self.schema.columns or ()), *self.identifiers, *self.ignored}
        return [name for name in self.X if name not in accounted] if self.schema.columns else []

    def dates(self) -> dict[str, Floats]:
        """The days of the first few columns of dates, be they features or not; none if the order was given."""
        if self.time is not None:
            return {}
        kinds = dict(self.schema.columns or {})
        for name, column in self.aside.items():
            if cells := [cell for cell in TextColumn.of(name, column, self.schema.missing).cells if cell]:
                kinds[name] = orders[0] if len(orders := date_kinds(cells)) == 1 else None
        found = {}
        for name in [name for name, kind in kinds.items() if kind in DATE_KINDS][:_MOST_DATES]:
            column = TextColumn.of(name, (self.aside if name in self.aside else self.X)[name], self.schema.missing)
            with contextlib.suppress(DataError):  # a column that was dropped may hold anything
                found[name] = days(column, str(kinds[name]), lambda *_: "")
        return found


def read_examples(path: str, roles: ColumnRoles, options: ReadOptions, unscaled: bool = False) -> Examples:
    """Read a training file. With `unscaled`, a table's numbers are marked as bits or counts, to stay as they are."""
    with open_data(path, options, Expectation([roles.target] if roles.target else [])) as data:
        if isinstance(data, LibsvmFile):
            return _matrix_examples(data, roles, options)
        if options.index_base is not None:
            raise UsageError(f"--index-base is for LIBSVM files, but {data.file} is a table.")
        refuse_multilabel(data, options)
        return _table_examples(data, roles, options, unscaled)


def _matrix_examples(data: LibsvmFile, roles: ColumnRoles, options: ReadOptions) -> Examples:
    if roles.terms:
        raise UsageError(f"{data.file} is in LIBSVM format, so its columns have no names. Give --terms all.")
    for name, value in {**dataclasses.asdict(roles), "missing": options.missing}.items():
        if name != "task" and (value or (name == "day_first" and value is not None)):
            raise UsageError(f"--{name.replace('_', '-')} is for tables, but {data.file} is in LIBSVM format.")
    rows = joined(list(data.chunks))
    if not len(rows.values):
        raise DataError(f"{data.file} has labels but no features.")
    base = rows.index_base if options.index_base is None else options.index_base
    X = rows.matrix(base)
    schema = ExpectedColumns(X.shape[1], index_base=base, multilabel=options.multilabel)
    if options.multilabel:
        return _multilabel_examples(data.file, X, rows.labels, schema)
    labels = np.zeros(len(rows.labels)) if roles.task == ANOMALY else rows.labels  # the format asks for them
    y, task, reason = _targets(labels, roles.task, data.file, {})
    return Examples(data.file, X, y, schema, task, reason)


def _multilabel_examples(file: str, X: Collection, sets: Array, schema: ExpectedColumns) -> Examples:
    labels = labels_in(sets)
    if not 2 <= len(labels) <= _MOST_LABELS:
        cure = "Leave out the rarest." if len(labels) > 1 else "Write it as two classes, and leave the flag out."
        raise DataError(f"{file} has {counted(len(labels), 'label')}; --multilabel takes 2 to {_MOST_LABELS:,}. {cure}")
    if len(set(sets)) < 2:
        raise DataError(f"{file}: the labels are {listed(labels)} in every row. They must vary.")
    spellings = {str(column): str(label) for column, label in enumerate(labels)}
    return Examples(file, X, as_indicators(sets, labels), schema, "classification", "--multilabel asks", (), spellings)


def _table_examples(table: Table, roles: ColumnRoles, options: ReadOptions, unscaled: bool) -> Examples:
    def find(*names: str | None) -> list[str]:
        return require_columns([name for name in names if name is not None], table.names, table.file)

    targets = find(roles.target or (None if roles.task == ANOMALY else _usual_target(table)))
    target, kept, dropped = next(iter(targets), None), set(find(*roles.keep)), find(*roles.drop)
    kept |= set(find(*roles.terms))
    given = {role: name for role in ("group", "time", "weight") for name in find(getattr(roles, role))}
    if len({target, *given.values()}) <= len(given):
        raise UsageError("--target, --group, --time and --weight must each name another column.")
    declared = dict.fromkeys(find(*roles.categorical), "category") | dict.fromkeys(find(*roles.text), "text")
    unused = {target, *dropped, *(name for role, name in given.items() if role == "group" or name not in kept)}
    if both := kept & unused:
        raise UsageError(f"--keep makes a feature of {listed(both)}, but --target, --group or --drop leaves it out.")
    unused |= set(table.index) - kept - set(declared)
    features = [name for name in table.names if name not in unused]
    numbers = {name for name in (target if roles.task == "regression" else None, given.get("weight")) if name}
    text = {*declared, *find(roles.group)} - numbers
    telling = [name for name in dropped if is_named_as_id(name) or names_individuals(name) or _DATE_NAME.search(name)]
    telling += [name for name in table.index if name in unused - {target, *given.values(), *dropped}]
    columns = list(dict.fromkeys([*features, *targets, *given.values()]))
    chunk = next(table.chunks(Request(columns, numbers, text, telling), whole=True))

    if target is None:
        answers = Target(np.zeros(len(chunk.frame)))
        usual = (name for name in features if loose(name) in _USUAL_TARGETS and loose(name) != "y")
        if likely := next((name for name in usual if chunk.frame[name].nunique() > 1), None):
            warn(f"{quoted(likely)} is used as a feature. If it marks the anomalies, give it as --target.")
    else:
        task = "classification" if roles.task == ANOMALY else roles.task
        answers = read_target(chunk, target, task, is_categorical=target in declared)
    if not (is_used := ~pd.isna(answers.values)).any():
        raise DataError(f"{table.file}: the target column {quoted(target)} is empty.")
    if not is_used.all():
        warn(f"{table.file}: left out {counted((~is_used).sum(), 'row')} with no {quoted(target)}.")
    weights = read_weights(chunk, given["weight"], is_used) if "weight" in given else None
    if weights is not None and not (is_used := is_used & (weights > 0)).any():
        raise DataError(f"{table.file}: every weight in {quoted(given['weight'])} is 0. Give some rows more.")
    rows = np.flatnonzero(is_used)
    frame = chunk.frame if is_used.all() else chunk.frame.take(rows).reset_index(drop=True)
    y, task, reason = _targets(answers.values[rows], roles.task, table.file, answers.spellings)
    if task == "regression" and not roles.keep_outliers and (strays := stray_rows(y)).size:
        message = stray_message(y, strays, chunk.locate(rows[strays[0]], targets[0]))
        raise DataError(f"{message} Correct it, or if it is right, give --keep-outliers.")

    X = frame[features]
    judged = X.drop(columns=[name for name in declared if name in X])
    inferred = infer_kinds(judged, (), kept, roles.day_first, set(features) if unscaled else (), task == ANOMALY)
    found = {name: kind for name in features if (kind := declared.get(name) or inferred.kinds.get(name))}
    kinds = usable_kinds(found) if task == ANOMALY and found else found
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
    schema = ExpectedColumns(
        len(features),
        kinds,
        tuple(options.missing),
        target,
        dialect=dialect,
        classes=classes,
        weight=given.pop("weight", None),
    )
    aside = dict.fromkeys([*inferred.identifiers, *given.values(), *telling])
    return Examples(
        *(table.file, X, y, schema, task, reason, inferred.identifiers, spellings or None),
        weights=None if weights is None else weights[rows],
        groups=_groups(chunk, given["group"], is_used) if "group" in given else None,
        time=_time(chunk, given["time"], is_used, roles.day_first) if "time" in given else None,
        shaping=given,
        aside=pd.DataFrame({name: chunk.written(name).array[rows] for name in aside}),
        left_out=np.flatnonzero(~is_used).tolist(),
        ignored=[name for name in found if name not in kinds],
    )


def _usual_target(table: Table) -> str:
    usual = [name for name in table.names if loose(name) in _USUAL_TARGETS]
    # Beside a column x, y is as likely to be a coordinate.
    if len(usual) != 1 or (loose(usual[0]) == "y" and "x" in map(loose, table.names) and len(table.names) > 2):
        raise UsageError(f"Give --target, the column to predict. {table.file} has {listed(table.names, 30)}.")
    return usual[0]


def _targets(y: Array, task: str | None, file: str, spellings: Mapping[Any, str]) -> tuple[Array, str, str]:
    if task == ANOMALY:
        return y, task, "--task asks"
    distinct = pd.unique(y)
    if len(distinct) < 2:
        raise DataError(f"{file}: the target is {listed(distinct.tolist())} in every row. It must vary.")
    task, reason = infer_task(y) if task is None else (task, "the flags ask")
    if task == "regression":
        return y.astype(float), task, reason
    if len(distinct) > _MOST_CLASSES or len(distinct) > max(20, len(y) / 2):
        raise DataError(
            f"{file}: the target has {len(distinct):,} values in {len(y):,} rows, such as "
            f"{listed(distinct[:2].tolist())}. That is too many classes. Check --target, or to train on a quantity, "
            "give --task regression."
        )
    return as_labels(y, spellings), task, reason


def _groups(chunk: Chunk, name: str, is_used: Mask) -> Indices:
    text = TextColumn.of(name, chunk.frame[name]).text()
    _refuse_empty(chunk, name, text.isna().to_numpy() & is_used, "--group")
    return pd.factorize(text[is_used])[0]


def _time(chunk: Chunk, name: str, is_used: Mask, day_first: bool | None) -> Floats:
    """Dates, durations or numbers, as numbers."""
    column = chunk.frame[name]
    if column.dtype.kind in "iuf":
        values = column.to_numpy(float, na_value=np.nan)
    else:
        cells = TextColumn.of(name, column, chunk.missing)
        kind = infer_kinds(chunk.frame[[name]], chunk.missing, [name], day_first).kinds.get(name)
        if kind is not None and kind not in QUANTITY_KINDS:
            where = cells.first(np.array(list(map(bool, cells.cells))), chunk.locate)
            raise DataError(f"{where} is not a date or a number, which --time needs. Write it like 2024-01-31.")
        values = np.zeros(len(column)) if kind is None else quantities(cells, kind, chunk.locate)
    _refuse_empty(chunk, name, np.isnan(values) & is_used, "--time")
    return values[is_used]


def _refuse_empty(chunk: Chunk, name: str, is_empty: Mask, flag: str) -> None:
    if is_empty.any():
        where = chunk.locate(int(is_empty.argmax()), name)
        raise DataError(f"{where}: the {flag} column is empty in {counted(is_empty.sum(), 'row')}. Fill it in.")
