"""Scoring a fold's model, from the values that its fit already found where there are any."""

import contextlib
import copy
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier
from sklearn.metrics._scorer import _BaseScorer, _MultimetricScorer, _PassthroughScorer
from sklearn.model_selection._validation import _score

from mercer import losses
from mercer.compute.arrays import Collection, Floats, Indices
from mercer.estimators import SVC, SVR
from mercer.estimators.general import RegularizedMachine
from mercer.estimators.pairs import PairwiseClassifier
from mercer.selection.folds import Fold, transformers
from mercer.selection.study import Study, final_step, prepares_rows


class _Known:
    """Stands in for a model's `function_`, on the one set of rows where its values are known."""

    def __init__(self, values: Floats, function: Any) -> None:
        self._values, self.intercept, self._is_vector = values, function.intercept, function.stored_coef.ndim == 1

    def evaluate(self, X: Collection, n_jobs: int | None = None) -> Floats:
        return self._values[0] if self._is_vector else self._values.T

    def batches(self, X: Collection, n_jobs: int | None, float32: bool) -> Iterator[tuple[slice, Floats, None]]:
        yield slice(0, self._values.shape[1]), self._values, None


class HeldOutLoss(_PassthroughScorer):
    """Scores a model by its own mean loss, negated. For the hinge it is the error rate, as in the span estimate."""

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        model = final_step(estimator)
        X = estimator[:-1].transform(X) if transformers(estimator) else X
        if prepares_rows(model):  # its loss is that of the standardised target
            y = (np.asarray(y, np.float64) - model.target_mean_) / model.target_scale_
            X, model = model.features(X), model.estimator_
        loss = loss_of(model)
        if not is_classifier(model):
            f = model._values(X)
            costs = loss.value(np.asarray(y, np.float64).reshape(f.shape), f).reshape(len(f), -1).mean(axis=1)
        elif isinstance(loss, losses.Hinge):
            costs = model.predict(X) != np.ravel(y)
        else:
            margins = model.margins(X, y)
            costs = loss.value(np.ones(len(margins)), margins)
        return -float(np.average(costs, weights=sample_weight))

    def __repr__(self) -> str:
        return "the estimator's loss, negated"


def loss_of(model: Any) -> Any:
    """The loss that a model minimises, or None. The ν forms have none that is fixed."""
    if isinstance(model, RegularizedMachine):
        return model._make_loss()
    if isinstance(model, SVR):
        return losses.EpsilonInsensitive(model.epsilon)
    return losses.Hinge() if isinstance(model, SVC) else None


def with_values(model: Any, values: Floats) -> Any:
    """A copy of a fitted model that answers with these values of f, a row for each output, whatever it is asked."""
    model = copy.copy(model)
    model.function_ = _Known(values, model.function_)
    return model


def only_predicts(scorer: Any) -> bool:
    """Whether a scorer does no more than compare y with predictions on the rows that it is given."""
    return all(isinstance(part, _BaseScorer | _PassthroughScorer) for part in _parts(scorer))


def needs_probabilities(scorer: Any) -> bool:
    """Whether a scorer might call `predict_proba` on a model that also has `decision_function`."""
    methods = (np.ravel(getattr(part, "_response_method", "score"))[0] for part in _parts(scorer))
    return not only_predicts(scorer) or any("proba" in method for method in methods)


def score(study: Study, fold: Fold, model: Any, values: Floats | None, on_test: bool, in_place: bool) -> Any:
    """The scorer's verdict on a fold's test or training rows. `values` is f on the test rows, if it is known."""
    is_simple = only_predicts(study.scorer)
    if is_simple and values is not None:
        model = with_values(model, values)
    try:
        estimator, (X, y, params) = fold.for_scoring(model, on_test, is_simple, in_place)
    except Exception as error:  # the transformers refuse the test rows
        if study.error_score == "raise":
            raise
        warnings.warn(f"Scoring failed, so this fold's score is {study.error_score}: {error}", stacklevel=2)
        return failed_scores(study)
    if _is_plain_accuracy(study.scorer, estimator, y, params):
        with contextlib.suppress(Exception):  # the scorer will meet the same error, and report it
            return float(np.mean(estimator.predict(X) == y))
    return _score(estimator, X, y, study.scorer, params, study.error_score)


def failed_scores(study: Study) -> Any:
    if isinstance(study.scorer, _MultimetricScorer):
        return dict.fromkeys(study.scorer._scorers, study.error_score)
    return study.error_score


def majority_score(study: Study, metric: str) -> float | None:
    """The mean score of a classifier that ignores X, or None if the scorer cannot judge one."""
    scorer = study.scorer._scorers[metric] if isinstance(study.scorer, _MultimetricScorer) else study.scorer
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
    is_default = type(scorer) is _PassthroughScorer and type(model).score is PairwiseClassifier.score and not params
    is_plain = isinstance(y, np.ndarray) and y.ndim == 1 and len(y) > 0 and y.dtype.kind in "biufU"
    return is_default and is_plain and isinstance(model, PairwiseClassifier) and bool((y == y).all())


def _parts(scorer: Any) -> list[Any]:
    return list(scorer._scorers.values()) if isinstance(scorer, _MultimetricScorer) else [scorer]
