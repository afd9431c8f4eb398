"""Finding the rows that sum up others. A label alone is not enough, since `Total` is also the name of a company."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from mercer.compute.arrays import Floats, Indices, Mask
from mercer.io.data.table import TextColumn

_SUM = r"(grand |sub-? ?|sous-)?total[se]?|totaal|suma?|(zwischen)?summe|(ins)?gesamt\w*|ergebnis|итого|всего|合计|合計"
_LABEL = re.compile(rf"((\S{{1,20}}+ ){{0,3}}({_SUM})\b.{{0,40}}|all|overall|mean|average)$", re.IGNORECASE)
_STATISTIC = re.compile(
    r"(mean|average|median|s[de]|st(an)?d.*|variance|min(imum)?|max(imum)?|count|n)$", re.IGNORECASE
)
_LONGEST_LABEL = 60
_FEW_ROWS = 5  # the sum of fewer rows may equal the next by chance
_FOOT = 8  # rows


class Totals:
    """Finds the totals in each chunk of a table, and carries its sums on to the next."""

    def __init__(self, width: int) -> None:
        self._all, self._since_total = np.zeros(width), np.zeros(width)

    def find(self, values: Floats, positions: Indices, texts: Mapping[int, TextColumn], is_last: bool) -> Mask:
        """Which rows are totals. `values` holds the numbers of the columns at `positions`."""
        count, found = len(values), np.zeros(len(values), bool)
        for position, column in texts.items():
            is_label = column.matches(_LABEL)
            if (rows := np.flatnonzero(is_label[column.codes])).size:
                is_bare = re.fullmatch(rf"(?i)({_SUM}):?", column.cells[column.codes[rows[0]]])
                is_foot = is_last and rows[0] == count - 1 > 0 and np.isfinite(values[-1, positions > position]).any()
                is_among_numbers = not (column.is_word & ~is_label).any() and column.is_number.any()
                add_up = self._add_up(values, positions, rows, found)
                found[rows] |= bool(is_bare and (is_foot or is_among_numbers)) or add_up.mean() > 0.5
        if not is_last:
            after = np.flatnonzero(found).max(initial=-1) + 1
            self._all[positions] += np.nansum(values[~found], axis=0)
            self._since_total[positions] = self._since_total[positions] * (not after) + np.nansum(
                values[after:], axis=0
            )
        elif count > _FEW_ROWS:
            found[-1] |= self._ends_in_sums(values, positions, found)
            for column in texts.values():  # a deviation or a count may follow a total or a mean
                found[-_FOOT:] |= (
                    np.maximum.accumulate(found[-_FOOT:]) & column.matches(_STATISTIC)[column.codes[-_FOOT:]]
                )
        return found

    def _add_up(self, values: Floats, positions: Indices, rows: Indices, known: Mask) -> Mask:
        """Whether each of the rows sums those above it, those below it or all. One at the foot may hold the means."""
        terms = np.nan_to_num(values) * ~known[:, None]
        terms[rows] = 0
        sums, counts = (np.vstack([0 * terms[0], part.cumsum(axis=0)]) for part in (terms, terms != 0))
        edges, is_close = np.r_[0, rows, len(values)], np.zeros(values[rows].shape, bool)
        above, below = (edges[:-2], rows, self._since_total), (rows, edges[2:], 0 * self._all)
        for start, stop, earlier in (above, below, (edges[:1], edges[-1:], self._all)):
            carried = earlier[positions] * (start == 0)[:, None]
            has_terms = (counts[stop] - counts[start] > 1) | (carried != 0)
            is_close |= np.isclose(values[rows], carried + sums[stop] - sums[start], 2e-3) & has_terms
        others = np.ma.masked_invalid(values[: rows[0]][~known[: rows[0]]])
        if len(others) > _FEW_ROWS and rows[0] >= len(values) - _FOOT:
            is_close |= (abs(values[rows] - others.mean(axis=0)) < others.std(axis=0) / 100).filled(False)
        return 3 * is_close.sum(axis=1) >= (np.nan_to_num(values[rows]) != 0).sum(axis=1).clip(1)

    def _ends_in_sums(self, values: Floats, positions: Indices, known: Mask) -> bool:
        """Whether the last row holds the exact sums of the others. It is then a total, whatever its label."""
        is_large = values[-1] > np.nansum(abs(values[-_FEW_ROWS - 1 : -1]), axis=0) + abs(np.nan_to_num(values[-2]))
        terms = np.nan_to_num(values[:-1, is_large][~known[:-1]])
        agrees = np.isclose(values[-1, is_large], self._all[positions[is_large]] + terms.sum(axis=0), 1e-4)
        is_spread = values[-1, is_large] > 1.1 * terms.max(axis=0, initial=0)  # one large term could be the whole sum
        return bool(2 * (agrees & is_spread & ((terms != 0).sum(axis=0) >= _FEW_ROWS)).sum() > is_large.sum())


def without_labels(column: TextColumn) -> TextColumn:
    """The column of numbers or dates, with the labels of totals made into missing cells."""
    return replace(column, cells=["" if _LABEL.match(cell) else cell for cell in column.cells], series=None)


def abridged(name: str, cells: pd.Series, may_label: bool) -> TextColumn:
    """A column of many different words, shortened for the search for totals.

    Only missing cells, repeated headings, the last rows and likely labels stay apart. All others become one word.
    """
    is_kept = np.array(cells.isna() | (cells == name))
    is_kept[-_FOOT:] = True
    if may_label and (is_short := (cells.str.len() < _LONGEST_LABEL).to_numpy()).any():
        is_kept[is_short] |= cells[is_short].str.contains("(?i)tot|sum|gesamt|ergebnis|итого|всего|合").to_numpy()
    kept, codes = TextColumn.of(name, cells[is_kept]), np.zeros(len(cells), np.intp)
    codes[is_kept] = kept.codes + 1
    return TextColumn(name, codes, ["word", *kept.cells])
