"""Keeping a model's answers for held-out rows, so that a scorer can judge any part of them without the model."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, is_regressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import average_precision_score, check_scoring, roc_auc_score

from mercer.compute.arrays import Array, Floats, Indices
from mercer.estimators.base import KernelMachine
from mercer.estimators.prediction import HeldOutValues
from mercer.selection.folds import ranks
from mercer.sklearn_private import (
    BaseScorer,
    BaseSearchCV,
    metric_of,
    negates,
    num_samples,
    response_methods,
    scorer_arguments,
    with_labels,
)
from mercer.validation.areas import Area, auc, average_precision
from mercer.validation.intervals import Measure, Metric

Answers = dict[str, Array]  # by the method that gave them

_BY_CLASS = ("balanced_accuracy", "f1", "fbeta", "precision", "recall", "jaccard")
_SHARES = ("accuracy", "top_k_accuracy", "roc_auc", "average_precision", *_BY_CLASS)
_AT_MOST_ONE = ("r2", "d2_", "explained_variance", "matthews_corrcoef", "cohen_kappa")  # by how their names begin


@dataclass(frozen=True, eq=False)
class Scoring:
    """A scorer, and what it asks of a model. `classes` is None unless the model is a classifier of one label a row."""

    scorer: Any
    name: str
    classes: Array | None
    is_regression: bool

    @classmethod
    def of(cls, model: BaseEstimator, scoring: Any, classes: Array | None) -> Self:
        if scoring is None and isinstance(model, BaseSearchCV) and not isinstance(model.scoring, list | tuple | dict):
            scoring = model.scoring
        if scoring is None:
            scoring = "r2" if is_regressor(model) else "accuracy"
        if not (isinstance(scoring, str) or callable(scoring)):
            raise ValueError(f"scoring must be one scorer, by its name or as a function. Got {scoring!r}.")
        scorer = check_scoring(model, scoring)
        name = scoring if isinstance(scoring, str) else metric_of(scorer) or getattr(scoring, "__name__", "score")
        if classes is not None and not ranks(scorer) and response_methods(scorer) != "predict":
            scorer = with_labels(scorer, classes)  # some of the rows may lack a class
        return cls(scorer, name, classes, is_regressor(model))

    @property
    def replays(self) -> bool:
        """Whether the scorer only compares y with the model's answers. If not, it gets each fold's model itself."""
        return isinstance(self.scorer, BaseScorer)

    @property
    def metric(self) -> Metric:
        function = metric_of(self.scorer)
        name, is_ranking = function.removesuffix("_score"), ranks(self.scorer)
        if negates(self.scorer):
            return Metric(most=0.0) if function.endswith(("_error", "_loss", "_deviance")) else Metric()
        if name in _SHARES:
            return Metric(0.0, 1.0, is_ranking, is_ranking or name in _BY_CLASS)
        return Metric(most=1.0) if name.startswith(_AT_MOST_ONE) else Metric(ranks=is_ranking)

    def answers(self, model: BaseEstimator, X: Any, methods: Sequence[str]) -> Answers:
        """A fitted model's predictions, what else the scorer reads, and those of the `methods` that it has."""
        read = np.ravel(response_methods(self.scorer)).tolist() if self.replays else []
        names = ["predict", *[name for name in read if hasattr(model, name)][:1], *methods]
        names = [name for name in dict.fromkeys(names) if hasattr(model, name)]
        if len(names) > 1 and isinstance(model, KernelMachine) and type(model).__module__.startswith("mercer."):
            X = HeldOutValues(model.evaluate(X))
        answers = {name: np.asarray(getattr(model, name)(X)) for name in names}
        if self.classes is not None and len(own := model.classes_) < len(self.classes):
            answers |= {name: widened(answers[name], name, own, self.classes) for name in answers.keys() - {"predict"}}
        return answers

    def trivial(self, y: Array, weights: Floats | None) -> BaseEstimator:
        """The model that ignores X: it predicts the commonest class and each class's share, or the mean."""
        kind = DummyRegressor if self.is_regression else _LabelShares if _are_labels(y) else _Majority
        return kind().fit(y, y, weights)

    def measure(self, answers: Answers, y: Array, weights: Floats | None) -> Measure:
        """The scorer, as a function of some of the answers' positions."""
        is_multilabel = not self.is_regression and _are_labels(y)
        replay = _Replay(answers, _label_classes(y) if is_multilabel else self.classes, self.is_regression)
        needs_classes = len(self.classes) if self.classes is not None and ranks(self.scorer) else 0
        if (area := self._area) is not None and self.classes is not None:
            scores = next(answers[name] for name in np.ravel(response_methods(self.scorer)) if name in answers)
            scores, is_positive = scores.reshape(len(y), -1)[:, -1], y == self.classes[1]

        def measure(positions: Indices) -> float:
            if weights is not None:
                positions = positions[weights[positions] > 0]
            if not len(positions) or (needs_classes and len(np.unique(y[positions])) < needs_classes):
                return math.nan
            params = {} if weights is None else {"sample_weight": weights[positions]}
            if area is not None:
                return area(is_positive[positions], scores[positions], params.get("sample_weight"))
            # A part of the rows may lack a class, or have one row.
            with (
                warnings.catch_warnings(action="ignore", category=UserWarning),
                config_context(skip_parameter_validation=True),
            ):
                return float(self.scorer(replay, positions, y[positions], **params))

        return measure

    @cached_property
    def _area(self) -> Area | None:
        """A quicker equal of the scorer, if that is a plain area for the second of two classes."""
        if self.classes is None or len(self.classes) != 2:
            return None
        equals: dict[Any, Area] = {roc_auc_score: auc}
        if self.classes[1] == 1:  # the class that scikit-learn takes for the positive one
            equals[average_precision_score] = average_precision
        for function, area in equals.items():
            given = scorer_arguments(self.scorer, function)
            if given and given["greater_is_better"] and not given["keywords"]:
                return area
        return None


def joined(parts: Sequence[Answers]) -> Answers:
    """The answers of several folds, in turn. A method whose columns differ between them is left out."""
    alike = [name for name in parts[0] if len({part[name].shape[1:] if name in part else None for part in parts}) == 1]
    return {name: np.concatenate([part[name] for part in parts]) for name in alike}


def widened(values: Floats, method: str, own: Array, classes: Any) -> Floats:
    """A fold's scores or probabilities with a column for each class. One that the fold never saw comes last."""
    values = np.c_[-values, values] if values.ndim == 1 else values
    if values.shape[1] != len(own):  # they are those of pairs
        return values
    is_probability = method == "predict_proba"
    wide = np.full((len(values), len(classes)), 0.0 if is_probability else values.min() - 1)
    wide[:, np.isin(classes, own)] = values
    return wide if is_probability or len(classes) > 2 else wide[:, 1] - wide[:, 0]


class _Majority(DummyClassifier):
    def decision_function(self, X: Any) -> Floats:
        return np.zeros(len(X) if len(self.classes_) == 2 else (len(X), len(self.classes_)))


class _LabelShares(ClassifierMixin, BaseEstimator):
    """The multi-label model that ignores X. It predicts the labels that most rows have."""

    def fit(self, X: Any, y: Array, sample_weight: Floats | None = None) -> Self:
        self.classes_, self.shares_ = _label_classes(y), np.average(y, axis=0, weights=sample_weight)
        return self

    def predict_proba(self, X: Any) -> Floats:
        return np.tile(self.shares_, (num_samples(X), 1))

    def decision_function(self, X: Any) -> Floats:
        return self.predict_proba(X) - 0.5

    def predict(self, X: Any) -> Array:
        return (self.decision_function(X) > 0).astype(np.intp)


def _are_labels(y: Array) -> bool:
    return y.ndim == 2 and bool(np.isin(y, (0, 1)).all())


def _label_classes(y: Array) -> Array:
    """The classes 0 and 1 for each label, by which a scorer tells two labels from two classes."""
    return np.tile([0, 1], (y.shape[1], 1))


class _Replay(BaseEstimator):
    """Stands in for a model. Its X is positions among answers that are already known."""

    def __init__(self, answers: Answers, classes: Array | None, is_regression: bool) -> None:
        self.answers, self.classes, self.is_regression = answers, classes, is_regression
        self.classes_ = classes
        for name, values in answers.items():
            setattr(self, name, _named(name, values))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "regressor" if self.is_regression else None if self.classes is None else "classifier"
        return tags


def _named(name: str, values: Array) -> Any:
    def method(positions: Indices) -> Array:
        return values[positions]

    method.__name__ = name  # by which scikit-learn tells probabilities from decision values
    return method
