"""Permutation importance: how much a model's score falls when one input column is shuffled."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_outlier_detector
from sklearn.metrics import check_scoring
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted

from mercer import parameters
from mercer.compute.arrays import Collection, Floats
from mercer.data.collections import as_pandas, count, spliced
from mercer.data.rows import check_weights, dense_targets
from mercer.explain.inputs import as_table, column_names, varies

_RULES = {"n_repeats": parameters.COUNT, "random_state": parameters.SEED}


def importance(
    model: Any,
    X: Collection,
    y: Any,
    *,
    scoring: Any = None,
    sample_weight: Any = None,
    n_repeats: int = 5,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Return how much the model's score falls when each input column is shuffled among the rows.

    Give rows that the model was not fitted on: on its own rows, a column that it has only memorised seems to matter.
    Columns that carry the same information can each seem to matter little.

    Parameters
    ----------
    model : estimator
        Any fitted model, Mercer's or not.
    X : array-like, sparse matrix or data frame of shape (rows, columns)
        The rows to score it on.
    y : array-like of shape (rows,) or (rows, outputs)
        The right answers. For an outlier detector, they are 1 for inliers and -1 for outliers.
    scoring : str, callable or None, default=None
        The name of one of scikit-learn's scorers, or a function `scorer(model, X, y)`. None is the model's own `score`,
        which is accuracy or R²; for an outlier detector, the AUC. If a class is rare, "roc_auc" says more.
    sample_weight : array-like of shape (rows,), default=None
        The rows' weights in the score. By default each is 1.
    n_repeats : int, default=5
        The shuffles of each column. Each costs one prediction of X. Raise it if the rows are few, and the falls vary.
    random_state : int, RandomState or None, default=0
        It seeds the shuffles.

    Returns
    -------
    pandas.DataFrame of shape (columns, 2)
        A row for each column, in their order, with the mean fall as `importance` and its standard deviation over the
        shuffles as `std`, which is NaN after only one.

    Raises
    ------
    ValueError
        If an argument is not valid, y is None, or X has under two rows.

    See Also
    --------
    shapley : It explains single answers, and needs no y.
    mercer.plot.importance : It draws the result.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from mercer import SVC, explain
    >>> X = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 2)), columns=["signal", "noise"])
    >>> y = X["signal"] > 0
    >>> falls = explain.importance(SVC().fit(X[:200], y[:200]), X[200:], y[200:])
    >>> falls["importance"].abs().round(1).to_dict()
    {'signal': 0.5, 'noise': 0.0}
    """
    parameters.check_parameters(SimpleNamespace(**locals()), _RULES, "importance")
    check_is_fitted(model)
    X, y = as_table(X, "X"), dense_targets(as_pandas(y))
    if y is None or count(X) < 2:
        raise ValueError("An importance needs two or more rows, and their targets as y. With no y, use shapley.")
    check_consistent_length(X, y)
    scorer = check_scoring(model, "roc_auc" if scoring is None and is_outlier_detector(model) else scoring)
    weights = {} if sample_weight is None else {"sample_weight": check_weights(sample_weight, count(X))}
    return score_falls(lambda rows: scorer(model, rows, y, **weights), X, n_repeats, check_random_state(random_state))


def score_falls(score: Any, X: Collection, repeats: int, random: np.random.RandomState) -> pd.DataFrame:
    """The same, for any function that scores a table like X."""
    rows, columns, whole = np.arange(count(X)), np.arange(X.shape[1]), score(X)
    falls: Floats = np.zeros((len(columns), repeats))
    for repeat in range(repeats):
        donors = random.permutation(rows)
        for column in np.flatnonzero(varies(X)):
            is_shuffled = np.broadcast_to(columns == column, X.shape)
            falls[column, repeat] = whole - score(spliced(X, donors, rows, is_shuffled, columns))
    found = {"importance": falls.mean(axis=1), "std": falls.std(axis=1, ddof=1) if repeats > 1 else np.nan}
    return pd.DataFrame(found, pd.Index(column_names(X), name="column"))
