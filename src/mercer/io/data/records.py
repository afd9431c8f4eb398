"""Delimited text as records that know their lines, so that every error can name one."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from mercer.io.data.cells import is_number, is_word
from mercer.io.data.errors import DataError, place
from mercer.io.data.source import Lines
from mercer.io.data.table import MAX_COLUMNS, too_wide

ONE_COLUMN = "\x1f"  # the separator of a table that needs none

_QUOTED = re.compile(r'"(?<![^\s,;|]")[^"]*+(?:""[^"]*+)*+"|"(?<![^\t\n,;|]")[^"]*+(?:""[^"]*+)*+\Z')  # or one cut off
_SNIFFED_LINES, _SNIFFED_CHARACTERS = 24, 200  # CleverCSV's time grows faster than a line's length
_MAX_QUOTED_CHARACTERS = 1 << 24  # a long book in one cell; past it, a quote was surely left open


class TextRecord(NamedTuple):
    line: int
    span: int  # its number of lines
    cells: list[str]  # stripped; none for a blank line


def find_separator(text: str, may_be_spaces: bool, usual: str | None) -> str:
    """CleverCSV chooses among the marks that most of a table's first lines hold."""
    lines = [line for line in _QUOTED.sub("q", text.replace("\0", "")).split("\n") if line.strip()]
    marks = [m for m in dict.fromkeys(",;\t|" + (usual or "").strip()) if 2 * sum(m in s for s in lines) >= len(lines)]
    if not lines or (marks == [","] and "," not in lines[0] and all(map(is_number, map(str.strip, lines[1:])))):
        return ONE_COLUMN
    has_decimal_commas = marks == [","] and "," not in lines[0] and not re.search(r"\D,|,\D", "\n".join(lines))
    if may_be_spaces and (marks in ([], ["\t"]) or has_decimal_commas) and _is_spaced(lines, "\t" in marks):
        return " "
    if len(marks) < 2:
        return marks[0] if marks else ONE_COLUMN
    from clevercsv import Detector

    sample = [line[:_SNIFFED_CHARACTERS] for line in lines[:2] + lines[2:][-_SNIFFED_LINES:]]
    dialect = Detector().detect("\n".join(sample), delimiters=marks)
    return dialect.delimiter if dialect and dialect.delimiter else marks[1]  # a comma is the likeliest to be in a cell


def _is_spaced(lines: list[str], has_tabs: bool) -> bool:
    """Whether runs of blanks split the lines more evenly than tabs do, or as evenly and between numbers."""
    width, regular = Counter(len(line.split(None, MAX_COLUMNS)) for line in lines).most_common(1)[0]
    rival = max(Counter(line.count("\t") for line in lines).values()) if has_tabs else len(lines) / 2
    cells = [cell.split(None, 9)[:9] for cell in lines[0].split("\t", 9)]
    return width > 1 and regular + any(len(words) > 1 and not any(map(is_word, words)) for words in cells) > rival


def as_csv(block: Lines, separator: str, file: str, width: int = 0) -> Lines:
    """The lines in the syntax of CSV, without padding, runs of spaces or stray quotes."""
    content = block.content
    if b"\0" in content or b"\x1a" in content:  # fixed-width exports pad with NULs, and DOS ends with a Ctrl-Z
        content = content.translate(None, b"\0\x1a")
    if len(content) > MAX_COLUMNS and separator != ONE_COLUMN:
        start = _QUOTED.sub("q", content[:_MAX_QUOTED_CHARACTERS].decode(errors="ignore"))
        for line, text in enumerate(start.split("\n"), block.first):
            if len(text) > MAX_COLUMNS and len(text.split(separator.strip(" ") or None, MAX_COLUMNS)) > MAX_COLUMNS:
                raise too_wide(place(file, line))
    if separator == " ":
        lines = content.replace(b"\t", b" ").split(b"\n")
        content = b"\n".join(line.strip() if b'"' in line else b" ".join(line.split()) for line in lines)
    elif separator == "\t" and b'"' in content:
        # Many programs write tabs with no quoting. A lone quote in a complete row, above another, is a character.
        lines = content.split(b"\n")
        odd = [k for k, line in enumerate(lines) if line.count(b'"') % 2]
        tabs = max(width - 1, *(line.count(b"\t") for line in lines))
        if tabs and all(line.count(b"\t") == tabs for k in odd for line in lines[k : k + 2] if line):
            for k in odd:
                lines[k] = b'"' + lines[k].replace(b'"', b'""').replace(b"\t", b'"\t"') + b'"'
            content = b"\n".join(lines)
    return Lines(block.first, content)


def split_records(block: Lines, separator: str, file: str, is_last: bool) -> Iterator[TextRecord]:
    """The block's records. Unless it `is_last`, a final record that runs on past its end is left out."""
    # The csv module's limit on a cell is global, and by default less than a long article.
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
    lines, start = [line + "\n" for line in block.content.decode().split("\n")], 0
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    while start < len(lines) - 1:
        cells, span, where = next(reader), reader.line_num - start, block.first + start
        if reader.line_num == len(lines):  # only an open quote takes in the empty line that follows the block
            if is_last or sum(map(len, lines[start:])) > _MAX_QUOTED_CHARACTERS:
                raise DataError(f'{place(file, where)}: a quote (") opens a cell and never closes. Close or remove it.')
            return
        try:  # two stray quotes would swallow the rows between them, but a cell that spans lines ends properly
            if span > 1:
                next(csv.reader(lines[start : start + span], reader.dialect, strict=True))
        except csv.Error:
            raise DataError(
                f'{place(file, where)}: a quote (") opens a cell that runs on to line {where + span - 1} '
                "and ends in mid-cell. Close or remove it."
            ) from None
        # A code fence comes along when a table is copied from a page.
        is_blank = len(cells) < 2 and re.fullmatch(r"\s*|```\w*\s*", lines[start])
        yield TextRecord(where, span, [] if is_blank else list(map(str.strip, cells)))
        start += span
