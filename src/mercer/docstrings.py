"""Entries that several docstrings share, which are written once and appear whole in each `help()`.

A glossary is a run of numpydoc entries. In a docstring's Parameters or Attributes, a line of bare names, such as
`tol, max_iter`, stands for the entries of those names. A shared parameter takes its default from the signature.
"""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

Documented = TypeVar("Documented", bound=Callable[..., Any])

_ENTRY = re.compile(r"^\S.*(?:\n +.*)*", re.MULTILINE)
_SECTION = re.compile(r"^(Parameters|Attributes)\n-+\n(.*?)(?=\n\n|\Z)", re.MULTILINE | re.DOTALL)


def glossary(text: str) -> dict[str, str]:
    """The entries in a text, by their names."""
    return {_names(entry)[0]: entry for entry in _ENTRY.findall(text)}


def documented(entries: Mapping[str, str]) -> Callable[[Documented], Documented]:
    """A decorator that fills in the shared entries of a function's docstring, or of a class's and its own methods'."""

    def fill(owner: Documented) -> Documented:
        members = vars(owner).values() if isinstance(owner, type) else ()
        # scikit-learn's `available_if` shows the docstring of the function that it wraps.
        methods = [getattr(member, "fn", member) for member in members]
        for each in [owner, *filter(inspect.isfunction, methods)]:
            if "---" in (each.__doc__ or ""):  # `python -OO` leaves no docstrings
                each.__doc__ = _filled(each, entries)
        return owner

    return fill


def _filled(owner: Any, entries: Mapping[str, str]) -> str:
    def section(found: re.Match[str]) -> str:
        arguments = inspect.signature(owner).parameters if found[1] == "Parameters" else {}
        whole = []
        for entry in _ENTRY.findall(found[2]):
            is_shared = "\n" not in entry
            whole += (
                [_with_default(entries[name], arguments.get(name)) for name in _names(entry)] if is_shared else [entry]
            )
        if arguments:
            whole.sort(key=lambda entry: list(arguments).index(_names(entry)[0]))
        return "\n".join([found[1], "-" * len(found[1]), *whole])

    return _SECTION.sub(section, inspect.cleandoc(owner.__doc__)) + "\n"


def _names(entry: str) -> list[str]:
    return [name.strip(" *") for name in entry.partition("\n")[0].partition(" : ")[0].split(",")]


def _with_default(entry: str, argument: inspect.Parameter | None) -> str:
    if argument is None or argument.default is argument.empty:
        return entry
    return entry.replace("\n", f", default={argument.default!r}\n".replace("'", '"'), 1)
