"""What the text of a cell means: nothing, a number as people write it, or just text."""

import re
import unicodedata

MISSING = frozenset(
    {"", "?", "NA", "N/A", "n/a", "NaN", "nan", "-nan", "NULL", "null", "<NA>", "NaT", "\\N"}
    | {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
)
# These may be real categories, so they are missing only among numbers.
_NO_NUMBER = frozenset({"-", "--", "–", "—", ".", "none", "na", "n/a", "n.a.", "nan", "null", "missing"})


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
