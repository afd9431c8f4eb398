"""Arguments and flags that several commands share."""

import csv
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from mercer.cli.console import UsageError
from mercer.io.data.table import FORMATS, ReadOptions
from mercer.io.errors import listed, quoted


def flag(panel: str, description: str, *names: str, metavar: str | None = None, **settings: Any) -> Any:
    """An option under a heading of `--help`."""
    return typer.Option(*names, help=description, rich_help_panel=panel, metavar=metavar, **settings)


_READING = "Reading (worked out from the file unless given)"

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
Format = Annotated[str | None, flag(_READING, ", ".join(FORMATS) + ".", metavar="NAME")]
Encoding = Annotated[str | None, flag(_READING, "Such as cp1251 or shift_jis.", metavar="NAME")]
Separator = Annotated[str | None, flag(_READING, "The character between cells, or `tab`.", metavar="CHAR")]
Decimal = Annotated[str | None, flag(_READING, "The decimal mark: `.` or `,`.", metavar="CHAR")]
HeaderLine = Annotated[int | None, flag(_READING, "The line of the column names; 0 for none.", metavar="LINE")]
Sheet = Annotated[str | None, flag(_READING, "The sheet of a workbook.", metavar="NAME")]
IndexBase = Annotated[int | None, flag(_READING, "A LIBSVM file's first index.", metavar="0|1")]


def read_options(
    format: str | None,
    encoding: str | None,
    separator: str | None,
    decimal: str | None,
    header: int | None,
    sheet: str | None,
    **more: Any,
) -> ReadOptions:
    separator = "\t" if separator in ("tab", "\\t") else separator
    try:
        return ReadOptions(format, encoding, separator, decimal, header, sheet, **more)
    except ValueError as error:
        raise UsageError("--" + str(error).replace("index_base", "index-base")) from None


def column_names(values: Sequence[str] | None) -> list[str]:
    """From a flag that may be repeated, or list names with commas. A name with a comma goes in quotes."""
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
