"""Printing. Results go to standard output, and everything else to standard error.

Either stream may be closed, have lost its reader, or have an encoding that lacks a character.
"""

import codecs
import contextlib
import io
import json
import math
import os
import re
import shutil
import sys
import textwrap
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn, TextIO

import numpy as np

_LABEL_WIDTH = 17
_MOST_WARNINGS = 20  # more would bury the result
# Every control character but the line feed, and the marks that reverse the order in which text is shown.
_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

_SPELLED = "mercer.spelled"  # the name of the error handler below
# A transliteration would give the g of Greek words, where a formula needs gamma.
_SYMBOLS = {"α": "alpha", "γ": "gamma", "ε": "epsilon", "λ": "lambda", "ν": "nu", "σ": "sigma", "τ": "tau"}
_SYMBOLS |= {"²": "^2", "±": "+/-"}


class UsageError(Exception):
    """The command was given flags that make no sense, alone or together."""


@contextlib.contextmanager
def plain_messages() -> Iterator[None]:
    """Show each warning once and an error as one message, with no traceback."""
    shown: list[str] = []

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if _is_new(str(message), shown):
            shown.append(str(message))
            _say(f"warning: {message}")

    with _usable_streams(), warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show
        try:
            yield
        except UsageError as error:
            _fail(str(error), 2)
        except KeyboardInterrupt:
            _fail("interrupted", 130)
        except Exception as error:
            if os.environ.get("MERCER_TRACEBACK"):
                raise
            _fail(_explained(error), 1)


def _is_new(warning: str, shown: Sequence[str]) -> bool:
    """Only first sentences are compared, since later ones may differ from chunk to chunk of a file."""
    return len(shown) < _MOST_WARNINGS and all(each.partition(". ")[0] != warning.partition(". ")[0] for each in shown)


def _explained(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return f"out of memory. {error}"
    if isinstance(error, ValueError | OSError | ImportError):
        return str(error)
    return f"{type(error).__name__}: {error}. This is a fault in Mercer; MERCER_TRACEBACK=1 shows where."


def _fail(message: str, status: int) -> NoReturn:
    _say(f"error: {message}")
    raise SystemExit(status)


def _say(message: str) -> None:
    with _dropped_on(OSError, sys.stderr):
        print(printable(message), file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """The text with its control characters escaped, so that text from a file cannot steer the terminal."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def one_line(text: str) -> str:
    return _as_printed(printable(text).replace("\n", "\\n"))


class Reporter:
    """Labelled lines for people, printed as they come; or the same facts as one JSON object at the end."""

    def __init__(self, as_json: bool, quiet: bool = False) -> None:
        self._as_json, self._quiet = as_json, quiet
        self._facts: dict[str, Any] = {}
        self.lines: list[tuple[str, str]] = []  # all so far, with their labels
        self.warnings: list[str] = []

    @property
    def is_json(self) -> bool:
        return self._as_json

    @property
    def shows_bars(self) -> bool:
        return not self._quiet and sys.stderr.isatty()

    def progress(self, message: str) -> None:
        if not self._quiet:
            _say(f"{message} ...")

    @contextlib.contextmanager
    def noting_warnings(self) -> Iterator[None]:
        """Keep each warning that is shown inside the block."""
        show = warnings.showwarning

        def keep(message: Warning | str, *where: Any, **more: Any) -> None:
            if _is_new(str(message), self.warnings):
                self.warnings.append(str(message))
            show(message, *where, **more)

        with warnings.catch_warnings():
            warnings.showwarning = keep
            yield

    def note(self, **facts: Any) -> None:
        """Record facts that only the JSON output shows."""
        self._facts.update(facts)

    def line(self, label: str, text: str, **facts: Any) -> None:
        self.note(**facts)
        self.lines.append((label, text))
        lines = [one_line(text)]
        if sys.stdout.isatty():
            lines = textwrap.wrap(lines[0], max(40, shutil.get_terminal_size().columns - _LABEL_WIDTH - 1))
        self._print(label, lines)

    def table(self, label: str, rows: Sequence[Sequence[str]]) -> None:
        """Print a table, with its first column aligned to the left and the others to the right."""
        rows = [[one_line(cell) for cell in row] for row in rows]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        self._print(label, ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows])

    def finish(self) -> None:
        if self._as_json:
            print(json.dumps(plain_data(self._facts), indent=2, allow_nan=False), flush=True)

    def _print(self, label: str, lines: Sequence[str]) -> None:
        if self._as_json:
            return
        with _dropped_on(BrokenPipeError, sys.stdout):  # `mercer train -o MODEL | head` must still save its model
            for number, line in enumerate(lines):
                print(f"{'' if number else _as_printed(label):<{_LABEL_WIDTH - 1}} {line}".rstrip(), flush=True)


def plain_data(value: Any) -> Any:
    """What strict JSON can hold: NaN becomes null, and an infinity or any other object becomes text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_data(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if value is None or isinstance(value, str | int | float) else str(value)


@contextlib.contextmanager
def _usable_streams() -> Iterator[None]:
    """Within this block every standard stream exists, and can print any character."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            # This takes the closed descriptor, which would otherwise go to the next file that is opened.
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: PTH123, SIM115
    codecs.register_error(_SPELLED, _spelled)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_SPELLED)
    try:
        yield
    finally:
        for stream in (sys.stdout, sys.stderr):
            with _dropped_on(OSError, stream):  # Python would try again at exit, and change the exit status
                stream.flush()


@contextlib.contextmanager
def _dropped_on(fault: type[OSError], stream: TextIO) -> Iterator[None]:
    """If writing to the stream meets this fault, the text is dropped, and so is all later text."""
    try:
        yield
    except fault:
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), stream.fileno())


def _as_printed(text: str) -> str:
    """The text as standard output will spell it, so that it can be measured."""
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, _SPELLED).decode(encoding)


def _spelled(error: Any) -> tuple[str, int]:
    """Spell in ASCII the characters that an encoding lacks."""
    lacking = error.object[error.start : error.end]
    return _SYMBOLS.get(lacking) or "".join(map(_transliterated, lacking)), error.end


def _transliterated(character: str) -> str:
    from anyascii import anyascii

    return anyascii(character) or ("?" if unicodedata.category(character) in ("Cs", "Co", "Cn") else "")
