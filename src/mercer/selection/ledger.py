"""What a search has asked for and learnt so far, and its progress bar."""

import math
import sys
from collections.abc import Sequence
from typing import Any, Self

from mercer.compute.arrays import Floats
from mercer.selection.study import Result, Setting, fold_scores


class Ledger:
    """Settings are numbered in the order of asking. Any thread may record a result."""

    def __init__(self, verbose: bool, metric: str) -> None:
        self.settings: list[Setting] = []
        self.results: dict[int, list[Result]] = {}
        self.metric, self.best = metric, -math.inf
        self._bar: Any = None
        if verbose and sys.stderr is not None:
            from tqdm.auto import tqdm

            self._bar = tqdm(total=0, desc="search", unit="setting", file=sys.stderr)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def ask(self, settings: Sequence[Setting]) -> int:
        """Add settings, and return the number of the first."""
        self.settings += settings
        self._draw(len(self.results) + len(settings))
        return len(self.settings) - len(settings)

    def record(self, number: int, results: list[Result]) -> None:
        self.results[number] = results
        self.best = max(self.best, fold_scores(results, self.metric).mean())
        self._draw(None)

    def settle(self, first: int) -> list[Floats | None]:
        """The folds' scores from this number on, with None for settings that were dropped."""
        self._draw(len(self.results))
        found = (self.results.get(number) for number in range(first, len(self.settings)))
        return [None if results is None else fold_scores(results, self.metric) for results in found]

    def _draw(self, total: int | None) -> None:
        if self._bar is not None:
            self._bar.total, self._bar.n = self._bar.total if total is None else total, len(self.results)
            self._bar.set_postfix_str(f"best {self.best:.4g}" if self.best > -math.inf else "")
