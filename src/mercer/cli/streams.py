"""The standard streams, which may be closed, have lost their reader, or have an encoding that lacks a character."""

import codecs
import contextlib
import io
import os
import sys
import unicodedata
from collections.abc import Iterator
from typing import Any, TextIO

_SPELLED = "mercer.spelled"  # the name of the error handler below
# A transliteration would give the g of Greek words, where a formula needs gamma.
_SYMBOLS = {"α": "alpha", "γ": "gamma", "ε": "epsilon", "λ": "lambda", "ν": "nu", "σ": "sigma", "τ": "tau"}
_SYMBOLS |= {"²": "^2", "±": "+/-"}


@contextlib.contextmanager
def usable_streams() -> Iterator[None]:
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
            with dropped_on(OSError, stream):  # Python would try again at exit, and change the exit status
                stream.flush()


@contextlib.contextmanager
def dropped_on(fault: type[OSError], stream: TextIO) -> Iterator[None]:
    """If writing to the stream meets this fault, the text is dropped, and so is all later text."""
    try:
        yield
    except fault:
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), stream.fileno())


def as_printed(text: str) -> str:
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
