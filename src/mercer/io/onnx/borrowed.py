"""Any other step on numbers, converted by skl2onnx, and kept only if it then gives what the step gives.

A conversion can be right in one place and wrong in another, so it is tried where the step was fitted: on rows made
from what the step remembers of them, and on the caller's sample rows. With neither, the step is refused.
"""

import warnings
from typing import Any

import numpy as np
import onnx
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator

from mercer.compute.arrays import Floats, Matrix
from mercer.data.collections import count, take
from mercer.io.onnx.graph import OPSETS, Graph, GraphColumns, Output, refuse
from mercer.sklearn_private import training_rows

try:
    import onnxruntime
    import skl2onnx
except ImportError as error:
    raise ImportError("Exporting this step needs skl2onnx and onnxruntime: pip install 'mercer[onnx]'") from error

_TRIAL_ROWS = 256
_LEAST_SAMPLE = 10  # different rows; fewer were probably given only to show the type and the width
_TOLERANCE = 1e-4  # of a column's range: skl2onnx keeps some constants, and some whole steps, in float32
_NEGLIGIBLE = 1e-6  # of the widest range; a column with less holds only rounding error


def borrowed(graph: Graph, X: GraphColumns, step: BaseEstimator) -> GraphColumns:
    name, source = type(step).__name__, X.numbers()
    trials = [rows for rows in (_remembered_rows(step), _sample_rows(graph, source, X.width)) if rows is not None]
    for dtype in (np.float64, np.float32):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about the trial rows, which have no names
                part = skl2onnx.to_onnx(step, np.zeros((1, X.width), dtype), target_opset=dict(OPSETS))
                widths = [_tried(part, step, rows, dtype) for rows in trials]
        except Exception as error:  # converters and runtimes raise classes of their own
            reason = str(error).partition("\n")[0].partition(". ")[0]
            continue
        if not trials:
            cure = f"Give to_onnx at least {_LEAST_SAMPLE} training rows as X"
            refuse(f"the step {name} without trying it where it was fitted", cure)
        part = onnx.compose.add_prefix(part, graph.name(name) + "/")
        entry = onnx.helper.make_node("Identity", [graph.cast(source, dtype)], [part.graph.input[0].name])
        graph.nodes += [entry, *part.graph.node]
        graph.constants += part.graph.initializer
        graph.opsets.update({opset.domain: OPSETS[opset.domain] for opset in part.opset_import})
        return GraphColumns.of(graph, graph.cast(part.graph.output[0].name), widths[0])
    refuse(f"the step {name} ({reason:.200})", "Apply that step before the model that you export")


def _tried(part: onnx.ModelProto, step: BaseEstimator, rows: Floats, dtype: Any) -> int:
    """The width of the step's output, if its graph gives that output. The step sees the rows before any rounding."""
    got, wanted = _run(part, {part.graph.input[0].name: rows.astype(dtype)}), _dense(step.transform(rows))
    ranges = np.ptp(wanted, axis=0)
    allowed = _TOLERANCE * np.maximum(ranges, _NEGLIGIBLE * ranges.max())
    if got.shape != wanted.shape or not (abs(got - wanted) <= allowed).all():
        raise ValueError("skl2onnx's version of it gives other values")
    return wanted.shape[1]


def _remembered_rows(step: BaseEstimator) -> Floats | None:
    """Rows like those that the step was fitted on, if its attributes say where they lay."""
    state, random = vars(step), np.random.default_rng(0)
    if (rows := training_rows(step)) is not None:
        return _dense(_some(rows))
    if "quantiles_" in state:  # each column's values, and those between them
        values = state["quantiles_"]
        return random.permuted(_some(np.r_[values, (values[:-1] + values[1:]) / 2]), axis=0)
    if {"mean_", "components_", "explained_variance_"} <= state.keys():
        scores = random.normal(size=(_TRIAL_ROWS, len(step.components_))) * np.sqrt(step.explained_variance_)
        return np.asarray(step.mean_ + scores @ step.components_, np.float64)
    for name in ("cluster_centers_", "means_"):  # the rows lay about these
        if len(centers := state.get(name, ())) > 1:
            offsets = random.normal(size=(_TRIAL_ROWS, centers.shape[1])) * centers.std(axis=0)
            return np.asarray(random.choice(centers, _TRIAL_ROWS) + offsets, np.float64)
    return None


def _sample_rows(graph: Graph, source: str, width: int) -> Floats | None:
    """The caller's sample rows as they reach this point of the graph, if there are enough that can."""
    if graph.sample is None:
        return None
    so_far = graph.model({"rows": Output(source, (width,), np.float64)}, list(graph.inputs))
    try:
        sample, feed = _some(graph.sample.tocsr() if sparse.issparse(graph.sample) else graph.sample), {}
        columns = dict(sample.rename(columns=str).items()) if isinstance(sample, pd.DataFrame) else {}
        for name, declared in graph.inputs.items():
            tensor = declared.type.tensor_type
            cells = columns[name] if name in columns and tensor.shape.dim[1].dim_value == 1 else sample
            cells = cells.toarray() if sparse.issparse(cells) else cells
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            feed[name] = np.asarray(cells, dtype).reshape(count(sample), -1)
        rows = _run(so_far, feed)
    except Exception:  # they may be made up, or hold dates as text, and the runtime raises classes of its own
        return None
    return rows if len(np.unique(rows, axis=0)) >= _LEAST_SAMPLE else None


def _some(rows: Any) -> Any:
    """An evenly spaced sample of the rows, no larger than a trial takes."""
    return take(rows, slice(None, None, 1 + count(rows) // (_TRIAL_ROWS + 1)))


def _run(model: onnx.ModelProto, feed: dict[str, Any]) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"]).run(None, feed)[0]


def _dense(rows: Matrix) -> Floats:
    return np.asarray(rows.toarray() if sparse.issparse(rows) else rows, np.float64)
