"""An estimator together with everything between it and a user's file."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mercer.compute.arrays import Array, Collection, Floats, Matrix
from mercer.io.data.errors import listed, quoted
from mercer.io.preparation.encoder import TableEncoder
from mercer.io.preparation.kinds import refuse_overflow
from mercer.io.preparation.targets import positive_class

_DENSE_ABOVE = 0.25  # the share of non-zeros from which a dense copy costs under three times the memory
_MOST_SCALED = 10**8  # a scaler keeps several numbers for every column, used or not


def _inner_has(method: str) -> Any:
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), method))


class PreparedModel(BaseEstimator):
    """A classifier or regressor that takes raw rows. This is what `mercer train` fits and saves.

    Parameters
    ----------
    estimator : classifier or regressor
        On a table, its `gamma="scale"` is taken from the centred features: one over their total variance.
    kinds, missing
        For a data frame; see `TableEncoder`.
    scale : bool, optional
        Whether to scale the features and standardise a regression target. By default tables are scaled
        and matrices are not. A matrix's columns go to [-1, 1], keeping their zeros if most entries are zero.
    threshold : float, optional
        With two classes, predict `positive` where `positive_score` is at least this.
    positive : label, optional
        The class of interest. By default it is 1, true or yes if there is one, or else the rarer class.
    target, index_base : optional
        The training file's target column or first index, kept for reading more files like it.

    Attributes
    ----------
    preparation_ : TableEncoder, MinMaxScaler, MaxAbsScaler or None
    estimator_ : the fitted estimator
    target_mean_, target_scale_ : float
        A regressor predicts `target_mean_ + target_scale_ * estimator_.predict(features)`.
    classes_, positive_, majority_
        A classifier's labels, its class of interest (None unless there are two), and its commonest class.
    n_features_in_, n_rows_ : int
        The shape of the training data.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        kinds: Mapping[str, str] | None = None,
        missing: Sequence[str] = (),
        scale: bool | None = None,
        threshold: float | None = None,
        positive: Any = None,
        target: str | None = None,
        index_base: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.kinds = kinds
        self.missing = missing
        self.scale = scale
        self.threshold = threshold
        self.positive = positive
        self.target = target
        self.index_base = index_base

    def fit(self, X: Collection, y: Any, sample_weight: Any = None) -> "PreparedModel":
        self.n_rows_, self.n_features_in_ = np.shape(X)
        pipeline, X, y = self.as_pipeline(X, y)
        self.preparation_ = pipeline.named_steps.get("preparation")
        features = X if self.preparation_ is None else self.preparation_.fit_transform(X)
        estimator = pipeline[-1]
        if isinstance(X, pd.DataFrame) and _has_default_width(estimator):
            estimator.set_params(gamma=1 / (_total_variance(features, sample_weight) or 1))
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        self.estimator_ = estimator.fit(features, y, **weights)
        return self

    def as_pipeline(self, X: Collection, y: Any) -> tuple[Pipeline, Collection, Array]:
        """An unfitted pipeline that ends in the estimator, and the `X` and `y` to fit or search it on."""
        is_table = isinstance(X, pd.DataFrame)
        scale = is_table if self.scale is None else self.scale
        steps = [("estimator", clone(self.estimator))]
        if is_table:
            steps.insert(0, ("preparation", TableEncoder(self.kinds, scale, self.missing)))
        elif scale and np.shape(X)[1] > _MOST_SCALED:
            raise ValueError(f"At most {_MOST_SCALED:,} features can be scaled. Renumber them, or do not scale.")
        elif scale and sparse.issparse(X) and X.nnz < _DENSE_ABOVE * X.shape[0] * X.shape[1]:
            steps.insert(0, ("preparation", MaxAbsScaler()))
        elif scale:
            steps.insert(0, ("preparation", MinMaxScaler((-1, 1))))
            X = X.toarray() if sparse.issparse(X) else X
        y = self._note_classes(np.asarray(y)) if is_classifier(self) else self._standardised(y, scale)
        return Pipeline(steps), X, y

    def features(self, X: Collection) -> Matrix:
        """The rows as the estimator sees them."""
        check_is_fitted(self, "estimator_")
        if sparse.issparse(X) and X.shape[1] < self.n_features_in_:  # a LIBSVM file stops at its last non-zero
            X = sparse.csr_array(X, copy=True)
            X.resize(X.shape[0], self.n_features_in_)
        if sparse.issparse(X) and isinstance(self.preparation_, MinMaxScaler):
            X = X.toarray()
        return X if self.preparation_ is None else self.preparation_.transform(X)

    def predict(self, X: Collection) -> Array:
        if self.threshold is not None:
            chosen = self.positive_score(X) >= self.threshold
            return self.classes_[(chosen == (self.classes_[1] == self.positive_)).astype(int)]
        features = self.features(X)
        predicted = self.estimator_.predict(features)
        return predicted if is_classifier(self) else self.target_mean_ + self.target_scale_ * predicted

    @_inner_has("decision_function")
    def decision_function(self, X: Collection) -> Floats:
        features = self.features(X)
        return self.estimator_.decision_function(features)

    @_inner_has("predict_proba")
    def predict_proba(self, X: Collection) -> Floats:
        features = self.features(X)
        return self.estimator_.predict_proba(features)

    def positive_score(self, X: Collection) -> Floats:
        """The positive class's probability if the model has probabilities, or else its decision value."""
        check_is_fitted(self, "estimator_")
        if getattr(self, "positive_", None) is None:
            raise ValueError("Only a classifier of two classes has a positive class.")
        second = self.classes_[1] == self.positive_
        if hasattr(self, "predict_proba"):
            return self.predict_proba(X)[:, int(second)]
        return self.decision_function(X) * (1 if second else -1)

    def score(self, X: Collection, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, or R²."""
        measure = accuracy_score if is_classifier(self) else r2_score
        return measure(y, self.predict(X), sample_weight=sample_weight)

    @property
    def certificate_(self) -> Any:
        return self.estimator_.certificate_

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.estimator_type, tags.target_tags = inner.estimator_type, inner.target_tags
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        tags.input_tags.sparse = True
        return tags

    def _note_classes(self, y: Array) -> Array:
        self.classes_, counts = np.unique(y, return_counts=True)
        labels = self.classes_.tolist()
        self.majority_, self.positive_ = labels[counts.argmax()], None
        if len(labels) == 2:
            self.positive_ = positive_class(labels, counts) if self.positive is None else self.positive
            if self.positive_ not in labels:
                raise ValueError(f"positive is {quoted(self.positive)}, but the classes are {listed(labels)}.")
        elif self.threshold is not None or self.positive is not None:
            raise ValueError(f"threshold and positive need two classes, but there are {len(labels)}.")
        return y

    def _standardised(self, y: Any, scale: bool) -> Floats:
        if self.threshold is not None or self.positive is not None:
            raise ValueError("threshold and positive need a classifier.")
        y = np.asarray(y, float)
        refuse_overflow(y, "The target")
        self.target_mean_, self.target_scale_ = 0.0, 1.0
        if scale and not get_tags(self.estimator).target_tags.positive_only:  # counts must stay as they are
            self.target_mean_, self.target_scale_ = float(y.mean()), float(y.std()) or 1.0
        return (y - self.target_mean_) / self.target_scale_


def _has_default_width(estimator: Any) -> bool:
    """scikit-learn's rule counts differences between column means as spread, but no distance holds them."""
    return getattr(estimator, "kernel", None) == "rbf" and getattr(estimator, "gamma", None) == "scale"


def _total_variance(features: Matrix, weights: Any) -> float:
    """Half the mean squared distance between two rows."""
    weights = np.ones(features.shape[0]) if weights is None else np.asarray(weights, float)
    weights = weights / weights.sum()
    means = features.T @ weights
    if sparse.issparse(features):
        return float((features.multiply(features).T @ weights - means**2).sum())
    return float(weights @ np.square(features - means).sum(axis=1))
