"""Pictures of a fitted model on its data: its function over one or two features, and the histogram of its margins."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize
from scipy.ndimage import distance_transform_edt
from sklearn.base import BaseEstimator

from mercer.compute.arrays import Collection, Floats, Indices, Mask
from mercer.data.collections import count
from mercer.docstrings import documented
from mercer.plot import style
from mercer.plot.fitted import Fitted
from mercer.plot.glossary import SHARED
from mercer.plot.slices import Feature, Slice
from mercer.plot.style import Marks

_STREET, _BEYOND = 0.09, 0.22  # strengths of a class's tint, within its margin and past it
_BOUNDARY: dict[str, Any] = {"color": style.INK, "linewidth": 1.6, "linestyle": "solid"}
_MARGIN: dict[str, Any] = {"color": style.INK, "linewidth": 0.8, "linestyle": "dashed"}
_FARTHEST_F = 4.0  # how much of f's range is shown in one dimension: past this the margins would be squeezed flat

_BINS = 40
_HATCHES = ("", "////", "....", r"\\\\", "xxxx", "----")  # repeat what the colours say


@documented(SHARED)
def decision(
    model: BaseEstimator,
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
    its surface. On one feature, a classifier shows f itself. A constant f has no lines, and a note says so.

    Parameters
    ----------
    model, X
    y : array-like of shape (n,), default=None
        The true classes or values. Only a one-class model needs none.
    features, at, legend
    ax : matplotlib.axes.Axes, default=None
        Where to draw; by default, in a new figure. If they are empty and have limits set, the picture fills those.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If the model has several outputs or labels, or a precomputed kernel, or if X has no column of numbers.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from mercer import SVC, plot
    >>> X, y = make_moons(100, noise=0.3, random_state=0)
    >>> ax = plot.decision(SVC(C=5).fit(X, y), X, y)
    """
    fitted = Fitted(model)
    view, targets = fitted.slice(X, y, features, at)
    view.cover(ax := style.axes(ax))
    if targets is None:
        _novelty(ax, fitted, view)
    elif fitted.is_regressor:
        _regression(ax, fitted, view, targets, getattr(y, "name", None) or getattr(model, "target", None) or "y")
    else:
        _classification(ax, fitted, view, targets)
    view.finish(ax, legend)
    return ax


def _classification(ax: Axes, fitted: Fitted, view: Slice, numbers: Indices) -> None:
    is_binary = len(fitted.classes) == 2
    heights = 2.0 * numbers - 1 if is_binary else fitted.margins(view.X, numbers)
    marks = Marks(ax, np.c_[view.points, heights] if view.is_line else view.points)
    marks.classes(numbers, fitted.classes)
    if is_binary:
        f, lead = view.evaluate(partial(fitted.margins, numbers=1)), view.evaluate(fitted.lead)
        if np.ptp(numbers) and (constant := fitted.constant(view.X)) is not None:
            f, lead = np.full_like(f, constant), np.full_like(f, fitted.lead(view.X).mean())
            note = f"f is constant, at {constant:.3g}: the fit found nothing\nin the features that lowers its objective"
            ax.set_title(note, loc="left", fontsize=8, color=style.GREY)
        (_binary_line if view.is_line else _binary_plane)(ax, view, f, lead)
    else:
        (_several_line if view.is_line else _several_plane)(ax, fitted, view)
    marks.support(fitted.is_support(view.X), fitted.has_slack(view.X, numbers), "on the margin", "inside it")
    marks.crosses(fitted.predicted(view.X) != numbers, "misclassified", "misclassified")


def _binary_plane(ax: Axes, view: Slice, f: Floats, lead: Floats) -> None:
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
        margin[abs(margin - 1) <= fitted.ripple] = 1 + fitted.ripple  # a pair whose f is constant has a plateau at 1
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


def _binary_line(ax: Axes, view: Slice, f: Floats, lead: Floats) -> None:
    x = view.ticks[0]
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
    if abs(f).max() <= fitted.ripple:  # as under a linear kernel, on centred rows
        f = np.zeros_like(f)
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


@documented(SHARED)
def margins(model: BaseEstimator, X: Collection, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a histogram of a classifier's functional margins y·f(x), stacked by class.

    Points left of 0 are on the wrong side, and those left of 1 have slack. With more than seven classes, all are
    counted together. A multi-label model gives each row's least margin.

    Parameters
    ----------
    model
    X : collection of n points
        The rows, as `predict` takes them. They may be of any sort, such as strings.
    y : array-like of shape (n,) or (n, labels)
        Their true classes.
    ax

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If the model is no classifier, or y has a class that it does not know.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from mercer import SVC, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> ax = plot.margins(SVC().fit(X, y), X, y)
    """
    fitted = Fitted(model)
    if not fitted.classes:
        raise ValueError(f"Only a classifier has margins, and this is a {type(fitted.core).__name__}.")
    if fitted.is_multilabel:
        values, groups = fitted.core.margins(fitted.features(X), y), {"the least over labels": slice(None)}
    else:
        values, groups = _margins_by_class(fitted, X, y)
    values[abs(values - 1) <= fitted.tolerance] = 1.0  # so that points on the margin share one bar
    low, high = min(values.min(), 0.0), max(values.max(), 1.0)
    width = 2.0 ** np.round(np.log2((high - low) / _BINS))  # edges then fall on 0, and on 1 if bars are that narrow
    edges = width * np.arange(np.floor(low / width), np.floor(high / width) + 2)

    ax, bottom = style.axes(ax, (6.4, 4.0)), np.zeros(len(edges) - 1)
    for k, (label, rows) in enumerate(groups.items()):
        top = bottom + np.histogram(values[rows], edges)[0]
        look: dict[str, Any] = {
            "facecolor": style.colour(k),
            "edgecolor": "white",
            "hatch": _HATCHES[k % len(_HATCHES)],
        }
        ax.stairs(
            top, edges, baseline=bottom, fill=True, gid=f"class-{k}", label=style.text(label, style.NAME_LINES), **look
        )
        bottom = top
    ax.axvline(0, color=style.INK, gid="boundary", label=f"{np.mean(values < 0):.1%} below 0")
    ax.axvline(
        1, color=style.INK, linewidth=0.8, linestyle="--", gid="margin", label=f"{np.mean(values < 1):.1%} below 1"
    )
    ax.set(xlabel="functional margin", ylabel="points")
    style.legend_below(ax)
    return ax


def _margins_by_class(fitted: Fitted, X: Collection, y: Any) -> tuple[Floats, dict[Any, Any]]:
    """Each row's margin, and the rows of each part of the histogram, by its name."""
    numbers = fitted.targets(y, count(X))
    if len(fitted.classes) > len(style.COLOURS):
        return fitted.margins(X, numbers), {"all classes": slice(None)}
    return fitted.margins(X, numbers), {label: numbers == k for k, label in enumerate(fitted.classes)}
