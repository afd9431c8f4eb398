"""How far to solve a problem, and the count of a solver's steps."""

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from mercer.compute.arrays import Floats
from mercer.compute.budget import MEGABYTE, Budget, OutOfTime

MAX_VARIABLES = 400  # of a small problem
_EXACT = 1e-13  # of the size of f
_LEAST_SHARE = 36 * MEGABYTE  # of memory, for one of several problems: a first working set in float64, with its factor


@dataclass(frozen=True)
class Settings:
    """What is asked of one problem's solver. Time and threads are the active budget's.

    Attributes
    ----------
    memory : this problem's share of the budget's bytes.
    finish : False accepts float32's answer if it is likely to be right: for held-out scores, but not for models.
    polish : whether a small problem is solved to rounding error, whatever the tolerance.
    linear_share : the share of the tolerance to which a least-squares problem is solved. Going further costs little.
    nested : whether this is a part of another problem, which is not split again and reports no progress.
    """

    tol: float = 1e-3
    max_steps: float = math.inf
    memory: float = 200e6
    shrinking: bool = True
    finish: bool = True
    polish: bool = True
    linear_share: float = 2e-3
    nested: bool = False

    def limit_reached(self, steps: int) -> str | None:
        """Why a solver must stop after so many steps, or None if it may go on."""
        if steps >= self.max_steps:
            return "max_iter"
        return "max_time" if Budget.current().out_of_time() else None

    def after(self, steps: int) -> "Settings":
        """These settings, for the work that follows so many steps."""
        return replace(self, max_steps=self.max_steps - steps)

    def shared(self, rows: int) -> tuple["Settings", int]:
        """The settings for each of several problems of up to so many rows, and how many may run at once.

        The share of memory must not depend on the number of threads, or n_jobs would change the result.
        """
        share = min(self.memory / 2, max(_LEAST_SHARE, 2.0 * rows**2))
        return replace(self, memory=share), max(1, int(self.memory // max(share, 1)))


def small_tol(settings: Settings) -> float:
    """The tolerance to which a small problem is solved."""
    return min(settings.tol / 2, _EXACT if settings.polish else math.inf)


class StepCounter:
    """The steps that a solver has taken, and in `stop` the reason why it may take no more, if there is one."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.steps = 0
        self.stop: str | None = None

    def may_continue(self) -> bool:
        self.stop = self.settings.limit_reached(self.steps)
        return self.stop is None


@contextlib.contextmanager
def keeping(latest: Callable[[], tuple[Floats | None, Floats | None]]) -> Iterator[None]:
    """If time runs out inside the block, hand on the solver's latest coefficients, and any of its null space."""
    try:
        yield
    except OutOfTime as stop:
        stop.coef, stop.null_coef = latest()
        raise
