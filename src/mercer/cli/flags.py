"""Arguments and flags that several commands share."""

import csv
import functools
import inspect
import math
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from mercer.cli.console import UsageError
from mercer.errors import listed, quoted
from mercer.io.data.table import FORMATS, ReadOptions


def flag(panel: str, description: str, *names: str, metavar: str | None = None, **settings: Any) -> Any:
    """An option under a heading of `--help`."""
    return typer.Option(*names, help=description, rich_help_panel=panel, metavar=metavar, **settings)


DataFile = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="A CSV, TSV, Parquet, ARFF, xlsx or LIBSVM file, compressed or not; - for standard input.",
    ),
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model saved by Mercer or by LIBSVM.")]
Json = Annotated[bool, typer.Option("--json", metavar="", help="Print JSON, for scripts.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", metavar="", help="Show no progress.")]
TargetColumn = Annotated[
    str | None, typer.Option("--target", "-t", metavar="COLUMN", help="The right answers; by default as in training.")
]
Threshold = Annotated[
    str | None,
    typer.Option(metavar="P", help="Predict the positive class from this probability up, or from `score=X` up."),
]

COLUMNS = "Columns"  # the heading of the flags that say how to read them
Names = list[str] | None
Drop = Annotated[Names, flag(COLUMNS, "Leave these out.", metavar="A,B")]
Missing = Annotated[Names, flag(COLUMNS, "This marks a missing cell. Repeatable.", metavar="CELL")]

FalseAlarms = Annotated[
    float | None,
    typer.Option(metavar="SHARE", help="For an anomaly model: the share of normal rows to flag, such as 0.01."),
]

_READING = "Reading (worked out from the file unless given)"
_READING_FLAGS = {  # by their fields of `ReadOptions`
    "format": Annotated[str | None, flag(_READING, ", ".join(FORMATS) + ".", metavar="NAME")],
    "encoding": Annotated[str | None, flag(_READING, "Such as cp1251 or shift_jis.", metavar="NAME")],
    "separator": Annotated[str | None, flag(_READING, "The character between cells, or `tab`.", metavar="CHAR")],
    "decimal": Annotated[str | None, flag(_READING, "The decimal mark: `.` or `,`.", metavar="CHAR")],
    "header": Annotated[int | None, flag(_READING, "The line of the column names; 0 for none.", metavar="LINE")],
    "sheet": Annotated[str | None, flag(_READING, "The sheet of a workbook.", metavar="NAME")],
    "index_base": Annotated[int | None, flag(_READING, "A LIBSVM file's first index.", metavar="0|1")],
}


def reads_data(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags that say how to read a data file. It gets them as one argument, `reading`."""

    @functools.wraps(command)
    def with_flags(**given: Any) -> None:
        options = {name: given.pop(name) for name in _READING_FLAGS}
        if options["separator"] in ("tab", "\\t"):
            options["separator"] = "\t"
        try:
            reading = ReadOptions(**options)
        except ValueError as error:
            raise UsageError("--" + str(error).replace("index_base", "index-base")) from None
        command(**given, reading=reading)

    own = dict(inspect.signature(command).parameters)
    template = own.pop("reading")
    added = [template.replace(name=name, annotation=kind, default=None) for name, kind in _READING_FLAGS.items()]
    with_flags.__signature__ = inspect.Signature([*own.values(), *added])  # type: ignore[attr-defined]
    return with_flags


def as_number(text: str) -> float:
    """The number that was typed, or NaN, which is in no range."""
    try:
        return float(text)
    except ValueError:
        return math.nan


def column_names(values: Sequence[str] | None) -> list[str]:
    """The names in a flag that may be repeated, or list them with commas. A name with a comma goes in quotes."""
    try:
        return [name for row in csv.reader(values or [], skipinitialspace=True) for name in row if name]
    except csv.Error:
        raise UsageError(
            f"{listed(values or [])} is not a list of column names. Put commas between them, and quotes around "
            "a name that holds a comma or a line break."
        ) from None


def one_of(value: str, choices: Collection[str], name: str) -> str:
    """The choice that was typed, in any case and with hyphens or underscores."""
    alike = [choice for choice in choices if choice.lower().replace("-", "_") == value.lower().replace("-", "_")]
    if not alike:
        raise UsageError(f"{name} must be one of {listed(choices, 20)}, not {quoted(value)}.")
    return value if value in alike else alike[0]
