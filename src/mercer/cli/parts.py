"""The parts of a saved model, which may be searches, pipelines and preparation, nested in any order."""

from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from mercer.io import PreparedModel, TableEncoder


def chosen_model(model: Any) -> Any:
    """The model without the searches and pipelines around it that only pass rows on."""
    parts = steps_of(model)
    return parts[0] if len(parts) == 1 else getattr(model, "best_estimator_", model)


def steps_of(model: Any) -> list[Any]:
    """The steps that a row goes through, in order. A prepared model is one step."""
    if hasattr(model, "best_estimator_"):
        return steps_of(model.best_estimator_)
    if isinstance(model, Pipeline):
        return [part for _, step in model.steps if step not in (None, "passthrough") for part in steps_of(step)]
    return [model]


def final_estimator(model: Any) -> Any:
    """The kernel machine inside any searches, pipelines and preparation."""
    last = steps_of(model)[-1]
    return final_estimator(last.estimator_) if isinstance(last, PreparedModel) else last


def column_kinds(model: Any) -> dict[str, str]:
    """The kind of each input column that a `TableEncoder` takes."""
    return {name: kind for encoder in table_encoders(model) for name, kind in encoder.kinds_.items()}


def table_encoders(model: Any) -> list[TableEncoder]:
    """The encoders that take the model's own input, whole or some columns each."""
    for first in steps_of(model)[:1]:
        if isinstance(first, TableEncoder):
            return [first]
        if isinstance(first, PreparedModel):
            return table_encoders(first.estimator_ if first.preparation_ is None else first.preparation_)
        if isinstance(first, ColumnTransformer):
            # A step that was given no columns was never fitted.
            found = (encoder for _, step, _ in first.transformers_ for encoder in table_encoders(step))
            return [encoder for encoder in found if hasattr(encoder, "kinds_")]
    return []
