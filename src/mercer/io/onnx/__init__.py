"""Export to ONNX. The libraries that it needs are an extra, so they are imported on first use."""

from typing import Any

from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator

from mercer.compute.arrays import Collection

__all__ = ["register_onnx_converters", "to_onnx"]


def to_onnx(model: BaseEstimator, X: Collection | None = None, *, dtype: DTypeLike | None = None) -> Any:
    """Return a fitted model, with its preprocessing, threshold and probabilities, as an ONNX graph.

    A model that tells a table's columns apart has an input of shape (rows, 1) for each, under its name. Any other has
    one input, "X". The outputs are a regressor's "prediction"; or else "label", any "probabilities", and "scores",
    which are the decision values. Standard errors and intervals are not exported, and the graph checks no input.

    Parameters
    ----------
    model : estimator
        A fitted estimator with any built-in kernel on numbers, or an automatic or additive one: alone, or in a
        `Pipeline`, a search or a `PreparedModel`.
    X : array-like or data frame of shape (n, features), default=None
        Sample rows, from which the `dtype` and the width are taken. A step that skl2onnx converts is tried on them, so
        give ten or more training rows if an error asks for them.
    dtype : {numpy.float64, numpy.float32} or None, default=None
        The type of the numbers that go in and come out. None is float64, unless X is float32. Choose float32 if that is
        what the caller has. The arithmetic is always float64.

    Returns
    -------
    onnx.ModelProto
        The graph. Its `SerializeToString()` gives the bytes of an ".onnx" file.

    Raises
    ------
    ModelFileError
        If the model cannot be exported whole. The message names the part.
    ValueError
        If `dtype` is another type, or X has the wrong width.
    NotFittedError
        If the model is not fitted.
    TypeError
        If `model` is not a model.
    ImportError
        If the extra "onnx" is not installed.

    Examples
    --------
    >>> import numpy as np
    >>> import onnxruntime
    >>> from mercer import SVC
    >>> from mercer.io import to_onnx
    >>> graph = to_onnx(SVC(kernel="linear").fit([[-1], [1]], ["low", "high"]))
    >>> session = onnxruntime.InferenceSession(graph.SerializeToString())
    >>> label, scores = session.run(["label", "scores"], {"X": np.array([[-2.0], [0.5]])})
    >>> label.tolist(), scores.round(2)
    (['low', 'high'], array([ 2. , -0.5]))
    """
    from mercer.io.onnx.export import export

    return export(model, X, dtype)


def register_onnx_converters() -> None:
    """Teach skl2onnx to convert Mercer's kernel machines, so that its own `to_onnx` and `convert_sklearn` take them.

    Use it for a machine inside a model that only skl2onnx knows. That library's names, shapes and int64 labels then
    apply, from opset 13, and it converts the other steps. For any other model, use `mercer.io.to_onnx`.

    Raises
    ------
    ImportError
        If the extra "onnx" is not installed.

    Examples
    --------
    >>> import numpy as np
    >>> import skl2onnx
    >>> from mercer import SVR
    >>> from mercer.io import register_onnx_converters
    >>> register_onnx_converters()
    >>> X = np.array([[0], [1], [2]], np.float32)
    >>> [output.name for output in skl2onnx.to_onnx(SVR().fit(X, [0, 1, 4]), X).graph.output]
    ['variable']
    """
    from mercer.io.onnx.converters import register

    register()
