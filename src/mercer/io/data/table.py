"""What every table format offers: column names, and rows a chunk at a time."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import pandas as pd

from mercer.io.data.errors import DataError

MAX_COLUMNS = 500_000  # a study of gene expression has about 60,000, and a 450K methylation array just fits


@dataclass(frozen=True)
class Request:
    """Which columns to read, and how. A column in neither `numbers` nor `text` is judged by its cells."""

    columns: Sequence[str]
    numbers: Collection[str] = frozenset()
    text: Collection[str] = frozenset()
    verbatim: Sequence[str] = ()  # to be copied to an output as they were written


@dataclass(frozen=True)
class Chunk:
    frame: pd.DataFrame
    verbatim: pd.DataFrame
    locate: Callable[[int, str], str]  # from a row's position and a column's name to a place, in words


class Table(Protocol):
    file: str
    names: list[str]

    def chunks(self, request: Request, whole: bool = False) -> Iterator[Chunk]:
        """The rows, read once: some megabytes at a time, or as one `whole` chunk."""


def too_wide(where: str) -> DataError:
    return DataError(
        f"{where} has more than the limit of {MAX_COLUMNS:,} columns. A table has one example a row: "
        "transpose it, keep fewer columns, or save it in LIBSVM format."
    )
