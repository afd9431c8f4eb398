"""Delimited text as data frames. pandas splits the cells and reads the plain numbers."""

import io
import itertools
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mercer.compute.arrays import Indices, Mask
from mercer.io.data.cells import MISSING
from mercer.io.data.columns import Locate, TextColumn, refuse_infinities, shown_mark, tidy_all
from mercer.io.data.errors import DataError, place, warn
from mercer.io.data.header import find_header
from mercer.io.data.records import as_csv, find_separator, split_records
from mercer.io.data.rows import abridged, data_records, say_skipped, totals
from mercer.io.data.source import Lines, Source
from mercer.io.data.table import Chunk, Expectation, ReadOptions, Request

_SAMPLE_LINES = 120  # the later half must lie below any titles
_LONG = 1000  # in more rows, names, times and sentences are too many to judge one by one
_CHUNK_BYTES, _CHUNK_ROWS = 1 << 23, 1 << 16  # these keep a parsed chunk within some tens of megabytes


class DelimitedTable:
    """A block of regular lines goes straight to pandas. Any other is first walked record by record."""

    index = ()

    def __init__(self, blocks: Iterator[Lines], source: Source, options: ReadOptions, expected: Expectation) -> None:
        self.file, self._source, self._options, self._expected = source.name, source, options, expected
        head, first, separator = Lines(1, b""), options.header or 1, options.separator
        for block in blocks:
            head = Lines(1, head.content + block.content)
            if head.count >= first + (_SAMPLE_LINES if len(head.content) < _CHUNK_BYTES else 1):
                break
        if declared := re.match(rb'(?i)"?sep=([\t -!#-~]?)', head.content):  # Excel's way to name it
            first, separator = max(first, 2), separator or declared[1].decode() or ","
        sample = head.between(first, first + _SAMPLE_LINES)
        may_be_spaces, usual = source.suffix not in (".csv", ".tsv"), expected.dialect.get("separator")
        self.separator = separator = separator or find_separator(sample.content.decode(), may_be_spaces, usual)
        records = split_records(as_csv(sample, separator, self.file), separator, self.file, is_last=False)
        self.header = find_header([record for record in records if any(record.cells)], self.file, options, expected)
        blocks = itertools.chain([head.between(self.header.first_line)], blocks)
        self._blocks = (as_csv(block, separator, self.file, len(self.header.names)) for block in blocks)
        self.names = [name for k, name in enumerate(self.header.names) if k not in self.header.spacers]
        self.positions, self.missing = {name: k for k, name in enumerate(self.header.names)}, options.missing
        self.dialect = {"separator": separator, "header": int(bool(self.header.cells)), "decimal": options.decimal}

    def chunks(self, request: Request, whole: bool = False) -> Iterator[Chunk]:
        waiting, size, is_empty = list[Lines](), 0, True
        for block in itertools.chain(self._blocks, [None]):
            if block is not None:
                waiting.append(block)
                size += len(block.content)
                if whole or len(waiting) < 3 or (size < _CHUNK_BYTES and block.first < waiting[0].first + _CHUNK_ROWS):
                    continue
            # Two blocks are held back, so that the last chunk has all that stands below the table.
            cut = len(waiting) - 2 * (block is not None)
            text = Lines(waiting[0].first, b"".join(part.content for part in waiting[:cut]))
            cells, lines, rest = self._rows(text, request, is_last=block is None)
            waiting, size = [rest, *waiting[cut:]], 0
            self.dialect["encoding"] = None if "utf" in (self._source.encoding or "utf") else self._source.encoding
            if len(lines):
                is_empty = False
                yield self._chunk(cells, request, lambda row, name, lines=lines: place(self.file, lines[row], name))  # type: ignore[misc]
        if is_empty:
            raise DataError(f"{self.file} has a header but no rows of data.")

    def _rows(self, text: Lines, request: Request, is_last: bool) -> tuple["_Cells", Indices, Lines]:
        """The cells of the rows of data, each row's line, and the start of any record that runs on past the text."""
        if is_last and text.content.endswith(b"\n\n"):
            text = Lines(text.first, text.content.rstrip(b"\n") + b"\n")
        cells, count = _Cells(self, text.content, request), text.count
        lines, spans, rest = text.first + np.arange(count), np.ones(count, np.intp), Lines(text.first + count, b"")
        if not cells.are_regular(count):
            records = list(split_records(text, self.separator, self.file, is_last))
            is_data = data_records(records, self.header, self.file, self._expected.every_row, is_last)
            lines, spans = np.array([record[:2] for record in records], np.intp).reshape(-1, 2).T
            if not (is_data.all() and len(cells.frame) == len(records) and is_last):
                rest = text.between(text.first + spans.sum())
                cells = _Cells(self, _kept(text.content, spans, is_data), request, is_checked=True)
                lines, spans = lines[is_data], spans[is_data]
        is_total = totals(list(cells.texts.values()), cells.numbers, is_last) & (not self._expected.every_row)
        if is_total.any():
            which = "this" if is_total[:-1].any() else "the last"
            say_skipped(self.file, lines[is_total].tolist(), f"{which} row holds totals, so it")
            cells, lines = _Cells(self, _kept(cells.content, spans, ~is_total), request, True), lines[~is_total]
        return cells, lines, rest

    def _chunk(self, cells: "_Cells", request: Request, locate: Locate) -> Chunk:
        names, frame, wanted = self.header.names, cells.frame, [self.positions[name] for name in request.columns]
        for k in self.header.spacers:
            if (is_filled := frame[k].notna()).any():
                warn(f"A column with no name is skipped. It is empty until {locate(is_filled.argmax(), names[k])}.")
        is_used = np.isin(cells.plain, wanted)
        if np.isinf(cells.numbers).any():
            refuse_infinities(cells.numbers[:, is_used], [names[k] for k in cells.plain[is_used]], locate)
        texts = {k: cells.texts[k] for k in wanted if k in cells.texts}
        texts |= {k: cells.text(k, cells.varied[k]) for k in texts if k in cells.varied and names[k] in request.numbers}
        numeric = {k: column for k, column in texts.items() if request.wants_numbers(column, locate)}
        decimal = self._decimal(numeric, cells, is_used & cells.is_float)
        for k, column in (texts | numeric).items():
            is_varied = k in cells.varied and k not in numeric
            frame[k] = (
                tidy_all(cells.varied[k], self.missing)
                if is_varied
                else request.values(column, k in numeric, decimal, locate)
            )
        frame = frame if wanted == list(range(len(names))) else frame.take(wanted, axis="columns")
        frame.columns = request.columns
        is_r = b'"\n' in cells.content[:9999] and b'"NA"' not in cells.content  # R quotes every word
        missing = [*self.missing, "NA"] if is_r else self.missing
        return Chunk(frame, lambda name: cells.written([self.positions[name]]).iloc[:, 0], locate, missing)

    def _decimal(self, numeric: dict[int, TextColumn], cells: "_Cells", is_float: Mask) -> str | None:
        """The file's decimal mark. Columns whose 1.234 may mean thousands are added to `numeric`, to be read again."""
        usual, has_commas, floats = self._expected.dialect, self.separator == ",", cells.plain[is_float].tolist()
        is_alike = usual.get("separator") == self.separator or (usual.get("decimal") == "," and not has_commas)
        known = self.dialect["decimal"] or (usual.get("decimal") if is_alike else None)
        sizes = abs(cells.numbers[:, is_float & (self.separator == ";" and not known)])
        may_be_thousands = ((sizes >= 100) & (sizes % 1 == 0)).any() and not ((sizes > 0) & (sizes < 1)).any()
        if known == "," or may_be_thousands or any("," in cell for text in numeric.values() for cell in text.cells):
            numeric |= {k: cells.text(k, column) for k, column in cells.written(floats).items()}
        shown = shown_mark(list(numeric.values()))
        # Between commas, a quoted 1,3 is as likely to be a list, so it says nothing of other columns.
        if self._options.decimal is None and shown and (shown == "." or not has_commas):
            self.dialect["decimal"] = shown
        return self.dialect["decimal"] or known


class _Cells:
    """Some records as pandas reads them. Columns go by position, and each is either plain numbers or text."""

    def __init__(self, table: DelimitedTable, content: bytes, request: Request, is_checked: bool = False) -> None:
        self.table, self.content, self.width = table, content, len(table.header.names)
        types, absent = {table.positions[name]: str for name in request.text}, [*MISSING, *table.missing]
        try:
            self.frame = self._read(range(self.width) if is_checked else None, dtype=types or None, na_values=absent)
        except (pd.errors.ParserError, pd.errors.ParserWarning, OverflowError):  # the last from hundreds of digits
            self.frame = self.written(range(self.width)) if is_checked else pd.DataFrame()
        found = self.frame.dtypes.tolist()
        self.plain = np.array([k for k, dtype in enumerate(found) if dtype.kind in "iuf"], np.intp)
        self.is_float = np.array([found[k].kind == "f" for k in self.plain], bool)
        plain = self.frame if len(self.plain) == len(found) else self.frame.take(self.plain, axis="columns")
        self.numbers = plain.to_numpy(float)
        # pandas types a long file in parts, so a column that turns to words has lost the spelling of its numbers.
        again = self.written([k for k, dtype in enumerate(found) if dtype.kind == "O" and dtype != "str"])
        others = {
            k: (again if k in again else self.frame)[k] for k, dtype in enumerate(found) if dtype.kind not in "iuf"
        }
        self.varied = {k: others[k] for k in table.header.varied if k in others and len(self.frame) > _LONG}
        self.texts = {
            k: abridged(table.header.names[k], cells, n < 2) if k in self.varied else self.text(k, cells)
            for n, (k, cells) in enumerate(others.items())
        }

    def text(self, position: int, cells: pd.Series) -> TextColumn:
        return TextColumn.of(self.table.header.names[position], cells, self.table.missing)

    def written(self, positions: Sequence[int]) -> pd.DataFrame:
        return self._read(positions, dtype=str, na_filter=False) if positions else pd.DataFrame()

    def are_regular(self, count: int) -> bool:
        """Whether each of the lines is one whole row of data. pandas fills a short row in silence."""
        if len(self.frame) != count or not count or b"```" in self.content[-9:]:
            return False
        given = (~np.isnan(self.numbers)).sum(axis=1) + sum(t.matches(_FILLED)[t.codes] for t in self.texts.values())
        if given.min() < min(2, self.width) or any(t.name in t.cells for t in self.texts.values()):
            return False
        if self.frame[self.width - 1].notna().all():
            return True
        bare = re.sub(rb'"[^"\n]*"', b"", self.content) if b'"' in self.content else self.content
        return np.count_nonzero(np.frombuffer(bare, np.uint8) == ord(self.table.separator)) == count * (self.width - 1)

    def _read(self, positions: Sequence[int] | None, **settings: Any) -> pd.DataFrame:
        content = self.content
        settings |= {"sep": self.table.separator, "lineterminator": "\n", "skipinitialspace": True}
        settings |= {"names": range(self.width), "usecols": positions, "index_col": False, "skip_blank_lines": False}
        if positions is not None:  # pandas wants a line that has them all
            content = self.table.separator.join(map(str, range(self.width))).encode() + b"\n" + content
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            warnings.simplefilter("error", pd.errors.ParserWarning)
            frame = pd.read_csv(
                io.BytesIO(content), header=None if positions is None else 0, keep_default_na=False, **settings
            )
        return frame.replace("\r", "\n", regex=True) if b"\r" in self.content else frame  # as a workbook's cells break


_FILLED = re.compile(".")


def _kept(content: bytes, spans: Indices, is_kept: Mask) -> bytes:
    return b"".join(itertools.compress(io.BytesIO(content), np.repeat(is_kept, spans).tolist()))
