"""Classification by one function for each pair of classes."""

import warnings
from functools import cache
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from mercer import parameters
from mercer.compute.arrays import Array, Collection, Floats, Indices, Mask
from mercer.data.collections import count, take
from mercer.estimators.base import KernelMachine, Output, Task, Training
from mercer.estimators.blockwise import BlockwiseClassifier, blockwise
from mercer.estimators.inputs import check_targets
from mercer.gram import Gram
from mercer.problems import Certificate
from mercer.solvers import Settings

_MOST_CLASSES = 4096  # they make eight million pairs, each with its own certificate
_FEW_ROWS = 20  # up to here, scikit-learn too sees no sign of a regression in many classes


@cache
def class_pairs(n_classes: int) -> tuple[Indices, Indices]:
    """Each output's positive and negative class. As in scikit-learn, with two classes the second is positive."""
    first, second = np.triu_indices(n_classes, 1)
    return (second, first) if n_classes == 2 else (first, second)


def tally(for_first: Array, for_second: Array, n_classes: int) -> Array:
    """Each class's total, from what each pair (a row) gives to its first class and to its second."""
    totals, start = np.zeros((n_classes, for_first.shape[1]), np.result_type(for_first, np.int16)), 0
    for first in range(n_classes - 1):
        pairs = slice(start, start + n_classes - 1 - first)
        totals[first] += for_first[pairs].sum(axis=0, dtype=totals.dtype)
        totals[first + 1 :] += for_second[pairs]
        start = pairs.stop
    return totals


def vote(values: Floats, n_classes: int) -> Indices:
    """The class that wins most pairs, and the first of those that tie. `values` has a row for each pair."""
    wins = values > 0
    if n_classes == 2:
        return wins[0].astype(np.intp)
    if values.shape[1] == 1:  # one call, where `tally` makes two for each class
        return np.array([np.bincount(np.where(wins[:, 0], *class_pairs(n_classes))).argmax()])
    return np.asarray(tally(wins, ~wins, n_classes).argmax(axis=0))


def class_scores(values: Floats, n_classes: int) -> Floats:
    """Votes, plus a summed confidence squeezed into (-1/3, 1/3), so that it can only break ties."""
    confidence = tally(values, -values, n_classes)
    return (tally(values > 0, values <= 0, n_classes) + confidence / (3 * (abs(confidence) + 1))).T


def undecided(values: Floats, errors: Floats, winners: Indices, n_classes: int) -> Mask:
    """The points whose winner could change if each value moved by its error."""
    above, below = values > errors, values < -errors  # NaN is neither
    if n_classes == 2:
        return ~(above | below)[0]
    points = np.arange(len(winners))
    assured, possible = tally(above, below, n_classes), tally(~below, ~above, n_classes)
    possible[winners, points] = 0
    return np.asarray(assured[winners, points] <= possible.max(axis=0))


class PairwiseClassifier(BlockwiseClassifier, KernelMachine):
    """One against one: the pairs share a Gram, and then their centres, which are grouped by class."""

    _rules = KernelMachine._rules | {
        "class_weight": parameters.instance_of(dict, "a dict") | parameters.one_of("balanced", None),
        "decision_function_shape": parameters.one_of("ovr", "ovo"),
        "break_ties": parameters.BOOLEAN,
    }
    _one_class_left = "Invalid input - all samples with positive weights belong to the same class."

    class_weight: dict[Any, float] | str | None
    decision_function_shape: str
    break_ties: bool

    @blockwise
    def decision_function(self, X: Collection) -> Floats:
        """f on X, to float64 accuracy.

        With two classes the shape is (n,), and positive means `classes_[1]`. With more, "ovo" gives a column
        for each pair (0, 1), (0, 2), ..., positive for its first class, and "ovr" one score for each class.
        """
        values = self._values(X)
        if len(self.classes_) == 2 or self.decision_function_shape == "ovo":
            return values
        return class_scores(values.T, len(self.classes_))

    @blockwise
    def predict(self, X: Collection) -> Array:
        """The class of each row: the one that wins most pairs."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        X = self._points(X)
        winners, doubtful = np.empty(count(X), np.intp), np.zeros(count(X), bool)
        # Float32 settles most rows. Those that it cannot are done again in float64.
        for rows, values, errors in self.function_.batches(X, self.n_jobs, float32=True):
            with np.errstate(invalid="ignore"):
                winners[rows] = self._winners(values)
            if errors is not None:
                doubtful[rows] = undecided(values, errors, winners[rows], len(self.classes_))
            elif not np.isfinite(values).all():
                doubtful[rows] = True  # so that `evaluate` reports it
        if doubtful.any():
            values = self.function_.evaluate(take(X, np.flatnonzero(doubtful)), self.n_jobs)
            winners[doubtful] = self._winners(np.atleast_2d(values.T))
        return self.classes_[winners]

    def margins(self, X: Collection, y: Any) -> Floats:
        """The functional margins y·f(x). With several classes, the least over the pairs that hold the row's class."""
        values = np.atleast_2d(self._values(X).T)
        labels = self._class_numbers(y, values.shape[1])
        positive, negative = (classes[:, None] == labels for classes in class_pairs(len(self.classes_)))
        return np.asarray(np.where(positive, values, np.where(negative, -values, np.inf)).min(axis=0))

    def _winners(self, values: Floats) -> Indices:
        k = len(self.classes_)
        return class_scores(values, k).argmax(axis=1) if self.break_ties and k > 2 else vote(values, k)

    def _class_numbers(self, y: Any, n: int) -> Indices:
        labels, inverse = np.unique(check_targets(self, y, n, numeric=False), return_inverse=True)
        numbers = {label: number for number, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in labels.tolist() if label not in numbers]:
            raise ValueError(
                f"y has labels that the model was not fitted on: {unknown}. Its classes are {self.classes_}."
            )
        return np.array([numbers[label] for label in labels.tolist()])[inverse]

    def _encode(self, y: Any, weights: Floats) -> tuple[Array, Floats]:
        y = check_targets(self, y, len(weights), numeric=False)
        if y.dtype.kind not in "biu":
            check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(
                "The number of classes has to be greater than one; got 1 class. For one class, use OneClassSVM."
            )
        _check_class_count(len(self.classes_), max(len(y), weights.sum()), has_warned=y.dtype.kind not in "biu")
        totals = np.bincount(labels, weights)
        self.class_weight_ = _class_weights(self.class_weight, self.classes_, totals)
        if np.count_nonzero(totals * self.class_weight_) < 2:
            raise ValueError(f"{self._one_class_left} Let sample_weight and class_weight leave at least two.")
        return labels, weights * self.class_weight_[labels]

    def _count_tasks(self, training: Training) -> int:
        return len(self.classes_) * (len(self.classes_) - 1) // 2

    def _largest_task(self, training: Training) -> int:
        return sum(sorted(map(len, training.members))[-2:])

    def _task(self, training: Training, number: int) -> Task:
        positive, negative = class_pairs(len(self.classes_))
        first, second = training.members[positive[number]], training.members[negative[number]]
        rows = np.concatenate((first, second))
        rows.sort()  # the order of the user's rows mixes the classes, which keeps running sums small
        signs = np.where(training.targets[rows] == positive[number], 1.0, -1.0)
        return Task(rows, signs, training.weights[rows])

    def _solve(self, gram: Gram, training: Training, number: int, settings: Settings) -> Output:
        positive, negative = (len(training.members[side[number]]) > 0 for side in class_pairs(len(self.classes_)))
        if positive and negative:
            return super()._solve(gram, training, number, settings)
        # A class with no weight loses everywhere: the constant ±1 has no loss and no norm.
        level = self._constant_levels(training, float(positive) - negative)
        return Output(np.zeros(0, np.intp), np.zeros(0), level, Certificate("optimal", 0.0, 0.0, 0.0, 0.0), 0)

    def _constant_levels(self, training: Training, value: float) -> Floats:
        return np.array([value])

    def _order_support(self, training: Training, support: Indices) -> Indices:
        labels = training.targets[support]
        self._n_support = np.bincount(labels, minlength=len(self.classes_)).astype(np.int32)
        return support[np.argsort(labels, kind="stable")]


def _check_class_count(classes: int, rows: float, has_warned: bool) -> None:
    """Whole numbers that are a regression's targets would pass for classes."""
    cure = "If y is a quantity, use a regressor such as SVR or KernelRegressor."
    if classes > _MOST_CLASSES:
        raise ValueError(f"y has {classes:,} classes, and a classifier takes at most {_MOST_CLASSES:,}. {cure}")
    if _FEW_ROWS < rows < 2 * classes and not has_warned:
        warnings.warn(f"y has {classes:,} classes, more than half the number of rows. {cure}", stacklevel=6)


def _class_weights(rule: dict[Any, float] | str | None, classes: Array, totals: Array) -> Floats:
    """`totals` holds each class's sum of sample weights, so that "balanced" counts a weight as copies."""
    if rule is None:
        return np.ones(len(classes))
    if isinstance(rule, str):
        return totals.sum() / (np.count_nonzero(totals) * np.where(totals > 0, totals, np.inf))
    labels = classes.tolist()
    # A fold may lack a class that has a weight. But if a class also lacks one, a key is probably misspelt.
    if (unknown := [key for key in rule if key not in labels]) and any(label not in rule for label in labels):
        raise ValueError(f"class_weight has keys that are not classes: {unknown}. The classes are {labels}.")
    weights = np.array([rule.get(label, 1.0) for label in labels], np.float64)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"Class weights must be finite and not negative. Got {rule}.")
    return weights
