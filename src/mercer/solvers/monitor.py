"""What a running fit answers to: its limits, its progress bar, and a request to stop."""

import math
import sys
import threading
import time
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from mercer.compute.arrays import Array
from mercer.compute.vectors import aligned


class Cancelled(Exception):
    """Another thread of the same fit failed or was interrupted, so this one's work is not wanted."""


class Monitor:
    """The clock and the progress bar of one fit, shared by all of its problems and threads."""

    def __init__(self, max_time: float | None = None, verbose: bool = False, problems: int = 1) -> None:
        self._deadline = math.inf if max_time is None else time.monotonic() + max_time
        self._cancelled, self._problems = False, problems
        self._shares: dict[int, float] = {}  # of each running problem, by thread
        self._finished, self._lock = 0, threading.Lock()
        self._bar: Any = None
        if verbose and sys.stderr is not None:
            from tqdm.auto import tqdm

            layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
            self._bar = tqdm(total=1.0, desc="fit", bar_format=layout, file=sys.stderr, miniters=0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def cancel(self) -> None:
        self._cancelled = True

    def out_of_time(self) -> bool:
        """Solvers call this often. It raises `Cancelled` if the fit has been given up."""
        if self._cancelled:
            raise Cancelled
        return time.monotonic() >= self._deadline

    def report(self, first: float, violation: float, target: float) -> None:
        """Show progress as the share of the way, on a log scale, from the first violation to the target."""
        if self._bar is not None and first > target > 0 and violation > 0:
            share = math.log(first / violation) / math.log(first / target)
            with self._lock:
                thread = threading.get_ident()
                self._shares[thread] = max(self._shares.get(thread, 0.0), min(share, 0.99))
                self._bar.set_postfix_str(f"violation {violation:.2g}", refresh=False)
                self._draw()

    def advise(self, advice: str) -> None:
        """Put advice at the head of the progress line, for the rest of the fit."""
        if self._bar is not None:
            self._bar.set_description_str(f"fit ({advice})")

    def finish_problems(self, count: int = 1) -> None:
        if self._bar is not None:
            with self._lock:
                self._shares.pop(threading.get_ident(), None)
                self._finished += count
                self._draw()

    def _draw(self) -> None:
        self._bar.n = min(1.0, (self._finished + sum(self._shares.values())) / self._problems)
        self._bar.update(0)


class Workspace(threading.local):
    """Each thread's memory for kernel values.

    Fresh pages cost about as much as the values that fill them, so one fit's problems pass them on.
    """

    _memory: Array = np.empty(0, np.uint8)

    def matrix(self, height: int, stride: int, dtype: DTypeLike) -> Array:
        """One that this thread's next call may overwrite. Pages that are never used cost nothing."""
        size = height * stride * np.dtype(dtype).itemsize
        if size > len(self._memory):
            self._memory = Workspace._memory  # let go of the old one first
            self._memory = aligned(size + size // 4, np.uint8)
        return np.ndarray((height, stride), dtype, self._memory)


@dataclass(frozen=True)
class Settings:
    """How far, and with what means, to solve one problem."""

    tol: float = 1e-3
    max_steps: float = math.inf
    budget: float = 200e6  # bytes of kernel values
    shrinking: bool = True
    monitor: Monitor = field(default_factory=Monitor)
    finish: bool = True  # False accepts float32's answer if a sample bears it out: for held-out scores, not for models
    workspace: Workspace = field(default_factory=Workspace)
    nested: bool = False  # a part of another problem, which is not split again and reports no progress

    def limit_reached(self, steps: int) -> str | None:
        """The status for a solver that must stop after so many steps, or None if it may go on."""
        if steps >= self.max_steps:
            return "max_iter"
        return "max_time" if self.monitor.out_of_time() else None

    def after(self, steps: int) -> "Settings":
        """These, for the work that follows so many steps."""
        return replace(self, max_steps=self.max_steps - steps)
