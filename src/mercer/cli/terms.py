"""The flag `--terms`, as the parameters of an additive model."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from mercer import terms
from mercer.cli.console import UsageError
from mercer.cli.flags import as_number
from mercer.errors import quoted
from mercer.tables.cells import match_columns

EXAMPLE = '"age, site, age:site, periodic(hour, 24)"'

_CALLS = {  # what each takes
    **dict.fromkeys(("cubic", "s", "linear", "factor", "offset", "exposure"), ("column",)),
    "periodic": ("column", "period"),
    "surface": ("column", "column"),
}
_KINDS = {
    "cubic": terms.Cubic,
    "s": terms.Cubic,
    "linear": terms.Linear,
    "factor": terms.Factor,
    "surface": terms.Surface,
}
_TOKEN = re.compile(r'"[^"]*"|.', re.DOTALL)


@dataclass
class TermList:
    """What the flag says. `has_all` adds a main effect for each column that it does not name."""

    terms: list[Any] = field(default_factory=list)
    fixed: dict[str, str] = field(default_factory=dict)  # the columns of "offset" and "exposure"
    has_all: bool = False
    columns: list[str] = field(default_factory=list)
    factors: list[str] = field(default_factory=list)

    @classmethod
    def parse(cls, values: Sequence[str]) -> Self:
        """Terms have commas between them, and the two of an interaction a colon. A name with either goes in quotes."""
        parsed = cls()
        for piece in (piece for value in values for piece in _split(value, ",") if piece):
            sides = _split(piece, ":")
            if piece.lower() == "all":
                parsed.has_all = True
            elif len(sides) > 2 or not all(sides):
                raise UsageError(f"--terms has {quoted(piece)}, but an interaction is of two terms, such as age:dose.")
            elif found := [term for side in sides if (term := parsed._term(side, len(sides) == 1)) is not None]:
                parsed.terms.append(found[0] if len(found) == 1 else tuple(found))
        if not (parsed.columns or parsed.has_all):
            raise UsageError(f"--terms is empty. Give `all`, or a list such as {EXAMPLE}.")
        return parsed

    def parameters(self, usable: Iterable[str]) -> dict[str, Any]:
        """The estimator's, for a table in which these columns could have a term."""
        if self.has_all and not self.terms:
            return dict(self.fixed)
        named = set(match_columns(self.columns, usable := list(usable)).values())
        return {"terms": [name for name in usable if self.has_all and name not in named] + self.terms, **self.fixed}

    def _term(self, text: str, is_alone: bool) -> Any:
        """A bare column or a term; or None for an offset, which is noted."""
        call = re.fullmatch(r"(\w+)\s*\((.*)\)", text, re.DOTALL)
        if call is None or (kind := call[1].lower()) not in _CALLS:
            self.columns.append(name := _unquoted(text))
            return name
        arguments = list(map(_unquoted, _split(call[2], ",")))
        if len(arguments) != len(_CALLS[kind]) or not all(arguments):
            raise UsageError(f"--terms has {quoted(text)}. Write it as {kind}({', '.join(_CALLS[kind])}).")
        self.columns += arguments[: _CALLS[kind].count("column")]
        self.factors += arguments * (kind == "factor")
        if kind == "periodic":
            if not 0 < (period := as_number(arguments[1])) < math.inf:
                raise UsageError(f"--terms has {quoted(text)}, but a period must be a positive number.")
            return terms.Periodic(arguments[0], period)
        if kind in _KINDS:
            return _KINDS[kind](*arguments)
        if not is_alone or self.fixed.setdefault(kind, arguments[0]) != arguments[0]:
            raise UsageError(f"--terms takes one {kind}, which is in no interaction.")
        return None


def _split(text: str, mark: str) -> list[str]:
    """The pieces between the marks that are outside brackets and quotes."""
    pieces, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token == "(") - (token == ")")
        if token == mark and not depth:
            pieces.append("")
        else:
            pieces[-1] += token
    if depth:
        raise UsageError(f"--terms has brackets that do not match, in {quoted(text)}. If a name holds one, quote it.")
    return [piece.strip() for piece in pieces]


def _unquoted(name: str) -> str:
    return name[1:-1] if len(name) > 1 and name[0] == name[-1] == '"' else name
