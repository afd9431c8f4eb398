"""`mercer explore`."""

import contextlib
import html
import tempfile
import threading
import webbrowser
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd
import typer

from mercer.cli import flags
from mercer.cli.console import UsageError
from mercer.cli.examples import ColumnRoles, Examples, read_examples
from mercer.cli.flags import COLUMNS, Names
from mercer.compute.arrays import Floats
from mercer.errors import listed, quoted
from mercer.io import DataError
from mercer.io.data.table import ReadOptions
from mercer.tables.cells import require_columns

if TYPE_CHECKING:
    from mercer.explorer import Dataset


_MOST_COLUMNS = 200  # on the page's chooser; --features can name any other


@flags.reads_data
def explore(
    data: Annotated[
        str | None, typer.Argument(metavar="[DATA]", help="A data file with classes, to explore beside the lessons.")
    ] = None,
    target: Annotated[
        str | None, typer.Option("--target", "-t", metavar="COLUMN", help="The column of a table that holds classes.")
    ] = None,
    features: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Two column names, or positions from 0; by default the most telling."),
    ] = None,
    drop: flags.Drop = None,
    keep: Annotated[Names, flags.flag(COLUMNS, "Offer these, although they look like IDs.", metavar="A,B")] = None,
    categorical: Annotated[Names, flags.flag(COLUMNS, "These hold categories, and are no axes.", metavar="A,B")] = None,
    missing: flags.Missing = None,
    day_first: Annotated[
        bool | None,
        flags.flag(COLUMNS, "The order of dates like 01/02/2024.", "--day-first/--month-first", metavar=""),
    ] = None,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="On loopback; 0 for any free one.")] = 0,
    browser: Annotated[bool, typer.Option(metavar="", help="Open the page in a browser.")] = True,
    *,
    reading: ReadOptions,
) -> None:
    """Open a local page where you drag points and watch the margin follow. Ctrl-C ends it."""
    names = flags.column_names(features)
    dropped, kept, categories = map(flags.column_names, (drop, keep, categorical))
    roles = ColumnRoles(
        target, drop=dropped, categorical=categories, task="classification", keep=kept, day_first=day_first
    )
    has_columns = any((target, names, drop, keep, categorical, missing, day_first is not None))
    if data is None and (has_columns or reading != ReadOptions()):
        raise UsageError("Those flags describe a data file. Name one, or leave them out.")
    if names and not len(set(names)) == len(names) == 2:
        raise UsageError("--features takes two different columns, such as --features height,weight.")
    from mercer import explorer

    dataset = None
    if data is not None:
        dataset = _dataset(read_examples(data, roles, replace(reading, missing=missing or ())), names)

    def ready(address: str) -> None:
        print(f"The explorer is at {address} (Ctrl-C ends it)", flush=True)
        if browser:
            open_browser(address, Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mercer-"))))

    with contextlib.ExitStack() as stack:
        explorer.serve(explorer.lessons(), port, ready, dataset)


def open_browser(address: str, private_folder: Path) -> None:
    """Open the address through a private file, because every user can read a browser's command line."""
    page, link = private_folder / "explorer.html", html.escape(address)
    page.touch(0o600)
    page.write_text(
        f'<!doctype html><meta http-equiv="refresh" content="0; url={link}"><a href="{link}">Open the explorer</a>',
        "utf-8",
    )
    # A browser in the terminal does not return until it has its page.
    threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()


def _dataset(examples: Examples, asked: list[str]) -> "Dataset":
    from mercer.explorer import Dataset

    X, named = examples.X, [_column(examples, name) for name in asked]
    if len(set(named)) < len(named):
        raise UsageError(f"--features names one column twice, as {listed(asked)}. Give two different columns.")
    offered = _numeric_columns(examples)[:_MOST_COLUMNS]
    offered += [column for column in named if column not in offered]
    if isinstance(X, pd.DataFrame):
        names = offered
    else:
        offered.sort()
        X, names = X.tocsc(), [f"feature {column}" for column in offered]

    def values(number: int) -> Floats:
        column = offered[number]
        if isinstance(X, pd.DataFrame):
            return X[column].to_numpy(float, na_value=np.nan)
        return np.asarray(X[:, [column]].toarray()[:, 0], float)

    labels, y = np.unique(examples.y, return_inverse=True)
    classes = [(examples.spellings or {}).get(str(label), str(label)) for label in labels.tolist()]
    title = Path(examples.file).name.encode(errors="replace").decode()  # a file's name need not be Unicode
    pair = (offered.index(named[0]), offered.index(named[1])) if named else None
    return Dataset(title, names, values, classes, y, len(examples.left_out), pair)


def _numeric_columns(examples: Examples) -> list[Any]:
    """A table's, in order; or the numbers of a matrix's, with the fullest first."""
    if examples.schema.columns is None:
        columns, counts = np.unique(examples.X.indices, return_counts=True)
        return columns[np.argsort(-counts, kind="stable")].tolist()
    return [name for name, kind in examples.schema.columns.items() if kind == "number"]


def _column(examples: Examples, name: str) -> Any:
    """A table's column name, or a matrix's column number."""
    columns, width = list(getattr(examples.X, "columns", [])), examples.X.shape[1]
    if name.isdecimal() and name not in columns and int(name) < width:
        column: Any = columns[int(name)] if columns else int(name)
    elif columns:
        (column,) = require_columns([name], columns, examples.file)
    else:
        raise UsageError(f"--features takes positions from 0 to {width - 1} for this file, not {quoted(name)}.")
    if column in examples.identifiers:
        raise DataError(f"{quoted(column)} looks like an ID. To use it all the same, give --keep too.")
    if columns and column not in (numeric := _numeric_columns(examples)):
        raise DataError(f"{quoted(column)} is not a column of numbers that vary. These are: {listed(numeric, 20)}.")
    return column
