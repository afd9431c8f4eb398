"""Delimited text as records that know their line, so that every error can name it."""

import csv
import itertools
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mercer.io.data.errors import DataError, place
from mercer.io.data.source import Lines
from mercer.io.data.table import MAX_COLUMNS

_SEPARATORS = "\t;|,"  # a tie goes to the earlier: a comma is the likeliest to be part of a cell
_NO_ROW = re.compile(r"\s*|```\w*")  # a code fence comes along when a table is copied from a page
_SNIFFED_LINES = 200  # well past any title block
_SNIFFED_CHARACTERS = 1 << 24  # more than a row of the widest table, and few enough to split by each separator in turn
_MAX_QUOTED_CHARACTERS = 1 << 24  # a long book in one cell; past it, a quote was surely left open


class Record(NamedTuple):
    line: int  # where it starts
    text: str  # in CSV syntax, without the final line feed
    width: int  # its number of cells


def numbered_lines(blocks: Iterable[Lines]) -> Iterator[tuple[int, str]]:
    for block in blocks:
        # Fixed-width exports pad with NULs, and DOS programs end with a Ctrl-Z.
        yield from enumerate(block.content.translate(None, b"\0\x1a").decode().split("\n")[:-1], block.first)


def sniff_separator(
    lines: Iterator[tuple[int, str]], first_line: int, spaces: bool
) -> tuple[str, Iterator[tuple[int, str]]]:
    """The separator that splits the most records into equally many cells, and the lines again."""
    head, size = [], 0
    for line, text in lines:
        if line == 1 and (declared := text.strip('"')[:5]).lower().startswith("sep=") and declared.isascii():
            return declared[4:] or ",", lines
        if line >= first_line:
            head.append((line, text))
            size += len(text)
        if len(head) >= _SNIFFED_LINES or size >= _SNIFFED_CHARACTERS:
            break
    sample = [(line, text[:_SNIFFED_CHARACTERS]) for line, text in head]
    shares = {separator: _regular_share(sample, separator) for separator in _SEPARATORS}
    best = max(shares, key=shares.__getitem__)
    if spaces and shares[best] <= 0.5 < _regular_share(sample, " "):
        best = " "
    elif not shares[best]:
        best = _unused_separator(sample)
    return best, itertools.chain(head, lines)


def _regular_share(sample: list[tuple[int, str]], separator: str) -> float:
    widths: Counter[int] = Counter()
    try:
        for record in split_records(iter(sample), separator, ""):
            widths[record.width] += 1
    except DataError:  # the sample may end inside a quoted cell
        pass
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    return widths[width] / widths.total() if width > 1 else 0


def _unused_separator(sample: list[tuple[int, str]]) -> str:
    """For a table of one column."""
    return min(_SEPARATORS, key=lambda separator: sum(separator in text for _, text in sample))


def split_records(lines: Iterator[tuple[int, str]], separator: str, file: str) -> Iterator[Record]:
    """Join the lines of quoted cells, count each record's cells, and skip blank lines."""
    if separator == "\t":
        yield from _tabbed_records(lines)
        return
    for line, text in lines:
        if separator == " ":
            text = text.strip() if '"' in text else " ".join(text.split(maxsplit=MAX_COLUMNS))
        if '"' in text:
            yield _quoted_record(line, text, lines, separator, file)
        elif separator in text or not _NO_ROW.fullmatch(text):
            yield Record(line, text, text.count(separator) + 1)


def _tabbed_records(lines: Iterator[tuple[int, str]]) -> Iterator[Record]:
    """Many programs write tabs with no quoting, so here a quote that would swallow rows is only a character."""
    returned: deque[tuple[int, str]] = deque()

    def following(taken: list[tuple[int, str]] | None = None) -> Iterator[tuple[int, str]]:
        while pair := returned.popleft() if returned else next(lines, None):
            if taken is not None:
                taken.append(pair)
            yield pair

    width = 0
    for line, text in following():
        if '"' in text:
            taken: list[tuple[int, str]] = []
            try:
                record = _quoted_record(line, text, following(taken), "\t", "")
                spanned = [text, *(more for _, more in taken)]
                is_stray = bool(taken) and width > 1 and all(part.count("\t") + 1 == width for part in spanned)
            except DataError:
                is_stray = True
            if is_stray:
                returned.extendleft(reversed(taken))
                record = record_of(line, text.split("\t"), "\t")
        elif "\t" in text or not _NO_ROW.fullmatch(text):
            record = Record(line, text, text.count("\t") + 1)
        else:
            continue
        width = record.width
        yield record


def _quoted_record(line: int, text: str, lines: Iterator[tuple[int, str]], separator: str, file: str) -> Record:
    parts = [text]
    if len(text) > _SNIFFED_CHARACTERS:  # its start may show that it is too wide to be worth splitting
        width = len(_split(iter([text[:_SNIFFED_CHARACTERS]]), separator))
        if width > MAX_COLUMNS:
            return Record(line, text, width)

    def continued() -> Iterator[str]:
        yield text
        size = 0
        for _, more in lines:
            if (size := size + len(more) + 1) > _MAX_QUOTED_CHARACTERS:
                break
            parts.append(more)
            yield more
        raise DataError(f'{place(file, line)}: a quote (") opens a cell and never closes. Close or remove it.')

    width = len(_split(continued(), separator))
    if len(parts) > 1:
        # Two stray quotes would swallow the rows between them. A cell that spans lines ends properly.
        try:
            _split(iter(parts), separator, strict=True)
        except csv.Error:
            raise DataError(
                f'{place(file, line)}: a quote (") opens a cell that runs on to line {line + len(parts) - 1} '
                "and ends in mid-cell. Close or remove it."
            ) from None
    return Record(line, "\n".join(parts), width)


def cells(record: Record, separator: str) -> list[str]:
    """The record's cells, stripped."""
    return [cell.strip() for cell in _split(iter([record.text]), separator)]


def record_of(line: int, values: list[str], separator: str = ",") -> Record:
    """A record that holds the values."""
    return Record(line, separator.join('"' + v.replace('"', '""') + '"' if v else "" for v in values), len(values))


def _split(lines: Iterator[str], separator: str, strict: bool = False) -> list[str]:
    # The csv module's limit on a cell is global, and by default less than a long article.
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
    return next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), [])
