"""Pictures of a fitted model on its data: its function over one or two features, and the histogram of its margins."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize
from scipy import sparse
from scipy.ndimage import distance_transform_edt
from sklearn.base import BaseEstimator, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import column_or_1d
from sklearn.utils.validation import check_is_fitted

from mercer.compute.arrays import Array, Collection, Floats, Indices, Mask
from mercer.data.collections import count
from mercer.estimators.linear import LinearMachine
from mercer.kernels.retention import blanked
from mercer.losses import Loss
from mercer.plot import style
from mercer.plot.slices import Feature, Slice, as_table
from mercer.plot.style import Marks

_ROUNDING = 1e-6  # of f, for a fit that is exact

_STREET, _BEYOND = 0.09, 0.22  # strengths of a class's tint, within its margin and past it
_BOUNDARY: dict[str, Any] = {"color": style.INK, "linewidth": 1.6, "linestyle": "solid"}
_MARGIN: dict[str, Any] = {"color": style.INK, "linewidth": 0.8, "linestyle": "dashed"}
_FARTHEST_F = 4.0  # how much of f's range is shown in one dimension: past this the margins would be squeezed flat

_BINS = 40
_HATCHES = ("", "////", "....", r"\\\\", "xxxx", "----")  # repeat what the colours say


class Fitted:
    """What the pictures ask of a fitted model, which may sit inside a search, a pipeline or a prepared model.

    `model` takes the user's rows, and `core` is the kernel machine inside it.
    """

    def __init__(self, model: BaseEstimator) -> None:
        check_is_fitted(model)
        self.model = core = getattr(model, "best_estimator_", model)
        self._steps = []
        while isinstance(core, Pipeline) or hasattr(core, "preparation_"):
            if not isinstance(core, Pipeline):
                self._steps.append(core.features)
            elif len(core) > 1:
                self._steps.append(core[:-1].transform)
            core = core[-1] if isinstance(core, Pipeline) else core.estimator_
            core = getattr(core, "best_estimator_", core)
        if getattr(core, "kernel", None) == "precomputed":
            raise ValueError("A model with kernel='precomputed' knows no points to draw. Fit it with a kernel object.")
        self.core = core
        self.is_regressor = is_regressor(core)
        self.is_multilabel = getattr(core, "multi_class_", None) == "multilabel"
        self.classes: list[Any] = np.asarray(getattr(core, "classes_", [])).tolist()

    def features(self, X: Collection) -> Collection:
        """The rows as the core sees them."""
        for step in self._steps:
            X = step(X)
        return X

    def used(self, X: Collection) -> Collection:
        """A table without the columns that a prepared model leaves out, such as IDs, which would make empty axes."""
        encoder = getattr(self.model, "preparation_", None) or getattr(self.core, "encoder_", None)
        kinds = getattr(encoder, "kinds_", {})
        names = [name for name in getattr(X, "columns", ()) if name in kinds]
        return X[names] if 0 < len(names) == len(kinds) else X

    def targets(self, y: Any, n: int) -> Array:
        """The targets as numbers, or as the numbers of their classes."""
        if y is None:
            raise ValueError("This picture needs y, the rows' true classes or values.")
        if len(y := column_or_1d(y)) != n:
            raise ValueError(f"X has {n} rows, but y has {len(y)}.")
        return y.astype(np.float64) if self.is_regressor else self.class_numbers(y)

    def class_numbers(self, labels: Array) -> Indices:
        numbers = {label: number for number, label in enumerate(self.classes)}
        try:
            return np.array([numbers[label] for label in labels.tolist()], np.intp)
        except KeyError as error:
            raise ValueError(f"y has a label that the model was not fitted on: {error}.") from None

    def predicted(self, X: Collection) -> Indices:
        return self.class_numbers(self.model.predict(X))

    def margins(self, X: Collection, numbers: Indices | int) -> Floats:
        """Each row's functional margin, were it of the class with this number."""
        numbers = np.broadcast_to(numbers, count(X))
        if len(self.classes) == 2:
            return self.core.decision_function(self.features(X)) * (2.0 * numbers - 1)
        if not hasattr(self.core, "margins"):
            raise ValueError(f"{type(self.core).__name__} has no margins for more than two classes.")
        return self.core.margins(self.features(X), self.core.classes_[numbers])

    def has_slack(self, X: Collection, numbers: Indices) -> Mask:
        """Which rows lie inside the margin in any of the problems that hold them."""
        if getattr(self.core, "multi_class_", None) != "ovr":
            return self.margins(X, numbers) < 1 - self.tolerance
        values, is_own = self.core.evaluate(self.features(X)), numbers[:, None] == np.arange(len(self.classes))
        return np.asarray(np.where(is_own, values, -values).min(axis=1) < 1 - self.tolerance)

    def lead(self, X: Collection) -> Floats:
        """With two classes, a smooth function that is positive where the second is predicted."""
        if getattr(self.model, "threshold", None) is None:
            return self.margins(X, 1)
        excess = self.model.positive_score(X) - self.model.threshold
        return excess if self.model.positive_ == self.classes[1] else -excess

    @property
    def tolerance(self) -> float:
        """How far from its margin, or from its tube's edge, the fit may have left a point that belongs on it."""
        certificate = getattr(self.core, "certificate_", None)
        reached = certificate.kkt_violation if certificate else getattr(self.core, "tol", 1e-3)
        return (2 * reached + _ROUNDING) * self._target_scale

    def epsilon(self, support_errors: Floats) -> float:
        """Half the width of a regression's tube, in the target's units; 0 if it has none."""
        if hasattr(self.core, "nu"):  # the fit chose it, and the nearest support vectors lie on its edge
            return float(support_errors.min()) if len(support_errors) else 0.0
        return float(getattr(getattr(self.core, "loss_", self.core), "epsilon", 0.0)) * self._target_scale

    def is_support(self, X: Collection) -> Mask:
        """Which rows are support vectors. X need not be the training set, so they are recognised by value."""
        core, found = self.core, np.zeros(count(X), bool)
        is_sparse = _has_flat_part(core.loss_) if hasattr(core, "loss_") else hasattr(core, "support_vectors_")
        if not is_sparse or getattr(core, "has_centers", False) or isinstance(core, LinearMachine):
            return found
        tables = [self.features(X), core.function_.centers if hasattr(core, "function_") else core.support_vectors_]
        rows, centers = (_keys(blanked(core.kernel_, table) if hasattr(core, "kernel_") else table) for table in tables)
        support = getattr(core, "support_", np.zeros(0, np.intp))
        if support.max(initial=0) < len(rows) and [rows[i] for i in support] == centers:
            found[support] = True  # of two equal rows, only one may have a coefficient
            return found
        known = set(centers)
        return np.array([row in known for row in rows])

    @property
    def _target_scale(self) -> float:
        return getattr(self.model, "target_scale_", 1.0)


def _has_flat_part(loss: Loss) -> bool:
    """Whether rows that fit well get no coefficient. If not, nearly every row is a centre, and rings say nothing."""
    terms = loss.dual_terms(np.ones(1))
    return terms is not None and bool(np.any(terms.tube > 0) or np.any(terms.low == 0) or np.any(terms.high == 0))


def _keys(X: Collection) -> list[Any]:
    """A value for each row that is equal for equal rows, dense or sparse."""
    try:
        rows = sparse.csr_array(X if sparse.issparse(X) else np.asarray(X, np.float64), dtype=np.float64, copy=True)
    except (TypeError, ValueError):  # a table that holds text
        return [tuple(map(str, row)) for row in np.asarray(X, object)]
    rows.sum_duplicates()
    rows.eliminate_zeros()
    ends = rows.indptr[1:-1]
    parts = zip(np.split(rows.indices.astype(np.int64), ends), np.split(rows.data, ends), strict=True)
    return [indices.tobytes() + values.tobytes() for indices, values in parts][: rows.shape[0]]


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
    if fitted.is_multilabel:
        raise ValueError(
            "A multi-label model has a boundary for each label, and a picture shows one model's. Fit a model to one "
            "label, or draw the margins."
        )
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
        style.legend_below(ax, style.area_scale(len(view.points)) ** -0.5)
    return ax


def _classification(ax: Axes, fitted: Fitted, view: Slice, numbers: Indices) -> None:
    is_binary = len(fitted.classes) == 2
    heights = 2.0 * numbers - 1 if is_binary else fitted.margins(view.X, numbers)
    marks = Marks(ax, np.c_[view.points, heights] if view.is_line else view.points)
    marks.classes(numbers, fitted.classes)
    if is_binary:
        (_binary_line if view.is_line else _binary_plane)(ax, fitted, view)
    else:
        (_several_line if view.is_line else _several_plane)(ax, fitted, view)
    marks.support(fitted.is_support(view.X), fitted.has_slack(view.X, numbers), "on the margin", "inside it")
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


def margins(model: BaseEstimator, X: Collection, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a histogram of a classifier's functional margins y·f(x), stacked by class.

    Points left of 0 are on the wrong side, and those left of 1 have slack. X may hold points of any sort.
    With more than seven classes, all are counted together. A multi-label model gives each row's least margin.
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
        ax.stairs(top, edges, baseline=bottom, fill=True, gid=f"class-{k}", label=style.text(label), **look)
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
