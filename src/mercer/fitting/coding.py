"""How classes and outputs become subproblems, and how the values of f become answers again.

Every subproblem gives some of the outputs of f. A coding works on any block of rows, so it serves an exact fit and one
on centres alike. Values of f have a row for each point and, unless there is only one output, a column for each.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, log_softmax

from mercer.compute.arrays import Array, Floats, Indices, Mask
from mercer.compute.budget import BLOCK_VALUES
from mercer.losses import Hinge, Logistic, Softmax
from mercer.problems import Objective, Risk
from mercer.problems.problem import JointHinge, simplex

PAIR_FLOOR = 1e-7  # as in LIBSVM: coupling needs every pair's probability strictly inside (0, 1)
CERTAIN = -math.log(PAIR_FLOOR)  # the log odds against a class that has no weight
_ABSENT = -50.0  # the score of such a class, beside scores that sum to zero
_LARGEST_BATCHED = 4000  # rows of a class pair; a larger one outweighs its own Python
_FEWEST_IN_BATCH = 5000  # rows: enough to outweigh a batch's Python
_SHARES = 4  # batches, if there are rows enough, for threads to share


class Encoded(NamedTuple):
    """The rows and targets of some subproblems, end to end; and, if there are several, where each starts."""

    rows: Indices
    y: Floats
    starts: Indices | None = None


class Coding:
    """The subproblems of a fit, which are numbered from 0. `shape` is that of f at one point."""

    shape: tuple[int, ...]

    def __len__(self) -> int:
        return 1

    def largest(self, targets: Array, used: Mask) -> int:
        """The most rows in any subproblem."""
        return int(np.count_nonzero(used))

    def batches(self, targets: Array, used: Mask, most_rows: int) -> list[range]:
        """The subproblems' numbers, in runs that are stated and solved together."""
        return [range(number, number + 1) for number in range(len(self))]

    def encode(self, numbers: range, targets: Array, used: Mask) -> Encoded:
        """Those subproblems, on the rows that are `used`."""
        raise NotImplementedError

    def outputs(self, numbers: range) -> Indices:
        """The outputs of f that they give."""
        raise NotImplementedError

    def objective(self, whole: Objective, number: int) -> Objective:
        """One subproblem's objective, given the model's."""
        return whole

    def weights(self, numbers: range, y: Floats, weights: Floats) -> Floats:
        """The weights of some subproblems' rows, given their targets and their weights in the model."""
        return weights

    def constants(self) -> Floats:
        """For each output, the constant that it is if no subproblem gives it."""
        return np.zeros(math.prod(self.shape))


@dataclass(frozen=True)
class Outputs(Coding):
    """Each column of y is an output. The outputs of a group are one problem, and share its products."""

    shape: tuple[int, ...]
    groups: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, shape: tuple[int, ...], objective: Objective) -> "Outputs":
        """Under a quadratic loss, outputs with the same C have the same matrix. Otherwise each is on its own."""
        if not (shape and isinstance(objective, Risk) and objective.loss.quadratic):
            return cls(shape, tuple((output,) for output in range(math.prod(shape))))
        C = np.broadcast_to(objective.C, shape)
        return cls(shape, tuple(tuple(np.flatnonzero(value == C).tolist()) for value in np.unique(C)))

    def __len__(self) -> int:
        return len(self.groups)

    def encode(self, numbers: range, targets: Array, used: Mask) -> Encoded:
        rows, group = used.nonzero()[0], self.groups[numbers.start]
        columns = targets.reshape(len(used), -1)
        return Encoded(rows, columns[rows, group[0]] if len(group) == 1 else columns[np.ix_(rows, np.array(group))])

    def outputs(self, numbers: range) -> Indices:
        return np.array(self.groups[numbers.start])

    def objective(self, whole: Objective, number: int) -> Objective:
        if isinstance(whole, Risk) and np.ndim(whole.C):
            return replace(whole, C=float(whole.C[self.groups[number][0]]))
        return whole


@dataclass(frozen=True)
class OneAgainstOne(Coding):
    """A function for each pair of classes, positive for its first. With two classes, it is positive for the second.

    `present` says which classes have any weight. One that has none loses every pair, to the constant `against_absent`,
    which has no loss and no norm.
    """

    present: tuple[bool, ...]
    against_absent: float = 1.0

    @property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return (math.comb(len(self.present), 2),) if len(self.present) > 2 else ()

    def __len__(self) -> int:
        return math.comb(sum(self.present), 2)

    def largest(self, targets: Array, used: Mask) -> int:
        return int(np.sort(np.bincount(targets[used]))[-2:].sum())

    def batches(self, targets: Array, used: Mask, most_rows: int) -> list[range]:
        if len(self) == 1 or self.largest(targets, used) > _LARGEST_BATCHED:
            return super().batches(targets, used, most_rows)
        ends = np.cumsum(np.bincount(targets[used])[self._sides(range(len(self)))].sum(axis=1))
        rows = min(max(-(-ends[-1] // _SHARES), _FEWEST_IN_BATCH), most_rows)
        cuts = np.flatnonzero(np.diff((ends - 1) // rows)) + 1
        return [range(*bounds) for bounds in pairwise([0, *cuts.tolist(), len(ends)])]

    def encode(self, numbers: range, targets: Array, used: Mask) -> Encoded:
        """Each pair's rows keep the user's order. That mixes the classes, which keeps running sums small."""
        sides, n = self._sides(numbers).ravel(), len(used)
        if len(numbers) == 1:
            rows = np.flatnonzero(((targets == sides[0]) | (targets == sides[1])) & used)
            return Encoded(rows, np.where(targets[rows] == sides[0], 1.0, -1.0))
        by_class = used.nonzero()[0]
        by_class = by_class[np.argsort(targets[by_class].astype(np.int16), kind="stable")]  # by radix
        counts = np.bincount(targets[by_class])
        sizes, places = counts[sides], np.arange(len(sides))
        ends = np.cumsum(sizes)
        members = by_class[np.repeat(np.cumsum(counts)[sides] - ends, sizes) + np.arange(ends[-1])]
        # One sort puts each pair's rows in order, with the side that they are on in the lowest bit.
        keys = np.sort(2 * members + np.repeat(2 * n * (places // 2) + places % 2, sizes))
        return Encoded((keys >> 1) % n, 1.0 - 2.0 * (keys & 1), np.concatenate(([0], ends[1::2])))

    def outputs(self, numbers: range) -> Indices:
        return self._posed[numbers.start : numbers.stop]

    def constants(self) -> Floats:
        positive, negative = (np.array(self.present, float)[side] for side in class_pairs(len(self.present)))
        return self.against_absent * (positive - negative)

    def winners(self, values: Floats, break_ties: bool) -> Indices:
        """The class that wins most pairs. A tie goes to the first class, or with `break_ties` to the most confident."""
        k = len(self.present)
        return class_scores(values.T, k).argmax(axis=1) if break_ties and k > 2 else vote(np.atleast_2d(values.T), k)

    def undecided(self, values: Floats, errors: Floats, winners: Indices) -> Mask:
        """The points whose winner could change if each value moved by its error."""
        k, above, below = len(self.present), (values > errors).T, (values < -errors).T  # NaN is neither
        if k == 2:
            return ~(above | below)
        points = np.arange(len(winners))
        assured, possible = tally(above, below, k), tally(~below, ~above, k)
        possible[winners, points] = 0
        return np.asarray(assured[winners, points] <= possible.max(axis=0))

    def scores(self, values: Floats, by_pair: bool) -> Floats:
        """A column for each class, or for each pair. Two classes have one value."""
        return values if by_pair or values.ndim == 1 else class_scores(values.T, len(self.present))

    def margins(self, values: Floats, labels: Indices) -> Floats:
        """The least y·f over the pairs that hold each point's class."""
        positive, negative = (classes[:, None] == labels for classes in class_pairs(len(self.present)))
        return np.asarray(np.where(positive, values.T, np.where(negative, -values.T, np.inf)).min(axis=0))

    def log_probabilities(self, log_odds: Floats) -> Floats:
        if log_odds.ndim == 1:
            return np.asarray(log_expit(np.c_[-log_odds, log_odds]))
        return np.log(couple(expit(log_odds), len(self.present)))

    @cached_property
    def _posed(self) -> Indices:
        """The pairs in which both classes have weight."""
        positive, negative = (np.array(self.present)[side] for side in class_pairs(len(self.present)))
        return np.flatnonzero(positive & negative)

    def _sides(self, numbers: range) -> Indices:
        """A row for each of these subproblems, with its positive class and its negative one."""
        return np.array([side[self.outputs(numbers)] for side in class_pairs(len(self.present))]).T


class _ByClass(Coding):
    """A function for each class, of which the largest wins."""

    def winners(self, values: Floats, break_ties: bool) -> Array:
        return np.asarray(values.argmax(axis=1))

    def undecided(self, values: Floats, errors: Floats, winners: Array) -> Mask:
        own = winners[:, None] == np.arange(values.shape[1])
        return np.asarray(~((values - errors)[own] > np.where(own, -np.inf, values + errors).max(axis=1)))

    def scores(self, values: Floats, by_pair: bool) -> Floats:
        first, second = class_pairs(values.shape[1])
        return values[:, first] - values[:, second] if by_pair else values

    def margins(self, values: Floats, labels: Array) -> Floats:
        """The function of each point's own class, less the largest other one."""
        own = labels[:, None] == np.arange(values.shape[1])
        return np.asarray(values[own] - np.where(own, -np.inf, values).max(axis=1))


@dataclass(frozen=True)
class OneAgainstRest(_ByClass):
    """A function for each class, positive for its own rows and negative for all the others.

    Attributes
    ----------
    fixed : for each class, 0 if it has a problem. If one side has no weight, it is the constant that its function is.
    side_weights : for each class, what multiplies the weights of the other rows and of its own, if anything does.
    """

    fixed: tuple[float, ...]
    side_weights: tuple[tuple[float, float], ...] = ()

    @classmethod
    def of(cls, present: tuple[bool, ...], side_weights: tuple[tuple[float, float], ...] = ()) -> "OneAgainstRest":
        """For classes of which these have any weight. One that has none always loses."""
        return cls(tuple(0.0 if is_present else _ABSENT for is_present in present), side_weights)

    @property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return (len(self.fixed),)

    def __len__(self) -> int:
        return self.fixed.count(0.0)

    def encode(self, numbers: range, targets: Array, used: Mask) -> Encoded:
        rows = used.nonzero()[0]
        return Encoded(rows, np.where(self._members(targets, self.outputs(numbers)[0])[rows], 1.0, -1.0))

    def outputs(self, numbers: range) -> Indices:
        return np.flatnonzero(np.equal(self.fixed, 0))[numbers.start : numbers.stop]

    def weights(self, numbers: range, y: Floats, weights: Floats) -> Floats:
        if not self.side_weights:
            return weights
        others, own = self.side_weights[self.outputs(numbers)[0]]
        return weights * np.where(y > 0, own, others)

    def constants(self) -> Floats:
        return np.array(self.fixed)

    def log_probabilities(self, log_odds: Floats) -> Floats:
        """Each class's own probability, scaled so that they sum to 1."""
        return np.asarray(log_softmax(log_expit(log_odds), axis=1))

    def _members(self, targets: Array, output: int) -> Mask:
        return np.asarray(targets == output)


@dataclass(frozen=True)
class MultiLabel(OneAgainstRest):
    """The same for labels, of which a row may have any number. Targets and answers have a column for each."""

    def winners(self, values: Floats, break_ties: bool) -> Array:
        return values > 0

    def undecided(self, values: Floats, errors: Floats, winners: Array) -> Mask:
        return np.asarray(~(abs(values) > errors).all(axis=1))

    def scores(self, values: Floats, by_pair: bool) -> Floats:
        return values

    def margins(self, values: Floats, labels: Array) -> Floats:
        """The least y·f over the labels."""
        return np.asarray(np.where(labels, values, -values).min(axis=1))

    def log_probabilities(self, log_odds: Floats) -> Floats:
        return np.asarray(log_expit(log_odds))

    def _members(self, targets: Array, output: int) -> Mask:
        return targets[:, output]


@dataclass(frozen=True)
class SumToZero(_ByClass):
    """A function for each class, all found together, which sum to zero. A class that is not `present` always loses.

    The logistic loss becomes the softmax, and the hinge Lee, Lin and Wahba's machine. Any other loss is applied to
    each function, with that machine's targets, `on_simplex`.
    """

    present: tuple[bool, ...]
    on_simplex: bool = False

    @property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return (len(self.present),)

    def encode(self, numbers: range, targets: Array, used: Mask) -> Encoded:
        rows = used.nonzero()[0]
        members = (targets[rows, None] == self.outputs(numbers)).astype(np.float64)
        return Encoded(rows, simplex(members) if self.on_simplex else members)

    def outputs(self, numbers: range) -> Indices:
        return np.flatnonzero(self.present)

    def objective(self, whole: Objective, number: int) -> Objective:
        assert isinstance(whole, Risk)
        if isinstance(whole.loss, Hinge):
            return JointHinge(2 * whole.C)  # its penalty is (λ/2) Σ ‖h_j‖², which doubles C
        return replace(whole, loss=Softmax()) if isinstance(whole.loss, Logistic) else whole

    def constants(self) -> Floats:
        return np.where(self.present, 0.0, _ABSENT)

    def log_probabilities(self, log_odds: Floats) -> Floats:
        return np.asarray(log_softmax(log_odds, axis=1))


@lru_cache(4)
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


def couple(pairwise: Floats, n_classes: int) -> Floats:
    """Class probabilities from r_ij = P(i | i or j), given for the pairs (0, 1), (0, 2), ... in columns.

    This is Wu, Lin and Weng's second method: minimise Σ (r_ji p_i - r_ij p_j)² = pᵀQp with Σp = 1.
    The answer is proportional to (Q + 11ᵀ)⁻¹1, and is never negative.
    """
    first, second = np.triu_indices(n_classes, 1)
    classes, step = np.arange(n_classes), max(1, BLOCK_VALUES // 4 // n_classes**2)
    result = np.empty((len(pairwise), n_classes))
    for start in range(0, len(pairwise), step):
        part = np.clip(pairwise[start : start + step], PAIR_FLOOR, 1 - PAIR_FLOOR)
        r = np.zeros((len(part), n_classes, n_classes))
        r[:, first, second], r[:, second, first] = part, 1 - part
        Q = -r * r.transpose(0, 2, 1)
        Q[:, classes, classes] = (r**2).sum(axis=1)
        p = np.maximum(np.linalg.solve(Q + 1, np.ones((len(part), n_classes, 1)))[..., 0], np.finfo(float).eps)
        result[start : start + step] = p / p.sum(axis=1, keepdims=True)
    return result
