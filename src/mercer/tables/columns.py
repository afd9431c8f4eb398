"""A column of text, which becomes numbers, truth values or tidy text, as all of its cells together decide."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mercer.compute.arrays import Floats, Indices, Mask
from mercer.errors import DataError, quoted, warn
from mercer.tables.cells import BOUND, MISSING, is_missing, number, tidy

Locate = Callable[[int, str], str]  # from a row's position and a column's name to a place, in words

_RARE_WORDS = 0.05  # below this share, words among numbers are taken for mistakes, not categories
_FEW_BANDS = 6
_MANY_NUMBERS = 20  # more distinct numbers than a list of categories has
_STRAY = 0.2  # below this share of a column's numbers, those that show a decimal mark may be slips or lists
_GROUPED = re.compile(r"\d{3}$|.*€$")  # beside 850, or before a euro sign, 1.234 may well mean thousands
_TRUTH = {"true": 1.0, "false": 0.0}


@dataclass(frozen=True)
class TextColumn:
    """A column's distinct cells, and the number that each would be with either decimal mark."""

    name: str
    codes: Indices  # row i holds cells[codes[i]]
    cells: list[str]  # tidy; "" where missing
    series: pd.Series | None = None  # the rows' text, if it came tidy

    @classmethod
    def of(cls, name: str, values: Any, missing: Collection[str] = ()) -> "TextColumn":
        """Take a series or an array of any type as text: 7.0 as `7`, a time as ISO 8601."""
        codes, distinct = pd.factorize(values)
        given = distinct.tolist()
        cells = [tidy(str(int(v) if isinstance(v, float) and v.is_integer() else v)) for v in given]
        # Excel's accounting format writes zero as a dash and three spaces.
        cells = ["0" if c == "-" and v.endswith("-   ") else c for c, v in zip(cells, given, strict=True)]
        cells = ["" if cell in MISSING or cell in missing else cell for cell in cells]
        series = values if isinstance(values.dtype, pd.StringDtype) and all(cells) and cells == given else None
        if codes.min(initial=0) < 0:
            codes, cells = np.where(codes < 0, len(cells), codes), [*cells, ""]
        return cls(name, codes, cells, series)

    @cached_property
    def readings(self) -> dict[str, Floats]:
        """Each cell's value under either decimal mark, or NaN."""
        point = [number(cell, ".") for cell in self.cells]
        comma = [number(c, ",") if "," in c or "." in c else p for c, p in zip(self.cells, point, strict=True)]
        return {".": np.array(point, float), ",": np.array(comma, float)}

    @cached_property
    def is_number(self) -> Mask:
        return ~(np.isnan(self.readings["."]) & np.isnan(self.readings[","]))

    @cached_property
    def is_word(self) -> Mask:
        return ~self.is_number & np.array([not is_missing(cell) for cell in self.cells], bool)

    def guessed_numbers(self, decimal: str | None = None) -> Floats:
        """Each row's number, or NaN, under the decimal mark that the column shows or else the given one."""
        return self.readings[shown_mark([self]) or decimal or "."][self.codes]

    @property
    def are_bands(self) -> bool:
        """Whether bounds name categories here, as they do in <30 and >30, or in 1, 2 and >2."""
        bounds, numbers = (self.matches(BOUND) & self.is_number).sum(), self.readings["."][self.is_number]
        return bool(2 * bounds > len(numbers) or (bounds and len(numbers) <= _FEW_BANDS and not (numbers % 1).any()))

    def matches(self, pattern: re.Pattern[str]) -> Mask:
        return np.array([bool(pattern.match(cell)) for cell in self.cells], bool)

    def needs(self, mark: str) -> Mask:
        """The numbers that can be read only with this decimal mark."""
        return self.is_number & np.isnan(self.readings["," if mark == "." else "."])

    def shows(self, mark: str) -> bool:
        """Whether more than a few strays among the numbers need this decimal mark."""
        return self.rows(self.needs(mark)) > _STRAY * self.rows(self.is_number)

    def rows(self, cells: Mask) -> int:
        return int(cells[self.codes].sum())

    def is_numeric(self, locate: Locate) -> bool:
        """Whether the column is meant as numbers, even if a few of its cells are not."""
        words, numbers = self.is_word, self.is_number
        if not words.any():
            return (bool(numbers.any()) and not self.are_bands) or not any(self.cells)
        if self.rows(words) >= self.rows(numbers) or self.are_bands:
            return False
        most = _MANY_NUMBERS * words.sum() if words.sum() > 1 else _MANY_NUMBERS / 2  # a single word may mean "unknown"
        if self.rows(words) <= max(1, _RARE_WORDS * self.rows(numbers)) or numbers.sum() > most:
            return True
        warn(f"{self.first(words, locate)} is not a number, so the whole column is read as categories.")
        return False

    def numbers(self, decimal: str | None, locate: Locate, cure: str = "") -> Floats:
        """The column's values. The file's `decimal` mark, if that is known, settles those that read either way."""
        if (truth := self.truth_values()) is not None:
            return truth.to_numpy(float, na_value=np.nan)
        if self.is_word.any():
            where = self.first(self.is_word, locate)
            raise DataError(f"{where} is not a number. Correct it, or name it with --missing.{cure}")
        needed = [mark for mark in ".," if self.needs(mark).any()]
        if len(needed) == 2:
            where = self.first(self.needs("." if decimal == "," else ","), locate)
            raise DataError(f"{where} is not a number when the decimal mark is {decimal or '.'!r}. Write them one way.")
        has_commas = any("," in cell for cell in self.cells)
        decimal = decimal or (None if has_commas or (not needed and self.matches(_GROUPED).any()) else ".")
        doubtful = (self.readings["."] < self.readings[","]) | (self.readings["."] > self.readings[","])
        is_shown = needed and self.rows(self.needs(needed[0])) > _STRAY * self.rows(doubtful)
        if doubtful.any() and not is_shown and (not decimal or needed not in ([], [decimal])):
            where = self.first(doubtful, locate, "the comma in " if has_commas else "the point in ")
            raise DataError(f"{where} may mark decimals or thousands. Give --decimal , or --decimal .{cure}")
        values = self.readings[(*needed, decimal or ".")[0]][self.codes]
        refuse_infinities(values[:, None], [self.name], locate)
        return values

    def text(self) -> pd.Series:
        if self.series is not None:
            return self.series
        return pd.Series(pd.array([cell or None for cell in self.cells], "str").take(self.codes))

    def truth_values(self) -> pd.Series | None:
        """The column as truth values, or None if it holds anything but true and false."""
        if not all(cell.lower() in _TRUTH for cell in self.cells if cell):
            return None
        values = pd.Series(np.array([_TRUTH.get(cell.lower(), np.nan) for cell in self.cells])[self.codes])
        return values.astype("boolean" if values.hasnans else bool)

    def first(self, cells: Mask, locate: Locate, lead: str = "") -> str:
        """The place and text of the first row that holds one of the `cells`."""
        row = int(cells[self.codes].argmax())
        return f"{locate(row, self.name)}: {lead}{quoted(self.cells[self.codes[row]])}"


def tidy_all(cells: pd.Series, missing: Collection[str]) -> pd.Series:
    """The cells as `TextColumn.text` would give them, by array operations, which are faster on many distinct cells."""
    stripped, is_ascii = cells.str.strip(), cells.str.isascii()
    cells = cells if stripped.equals(cells) else stripped.mask(stripped.isin([*MISSING, *missing]))
    return cells if is_ascii.all() else cells.where(is_ascii, cells[~is_ascii].str.normalize("NFC"))


def shown_mark(columns: Sequence[TextColumn]) -> str | None:
    """The decimal mark that these columns of numbers show, unless they show both or neither."""
    shown = [mark for mark in ".," if any(column.shows(mark) for column in columns)]
    return shown[0] if len(shown) == 1 else None


def refuse_infinities(values: Floats, names: Sequence[str], locate: Locate) -> None:
    if (infinite := np.isinf(values)).any():
        row, column = np.argwhere(infinite)[0]
        raise DataError(f"{locate(row, names[column])}: the number is infinite. Correct it, or leave the cell empty.")
