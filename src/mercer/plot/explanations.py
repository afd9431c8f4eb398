"""Pictures of what `mercer.explain` gives: Shapley values, importances, and the training rows behind a prediction."""

from collections.abc import Sequence
from numbers import Integral
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.stats import rankdata

from mercer import parameters
from mercer.compute.arrays import Floats
from mercer.data.collections import dense, sample_rows, take
from mercer.docstrings import documented
from mercer.explain import Shapley
from mercer.plot.glossary import SHARED
from mercer.plot.style import COLOURS, GREY, INK, SEQUENTIAL, area_scale, axes, text

_FALLS, _RISES = COLOURS[:2]
_MOST_DOTS = 1000  # for each column
_SWARM_BINS, _SWARM_HEIGHT = 60, 0.38


@documented(SHARED)
def shapley(
    parts: Shapley, row: int | None = None, *, output: Any = None, n_columns: int = 12, ax: Axes | None = None
) -> Axes:
    """Draw Shapley values: one row's, as steps from the base value to its answer; or else all the rows', as dots.

    Parameters
    ----------
    parts : mercer.explain.Shapley
        What `explain.shapley` returned.
    row : int, default=None
        A position among the rows that were explained. It is 0 if there is only one.
    output : object, default=None
        One of `parts.outputs`, if there are several.
    n_columns : int, default=12
        The most to name, which are those with the largest values.
    ax

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If there is no such row or output.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from mercer import SVR, explain, plot
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> ax = plot.shapley(explain.shapley(SVR(C=100).fit(X, y), X[:1], X[:20]))
    """
    _check_count(n_columns, "shapley")
    if not isinstance(parts, Shapley):
        raise TypeError(f"plot.shapley draws what explain.shapley returns, not a {type(parts).__name__}.")
    parts, rows = parts.of_output(output), len(parts.values)
    if row is not None and not (isinstance(row, Integral) and -rows <= row < rows):
        raise ValueError(f"row must be a position among the {rows:,} rows that were explained. Got {row!r}.")
    if row is None and rows > 1:
        return _swarm(parts, n_columns, ax)
    return _waterfall(parts, int(row or 0) % rows, n_columns, ax)


@documented(SHARED)
def importance(table: pd.DataFrame, *, n_columns: int = 20, ax: Axes | None = None) -> Axes:
    """Draw permutation importances, as bars with one standard deviation each way.

    Parameters
    ----------
    table : pandas.DataFrame
        What `explain.importance` returned.
    n_columns : int, default=20
        The most to draw, which are the most important.
    ax

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    TypeError
        If the table is of another kind.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from mercer import SVC, explain, plot
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> ax = plot.importance(explain.importance(SVC().fit(X, y), X, y))
    """
    _check_count(n_columns, "importance")
    shown = _checked(table, "importance", "importance").sort_values("importance", ascending=False).head(n_columns)
    ax = _listing(ax, [_named(column) for column in shown.index], "fall in the score when the column is shuffled")
    ax.barh(range(len(shown)), shown["importance"], 0.7, xerr=shown["std"], color=_FALLS, ecolor=INK, gid="importance")
    ax.axvline(0, color=GREY, linewidth=0.8)
    return ax


@documented(SHARED)
def influential_rows(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw each training row's term in one prediction.

    Parameters
    ----------
    table : pandas.DataFrame
        What `explain.influential_rows` returned.
    ax

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    TypeError
        If the table is of another kind.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from mercer import SVR, explain, plot
    >>> X, y = load_diabetes(return_X_y=True)
    >>> ax = plot.influential_rows(explain.influential_rows(SVR(C=100).fit(X, y), X[:1]))
    """
    terms = _checked(table, "contribution", "influential_rows")["contribution"].to_numpy()
    ax = _listing(ax, [f"training row {text(row)}" for row in table.index], "its weight times its similarity")
    ax.barh(range(len(terms)), terms, 0.7, color=_colours(terms), gid="contributions")
    ax.axvline(0, color=GREY, linewidth=0.8)
    return ax


def _waterfall(parts: Shapley, row: int, most: int, ax: Axes | None) -> Axes:
    values, base, cells = parts.values[row], parts.base_values[row], dense(take(parts.data, slice(row, row + 1)))[0]
    order = np.argsort(-abs(values), kind="stable")
    named, rest = np.split(order, [len(order) if len(order) <= most + 1 else most])
    labels = [f"{_named(parts.columns[k])} {_cell(cells[k])}" for k in named]
    labels += [f"{len(rest):,} other columns"] * bool(len(rest))
    steps = np.r_[values[named], [values[rest].sum()] * bool(len(rest))]
    ends, places = base + np.cumsum(steps[::-1])[::-1], np.arange(len(steps))  # the largest step comes last, on top
    ax = _listing(ax, labels, f"from the base value, {base:.4g}, to the answer, {ends[0]:.4g}")
    bars = ax.barh(places, steps, 0.7, ends - steps, color=_colours(steps), gid="steps")
    ax.bar_label(bars, [f"{step:+.3g}" for step in steps], padding=4, fontsize=9)
    if not parts.is_exact:
        ax.errorbar(ends[: len(named)], places[: len(named)], xerr=parts.std_errors[row, named], fmt="none", ecolor=INK)
    ax.axvline(base, color=GREY, linewidth=0.8, linestyle="--", gid="base")
    ax.axvline(ends[0], color=INK, linewidth=0.8, gid="answer")
    ax.use_sticky_edges = False
    ax.margins(x=0.18)  # room for the bars' labels
    return ax


def _swarm(parts: Shapley, most: int, ax: Axes | None) -> Axes:
    order = np.argsort(-abs(parts.values).mean(axis=0), kind="stable")[:most]
    rows = sample_rows(len(parts.values), _MOST_DOTS)
    ax, data = _listing(ax, [_named(parts.columns[k]) for k in order], "Shapley value"), take(parts.data, rows)
    edges, ranked = np.histogram_bin_edges(parts.values[np.ix_(rows, order)], _SWARM_BINS), None
    for place, k in enumerate(order):
        values, column = parts.values[rows, k], data.iloc[:, k] if hasattr(data, "iloc") else dense(data[:, [k]])[:, 0]
        ranks, heights = _ranks(pd.Series(column).infer_objects()), place + _spread(np.digitize(values, edges))
        look: dict[str, Any] = {"s": 26 * area_scale(len(rows)), "linewidths": 0, "gid": f"column-{place}"}
        ax.scatter(values[is_plain := np.isnan(ranks)], heights[is_plain], color="#c3a6c9", **look)
        if not is_plain.all():
            ranked = ax.scatter(
                values[~is_plain], heights[~is_plain], c=ranks[~is_plain], cmap=SEQUENTIAL, vmin=0, vmax=1, **look
            )
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    if ranked is not None:
        key = ax.figure.colorbar(ranked, ax=ax, ticks=[0, 1], aspect=40)
        key.set_ticklabels(["low", "high"])
        key.set_label("the cell's rank; violet if it is no number", fontsize=9)
    return ax


def _ranks(column: pd.Series) -> Floats:
    """From 0 to 1, and NaN for a cell that is missing or no number."""
    if column.dtype.kind not in "biuf":
        return np.full(len(column), np.nan)
    numbers = column.to_numpy(float, na_value=np.nan)
    return np.asarray((rankdata(numbers, "dense", nan_policy="omit") - 1) / max(1, column.nunique() - 1))


def _spread(bins: Any) -> Floats:
    """Heights that put the dots of one bin above and below each other."""
    places = pd.Series(bins).groupby(bins).cumcount().to_numpy()
    return np.asarray((places + 1) // 2 * (-1) ** places * _SWARM_HEIGHT / max(4, (places.max() + 1) // 2))


def _listing(ax: Axes | None, labels: Sequence[str], title: str) -> Axes:
    """Axes with a line for each label, from the top down."""
    ax = axes(ax, (7.0, 1.3 + 0.34 * max(len(labels), 4)))
    ax.set_yticks(range(len(labels)), labels)
    ax.set(xlabel=title, ylim=(max(1, len(labels)) - 0.4, -0.6))
    ax.tick_params(axis="y", length=0)
    ax.spines[["top", "right", "left"]].set_visible(False)
    return ax


def _named(column: Any) -> str:
    return f"feature {column}" if isinstance(column, Integral) else text(column)


def _cell(value: Any) -> str:
    return "is missing" if pd.isna(value) else f"= {text(float(f'{value:.5g}') if isinstance(value, float) else value)}"


def _colours(values: Floats) -> list[str]:
    return [_RISES if value > 0 else _FALLS for value in values]


def _checked(table: Any, column: str, function: str) -> pd.DataFrame:
    if column not in getattr(table, "columns", ()):
        raise TypeError(f"plot.{function} draws the data frame that explain.{function} returns.")
    return table


def _check_count(n_columns: int, function: str) -> None:
    parameters.check_parameters(SimpleNamespace(n_columns=n_columns), {"n_columns": parameters.COUNT}, function)
