"""Records as pandas reads them. Columns go by position, and each is either plain numbers or text."""

import io
import re
import warnings
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mercer.compute.arrays import Floats, Indices
from mercer.io.data.cells import MISSING
from mercer.io.data.columns import TextColumn
from mercer.io.data.header import Header
from mercer.io.data.rows import NOTE
from mercer.io.data.totals import abridged

_LONG = 1000  # in more rows, names, times and sentences are too many to judge one by one


class Parsed:
    """Unless the records are `checked`, any that pandas refuses give an empty frame."""

    def __init__(
        self,
        content: bytes,
        checked: bool,
        separator: str,
        header: Header,
        missing: Sequence[str],
        text: Collection[int],
    ) -> None:
        self.content, self._separator, self._names, self._missing = content, separator, header.names, missing
        every = range(len(header.names))
        try:
            types = dict.fromkeys(text, str) or None
            self.frame = self._read(every if checked else None, dtype=types, na_values=[*MISSING, *missing])
        except (pd.errors.ParserError, pd.errors.ParserWarning, OverflowError):  # the last from hundreds of digits
            self.frame = self.written(every if checked else ())
        found = self.frame.dtypes.tolist()
        self.plain = np.flatnonzero([dtype.kind in "iuf" for dtype in found])
        self.floats = [k for k, dtype in enumerate(found) if dtype.kind == "f"]
        plain = self.frame if len(self.plain) == len(found) else self.frame.take(self.plain, axis="columns")
        self.numbers = plain.to_numpy(float)
        # pandas types a long file in parts, so a column that turns to words has lost the spelling of its numbers.
        for k, cells in self.written([k for k, dtype in enumerate(found) if dtype == np.dtype(object)]).items():
            self.frame[k] = cells
        others = [k for k, dtype in enumerate(found) if dtype.kind not in "iuf"]
        self.varied = {k for k in others if k in header.varied and len(self.frame) > _LONG}
        self.texts = {k: self.text(k) for k in others if k not in self.varied}
        self.texts |= {k: abridged(self._names[k], self.frame[k], may_label=k in others[:2]) for k in self.varied}

    def text(self, position: int) -> TextColumn:
        return TextColumn.of(self._names[position], self.frame[position], self._missing)

    def values(self, decimal: str | None) -> tuple[Floats, Indices]:
        """All the numbers, with NaN in place of words, and the positions of their columns."""
        more = {k: column.rough(decimal) for k, column in self.texts.items() if column.is_number.any()}
        values = np.column_stack([self.numbers, *more.values()]) if more else self.numbers
        return values, np.array([*self.plain, *more], np.intp)

    def written(self, positions: Sequence[int]) -> pd.DataFrame:
        return self._read(positions, dtype=str, na_filter=False) if positions else pd.DataFrame()

    def is_regular(self, lines: int) -> bool:
        """Whether each of so many lines is one whole row of data."""
        width, texts, content = len(self._names), self.texts.values(), self.content
        last = content[content.rfind(b"\n", 0, -1) + 1 :][:99].decode(errors="ignore")
        if not 0 < len(self.frame) == lines or NOTE.match(last) or last.startswith("```"):
            return False
        filled = (~np.isnan(self.numbers)).sum(axis=1) + sum(np.array(list(map(bool, t.cells)))[t.codes] for t in texts)
        if filled.min() < min(2, width) or any(text.name in text.cells for text in texts):
            return False
        if self.frame[width - 1].notna().all():
            return True
        # pandas fills a short row in silence, so the separators are counted.
        bare = re.sub(rb'"[^"\n]*"', b"", content) if b'"' in content else content
        return np.count_nonzero(np.frombuffer(bare, np.uint8) == ord(self._separator)) == lines * (width - 1)

    def _read(self, positions: Sequence[int] | None, **settings: Any) -> pd.DataFrame:
        content, separator, names = self.content, self._separator, range(len(self._names))
        if positions is not None:  # pandas wants one line that has them all
            content = separator.join(map(str, names)).encode() + b"\n" + content
        is_spaced = b'"' in content or f"{separator} ".encode() in content[:999]  # skipping spaces takes time
        settings |= {"sep": separator, "lineterminator": "\n", "skipinitialspace": is_spaced, "skip_blank_lines": False}
        settings |= {"names": names, "usecols": positions, "header": positions and 0, "index_col": False}
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            warnings.simplefilter("error", pd.errors.ParserWarning)
            frame = pd.read_csv(io.BytesIO(content), keep_default_na=False, **settings)
        return frame.replace("\r", "\n", regex=True) if b"\r" in content else frame  # a workbook's line breaks
