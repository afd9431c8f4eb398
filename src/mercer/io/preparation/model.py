"""An estimator together with everything between it and a user's file."""

import contextlib
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_classifier, is_outlier_detector, is_regressor
from sklearn.metrics import accuracy_score, r2_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mercer.compute.arrays import Array, Collection, Floats, Indices, Matrix
from mercer.data.collections import as_pandas, take
from mercer.data.rows import dense_targets
from mercer.docstrings import documented, glossary
from mercer.errors import DataError, DataWarning, listed, quoted, warn
from mercer.io.data.table import ReadOptions
from mercer.io.data.targets import positive_class, stray_message, stray_rows
from mercer.io.preparation.needs import needed_kinds, on_features, takes_columns, takes_counts
from mercer.kernels import Kernel
from mercer.kernels.retention import blanked
from mercer.tables import drift
from mercer.tables.encoder import TableEncoder, named_frame
from mercer.tables.estimator import TableEstimator
from mercer.tables.glossary import TABLES
from mercer.tables.kinds import refuse_overflow

_DENSE_ABOVE = 0.25  # the share of non-zeros from which a dense copy costs under three times the memory
_MOST_SCALED = 10**8  # a scaler keeps several numbers for every column, used or not
_MOST_PROFILED = 1000  # columns of a matrix; wider ones hold words or pixels, of which no one column matters
_ROBUST_LOSSES = ("epsiloninsensitive", "huber", "pinball", "tukey")  # no one row can pull such a fit far

_DIALECT_TYPES = {"separator": str, "header": int, "decimal": str, "encoding": str, "comma_columns": list}

_SHARED = TABLES | glossary("""
X : data frame, array-like or sparse matrix of shape (n, columns)
    The raw rows. A pandas, Polars or Arrow table may hold numbers, categories, dates, text and missing cells, and after
    the fit its columns are matched by name. A matrix holds numbers.
**params : dict
    Further arguments of the estimator's method.
""")


def _inner_has(method: str) -> Any:
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), method))


@documented(_SHARED)
class PreparedModel(BaseEstimator):
    """An estimator that takes raw rows. This is what `mercer train` fits and saves.

    A table goes through a `TableEncoder` that suits the estimator's kernel, and a regression's target is standardised,
    so that `C` and `epsilon` do not depend on its units. Answers are in the target's own units. The methods pass any
    further keyword arguments on to the estimator's, and most exist only if the estimator has them.

    Parameters
    ----------
    estimator : classifier, regressor or outlier detector
        The model to fit, which is copied. On a table, its `gamma="scale"` is taken from the centred features: one over
        their total variance. With a precomputed kernel it gets X as it is. `Tanimoto` and `ChiSquared` get numbers
        unscaled, a string kernel gets strings, and `kernel.on(names)` gets the features of those columns. An automatic
        or an additive model prepares its own rows, so it gets them as they are.
    scale : bool or None, default=None
        Whether to scale the features and standardise a regression target. None scales tables and not matrices, so set
        it for a matrix whose columns have different units. Those go to [-1, 1]; or, in a sparse matrix with under a
        quarter of its entries filled, each is divided by its largest magnitude, which keeps the zeros.
    threshold : float or None, default=None
        With two classes, predict `positive` where `positive_score` is at least this. None leaves the choice to the
        estimator. Lower it to find more of a rare class. It can be changed after the fit, with `set_params`.
    positive : label or None, default=None
        The class of interest, of two. None is the one that says yes, as "yes", true or 1 beside 0 does, or else the
        rarer. Set it if a threshold is meant for the other.
    keep_outliers : bool, default=False
        A target that lies far beyond all the others never sets the scale. Under a loss such as the squared one it would
        still ruin the fit, so it is refused unless this is true. Set it if such a target is no mistake.
    target : str or None, default=None
        The name of the training file's target column. This and the next three are kept for reading more files like it,
        and do not change the fit. `mercer train` sets them.
    index_base : {0, 1} or None, default=None
        The first index of the training file, if that was in LIBSVM's format.
    dialect : dict or None, default=None
        The training file's "encoding", "separator", "decimal" mark and "header"; and as "comma_columns", the columns
        with decimal commas in a file of points.
    spellings : dict or None, default=None
        The training file's spelling of each class that is no string. For a multi-label y, it gives the file's label for
        each column's number.
    kinds, missing, keep, day_first

    Attributes
    ----------
    preparation_ : TableEncoder, MinMaxScaler, MaxAbsScaler or None
        The fitted step that makes the features. It is None if the estimator gets the rows as they are.
    estimator_ : estimator
        The fitted copy of `estimator`.
    target_mean_ : float
        A regressor predicts `target_mean_ + target_scale_ * estimator_.predict(features)`. It is the target's mean, or
        0 if that is not standardised, as a count under the Poisson loss is not.
    target_scale_ : float
        Likewise, the target's standard deviation, or 1.
    classes_ : ndarray of shape (classes,)
        A classifier's labels, sorted. For a multi-label y, they number its columns.
    positive_ : label or None
        A classifier's class of interest. It is None unless y has two classes, and one a row.
    majority_ : label or None
        A classifier's commonest class. It is None for a multi-label y.
    certificate_ : mercer.problems.Certificate
        The estimator's, if it has one.
    n_features_in_ : int
        The number of columns in the training X.
    n_rows_ : int
        The number of its rows.
    profile_ : ndarray of shape (5, features)
        For a matrix of up to 1,000 columns: each one's least value, lower and upper quartiles and greatest value, and
        its share of missing cells, for `moved_columns`.

    Examples
    --------
    >>> import pandas as pd
    >>> from mercer import SVC
    >>> from mercer.io import PreparedModel
    >>> fruit = pd.DataFrame({"mass": [150, 40, None, 50], "colour": ["green", "red", "green", "blue"]})
    >>> model = PreparedModel(SVC(C=10)).fit(fruit, ["pear", "plum", "pear", "plum"])
    >>> model.preparation_.kinds_
    {'mass': 'number', 'colour': 'category'}
    >>> model.predict(pd.DataFrame({"colour": ["Red"], "mass": [45]})).tolist()
    ['plum']
    """

    __metadata_request__predict = {"return_std": None}

    def __init__(
        self,
        estimator: BaseEstimator,
        *,
        kinds: Mapping[str, str] | None = None,
        missing: Sequence[str] = (),
        keep: Sequence[str] = (),
        day_first: bool | None = None,
        scale: bool | None = None,
        threshold: float | None = None,
        positive: Any = None,
        keep_outliers: bool = False,
        target: str | None = None,
        index_base: int | None = None,
        dialect: Mapping[str, Any] | None = None,
        spellings: Mapping[str, str] | None = None,
    ) -> None:
        self.estimator = estimator
        self.kinds = kinds
        self.missing = missing
        self.keep = keep
        self.day_first = day_first
        self.scale = scale
        self.threshold = threshold
        self.positive = positive
        self.keep_outliers = keep_outliers
        self.target = target
        self.index_base = index_base
        self.dialect = dialect
        self.spellings = spellings

    def fit(self, X: Collection, y: Any = None, sample_weight: Any = None, **params: Any) -> "PreparedModel":
        """Fit the preparation and the estimator. If this fails or is interrupted, the model is left as it was.

        Parameters
        ----------
        X
        y : array-like of shape (n,) or (n, outputs), default=None
            The classes or the targets, in their own units. An outlier detector has none.
        sample_weight : array-like of shape (n,), default=None
            The rows' weights, for the estimator. A row of weight 0 has no part in the preparation either.
        **params : dict
            Further arguments of the estimator's `fit`, such as `groups`.

        Returns
        -------
        PreparedModel
            The fitted model.

        Raises
        ------
        DataError
            If the table cannot be read; or if a target lies far beyond the others, the loss is not robust, and
            `keep_outliers` is false.
        ValueError
            If `threshold` or `positive` is set without two classes, or the estimator refuses the data.

        Warns
        -----
        DataWarning
            If columns are left out as IDs, or a robust loss meets such a target.

        Examples
        --------
        >>> import pandas as pd
        >>> from mercer import SVR
        >>> from mercer.io import PreparedModel
        >>> model = PreparedModel(SVR()).fit(pd.DataFrame({"area": [30, 90]}), [100_000, 300_000])
        >>> model.target_mean_, model.target_scale_
        (200000.0, 100000.0)
        """
        before = vars(self).copy()
        self.__dict__ = {name: value for name, value in before.items() if not name.endswith("_")}
        try:
            with config_context(transform_output="default"):
                self._fit(X, y, params if sample_weight is None else params | {"sample_weight": sample_weight})
        except BaseException:
            self.__dict__ = before
            raise
        return self

    def _fit(self, X: Collection, y: Any, params: dict[str, Any]) -> None:
        check_dialect(self.dialect)
        check_spellings(self.spellings)
        X, y, weights = as_pandas(X), dense_targets(y), params.get("sample_weight")
        self.n_rows_, self.n_features_in_ = np.shape(X)
        profile = self._profile(X, weights)
        used, stand_ins = self._rows_in_use(X, y, weights)
        if used is not None:
            X, y = take(X.tocsr() if sparse.issparse(X) else X, used), None if y is None else np.asarray(y)[used]
        pipeline, X, y = self.as_pipeline(X, y, used)
        self.preparation_, estimator = pipeline.named_steps.get("preparation"), pipeline[-1]
        features = X if self.preparation_ is None else self.preparation_.fit_transform(X)
        if stand_ins is not None:
            features, y = take(features, stand_ins), None if y is None else y[stand_ins]
        if isinstance(X, pd.DataFrame) and _has_default_width(estimator):
            estimator.set_params(gamma=1 / (_total_variance(features, weights) or 1))
        self.estimator_ = estimator.fit(features, y, **params)
        if profile is not None:
            kernel = getattr(self.estimator_, "kernel_", None)
            self.profile_ = blanked(kernel, profile) if isinstance(kernel, Kernel) else profile

    def _profile(self, X: Collection, weights: Any) -> Floats | None:
        """That of the rows that have weight, if X is a matrix of features that is not too wide."""
        is_matrix = isinstance(X, np.ndarray) or getattr(X, "format", None) in ("csr", "csc")
        if not is_matrix or X.dtype.kind not in "iuf" or get_tags(self).input_tags.pairwise:
            return None
        X = X[np.asarray(weights) > 0] if np.shape(weights) == (self.n_rows_,) else X
        return drift.profile(X) if X.shape[0] and 0 < X.shape[1] <= _MOST_PROFILED else None

    def _rows_in_use(self, X: Collection, y: Any, weights: Any) -> tuple[Indices | None, Indices | None]:
        """The rows of positive weight, and which of them stands in for each row, if any has a weight of 0.

        Such a row then leaves no trace, and the estimator's row numbers are still the user's.
        """
        is_prepared = isinstance(X, pd.DataFrame) or self.scale
        if np.shape(weights) != (self.n_rows_,) or not is_prepared or get_tags(self).input_tags.pairwise:
            return None, None
        is_used = np.asarray(weights) != 0
        if is_used.all() or not is_used.any() or (y is not None and len(y) != self.n_rows_):
            return None, None
        return np.flatnonzero(is_used), (is_used.cumsum() - 1).clip(0)

    @available_if(is_outlier_detector)
    def fit_predict(self, X: Collection, y: Any = None, **params: Any) -> Array:
        """Fit an outlier detector, and judge its own rows.

        Parameters
        ----------
        X
        y : None, default=None
            It is ignored.
        **params : dict
            Further arguments of `fit`, such as `sample_weight`.

        Returns
        -------
        ndarray of shape (n,)
            It is 1 for each inlier of X, and -1 for each outlier.

        Examples
        --------
        >>> import pandas as pd
        >>> from mercer import OneClassSVM
        >>> from mercer.io import PreparedModel
        >>> parcels = pd.DataFrame({"mass": [50, 52, 51, 49, 48, 51, 50, 90]})
        >>> print(PreparedModel(OneClassSVM(nu=0.5)).fit_predict(parcels)[[0, -1]])
        [ 1 -1]
        """
        return self.fit(X, y, **params).predict(X)

    def as_pipeline(self, X: Collection, y: Any, rows: Indices | None = None) -> tuple[Pipeline, Collection, Array]:
        """Return an unfitted pipeline that ends in the estimator, and the X and y to fit or search it on.

        This records the classes, or the target's mean and scale, on the model. The pipeline has no threshold, and
        leaves `gamma="scale"` to the estimator's own rule.

        Parameters
        ----------
        X
        y : array-like of shape (n,) or (n, outputs), or None
            The classes or the targets, in their own units.
        rows : ndarray of shape (n,), default=None
            If these are only some of the user's rows, their numbers, for messages.

        Returns
        -------
        pipeline : sklearn.pipeline.Pipeline
            Its steps are "preparation", if any is needed, and "estimator".
        X : data frame, ndarray or sparse matrix of shape (n, columns)
            The rows, in the form that the pipeline takes.
        y : ndarray of shape (n,) or (n, outputs)
            The targets as the estimator is to see them, which for a regression may be standardised.

        Examples
        --------
        >>> import pandas as pd
        >>> from mercer import SVR
        >>> from mercer.io import PreparedModel
        >>> pipeline, X, y = PreparedModel(SVR()).as_pipeline(pd.DataFrame({"area": [30, 90]}), [100_000, 300_000])
        >>> list(pipeline.named_steps), y
        (['preparation', 'estimator'], array([-1.,  1.]))
        """
        X = as_pandas(X)
        is_table = isinstance(X, pd.DataFrame)
        scale = is_table if self.scale is None else self.scale
        steps = [("estimator", clone(self.estimator))]
        if isinstance(self.estimator, TableEstimator):
            reading = {name: getattr(self, name) for name in ("kinds", "missing", "keep", "day_first")}
            steps[0][1].set_params(**{name: value for name, value in reading.items() if value not in (None, ())})
            return Pipeline(steps), X, self._targets(y, False, rows)
        y = self._targets(y, scale, rows)
        if get_tags(self).input_tags.pairwise:  # scaled by column, a kernel's matrix would no longer be one
            return Pipeline(steps), X, y
        if is_table:
            steps.insert(0, ("preparation", self._encoder(named_frame(X), steps[0][1], scale)))
        elif scale and np.shape(X)[1] > _MOST_SCALED:
            raise ValueError(f"At most {_MOST_SCALED:,} features can be scaled. Renumber them, or do not scale.")
        elif scale and sparse.issparse(X) and X.nnz < _DENSE_ABOVE * X.shape[0] * X.shape[1]:
            steps.insert(0, ("preparation", MaxAbsScaler()))
        elif scale:
            steps.insert(0, ("preparation", MinMaxScaler((-1, 1))))
            X = X.toarray() if sparse.issparse(X) else X
        return Pipeline(steps), X, y

    def _encoder(self, X: pd.DataFrame, estimator: BaseEstimator, scale: bool) -> TableEncoder:
        """An encoder that suits the estimator's kernel. A kernel that names columns is pointed at their features."""
        encoder = TableEncoder(self.kinds, scale, self.missing, self.keep, self.day_first)
        kernel = getattr(estimator, "kernel", None)
        if self.kinds is None and (takes_columns(kernel) or takes_counts(kernel)):
            encoder.kinds = needed_kinds(kernel, X, encoder, may_be_unscaled=self.scale is None)
        if takes_columns(kernel):
            with warnings.catch_warnings(action="ignore", category=DataWarning):  # the pipeline's own fit will say it
                fitted = clone(encoder).fit(X)
            estimator.kernel = on_features(estimator.kernel, X.columns.tolist(), fitted)
        return encoder

    def features(self, X: Collection) -> Matrix:
        """Return the rows as the estimator sees them.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray or sparse matrix of shape (n, features)
            What `preparation_` makes of X, or X itself if there is none. A sparse X that is too narrow, as one from a
            LIBSVM file may be, first gets columns of zeros.

        Examples
        --------
        >>> from mercer import SVC
        >>> from mercer.io import PreparedModel
        >>> PreparedModel(SVC(), scale=True).fit([[0, 100], [4, 500]], [0, 1]).features([[1, 500]]).round(2)
        array([[-0.5,  1. ]])
        """
        check_is_fitted(self)
        if sparse.issparse(X) and X.shape[1] < self.n_features_in_:  # a LIBSVM file stops at its last non-zero
            X = sparse.csr_array(X, copy=True)
            X.resize(X.shape[0], self.n_features_in_)
        if sparse.issparse(X) and isinstance(self.preparation_, MinMaxScaler):
            X = X.toarray()
        with config_context(transform_output="default"):
            return X if self.preparation_ is None else self.preparation_.transform(X)

    def moved_columns(self, X: Collection) -> dict[Any, str]:
        """Return the columns that lie far from their training range, or are mostly missing or new.

        Only a change that would spoil predictions counts, such as one of units. A matrix of over 1,000 columns is not
        judged.

        Parameters
        ----------
        X

        Returns
        -------
        dict
            Words that say how each such column has changed, by its name in a table or its position in a matrix. It is
            empty if none has.

        Examples
        --------
        >>> import pandas as pd
        >>> from mercer import SVR
        >>> from mercer.io import PreparedModel
        >>> people = pd.DataFrame({"height": [1.6, 1.7, 1.9], "age": [25, 60, 41]})
        >>> model = PreparedModel(SVR()).fit(people, [55, 70, 90])
        >>> list(model.moved_columns(people.assign(height=[160, 170, 190])))
        ['height']
        """
        check_is_fitted(self)
        if isinstance(encoder := getattr(self.estimator_, "encoder_", self.preparation_), TableEncoder):
            return encoder.moved_columns(X)
        if not hasattr(self, "profile_"):
            return {}
        numbers = X.toarray() if sparse.issparse(X) else np.asarray(X, float)
        return drift.moved(self.profile_[:, : numbers.shape[1]], numbers, [False] * numbers.shape[1])

    def predict(self, X: Collection, **params: Any) -> Any:
        """Return labels, after any `threshold`, or values in the target's own units.

        Parameters
        ----------
        X
        **params : dict
            Further arguments of the estimator's method, such as `return_std=True`.

        Returns
        -------
        predictions : ndarray of shape (n,) or (n, outputs)
            The labels or the values. An outlier detector gives 1 for an inlier, and -1 for an outlier.
        errors : ndarray
            A regressor's standard errors, only with `return_std`; or its covariance matrix, with `return_cov`. They are
            on the target's own scale too.

        Examples
        --------
        >>> from mercer import SVC
        >>> from mercer.io import PreparedModel
        >>> model = PreparedModel(SVC(kernel="linear")).fit([[-1], [1]], ["no", "yes"])
        >>> model.predict([[-0.2]]).tolist(), model.set_params(threshold=-0.5).predict([[-0.2]]).tolist()
        (['no'], ['yes'])
        """
        if self.threshold is not None:
            chosen = self.positive_score(X, **params) >= self.threshold
            return self.classes_[(chosen == (self.classes_[1] == self.positive_)).astype(int)]
        predicted = self._call("predict", X, params)
        if not is_regressor(self):
            return predicted
        if not isinstance(predicted, tuple):
            return self.target_mean_ + self.target_scale_ * predicted
        values, spread = predicted
        power = 2 if params.get("return_cov") else 1
        return self.target_mean_ + self.target_scale_ * values, self.target_scale_**power * spread

    @_inner_has("decision_function")
    def decision_function(self, X: Collection, **params: Any) -> Floats:
        """Return the estimator's decision values on the prepared rows. `threshold` and `positive` do not change them.

        Parameters
        ----------
        X, **params

        Returns
        -------
        ndarray of shape (n,), (n, classes) or (n, pairs)
            The values. With two classes a positive one means `classes_[1]`, and for an outlier detector an inlier.

        Examples
        --------
        >>> from mercer import SVC
        >>> from mercer.io import PreparedModel
        >>> model = PreparedModel(SVC(kernel="linear"), scale=True).fit([[100], [300]], [0, 1])
        >>> model.decision_function([[0], [250]]).round(2)
        array([-2. ,  0.5])
        """
        return self._call("decision_function", X, params)

    @_inner_has("predict_proba")
    def predict_proba(self, X: Collection, **params: Any) -> Floats:
        """Return the estimator's probabilities on the prepared rows. `threshold` does not change them.

        Parameters
        ----------
        X, **params

        Returns
        -------
        ndarray of shape (n, classes)
            The probabilities, in the order of `classes_`.

        Examples
        --------
        >>> from mercer import KernelClassifier
        >>> from mercer.io import PreparedModel
        >>> model = PreparedModel(KernelClassifier("logistic"), scale=True).fit([[100], [300]], [0, 1])
        >>> model.predict_proba([[200]]).round(3)
        array([[0.5, 0.5]])
        """
        return self._call("predict_proba", X, params)

    @_inner_has("predict_log_proba")
    def predict_log_proba(self, X: Collection, **params: Any) -> Floats:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X, **params

        Returns
        -------
        ndarray of shape (n, classes)
            The logarithms, in the order of `classes_`.

        Examples
        --------
        >>> from mercer import KernelClassifier
        >>> from mercer.io import PreparedModel
        >>> model = PreparedModel(KernelClassifier("logistic"), scale=True).fit([[100], [300]], [0, 1])
        >>> model.predict_log_proba([[200]]).round(3)
        array([[-0.693, -0.693]])
        """
        return self._call("predict_log_proba", X, params)

    @_inner_has("predict_interval")
    def predict_interval(self, X: Collection, level: float = 0.9) -> tuple[Floats, Floats]:
        """Return the estimator's interval for a new observation at each row, in the target's own units.

        Parameters
        ----------
        X
        level : float, default=0.9
            The chance that the observation falls inside.

        Returns
        -------
        low : ndarray of shape (n,) or (n, outputs)
            The low ends.
        high : ndarray of shape (n,) or (n, outputs)
            The high ends.

        Raises
        ------
        ValueError
            If `level` is not between 0 and 1.

        Examples
        --------
        >>> import pandas as pd
        >>> from mercer import GaussianProcessRegressor
        >>> from mercer.io import PreparedModel
        >>> process = GaussianProcessRegressor(alpha=0.01, optimizer=None)
        >>> model = PreparedModel(process).fit(pd.DataFrame({"area": [30, 90]}), [100, 300])
        >>> low, high = model.predict_interval(pd.DataFrame({"area": [90]}))
        >>> low.round(-1), high.round(-1)
        (array([280.]), array([320.]))
        """
        low, high = self._call("predict_interval", X, {"level": level})
        return self.target_mean_ + self.target_scale_ * low, self.target_mean_ + self.target_scale_ * high

    @_inner_has("score_samples")
    def score_samples(self, X: Collection, **params: Any) -> Floats:
        """Return an outlier detector's scores on the prepared rows.

        Parameters
        ----------
        X, **params

        Returns
        -------
        ndarray of shape (n,)
            The scores, which are lower for stranger rows.

        Examples
        --------
        >>> import pandas as pd
        >>> from mercer import OneClassSVM
        >>> from mercer.io import PreparedModel
        >>> model = PreparedModel(OneClassSVM()).fit(pd.DataFrame({"mass": [50, 52, 51, 49, 48]}))
        >>> print(model.score_samples(pd.DataFrame({"mass": [50, 90, 53]})).argmin())
        1
        """
        return self._call("score_samples", X, params)

    def positive_score(self, X: Collection, **params: Any) -> Floats:
        """Return the positive class's probability if the model has probabilities, or else its decision value.

        Parameters
        ----------
        X, **params

        Returns
        -------
        ndarray of shape (n,)
            What `threshold` is compared with. It rises with the evidence for `positive_`, whichever class that is.

        Raises
        ------
        ValueError
            Unless the model is a classifier of two classes.

        Examples
        --------
        >>> from mercer import SVC
        >>> from mercer.io import PreparedModel
        >>> model = PreparedModel(SVC(kernel="linear"), positive="fraud").fit([[-1], [1]], ["fraud", "sound"])
        >>> model.positive_score([[-2]]).round(2), model.decision_function([[-2]]).round(2)
        (array([2.]), array([-2.]))
        """
        check_is_fitted(self)
        if getattr(self, "positive_", None) is None:
            raise ValueError("Only a classifier of two classes has a positive class.")
        second = self.classes_[1] == self.positive_
        if hasattr(self, "predict_proba"):
            return self.predict_proba(X, **params)[:, int(second)]
        return self.decision_function(X, **params) * (1 if second else -1)

    def score(self, X: Collection, y: Any, sample_weight: Any = None) -> float:
        """Return R² for a regressor, and otherwise the accuracy of `predict`.

        Parameters
        ----------
        X
        y : array-like of shape (n,) or (n, outputs)
            The right answers. An outlier detector's labels are 1 for an inlier, and -1 for an outlier.
        sample_weight : array-like of shape (n,), default=None
            The rows' weights in the score. By default each is 1.

        Returns
        -------
        float
            The score, which is 1 at best.

        Examples
        --------
        >>> from mercer import SVC
        >>> from mercer.io import PreparedModel
        >>> PreparedModel(SVC()).fit([[0], [3]], ["low", "high"]).score([[1], [4]], ["low", "low"])
        0.5
        """
        measure = r2_score if is_regressor(self) else accuracy_score
        return measure(y, self.predict(X), sample_weight=sample_weight)

    @property
    def certificate_(self) -> Any:
        """The estimator's certificate, if it has one."""
        return self.estimator_.certificate_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimator_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # Displaying a model reads its tags, and only `fit` may refuse something that is not an estimator.
        with contextlib.suppress(AttributeError, TypeError, ValueError):
            inner = get_tags(self.estimator)
            tags.estimator_type, tags.target_tags = inner.estimator_type, inner.target_tags
            tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
            tags.input_tags.pairwise, tags.input_tags.sparse = inner.input_tags.pairwise, inner.input_tags.sparse
            tags.non_deterministic = inner.non_deterministic
        return tags

    def _call(self, method: str, X: Collection, params: dict[str, Any]) -> Any:
        features = self.features(X)  # first, because it checks that there is a fitted estimator
        return getattr(self.estimator_, method)(features, **params)

    def _targets(self, y: Any, scale: bool, rows: Indices | None) -> Any:
        """The targets as the estimator is to see them. This also records the classes, or the target's scale."""
        if y is None and (is_classifier(self) or is_regressor(self)):
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if is_classifier(self):
            return self._note_classes(np.asarray(dense_targets(y)))
        if self.threshold is not None or self.positive is not None:
            raise ValueError("threshold and positive need a classifier.")
        return self._standardised(y, scale, rows) if is_regressor(self) else y

    def _note_classes(self, y: Array) -> Array:
        if y.ndim == 2 and y.shape[1] > 1:
            if self.threshold is not None or self.positive is not None:
                raise ValueError("threshold and positive need two classes, but y is multi-label. Leave them unset.")
            self.classes_, self.majority_, self.positive_ = np.arange(y.shape[1]), None, None
            return y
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

    def _standardised(self, y: Any, scale: bool, rows: Indices | None) -> Floats:
        y = np.asarray(y, float)
        refuse_overflow(y, "The target")
        self.target_mean_, self.target_scale_ = 0.0, 1.0
        strays = stray_rows(y) if scale and y.ndim == 1 else np.zeros(0, np.intp)
        if len(strays) and not self.keep_outliers:
            message = stray_message(y, strays, f"Row {(strays if rows is None else rows[strays])[0] + 1}")
            if not _is_robust(self.estimator):
                raise DataError(f"{message} Correct it, use a robust loss such as 'huber', or set keep_outliers=True.")
            warn(f"{message} The loss is robust, so it has little effect.")
        if scale and not get_tags(self.estimator).target_tags.positive_only:  # counts must stay as they are
            usual = np.delete(y, strays, axis=0)
            self.target_mean_, self.target_scale_ = float(usual.mean()), float(usual.std()) or 1.0
        return (y - self.target_mean_) / self.target_scale_


def _is_robust(estimator: BaseEstimator) -> bool:
    loss = getattr(estimator, "loss", "")
    name = loss.replace("_", "") if isinstance(loss, str) else type(loss).__name__.lower()
    return name in _ROBUST_LOSSES or (not loss and type(estimator).__name__.endswith("SVR"))


def _has_default_width(estimator: BaseEstimator) -> bool:
    """Whether γ is left to the rule "scale", which a table replaces by one over its features' total variance.

    scikit-learn's rule counts the differences between the columns' means as spread, although no distance holds them.
    """
    return getattr(estimator, "kernel", None) in ("rbf", "gaussian") and getattr(estimator, "gamma", None) == "scale"


def _total_variance(features: Matrix, weights: Any) -> float:
    """Half the mean squared distance between two rows."""
    weights = np.ones(features.shape[0]) if weights is None else np.asarray(weights, float)
    weights = weights / weights.sum()
    means = features.T @ weights
    if sparse.issparse(features):
        return float((features.multiply(features).T @ weights - means**2).sum())
    return float(weights @ np.square(features - means).sum(axis=1))


def check_dialect(dialect: Any) -> None:
    if dialect is None:
        return
    if type(dialect) is not dict or not dialect.keys() <= _DIALECT_TYPES.keys():
        raise ValueError(f"dialect must be a dict with some of the keys {', '.join(_DIALECT_TYPES)}")
    for key, value in dialect.items():
        is_sound = type(value) is _DIALECT_TYPES[key] or (value is None and key != "comma_columns")
        if not is_sound or (key == "comma_columns" and not all(type(name) is str for name in value)):
            raise ValueError(f"the dialect's {key} is of the wrong type")
    try:
        options = ReadOptions(**{key: value for key, value in dialect.items() if key != "comma_columns"})
        "a".encode("utf-8" if options.encoding is None else options.encoding)
    except (ValueError, LookupError) as error:
        raise ValueError(f"the dialect is wrong: {error}") from error


def check_spellings(spellings: Any) -> None:
    are_text = type(spellings) is dict and all(type(text) is str for text in [*spellings, *spellings.values()])
    if spellings is not None and not (are_text and len(set(spellings.values())) == len(spellings)):
        raise ValueError("spellings must be a dict from strings to distinct strings")
