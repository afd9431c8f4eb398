"""Tables of predictions, as CSV or as lines of JSON."""

import csv
import json
import re
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import numpy as np
from sklearn.base import BaseEstimator, is_regressor

from mercer.cli.console import UsageError, plain_data, printable
from mercer.cli.inputs import is_multilabel, steps_of
from mercer.cli.multilabel import as_sets, as_text
from mercer.cli.output import Kind, check_output
from mercer.cli.predictions import classes_of
from mercer.compute.arrays import Array
from mercer.tables.cells import is_number

# A spreadsheet in an East Asian locale takes the full-width signs too. Signs alone, as in ++ or -, compute nothing,
# and nor does a sign before one word, as in +ve.
_FORMULA = re.compile(r"(?![+-][A-Za-z]+\Z)\s*[=+\-@＝＋－＠].*[\w\"(]", re.DOTALL)

Columns = dict[str, Any]  # of arrays or series


def check_table(path: Path, *inputs: str | Path | None, kind: Kind = "a table of predictions") -> None:
    if suffixes(path) & {".xlsx", ".parquet"}:
        raise UsageError("Predictions are written as text. Name a .csv or .tsv file.")
    check_output(path, *inputs, kind=kind)


def as_written(labels: Array, model: BaseEstimator, spelled: bool) -> Array:
    """Targets or predictions, with whole classes as integers. If `spelled`, they are as in the training file."""
    if is_regressor(model):
        return labels
    if is_multilabel(model):
        sets = as_sets(labels, classes_of(model))
        return as_text(sets) if spelled else sets
    if labels.dtype.kind == "f" and all(isinstance(label, int) for label in classes_of(model)):
        labels = labels.astype(np.int64)
    if spelled and (spellings := getattr(steps_of(model)[-1], "spellings", None)):
        return np.array([spellings.get(str(label), str(label)) for label in labels.tolist()], object)
    return labels


def by_class(prefix: str, labels: list[Any], values: Array) -> Columns:
    return {f"{prefix}_{label}": column for label, column in zip(labels, values.T, strict=True)}


def beside(kept: Mapping[str, Any], added: Columns) -> Columns:
    """Columns of the input, and then the added ones. A name that both have is changed in the first."""
    return {f"input_{name}" if name in added else name: column for name, column in kept.items()} | added


def write_csv(stream: IO[str], columns: Columns, path: Path | None, with_header: bool = True) -> None:
    on_terminal = stream.isatty()

    def as_cells(cells: list[Any]) -> list[Any]:
        """Put an apostrophe before each cell that a spreadsheet would otherwise run as a formula."""
        if not isinstance(cells[0], str):
            return cells
        cells = ["'" + cell if _FORMULA.match(cell) and not is_number(cell.strip()) else cell for cell in cells]
        return [printable(cell) for cell in cells] if on_terminal else cells

    # The writer quotes only the line breaks of its own ending. A bare CR would start a row, and perhaps a formula.
    lines = SimpleNamespace(write=lambda line: stream.write(line.removesuffix("\r\n") + "\n"))
    writer = csv.writer(lines, delimiter="\t" if ".tsv" in suffixes(path) else ",", lineterminator="\r\n")
    if with_header:
        writer.writerow(as_cells(list(columns)))
    writer.writerows(zip(*(as_cells(column.tolist()) for column in columns.values()), strict=True))


def write_json(stream: IO[str], columns: Columns) -> None:
    for row in zip(*(column.tolist() for column in columns.values()), strict=True):
        stream.write(json.dumps(plain_data(dict(zip(columns, row, strict=True)))) + "\n")


def suffixes(path: Path | None) -> set[str]:
    return set() if path is None else {suffix.lower() for suffix in path.suffixes[-2:]}
