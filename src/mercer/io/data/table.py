"""What a reader is told of a file, what it is asked for, and what every table format gives back."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import pandas as pd

from mercer.io.data.columns import Locate, TextColumn
from mercer.io.data.errors import DataError

FORMATS = ("libsvm", "csv", "tsv", "parquet", "xlsx", "arff")
MAX_COLUMNS = 500_000  # a study of gene expression has about 60,000, and a 450K methylation array just fits


@dataclass(frozen=True)
class ReadOptions:
    """Each is worked out from the file unless it is given."""

    format: str | None = None  # one of FORMATS
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None  # "." or ","
    header: int | None = None  # the line that holds the column names; 0 if there is none
    sheet: str | None = None  # of a workbook; the first by default
    missing: Sequence[str] = ()  # more spellings of a missing cell
    categorical: Sequence[str] = ()  # columns never read as numbers
    drop: Sequence[str] = ()  # columns not read at all
    index_base: int | None = None  # LIBSVM: the index of the first feature
    n_features: int | None = None  # LIBSVM: the width of the matrix

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise ValueError(f"format must be one of {', '.join(FORMATS)}, not {self.format!r}.")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if self.separator is not None and not (
            len(self.separator) == 1 and self.separator.isascii() and self.separator not in '"\r\n\0'
        ):
            raise ValueError(f"separator must be one ASCII character, such as ';', not {self.separator!r}.")
        if self.index_base not in (None, 0, 1):
            raise ValueError(f"index_base must be 0 or 1, not {self.index_base!r}.")
        if self.header is not None and self.header < 0:
            raise ValueError(f"header must be a line number, or 0 for no header, not {self.header}.")
        for name in ("missing", "categorical", "drop"):
            if isinstance(getattr(self, name), str):
                object.__setattr__(self, name, (getattr(self, name),))


@dataclass(frozen=True)
class Expectation:
    """What the caller knows of a table before it is read."""

    names: Sequence[str] = ()  # of some columns; they help to find the header
    dialect: Mapping[str, Any] = field(default_factory=dict)  # that of a model's training file
    every_row: bool = False  # whether empty rows and totals count as rows, so that an output lines up with the file


@dataclass(frozen=True)
class Request:
    """Which columns to read, and how. A column in neither `numbers` nor `text` is judged by its cells."""

    columns: Sequence[str]
    numbers: Collection[str] = frozenset()
    text: Collection[str] = frozenset()
    copied: Sequence[str] = ()  # others, which are wanted only as they were written

    def wants_numbers(self, column: TextColumn, locate: Locate) -> bool:
        return column.name in self.numbers or (column.name not in self.text and column.is_numeric(locate))


@dataclass(frozen=True)
class Chunk:
    frame: pd.DataFrame
    written: Callable[[str], pd.Series]  # a requested column's cells as they were written
    locate: Locate
    missing: Collection[str]  # the cells that the user has said stand for nothing
    text: bytes = b""  # in CSV, if the table is text


class Table(Protocol):
    file: str
    names: list[str]
    index: Sequence[str]  # the columns that a data frame had as its index
    dialect: dict[str, Any]  # how the file has been read so far

    def chunks(self, request: Request, whole: bool = False) -> Iterator[Chunk]:
        """The rows, read once: some megabytes at a time, or as one `whole` chunk."""


def too_wide(where: str) -> DataError:
    return DataError(
        f"{where} has more than the limit of {MAX_COLUMNS:,} columns. A table has one example a row: "
        "transpose it, keep fewer columns, or save it in LIBSVM format."
    )
