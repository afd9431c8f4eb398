"""Telling rows of data from what people put among and below them: notes, repeated headers and totals."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mercer.compute.arrays import Floats, Indices, Mask
from mercer.io.data.cells import is_word
from mercer.io.data.columns import TextColumn
from mercer.io.data.errors import DataError, counted, place, warn
from mercer.io.data.header import Header
from mercer.io.data.records import Record

NOTE = re.compile(r"([#*†©]|copyright).* |(sources?|notes?|quelle|fuente)\b.{0,3}:", re.IGNORECASE)
_SUM = r"(?:grand |sub-? ?|sous-)?total[se]?|totaal|suma?|(?:zwischen)?summe|(?:ins)?gesamt\w*|итого|всего|合计|合計"
_LABEL = re.compile(rf"((?:\S{{1,20}}+ ){{0,3}}(?:{_SUM})\b.{{0,40}}|all|overall|mean|average)$", re.IGNORECASE)
_SURE_LABEL = re.compile(r"(grand |sub-? ?|sous-)totals?:?$|zwischensumme$", re.IGNORECASE)
_LONGEST_LABEL = 60
_FEW_ROWS = 5  # the sum of fewer rows may equal the next by chance


def data_records(records: Sequence[Record], header: Header, file: str, every_row: bool, is_last: bool) -> Mask:
    """Which records are rows of data. One that is neither data nor anything else that is known is refused."""
    width, end = len(header.names), len(records)
    needed = max((k + 1 for k, name in enumerate(header.cells) if name), default=width)
    while is_last and end and (not any(records[end - 1].cells) or _is_note(records, end - 1, header, every_row)):
        end -= 1
    is_data, skipped = np.zeros(len(records), bool), dict[str, list[int]]()
    for k, (line, _, cells) in enumerate(records):
        if not any(cells):
            is_data[k] = (every_row or width == 1) if cells else (every_row and width == 1 and k < end)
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


def _is_note(records: Sequence[Record], at: int, header: Header, every_row: bool) -> bool:
    """Whether a record at the table's foot is prose. A prediction is owed to any that could be a row."""
    cells, width = records[at].cells, len(header.names)
    column, text = next((k, cell) for k, cell in enumerate(cells) if cell)
    is_alone, are_words = not any(cells[column + 1 :]), all(map(is_word, filter(None, cells)))
    is_apart = any(not any(record.cells) for record in records[max(0, at - 9) : at])
    is_marked, words = width > 1 and bool(NOTE.match(text)), len(text.split()) if width > 1 and are_words else 0
    if len(cells) == width and not any(is_word(cells[k]) for k in header.numeric):  # it could be a row
        is_likely = is_marked or (words + is_apart > 2 and width > 2)
        return is_alone and (is_marked and (is_apart or ":" in text) if every_row else is_likely)
    return is_marked or (words > 0 if is_apart else words > 1 and is_alone)


def abridged(name: str, cells: pd.Series, may_label: bool) -> TextColumn:
    """A column of many different words, in which all but those that may not belong to data count as one."""
    is_kept = np.array(cells.isna() | (cells == name))
    is_kept[-_FEW_ROWS:] = True
    if may_label and (is_short := (cells.str.len() < _LONGEST_LABEL).to_numpy()).any():
        is_kept[is_short] |= cells[is_short].str.contains("(?i)tot|sum|gesamt|итого|всего|合").to_numpy()
    kept, codes = TextColumn.of(name, cells[is_kept]), np.zeros(len(cells), np.intp)
    codes[is_kept] = kept.codes + 1
    return TextColumn(name, codes, ["word", *kept.cells])


def totals(texts: Sequence[TextColumn], numbers: Floats, is_last: bool) -> Mask:
    """Which rows sum others. A label alone is not enough, since Total is also a company."""
    found, more = np.zeros(len(numbers), bool), [column.rough for column in texts if column.is_number.any()]
    values = np.column_stack([numbers, *more]) if more else numbers
    for column in texts:
        is_label = column.matches(_LABEL)
        if (rows := np.flatnonzero(is_label[column.codes])).size:
            is_bare = re.fullmatch(rf"(?i)({_SUM}):?", column.cells[column.codes[rows[0]]])
            is_foot = is_last and rows[0] == len(values) - 1 > 0 and np.isfinite(values[-1]).any()
            is_among_numbers = not (column.is_word & ~is_label).any() and column.is_number.any()
            is_total = (is_bare and (is_foot or is_among_numbers)) or _add_up(values, rows, found).mean() > 0.5
            found |= (is_label if is_total else column.matches(_SURE_LABEL))[column.codes]
    if is_last and len(values) > _FEW_ROWS:  # the last row needs no known label, if its sums are exact
        is_large = values[-1] > np.nansum(abs(values[-_FEW_ROWS - 1 : -1]), axis=0) + abs(np.nan_to_num(values[-2]))
        terms = np.nan_to_num(values[:-1, is_large][~found[:-1]])
        agrees = np.isclose(values[-1, is_large], terms.sum(axis=0), 1e-4) & ((terms != 0).sum(axis=0) >= _FEW_ROWS)
        found[-1] |= 2 * agrees.sum() > is_large.sum()
    return found


def _add_up(values: Floats, rows: Indices, known: Mask) -> Mask:
    """Whether each of the rows sums those above it, those below it or all. One at the foot may hold the means."""
    terms = np.nan_to_num(values) * ~known[:, None]
    terms[rows] = 0
    sums, counts = (np.vstack([0 * terms[0], part.cumsum(axis=0)]) for part in (terms, terms != 0))
    edges, is_close = np.r_[0, rows, len(values)], np.zeros(values[rows].shape, bool)
    for start, stop in ((edges[:-2], rows), (rows, edges[2:]), (edges[:1], edges[-1:])):
        is_close |= np.isclose(values[rows], sums[stop] - sums[start], 2e-3) & (counts[stop] - counts[start] > 1)
    others = np.ma.masked_invalid(np.delete(values, np.r_[rows, np.flatnonzero(known)], axis=0))
    is_mean = (abs(values[rows] - others.mean(axis=0)) < others.std(axis=0) / 100).filled(False)
    is_close |= is_mean & (rows[:, None] >= max(len(values) - _FEW_ROWS, _FEW_ROWS))
    return 3 * is_close.sum(axis=1) >= (np.nan_to_num(values[rows]) != 0).sum(axis=1).clip(1)
