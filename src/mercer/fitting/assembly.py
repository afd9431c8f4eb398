"""From the solutions of a formulation's subproblems to one function, and the audit of that function.

The solver works on the Gram of all the rows. The model has only its centres, measures distances from their middle, and
under a linear kernel keeps weights and an intercept about the origin. In exact arithmetic the two agree. Where
coefficients cancel to many digits they do not, and what they differ by counts against the tolerance.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mercer.compute.arrays import Array, Collection, Floats, Indices, Matrix
from mercer.compute.budget import Budget, OutOfTime
from mercer.compute.points import shifted
from mercer.data.collections import take
from mercer.fitting.coding import OneAgainstOne, OneAgainstRest, class_pairs
from mercer.fitting.formulation import Formulation
from mercer.gram.base import Gram, strips
from mercer.kernels import Expansion
from mercer.kernels.features import linear_function
from mercer.kernels.fused import FusedKernel
from mercer.kernels.given import Precomputed
from mercer.kernels.retention import retained
from mercer.problems import Certificate, Solution
from mercer.problems.certificate import certificate_of, make_evidence, no_evidence, with_error

_VALUE_ROUNDOFFS = 1e5  # of a fused kernel's value, at its worst: a distance from norms, in many dimensions
_PROBES = 8  # rows that are compared first, beside the longest; a user's kernel may be slow
_UNSEEN = 100.0  # the most by which another row is taken to differ, over the worst of the probes


class Answer(NamedTuple):
    """What a model keeps of the solution of one batch.

    `coef` has a row for each of `rows`, and a column for each output. In a batch of class pairs it is a vector, of
    which each output has its number in `counts` of the entries. `weights` are a solution's, by their outputs.
    """

    outputs: Indices
    rows: Indices
    coef: Floats
    counts: Indices | None
    null_coef: Floats
    evidence: Array
    steps: Indices | int
    weights: Mapping[int, Floats] = MappingProxyType({})

    @classmethod
    def of(cls, outputs: Indices, rows: Indices, starts: Indices | None, solution: Solution) -> "Answer":
        null_coef = solution.null_coef.reshape(len(solution.null_coef), len(outputs))
        if starts is None:
            coef = solution.coef.reshape(len(rows), len(outputs))
            kept, counts = np.flatnonzero(coef.any(axis=1)), None
        else:
            coef, kept = solution.coef, solution.coef.nonzero()[0]
            counts = np.diff(np.searchsorted(kept, starts))
        weights = {int(outputs[number]): w for number, w in solution.weights.items()}
        return cls(outputs, rows[kept], coef[kept], counts, null_coef, solution.evidence, solution.steps, weights)

    @classmethod
    def nothing(cls, outputs: Indices, functions: int) -> "Answer":
        """That of a batch of class pairs for which there was no time at all."""
        none, zeros = np.zeros(0, np.intp), np.zeros(len(outputs), np.intp)
        return cls(
            outputs, none, np.zeros(0), zeros, np.zeros((functions, len(outputs))), no_evidence(len(outputs)), zeros
        )


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A formulation's answer, which an estimator can adopt.

    Attributes
    ----------
    support : the row number of each centre; empty if the centres were given.
    steps : the solver's steps for each output. Outputs that are solved together count theirs once.
    null_coef : the null space's coefficients as the solver found them, with a column for each output.
    gram : that of an exact fit's rows.
    h : the penalised part of f at all the rows, if the solver found it there.
    sigmoids : the slope and the offset of each pair's log odds, as two rows, if the formulation calibrates. They are
        NaN where there was no time.
    """

    form: Formulation
    function: Expansion
    support: Indices
    certificate: Certificate
    steps: Indices
    null_coef: Floats
    gram: Gram | None = None
    h: Floats | None = None
    sigmoids: Floats | None = None

    def values_at(self, rows: Indices) -> Floats:
        """An exact fit's f on some of its own rows, from what the solver knows or from the Gram."""
        assert self.gram is not None
        if self.h is None and (self.function.given_weights is not None or self.form.keeps == "weights"):
            return self.function.evaluate(take(self.form.data.X, rows))
        h = self.gram.product(rows, self.support, self.function.stored_coef) if self.h is None else self.h[rows]
        return np.asarray(h + (self.form.functions[rows] @ self.null_coef).reshape(h.shape))


def assemble_exact(form: Formulation, answers: Sequence[Answer], gram: Gram, audits: bool) -> FittedModel:
    """The model whose centres are training rows. The outputs share them, and a classifier's are in order of class."""
    data, is_center = form.data, np.full(len(form.data), form.keeps == "all")
    for rows in [form.weights > 0] if form.keeps == "weighted" else (answer.rows for answer in answers):
        is_center[rows] = True
    support = is_center.nonzero()[0]
    if data.classes is not None:
        support = support[np.argsort(data.targets[support], kind="stable")]
    positions = np.empty(len(data), np.intp)
    positions[support] = np.arange(len(support))
    centers: Collection = support
    if not isinstance(form.kernel, Precomputed):
        # A row of no weight has no coefficient, and the heaviest row stands in for it.
        points = take(data.X, np.where(form.weights[support] > 0, support, form.weights.argmax()))
        centers = retained(form.kernel, form.null_space, points, support)
    is_sparse = isinstance(form.coding, OneAgainstOne | OneAgainstRest) and bool(form.coding.shape)
    coef = (_sparse_coef if is_sparse else _dense_coef)(form, answers, positions, len(support))
    null_coef, evidence, steps = _by_output(form, answers)
    function = _expansion(form, centers, coef, null_coef, form.sums_to_zero)
    if given := {output: w for answer in answers for output, w in answer.weights.items()}:
        function = _with_weights(function, gram, given)
    if gram.origin is not None:
        function.intercept = function.intercept - _value_at_origin(function, gram.origin)
    if audits and evidence["holds"].any():
        try:
            evidence = _Audit(form, function, gram, support, null_coef).run(evidence, given)
        except OutOfTime:
            evidence = no_evidence(len(evidence))
    return FittedModel(form, function, support, certificate_of(evidence), steps, null_coef, gram)


def assemble_weights(form: Formulation, answers: Sequence[Answer], gram: Gram) -> FittedModel:
    """The linear model whose centres are its own weights, one for each output. It keeps none of the rows.

    Its values are the very sums that the solver's are, so it needs no audit.
    """
    null_coef, evidence, steps = _by_output(form, answers)
    weights, intercepts = np.zeros((len(steps), form.data.X.shape[1])), np.zeros(len(steps))
    intercepts[:] = form.coding.constants()
    if (features := gram.features) is not None:  # or else time ran out before there was a Gram
        for answer in answers:
            output = int(answer.outputs[0])
            with Budget.current().without_deadline().active():
                w = answer.weights[output] if answer.weights else features.sums(answer.rows, answer.coef[:, 0])
            column, intercepts[output] = features.as_function(w)
            weights[output, column.indices] = column.data
    function = linear_function(weights, intercepts, form.coding.shape)
    return FittedModel(form, function, np.zeros(0, np.intp), certificate_of(evidence), steps, null_coef, gram)


def assemble_on_centers(
    form: Formulation, answers: Sequence[Answer], centers: Collection, rows: Indices
) -> FittedModel:
    """The model on these centres, which have these row numbers unless they were given."""
    positions = np.arange(centers.shape[0] if hasattr(centers, "shape") else len(centers))
    centers = retained(form.kernel, form.null_space, centers, rows if len(rows) else positions)
    null_coef, evidence, steps = _by_output(form, answers)
    function = _expansion(form, centers, _dense_coef(form, answers, positions, len(positions)), null_coef, False)
    return FittedModel(form, function, rows, certificate_of(evidence, len(positions)), steps, null_coef)


def _dense_coef(form: Formulation, answers: Sequence[Answer], positions: Indices, centers: int) -> Floats:
    coef = np.zeros((centers, math.prod(form.coding.shape)))
    for answer in answers:
        if len(answer.rows):
            coef[positions[answer.rows][:, None], answer.outputs] = answer.coef
    return coef.reshape(centers, *form.coding.shape)


def _sparse_coef(form: Formulation, answers: Sequence[Answer], positions: Indices, centers: int) -> Matrix:
    """A column for each class or pair of classes, each of which uses few of the centres."""
    counts = np.zeros(form.coding.shape[0] + 1, np.intp)
    for answer in answers:
        counts[answer.outputs + 1] = len(answer.rows) if answer.counts is None else answer.counts
    values = np.concatenate([answer.coef.ravel() for answer in answers])
    rows = positions[np.concatenate([answer.rows for answer in answers])]
    matrix = sparse.csc_array((values, rows, np.cumsum(counts)), shape=(centers, len(counts) - 1))
    matrix.sort_indices()
    return matrix


def _by_output(form: Formulation, answers: Sequence[Answer]) -> tuple[Floats, Array, Indices]:
    """The null space's coefficients, the evidence and the steps. An output that needed no problem is exact."""
    constants = form.coding.constants()
    null_coef, steps = np.zeros((form.functions.shape[1], len(constants))), np.zeros(len(constants), np.intp)
    null_coef[:1] = constants
    evidence = make_evidence(len(constants), None, allowed=np.inf, holds=True, convex=True)
    for answer in answers:
        null_coef[:, answer.outputs] = answer.null_coef
        steps[answer.outputs[: np.size(answer.steps)]] = answer.steps
        evidence[answer.outputs] = answer.evidence
    is_joint = len(answers) == 1 and len(answers[0].evidence) < len(answers[0].outputs)
    return null_coef, answers[0].evidence if is_joint else evidence, steps


def _expansion(
    form: Formulation, centers: Collection, coef: Matrix, null_coef: Floats, sums_to_zero: bool
) -> Expansion:
    null_part = form.null_space.split(null_coef.reshape(len(null_coef), *form.coding.shape))
    return Expansion(form.kernel, centers, coef, *null_part, sums_to_zero)


def _with_weights(f: Expansion, gram: Gram, given: Mapping[int, Floats]) -> Expansion:
    """f, with these weights of the Gram's features for some of its outputs."""
    assert gram.features is not None
    summed = sparse.csc_array(f.stored_weights) if len(given) < np.size(f.intercept) else None
    columns = [
        gram.features.as_function(given[output])[0] if output in given else summed[:, [output]]  # type: ignore[index]
        for output in range(np.size(f.intercept))
    ]
    weights = sparse.hstack(columns, format="csc")
    return Expansion(f.kernel, f.centers, f.stored_coef, f.intercept, sums_to_zero=f.sums_to_zero, weights=weights)


def _value_at_origin(f: Expansion, origin: Floats) -> Floats:
    """h there, under a linear kernel. It comes from the very weights that will predict, so that their errors cancel."""
    if f.is_linear:
        return np.asarray(origin @ f.stored_weights).reshape(np.shape(f.intercept))
    return np.asarray(f.kernel.linear_scale * (shifted(f.centers, origin) @ origin) @ f.stored_coef)


class _Audit:
    """Compares a function with the Gram's products, no more closely than the tolerance needs."""

    def __init__(self, form: Formulation, function: Expansion, gram: Gram, support: Indices, null_coef: Floats) -> None:
        self._form, self._function, self._gram, self._support, self._null_coef = (
            form,
            function,
            gram,
            support,
            null_coef,
        )
        coef = function.stored_coef
        self._coef = coef if coef.ndim == 2 else coef[:, None]

    def run(self, evidence: Array, weights: Mapping[int, Floats]) -> Array:
        """The evidence for the function itself. An output that has `weights` is compared with its coefficients."""
        room = np.where(evidence["holds"], evidence["allowed"] - evidence["violation"], np.inf)
        if weights:
            errors, origin_errors = np.zeros(len(room)), self._origin_errors()
            for output, w in weights.items():
                errors[output], room[output] = origin_errors[output] + self._mismatch(output, w), np.inf
            evidence = with_error(evidence, errors, np.ravel(abs(self._coef).sum(axis=0)))

        def too_large(errors: Floats) -> Indices:
            return np.flatnonzero(~(evidence["sensitivity"] * np.minimum(errors, 1e200) <= room))

        if not len(doubtful := too_large(self._estimates())):
            return evidence
        used, errors = self._form.weights.nonzero()[0], np.zeros(self._coef.shape[1])
        probes = np.union1d(used[:: 1 + len(used) // _PROBES], used[self._gram.lengths[used].argmax()])
        errors[doubtful] = self._differences(probes, doubtful)
        doubtful = too_large(_UNSEEN * errors)
        for rows, outputs in self._rows_of(doubtful, used) if len(doubtful) else ():
            errors[outputs] = np.maximum(errors[outputs], self._differences(rows, outputs))
        return with_error(evidence, errors, np.ravel(abs(self._coef).sum(axis=0)))

    def _estimates(self) -> Floats:
        """A generous estimate of each output's rounding error, which is infinite where nothing is known of that."""
        f, coef, origin = self._function, self._coef, self._gram.origin
        if f.null_space is not None or not isinstance(f.kernel, FusedKernel) or not (origin is None or f.is_linear):
            return np.full(coef.shape[1], np.inf)
        if sparse.issparse(coef):
            counts = np.diff(coef.indptr)
            squares = np.bincount(np.repeat(np.arange(len(counts)), counts), coef.data**2, len(counts))
        else:
            counts, squares = len(coef), np.einsum("ij,ij->j", coef, coef)
        sums = self._gram.lengths.max() ** 2 * np.sqrt(squares) * (np.sqrt(counts) + _VALUE_ROUNDOFFS)
        return np.asarray(2.0**-52 * sums + self._origin_errors())

    def _origin_errors(self) -> Floats:
        """For each output, the rounding error of its intercept and of the part of h that this cancels."""
        f, origin = self._function, self._gram.origin
        return np.ravel(
            2.0**-52 * (abs(f.intercept) + (0.0 if origin is None else abs(origin) @ abs(f.stored_weights)))
        )

    def _mismatch(self, output: int, w: Floats) -> float:
        """How far the exact sum of an output's coefficients is from its weights, on any row and from any origin."""
        features, column = self._gram.features, sparse.csc_array(self._coef[:, [output]])
        assert features is not None
        rows = self._rows_of(np.array([output]), self._form.weights.nonzero()[0])[0][0]
        apart, lengths = w - features.exact_sums(self._support[column.indices], column.data), self._gram.lengths[rows]
        slip = math.fsum(column.data) * self._form.sums_to_zero
        return float(abs(features.times(rows, apart)).max() + abs(slip) * np.median(lengths) * lengths.max())

    def _rows_of(self, outputs: Indices, used: Indices) -> list[tuple[Indices, Indices]]:
        """The rows on which these outputs were fitted, with the outputs that share them."""
        if not (isinstance(self._form.coding, OneAgainstOne) and self._form.coding.shape):
            return [(used, outputs)]
        labels, sides = self._form.data.targets[used], np.transpose(class_pairs(len(self._form.data.class_totals)))
        return [(used[np.isin(labels, sides[output])], np.array([output])) for output in outputs]

    def _differences(self, rows: Indices, outputs: Indices) -> Floats:
        """For each of these outputs, the most by which the model's values on these rows are not the solver's."""
        gram, support, coef = self._gram, self._support, self._coef[:, outputs]
        if sparse.issparse(coef):
            own = np.unique(coef.indices)
            support, coef = support[own], coef[own]
        if self._function.kernel.costly:  # the Gram has the values that it would give, and only their sums differ
            theirs = np.vstack([gram.block(rows[run], support) @ coef for run in strips(len(rows), len(support))])
        else:
            batches = self._function.outputs(outputs).batches(take(self._form.data.X, rows))
            theirs = np.concatenate([values for _, values, _ in batches]).reshape(len(rows), -1)
            theirs = theirs - self._form.functions[rows] @ self._null_coef[:, outputs]
        return np.asarray(abs(theirs - gram.product(rows, support, coef)).max(axis=0))
