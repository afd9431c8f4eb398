"""The terms of an additive model: a curve with its band, a factor's effects, or a map."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtri

from mercer.additive.estimators import AdditiveModel
from mercer.additive.summary import term_label
from mercer.compute.arrays import Array, Collection, Floats
from mercer.losses import Logistic, Squared
from mercer.parameters import interval_shares
from mercer.plot import style
from mercer.plot.fitted import Fitted
from mercer.tables.dates import DATE_KINDS
from mercer.terms import Periodic, Term

_PANEL = (3.7, 3.0)  # inches
_PANELS_ACROSS, _MOST_PANELS = 3, 60
_CURVE_POINTS, _MAP_POINTS = 300, 60
_MOST_MARKS = 1000  # of a rug, or on a map
_MOST_LEVELS, _MOST_CURVES = 30, 7  # the commonest levels that an axis shows, and that get a curve each
_UNITS = {Squared(): "effect", Logistic(): "effect on the log-odds"}


def components(
    model: Any,
    X: Collection,
    terms: Sequence[Any] | None = None,
    *,
    level: float = 0.95,
    ax: Axes | Sequence[Axes] | None = None,
    figure: Figure | None = None,
) -> Array:
    """Draw each term of an additive model over the range of X.

    A curve has its band and a rug of X, and a factor has an interval for each level. An interaction of two numbers, or
    a surface, is a contour map. That of a number and a factor is a curve for each level.

    Parameters
    ----------
    model : AdditiveRegressor or AdditiveClassifier
        It may be inside a search, a pipeline or a prepared model.
    X : data frame or array-like of shape (n, features)
        Rows like those of the fit, which set the range of each axis.
    terms : list, default=None
        Some of the model's `terms_`; by default all. At most 60 are drawn at once.
    level : float, default=0.95
        The coverage of the pointwise bands.
    ax : matplotlib.axes.Axes, or a list of them, default=None
        One for each term.
    figure : matplotlib.figure.Figure, default=None
        An empty one to size and fill, in place of `ax`.

    Returns
    -------
    ndarray of matplotlib.axes.Axes
        One for each term.

    Raises
    ------
    TypeError
        If the model is not an additive one.
    ValueError
        If a term is unknown, or there are too few axes.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from mercer import AdditiveRegressor, plot
    >>> X, y = make_friedman1(100, 5, noise=1, random_state=0)
    >>> len(plot.components(AdditiveRegressor().fit(X, y), X))
    5
    """
    fitted, reach = Fitted(model), float(ndtri(interval_shares(level)[1]))
    if not isinstance(core := fitted.core, AdditiveModel):
        raise TypeError(f"plot.components takes an additive model, not {type(core).__name__}. Use plot.decision.")
    chosen = [terms] if isinstance(terms, str | int | tuple | Term) else core.terms_ if terms is None else terms
    numbers = [core.outline_.find(term, getattr(core, "feature_names_in_", ())) for term in chosen]
    rows = core.coded(fitted.features(X))
    if not len(rows):
        raise ValueError("X is empty.")
    if not 0 < len(numbers) <= _MOST_PANELS:
        raise ValueError(f"There are {len(numbers)} terms to draw. Choose from 1 to {_MOST_PANELS} with terms.")
    panels = _panels(len(numbers), figure) if ax is None else np.ravel(np.array(ax, object))
    if len(panels) < len(numbers):
        raise ValueError(f"There are {len(numbers)} terms to draw, and {len(panels)} axes. Give one for each.")
    for panel, number in zip(panels, numbers, strict=False):
        _Panel(panel, core, number, rows, reach).draw()
    return panels[: len(numbers)]


def _panels(count: int, figure: Figure | None) -> Array:
    across = 2 if count == 4 else min(count, _PANELS_ACROSS)
    down = math.ceil(count / across)
    if figure is None:
        from matplotlib import pyplot  # only here: whoever passes a figure needs no backend

        figure = pyplot.figure(layout="constrained")
    figure.set_size_inches(_PANEL[0] * across, _PANEL[1] * down)
    return np.array([figure.add_subplot(down, across, number + 1) for number in range(count)], object)


@dataclass(frozen=True, eq=False)
class _Axis:
    """One column of a term.

    Attributes
    ----------
    position : that of the column among the coded ones.
    values : those of the rows, with NaN where missing.
    levels : a factor's labels.
    """

    name: str
    position: int
    values: Floats
    levels: list[str] | None
    is_date: bool
    period: float | None

    @classmethod
    def of(cls, model: AdditiveModel, term: Term, column: Any, rows: Floats) -> "_Axis":
        outline, period = model.outline_, term.period if isinstance(term, Periodic) else None
        values = rows[:, position := outline.columns.index(column)]
        levels = list(map(style.text, outline.levels[column])) if column in outline.levels else None
        is_date = outline.encoder is not None and outline.encoder.kinds_[column] in DATE_KINDS
        name = style.text(term_label(column)) + ", in days of its period" * bool(is_date and period)
        return cls(name, position, values % period if period else values, levels, is_date and not period, period)

    def grid(self, count: int, most_levels: int = _MOST_LEVELS) -> Floats:
        """So many points over the range; or the commonest levels, in their order."""
        known = self.values[~np.isnan(self.values)]
        if self.levels is not None:
            counts = np.bincount(known.astype(np.intp), minlength=len(self.levels))
            return np.sort(np.argsort(-counts, kind="stable")[:most_levels]).astype(np.float64)
        if self.period:
            return np.linspace(0, self.period, count)
        known = known if len(known) else np.zeros(1)
        low, high = (known.min(), known.max()) if np.ptp(known) else style.padded(known)
        return np.asarray(np.linspace(low, high, count))

    def label(self, axis: Any, grid: Floats) -> None:
        """Name one of a panel's two axes. A factor's levels stand at 0, 1 and so on."""
        is_cut = self.levels is not None and len(grid) < len(self.levels)
        axis.set_label_text(self.name + f": the commonest {len(grid)} levels" * is_cut)
        if self.levels is not None:
            labels = [self.levels[int(code)] for code in grid]
            is_crowded = axis.axis_name == "x" and sum(map(len, labels)) > 30
            axis.set_ticks(range(len(grid)), labels, **{"rotation": 90, "fontsize": 8} if is_crowded else {})
        elif self.is_date:  # matplotlib's dates are days since 1970 too
            axis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=6))
            axis.set_major_formatter(ConciseDateFormatter(locator))


class _Panel:
    def __init__(self, ax: Axes, model: AdditiveModel, number: int, rows: Floats, reach: float) -> None:
        self._ax, self._model, self._number, self._reach, self._width = ax, model, number, reach, rows.shape[1]
        terms = sorted(model.outline_.members(number), key=lambda term: -len(term.columns))
        axes = [_Axis.of(model, term, column, rows) for term in terms for column in term.columns]
        self._axes = sorted(axes, key=lambda axis: axis.levels is not None)
        self._marked = slice(None, None, 1 + len(rows) // _MOST_MARKS)
        self._unit = _UNITS.get(model.loss_, "effect on the log of the mean")

    def draw(self) -> None:
        first, *others = self._axes
        name = self._model.terms_[self._number]
        self._ax.set_title(
            f"{style.text(term_label(name))}: {self._model.term_df_[name]:z.1f} df", loc="left", fontsize=10
        )
        if not others:
            self._curve(first, None) if first.levels is None else self._levels(first)
        elif first.levels is None and others[0].levels is not None:
            self._curve(first, others[0])
        else:
            self._map(first, others[0], others[1:])

    def _at(self, places: Sequence[tuple[_Axis, Any]], with_errors: bool = True) -> tuple[Floats, Floats]:
        """The term where each of its columns has these values, and half the width of its band."""
        values = np.broadcast_arrays(*(values for _, values in places))
        rows = np.full((values[0].size, self._width), np.nan)
        rows[:, [axis.position for axis, _ in places]] = np.transpose([each.ravel() for each in values])
        f, errors = self._model.evaluate_coded(rows, self._number, with_errors and not math.isnan(self._model.sigma_))
        return f.reshape(values[0].shape), self._reach * errors.reshape(values[0].shape)

    def _curve(self, axis: _Axis, factor: _Axis | None) -> None:
        ax, grid = self._ax, axis.grid(_CURVE_POINTS)
        for k, code in enumerate([0.0] if factor is None else factor.grid(0, _MOST_CURVES)):
            f, half = self._at([(axis, grid), *([] if factor is None else [(factor, code)])])
            label = factor.levels[int(code)] if factor and factor.levels else ""
            ax.fill_between(grid, f - half, f + half, color=style.colour(k), alpha=0.2, linewidth=0, gid="band")
            ax.plot(grid, f, color=style.colour(k), gid="component", label=label)
        if factor is not None:
            lines = list(ax.get_lines())
            ax.legend(lines, [str(line.get_label()) for line in lines], fontsize=8, frameon=False, ncols=2)
        rug = axis.values[self._marked]
        ax.vlines(rug, 0, 0.03, style.INK, linewidth=0.5, alpha=0.5, transform=ax.get_xaxis_transform(), gid="rug")
        self._finish(axis, grid)

    def _levels(self, axis: _Axis) -> None:
        f, half = self._at([(axis, grid := axis.grid(0))])
        self._ax.vlines(range(len(grid)), f - half, f + half, style.colour(0), gid="band")
        self._ax.plot(f, "o", color=style.colour(0), markersize=5, gid="component")
        self._ax.set_xlim(-0.5, max(1, len(grid)) - 0.5)
        self._finish(axis, grid)

    def _finish(self, axis: _Axis, grid: Floats) -> None:
        self._ax.axhline(0, color=style.GREY, linewidth=0.6, zorder=1)
        self._ax.set_ylabel(self._unit)
        axis.label(self._ax.xaxis, grid)

    def _map(self, across: _Axis, up: _Axis, others: list[_Axis]) -> None:
        """A surface's interaction has further columns. They are held at their commonest level, or upper quartile."""
        ax, x, y = self._ax, across.grid(_MAP_POINTS), up.grid(_MAP_POINTS)
        held = [(axis, axis.grid(0, 1)[0] if axis.levels else np.nanquantile(axis.values, 0.75)) for axis in others]
        f = self._at([(across, x), (up, y[:, None]), *held], with_errors=False)[0]
        size = abs(f).max(initial=0.0) or 1.0
        if across.levels is not None:
            image: Any = ax.imshow(f, style.SURFACE, vmin=-size, vmax=size, origin="lower", aspect="auto")
        else:
            steps = MaxNLocator(10, symmetric=True).tick_values(-size, size)
            image = ax.contourf(x, y, f, steps, cmap=style.SURFACE)
            if np.ptp(f):
                ax.contour(x, y, f, steps, colors=style.INK, linewidths=0.4)
            ax.scatter(across.values[self._marked], up.values[self._marked], 2, style.INK, alpha=0.35, lw=0, gid="rug")
        image.set_gid("component")
        places = (f"{axis.name} = {axis.levels[int(at)] if axis.levels else format(at, '.4g')}" for axis, at in held)
        ax.figure.colorbar(image, ax=ax, label=", at ".join([self._unit, *places]))
        across.label(ax.xaxis, x)
        up.label(ax.yaxis, y)
