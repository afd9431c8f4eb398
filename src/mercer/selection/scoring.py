"""Scoring a fold's model, from the values that its fit already found where there are any."""

import contextlib
import warnings
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier

from mercer import losses
from mercer.compute.arrays import Floats, Indices
from mercer.estimators.classifier import Classifier
from mercer.estimators.prediction import HeldOutValues
from mercer.selection.folds import Fold, transformers
from mercer.selection.study import Study, final_step, prepares_rows
from mercer.sklearn_private import (
    BaseScorer,
    PassthroughScorer,
    call_scorer,
    named_scorers,
    response_methods,
)


class HeldOutLoss(PassthroughScorer):
    """Scores a model by its own mean loss, negated. For the hinge it is the error rate, as in the span estimate."""

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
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
            costs = model.predict(X) != np.ravel(y)
        else:
            margins = model.margins(X, y)
            costs = loss.value(np.ones(len(margins)), margins)
        return -float(np.average(costs, weights=sample_weight))

    def __repr__(self) -> str:
        return "the estimator's loss, negated"


def _loss_of(model: Any) -> losses.Loss:
    """The loss that a fitted model has minimised. The support vector machines do not keep theirs."""
    if hasattr(model, "loss_"):
        return model.loss_
    return losses.Hinge() if is_classifier(model) else losses.EpsilonInsensitive(model.epsilon)


def only_predicts(scorer: Any) -> bool:
    """Whether a scorer does no more than compare y with predictions on the rows that it is given."""
    return all(isinstance(part, BaseScorer | PassthroughScorer) for part in _parts(scorer))


def needs_probabilities(scorer: Any) -> bool:
    """Whether a scorer might call `predict_proba` on a model that also has `decision_function`."""
    methods = (np.ravel(response_methods(part))[0] for part in _parts(scorer))
    return not only_predicts(scorer) or any("proba" in method for method in methods)


def score(study: Study, fold: Fold, model: Any, values: Floats | None, on_test: bool, in_place: bool) -> Any:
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
    y, weights, scores = np.asarray(study.y), study.score_params.get("sample_weight"), []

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


def _is_plain_accuracy(scorer: Any, model: Any, y: Any, params: dict[str, Any]) -> bool:
    """The default score, on labels that the fit has checked. scikit-learn's checks would cost more than a warm fit."""
    is_default = type(scorer) is PassthroughScorer and type(model).score is Classifier.score and not params
    is_plain = isinstance(y, np.ndarray) and y.ndim == 1 and len(y) > 0 and y.dtype.kind in "biufU"
    return is_default and is_plain and isinstance(model, Classifier) and bool((y == y).all())


def _parts(scorer: Any) -> list[Any]:
    return list((named_scorers(scorer) or {"score": scorer}).values())
