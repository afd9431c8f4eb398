"""The contours of a classifier's probabilities."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator

from mercer.compute.arrays import Collection, Floats
from mercer.docstrings import documented
from mercer.parameters import FRACTION
from mercer.plot import style
from mercer.plot.fitted import Fitted
from mercer.plot.glossary import SHARED
from mercer.plot.slices import Feature, Slice

_PALEST, _DEEPEST = 0.08, 0.45  # strengths of a class's tint, where its probability is a half and where it is 1
_CERTAIN = 1.001  # above every probability, so that a region where it is 1 is filled
_RIPPLE = 1e-3  # a probability that varies by less over the whole picture is constant, but for the solver's error


@documented(SHARED)
def probabilities(
    model: BaseEstimator,
    X: Collection,
    y: Any,
    *,
    levels: Sequence[float] = (0.5, 0.75, 0.9),
    features: Sequence[Feature] | Feature | None = None,
    at: Any = None,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw the contours of each class's probability, over the data.

    A class's tint deepens as it grows more probable, and it is white where no class reaches a half. On one feature,
    each class's probability is a curve.

    Parameters
    ----------
    model, X
    y : array-like of shape (n,)
        The rows' true classes.
    levels : list of float, default=(0.5, 0.75, 0.9)
        The probabilities that get a line. With many classes, add a lower one.
    features, at, legend, ax

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If the model has no `predict_proba` or is multi-label, or if a level is not between 0 and 1.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from mercer import KernelClassifier, plot
    >>> X, y = make_moons(100, noise=0.3, random_state=0)
    >>> ax = plot.probabilities(KernelClassifier("logistic").fit(X, y), X, y)
    """
    fitted = Fitted(model)
    if not hasattr(fitted.model, "predict_proba"):
        raise ValueError(
            f"This {type(fitted.core).__name__} gives no probabilities. "
            "Fit SVC(probability=True), or KernelClassifier(loss='logistic')."
        )
    if not (np.ndim(levels) == 1 and len(levels) and all(map(FRACTION.accepts, levels))):
        raise ValueError(f"levels must be a list of probabilities between 0 and 1, such as [0.5, 0.9]. Got {levels!r}.")
    view, numbers = fitted.slice(X, y, features, at)
    view.cover(ax := style.axes(ax))
    assert numbers is not None
    by_class = view.evaluate(fitted.model.predict_proba, (len(fitted.classes),))
    for k, chances in enumerate(np.moveaxis(by_class, -1, 0)):
        if view.is_line:
            ax.plot(view.ticks[0], chances, color=style.colour(k), gid=f"probability-{k}")
        else:
            _contours(ax, view, chances, k, sorted(set(levels)), is_mirrored=len(fitted.classes) == 2 and k == 0)
    places = view.points
    if view.is_line:
        places = np.c_[places, -0.05 - 0.03 * numbers]  # a rug for each class
        ax.set(ylabel="probability", yticks=np.linspace(0, 1, 5))
    style.Marks(ax, places).classes(numbers, fitted.classes)
    view.finish(ax, legend)
    return ax


def _contours(ax: Axes, view: Slice, chances: Floats, k: int, levels: list[float], is_mirrored: bool) -> None:
    """One class's tints and lines. Of two classes, the first leaves the line at a half to the second."""
    chances = chances if np.ptp(chances) > _RIPPLE else np.full_like(chances, chances.mean().round(3))
    floors = [0.5, *(level for level in levels if level > 0.5)]
    tints = [style.tint(k, float(np.interp(floor, [0.5, 1], [_PALEST, _DEEPEST]))) for floor in floors]
    ax.contourf(*view.ticks, chances, [*floors, _CERTAIN], colors=tints)
    crossed = [level for level in levels if chances.min() < level < chances.max()]
    if drawn := [level for level in crossed if not (is_mirrored and level == 0.5)]:
        lines = ax.contour(*view.ticks, chances, drawn, colors=style.INK, linewidths=0.7)
        lines.set_gid(f"probability-{k}")
        style.label_contours(ax, lines)
