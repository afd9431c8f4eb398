"""The progress bar of an automatic fit."""

from collections.abc import Callable
from typing import Any

from mercer.compute.budget import progress_bar


class Stages:
    """A bar over the stages of a fit, each of which has a share of it. It does nothing unless it is `shown`."""

    def __init__(self, shown: bool) -> None:
        layout = "{desc:<14} {percentage:3.0f}%|{bar}| {elapsed}"
        self._bar: Any = progress_bar(total=100, desc="prepare", bar_format=layout) if shown else None
        self._end = 0.0

    def begin(self, name: str, share: float, steps: int = 1) -> Callable[[], object]:
        """Begin a stage. Returns the function that counts one of its steps."""
        if self._bar is None:
            return bool
        self._bar.n, self._end = self._end, min(100.0, self._end + 100 * share)
        self._bar.set_description_str(name)
        return lambda: self._bar.update(max(0.0, min(100 * share / steps, self._end - self._bar.n - 1e-9)))

    def finish(self) -> None:
        self._end = 100.0
        self.begin("done", 0.0)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
