"""What every table format shares: the options of a read, the chunks that it gives, and the search for totals.

A row that sums up others is known by its numbers. A label alone is not enough, since `Total` is also the name of a
company.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from mercer.compute.arrays import Floats, Indices, Mask
from mercer.errors import DataError
from mercer.tables.columns import Locate, TextColumn

FORMATS = ("libsvm", "csv", "tsv", "parquet", "xlsx", "arff")
MAX_COLUMNS = 500_000  # a study of gene expression has about 60,000, and a 450K methylation array just fits


@dataclass(frozen=True)
class ReadOptions:
    """How to read a data file. Each option is worked out from the file unless it is given."""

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
    multilabel: bool = False  # LIBSVM: whether a row has any number of labels; this is never worked out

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


_SUM = r"(grand |sub-? ?|sous-)?total[se]?|totaal|suma?|(zwischen)?summe|(ins)?gesamt\w*|ergebnis|итого|всего|合计|合計"
_LABEL = re.compile(rf"((\S{{1,20}}+ ){{0,3}}({_SUM})\b.{{0,40}}|all|overall|mean|average)$", re.IGNORECASE)
_STATISTIC = re.compile(
    r"(mean|average|median|s[de]|st(an)?d.*|variance|min(imum)?|max(imum)?|count|n)$", re.IGNORECASE
)
_LONGEST_LABEL = 60
_FEW_ROWS = 5  # the sum of fewer rows may equal the next by chance
_FOOT = 8  # rows


class Totals:
    """Finds the totals in each chunk of a table, and carries its sums on to the next."""

    def __init__(self, width: int) -> None:
        self._all, self._since_total = np.zeros(width), np.zeros(width)

    def find(self, values: Floats, positions: Indices, texts: Mapping[int, TextColumn], is_last: bool) -> Mask:
        """Which rows are totals. `values` holds the numbers of the columns at `positions`."""
        count, found = len(values), np.zeros(len(values), bool)
        for position, column in texts.items():
            is_label = column.matches(_LABEL)
            if (rows := np.flatnonzero(is_label[column.codes])).size:
                is_bare = re.fullmatch(rf"(?i)({_SUM}):?", column.cells[column.codes[rows[0]]])
                is_foot = is_last and rows[0] == count - 1 > 0 and np.isfinite(values[-1, positions > position]).any()
                is_among_numbers = not (column.is_word & ~is_label).any() and column.is_number.any()
                add_up = self._add_up(values, positions, rows, found)
                found[rows] |= bool(is_bare and (is_foot or is_among_numbers)) or add_up.mean() > 0.5
        if not is_last:
            after = np.flatnonzero(found).max(initial=-1) + 1
            self._all[positions] += np.nansum(values[~found], axis=0)
            self._since_total[positions] = self._since_total[positions] * (not after) + np.nansum(
                values[after:], axis=0
            )
        elif count > _FEW_ROWS:
            found[-1] |= self._ends_in_sums(values, positions, found)
            for column in texts.values():  # a deviation or a count may follow a total or a mean
                found[-_FOOT:] |= (
                    np.maximum.accumulate(found[-_FOOT:]) & column.matches(_STATISTIC)[column.codes[-_FOOT:]]
                )
        return found

    def _add_up(self, values: Floats, positions: Indices, rows: Indices, known: Mask) -> Mask:
        """Whether each of the rows sums those above it, those below it or all. One at the foot may hold the means."""
        terms = np.nan_to_num(values) * ~known[:, None]
        terms[rows] = 0
        sums, counts = (np.vstack([0 * terms[0], part.cumsum(axis=0)]) for part in (terms, terms != 0))
        edges, is_close = np.r_[0, rows, len(values)], np.zeros(values[rows].shape, bool)
        above, below = (edges[:-2], rows, self._since_total), (rows, edges[2:], 0 * self._all)
        for start, stop, earlier in (above, below, (edges[:1], edges[-1:], self._all)):
            carried = earlier[positions] * (start == 0)[:, None]
            has_terms = (counts[stop] - counts[start] > 1) | (carried != 0)
            is_close |= np.isclose(values[rows], carried + sums[stop] - sums[start], 2e-3) & has_terms
        others = np.ma.masked_invalid(values[: rows[0]][~known[: rows[0]]])
        if len(others) > _FEW_ROWS and rows[0] >= len(values) - _FOOT:
            is_close |= (abs(values[rows] - others.mean(axis=0)) < others.std(axis=0) / 100).filled(False)
        return 3 * is_close.sum(axis=1) >= (np.nan_to_num(values[rows]) != 0).sum(axis=1).clip(1)

    def _ends_in_sums(self, values: Floats, positions: Indices, known: Mask) -> bool:
        """Whether the last row holds the exact sums of the others. It is then a total, whatever its label."""
        is_large = values[-1] > np.nansum(abs(values[-_FEW_ROWS - 1 : -1]), axis=0) + abs(np.nan_to_num(values[-2]))
        terms = np.nan_to_num(values[:-1, is_large][~known[:-1]])
        agrees = np.isclose(values[-1, is_large], self._all[positions[is_large]] + terms.sum(axis=0), 1e-4)
        is_spread = values[-1, is_large] > 1.1 * terms.max(axis=0, initial=0)  # one large term could be the whole sum
        return bool(2 * (agrees & is_spread & ((terms != 0).sum(axis=0) >= _FEW_ROWS)).sum() > is_large.sum())


def without_labels(column: TextColumn) -> TextColumn:
    """The column of numbers or dates, with the labels of totals made into missing cells."""
    return replace(column, cells=["" if _LABEL.match(cell) else cell for cell in column.cells], series=None)


def abridged(name: str, cells: pd.Series, may_label: bool) -> TextColumn:
    """A column of many different words, shortened for the search for totals.

    Only missing cells, repeated headings, the last rows and likely labels stay apart. All others become one word.
    """
    is_kept = np.array(cells.isna() | (cells == name))
    is_kept[-_FOOT:] = True
    if may_label and (is_short := (cells.str.len() < _LONGEST_LABEL).to_numpy()).any():
        is_kept[is_short] |= cells[is_short].str.contains("(?i)tot|sum|gesamt|ergebnis|итого|всего|合").to_numpy()
    kept, codes = TextColumn.of(name, cells[is_kept]), np.zeros(len(cells), np.intp)
    codes[is_kept] = kept.codes + 1
    return TextColumn(name, codes, ["word", *kept.cells])
