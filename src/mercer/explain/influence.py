"""The training rows that weigh most in one prediction."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from mercer import parameters
from mercer.compute.arrays import Collection
from mercer.data.collections import count
from mercer.explain.inputs import as_table
from mercer.explain.opening import Opened, contrasts, output_number
from mercer.kernels import Expansion


def influential_rows(model: Any, x: Collection, n_rows: int = 10, *, output: Any = None) -> pd.DataFrame:
    """Return the largest terms of f(x) = Σ_i c_i K(x_i, x) + b, each of which belongs to one training row.

    A term is not what f would lose if that row were left out, since other rows would then take up some of its weight.

    Parameters
    ----------
    model : estimator
        A fitted kernel machine or Gaussian process. It may be in a pipeline, a search or a `PreparedModel`.
    x : array-like, series or data frame of shape (columns,) or (1, columns)
        The one row whose answer is to be explained.
    n_rows : int, default=10
        The most terms to return. Raise it to see the smaller ones. A row whose c_i is 0 is never listed.
    output : label, pair of labels, int or None, default=None
        One of several outputs, as `Shapley.outputs` names them. A classifier of three or more classes needs none: it is
        then the predicted class against its nearest rival. Any other model with several outputs needs one.

    Returns
    -------
    pandas.DataFrame of shape (terms, 3)
        It is indexed by position among the training rows, with the term of largest size first. It has c_i as `weight`,
        K(x_i, x) as `similarity`, and their product as `contribution`, in the units of f.

    Raises
    ------
    ValueError
        If x is not one row, there is no such output, the kernel is precomputed, or the model keeps no numbered training
        rows, as `LinearSVC` and the additive and automatic models do not.

    See Also
    --------
    shapley : It explains an answer by the columns.
    mercer.plot.influential_rows : It draws the terms.

    Examples
    --------
    >>> from mercer import SVC, explain
    >>> model = SVC(gamma=0.5).fit([[0], [1], [4], [5]], ["low", "low", "high", "high"])
    >>> terms = explain.influential_rows(model, [1.5], n_rows=2)
    >>> terms["contribution"].round(1).to_dict()  # a positive term favours "low", the second class
    {1: 0.6, 0: 0.2}
    """
    parameters.check_parameters(SimpleNamespace(n_rows=n_rows), {"n_rows": parameters.COUNT}, "influential_rows")
    x = as_table([x] if isinstance(x, list | tuple | np.ndarray) and np.ndim(x) == 1 else x, "x")
    if count(x) != 1:
        raise ValueError(f"x must be one row, and has {count(x):,}. Pass X[i], or for a frame X.iloc[[i]].")
    opened = Opened.of(model, x)
    f, estimator = opened.function, opened.estimator
    if not isinstance(f, Expansion) or len(rows := _center_rows(estimator)) != count(f.centers):
        raise ValueError(
            f"This {type(estimator).__name__} keeps no numbered training rows. Use a kernel machine such as SVC or "
            "KernelRegressor, or explain it by columns with shapley."
        )
    values = opened.values(opened.features)
    outputs = opened.outputs(values.shape[1])
    is_contrast = output is None and is_classifier(estimator)
    if outputs and is_contrast and np.ndim(label := estimator.predict(opened.features)) == 1:
        mixture = contrasts(outputs, values, label)[0][0]
    else:
        mixture = np.eye(1, values.shape[1], output_number(outputs, output))[0]
    weights = opened.scale * (f.stored_coef.reshape(len(rows), len(mixture)) @ mixture)
    similarities = f.kernel(opened.features, f.centers)[0]
    columns = {"weight": weights, "similarity": similarities, "contribution": weights * similarities}
    terms = pd.DataFrame(columns, pd.Index(rows, name="row"))[weights != 0]
    return terms.sort_values("contribution", key=lambda column: -abs(column), kind="stable").head(n_rows)


def _center_rows(estimator: Any) -> Any:
    if hasattr(estimator, "X_train_"):
        return np.arange(count(estimator.X_train_))
    return getattr(estimator, "support_", ())
