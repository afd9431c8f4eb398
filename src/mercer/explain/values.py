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
from mercer.errors import counted, missing_extra
from mercer.explain import exact
from mercer.explain.coalitions import Game, sampled
from mercer.explain.inputs import as_table, column_names, varies, with_background
from mercer.explain.opening import Opened, output_number
from mercer.kernels import Expansion

_BYTES_PER_VALUE = 40  # the values, their errors, and the copies on the way
_RULES = {"n_orders": parameters.COUNT, "random_state": parameters.SEED, **parameters.RUNNING}


@dataclass(frozen=True, eq=False)
class Shapley:
    """The Shapley values of some rows. With several outputs, the arrays have one more axis, at the end.

    Attributes
    ----------
    values : array of shape (rows, columns)
        Each row's add up to its answer less the base value.
    base_values : array of shape (rows,)
        The mean answer over the background, which is the same in every row.
    std_errors : array like `values`
        Those of sampling, for this background. They are 0 if the values are exact.
    is_exact : bool
    columns : list
        A frame's names, or a matrix's positions.
    outputs : list or None
        If there are several: the classes; the pairs of classes, each positive for its first; or their numbers.
    data : the rows that are explained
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
        """The values of one of `outputs`."""
        number = output_number(self.outputs, output)
        if self.outputs is None:
            return self
        arrays = {name: getattr(self, name)[..., number] for name in ("values", "base_values", "std_errors")}
        return replace(self, outputs=None, **arrays)

    def to_frame(self, output: Any = None) -> pd.DataFrame:
        """The values of one output, with the rows' index and the columns' names."""
        return pd.DataFrame(self.of_output(output).values, getattr(self.data, "index", None), self.columns)

    def to_shap(self) -> Any:
        """The same as a `shap.Explanation`, for that library's plots."""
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
    The values are exact for linear, Gaussian and L1 Laplacian kernels, with any weights or warps of the columns; for
    their sums and products; and for additive models. For any other model, or after a step that mixes columns, the
    orders are sampled.

    Parameters
    ----------
    model : a fitted model, or a function of rows
        It may be a pipeline, a search or a `PreparedModel`.
    X : array, sparse matrix or data frame of shape (rows, columns)
    background : the same, with the same columns
        Rows to compare with, such as 100 of the training rows. The time is proportional to their number.
    method : str, optional
        The method to explain, such as "predict_proba"; its values are sampled. By default it is the model's function f:
        a regression's prediction, on the log scale under the Poisson or Gamma loss; or a classifier's decision values,
        for each pair of classes if it was fitted by pairs.
    n_orders : int, default 400
        The least number of orders to sample. Each background row gets four or more.
    random_state : int, RandomState or None, default 0
    n_jobs : int, optional
        Threads; by default all the cores.

    Returns
    -------
    Shapley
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
