"""Shapley values: each input column's part in one answer of a model."""

import math
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from mercer import parameters
from mercer.additive.estimators import AdditiveModel
from mercer.compute.arrays import Collection, Floats, Indices
from mercer.compute.budget import MEGABYTE, Budget, TooLarge, memory_bytes
from mercer.data.collections import count, dense
from mercer.docstrings import documented
from mercer.errors import counted, missing_extra
from mercer.estimators.glossary import SHARED
from mercer.explain import exact
from mercer.explain.coalitions import Game, sampled
from mercer.explain.inputs import as_table, column_names, varies, with_background
from mercer.explain.opening import Opened, output_number
from mercer.kernels import Expansion

_BYTES_PER_VALUE = 40  # the values, their errors, and the copies on the way
_RULES = {"n_orders": parameters.COUNT, "random_state": parameters.SEED, **parameters.RUNNING}


@dataclass(frozen=True, eq=False)
class Shapley:
    """The Shapley values of some rows, as `shapley` returns them.

    With several outputs, the arrays have one more axis, at the end.

    Attributes
    ----------
    values : ndarray of shape (rows, columns) or (rows, columns, outputs)
        Each row's add up to its answer less the base value.
    base_values : ndarray of shape (rows,) or (rows, outputs)
        The mean answer over the background, which is the same in every row.
    std_errors : ndarray of the shape of `values`
        The standard errors of sampling, for this background. They are 0 if the values are exact.
    is_exact : bool
        Whether the values come from a formula, and not from sampled orders.
    columns : list
        A frame's names, or a matrix's positions.
    outputs : list or None
        If there are several: the classes; the pairs of classes, each positive for its first; or their numbers.
    data : ndarray, sparse matrix or data frame of shape (rows, columns)
        The rows that are explained.
    predictions : ndarray of shape (rows,) or (rows, outputs)
        The answers that are explained: the base value, plus each row's values.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_diabetes
    >>> from mercer import SVR, explain
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = SVR(C=100).fit(X, y)
    >>> parts = explain.shapley(model, X[:3], background=X[:50])
    >>> parts
    <Exact Shapley values of 3 rows × 10 columns>
    >>> np.allclose(parts.predictions, model.predict(X[:3]))
    True
    """

    values: Floats
    base_values: Floats
    std_errors: Floats
    is_exact: bool
    columns: list[Any]
    outputs: list[Any] | None
    data: Collection

    @property
    def predictions(self) -> Floats:
        """The answers that are explained: the base value, plus each row's values."""
        return np.asarray(self.base_values + self.values.sum(axis=1))

    def of_output(self, output: Any) -> "Shapley":
        """Return the values of one of `outputs`.

        Parameters
        ----------
        output : label, pair of labels, int or None
            The output, as `outputs` has it. It is None if the model has only one.

        Returns
        -------
        Shapley
            The same values without their last axis, and with `outputs` as None.

        Raises
        ------
        ValueError
            If there is no such output.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from mercer import SVC, explain
        >>> X, y = load_iris(return_X_y=True)
        >>> parts = explain.shapley(SVC().fit(X, y), X[:5], background=X[::10])
        >>> parts.outputs, parts.of_output((0, 2)).values.shape
        ([(0, 1), (0, 2), (1, 2)], (5, 4))
        """
        number = output_number(self.outputs, output)
        if self.outputs is None:
            return self
        arrays = {name: getattr(self, name)[..., number] for name in ("values", "base_values", "std_errors")}
        return replace(self, outputs=None, **arrays)

    def to_frame(self, output: Any = None) -> pd.DataFrame:
        """Return the values of one output as a data frame.

        Parameters
        ----------
        output : label, pair of labels, int or None, default=None
            One of `outputs`, which must be given if there are several.

        Returns
        -------
        pandas.DataFrame of shape (rows, columns)
            The values, with the rows' index and the columns' names.

        Raises
        ------
        ValueError
            If there is no such output.

        Examples
        --------
        >>> import pandas as pd
        >>> from mercer import explain
        >>> rooms = pd.DataFrame({"length": [2, 6], "width": [2, 2]}, index=["box", "hall"])
        >>> explain.shapley(lambda X: X["length"] * X["width"], rooms, background=rooms).to_frame().round(6)
              length  width
        box     -4.0    0.0
        hall     4.0    0.0
        """
        return pd.DataFrame(self.of_output(output).values, getattr(self.data, "index", None), self.columns)

    def to_shap(self) -> Any:
        """Return the same values for the plots of the library shap.

        Returns
        -------
        shap.Explanation
            The values, base values, rows and names, with the standard errors if the values were sampled.

        Raises
        ------
        ImportError
            If shap is not installed. It comes with the extra "shap".

        Examples
        --------
        >>> from mercer import SVR, explain
        >>> X = [[0, 1], [1, 0], [2, 2]]
        >>> explain.shapley(SVR().fit(X, [0, 1, 4]), X, background=X).to_shap().shape
        (3, 2)
        """
        try:
            import shap
        except ImportError as error:
            raise missing_extra("to_shap needs shap", "shap") from error
        return shap.Explanation(
            self.values,
            self.base_values,
            dense(self.data),
            feature_names=list(map(str, self.columns)),
            output_names=self.outputs and list(map(str, self.outputs)),
            error_std=None if self.is_exact else self.std_errors,
        )

    def __repr__(self) -> str:
        sizes = zip(self.values.shape, ("row", "column", "output"), strict=False)
        shape = " × ".join(counted(*each) for each in sizes)
        return f"<{'Exact' if self.is_exact else 'Sampled'} Shapley values of {shape}>"


@documented(SHARED)
def shapley(
    model: Any,
    X: Collection,
    background: Collection,
    *,
    method: str | None = None,
    n_orders: int = 400,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Shapley:
    """Share each row's answer among its columns, by interventional Shapley values.

    A column's value is its mean effect when the row's cells replace a background row's, one at a time, in every order.
    So a row's values add up to its answer, less the mean answer over the background. They describe the model, and not
    the causes of the target.

    The values are exact for linear, Gaussian and L1 Laplacian kernels, with any weights or warps of the columns; for
    their sums and products; and for additive models. For any other model, or after a step that mixes columns, the
    orders are sampled.

    Parameters
    ----------
    model : estimator or callable
        A fitted model, which may be a pipeline, a search or a `PreparedModel`; or a function from rows to numbers.
    X : array-like, sparse matrix or data frame of shape (rows, columns)
        The rows to explain.
    background : array-like, sparse matrix or data frame of shape (m, columns)
        Rows to compare with, such as 100 of the training rows. The time is proportional to their number. They have the
        same columns as X, which in two frames are matched by name.
    method : str or None, default=None
        The method to explain, whose values are then sampled: "predict_proba", "predict_log_proba", "decision_function",
        "predict", "transform" or "score_samples". None is the model's function f: a regression's prediction, on the log
        scale under the Poisson or Gamma loss; a classifier's decision values, for each pair of classes if it was fitted
        by pairs; or the negative of an `AnomalyDetector`'s `score_samples`.
    n_orders : int, default=400
        The least number of orders to sample. Each background row gets four or more. Beyond that, four times as many
        halve the standard errors. Exact values need none.
    random_state : int, RandomState or None, default=0
        It seeds the sampled orders.
    n_jobs

    Returns
    -------
    Shapley
        The `values`, with their `base_values` and `std_errors`.

    Raises
    ------
    ValueError
        If an argument is not valid, the two tables' columns differ, the kernel is precomputed, the model gives no
        finite numbers to explain, or the values would not fit in memory.
    TypeError
        If `model` is neither a model nor a function, or is a function and has a `method`.

    See Also
    --------
    importance : It says which columns the model's accuracy rests on.
    mercer.plot.shapley : It draws the values.

    Examples
    --------
    >>> from mercer import KernelRidge, explain
    >>> model = KernelRidge(alpha=1e-9).fit([[1, 0], [0, 1]], [3, -2])  # f = 3 x₀ - 2 x₁
    >>> parts = explain.shapley(model, [[5, 2]], background=[[0, 0], [2, 2]])
    >>> parts.is_exact, parts.base_values.round(2), parts.values.round(2)
    (True, array([1.]), array([[12., -2.]]))
    """
    parameters.check_parameters(SimpleNamespace(**locals()), _RULES, "shapley")
    X, background = as_table(X, "X"), as_table(background, "background")
    table, rows = with_background(X, background), count(X)
    with Budget.of(n_jobs=n_jobs).active():
        opened = Opened.of(model, table, method)
        base = opened.values(opened.features)[rows:].mean(axis=0)
        _check_size((rows, X.shape[1], len(base)))
        game, columns = _game(opened, table, rows)
        closed, random = _exact_values(opened, game), check_random_state(random_state)
        found, errors = sampled(game, n_orders, random) if closed is None else (closed, np.zeros(closed.shape))
    values, std_errors = np.zeros((2, rows, X.shape[1], len(base)))
    values[:, columns], std_errors[:, columns] = opened.scale * found, opened.scale * errors
    bases, outputs = np.tile(opened.shift + opened.scale * base, (rows, 1)), opened.outputs(len(base))
    if outputs is None:
        values, bases, std_errors = values[..., 0], bases[..., 0], std_errors[..., 0]
    return Shapley(values, bases, std_errors, closed is not None, column_names(table), outputs, X)


def _check_size(shape: tuple[int, int, int]) -> None:
    if (size := _BYTES_PER_VALUE * math.prod(shape)) > memory_bytes():
        raise TooLarge(
            f"The values of {shape[0]:,} rows, {shape[1]:,} columns and {counted(shape[2], 'output')} need "
            f"{size // MEGABYTE:,} MB, which is more than there is. Explain fewer rows at a time."
        )


def _game(opened: Opened, table: Collection, rows: int) -> tuple[Game, Indices]:
    """The game, and each player's column. Columns that are the same in every row have no effect, and play as one."""
    game = Game(opened.values, opened.features, np.arange(table.shape[1]), rows)
    if opened.owners is None:
        game = replace(game, function=lambda X: opened.values(opened.transform(X)), features=table)
    owners = game.owners if opened.owners is None else opened.owners
    is_idle = np.bincount(owners, varies(game.features))[owners] == 0
    columns, players = np.unique(np.where(is_idle, owners[is_idle.argmax()], owners), return_inverse=True)
    return replace(game, owners=players), columns


def _exact_values(opened: Opened, game: Game) -> Floats | None:
    if opened.owners is None or opened.method is not None:
        return None
    if isinstance(opened.function, Expansion):
        return exact.of_expansion(opened.function, game)
    return exact.of_additive_model(opened.estimator, game) if isinstance(opened.estimator, AdditiveModel) else None
