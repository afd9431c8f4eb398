"""What a search holds fixed, what it varies, what it has learnt so far, and how it reports that."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self, TypedDict

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from mercer.compute.arrays import Floats
from mercer.compute.budget import progress_bar
from mercer.data.folds import FoldPlan, Split
from mercer.estimators.base import KernelMachine
from mercer.sklearn_private import safe_indexing

Setting = dict[str, Any]

# The parameters that set the strength of the penalty, each with the sign that orders it from strong to weak.
STRENGTHS = {"C": 1, "lam": -1, "alpha": -1, "nu": -1}
_SAME_KERNEL = (*STRENGTHS, "epsilon", "class_weight")


@dataclass(frozen=True, eq=False)
class Study:
    """The estimator, the data and the way of scoring. Parameters hold a value for each row of X.

    A criterion other than "cv" has one split, in which every row is both a training row and a test row.
    """

    estimator: BaseEstimator
    X: Any
    y: Any
    plan: FoldPlan
    splits: list[Split]
    fit_params: dict[str, Any]
    score_params: dict[str, Any]
    scorer: Any
    criterion: str
    seed: int
    train_scores: bool
    error_score: float | str
    n_jobs: int | None

    @property
    def prefix(self) -> str:
        """What the names of the final estimator's parameters start with."""
        return f"{self.estimator.steps[-1][0]}__" if isinstance(self.estimator, Pipeline) else ""

    @property
    def inner_prefix(self) -> str:
        """What the final estimator puts before the names of its machine's parameters."""
        return find_machine(final_step(self.estimator))[0]

    def configured(self, setting: Setting) -> Any:
        """An unfitted copy of the estimator with this setting."""
        return clone(self.estimator).set_params(**clone(setting, safe=False))


class FoldResult(TypedDict):
    """One setting on one fold, under scikit-learn's names. The scores are numbers, or dicts of them."""

    test_scores: Any
    train_scores: Any
    fit_time: float
    score_time: float
    fit_error: str | None
    converged: bool


def fold_result(test: Any, train: Any, fit_time: float = 0.0, error: str | None = None) -> FoldResult:
    """The result of a fit that has nothing more to report."""
    return FoldResult(
        test_scores=test, train_scores=train, fit_time=fit_time, score_time=0.0, fit_error=error, converged=True
    )


@dataclass(frozen=True, eq=False)
class Path:
    """Settings that share their transformers and their kernel, from the strongest penalty to the weakest.

    Attributes
    ----------
    numbers : each setting's place in the list that was asked for.
    changes : what each setting sets on the final estimator, beyond what they have in common.
    """

    numbers: list[int]
    common: Setting
    changes: list[Setting]


def fold_scores(results: Sequence[FoldResult], metric: str | None) -> Floats:
    """One setting's score on each fold, or NaN where it failed. Of several metrics, the named one or the first."""
    scores = [math.nan if result["fit_error"] else result["test_scores"] for result in results]
    return np.array([s.get(metric, next(iter(s.values()))) if isinstance(s, dict) else s for s in scores], np.float64)


def standard_error(scores: Floats) -> float:
    """Of the mean of some folds' scores. A lone score is taken to be good to 1%."""
    return float(scores.std(ddof=1) / math.sqrt(len(scores)) if len(scores) > 1 else 0.01 * abs(scores[0]))


def final_step(estimator: BaseEstimator) -> Any:
    return estimator.steps[-1][1] if isinstance(estimator, Pipeline) else estimator


def prepares_rows(model: BaseEstimator) -> bool:
    """Whether this is a `PreparedModel`, whose layer lies above this one."""
    return hasattr(model, "as_pipeline")


def machine_of(estimator: BaseEstimator) -> Any:
    """The estimator at the end of a pipeline, or inside a `PreparedModel` there."""
    model = final_step(estimator)
    return model.estimator if prepares_rows(model) else model


def find_machine(estimator: BaseEstimator) -> tuple[str, KernelMachine | None]:
    """The one Mercer estimator that makes the predictions, inside any wrappers, and what its parameters start with."""
    if isinstance(estimator, KernelMachine):
        return "", estimator
    parts = dict(estimator.steps[-1:]) if isinstance(estimator, Pipeline) else _parts(estimator)
    found = [
        (f"{name}__{prefix}", machine) for name in parts for prefix, machine in [find_machine(parts[name])] if machine
    ]
    return found[0] if len(found) == 1 else ("", None)


def _parts(estimator: Any) -> dict[str, BaseEstimator]:
    parameters = estimator.get_params() if isinstance(estimator, BaseEstimator) else {}
    return {name: value for name, value in parameters.items() if "__" not in name and hasattr(value, "fit")}


def transformer_key(setting: Setting, prefix: str) -> tuple[Any, ...]:
    """Equal for settings whose transformers are the same."""
    return _key({name: value for name, value in setting.items() if not name.startswith(prefix)})


def arrange(settings: Sequence[Setting], prefix: str, inner_prefix: str = "") -> list[Path]:
    """Group settings into paths, and put those with the same transformers next to each other."""
    varying = {prefix + inner_prefix + name: inner_prefix + name for name in _SAME_KERNEL}
    stages: dict[Any, dict[Any, tuple[Setting, list[tuple[int, Setting]]]]] = {}
    for number, setting in enumerate(settings):
        common = {name: value for name, value in setting.items() if name not in varying}
        change = {varying[name]: value for name, value in setting.items() if name in varying}
        stage = stages.setdefault(transformer_key(setting, prefix), {})
        stage.setdefault(_key(common), (common, []))[1].append((number, change))
    return [_in_order(*group) for stage in stages.values() for group in stage.values()]


def _in_order(common: Setting, members: list[tuple[int, Setting]]) -> Path:
    runs: dict[Any, int] = {}

    def place(member: tuple[int, Setting]) -> tuple[int, float]:
        rest = {name.rpartition("__")[2]: value for name, value in member[1].items()}
        name = next((name for name in STRENGTHS if isinstance(rest.get(name), Real)), None)
        weakness = STRENGTHS[name] * rest.pop(name) if name else 0.0
        return runs.setdefault(_key(rest), len(runs)), weakness

    members = sorted(members, key=place)
    return Path([number for number, _ in members], common, [change for _, change in members])


def _key(setting: Setting) -> tuple[Any, ...]:
    """A grid hands out the same objects again and again, so identity will do for all but plain values."""
    return tuple(
        (name, type(value), value if isinstance(value, str | Real) else id(value))
        for name, value in sorted(setting.items())
    )


class Results:
    """The settings that were asked for, numbered in that order, and the results of those that are done.

    Any thread may record a result. `guess` may hold a setting to take if none is done.
    """

    def __init__(self, verbose: bool, metric: str, name: str = "search") -> None:
        self.guess: list[Setting] = []
        self.settings: list[Setting] = []
        self.results: dict[int, list[FoldResult]] = {}
        self.metric, self.best = metric, -math.inf
        self._bar = progress_bar(total=0, desc=name, unit="setting") if verbose else None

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

    def __init__(self, search: BaseEstimator, root: Any, study: Study, settings: int | None) -> None:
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
