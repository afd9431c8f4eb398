"""One split of the data as the final estimator sees it, after any transformers; and a model's score on it."""

import contextlib
import copy
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object

from mercer import losses
from mercer.compute.arrays import Floats, Indices
from mercer.data.folds import FoldPlan
from mercer.data.rows import dense_targets
from mercer.estimators.base import KernelMachine
from mercer.estimators.classifier import Classifier
from mercer.estimators.prediction import HeldOutValues
from mercer.selection.inner_folds import tie_folds
from mercer.selection.study import Setting, Study, final_step, prepares_rows
from mercer.sklearn_private import (
    BaseScorer,
    PassthroughScorer,
    call_scorer,
    check_method_params,
    metric_of,
    named_scorers,
    response_methods,
    safe_indexing,
    safe_split,
)


class Arguments(NamedTuple):
    """The arguments of a call to `fit` or to a scorer."""

    X: Any
    y: Any
    params: dict[str, Any]


class _Tap(BaseEstimator):
    """Stands in for a pipeline's last step, and hands over whatever the pipeline would have given that step."""

    def __init__(self, final: Any) -> None:
        self.final = final

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        self.sample_ = Arguments(X, y, params)
        return self

    def predict(self, X: Any) -> Any:
        return X

    def get_metadata_routing(self) -> Any:
        return get_routing_for_object(self.final)


@dataclass(eq=False)
class Fold:
    """Training and test rows. In a pipeline, the transformers are fitted once, on the training rows alone.

    Attributes
    ----------
    whole : the final estimator's arguments for all the rows, if nothing transforms them.
    head : the fitted transformers, and then a tap.
    error : what went wrong in fitting them.
    """

    study: Study
    train: Indices
    test: Indices
    whole: Arguments | None = None
    head: Pipeline | None = None
    error: Exception | None = None

    @classmethod
    def all_of(cls, study: Study, setting: Setting) -> list["Fold"]:
        whole, head = Arguments(study.X, study.y, study.fit_params), None
        if isinstance(study.estimator, Pipeline):
            pipeline = study.configured(setting)
            if transformers(pipeline):
                return [cls(study, train, test).with_transformers(pipeline) for train, test in study.splits]
            head = _tapped(pipeline, whole, study.plan)
            whole = final_step(head).sample_
        return [cls(study, train, test, whole, head) for train, test in study.splits]

    @cached_property
    def plan(self) -> FoldPlan:
        """That of the training rows."""
        return self.study.plan.take(self.train)

    def for_fitting(self, model: BaseEstimator) -> Arguments:
        """What the final estimator is fitted on."""
        if self.error is not None:
            raise self.error
        if self.whole is None:
            return final_step(self.head).sample_
        return self._raw(model, self.train, self.whole.params)

    def for_scoring(self, model: BaseEstimator, on_test: bool, bare: bool, in_place: bool) -> tuple[Any, Arguments]:
        """An estimator and the rows to score it on.

        If `bare`, they may be the final estimator and its features; if not, they are the user's kind of estimator
        and rows. `in_place` says that the model was fitted on all of X, with no weight outside the training rows.
        """
        rows, params = self.test if on_test else self.train, self.study.score_params
        if self.head is None or (bare and self.whole is not None):
            return model, self._raw(None if in_place else model, rows, params)
        if bare and on_test:
            return model, self._test_features
        pipeline = copy.copy(self.head)
        pipeline.steps = [*pipeline.steps[:-1], (pipeline.steps[-1][0], model)]
        return pipeline, self._raw(None if in_place else pipeline, rows, params)

    @cached_property
    def test_targets(self) -> tuple[Any, dict[str, Any]]:
        """y and the scorer's other arguments on the test rows."""
        X, y = self.study.X, self.study.y
        return None if y is None else safe_indexing(y, self.test), check_method_params(
            X, self.study.score_params, self.test
        )

    @cached_property
    def _test_features(self) -> Arguments:
        assert self.head is not None
        sample = self._raw(self.study.estimator, self.test, self.study.score_params)
        return sample._replace(X=self.head.predict(sample.X))

    def with_transformers(self, pipeline: Pipeline) -> Self:
        """This fold, with the pipeline's transformers fitted on its training rows."""
        try:
            self.head = _tapped(pipeline, self._raw(pipeline, self.train, self.study.fit_params), self.plan)
        except Exception as error:
            if self.study.error_score == "raise":
                raise
            self.error = error
        return self

    def _raw(self, estimator: BaseEstimator, rows: Indices, params: dict[str, Any]) -> Arguments:
        """Rows of the user's data. If `estimator` takes a kernel matrix, only the training rows' columns."""
        X, y = self.study.X, self.study.y
        params = check_method_params(X, params, rows)
        if estimator is not None and get_tags(estimator).input_tags.pairwise:
            X, y = safe_split(estimator, X, y, rows, self.train)
            return Arguments(X, y, params)
        return Arguments(safe_indexing(X, rows), None if y is None else safe_indexing(y, rows), params)


def transformers(estimator: BaseEstimator) -> list[Any]:
    steps = estimator.steps[:-1] if isinstance(estimator, Pipeline) else []
    return [step for _, step in steps if step is not None and not isinstance(step, str)]


def is_made_of_steps(model: BaseEstimator) -> bool:
    """Whether a model's `fit` is an exact one of the usual steps, which can then be taken one at a time."""
    return (
        isinstance(model, KernelMachine) and type(model).fit.__module__.startswith("mercer.") and not model.has_centers
    )


def reads_targets(step: BaseEstimator) -> bool:
    """Whether a transformer, or as in a `ColumnTransformer` any inside it, learns from y."""
    parts = [step, *step.get_params().values()] if hasattr(step, "get_params") else []
    return any(
        hasattr(part, "transform") and hasattr(part, "__sklearn_tags__") and _needs_y(part)
        for part in parts
        if not isinstance(part, type)
    )


def _needs_y(step: BaseEstimator) -> bool:
    return bool(get_tags(step).target_tags.required or hasattr(step, "estimator") or hasattr(step, "score_func"))


def _tapped(pipeline: Pipeline, sample: Arguments, plan: FoldPlan) -> Pipeline:
    pipeline = clone(pipeline)
    pipeline.steps[-1] = (pipeline.steps[-1][0], _Tap(final_step(pipeline)))
    return pipeline.fit(sample.X, sample.y, **sample.params | tie_folds(pipeline, plan, sample.X, sample.y))


class HeldOutLoss(PassthroughScorer):
    """Scores a model by its own mean loss, negated. For the hinge it is the error rate, as in the span estimate."""

    def __call__(self, estimator: BaseEstimator, X: Any, y: Any, sample_weight: Any = None) -> float:
        model = final_step(estimator)
        X = estimator[:-1].transform(X) if transformers(estimator) else X
        if prepares_rows(model):  # its loss is that of the standardised target
            y = (np.asarray(y, np.float64) - model.target_mean_) / model.target_scale_
            X, model = model.features(X), model.estimator_
        loss = _loss_of(model)
        if not is_classifier(model):
            f = model.evaluate(X)
            costs = loss.value(np.asarray(y, np.float64).reshape(f.shape), f).reshape(len(f), -1).mean(axis=1)
        elif isinstance(loss, losses.Hinge):
            predicted = model.predict(X)
            costs = (predicted != np.reshape(y, predicted.shape)).reshape(len(predicted), -1).mean(axis=1)
        else:
            margins = model.margins(X, y)
            costs = loss.value(np.ones(len(margins)), margins)
        return -float(np.average(costs, weights=sample_weight))

    def __repr__(self) -> str:
        return "the estimator's loss, negated"


def _loss_of(model: BaseEstimator) -> losses.Loss:
    """The loss that a fitted model has minimised. The support vector machines do not keep theirs."""
    if hasattr(model, "loss_"):
        return model.loss_
    return losses.Hinge() if is_classifier(model) else losses.EpsilonInsensitive(model.epsilon)


def only_predicts(scorer: Any) -> bool:
    """Whether a scorer does no more than compare y with predictions on the rows that it is given."""
    return all(isinstance(part, BaseScorer | PassthroughScorer) for part in scorers_in(scorer))


def needs_probabilities(scorer: Any) -> bool:
    """Whether a scorer might call `predict_proba` on a model that also has `decision_function`."""
    methods = (np.ravel(response_methods(part))[0] for part in scorers_in(scorer))
    return not only_predicts(scorer) or any("proba" in method for method in methods)


def ranks(scorer: Any) -> bool:
    """Whether a scorer looks only at the order of the rows' scores, as the AUC does."""
    return any(word in metric_of(scorer) for word in ("auc", "average_precision"))


def score(study: Study, fold: Fold, model: BaseEstimator, values: Floats | None, on_test: bool, in_place: bool) -> Any:
    """The scorer's verdict on a fold's test or training rows. `values` is f on the test rows, if it is known."""
    is_simple = only_predicts(study.scorer)
    try:
        if is_simple and values is not None:
            estimator, X, (y, params) = model, HeldOutValues(values), fold.test_targets
        else:
            estimator, (X, y, params) = fold.for_scoring(model, on_test, is_simple, in_place)
    except Exception as error:  # the transformers refuse the test rows
        if study.error_score == "raise":
            raise
        warnings.warn(f"Scoring failed, so this fold's score is {study.error_score}: {error}", stacklevel=2)
        return every_score(study, study.error_score)
    if _is_plain_accuracy(study.scorer, estimator, y, params):
        with contextlib.suppress(Exception):  # the scorer will meet the same error, and report it
            return float(np.mean(estimator.predict(X) == y))
    return call_scorer(estimator, X, y, study.scorer, params, study.error_score)


def every_score(study: Study, value: Any) -> Any:
    """The same value for each of the study's metrics."""
    named = named_scorers(study.scorer)
    return value if named is None else dict.fromkeys(named, value)


def majority_score(study: Study, metric: str) -> float | None:
    """The mean score of a classifier that ignores X, or None if the scorer cannot judge one."""
    scorer = (named_scorers(study.scorer) or {}).get(metric, study.scorer)
    if not only_predicts(scorer):
        return None
    y, weights, scores = np.asarray(dense_targets(study.y)), study.score_params.get("sample_weight"), []

    def weights_of(rows: Indices) -> dict[str, Any]:
        return {} if weights is None else {"sample_weight": np.asarray(weights)[rows]}

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # such as that the precision of a class never predicted is undefined
            for train, test in study.splits:
                constant = DummyClassifier().fit(y[train], y[train], **weights_of(train))
                scores.append(scorer(constant, y[test], y[test], **weights_of(test)))
    except (ValueError, TypeError, AttributeError):
        return None
    return float(np.mean(scores))


def _is_plain_accuracy(scorer: Any, model: BaseEstimator, y: Any, params: dict[str, Any]) -> bool:
    """The default score, on labels that the fit has checked. scikit-learn's checks would cost more than a warm fit."""
    is_default = type(scorer) is PassthroughScorer and type(model).score is Classifier.score and not params
    is_plain = isinstance(y, np.ndarray) and y.ndim == 1 and len(y) > 0 and y.dtype.kind in "biufU"
    return is_default and is_plain and isinstance(model, Classifier) and bool((y == y).all())


def scorers_in(scorer: Any) -> list[Any]:
    """The scorer, or each part of a scorer of several metrics."""
    return list((named_scorers(scorer) or {"score": scorer}).values())
