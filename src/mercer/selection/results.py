"""What a search has learnt so far, and how it reports that: on a progress bar, and to scikit-learn's callbacks."""

import math
import threading
from collections.abc import Sequence
from typing import Any, Self

from mercer.compute.arrays import Floats
from mercer.compute.progress import progress_bar
from mercer.selection.study import FoldResult, Setting, Study, fold_scores
from mercer.sklearn_private import safe_indexing


class Results:
    """The settings that were asked for, numbered in that order, and the results of those that are done.

    Any thread may record a result.
    """

    def __init__(self, verbose: bool, metric: str) -> None:
        self.settings: list[Setting] = []
        self.results: dict[int, list[FoldResult]] = {}
        self.metric, self.best = metric, -math.inf
        self._bar = progress_bar(total=0, desc="search", unit="setting") if verbose else None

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

    def record(self, number: int, results: list[FoldResult]) -> None:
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


class SearchTask:
    """The task "search", whose subtasks are the settings on each split. `settings` is their number, if it is known.

    The folds of a setting are solved together, on any thread or worker, so each subtask is reported once it is done.
    """

    def __init__(self, search: Any, root: Any, study: Study, settings: int | None) -> None:
        self._search, self._study, self._lock = search, study, threading.Lock()
        subtasks = None if settings is None else settings * len(study.splits)
        self._context = root.subcontext(task_name="search", max_subtasks=subtasks, sequential_subtasks=False)

    def __enter__(self) -> "SearchTask":
        self._context.call_on_fit_task_begin(estimator=self._search)
        return self

    def __exit__(self, *_: object) -> None:
        self._context.call_on_fit_task_end(estimator=self._search)

    def report(self, number: int) -> None:
        """Report the setting with this number."""
        splits = self._study.splits
        with self._lock:
            for place, (train, _) in enumerate(splits):
                task = self._context.subcontext("candidate-split-evaluation", number * len(splits) + place)
                data = task_data(self._study, train)
                task.call_on_fit_task_begin(estimator=self._search, **data)
                task.call_on_fit_task_end(estimator=self._search, **data)


def task_data(study: Study, rows: Any = None) -> dict[str, Any]:
    """What a hook may ask for, on some rows or on all. Each value is a function, called only for a hook that asks."""

    def part(values: Any) -> Any:
        return values if values is None or rows is None else safe_indexing(values, rows)

    weights = study.fit_params.get("sample_weight")
    return {
        "X": lambda: part(study.X),
        "y": lambda: part(study.y),
        "metadata": lambda: None if weights is None else {"sample_weight": part(weights)},
    }
