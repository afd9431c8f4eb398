"""`Data`, the one view of a fit's rows, and the checks on what users pass as rows."""

import functools
import warnings
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from mercer.compute.arrays import Array, Collection, Floats, Indices
from mercer.data.blocks import is_dask
from mercer.data.collections import as_objects, canonical, count, is_plain_matrix, join, take, variance
from mercer.data.folds import FoldPlan

_MOST_CLASSES = 4096  # they make eight million pairs, each with its own certificate
_FEW_ROWS = 20  # up to here, scikit-learn too sees no sign of a regression in many classes
_DASK_FIT = (
    "An exact fit needs all of X in one process, and will not collect a Dask collection unasked. To leave the rows "
    "where they are, set n_centers on a KernelClassifier, KernelRegressor or KernelRidge. If they fit in memory, "
    "pass X.compute()."
)


@dataclass(frozen=True)
class Schema:
    """What an estimator takes as data.

    Attributes
    ----------
    owner : the estimator's name, for messages.
    numeric : whether its kernel takes rows of numbers, and not objects.
    task : "classification", "regression", or None if there are no targets.
    keeps_column : whether a y of one column gives a column of predictions, and not a vector.
    drops_negative_weights : whether those count as 0, as they do in scikit-learn's support vector machines.
    takes_labels : whether a classifier's y may have a column for each of several labels.
    """

    owner: str
    numeric: bool
    task: str | None
    keeps_column: bool = False
    drops_negative_weights: bool = False
    takes_labels: bool = False


@dataclass(frozen=True, eq=False)
class Data:
    """Checked rows, with their targets and weights.

    Attributes
    ----------
    targets : numbers, of shape (n,) or (n, outputs); each row's position in `classes`; or, with no
        `classes`, whether each row has each label.
    weights : not negative. A weight of k is k copies of the row.
    features : `n_features_in_` and `feature_names_in_`, as far as X has them.
    plan : the rows' groups and dates, if there are any.
    """

    schema: Schema
    X: Collection
    targets: Array
    weights: Floats
    classes: Array | None = None
    features: dict[str, Any] = field(default_factory=dict)
    plan: FoldPlan | None = None

    @classmethod
    def of(cls, X: Any, y: Any, sample_weight: Any, schema: Schema) -> "Data":
        """Check what a user has passed to `fit`."""
        X, features = read_points(X, schema)
        weights = check_weights(sample_weight, count(X), schema.drops_negative_weights)
        targets, classes = (
            np.zeros(len(weights)) if schema.task is None else read_targets(y, len(weights), schema),
            None,
        )
        if schema.task == "classification" and targets.ndim == 1:
            has_warned = require_labels(targets)
            classes, targets = np.unique(targets, return_inverse=True)
            check_class_count(len(classes), max(len(weights), weights.sum()), has_warned)
        return cls(schema, X, targets, weights, classes, features)

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def is_multilabel(self) -> bool:
        return self.schema.task == "classification" and self.classes is None

    @property
    def names(self) -> Any:
        """The names of X's columns, or None."""
        return self.features.get("feature_names_in_")

    @property
    def class_totals(self) -> Floats:
        """Each class's weight."""
        assert self.classes is not None
        return np.asarray(np.bincount(self.targets, self.weights, len(self.classes)), np.float64)

    @functools.cached_property
    def variance(self) -> float:
        """That of all the entries of X, which must be a matrix."""
        return variance(self.X, self.weights)

    def reweighted(self, factors: Array) -> Self:
        """The same rows, each counted so many times. A factor of 0 holds a row out."""
        return replace(
            self, weights=check_weights(self.weights * factors, len(self), self.schema.drops_negative_weights)
        )

    def followed_by(self, X: Any, y: Any, sample_weight: Any) -> Self:
        """These rows, and then those that a user has passed, which must have the same columns and no other classes."""
        X = self.check_like_rows(X)
        weights = check_weights(sample_weight, count(X), self.schema.drops_negative_weights)
        targets = np.zeros(count(X)) if self.schema.task is None else read_targets(y, count(X), self.schema)
        if targets.shape[1:] != self.targets.shape[1:]:
            wanted = (count(X), *self.targets.shape[1:])
            raise ValueError(f"y has shape {targets.shape}, but to match the earlier rows it must have {wanted}.")
        if self.classes is not None:
            targets = class_numbers(targets, self.classes, " To add a class, start again, and list it in classes.")
        targets, weights = np.concatenate([self.targets, targets]), np.r_[self.weights, weights]
        return replace(self, X=join(self.X, X), targets=targets, weights=weights)

    def among(self, classes: Any) -> Self:
        """The same rows, with these classes, of which some may have no rows."""
        if self.classes is None:
            return self
        numbers = class_numbers(self.classes, classes := np.unique(classes), " List every one in classes.")
        return replace(self, targets=numbers[self.targets], classes=classes)

    def latest(self, rows: int) -> Self:
        """A copy of so many of the last rows, which shares no memory with what a user has passed."""
        kept = slice(max(0, len(self) - rows), None)
        X, targets, weights = (take(each, kept).copy() for each in (self.X, self.targets, self.weights))
        weights = check_weights(weights, len(weights))
        return replace(self, X=X, targets=targets, weights=weights)

    def with_plan(self, groups: Any, time: Any) -> Self:
        """The same rows, with the groups and dates that a user has passed."""
        plan = FoldPlan.of(len(self), None, groups, time)
        return replace(
            self, plan=plan if self.classes is None else replace(plan, labels=self.targets, classes=self.classes)
        )

    def check_like_rows(self, X: Any) -> Collection:
        """Other points, which must have the columns of these."""
        owner = _stand_in(self.schema.owner)()
        vars(owner).update(self.features)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X (has|does not have valid) feature names")
            return check_points(owner, X, self.schema.numeric, reset=False)


def read_points(X: Any, schema: Schema) -> tuple[Collection, dict[str, Any]]:
    """A fit's X, checked, and what an estimator must note of its columns."""
    owner = _stand_in(schema.owner)()
    return check_points(owner, X, schema.numeric, reset=True), vars(owner)


@functools.cache
def _stand_in(name: str) -> type[BaseEstimator]:
    """scikit-learn's checks write to an estimator and name it in their messages. A fit's own must not change yet."""
    return type(name, (BaseEstimator,), {})


def check_points(estimator: BaseEstimator, X: Any, numeric: bool, reset: bool) -> Collection:
    """X as a matrix, or as a collection of objects. With `reset`, note its features; without, compare them."""
    if is_dask(X):
        raise ValueError(_DASK_FIT if reset else "This method does not take a Dask collection. Pass X.compute().")
    if numeric:
        # scikit-learn's checks cost more than a small prediction does, and this X needs none of them.
        is_plain = is_plain_matrix(X) and X.size and not hasattr(estimator, "feature_names_in_")
        if is_plain and reset:
            estimator.n_features_in_ = X.shape[1]
        if not (is_plain and X.shape[1] == estimator.n_features_in_):
            X = validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=np.float64)
        X = canonical(X)
        # Sparse attributes have the class of X, unless scikit-learn is set to give arrays.
        return sparse.csr_array(X) if sparse.issparse(X) and get_config()["sparse_interface"] == "sparray" else X
    X = as_objects(X)
    if not count(X):
        raise ValueError(f"X is empty, and {type(estimator).__name__} needs at least 1 sample.")
    if getattr(X, "ndim", 1) == 2:
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    return X


def read_targets(y: Any, n: int, schema: Schema) -> Array:
    """y as an array with an entry for each of n points. A regression, or labels, may have a row for each."""
    if y is None:
        raise ValueError(f"{schema.owner} requires y to be passed, but the target y is None.")
    numeric = schema.task == "regression"
    if not numeric and _has_columns(y):
        y = _label_matrix(y, schema)
    elif not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuf" and np.isfinite(y).all()):
        if sparse.issparse(y):
            raise ValueError("y is sparse. Pass it as a dense array.")
        has_outputs = numeric and (schema.keeps_column or np.shape(np.asarray(y))[1:] not in ((), (1,)))
        y = y if has_outputs else column_or_1d(y, warn=True)
        y = check_array(y, ensure_2d=False, dtype=np.float64 if numeric else None, input_name="y")
    if len(y) != n:
        raise ValueError(f"Found input variables with inconsistent numbers of samples: X has {n} and y has {len(y)}.")
    return np.asarray(y.astype(np.float64) if numeric else y)


def class_numbers(y: Array, classes: Array, cure: str = "") -> Indices:
    """The position of each label among the classes."""
    labels, inverse = np.unique(y, return_inverse=True)
    numbers = {label: number for number, label in enumerate(classes.tolist())}
    if unknown := [label for label in labels.tolist() if label not in numbers]:
        raise ValueError(f"y has labels that the model was not fitted on: {unknown}. Its classes are {classes}.{cure}")
    return np.array([numbers[label] for label in labels.tolist()])[inverse]


def dense_targets(y: Any) -> Any:
    """y as it is, unless it is a sparse matrix of labels, which becomes an array."""
    return y.toarray() if sparse.issparse(y) else y


def _has_columns(y: Any) -> bool:
    shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    return len(shape) == 2 and shape[1] > 1


def _label_matrix(y: Any, schema: Schema) -> Array:
    """Whether each row has each label."""
    if not schema.takes_labels:
        raise ValueError(
            f"y should be a 1d array, got an array of shape {np.shape(y)} instead. If its columns are labels, use SVC "
            "or KernelClassifier with multi_class='ovr' and no n_centers, or LinearSVC."
        )
    y = canonical(check_array(y, accept_sparse="csr", dtype=None, ensure_all_finite=False, input_name="y"))
    values = y.data if sparse.issparse(y) else y
    if len(others := values[(values != 0) & (values != 1)]):
        raise ValueError(
            f"A y with several columns is multi-label, and must hold only 0 and 1, but it has {others.tolist()[0]!r}. "
            "Make it with MultiLabelBinarizer, or for several targets of classes use MultiOutputClassifier."
        )
    return np.asarray((y == 1).toarray() if sparse.issparse(y) else y == 1, bool)


def require_labels(y: Array) -> bool:
    """Refuse a y that is no set of classes. Returns whether scikit-learn has looked at it, and warned if need be."""
    if is_unusual := y.dtype.kind not in "biu":
        check_classification_targets(y)
    return is_unusual


def check_class_count(classes: int, rows: float, has_warned: bool) -> None:
    """Refuse too few classes, or too many: whole numbers that are a regression's targets would pass for classes."""
    cure = "If y is a quantity, use a regressor such as SVR or KernelRegressor."
    if classes < 2:
        raise ValueError(
            "The number of classes has to be greater than one; got 1 class. For one class, use OneClassSVM."
        )
    if classes > _MOST_CLASSES:
        raise ValueError(f"y has {classes:,} classes, and a classifier takes at most {_MOST_CLASSES:,}. {cure}")
    if _FEW_ROWS < rows < 2 * classes and not has_warned:
        warnings.warn(f"y has {classes:,} classes, more than half the number of rows. {cure}", stacklevel=6)


def check_weights(sample_weight: Any, n: int, drops_negative: bool = False) -> Floats:
    """A weight for each row."""
    if sample_weight is None:
        return np.ones(n)
    if np.ndim(np.asarray(sample_weight)) == 0:
        sample_weight = np.full(n, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n} rows. Give one weight for each.")
    if not drops_negative:
        refuse_negative(weights)
    if not (weights > 0).any():
        raise ValueError(
            "Invalid input - all samples have zero or negative weights. At least one sample weight must be above zero."
        )
    return np.maximum(weights, 0.0)


def refuse_negative(weights: Floats) -> None:
    if (least := weights.min(initial=0.0)) < 0:
        raise ValueError(
            f"sample_weight has a negative value, {least:g}. A weight counts as copies of a row: "
            "use 0 to leave a row out."
        )
