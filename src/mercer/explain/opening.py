"""A model opened up: the features that its steps make of some rows, and the function of those that it ends in."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from mercer.compute.arrays import Collection, Floats, Indices
from mercer.data.collections import count, take
from mercer.errors import listed
from mercer.explain.inputs import column_names
from mercer.fitting.coding import class_pairs
from mercer.io import LibsvmModel, PreparedModel
from mercer.io.preparation.sources import is_passthrough, positions, sources
from mercer.kernels import Expansion
from mercer.process import GaussianProcessRegressor
from mercer.tables.estimator import TableEstimator

METHODS = ("decision_function", "predict_proba", "predict", "transform", "predict_log_proba", "score_samples")

Function = Callable[[Collection], Any]


@dataclass(frozen=True, eq=False)
class Opened:
    """The model's answer is `shift + scale * function(features)`.

    Attributes
    ----------
    estimator : the one in which the model ends.
    owners : the input column that each feature is made from; None if some are made from several.
    transform : makes such features of other rows.
    method : the estimator's method that `function` is; None for its own function f.
    """

    estimator: Any
    features: Collection
    owners: Indices | None
    transform: Function = lambda X: X
    function: Function = lambda features: features
    method: str | None = None
    scale: float = 1.0
    shift: float = 0.0

    @classmethod
    def of(cls, model: Any, X: Collection, method: str | None = None) -> "Opened":
        if method is not None and method not in METHODS:
            raise ValueError(f"method must be None, or one of {listed(METHODS)}. Got {method!r}.")
        start = cls(model, X, np.arange(X.shape[1]))
        if not hasattr(model, "fit"):
            if not callable(model) or method is not None:
                raise TypeError(f"Give a fitted model, or else a function of rows and no method. Got {model!r}.")
            return replace(start, function=model)
        check_is_fitted(model)
        if get_tags(model).input_tags.pairwise:
            raise ValueError("With a precomputed kernel, X holds no features to explain. Fit with a Kernel object.")
        return _with_function(_unwrapped(start), method)

    def values(self, features: Collection) -> Floats:
        """The function, before any scale and shift, with a column for each output."""
        values = np.asarray(self.function(features))
        if values.dtype.kind not in "biuf" or values.shape[:1] != (count(features),) or values.ndim > 2:
            raise ValueError(
                f"Only a number for each row, or a row of them, can be explained, and the model gave {values.dtype} of "
                f"shape {values.shape} for {count(features)} rows. Use its decision values or its probabilities."
            )
        if not np.isfinite(values).all():
            raise ValueError("The model's answer is NaN or infinite on some rows, or on mixtures of them.")
        return values.reshape(len(values), -1).astype(np.float64)

    def outputs(self, size: int) -> list[Any] | None:
        """The names of so many outputs: classes, pairs of classes with the favoured one first, or numbers."""
        if size == 1:
            return None
        classes = np.asarray(getattr(self.estimator, "classes_", range(size))).tolist()
        scheme = getattr(self.estimator, "multi_class_", "ovo" if isinstance(self.estimator, LibsvmModel) else None)
        is_shaped = (
            self.method == "decision_function" and getattr(self.estimator, "decision_function_shape", "") == "ovo"
        )
        if (self.method is None and scheme == "ovo") or (is_shaped and scheme != "multilabel"):
            return [(classes[first], classes[second]) for first, second in zip(*class_pairs(len(classes)), strict=True)]
        return classes if len(classes) == size else list(range(size))


def _unwrapped(start: Opened) -> Opened:
    """Past every search, threshold, pipeline and preparation."""
    model = start.estimator
    if hasattr(model, "best_estimator_"):
        return _unwrapped(replace(start, estimator=model.best_estimator_))
    if isinstance(model, TunedThresholdClassifierCV | FixedThresholdClassifier | FrozenEstimator):
        return _unwrapped(replace(start, estimator=vars(model).get("estimator_", model.estimator)))
    if isinstance(model, Pipeline):
        *steps, last = (step for _, step in model.steps if not is_passthrough(step))
        opened = reduce(lambda so_far, step: _through(so_far, step, step.transform), steps, start)
        return _unwrapped(replace(opened, estimator=last))
    if not isinstance(model, PreparedModel):
        return start
    opened = replace(_through(start, model.preparation_, model.features), estimator=model.estimator_)
    if is_regressor(model):
        shift = start.shift + start.scale * model.target_mean_
        opened = replace(opened, scale=start.scale * model.target_scale_, shift=shift)
    return _unwrapped(opened)


def _through(start: Opened, step: Any, transform: Function) -> Opened:
    features = transform(start.features)  # first, since it names a wrong column
    origins = None if start.owners is None else sources(step, column_names(start.features))
    return _mapped(start, transform, features, origins)


def _mapped(start: Opened, transform: Function, features: Collection, origins: Any) -> Opened:
    """After a step whose features come from the columns at these positions, if that is known."""
    is_known = start.owners is not None and origins is not None and np.shape(features)[1:] == (len(origins),)
    owners = start.owners[origins] if is_known else None  # type: ignore[index]
    return replace(start, features=features, owners=owners, transform=lambda X: transform(start.transform(X)))


def _with_function(start: Opened, method: str | None) -> Opened:
    estimator = start.estimator
    if method is None and isinstance(estimator, TableEstimator):
        coded, columns = estimator.coded(start.features), estimator.coded_columns()
        names = None if estimator.encoder_ is None else getattr(start.features, "columns", estimator.feature_names_in_)
        origins = columns if names is None else positions(columns, names)
        return replace(_mapped(start, estimator.coded, coded, origins), function=estimator.function_of)
    usual = next((name for name in METHODS if hasattr(estimator, name)), METHODS[0])
    if not hasattr(estimator, method or usual) or ((method or usual) == "predict" and is_classifier(estimator)):
        raise ValueError(f"{type(estimator).__name__} has no {method or 'method'} that gives numbers to explain.")
    if method is not None or not isinstance(f := getattr(estimator, "function_", None), Expansion):
        return replace(start, function=getattr(estimator, method or usual), method=method or usual)
    getattr(estimator, usual)(take(start.features, slice(1)))  # it names a wrong column
    if isinstance(estimator, LibsvmModel):
        return _as_wide_as(start, estimator)
    f = estimator.posterior_mean() if isinstance(estimator, GaussianProcessRegressor) else f
    return replace(start, function=f)


def _as_wide_as(start: Opened, model: LibsvmModel) -> Opened:
    """LIBSVM's rows and support vectors end at their last value that is not 0."""
    given = start.features.shape[1]
    width = max(given, model.n_features_in_)

    def padded(X: Collection) -> Collection:
        return sparse.hstack([sparse.csr_array(X), sparse.csr_array((count(X), width - given))], format="csr")

    opened = _mapped(start, padded, padded(start.features), np.arange(width).clip(max=given - 1))
    return replace(opened, function=model.function_on(width))


def contrasts(outputs: list[Any], values: Floats, labels: Any) -> tuple[Floats, list[Any]]:
    """For each row, the outputs' weights that set its class in `labels` against its nearest rival; and that rival."""
    weights, rivals = np.zeros(values.shape), []
    for own, row, label in zip(weights, values, np.asarray(labels).tolist(), strict=True):
        if isinstance(outputs[0], tuple):
            signs = np.array([(first == label) - (second == label) for first, second in outputs])
            nearest = int(np.where(signs != 0, signs * row, np.inf).argmin())
            own[nearest] = signs[nearest]
            rivals.append(outputs[nearest][int(signs[nearest] > 0)])
        else:
            own[outputs.index(label)] = 1.0
            own[nearest := int(np.where(own > 0, -np.inf, row).argmax())] = -1.0
            rivals.append(outputs[nearest])
    return weights, rivals


def output_number(outputs: list[Any] | None, output: Any) -> int:
    """The position of the output that a user has named."""
    if outputs is None and output is not None:
        raise ValueError("The model has only one output, so leave output as None.")
    if outputs is not None and output not in outputs:
        raise ValueError(f"The model has several outputs. Set output to one of {listed(outputs, 12)}, not {output!r}.")
    return 0 if outputs is None else outputs.index(output)
