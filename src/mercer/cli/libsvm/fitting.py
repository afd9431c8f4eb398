"""Fitting and cross-validating on a LIBSVM file, with LIBSVM's reading of each option and the lines that it prints.

The folds are, row for row, those that LIBSVM deals on Linux, so that scores can be compared.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from mercer.cli.libsvm.tool import error_model
from mercer.compute.arrays import Array, Floats, Indices, Matrix
from mercer.errors import DataError, place, warn
from mercer.fitting.coding import CERTAIN
from mercer.io.data.libsvm import LibsvmRows, require_filled, serials_and_kernel
from mercer.io.libsvm_models.conversion import ESTIMATORS, LARGEST_LABEL, as_libsvm
from mercer.io.libsvm_models.model import DENSITY_MARKS, KERNEL_NAMES, MAX_CLASSES, SVM_TYPES, LibsvmModel
from mercer.parameters import check_parameters

_ERROR_FOLDS = 5  # LIBSVM's number, for the distribution of a regressor's errors
_OUTLYING_ERROR = 5 * 2**0.5  # mean errors: LIBSVM's limit of five standard deviations of a Laplace distribution
_AT_BOUND = 1 - 1e-9  # a ν model's bound is known only to rounding
_NU_ROUNDING = 1e-12  # the largest feasible ν may be exceeded by this share, since a typed one is rounded


@dataclass(frozen=True)
class LibsvmOptions:
    """The flags of svm-train, with its defaults."""

    s: int = 0
    t: int = 2
    degree: int = 3
    gamma: float = 0.0
    coef0: float = 0.0
    C: float = 1.0
    nu: float = 0.5
    epsilon: float = 0.1
    cache_size: float = 100.0
    tol: float = 1e-3
    shrinking: bool = True
    probability: bool = False
    weights: tuple[tuple[int, float], ...] = ()

    @property
    def svm_type(self) -> str:
        return SVM_TYPES[self.s]

    @property
    def kernel(self) -> str:
        return KERNEL_NAMES[self.t]

    @property
    def has_classes(self) -> bool:
        return self.svm_type.endswith("svc")

    @property
    def is_regression(self) -> bool:
        return self.svm_type.endswith("svr")

    def weight(self, label: float) -> float:
        return float(np.prod([weight for given, weight in self.weights if given == label]))


@dataclass(frozen=True)
class LibsvmExamples:
    """Labelled rows. Under a precomputed kernel, row i's own column of X is `columns[i]`."""

    X: Matrix
    y: Floats
    index_base: int = 1
    columns: Indices | None = None

    @classmethod
    def of(cls, rows: LibsvmRows, settings: LibsvmOptions) -> "LibsvmExamples":
        y = rows.labels
        if settings.has_classes and (bad := np.flatnonzero((y != y.round()) | (abs(y) > LARGEST_LABEL))).size:
            raise DataError(
                f"{place(rows.file, rows.lines[bad[0]])}: the class {y[bad[0]]} is not a 32-bit integer. "
                "Number the classes, or for regression give -s 3."
            )
        if settings.has_classes and (classes := len(np.unique(y))) > MAX_CLASSES:
            raise DataError(
                f"{rows.file} has {classes:,} classes, which is above the limit of {MAX_CLASSES:,}. "
                "Merge some, or for regression give -s 3."
            )
        if settings.kernel != "precomputed":
            return cls(rows.matrix(None, max(1, rows.largest_index + 1 - rows.index_base)), y, rows.index_base)
        serials, K = serials_and_kernel(rows)
        if (bad := np.flatnonzero((serials != serials.round()) | (serials < 1) | (serials > K.shape[1]))).size:
            raise DataError(
                f"{place(rows.file, rows.lines[bad[0]])}: with -t 4, a row must start with 0:serial, "
                f"a whole number from 1 to {K.shape[1]}."
            )
        require_filled(rows, len(rows))  # a fit takes a column for each row, even where serial numbers repeat
        return cls(K, y, columns=serials.astype(np.intp) - 1)

    @property
    def largest_nu(self) -> float:
        """The largest ν that is feasible for every pair of classes."""
        sizes = np.unique(self.y, return_counts=True)[1]
        return float(2 * sizes.min() / (sizes.min() + sizes.max()))

    def take(self, rows: Indices) -> "LibsvmExamples":
        return replace(
            self, X=self.X[rows], y=self.y[rows], columns=None if self.columns is None else self.columns[rows]
        )


def _label_order(labels: Floats) -> Floats:
    """The classes in order of first appearance, except that +1 comes before -1 if there are no others."""
    classes, first = np.unique(labels, return_index=True)
    return classes[::-1] if classes.tolist() == [-1, 1] else classes[np.argsort(first)]


def _deal(labels: Floats, folds: int, stratified: bool, random: Iterator[int]) -> list[Indices]:
    """Each fold's rows, which may be none. Every class, or else the whole file, is shuffled and cut into equal runs."""
    n = len(labels)
    groups = [np.flatnonzero(labels == label) for label in _label_order(labels)] if stratified and folds < n else None
    runs: list[list[int]] = [[] for _ in range(folds)]
    for group in groups or [np.arange(n)]:
        rows = group.tolist()
        for i in range(len(rows)):
            j = i + next(random) % (len(rows) - i)
            rows[i], rows[j] = rows[j], rows[i]
        for fold, run in enumerate(runs):
            run += rows[fold * len(rows) // folds : (fold + 1) * len(rows) // folds]
    return [np.array(run, np.intp) for run in runs]


def _c_random() -> Iterator[int]:
    """The GNU C library's `rand`, never seeded: r[i] = r[i - 31] + r[i - 3] mod 2³², without its lowest bit."""
    seeds = [pow(16807, i, 2**31 - 1) for i in range(31)]
    recent = deque(seeds + seeds[:3], maxlen=31)

    def terms() -> Iterator[int]:
        while True:
            recent.append((recent[0] + recent[-3]) % 2**32)
            yield recent[-1] >> 1

    return islice(terms(), 310, None)


@dataclass(frozen=True)
class Run:
    """What the fits of one command share: where their lines go, if anywhere, and the numbers that deal the folds."""

    say: Callable[[str], None] | None
    random: Iterator[int] = field(default_factory=_c_random)


def check_settings(examples: LibsvmExamples, settings: LibsvmOptions) -> None:
    """Refuse settings that do not suit the whole file. As in LIBSVM, no fold is checked again."""
    estimator = _estimator(settings)
    check_parameters(estimator, estimator.parameter_rules)
    if settings.svm_type == "nu_svc" and settings.nu > examples.largest_nu * (1 + _NU_ROUNDING):
        raise DataError(
            f"the specified nu is infeasible: with these classes' sizes it can be at most {examples.largest_nu:.4g}, "
            f"and it is {settings.nu}. Lower -n, or use -s 0."
        )


def fit(examples: LibsvmExamples, settings: LibsvmOptions, run: Run) -> LibsvmModel:
    """Fit a model with its probabilities, and say the lines that LIBSVM prints for it."""
    model, estimator = _solved(examples, settings)
    if run.say:
        for line in _training_lines(model, estimator, examples, settings):
            run.say(line)
    if settings.probability and model.is_regressor:
        model.probA_ = np.array([_error_scale(examples, settings, run)])
        if run.say:
            run.say(error_model(model, " "))
    elif settings.probability and not model.is_classifier:
        model.prob_density_marks_ = _density_marks(model.decision_function(examples.X))
    return model


def predictions(model: LibsvmModel, X: Matrix, probability: bool) -> tuple[Array, Floats | None]:
    """The predictions, and any probabilities in the file's order of classes.

    With probabilities, LIBSVM predicts the likeliest class, which may not be the one with most votes.
    """
    if not probability or model.is_regressor:
        return model.predict(X), None
    if not model.is_classifier:
        return model.predict(X), model.predict_proba(X)[:, ::-1]
    chances = model.predict_proba(X)[:, np.searchsorted(model.classes_, model.label_)]
    return model.label_[chances.argmax(axis=1)], chances


def held_out(examples: LibsvmExamples, settings: LibsvmOptions, n_folds: int, run: Run) -> Floats:
    """Each row's prediction by a model that was fitted without its fold."""
    folds = _deal(examples.y, min(n_folds, len(examples.y)), settings.has_classes, run.random)
    if max(map(len, folds)) == len(examples.y):
        raise DataError("There are too few rows to hold any out. Give more, with two or more of each class.")
    result = np.empty(len(examples.y))
    for rows in folds:
        if not len(rows) and not run.say:  # LIBSVM fits for an empty fold too, which shows only in its lines
            continue
        # In the order of the deal, which sets the order of the classes, and so who wins a tied vote.
        training = examples.take(np.concatenate([fold for fold in folds if fold is not rows]))
        model = fit(training, _for_fold(training, settings, run), run)
        if len(rows):
            result[rows] = predictions(model, examples.X[rows], settings.probability and settings.has_classes)[0]
    return result


def _for_fold(training: LibsvmExamples, settings: LibsvmOptions, run: Run) -> LibsvmOptions:
    """The options for one fold. If its classes are too uneven for ν, it takes the largest ν that they allow."""
    nu = min(settings.nu, training.largest_nu) if settings.svm_type == "nu_svc" else settings.nu
    # Only a classifier's probabilities change its predictions. A regressor's are fitted for their lines alone.
    is_said = settings.is_regression and run.say is not None and len(training.y) > 1
    return replace(settings, nu=nu, probability=settings.probability and (settings.has_classes or is_said))


def _estimator(settings: LibsvmOptions) -> BaseEstimator:
    estimator = ESTIMATORS[settings.svm_type](kernel=settings.kernel)
    return estimator.set_params(
        **{key: value for key, value in vars(settings).items() if key in estimator.get_params()}
    )


def _solved(examples: LibsvmExamples, settings: LibsvmOptions) -> tuple[LibsvmModel, BaseEstimator]:
    """The model, and the estimator behind it, whose outputs have the model's order and signs; None for a constant."""
    estimator = _estimator(settings)
    y: Array = examples.y
    labels: Floats = np.zeros(0)
    if settings.has_classes:
        labels = _label_order(y)
        weights = [settings.weight(label) for label in labels]
        if np.count_nonzero(weights) < 2:
            return _constant(labels, np.sign(weights), settings), None
        numbers = np.array([1, 0]) if len(labels) == 2 else np.arange(len(labels))
        y = numbers[np.argsort(labels)][np.searchsorted(np.sort(labels), y)]
        if settings.svm_type == "c_svc":
            estimator.class_weight = dict(zip(numbers.tolist(), weights, strict=True))
    estimator.fit(examples.X if examples.columns is None else examples.X[:, examples.columns], y)
    model = as_libsvm(estimator, examples.index_base)
    model.label_ = labels.astype(np.int64)
    if examples.columns is not None:
        model.support_vectors_ = examples.columns[model.support_vectors_]
    return model, estimator


def _constant(labels: Floats, has_weight: Floats, settings: LibsvmOptions) -> LibsvmModel:
    """The classifier with no support vectors, for rows in which at most one class has any weight."""
    if len(labels) == 1:
        warn(
            "the training rows are all of one class, which the model will always predict. "
            "For novelty detection, use -s 2."
        )
    else:
        warn("-w leaves a weight to one class at most, so the model will always predict the same.")
    k, (first, second) = len(labels), np.triu_indices(len(labels), 1)
    model = LibsvmModel(settings.svm_type, settings.kernel, settings.degree, settings.gamma, settings.coef0)
    model.empty_probabilities = settings.probability and k == 1
    model.label_, model.nr_sv_ = labels.astype(np.int64), np.zeros(k, np.int64)
    model.rho_ = has_weight[second] - has_weight[first]
    model.probA_ = np.full(len(first) * settings.probability, -CERTAIN)
    model.probB_, model.prob_density_marks_ = np.zeros(len(model.probA_)), np.zeros(0)
    model.sv_coef_ = np.zeros((0, k - 1))
    model.support_vectors_ = np.zeros(0, np.intp) if settings.kernel == "precomputed" else sparse.csr_array((0, 1))
    return model


def _error_scale(examples: LibsvmExamples, settings: LibsvmOptions, run: Run) -> float:
    """The scale of a Laplace distribution, fitted to the held-out errors without their outliers."""
    errors = abs(examples.y - held_out(examples, replace(settings, probability=False), _ERROR_FOLDS, run))
    return float(errors[errors <= _OUTLYING_ERROR * errors.mean()].mean())


def _density_marks(values: Floats) -> Floats:
    """Midpoints between 0 and the quintiles of the outliers' values and of the inliers'."""
    outliers, inliers, bins = np.sort(values[values < 0]), np.sort(values[values >= 0]), DENSITY_MARKS // 2
    if min(len(outliers), len(inliers)) < bins:
        warn(f"the model has no probabilities: they need {bins} inliers and {bins} outliers among the training rows.")
        return np.zeros(0)
    steps = np.arange(bins)
    edges = np.r_[outliers[steps * len(outliers) // bins], 0.0, inliers[(steps + 1) * len(inliers) // bins - 1]]
    return (edges[:-1] + edges[1:]) / 2


def _training_lines(
    model: LibsvmModel, estimator: BaseEstimator, examples: LibsvmExamples, settings: LibsvmOptions
) -> Iterator[str]:
    """The lines that svm-train prints for each problem: its steps, its C, ν or ε, objective and support vectors."""
    first, second = np.triu_indices(len(model.label_), 1)
    sizes = {label: int((examples.y == label).sum()) for label in model.label_}
    for number, rho in enumerate(model.rho_):
        coef, objective, steps = (np.zeros(0), 0.0, 0) if estimator is None else _solution(estimator, number)
        total, rows = abs(coef).sum(), len(examples.y)
        bounds = np.full(2, 1.0 if model.svm_type == "one_class" else settings.C)
        if model.is_classifier:
            pair = model.label_[[first[number], second[number]]]
            rows, bounds = sizes[pair[0]] + sizes[pair[1]], bounds * [settings.weight(label) for label in pair]
        yield f"optimization finished, #iter = {steps}"
        if model.svm_type == "nu_svc":  # whose objective has no linear term
            bounds[:], objective = total / (settings.nu * rows), objective + total
            yield f"C = {bounds[0]:f}"
        elif model.svm_type == "nu_svr":  # whose objective has no term in ε
            support = examples.take(estimator.support_)
            without_tube = coef @ ((model.predict(support.X) + rho) / 2 - support.y)
            epsilon, objective = (objective - without_tube) / (total or 1), without_tube
            yield f"epsilon = {epsilon:f}"
        elif model.svm_type != "one_class" and bounds[0] == bounds[1]:
            yield f"nu = {total / (bounds[0] * rows) if total else 0:f}"
        yield f"obj = {objective:f}, rho = {rho:f}"
        yield f"nSV = {len(coef)}, nBSV = {np.count_nonzero(abs(coef) >= _AT_BOUND * np.where(coef > 0, *bounds))}"
    if model.is_classifier:
        yield f"Total nSV = {0 if estimator is None else len(estimator.support_)}"


def _solution(estimator: BaseEstimator, number: int) -> tuple[Floats, float, int]:
    """The non-zero coefficients, the objective and the number of steps of one of the estimator's problems."""
    coef = estimator.function_.stored_coef
    coef = coef if coef.ndim == 1 else coef.data[coef.indptr[number] : coef.indptr[number + 1]]
    certificate = (estimator.certificate_.parts or [estimator.certificate_])[number]
    return coef, 0.0 - certificate.dual, np.atleast_1d(estimator.n_iter_)[number]
