"""Finding a column by a name that somebody typed."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence

from mercer.io.data.errors import DataError, listed, quoted


def loose(name: str) -> str:
    """What is left of a name without its case, spacing and Unicode spelling."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _key(name: str) -> str:
    """pandas has its own name for a column with none, and keeps the # that may start a header."""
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
