"""Telling rows of data from what people put among and below them: notes, empty rows and repeated headers."""

import re
from collections.abc import Sequence

import numpy as np

from mercer.compute.arrays import Mask
from mercer.io.data.cells import is_word
from mercer.io.data.errors import DataError, counted, place, warn
from mercer.io.data.header import Header
from mercer.io.data.records import TextRecord

NOTE = re.compile(r"([#*†©]|copyright).* |(sources?|notes?|quelle|fuente)\b.{0,3}:", re.IGNORECASE)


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
    """Whether a record at the table's foot is prose. A prediction is owed to any that could be a row."""
    cells, width = records[at].cells, len(header.names)
    column, text = next((k, cell) for k, cell in enumerate(cells) if cell)
    is_alone, are_words = not any(cells[column + 1 :]), all(map(is_word, filter(None, cells)))
    is_apart = any(not any(record.cells) for record in records[max(0, at - 9) : at])
    is_marked, words = width > 1 and bool(NOTE.match(text)), len(text.split()) if width > 1 and are_words else 0
    if len(cells) == width and not any(is_word(cells[k]) for k in header.numeric):  # it could be a row
        is_prose = words + is_apart > 2 and width > 2 and (is_apart or not every_row)
        return is_alone and (is_prose or (is_marked and (is_apart or text[0].isalpha())))
    return is_marked or (words > 0 if is_apart else words > 1 and is_alone)
