"""Files that appear whole or not at all."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

_DEVICE_FOLDERS = (Path("/dev"), Path("/dev/fd"))  # /dev/stdout may lead to an ordinary file that is already open


@contextlib.contextmanager
def whole_file(path: PathLike) -> Iterator[BinaryIO]:
    """A stream whose content replaces the file if all goes well. A pipe or a device is written directly."""
    target = Path(path).expanduser()
    if target.parent in _DEVICE_FOLDERS or (target.exists() and not target.is_file()):
        with target.open("wb") as stream:
            yield stream
        return
    target = target.resolve()  # a link stays, and the file that it names is replaced
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, partial)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    except OSError as error:
        if error.errno is not None and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
