"""What a search holds fixed, what it varies, and what it learns of one setting on one fold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypedDict

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from mercer.compute.arrays import Floats, Indices

Setting = dict[str, Any]

# The parameters that set the strength of the penalty, each with the sign that orders it from strong to weak.
STRENGTHS = {"C": 1, "lam": -1, "alpha": -1, "nu": -1}
_SAME_KERNEL = (*STRENGTHS, "epsilon", "class_weight")


@dataclass(frozen=True, eq=False)
class Study:
    """The estimator, the data and the way of scoring. Parameters hold a value for each row of X.

    A criterion other than "cv" has one split, in which every row is both a training row and a test row.
    """

    estimator: Any
    X: Any
    y: Any
    splits: list[tuple[Indices, Indices]]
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
        return "estimator__" if prepares_rows(final_step(self.estimator)) else ""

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


def final_step(estimator: Any) -> Any:
    return estimator.steps[-1][1] if isinstance(estimator, Pipeline) else estimator


def prepares_rows(model: Any) -> bool:
    """Whether this is a `PreparedModel`, whose layer lies above this one."""
    return hasattr(model, "as_pipeline")


def machine_of(estimator: Any) -> Any:
    """The estimator at the end of a pipeline, or inside a `PreparedModel` there."""
    model = final_step(estimator)
    return model.estimator if prepares_rows(model) else model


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
