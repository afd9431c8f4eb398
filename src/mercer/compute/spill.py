"""A temporary file for blocks of rows that may not fit in memory."""

import os
import pickle
import tempfile
import threading
import weakref
from dataclasses import dataclass
from typing import Any


class Spill:
    """The file has no name, so no other process can open it, and it goes when its last block does."""

    def __init__(self) -> None:
        self._file, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115 - the next line closes it
        weakref.finalize(self, self._file.close)

    def store(self, block: Any) -> "Stored":
        content = pickle.dumps(block, pickle.HIGHEST_PROTOCOL)
        with self._lock:
            start = self._file.seek(0, os.SEEK_END)
            try:
                self._file.write(content)
                self._file.flush()
            except OSError as error:
                raise OSError(
                    f"The rows could not be written to a temporary file in {tempfile.gettempdir()} ({error}). "
                    "Set TMPDIR to a folder with room for them, or start a distributed.Client."
                ) from error
        return Stored(self, start, len(content))

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)


@dataclass(frozen=True, eq=False)
class Stored:
    """One block in a `Spill`."""

    spill: Spill
    start: int
    size: int

    def load(self) -> Any:
        return pickle.loads(self.spill.read(self.start, self.size))
