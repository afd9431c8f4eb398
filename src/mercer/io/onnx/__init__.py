"""Export to ONNX. The libraries that it needs are an extra, so they are imported on first use."""

from typing import Any

from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator

from mercer.compute.arrays import Collection

__all__ = ["register_onnx_converters", "to_onnx"]


def to_onnx(model: BaseEstimator, X: Collection | None = None, *, dtype: DTypeLike | None = None) -> Any:
    """A fitted model, with its preprocessing, threshold and probabilities, as an `onnx.ModelProto`.

    A model that cannot be exported whole raises a `ModelFileError` that names the part.

    Parameters
    ----------
    model
        An estimator with any built-in kernel on numbers, or an automatic or additive one: alone, or in a `Pipeline`, a
        search or a `PreparedModel`.
    X : optional
        Sample rows, from which the `dtype` and the width are taken. A step that skl2onnx converts is tried on them,
        so give training rows.
    dtype : {np.float64, np.float32}, optional
        Of the numbers that go in and come out: float64, unless X is float32. The arithmetic is always float64.
    """
    from mercer.io.onnx.export import export

    return export(model, X, dtype)


def register_onnx_converters() -> None:
    """Teach skl2onnx to convert Mercer's estimators, so that its own `to_onnx` and `convert_sklearn` take them."""
    from mercer.io.onnx.converters import register

    register()
