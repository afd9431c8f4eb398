"""Files that a command writes. Each replaces only a file of its own kind, and never an input."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from mercer.cli.console import UsageError
from mercer.cli.output_kinds import Kind, is_of_kind
from mercer.io.writing import whole_file

_COMPRESSORS: dict[str, Any] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", fileobj=file, mtime=0),
    ".bz2": lambda file: bz2.BZ2File(file, "wb"),
    ".xz": lambda file: lzma.LZMAFile(file, "wb"),  # noqa: SIM115 - closed by the caller
}


def check_output(path: Path, *inputs: str | Path | None, kind: Kind) -> None:
    """Refuse, before any work, a path that cannot be written, is an input, or holds a file of another kind."""
    path = path.expanduser()
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not path.is_file():  # a pipe or a device
        return
    folder = (Path(os.path.realpath(path)) if path.is_symlink() else path).parent
    if not folder.is_dir():
        raise UsageError(f"{path} cannot be written: there is no folder {folder}.")
    if not os.access(folder, os.W_OK):
        raise UsageError(f"{path} cannot be written: its folder is read-only.")
    if not path.exists():
        return
    if any(source and _is_same_file(path, source) for source in inputs):
        raise UsageError(f"{path} is also an input, and would be lost. Write to another file.")
    if path.stat().st_size and not is_of_kind(path, kind):
        raise UsageError(f"{path} is not {kind}, and would be lost. Write to another file, or delete it first.")


def _is_same_file(path: Path, source: str | Path) -> bool:
    """Whether an input is this file, under any of its names or through standard input."""
    try:
        status = os.fstat(sys.stdin.fileno()) if source == "-" else Path(source).expanduser().stat()
    except OSError:  # reading the input will report it
        return False
    return os.path.samestat(path.stat(), status)


@contextlib.contextmanager
def text_output(path: Path | None) -> Iterator[IO[str]]:
    """UTF-8 on standard output, or in a file that appears once it is whole, compressed as its name says."""
    if path is None:
        if sys.__stdout__ is None:
            raise UsageError("Standard output is closed. Name a file to write with --output.")
        if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
            sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors, newline="")  # data, whatever the locale
        yield sys.stdout
        sys.stdout.flush()
        return
    compressor = _COMPRESSORS.get(path.suffix.lower(), contextlib.nullcontext)
    with whole_file(path) as file, compressor(file) as binary:
        text = io.TextIOWrapper(binary, encoding="utf-8", newline="")
        try:
            yield text
        finally:
            text.detach()
