"""A training run: what it chooses, the model that it fits, and its predictions for rows that had no part in either.

All preparation is refitted in each fold.
"""

import contextlib
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from sklearn.base import clone

from mercer import KernelSearchCV, NotSeparableError
from mercer.cli.console import Reporter
from mercer.cli.measures import Comparison, judged
from mercer.cli.predictions import Predictions
from mercer.cli.thresholds import Choice, ThresholdRule
from mercer.compute.arrays import Indices
from mercer.data.folds import FOLDS, Split
from mercer.errors import listed
from mercer.io import DataError, DataWarning, PreparedModel
from mercer.selection.study import Setting
from mercer.validation.intervals import Tested
from mercer.validation.nesting import advisers, best_setting
from mercer.validation.trial import Sample

LARGE = 5000  # rows, from which one fold's score is good to about 3 points, and further fits are felt

_STEP = "estimator__"  # as `PreparedModel.as_pipeline` names it


@dataclass(frozen=True)
class Recipe:
    """An unfitted model, and what is to be chosen for it.

    Attributes
    ----------
    tuned : the estimator's parameters that a search is to choose.
    metric, scorer : what the search goes by; None for a regression's own loss.
    rule : what chooses the threshold, if that is not fixed.
    seconds : the search's time limit.
    """

    model: PreparedModel
    tuned: Sequence[str] = ()
    metric: str | None = None
    scorer: Any = None
    rule: ThresholdRule | None = None
    seconds: float | None = None

    @property
    def chooses(self) -> bool:
        return bool(self.tuned or self.rule)

    def with_setting(self, setting: Setting) -> PreparedModel:
        model = clone(self.model)
        model.estimator.set_params(**setting)
        return model


class Validated(NamedTuple):
    by_fold: list[Predictions]
    measures: dict[str, Any]
    comparison: Comparison


@dataclass(eq=False)
class Run:
    """A recipe on some rows. Each search and each fit is made when it is first needed, and only once.

    Attributes
    ----------
    numbers : each row's position among the file's examples, for messages.
    count : the number of folds, as far as the rows allow.
    keeps_models : whether the folds' models are kept, and not only their predictions.
    """

    recipe: Recipe
    sample: Sample
    numbers: Indices
    count: int
    report: Reporter
    keeps_models: bool = False
    seconds: dict[str, float] = field(default_factory=dict, init=False)  # of the "search" and of the "fit"
    _known: dict[tuple[Any, ...], Predictions] = field(default_factory=dict, init=False)
    _models: dict[tuple[Any, ...], PreparedModel] = field(default_factory=dict, init=False)

    @cached_property
    def splits(self) -> list[Split]:
        return self.sample.plan.splits(self.count)

    @cached_property
    def search(self) -> KernelSearchCV:
        recipe, start = self.recipe, time.perf_counter()
        pipeline, X, y = clone(recipe.model).as_pipeline(self.sample.X, self.sample.y)
        search = KernelSearchCV(
            pipeline,
            [_STEP + name for name in recipe.tuned],
            cv=self.splits,
            scoring=recipe.scorer,
            refit=False,
            n_jobs=recipe.model.estimator.n_jobs,
            verbose=self.report.shows_bars,
            max_time=recipe.seconds,
        )
        self.report.progress(f"Tuning on {len(self.splits)} folds")
        with in_folds():
            warnings.filterwarnings("ignore", "The best setting scores")  # the report compares the honest score
            replace(self.sample, X=X, y=y).fit(search)
        self.seconds["search"] = time.perf_counter() - start
        return search

    def setting(self, folds: Sequence[int] | None = None) -> Setting:
        """The estimator's parameters that do best on these folds, or on all."""
        if not self.recipe.tuned:
            return {}
        best = self.search.best_params_ if folds is None else best_setting(self.search, folds)
        return {name.removeprefix(_STEP): value for name, value in best.items()}

    def choice(self, folds: Sequence[int] | None = None) -> Choice:
        """The threshold that the rule gives on these folds, or on all."""
        pooled = Predictions.joined(self.held_out(self.setting(folds), folds))
        assert self.recipe.rule is not None and pooled.scores is not None
        return self.recipe.rule.choose(pooled.truth == self.recipe.model.positive, pooled.scores, pooled.weights)

    @cached_property
    def model(self) -> PreparedModel:
        """With all that was chosen, and fitted to all the rows."""
        model = self.recipe.with_setting(self.setting())
        if self.recipe.rule is not None:
            model.threshold = self.choice().threshold
        fit = partial(_fit, model, self.sample, self.numbers)
        self.seconds["fit"] = timed_fit(self.report, model, len(self.numbers), fit)
        return model

    def held_out(self, setting: Setting, folds: Sequence[int] | None = None) -> list[Predictions]:
        """One setting's predictions on these folds, or on all."""
        folds = range(len(self.splits)) if folds is None else folds
        for fold in folds:
            if (key := (fold, *setting.items())) not in self._known:
                self.report.progress(f"Fitting fold {fold + 1} of {len(self.splits)}")
                (train, test), model = self.splits[fold], self.recipe.with_setting(setting)
                with in_folds():
                    _fit(model, self.sample.take(train), self.numbers[train])
                    self._known[key] = self._predictions(model, test)
                if self.keeps_models:
                    self._models[key] = model
        return [self._known[fold, *setting.items()] for fold in folds]

    def _honest(self, fold: int, model: PreparedModel) -> Predictions:
        """A fold's predictions, by a model that chose its settings and its threshold without them."""
        if not self.recipe.chooses:
            return self.held_out({}, [fold])[0]
        if not (others := advisers(self.sample.plan, self.splits, fold)):
            return self._nested(fold)
        (predictions,) = self.held_out(self.setting(others), [fold])
        if self.recipe.rule is None:
            return predictions
        return predictions.cut_at(self.choice(others).threshold, model)

    def validated(self, folds: Sequence[int], metric: str, model: PreparedModel) -> Validated:
        """The honest predictions on these folds, and their measures. `model` is one that was fitted to all the rows."""
        splits, sample = [self.splits[fold] for fold in folds], self.sample
        by_fold, trivial = [self._honest(fold, model) for fold in folds], []
        for (train, _), predictions in zip(splits, by_fold, strict=True):
            trivial.append(predictions.by_guessing(*sample.known_to_baseline(train), model))
        comparison = Comparison(
            Predictions.joined(by_fold), Predictions.joined(trivial), Tested.of(sample.plan, splits)
        )
        return Validated(by_fold, judged(comparison, model, metric), comparison)

    def fold_model(self, fold: int) -> PreparedModel:
        """The model with the chosen setting that was fitted without a fold. The run must keep its models."""
        self.held_out(setting := self.setting(), [fold])
        return self._models[fold, *setting.items()]

    def _nested(self, fold: int) -> Predictions:
        """The whole recipe runs on the fold's training rows. On many rows it holds out just a third of them, once."""
        self.report.progress(f"Choosing again without fold {fold + 1} of {len(self.splits)}")
        recipe, (train, test) = self.recipe, self.splits[fold]
        if recipe.tuned and (recipe.seconds or self.search.status_ != "complete"):  # together, as long again
            recipe = replace(recipe, seconds=(recipe.seconds or self.seconds["search"]) / len(self.splits))
        count = 3 if (is_large := len(self.numbers) >= LARGE) else min(self.count, FOLDS)
        inner = Run(recipe, self.sample.take(train), self.numbers[train], count, Reporter(True, quiet=True))
        if not inner.sample.plan.can_split:  # nothing could be chosen from so few rows
            inner.recipe = Recipe(recipe.model)
        elif is_large:
            inner.splits = inner.splits[-1:]
        with in_folds():
            warnings.filterwarnings("ignore", "The search ran out of time")
            return self._predictions(inner.model, test)

    def _predictions(self, model: PreparedModel, rows: Indices) -> Predictions:
        test = self.sample.take(rows)
        return Predictions.of(model, test.X, test.y, test.weights, classes=self.sample.plan.classes)


def timed_fit(report: Reporter, model: PreparedModel, rows: int, fit: Callable[[], object]) -> float:
    """Run a model's fit to so many rows, and show its progress. Returns the seconds that it took."""
    report.progress(f"Fitting {rows:,} rows")
    model.estimator.set_params(verbose=report.shows_bars)
    start = time.perf_counter()
    fit()
    seconds = time.perf_counter() - start
    for estimator in (model.estimator, model.estimator_):  # a saved model should be silent
        estimator.set_params(verbose=False)
    return seconds


def _fit(model: PreparedModel, sample: Sample, numbers: Indices) -> None:
    try:
        sample.fit(model)
    except NotSeparableError as error:
        raise DataError(
            "The hard margin was not found under this kernel, to float64's precision. Counting labelled rows from 1, "
            f"these conflict: {listed((numbers[error.rows] + 1).tolist())}. Give a finite -C, or correct them."
        ) from error


@contextlib.contextmanager
def in_folds() -> Iterator[None]:
    """Silence what is usual in a fold: its test rows may have a category that it never saw, or lack a class."""
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        warnings.filterwarnings("ignore", category=UserWarning, module="sklearn.metrics")
        yield
