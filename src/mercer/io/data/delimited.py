"""Delimited text as data frames. pandas splits the cells and reads the plain numbers."""

import functools
import io
import itertools
import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mercer.compute.arrays import Floats, Indices, Mask
from mercer.errors import DataError, place, warn
from mercer.io.data.records import (
    NOTE,
    Header,
    as_csv,
    data_records,
    find_header,
    find_separator,
    say_skipped,
    split_records,
)
from mercer.io.data.source import ByteSource, Lines
from mercer.io.data.table import Chunk, Expectation, ReadOptions, Request, Totals, abridged, without_labels
from mercer.tables.cells import MISSING
from mercer.tables.columns import TextColumn, refuse_infinities, shown_mark, tidy_all

_LONG = 1000  # in more rows, names, times and sentences are too many to judge one by one

_SAMPLE_LINES = 120  # the later half must lie below any titles
_POINT = re.compile(rb"\d\.(\d\d?|\d{4,})(?![\d.])|\b0\.\d")  # one that cannot mark thousands
_CHUNK_BYTES, _CHUNK_ROWS = 1 << 23, 1 << 16  # these keep a parsed chunk within some tens of megabytes


class Parsed:
    """Records as pandas reads them. Columns go by position, and each is either plain numbers or text.

    If pandas refuses records that have not been `checked`, the frame is empty.
    """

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
        more = {k: column.guessed_numbers(decimal) for k, column in self.texts.items() if column.is_number.any()}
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


class DelimitedTable:
    """A table in delimited text. A regular block goes straight to pandas; any other is first split into records."""

    index: Sequence[str] = ()
    dialect: dict[str, Any]

    def __init__(
        self, blocks: Iterator[Lines], source: ByteSource, options: ReadOptions, expected: Expectation
    ) -> None:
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
        self._separator = separator = separator or find_separator(sample.content.decode(), may_be_spaces, usual)
        split = functools.partial(split_records, as_csv(sample, separator, self.file), separator, self.file)
        records = list(split(is_last=False)) or list(split(is_last=True))
        self._header = header = find_header(records, self.file, options, expected)
        blocks = itertools.chain([head.between(header.first_line)], blocks)
        self._blocks = (as_csv(block, separator, self.file, len(header.names)) for block in blocks)
        self._positions = {name: k for k, name in enumerate(header.names)}
        self.names = [name for k, name in enumerate(header.names) if k not in header.spacers]
        self.dialect = {"separator": separator, "header": header.rows, "decimal": options.decimal}
        self._totals = Totals(len(header.names))
        # A file with the same separator was saved as the model's was, and so was one that may have decimal commas.
        is_alike = usual == separator or (separator != "," and expected.dialect.get("decimal") == ",")
        self._usual = expected.dialect if is_alike else {}

    def chunks(self, request: Request, whole: bool = False) -> Iterator[Chunk]:
        waiting, size, is_empty = list[Lines](), 0, True
        for block in itertools.chain(self._blocks, [None]):
            if block is not None:
                waiting.append(block)
                size += len(block.content)
                if whole or len(waiting) < 3 or (size < _CHUNK_BYTES and block.first < waiting[0].first + _CHUNK_ROWS):
                    continue
            # Two blocks are held back, so that the last chunk has all that stands below the table.
            cut = len(waiting) if block is None else -2
            text = Lines(waiting[0].first, b"".join(part.content for part in waiting[:cut]))
            parsed, lines, rest = self._rows(text, request, is_last=block is None)
            waiting, size, is_empty = [rest, *waiting[cut:]], 0, is_empty and not len(lines)
            self.dialect["encoding"] = None if "utf" in (self._source.encoding or "utf") else self._source.encoding
            if len(lines):
                yield self._chunk(parsed, lines, request)
        if is_empty:
            raise DataError(f"{self.file} has a header but no rows of data.")

    def _rows(self, text: Lines, request: Request, is_last: bool) -> tuple[Parsed, Indices, Lines]:
        """The rows of data, the line of each, and the start of any record that runs on past the text."""
        as_text = [self._positions[name] for name in request.text]

        def parse(content: bytes, checked: bool = True) -> Parsed:
            return Parsed(content, checked, self._separator, self._header, self._options.missing, as_text)

        if is_last and text.content.endswith(b"\n\n"):
            text = Lines(text.first, text.content.rstrip(b"\n") + b"\n")
        parsed, count, every_row = parse(text.content, checked=False), text.count, self._expected.every_row
        lines, spans, rest = text.first + np.arange(count), np.ones(count, np.intp), Lines(text.first + count, b"")
        if not parsed.is_regular(count):
            records = list(split_records(text, self._separator, self.file, is_last))
            is_data = data_records(records, self._header, self.file, every_row, is_last)
            lines, spans = np.array([record[:2] for record in records], np.intp).reshape(-1, 2).T
            if not (is_data.all() and len(parsed.frame) == len(records) and spans.sum() == count):
                parsed, rest = parse(_kept(text.content, spans, is_data)), text.between(text.first + spans.sum())
                lines, spans = lines[is_data], spans[is_data]
        if parsed.floats and self._may_be_grouped(parsed, request):
            as_text += parsed.floats
            parsed = parse(parsed.content)
        if every_row:
            return parsed, lines, rest
        values, positions = parsed.values(self._decimal(parsed, request))
        if (is_total := self._totals.find(values, positions, parsed.texts, is_last)).any():
            which = "this" if is_total[:-1].any() else "the last"
            say_skipped(self.file, lines[is_total].tolist(), f"{which} row holds totals, so it")
            parsed, lines = parse(_kept(parsed.content, spans, ~is_total)), lines[~is_total]
        return parsed, lines, rest

    def _chunk(self, parsed: Parsed, lines: Indices, request: Request) -> Chunk:
        def locate(row: int, name: str) -> str:
            return place(self.file, lines[row], name)

        def written(name: str) -> pd.Series:
            return parsed.written([self._positions[name]]).iloc[:, 0]

        names, frame, missing = self._header.names, parsed.frame, self._options.missing
        for k in self._header.spacers:
            if (is_filled := frame[k].notna()).any():
                warn(f"A column with no name is skipped. It is empty until {locate(is_filled.argmax(), names[k])}.")
        wanted = [self._positions[name] for name in request.columns]
        is_used = np.isin(parsed.plain, wanted)
        if np.isinf(parsed.numbers).any():
            refuse_infinities(parsed.numbers[:, is_used], [names[k] for k in parsed.plain[is_used]], locate)
        texts = {k: parsed.texts[k] for k in wanted if k in parsed.texts}
        for k in parsed.varied.intersection(wanted):
            frame[k] = tidy_all(frame[k], missing)
            texts[k] = parsed.text(k) if names[k] in request.numbers else texts[k]
        decimal, by_comma = self._decimal(parsed, request), self._usual.get("comma_columns", ())
        for k, column in texts.items():
            if request.wants_numbers(column, locate):
                cure = "" if names[k] in request.numbers else " If it holds categories, give --categorical."
                column = without_labels(column) if self._expected.every_row else column
                mark = self._options.decimal or ("," if names[k] in by_comma else decimal)
                frame[k] = column.numbers(mark, locate, cure)
                if decimal != "," and column.shows(","):
                    self.dialect.setdefault("comma_columns", []).append(names[k])
            elif k not in parsed.varied:
                truth = None if names[k] in request.text else column.truth_values()
                frame[k] = column.text() if truth is None else truth
        frame = frame if wanted == list(range(len(names))) else frame.take(wanted, axis="columns")
        frame.columns = request.columns
        return Chunk(frame, written, locate, missing, parsed.content)

    def _may_be_grouped(self, parsed: Parsed, request: Request) -> bool:
        """Whether a 1.234 that pandas has read may mean thousands, so that its column must be judged as text."""
        known = self.dialect["decimal"] or self._usual.get("decimal")
        has_commas = any("," in cell for column in _numeric(parsed, request) for cell in column.cells)
        is_unshown = not known and self._separator != "," and not _POINT.search(parsed.content)
        return known == "," or "comma_columns" in self._usual or has_commas or is_unshown

    def _decimal(self, parsed: Parsed, request: Request) -> str | None:
        """The file's decimal mark, as far as the user, its numbers so far or the model tell."""
        shown = shown_mark(_numeric(parsed, request))
        # Between commas, a quoted 1,3 is as likely to be a list, so it says nothing of other columns.
        if self._options.decimal is None and shown and (shown == "." or self._separator != ","):
            self.dialect["decimal"] = shown
        return self.dialect["decimal"] or self._usual.get("decimal")


def _numeric(parsed: Parsed, request: Request) -> list[TextColumn]:
    """The requested columns of text that hold mostly numbers."""
    wanted = set(request.columns) - set(request.text)
    return [c for c in parsed.texts.values() if c.name in wanted and c.rows(c.is_number) > c.rows(c.is_word)]


def _kept(content: bytes, spans: Indices, is_kept: Mask) -> bytes:
    return b"".join(itertools.compress(io.BytesIO(content), np.repeat(is_kept, spans).tolist()))
