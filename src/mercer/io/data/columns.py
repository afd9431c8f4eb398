"""Columns of text as numbers, truth values or tidy text, judged by all of their cells."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mercer.compute.arrays import Floats, Indices, Mask
from mercer.io.data.cells import MISSING, is_missing, number, tidy
from mercer.io.data.errors import DataError, quoted, warn

Locate = Callable[[int, str], str]  # from a row's position and a column's name to a place, in words

_RARE_WORDS = 0.05  # below this share, words among numbers are taken for mistakes, not categories
_MANY_NUMBERS = 20  # more distinct numbers than a list of categories has


@dataclass(frozen=True)
class TextColumn:
    """A column's distinct cells, and the number that each would be with either decimal mark."""

    name: str
    codes: Indices  # row i holds cells[codes[i]]
    cells: list[str]  # tidy; "" where missing
    given: Mask  # for each cell, whether it is more than a stand-in for no number
    readings: dict[str, Floats]  # NaN where the cell is no number

    @classmethod
    def of(cls, name: str, values: pd.Series, missing: Collection[str] = ()) -> "TextColumn":
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
        cells = [tidy(cell) if isinstance(cell, str) else "" for cell in distinct]
        cells = ["" if cell in MISSING or cell in missing else cell for cell in cells]
        point = [number(cell, ".") for cell in cells]
        comma = [number(c, ",") if "," in c or "." in c else p for c, p in zip(cells, point, strict=True)]
        given = np.array([not is_missing(cell) for cell in cells], bool)
        return cls(name, codes, cells, given, {".": np.array(point, float), ",": np.array(comma, float)})

    @property
    def words(self) -> Mask:
        """The cells that are no number, whatever the decimal mark."""
        return self.given & np.isnan(self.readings["."]) & np.isnan(self.readings[","])

    def decimal_marks(self) -> set[str]:
        """The marks under which every number in the column can be read."""
        numbers = self.given & ~self.words
        return {mark for mark, values in self.readings.items() if not np.isnan(values[numbers]).any()}

    def is_numeric(self, locate: Locate) -> bool:
        """Whether the column is meant as numbers, even if a few of its cells are not."""
        words, numbers = self.words, self.given & ~self.words
        if not words.any():
            return bool(numbers.any()) or not any(self.cells)
        word_rows, number_rows = words[self.codes].sum(), numbers[self.codes].sum()
        if word_rows >= number_rows:
            return False
        if word_rows <= max(1, _RARE_WORDS * number_rows) or numbers.sum() > _MANY_NUMBERS * words.sum():
            return True
        where, cell = self.first(words, locate)
        warn(f"{where}: {cell} is not a number, so the whole column is read as text.")
        return False

    def numbers(self, decimal: str | None, locate: Locate, cure: str = "") -> pd.Series:
        """The column's values. With no `decimal` mark, only what is beyond doubt is read."""
        if self.words.any():
            where, cell = self.first(self.words, locate)
            raise DataError(f"{where}: {cell} is not a number. Correct it, or name it with --missing.{cure}")
        if decimal is None:
            decimal = "," if self.decimal_marks() == {","} else "."
            doubtful = np.array(["," in cell for cell in self.cells], bool)
            if len(self.decimal_marks()) == 2 and doubtful.any():
                where, cell = self.first(doubtful, locate)
                raise DataError(
                    f"{where}: the comma in {cell} may mark decimals or thousands. "
                    "Say which mark is the decimal one, with --decimal , or --decimal ."
                )
        values = self.readings[decimal]
        if (unread := self.given & np.isnan(values)).any():
            where, cell = self.first(unread, locate)
            raise DataError(
                f"{where}: {cell} is not a number when the decimal mark is {decimal!r}. "
                "Write all of the column's numbers one way."
            )
        return pd.Series(values[self.codes])

    def text(self) -> pd.Series:
        return pd.Series(np.array([cell or None for cell in self.cells], object)[self.codes])

    def truth_values(self) -> pd.Series | None:
        """True and False, if the column holds nothing else."""
        lowered = np.array([cell.lower() for cell in self.cells], object)
        if not {"true", "false", ""}.issuperset(lowered):
            return None
        values = pd.Series((lowered == "true")[self.codes])
        absent = (lowered == "")[self.codes]
        return values.astype("boolean").mask(absent) if absent.any() else values

    def first(self, cells: Mask, locate: Locate) -> tuple[str, str]:
        """The place and text of the first row that holds one of the `cells`."""
        row = int(cells[self.codes].argmax())
        return locate(row, self.name), quoted(self.cells[self.codes[row]])


def refuse_infinities(values: Floats, name: str, locate: Locate) -> None:
    if (infinite := np.isinf(values)).any():
        where = locate(int(infinite.argmax()), name)
        raise DataError(f"{where}: the number is infinite. Correct it, or leave the cell empty.")
