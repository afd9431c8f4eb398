"""An estimator as a graph: from its function to its labels, scores or predictions."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor

from mercer.compute.arrays import Array
from mercer.fitting.coding import PAIR_FLOOR, class_pairs
from mercer.io.libsvm_models.model import LibsvmModel
from mercer.io.onnx.functions import function_values
from mercer.io.onnx.graph import Graph, GraphColumns, Output, Tensor, refuse
from mercer.losses import Loss
from mercer.losses.catalogue import LogLink
from mercer.process import GaussianProcessRegressor

Outputs = dict[str, Output]


def answers(graph: Graph, X: GraphColumns, model: BaseEstimator) -> Outputs:
    """`prediction`; or `label`, then `probabilities` if the model has them, then `scores`."""
    if isinstance(model, LibsvmModel) and (len(model.label_) == 1 or len(model.prob_density_marks_)):
        refuse("a classifier of one class, or a one-class model's probabilities", "Train with two, or without -b 1")
    f = model.posterior_mean() if isinstance(model, GaussianProcessRegressor) else model.function_
    values = function_values(graph, X, f).tensor
    if is_regressor(model):
        values = linked(graph, values, model.loss_) if hasattr(model, "loss_") else values
        shape = np.shape(f.intercept)
        shape = () if shape == (1,) and isinstance(model, GaussianProcessRegressor) else shape
        return {"prediction": Output(values if shape else _flat(graph, values), shape)}
    if getattr(model, "multi_class_", "ovo") != "ovo":
        return _by_class(graph, values, model)
    return _classes(graph, values, model) if is_classifier(model) else _novelty(graph, _flat(graph, values), model)


def labels(graph: Graph, classes: Array, numbers: Tensor) -> Output:
    """The classes of these numbers, as truth values, int64, float64 or strings; or as uint64 if int64 is too small."""
    dtype = label_type(classes)
    return Output(graph("Gather", np.array(classes.tolist(), dtype), numbers), dtype=dtype)


def label_type(classes: Array) -> Any:
    """The type that holds every one of these classes exactly."""
    values = classes.tolist()
    if classes.dtype.kind not in "Mm":  # the finest of these become integers in a list
        for kind, dtype in ((str, object), (bool, np.bool_), (float, np.float64)):
            if all(isinstance(value, kind) for value in values):
                return dtype
        for dtype in (np.int64, np.uint64):
            if all(isinstance(value, int) and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max for value in values):
                return dtype
    refuse(f"labels such as {classes[0]!r}", "Use numbers or strings")


def _flat(graph: Graph, column: Tensor) -> Tensor:
    return graph("Squeeze", column, [1])


def linked(graph: Graph, values: Tensor, loss: Loss) -> Tensor:
    link = type(loss).prediction
    if link not in (Loss.prediction, LogLink.prediction):
        refuse(f"the prediction method of the loss {type(loss).__name__}", "Use a built-in loss")
    return values if link is Loss.prediction else graph("Exp", values)


def _by_class(graph: Graph, values: Tensor, model: BaseEstimator) -> Outputs:
    """The outputs of a classifier that has a function for each class, or for each label."""
    k, is_multilabel = len(model.classes_), model.multi_class_ == "multilabel"
    if is_multilabel:
        outputs = {"label": Output(graph.cast(graph("Greater", values, 0.0), np.int64), (k,), np.int64)}
    else:
        outputs = {"label": labels(graph, model.classes_, graph("ArgMax", values, axis=1, keepdims=0))}
    if hasattr(model, "predict_proba"):
        odds = _log_odds(graph, values, model)
        if is_multilabel:
            chances = expit(graph, odds)
        else:
            chances = graph("Softmax", odds if model.multi_class_ == "joint" else _log_expit(graph, odds), axis=1)
        outputs["probabilities"] = Output(chances, (k,))
    if is_multilabel or getattr(model, "decision_function_shape", "ovr") == "ovr":
        return outputs | {"scores": Output(values, (k,))}
    first, second = (np.eye(k)[:, side] for side in class_pairs(k))
    return outputs | {"scores": Output(graph("MatMul", values, first - second), first.shape[1:])}


def _novelty(graph: Graph, values: Tensor, model: BaseEstimator) -> Outputs:
    if isinstance(model, LibsvmModel):
        inside = graph("Greater", values, 0.0)
    else:
        values = graph("Mul", values, graph.cast(graph("Greater", graph("Abs", values), model.zero_width)))
        inside = graph("GreaterOrEqual", values, 0.0)
    return {"label": labels(graph, np.array([-1, 1]), graph.cast(inside, np.int64)), "scores": Output(values)}


def _classes(graph: Graph, values: Tensor, model: BaseEstimator) -> Outputs:
    k = len(model.classes_)
    if k == 2:
        scores = Output(_flat(graph, values))
        # LIBSVM gives a value of 0 to the class that its file lists second.
        zero_is_positive = isinstance(model, LibsvmModel) and model.label_[0] < model.label_[1]
        winners = graph.cast(graph("GreaterOrEqual" if zero_is_positive else "Greater", scores.tensor, 0.0), np.int64)
    else:
        winners, scores = _election(graph, values, model)
    outputs = {"label": labels(graph, model.classes_, winners)}
    if hasattr(model, "predict_proba"):
        odds = _log_odds(graph, values, model)
        chances = expit(graph, graph("Mul", odds, [-1.0, 1.0])) if k == 2 else _coupled(graph, expit(graph, odds), k)
        if k == 2 and isinstance(model, LibsvmModel):
            chances = graph("Min", graph("Max", chances, PAIR_FLOOR), 1 - PAIR_FLOOR)
        outputs["probabilities"] = Output(chances, (k,))
    return outputs | {"scores": scores}


def _election(graph: Graph, values: Tensor, model: BaseEstimator) -> tuple[Tensor, Output]:
    """As `coding.vote` and `coding.class_scores`."""
    k = len(model.classes_)
    first, second = (np.eye(k)[side] for side in class_pairs(k))
    wins = graph.cast(graph("Greater", values, 0.0))
    votes = graph("Gemm", wins, first - second, second.sum(axis=0))
    confidence = graph("MatMul", values, first - second)
    scores = graph(
        "Add", votes, graph("Div", confidence, graph("Mul", graph("Add", graph("Abs", confidence), 1.0), 3.0))
    )
    if isinstance(model, LibsvmModel):  # a tie goes to the class that the file lists first
        votes = graph("Sub", votes, np.argsort(model.label_) / k)
    winners = graph("ArgMax", scores if getattr(model, "break_ties", False) else votes, axis=1, keepdims=0)
    by_pair = getattr(model, "decision_function_shape", None) == "ovo"
    return winners, Output(values, (len(first),)) if by_pair else Output(scores, (k,))


def _log_odds(graph: Graph, values: Tensor, model: BaseEstimator) -> Tensor:
    """For each output f, the log odds of its positive class."""
    if not hasattr(model, "probA_"):  # the logistic loss, whose f is the log odds
        return values
    if isinstance(model, LibsvmModel):
        slopes, offsets = model.log_odds_lines
    else:
        slopes, offsets = -model.probA_, -model.probB_ if np.ndim(model.function_.intercept) else model.probB_
    return graph("Add", graph("Mul", values, slopes), offsets)


def expit(graph: Graph, odds: Tensor) -> Tensor:
    """Runtimes approximate `Sigmoid`, and lose its small values."""
    return graph("Div", 1.0, graph("Add", graph("Exp", graph("Neg", odds)), 1.0))


def _log_expit(graph: Graph, odds: Tensor) -> Tensor:
    """This is finite for any odds, so that a row far from every class still has probabilities."""
    return graph("Add", graph("Min", odds, 0.0), graph("Log", expit(graph, graph("Abs", odds))))


def _coupled(graph: Graph, pairwise: Tensor, k: int) -> Tensor:
    """As `probabilities.couple`. ONNX has no solver, so this is Gauss-Jordan; Q + 11ᵀ needs no pivoting."""
    pairwise = graph("Min", graph("Max", pairwise, PAIR_FLOOR), 1 - PAIR_FLOOR)
    first, second = np.triu_indices(k, 1)
    places = np.zeros((k, k), np.intp)
    places[first, second], places[second, first] = np.arange(2 * len(first)).reshape(2, -1)
    both = graph.beside([pairwise, graph("Sub", 1.0, pairwise)])
    r = graph("Mul", graph("Gather", both, places, axis=1), 1 - np.eye(k))
    diagonal = graph("Mul", graph.row_sums(graph("Mul", r, r)), np.eye(k))
    Q = graph("Sub", diagonal, graph("Mul", r, graph("Transpose", r, perm=[0, 2, 1])))
    system = graph("Add", graph("Pad", Q, [0, 0, 0, 0, 0, 1]), 1.0)  # its last column is the right-hand side
    for j in range(k):
        row, column = graph("Gather", system, [j], axis=1), graph("Gather", system, [j], axis=2)
        row = graph("Div", row, graph("Gather", row, [j], axis=2))
        system = graph("Sub", system, graph("Mul", graph("Sub", column, np.eye(k)[:, [j]]), row))
    p = graph("Max", graph("Gather", system, k, axis=2), np.finfo(float).eps)
    return graph("Div", p, graph.row_sums(p))
