"""Cells that spell one value in different ways."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from mercer.compute.arrays import Indices
from mercer.io.data.cells import BOUND, is_number, number
from mercer.io.data.errors import listed, quoted, warn
from mercer.io.data.names import loose

_TYPED = str.maketrans("‘’“”–—", "''\"\"--")  # as a keyboard has them
_INITIALS = frozenset("yntfm")  # of yes, no, true, false, female and male
_SLIP = 0.2  # a spelling with less than this share of another's rows was not meant to differ from it


def spelling_key(cell: str) -> str | float:
    """Equal for `Pear` and `pear.`, and for `7`, `07` and `7.0`."""
    value = number(cell, ".")
    return loose(cell).translate(_TYPED).rstrip(".") if value is None or BOUND.match(cell) else value


def _strict_key(cell: str) -> str | float:
    """As `spelling_key`, but codes such as `1.1` and `1.10`, or `7` and `07`, differ."""
    return re.sub(r"^\+|[.,]0*$", "", cell) if is_number(cell) else spelling_key(cell)


def row_counts(cells: Sequence[str], codes: Indices) -> Counter[str]:
    """The number of rows of each cell, where row i holds cells[codes[i]]."""
    counts = Counter[str]()
    for cell, count in zip(cells, np.bincount(codes, minlength=len(cells)).tolist(), strict=True):
        counts[cell] += count
    return counts


def merged(counts: Mapping[str, int], name: str) -> dict[str, str]:
    """Map each cell of a column to the commonest spelling of its value, and say so where two are taken as one."""
    groups = defaultdict(list)
    for cell in sorted(counts, key=lambda cell: -counts[cell]):
        groups[_strict_key(cell)].append(cell)
    usual, said = dict[str, str](), False
    for key, cells in groups.items():
        # The case of a letter can be all that a code says, as in a and A, or in the genotypes AA, Aa and aa.
        is_code = len(cells) > 1 and re.fullmatch(r"([^\W\d])\1?", str(key)) and not _INITIALS.issuperset(groups)
        is_apart = is_code and counts[cells[1]] >= max(2, _SLIP * counts[cells[0]])
        usual |= {cell: cell if is_apart else cells[0] for cell in cells}
        if len(cells) > 1 and not (is_apart or said or is_number(cells[0])):
            said = True
            warn(f"In the column {quoted(name)}, spellings such as {listed(cells, 3)} are taken as one value.")
    return usual


class Spellings:
    """The position of the one known value that a cell spells, as `+1` spells 1 and `Yes.` spells yes."""

    def __init__(self, known: Iterable[object]) -> None:
        self._exact = {str(value): position for position, value in enumerate(known)}
        self._alike: list[dict[str | float, int]] = []

    def position(self, cell: str) -> int:
        """It is -1 if the cell spells none of the values, or several."""
        if cell in self._exact or not cell:
            return self._exact.get(cell, -1)
        keys = (_strict_key, spelling_key)
        if not self._alike:
            self._alike = [self._positions(map(key, self._exact)) for key in keys]
        return max(alike.get(key(cell), -1) for key, alike in zip(keys, self._alike, strict=True))

    def _positions(self, keys: Iterable[str | float]) -> dict[str | float, int]:
        positions: dict[str | float, int] = {}
        for key, position in zip(keys, self._exact.values(), strict=True):
            positions[key] = -1 if key in positions else position
        return positions
