"""Files that a command writes. They appear whole or not at all, and never replace an input."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from mercer.cli.console import UsageError


def check_output(path: Path, *inputs: str | Path | None) -> None:
    """Fail now, and not after an hour's work."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not path.is_file():  # a pipe or a device
        return
    if not path.parent.is_dir():
        raise UsageError(f"{path} cannot be written: there is no folder {path.parent}.")
    if not os.access(path.parent, os.W_OK):
        raise UsageError(f"{path} cannot be written: its folder is read-only.")
    if path.exists() and any(source and Path(source).exists() and path.samefile(source) for source in inputs):
        raise UsageError(f"{path} is also an input, and would be lost. Write to another file.")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which becomes `path` if all goes well."""
    if path.is_symlink() or (path.exists() and not path.is_file()):  # such as /dev/stdout
        yield path
        return
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
