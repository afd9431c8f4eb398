"""`mercer explore`."""

import contextlib
import html
import tempfile
import threading
import webbrowser
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

from mercer.cli import flags
from mercer.cli.console import UsageError
from mercer.cli.examples import ColumnRoles, Examples, read_examples
from mercer.compute.arrays import Floats
from mercer.errors import counted, listed, quoted, warn
from mercer.io import DataError
from mercer.io.data.table import ReadOptions
from mercer.tables.cells import require_columns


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
        typer.Option(metavar="A,B", help="Two column names, or positions from 0; by default the first that vary."),
    ] = None,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="On loopback; 0 for any free one.")] = 0,
    browser: Annotated[bool, typer.Option(metavar="", help="Open the page in a browser.")] = True,
    *,
    reading: ReadOptions,
) -> None:
    """Open a local page where you drag points and watch the margin follow. Ctrl-C ends it."""
    names = flags.column_names(features)
    if data is None and (target or names or reading != ReadOptions()):
        raise UsageError("Those flags describe a data file. Name one, or leave them out.")
    if names and not len(set(names)) == len(names) == 2:
        raise UsageError("--features takes two different columns, such as --features height,weight.")
    from mercer import explorer

    scenes = explorer.lessons()
    if data is not None:
        examples = read_examples(data, ColumnRoles(target, task="classification"), reading)
        axes, X = _two_features(examples, names)
        if not (complete := np.isfinite(X).all(axis=1)).all():
            warn(f"{examples.file}: left out {counted((~complete).sum(), 'row')} that lack {' or '.join(axes)}.")
        title = Path(examples.file).name.encode(errors="replace").decode()  # a file's name need not be Unicode
        scenes.insert(0, explorer.scene_of(X[complete], examples.y[complete], axes, title))

    def ready(address: str) -> None:
        print(f"The explorer is at {address} (Ctrl-C ends it)", flush=True)
        if browser:
            open_browser(address, Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mercer-"))))

    with contextlib.ExitStack() as stack:
        explorer.serve(scenes, port, ready)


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


def _two_features(examples: Examples, asked: list[str]) -> tuple[list[str], Floats]:
    X, chosen = examples.X, {}
    for column in (_column(examples, name) for name in asked) if asked else _numeric_columns(examples):
        is_table = isinstance(X, pd.DataFrame)
        values = X[column].to_numpy(float, na_value=np.nan) if is_table else X[:, column : column + 1].toarray()[:, 0]
        if asked or len(np.unique(values[np.isfinite(values)])) > 1:
            chosen[column if is_table else f"feature {column}"] = values
        if len(chosen) == 2:
            return list(chosen), np.column_stack(list(chosen.values()))
    raise DataError(f"The explorer needs two columns of numbers that vary, and {examples.file} has {len(chosen)}.")


def _numeric_columns(examples: Examples) -> list[Any]:
    if examples.schema.columns is None:
        return np.unique(examples.X.indices).tolist()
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
    if columns and column not in (numeric := _numeric_columns(examples)):
        raise DataError(f"{quoted(column)} is not a column of numbers that vary. These are: {listed(numeric, 20)}.")
    return column
