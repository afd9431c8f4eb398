"""A whole model as a graph: its inputs, each of its steps, and its answers."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.utils.validation import check_is_fitted

import mercer
from mercer.compute.arrays import Collection
from mercer.io.libsvm_models.model import LibsvmModel
from mercer.io.onnx.answers import Outputs, answers, labels
from mercer.io.onnx.graph import Graph, GraphColumns, refuse, text_in_utf8
from mercer.io.onnx.steps import transformed
from mercer.io.onnx.table_models import table_answers
from mercer.io.onnx.tables import encoded
from mercer.io.preparation.model import PreparedModel
from mercer.io.preparation.sources import is_passthrough
from mercer.tables.encoder import TableEncoder
from mercer.tables.estimator import TableEstimator


def export(model: BaseEstimator, X: Collection | None, dtype: Any) -> Any:
    if not hasattr(model, "fit"):
        raise TypeError(f"to_onnx takes a fitted model, not a {type(model).__name__}.")
    check_is_fitted(model)
    if dtype is None:
        dtype = np.float32 if getattr(X, "dtype", None) == np.float32 else np.float64
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be np.float64 or np.float32, not {dtype!r}.")
    with text_in_utf8():
        return _exported(Graph(dtype, sample=X), model, X)


def _exported(graph: Graph, model: BaseEstimator, X: Collection | None) -> Any:
    steps = flat_steps(model)
    if (names := _column_names(steps)) is None:
        width = _width(steps[0], X)
        graph.require_room(8 * width)  # before anything is made for each column of a hashed feature space
        columns = GraphColumns.matrix(graph, "X", width)
    else:
        columns = GraphColumns.named(graph, names)
    result = graph.model(outputs_of(graph, columns, model), names or ["X"])
    result.producer_version = mercer.__version__
    facts = {"classes": getattr(model, "classes_", None), "features": getattr(steps[0], "feature_names_in_", None)}
    for key, values in facts.items():
        if values is not None:
            # Python escapes half of a surrogate pair just as JSON does.
            text = json.dumps(values.tolist(), ensure_ascii=False).encode(errors="backslashreplace")
            result.metadata_props.add(key=key, value=text.decode())
    return result


def outputs_of(graph: Graph, X: GraphColumns, model: BaseEstimator) -> Outputs:
    if hasattr(model, "best_estimator_"):
        return outputs_of(graph, X, model.best_estimator_)
    if isinstance(model, Pipeline):
        return outputs_of(graph, _features(graph, X, [step for _, step in model.steps[:-1]]), model[-1])
    if isinstance(model, PreparedModel):
        return _finished(graph, outputs_of(graph, _features(graph, X, [model.preparation_]), model.estimator_), model)
    if isinstance(model, TableEstimator):
        return table_answers(graph, X, model)
    if not (hasattr(model, "function_") and hasattr(model, "predict")):
        refuse(
            f"a {type(model).__name__}", "End the model in one of Mercer's predictors, or see register_onnx_converters"
        )
    return answers(graph, X, model)


def _features(graph: Graph, X: GraphColumns, steps: list[BaseEstimator]) -> GraphColumns:
    for number, step in enumerate(inner for outer in steps for inner in flat_steps(outer)):
        if not isinstance(step, TableEncoder):
            X = transformed(graph, X, step)
        elif number:
            refuse("a TableEncoder after another step", "Put it first")
        else:
            X = encoded(graph, X, step)
    return X


def _finished(graph: Graph, outputs: Outputs, model: PreparedModel) -> Outputs:
    """The estimator's outputs, put back in the target's units or cut at the prepared model's threshold."""
    if is_regressor(model):
        inner = outputs["prediction"]
        values = graph("Add", graph("Mul", inner.tensor, model.target_scale_), model.target_mean_)
        return {"prediction": replace(inner, tensor=values)}
    if model.threshold is None:
        return outputs
    second = int(model.classes_[1] == model.positive_)
    if "probabilities" in outputs:
        score = graph("Gather", outputs["probabilities"].tensor, second, axis=1)
    else:
        score = graph("Mul", outputs["scores"].tensor, 1.0 if second else -1.0)
    chosen = graph.cast(graph("GreaterOrEqual", score, float(model.threshold)), np.int64)
    return outputs | {"label": labels(graph, model.classes_[[1 - second, second]], chosen)}


def flat_steps(model: BaseEstimator) -> list[BaseEstimator]:
    """The steps that a row passes through, in order, with searches, pipelines and prepared models opened up."""
    if hasattr(model, "best_estimator_"):
        return flat_steps(model.best_estimator_)
    if isinstance(model, PreparedModel):
        return flat_steps(model.preparation_) + flat_steps(model.estimator_)
    if isinstance(model, Pipeline):
        return [inner for _, step in model.steps for inner in flat_steps(step)]
    return [] if is_passthrough(model) else [model]


def _column_names(steps: list[BaseEstimator]) -> list[str] | None:
    """A model that tells a table's columns apart has an input for each. Any other takes one matrix."""
    if isinstance(encoder := getattr(steps[0], "encoder_", steps[0]), TableEncoder):
        return list(encoder.kinds_)
    if any(getattr(step, "encoder_", None) is not None for step in steps):
        refuse("an estimator that reads a table after another step", "Give it the raw table, or a matrix")
    by_column = any(isinstance(step, ColumnTransformer | OneHotEncoder | OrdinalEncoder) for step in steps)
    by_column |= not getattr(getattr(steps[0], "kernel_", None), "numeric", True)  # it picks columns by name
    return steps[0].feature_names_in_.tolist() if by_column and hasattr(steps[0], "feature_names_in_") else None


def _width(first: BaseEstimator, X: Collection | None) -> int:
    width = int(getattr(first, "n_features_in_", 1))  # a vectorizer has none
    shape: tuple[int, ...] = getattr(X, "shape", ())
    given = int(shape[1]) if len(shape) == 2 else width
    if given < width or (given > width and not isinstance(first, LibsvmModel)):
        raise ValueError(f"X has {given} features, but the model takes {width}.")
    return given
