"""Any other step on numbers, converted by skl2onnx, and kept only if it then gives what the step gives."""

import warnings
from typing import Any

import numpy as np
import onnx
from scipy import sparse

from mercer.compute.arrays import Floats
from mercer.io.onnx.graph import OPSETS, Columns, Graph, refuse

try:
    import onnxruntime
    import skl2onnx
except ImportError as error:
    raise ImportError("Exporting this step needs skl2onnx and onnxruntime: pip install 'mercer[onnx]'") from error

_TRIAL_ROWS = 64
_TOLERANCE = 1e-4  # of a column's largest value: skl2onnx keeps some constants, and some whole steps, in float32


def borrowed(graph: Graph, X: Columns, step: Any) -> Columns:
    for dtype in (np.float64, np.float32):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about the trial rows, which have no names
                part, width = _converted(step, X.width, dtype)
        except Exception as error:  # converters and runtimes raise classes of their own
            reason = str(error).partition("\n")[0].partition(". ")[0]
            continue
        part = onnx.compose.add_prefix(part, graph.name(type(step).__name__) + "/")
        source = graph.cast(X.numbers(), dtype)
        graph.nodes += [onnx.helper.make_node("Identity", [source], [part.graph.input[0].name]), *part.graph.node]
        graph.constants += part.graph.initializer
        graph.opsets.update({opset.domain: OPSETS[opset.domain] for opset in part.opset_import})
        return Columns.of(graph, graph.cast(part.graph.output[0].name), width)
    refuse(f"the step {type(step).__name__} ({reason:.200})", "Apply that step before the model that you export")


def _converted(step: Any, width: int, dtype: Any) -> tuple[Any, int]:
    """The step's own graph, and the width of its output."""
    rows = _trial_rows(width).astype(dtype)
    part = skl2onnx.to_onnx(step, rows, target_opset=dict(OPSETS))
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(part.SerializeToString(), options, ["CPUExecutionProvider"])
    got, wanted = session.run(None, {part.graph.input[0].name: rows})[0], step.transform(rows.astype(np.float64))
    wanted = np.asarray(wanted.toarray() if sparse.issparse(wanted) else wanted, np.float64)
    if got.shape != wanted.shape or not (abs(got - wanted) <= _TOLERANCE * abs(wanted).max(axis=0)).all():
        raise ValueError("skl2onnx's version of it gives other values")
    return part, wanted.shape[1]


def _trial_rows(width: int) -> Floats:
    """Of several sizes, since nothing says what the step was fitted on; positive, which every step takes."""
    random = np.random.default_rng(0)
    return random.random((_TRIAL_ROWS, width)) * 10.0 ** random.integers(-1, 2, (_TRIAL_ROWS, 1))
