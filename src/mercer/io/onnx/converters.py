"""Mercer's estimators for skl2onnx, with the outputs that it gives scikit-learn's."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, OutlierMixin

import mercer
from mercer.errors import missing_extra
from mercer.estimators.base import KernelMachine
from mercer.io.onnx.answers import Outputs, label_type
from mercer.io.onnx.export import flat_steps, outputs_of
from mercer.io.onnx.graph import Graph, GraphColumns, Output, refuse, text_in_utf8
from mercer.sklearn_private import parse_onnx_classifier

try:
    import skl2onnx
    from onnx import helper
    from skl2onnx.common import data_types
except ImportError as error:
    raise missing_extra("Registering converters needs skl2onnx", "onnx") from error

_OLDEST_OPSET = 13
_CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "output_class_labels": [False, True],
    "raw_scores": [False, True],
    "nocl": [False],
}


def register() -> None:
    for name in mercer.__all__:
        cls = getattr(mercer, name)
        if isinstance(cls, type) and issubclass(cls, KernelMachine):
            is_classifier = issubclass(cls, ClassifierMixin)
            options, parser = (_CLASSIFIER_OPTIONS, _parse_classifier) if is_classifier else (None, None)
            skl2onnx.update_registered_converter(
                cls, f"Mercer{name}", _shapes, _convert, parser=parser, options=options
            )


def _parse_classifier(scope: Any, model: BaseEstimator, inputs: list[Any], custom_parsers: Any = None) -> Any:
    """Declare a classifier's outputs, with a ZipMap only if they have one column for each class.

    As for scikit-learn's SVC, scores that were not asked for get no ZipMap, since they would pass for probabilities.
    """
    if label_type(model.classes_) is np.uint64:
        refuse(f"the label {model.classes_[-1]} through skl2onnx, whose labels are int64", "Use mercer.io.to_onnx")
    if model.multi_class_ == "multilabel":
        refuse("a multi-label model through skl2onnx, which gives each row one label", "Use mercer.io.to_onnx")
    is_raw = scope.get_options(model, {"raw_scores": False})["raw_scores"]
    is_by_pair = getattr(model, "decision_function_shape", None) == "ovo" and len(model.classes_) > 2
    if not hasattr(model, "predict_proba") or (is_raw and is_by_pair):
        scope.add_options(id(model), {"zipmap": False})
    return parse_onnx_classifier(scope, model, inputs, custom_parsers)


def _wants_scores(scope: Any, container: Any, model: BaseEstimator) -> bool:
    """Whether `raw_scores` is set on the model, or meant for it.

    skl2onnx does not pass the option into a pipeline, and a `CalibratedClassifierCV` cannot set it on a search.
    """
    given, owners = container.options or {}, [operator.raw_operator for operator in scope.operators.values()]
    asked = [owner for owner in owners if given.get(id(owner), {}).get("raw_scores")]
    asked += [member.estimator for owner in owners for member in getattr(owner, "calibrated_classifiers_", ())]
    is_meant = any(step is model for owner in asked for step in flat_steps(owner))
    return is_meant or bool(container.get_options(model, {"raw_scores": False})["raw_scores"])


def _number_type(operator: Any) -> Any:
    is_double = any(isinstance(given.type, data_types.DoubleTensorType) for given in operator.inputs)
    return data_types.DoubleTensorType if is_double else data_types.FloatTensorType


def _shapes(operator: Any) -> None:
    model, rows, numbers = operator.raw_operator, operator.inputs[0].get_first_dimension(), _number_type(operator)
    if isinstance(model, ClassifierMixin):
        label = data_types.StringTensorType if _has_text_labels(model) else data_types.Int64TensorType
        types = [label([rows]), numbers([rows, None])]
    elif isinstance(model, OutlierMixin):
        types = [data_types.Int64TensorType([rows, 1]), numbers([rows, 1])]
    else:
        types = [numbers([rows, np.size(model.function_.intercept)])]
    for output, declared in zip(operator.outputs, types, strict=True):
        output.type = declared


def _has_text_labels(model: BaseEstimator) -> bool:
    return isinstance(model.classes_.tolist()[0], str)


def _convert(scope: Any, operator: Any, container: Any) -> None:
    if container.target_opset < _OLDEST_OPSET:
        refuse(f"a kernel machine in opset {container.target_opset}", f"Set target_opset to {_OLDEST_OPSET} or more")
    model = operator.raw_operator
    dtype = data_types.guess_numpy_type(_number_type(operator)())
    graph = Graph(dtype, lambda hint: scope.get_unique_variable_name(f"mercer_{hint}"))
    X = GraphColumns.of(
        graph, graph.beside([graph.cast(given.full_name) for given in operator.inputs]), model.n_features_in_
    )
    with text_in_utf8():
        outputs = outputs_of(graph, X, model)
    if "probabilities" in outputs and _wants_scores(scope, container, model):
        del outputs["probabilities"]
    results = [graph.delivered(output)[0] for output in _conventional(graph, outputs, model)]
    for constant in graph.constants:
        content = list(constant.string_data) or constant  # it would copy a tensor of strings as raw bytes
        container.add_initializer(constant.name, constant.data_type, list(constant.dims), content)
    for node in graph.nodes:
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        container.add_node(node.op_type, list(node.input), list(node.output), name=node.name, **attributes)
    for result, output in zip(results, operator.outputs, strict=True):
        container.add_node("Identity", result, output.full_name, name=scope.get_unique_operator_name("Identity"))


def _conventional(graph: Graph, outputs: Outputs, model: BaseEstimator) -> list[Output]:
    if not isinstance(model, ClassifierMixin):
        return [
            out if out.shape else Output(graph("Unsqueeze", out.tensor, [1]), (1,), out.dtype)
            for out in outputs.values()
        ]
    label, values = outputs["label"], outputs.get("probabilities", outputs["scores"])
    if not _has_text_labels(model):
        label = Output(graph.cast(label.tensor, np.int64), dtype=np.int64)
    if not values.shape:  # a score for each of two classes
        values = Output(graph("Mul", graph("Unsqueeze", values.tensor, [1]), [-1.0, 1.0]), (2,))
    return [label, values]
