"""The progress bar of a fit."""

import math
import sys
import threading
from typing import Any


def progress_bar(**options: Any) -> Any:
    """A tqdm bar on the standard error stream, or None if the process has no such stream."""
    if sys.stderr is None:
        return None
    from tqdm.auto import tqdm

    return tqdm(file=sys.stderr, **options)


class Progress:
    """How far one fit has come, which all its problems and threads report. It does nothing unless it is `shown`."""

    def __init__(self, shown: bool = False) -> None:
        layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
        self._bar: Any = progress_bar(total=1.0, desc="fit", bar_format=layout, miniters=0) if shown else None
        self._running: dict[int, float] = {}  # the share that is done of each running problem, by its thread
        self._methods: dict[str, None] = {}
        self._finished = 0
        self._lock = threading.Lock()
        self.problems = 1

    def report(self, first: float, violation: float, target: float) -> None:
        """Show the share of the way, on a log scale, from the first violation to the target."""
        if self._bar is not None and first > target > 0 and violation > 0:
            share = math.log(first / violation) / math.log(first / target)
            with self._lock:
                thread = threading.get_ident()
                self._running[thread] = max(self._running.get(thread, 0.0), min(share, 0.99))
                self._bar.set_postfix_str(f"violation {violation:.2g}", refresh=False)
                self._draw()

    def finish(self, problems: int, method: str) -> None:
        """Count some problems as done, and name the method that solved them."""
        if self._bar is not None:
            with self._lock:
                self._running.pop(threading.get_ident(), None)
                self._finished += problems
                self._methods.update(dict.fromkeys(method.split(", ")))
                self._bar.set_description_str(f"fit by {', '.join(self._methods)}", refresh=False)
                self._draw()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _draw(self) -> None:
        self._bar.n = min(1.0, (self._finished + sum(self._running.values())) / self.problems)
        self._bar.update(0)
