"""Delimited text as records, and the part that each plays: a title, the header, units, a row of data or a note.

A record knows its line, so that every error can name one.
"""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mercer.compute.arrays import Mask
from mercer.errors import DataError, counted, place, quoted, warn
from mercer.io.data.source import Lines
from mercer.io.data.table import MAX_COLUMNS, Expectation, ReadOptions, too_wide
from mercer.tables.cells import is_missing, is_number, is_word, loose, number, tidy

ONE_COLUMN = "\x1f"  # the separator of a table that needs none

_QUOTED = re.compile(r'"(?<![^\s,;|]")[^"]*+(?:""[^"]*+)*+"|"(?<![^\t\n,;|]")[^"]*+(?:""[^"]*+)*+\Z')  # or one cut off
_SNIFFED_LINES, _SNIFFED_CHARACTERS = 24, 200  # CleverCSV's time grows faster than a line's length
_MAX_QUOTED_CHARACTERS = 1 << 24  # a long book in one cell; past it, a quote was surely left open

_MAX_TITLE_ROWS = 30  # in a table with no numbers, nothing else shows where the data starts
_PROBED = 40  # columns at either side that are examined; those between would add nothing
_VARIED = 45  # distinct cells, among the 60 sampled, from which a column holds names and not categories
_NO_NAME = re.compile(r"$|[(\[]|units?$", re.IGNORECASE)
_YEAR = re.compile(r"(1[89]|2[01])\d\d")

NOTE = re.compile(r"([#*†©]|copyright).* |(sources?|notes?|quelle|fuente)\b.{0,3}:", re.IGNORECASE)


class TextRecord(NamedTuple):
    line: int
    span: int  # its number of lines
    cells: list[str]  # stripped; none for a blank line


def find_separator(text: str, may_be_spaces: bool, usual: str | None) -> str:
    """The separator of a table. If most of its first lines hold several candidates, CleverCSV chooses."""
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


@dataclass(frozen=True)
class Header:
    names: list[str]
    rows: int  # of names and of units
    cells: list[str]  # as written; none if the table has no header
    first_line: int  # of the data
    numeric: Collection[int]  # of the columns that were probed
    varied: Collection[int]  # those of them that hold different words in nearly every row
    spacers: Collection[int] = ()  # with no name and no cells: a sheet's margins, or a separator at each line's end


def find_header(records: Sequence[TextRecord], file: str, options: ReadOptions, expected: Expectation) -> Header:
    """Read the header on the line that the options give, or else find it among the first records."""
    if not (sample := [record for record in records if any(record.cells)]):
        raise DataError(f"{file} is empty: it has no rows of data.")
    rows = [record.cells for record in sample]
    width = Counter(map(len, rows[len(rows) // 2 :])).most_common(1)[0][0]
    body = [cells for cells in rows[len(rows) // 2 :] if len(cells) == width]
    probed = [k for k in range(width) if min(k, width - 1 - k) < _PROBED]
    numeric = [k for k in probed if _mostly_numbers([cells[k] for cells in body[:20]])]
    varied = [k for k in probed if k not in numeric and len({cells[k] for cells in body}) > _VARIED]
    is_named: bool | None = bool(options.header)
    start = 0
    if options.header is None:
        start, is_named = _locate(rows, body, numeric, expected)
        line = sample[start].line
        if is_named is None:
            raise DataError(f"{place(file, line)} may hold names or data. Give --header {line}, or --header 0.")
        if start:
            warn(f"{file}: the table starts on line {line}; the lines above it were skipped.")
        if not is_named and expected.dialect.get("header") != 0:
            warn(f"{file} seems to have no header, so its columns are named 1, 2, ... If it has, give --header {line}.")
    elif is_named and sample[0].line != options.header:
        raise DataError(f"{place(file, options.header)} is blank, so it cannot be the --header.")
    last, cells, below = sample[start], rows[start], rows[start + 1 :]
    row_names = {row[0] for row in below if len(row) == width and (width > 2 or is_number(row[0]))}
    # R gives the row names no heading.
    if is_named and len(cells) == width - 1 and len(row_names) == len(below) and any(row[-1] for row in body):
        cells = ["", *cells]
    numeric = [k for k in numeric if k < len(cells)]
    if not is_named:
        first = next(record for record in records if len(record.cells) == len(cells)) if expected.every_row else last
        return Header([str(k + 1) for k in range(len(cells))], 0, [], first.line, numeric, varied)
    names = [tidy(cell) or f"column {k + 1}" for k, cell in enumerate(cells)]
    names[0] = names[0].lstrip("# ") or names[0]  # as numpy.savetxt writes a header
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"{place(file, last.line)}: two columns are named {quoted(repeated[0])}. Rename one.")
    is_strict = expected.every_row and (expected.dialect.get("header") or 0) < 2  # training had no such row
    for record in sample[start + 1 : -1]:
        row = record.cells
        is_rule = len(row) > 1 and all(re.fullmatch(r"[-–—=:]*", cell) for cell in row)
        if is_rule and (not expected.every_row or max(map(len, row)) > 2):  # single dashes may be missing cells
            warn(f"{place(file, record.line)}: a row of dashes under the header is skipped.")
        elif len(row) == width and _is_heading(row, body, numeric, options.missing, is_strict):
            warn(f"{place(file, record.line)}: a row of units or of more names is skipped.")
        else:
            break
        last = record
    spacers = {k for k, cell in enumerate(cells) if not (cell or any(any(row[k : k + 1]) for row in below))}
    return Header(names, sample.index(last) + 1 - start, cells, last.line + last.span, numeric, varied, spacers)


def _locate(
    rows: list[list[str]], body: list[list[str]], numeric: list[int], expected: Expectation
) -> tuple[int, bool | None]:
    """The table's first row, and whether it is a header; None if that is in doubt."""
    width, had_header = len(body[0]), expected.dialect.get("header")
    used = sum(map(any, zip(*body, strict=True)))

    def is_data(cells: list[str]) -> bool:
        given = [cells[k] for k in numeric if not is_missing(cells[k])] if len(cells) == width else []
        return bool(given) and all(map(is_number, given))

    first = next((k for k, cells in enumerate(rows) if is_data(cells)), min(len(rows), _MAX_TITLE_ROWS))
    filled = [sum(map(bool, cells)) for cells in rows[: first + 1]]
    wanted = {loose(name) for name in expected.names if had_header or not is_number(name)}
    if named := [k for k in range(len(filled)) if wanted and wanted <= set(map(loose, rows[k]))]:
        return max(named, key=filled.__getitem__), True
    if had_header == 0 and len(rows[0]) == width and not any(is_word(rows[0][k]) for k in numeric):
        return 0, False
    is_title = [len(cells) != width and (len(cells) == 1 or cells[0].startswith("#")) for cells in rows]
    if above := [k for k in range(first) if 2 * filled[k] >= used and not is_title[k]]:
        # A header may leave its first cell empty, over an index.
        start = max(above, key=lambda k: min(used, filled[k] + (not rows[k][0]) + (len(rows[k]) == width - 1)))
        has_words = any(is_word(cell) for k, cell in enumerate(rows[start]) if k in numeric)
        is_named = has_words or (had_header != 0 and _are_names(rows[start], rows[start + 1 :]))
        return (start if is_named else above[0]), is_named
    if first == len(rows) or not is_data(rows[first]):
        return 0, True
    return first, had_header != 0 and _is_numeric_header(rows[first], rows[first + 1 :], numeric)


def _mostly_numbers(column: list[str]) -> bool:
    given = Counter(cell for cell in column if not is_missing(cell))
    return 2 * sum(count for cell, count in given.items() if is_number(cell)) > given.total()


def _are_names(cells: list[str], below: list[list[str]]) -> bool | None:
    """Whether a row of words is a header, or None if in doubt. A row of data has categories that recur below it."""
    columns = zip(cells, *(row for row in below if len(row) == len(cells) and row != cells), strict=True)
    recur = [cell in column for cell, *column in columns if cell and 0 < 2 * len(set(column)) <= len(column)]
    share = sum(recur) / max(1, len(recur))  # one cell proves nothing: a column's name may be among its values
    return True if share < 1 / 3 else False if share >= 0.8 and len(recur) > 1 else None


def _is_heading(
    cells: list[str], body: list[list[str]], numeric: list[int], missing: Collection[str], is_strict: bool
) -> bool:
    """Whether a row has words of its own over the numbers. A row of `unknown` beside a name is data."""
    words = [cells[k] for k in numeric if not is_missing(cells[k]) and cells[k] not in missing]
    if not words or not all(is_word(word) and not re.search(r"\d\.\d|(^| )\d+$", word) for word in words):
        return False
    recurs = any(cell and row[k] == cell for row in body if row is not cells for k, cell in enumerate(cells[:_PROBED]))
    is_alone = not any(k not in numeric and not _NO_NAME.match(cell) for k, cell in enumerate(cells[:_PROBED]))
    return not recurs and ((len(set(words)) > 1 and not is_strict) or (is_alone and len(cells) > 1))


def _is_numeric_header(cells: list[str], below: list[list[str]], numeric: list[int]) -> bool:
    """Whether numbers name the columns: 0, 1, 2 as pandas writes them, or years, or wavelengths."""
    names = [cells[k] for k in numeric if cells[k] and k < _PROBED]
    if not names or not all(re.fullmatch(r"\d{1,9}(\.\d+)?", name) for name in names):
        return False
    steps = {round(float(b) - float(a), 6) for a, b in itertools.pairwise(names)}
    if all(map(_YEAR.fullmatch, names)) and len(set(names)) == len(names) and below:
        years = [bool(_YEAR.fullmatch(cell)) for row in below for k, cell in enumerate(row) if k in numeric]
        if len(names) == 1:
            return len(below) >= 20 and not any(years)
        return 2 * sum(years) < len(years) or (len(names) > 2 and steps == {1})
    # Wavelengths may rise in steps that are only nearly even, but they lie far above the data.
    if len(names) > 3 and len(steps) > 1 and max(steps) < 1.5 * min(steps) and below:
        values = [number(row[k], ".") or 0 for row in below for k in numeric[:_PROBED] if k < len(row)]
        return max(values, default=0) < float(names[0]) / 2
    if len(steps) != 1 or 0 in steps or (len(names) < 4 and names != ["0", "1", "2"][: len(names)]):
        return False
    # A row of data could count upwards by chance, but then it would resemble the rows below it.
    recurring = sum(any(row[k : k + 1] == [cell] for row in below) for k, cell in enumerate(cells[:_PROBED]))
    return len(names) >= 8 or 2 * recurring < len(cells)


def data_records(records: Sequence[TextRecord], header: Header, file: str, every_row: bool, is_last: bool) -> Mask:
    """Which records are rows of data. One that is neither data nor anything else that is known is refused."""
    width, end = len(header.names), len(records)
    needed = max((k + 1 for k, name in enumerate(header.cells) if name), default=width)
    while is_last and end and (not any(records[end - 1].cells) or _is_note(records, end - 1, header, every_row)):
        end -= 1
    has_notes = any(any(record.cells) for record in records[end:])
    is_data, skipped = np.zeros(len(records), bool), dict[str, list[int]]()
    for k, (line, _, cells) in enumerate(records):
        if not any(cells):
            is_row = (every_row or width == 1) if cells else (every_row and width == 1)
            is_data[k] = is_row and (k < end or (bool(cells) and not has_notes))
            if cells and k < end and not is_data[k]:
                skipped.setdefault("a row whose cells are all empty", []).append(line)
        elif k >= end or (len(cells) < needed and cells[0].startswith("#")):
            skipped.setdefault("a note", []).append(line)
        elif cells == header.cells and width > 1:
            skipped.setdefault("a repeated header", []).append(line)
        elif len(cells) < needed or any(cells[width:]):
            cure = "Put quotes around cells that hold the separator" if len(cells) > width else "Complete the row"
            raise DataError(
                f"{place(file, line)} has {counted(len(cells), 'cell')}, but the table has "
                f"{counted(width, 'column')}. {cure}, or check --separator and --header."
            )
        else:
            is_data[k] = True
    for what, lines in skipped.items():
        say_skipped(file, lines, what)
    return is_data


def say_skipped(file: str, lines: Sequence[int], what: str) -> None:
    warn(f"{place(file, lines[0])}: {what} is skipped" + f", with {len(lines) - 1:,} more" * (len(lines) > 1) + ".")


def _is_note(records: Sequence[TextRecord], at: int, header: Header, every_row: bool) -> bool:
    """Whether a record at the table's foot is prose. With `every_row`, one that could be data is more often kept."""
    cells, width = records[at].cells, len(header.names)
    column, text = next((k, cell) for k, cell in enumerate(cells) if cell)
    is_alone, are_words = not any(cells[column + 1 :]), all(map(is_word, filter(None, cells)))
    is_apart = any(not any(record.cells) for record in records[max(0, at - 9) : at])
    is_marked, words = width > 1 and bool(NOTE.match(text)), len(text.split()) if width > 1 and are_words else 0
    if len(cells) == width and not any(is_word(cells[k]) for k in header.numeric):  # it could be a row
        is_prose = words + is_apart > 2 and width > 2 and (is_apart or not every_row)
        return is_alone and (is_prose or (is_marked and (is_apart or text[0].isalpha())))
    return is_marked or (words > 0 if is_apart else words > 1 and is_alone)
