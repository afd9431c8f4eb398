"""Finding a table's column names below whatever titles and notes stand above them."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from mercer.io.data.cells import is_missing, is_number, tidy
from mercer.io.data.errors import DataError, place, quoted, warn
from mercer.io.data.names import loose

_MAX_TITLE_ROWS = 30  # in a table with no numbers, nothing else shows where the data starts

Row = tuple[int, list[str]]  # a line number and its cells


@dataclass(frozen=True)
class Header:
    names: list[str]
    first_line: int  # of the data
    needed: int  # cells past these have no name, and a row may leave them out
    unnamed: Collection[int] = ()

    def used_names(self, sample: Sequence[Row]) -> list[str]:
        """Without columns of no name and no cells: a sheet's margins, or what a separator at each line's end makes."""
        rows = [cells for line, cells in sample if line >= self.first_line]
        spacers = {k for k in self.unnamed if not any(k < len(cells) and cells[k] for cells in rows)}
        return [name for k, name in enumerate(self.names) if k not in spacers]


def find_header(sample: Sequence[Row], file: str, line: int | None, expected: Sequence[str]) -> Header:
    """Read the header on `line` (0 for none) or else find it, helped by names it is `expected` to hold."""
    if not sample:
        raise DataError(f"{file} is empty: it has no rows of data.")
    if line is None:
        start, named = _locate(sample, expected)
        if start:
            warn(f"{file}: the table starts on line {sample[start][0]}; the lines above it were skipped.")
        if not named:
            warn(
                f"{file} seems to have no header, so its columns are named 1, 2, ... "
                f"If line {sample[start][0]} does hold names, give --header {sample[start][0]}."
            )
    else:
        start, named = 0, line > 0
        if named and sample[0][0] != line:
            raise DataError(f"{place(file, line)} is blank, so it cannot be the --header.")
    line, cells = sample[start]
    if not named:
        return Header([str(k + 1) for k in range(len(cells))], line, len(cells))
    names = [tidy(cell) or f"column {k + 1}" for k, cell in enumerate(cells)]
    names[0] = names[0].lstrip("# ") or names[0]  # as numpy.savetxt writes a header
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"{place(file, line)}: two columns are named {quoted(repeated[0])}. Rename one.")
    for below, row in sample[start + 1 : start + 2]:
        if len(row) > 1 and any(row) and all(re.fullmatch(r"[-–—=]*", cell) for cell in row):
            warn(f"{place(file, below)}: a row of dashes under the header is skipped.")
            line = below
    unnamed = [k for k, cell in enumerate(cells) if not cell]
    return Header(names, line + 1, max(k + 1 for k, cell in enumerate(cells) if cell), unnamed)


def _locate(sample: Sequence[Row], expected: Sequence[str]) -> tuple[int, bool]:
    """The table's first row, and whether it is a header."""
    rows = [cells for _, cells in sample]
    body = rows[len(rows) // 2 :]
    width = Counter(map(len, body)).most_common(1)[0][0]
    body = [cells for cells in body if len(cells) == width]
    numeric = [k for k in range(width) if _mostly_numbers([cells[k] for cells in body])]
    used = sum(any(cells[k] for cells in body) for k in range(width))

    def is_data(cells: list[str]) -> bool:
        if len(cells) != width:
            return False
        given = [cells[k] for k in numeric if not is_missing(cells[k])]
        return bool(given) and all(map(is_number, given))

    first = next((k for k, cells in enumerate(rows) if is_data(cells)), min(len(rows), _MAX_TITLE_ROWS))
    wanted = {loose(name) for name in expected if not is_number(name)}
    above = [k for k in range(first) if 2 * _filled(rows[k]) >= used and not _is_note(rows[k], width)]
    named = [k for k in range(min(first + 1, len(rows))) if wanted and wanted <= set(map(loose, rows[k]))]
    if named:
        return max(named, key=lambda k: _filled(rows[k])), True
    if above:
        # A header may leave its first cell empty, over an index.
        return max(above, key=lambda k: min(used, _filled(rows[k]) + (not rows[k][0]))), True
    if first == len(rows) or not is_data(rows[first]):
        return 0, True
    return first, _is_numeric_header(rows[first], rows[first + 1 :], numeric)


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _is_note(cells: list[str], width: int) -> bool:
    return len(cells) != width and (len(cells) == 1 or cells[0].startswith("#"))


def _mostly_numbers(column: list[str]) -> bool:
    given = [cell for cell in column[:20] if not is_missing(cell)]
    return 2 * sum(map(is_number, given)) > len(given)


def _is_numeric_header(cells: list[str], below: list[list[str]], numeric: list[int]) -> bool:
    """Whether numbers name the columns: 0, 1, 2 as pandas writes them, or years, or wavelengths."""
    names = [cells[k] for k in numeric if cells[k]]
    if len(names) < 2 or not all(re.fullmatch(r"\d{1,9}(\.\d+)?", name) for name in names):
        return False
    steps = {round(float(b) - float(a), 6) for a, b in itertools.pairwise(names)}
    if len(steps) != 1 or 0 in steps or (len(names) < 4 and names != ["0", "1", "2"][: len(names)]):
        return False
    # A row of data could count upwards by chance, but then it would resemble the rows below it.
    recurring = sum(any(row[k : k + 1] == [cell] for row in below) for k, cell in enumerate(cells))
    return len(names) >= 8 or 2 * recurring < len(cells)
