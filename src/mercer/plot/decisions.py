"""A fitted function over one or two features, with the data."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize
from scipy.ndimage import distance_transform_edt

from mercer.compute.arrays import Collection, Floats, Indices, Mask
from mercer.plot import style
from mercer.plot.fitted import Fitted
from mercer.plot.marks import Marks, area_scale
from mercer.plot.slices import Feature, Slice, as_table

_STREET, _BEYOND = 0.09, 0.22  # strengths of a class's tint, within its margin and past it
_BOUNDARY: dict[str, Any] = {"color": style.INK, "linewidth": 1.6, "linestyle": "solid"}
_MARGIN: dict[str, Any] = {"color": style.INK, "linewidth": 0.8, "linestyle": "dashed"}
_FARTHEST_F = 4.0  # how much of f's range is shown in one dimension: past this the margins would be squeezed flat


def decision(
    model: Any,
    X: Collection,
    y: Any = None,
    *,
    features: Sequence[Feature] | Feature | None = None,
    at: Any = None,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw a model over its data.

    A classifier shows its boundary and its margins, where f = ±1. Support vectors have a solid ring on the margin
    and a dotted one inside it, and misclassified points have a cross. A regression shows its curve and tube, or
    its surface. On one feature, a classifier shows f itself.

    Parameters
    ----------
    model : a fitted estimator, or a pipeline or search that holds one
    X : array, sparse matrix or data frame
    y : the true classes or values; a one-class model needs none
    features : one or two positions or column names, optional
        The axes. By default they are the two columns of numbers that, each by itself, say most about y.
    at : one row, optional
        Where the other features are held: by default at their medians, or commonest values. The marks on a point
        are those of its whole row, so in a slice a point may lie across the boundary and still be right.
    legend : bool
    ax : matplotlib axes, optional
        If they are empty and have limits set, the picture fills those limits.
    """
    fitted, X = Fitted(model), as_table(X)
    X = fitted.used(X) if features is None and at is None else X
    targets = fitted.targets(y, X.shape[0]) if fitted.is_regressor or fitted.classes else None
    view, ax = Slice(X, features, at, targets), style.axes(ax)
    if not ax.has_data():
        view.cover(ax)
    if targets is None:
        _novelty(ax, fitted, view)
    elif fitted.is_regressor:
        _regression(ax, fitted, view, targets, getattr(y, "name", None) or getattr(model, "target", None) or "y")
    else:
        _classification(ax, fitted, view, targets)
    view.label(ax)
    if legend:
        style.legend_below(ax, area_scale(len(view.points)) ** -0.5)
    return ax


def _classification(ax: Axes, fitted: Fitted, view: Slice, numbers: Indices) -> None:
    margins, is_binary = fitted.margins(view.X, numbers), len(fitted.classes) == 2
    heights = 2.0 * numbers - 1 if is_binary else margins
    marks = Marks(ax, np.c_[view.points, heights] if view.is_line else view.points)
    marks.classes(numbers, fitted.classes)
    if is_binary:
        (_binary_line if view.is_line else _binary_plane)(ax, fitted, view)
    else:
        (_several_line if view.is_line else _several_plane)(ax, fitted, view)
    marks.support(fitted.is_support(view.X), margins < 1 - fitted.tolerance, "on the margin", "inside it")
    marks.crosses(fitted.predicted(view.X) != numbers, "misclassified", "misclassified")


def _binary_plane(ax: Axes, fitted: Fitted, view: Slice) -> None:
    f, lead = view.evaluate(partial(fitted.margins, numbers=1)), view.evaluate(fitted.lead)
    for k, sign in enumerate((-1, 1)):
        _fill(ax, view, sign * lead, style.tint(k, _STREET))
        _fill(ax, view, np.minimum(sign * f - 1, sign * lead), style.tint(k, _BEYOND))
    _contour(ax, view, lead, [0], "boundary", "boundary", _BOUNDARY)
    _contour(ax, view, f, [-1, 1], "margin", "f = ±1", _MARGIN)


def _several_plane(ax: Axes, fitted: Fitted, view: Slice) -> None:
    winners = view.evaluate(fitted.predicted)
    tints = ListedColormap([style.tint(k, _STREET) for k in range(len(fitted.classes))])
    ax.pcolormesh(*view.ticks, winners, cmap=tints, vmin=-0.5, vmax=tints.N - 0.5, rasterized=True, gid="regions")
    for place, k in enumerate(np.unique(winners)):
        margin = view.evaluate(partial(fitted.margins, numbers=k))
        _fill(ax, view, margin - 1, style.tint(k, _BEYOND))
        if len(fitted.classes) > len(style.COLOURS):  # colours repeat, so a region needs its name
            _name_region(ax, view, winners == k, style.text(fitted.classes[k]))
        _contour(ax, view, margin, [0], "boundary", "" if place else "boundary", _BOUNDARY)
        _contour(ax, view, margin, [1], "margin", "" if place else "margin = 1", _MARGIN)


def _name_region(ax: Axes, view: Slice, region: Mask, name: str) -> None:
    """Write at the node that lies deepest inside it."""
    up, across = np.unravel_index(distance_transform_edt(np.pad(region, 1))[1:-1, 1:-1].argmax(), region.shape)
    box = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "boxstyle": "round"}
    x, y = float(view.ticks[0][across]), float(view.ticks[1][up])
    ax.text(x, y, name, ha="center", va="center", bbox=box, gid="name", zorder=4)


def _binary_line(ax: Axes, fitted: Fitted, view: Slice) -> None:
    x, f, lead = view.ticks[0], view.evaluate(partial(fitted.margins, numbers=1)), view.evaluate(fitted.lead)
    for k, sign in enumerate((-1, 1)):
        for side, strength in ((sign * lead, _STREET), (np.minimum(sign * f - 1, sign * lead), _BEYOND)):
            for start, stop in _positive_spans(x, side):
                ax.axvspan(start, stop, color=style.tint(k, strength), linewidth=0, zorder=0)
        ax.axhline(sign, gid="margin", label="" if k else "f = ±1", **_MARGIN)
    ax.axhline(0, color=style.GREY, linewidth=0.6)
    ax.plot(x, f, gid="function", label="f", **_BOUNDARY)
    reach = float(np.clip(1.1 * abs(f).max(), 1.5, _FARTHEST_F))
    ax.set(ylabel="f", ylim=(-reach, reach))


def _several_line(ax: Axes, fitted: Fitted, view: Slice) -> None:
    for k in range(len(fitted.classes)):
        ax.plot(view.ticks[0], view.evaluate(partial(fitted.margins, numbers=k)), color=style.colour(k), gid="function")
    ax.axhline(0, color=style.GREY, linewidth=0.6)
    ax.axhline(1, gid="margin", label="margin = 1", **_MARGIN)
    ax.set(ylabel="each class's margin")


def _regression(ax: Axes, fitted: Fitted, view: Slice, y: Floats, name: str) -> None:
    f, everything = view.evaluate(fitted.model.predict), np.ones(len(y), bool)
    errors, is_support = abs(y - np.ravel(fitted.model.predict(view.X))), fitted.is_support(view.X)
    epsilon = fitted.epsilon(errors[is_support])
    marks = Marks(ax, np.c_[view.points, y] if view.is_line else view.points)
    if view.is_line:
        marks.dots(everything, "data", "data", color=style.colour(0))
        ax.plot(view.ticks[0], f, gid="function", label="f", **_BOUNDARY)
        if epsilon:
            edges = view.ticks[0], f - epsilon, f + epsilon
            ax.fill_between(*edges, color=style.tint(1, 0.3), linewidth=0, gid="tube", label=f"f ± {epsilon:.3g}")
        ax.set(ylabel=style.text(name))
    else:
        scale: dict[str, Any] = {"cmap": style.SURFACE, "norm": Normalize(*style.padded(y, 0.01))}
        ax.contourf(*view.ticks, f, 20, **scale).set_gid("function")
        ax.figure.colorbar(
            marks.dots(everything, "data", "data", c=y, edgecolors=style.GREY, **scale), ax=ax, label=style.text(name)
        )
    marks.support(is_support, errors > epsilon + fitted.tolerance, "on the tube's edge", "outside it")


def _novelty(ax: Axes, fitted: Fitted, view: Slice) -> None:
    f, values = view.evaluate(fitted.model.decision_function), fitted.model.decision_function(view.X)
    marks = Marks(ax, np.c_[view.points, values] if view.is_line else view.points)
    marks.dots(np.ones(len(values), bool), "data", "data", color=style.colour(0))
    if view.is_line:
        ax.plot(view.ticks[0], f, gid="function", label="f", **_BOUNDARY)
        ax.axhline(0, gid="boundary", label="boundary", **_MARGIN)
        ax.set(ylabel="f")
    else:
        _fill(ax, view, f, style.tint(0, _BEYOND))
        _contour(ax, view, f, [0], "boundary", "boundary", _BOUNDARY)
    outside = values < -fitted.tolerance
    marks.support(fitted.is_support(view.X), outside, "on the boundary", "outside it")
    marks.crosses(outside, "outlier", "outlier")


def _fill(ax: Axes, view: Slice, values: Floats, colour: tuple[float, ...]) -> None:
    """Paint where the values are positive."""
    if values.max() > 0:
        ax.contourf(*view.ticks, values, [0, 2 * values.max()], colors=[colour])


def _contour(ax: Axes, view: Slice, values: Floats, levels: list[int], gid: str, label: str, look: Any) -> None:
    if levels := [level for level in levels if values.min() < level < values.max()]:
        plural = {f"{name}s": value for name, value in look.items()}
        ax.contour(*view.ticks, values, levels, **plural).set_gid(gid)
        ax.plot([], [], gid="key", label=label, **look)  # a legend cannot show contours themselves


def _positive_spans(x: Floats, values: Floats) -> Floats:
    """The intervals on which the values are positive, with interpolated ends."""
    positive = values > 0
    i = np.flatnonzero(positive[:-1] != positive[1:])
    roots = x[i] + (x[i + 1] - x[i]) * values[i] / (values[i] - values[i + 1])
    return np.r_[x[:1][positive[:1]], roots, x[-1:][positive[-1:]]].reshape(-1, 2)
