"""What the text of a cell means: nothing, a number as people write it, or one of the spellings of a name or value."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mercer.compute.arrays import Indices
from mercer.errors import DataError, listed, quoted, warn

MISSING = frozenset(
    {"", "?", "NA", "N/A", "n/a", "NaN", "nan", "-nan", "NULL", "null", "<NA>", "NaT", "\\N"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
)
# These may be real categories, so they are missing only among numbers.
_NO_NUMBER = frozenset({"-", "--", "–", "—", ".", "none", "na", "n/a", "n.a.", "nan", "null", "missing"})

_TYPED = str.maketrans("‘’“”–—", "''\"\"--")  # as a keyboard has them
_INITIALS = frozenset("yntfm")  # of yes, no, true, false, female and male
_SLIP = 0.2  # a spelling with less than this share of another's rows was not meant to differ from it


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+|[1-9]\d?(?:[{thousands}]\d\d)+[{thousands}]\d{{3}}"
    return re.compile(rf"[+-]?(?:(?:{grouped}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_CODES = "USD|EUR|GBP|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RUB|JPY|CNY|INR|BRL|MXN|ZAR"
_MONEY = rf"(?:(?:US|HK|NZ|[ACRS])\$|[$€£¥₹₽₩₺]|{_CODES}|zł|Kč|kr\.?|Rs\.?)"
_CURRENCY = re.compile(rf"^([+(-]?){_MONEY} *+|(?<! ) *+{_MONEY}(?=\)?$)")
BOUND = re.compile(r"^(?:[<>]=?|[≤≥]) *")  # a measurement past its instrument's limit
_INFINITY = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE | re.ASCII)


def tidy(cell: str) -> str:
    """The cell without surrounding space, in one Unicode spelling."""
    return unicodedata.normalize("NFC", cell.strip())


def is_missing(cell: str) -> bool:
    """Whether a tidy cell stands for no number."""
    return cell in MISSING or cell.lower() in _NO_NUMBER


def is_number(cell: str) -> bool:
    return number(cell, ".") is not None or number(cell, ",") is not None


def is_word(cell: str) -> bool:
    return not (is_missing(cell) or is_number(cell))


def number(cell: str, decimal: str) -> float | None:
    """The value of `1,234.5`, `(12)`, `12-`, `$5`, `7%`, `<0.5` and the like, or None if it is not a number."""
    if not cell.isascii():
        cell = re.sub(r"[\s\uff01-\uff5e]", lambda m: unicodedata.normalize("NFKC", m[0]), cell)
        cell = cell.replace("−", "-")
    if not _PATTERNS[decimal].fullmatch(cell):
        if _INFINITY.fullmatch(cell):
            return float(cell)
        if cell[:1].isalpha() and not _CURRENCY.match(cell):
            return None
        cell, is_money = _CURRENCY.subn(r"\1", BOUND.sub("", cell), count=1)
        if is_money and cell == "-":  # the accounting format's zero
            return 0.0
        if cell.startswith("(") and cell.endswith(")"):
            cell = "-" + cell[1:-1]
        elif re.fullmatch(r".+[.,][-–]", cell):  # a price with no cents
            cell = cell[:-1]
        elif cell.endswith("-"):
            cell = "-" + cell[:-1]
        if cell.endswith("%"):  # as a spreadsheet stores it
            cell = cell[:-1].rstrip() + "e-2"
        if not _PATTERNS[decimal].fullmatch(cell):
            return None
    return float(re.sub(rf"[^\deE+\-{decimal}]", "", cell).replace(",", "."))


def loose(name: str) -> str:
    """What is left of a name without its case, spacing and Unicode spelling."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _key(name: str) -> str:
    """The form in which column names are compared. It undoes pandas' `Unnamed: 0`, and the # before a header."""
    unnamed = re.fullmatch(r"Unnamed: (\d{1,9})", name)
    return f"column {int(unnamed[1]) + 1}" if unnamed else loose(name).lstrip("# ")


def match_columns(wanted: Sequence[str], present: Sequence[str]) -> dict[str, str]:
    """Map each wanted name to the column of that name, or else the only one loosely so named."""
    exact, alike = set(wanted).intersection(present), dict[str, list[str]]()
    for name in set(present) - exact if len(exact) < len(wanted) else ():
        alike.setdefault(_key(name), []).append(name)
    found = {name: [name] if name in exact else alike.get(_key(name), []) for name in wanted}
    return {name: columns[0] for name, columns in found.items() if len(columns) == 1}


def require_columns(wanted: Iterable[str], present: Sequence[str], where: str) -> list[str]:
    """The column for each wanted name, in order."""
    wanted = list(wanted)
    matches = match_columns(wanted, present)
    if absent := [name for name in wanted if name not in matches]:
        others = sorted(set(present) - set(matches.values()))
        close = difflib.get_close_matches(absent[0], others, n=1) if len(absent) == 1 else []
        hint = f"Did you mean {quoted(close[0])}?" if close else f"Its columns are {listed(present, 20)}."
        raise DataError(f"{where} has no column named {listed(absent)}. {hint}")
    return [matches[name] for name in wanted]


def spelling_key(cell: str) -> str | float:
    """A key that is equal for spellings of one value, such as `Pear` and `pear.`, or `7`, `07` and `7.0`."""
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
        self._cells = [str(value) for value in known]
        self._exact = {cell: position for position, cell in enumerate(self._cells)}
        self._alike: list[dict[str | float, int]] = []

    def position(self, cell: str) -> int:
        """The position of the value that the cell spells, or -1 if it spells none of them, or several."""
        if cell in self._exact or not cell:
            return self._exact.get(cell, -1)
        keys = (_strict_key, spelling_key)
        if not self._alike:
            self._alike = [unambiguous_positions([key(known) for known in self._cells]) for key in keys]
        return max(alike.get(key(cell), -1) for key, alike in zip(keys, self._alike, strict=True))


def unambiguous_positions(keys: Sequence[Hashable]) -> dict[Any, int]:
    """The position of each key that occurs only once and is not None. A key that two values share means neither."""
    counts = Counter(keys)
    return {key: position for position, key in enumerate(keys) if key is not None and counts[key] == 1}
