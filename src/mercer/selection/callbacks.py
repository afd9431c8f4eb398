"""A search's work, reported to scikit-learn's callbacks under the names that `GridSearchCV` uses."""

import threading
from typing import Any

from sklearn.utils import _safe_indexing

from mercer.selection.study import Study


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
        return values if values is None or rows is None else _safe_indexing(values, rows)

    weights = study.fit_params.get("sample_weight")
    return {
        "X": lambda: part(study.X),
        "y": lambda: part(study.y),
        "metadata": lambda: None if weights is None else {"sample_weight": part(weights)},
    }
