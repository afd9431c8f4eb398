"""Running an exported model in onnxruntime, and comparing it with the model itself."""

import numpy as np
import onnxruntime
import pandas as pd
from scipy import sparse

METHODS = {"label": "predict", "prediction": "predict", "probabilities": "predict_proba", "scores": "decision_function"}
_TYPES = {"tensor(double)": np.float64, "tensor(float)": np.float32, "tensor(string)": object}


def run_onnx(exported, X):
    """The outputs by name, from a model or its file."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(
        exported if isinstance(exported, str) else exported.SerializeToString(), options
    )
    feed = {}
    for given in session.get_inputs():
        cells = X[given.name] if isinstance(X, pd.DataFrame) and given.name in X else X
        cells = np.asarray(cells.toarray() if sparse.issparse(cells) else cells, _TYPES[given.type])
        feed[given.name] = cells[:, None] if cells.ndim == 1 else cells
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, feed), strict=True))


def assert_agrees(exported, model, X, fed=None, atol=1e-9):
    """Everything that the model offers is there, in the same shape, with the same values."""
    outputs = run_onnx(exported, X if fed is None else fed)
    assert {METHODS[name] for name in outputs} == {method for method in METHODS.values() if hasattr(model, method)}
    for name, got in outputs.items():
        wanted = getattr(model, METHODS[name])(X)
        if name == "label":
            assert got.tolist() == wanted.tolist()
        else:
            np.testing.assert_allclose(got, wanted, rtol=atol, atol=atol, strict=got.dtype == np.float64)


def as_fed(table):
    """Dates as their days, and missing strings as empty ones."""
    days = {
        name: (cells - pd.Timestamp(0)) / pd.Timedelta(days=1)
        for name, cells in table.select_dtypes("datetime").items()
    }
    return table.assign(**days).fillna(dict.fromkeys(table.select_dtypes(["str", "object"]), ""))
