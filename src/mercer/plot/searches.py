"""The scores of a search, over its one or two parameters."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from sklearn.base import BaseEstimator

from mercer.compute.arrays import Floats, Indices
from mercer.docstrings import documented
from mercer.plot import style
from mercer.plot.glossary import SHARED
from mercer.selection.folds import HeldOutLoss

_MOST_TICKS = 10
_FEW_VALUES = 3  # more numbers than this, of which no two settings share one, were drawn at random
_LOGARITHMIC_SPAN = 20  # positive values that span more than this factor go on a logarithmic axis
_FLOOR_QUANTILE = 0.25  # scores worse than this share one colour, which leaves the scale for the good ones
_GENERALIZED = {"gacv": "GACV", "rangacv": "randomized GACV", "gcv": "GCV"}
_STAR: dict[str, Any] = {"marker": "*", "s": 240, "color": style.colour(5), "edgecolors": "white", "zorder": 3}


@documented(SHARED)
def search(fitted: BaseEstimator, *, parameters: Sequence[str] | str | None = None, ax: Axes | None = None) -> Axes:
    """Draw a search's scores, with a star on its choice.

    One parameter gives a curve, and two a heat map in which untried cells are hatched. Each place shows the best
    score over any other parameters. Settings that were drawn from distributions are points.

    GACV, GCV and other losses are drawn as themselves, with the best at the bottom, though `cv_results_` negates them.

    Parameters
    ----------
    fitted : KernelSearchCV, GridSearchCV or RandomizedSearchCV
        A search that has been fitted.
    parameters : str, or a list of one or two, default=None
        The axes. By default they are the two that change the score most.
    ax

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If the search has no scores, or did not search those parameters.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from mercer import KernelRegressor, KernelSearchCV, plot
    >>> X, y = load_diabetes(return_X_y=True)
    >>> search = KernelSearchCV(KernelRegressor(), ["lam"], criterion="gcv").fit(X, y)
    >>> plot.search(search).get_ylabel()
    'GCV (lower is better)'
    """
    results = getattr(fitted, "cv_results_", None)
    if results is None:
        raise ValueError(f"plot.search takes a fitted search, and this {type(fitted).__name__} has no cv_results_.")
    refit = getattr(fitted, "refit", None)
    column = f"mean_test_{refit}" if "mean_test_score" not in results else "mean_test_score"
    if column not in results:
        raise ValueError("This search has several scores. Name the one that chooses with refit=.")
    scores, best = np.asarray(results[column], np.float64), fitted.best_index_
    if not np.isfinite(scores).any():
        raise ValueError("No setting of this search has a score, so there is nothing to draw. See its warnings.")
    searched = dict.fromkeys(name for params in results["params"] for name in params)
    tried = {name: _SearchAxis(name, results["params"]) for name in searched}
    names = [parameters] if isinstance(parameters, str) else list(parameters or _most_telling(tried, scores))
    if not 1 <= len(names) <= 2 or not set(names) <= set(tried):
        raise ValueError(f"Name one or two of the parameters that were searched: {', '.join(tried) or 'none'}.")

    ax, chosen = style.axes(ax), [tried[name] for name in names]
    measure = _Measure.of(fitted)
    table, scores = measure.sign * _best_scores(chosen, scores), measure.sign * scores
    label = "best: " + ", ".join(f"{axis.name} = {_label(axis.values[axis.places[best]])}" for axis in chosen)
    label += f" ({measure.name} {scores[best]:.4g})"
    if len(chosen) == 1:
        x = _curve(ax, chosen[0], table, measure)
        ax.scatter(x[chosen[0].places[best]], scores[best], gid="best", label=label, **_STAR)
    elif all(axis.is_drawn for axis in chosen):
        x, y = _points(ax, chosen, scores, measure)
        ax.scatter(x[best], y[best], gid="best", label=label, **_STAR)
    else:
        _heat_map(ax, chosen[0], chosen[1], table, measure)
        ax.scatter(chosen[0].places[best], chosen[1].places[best], gid="best", label=label, **_STAR)
    style.legend_below(ax)
    return ax


class _Measure(NamedTuple):
    """What a search's scores are. It keeps a loss negated, so that higher is better, and the sign undoes that."""

    name: str
    sign: int

    @classmethod
    def of(cls, search: Any) -> "_Measure":
        criterion, scoring = getattr(search, "criterion", "cv"), search.scoring
        scoring = search.refit if isinstance(scoring, list | tuple | set) else scoring
        if criterion in _GENERALIZED:
            return cls(_GENERALIZED[criterion], -1)
        if scoring is None and (criterion == "alo" or isinstance(search.scorer_, HeldOutLoss)):
            return cls("held-out loss", -1)
        if isinstance(scoring, str) and scoring.startswith("neg_"):
            return cls(style.text(scoring.removeprefix("neg_").replace("_", " ")), -1)
        return cls("score", 1)

    @property
    def label(self) -> str:
        return f"{self.name} ({'higher' if self.sign > 0 else 'lower'} is better)"


class _SearchAxis:
    """One parameter: its distinct values in order, and each candidate's place among them."""

    def __init__(self, name: str, candidates: Sequence[dict[str, Any]]) -> None:
        self.name = style.text(name.removeprefix("estimator__"))
        taken = [params.get(name, "unset") for params in candidates]
        keys: list[Any] = [value if _is_number(value) else str(value) for value in taken]
        self.values = sorted(set(keys), key=lambda key: (isinstance(key, str), key))
        self.places: Indices = np.array([self.values.index(key) for key in keys])
        self.labels = _powers_of_two(self.values) or list(map(_label, self.values))
        self.is_drawn = _FEW_VALUES < len(self.values) == len(taken) and all(map(_is_number, self.values))

    def ticks(self) -> tuple[range, list[str]]:
        step = 1 if any(isinstance(value, str) for value in self.values) else -(-len(self.values) // _MOST_TICKS)
        return range(0, len(self.values), step), self.labels[::step]


def _label(value: Any) -> str:
    return style.text(value) if isinstance(value, str) else f"{value:.{5 if value >= 1000 else 4}g}"


def _powers_of_two(values: list[Any]) -> list[str] | None:
    """Labels for the usual grid, whose small values are long as decimals."""
    if not all(_is_number(value) and math.frexp(value)[0] == 0.5 for value in values) or values[0] >= 1:
        return None
    return [f"$2^{{{math.log2(value):.0f}}}$" for value in values]


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _best_scores(axes: list[_SearchAxis], scores: Floats) -> Floats:
    """A table over these axes, with NaN where nothing was tried."""
    table = np.full([len(axis.values) for axis in axes], np.nan)
    np.fmax.at(table, tuple(axis.places for axis in axes), np.where(np.isfinite(scores), scores, np.nan))
    return table


def _most_telling(axes: dict[str, _SearchAxis], scores: Floats) -> list[str]:
    varied = [name for name in axes if len(axes[name].values) > 1] or list(axes)[:1]
    effects = {name: np.nanstd(_best_scores([axes[name]], scores)) for name in varied}
    return sorted(sorted(varied, key=lambda name: -effects[name])[:2], key=varied.index)


def _curve(ax: Axes, axis: _SearchAxis, scores: Floats, measure: _Measure) -> Floats:
    is_scale = all(_is_number(value) and np.isfinite(value) for value in axis.values)
    x = np.array(axis.values if is_scale else range(len(scores)), np.float64)
    ax.plot(x, scores, marker="o", markersize=4, linestyle="-" if is_scale else "", color=style.colour(0), gid="scores")
    if not is_scale:
        ax.set_xticks(*axis.ticks())
    else:
        ax.set_xscale(_scale(x))
    ax.set(xlabel=axis.name, ylabel=measure.label)
    if measure.sign < 0:  # a loss may span decades, and its minimum must still show
        ax.set_yscale(_scale(scores[np.isfinite(scores)]))
    return x


def _points(ax: Axes, axes: Sequence[_SearchAxis], scores: Floats, measure: _Measure) -> tuple[Floats, Floats]:
    """Draw each setting at its own values, and return those."""
    x, y = (np.array(axis.values, np.float64)[axis.places] for axis in axes)
    _colour_by(ax, ax.scatter(x, y, 70, scores, edgecolors="#5b6470", gid="scores"), scores, measure)
    ax.set(xlabel=axes[0].name, ylabel=axes[1].name, xscale=_scale(x), yscale=_scale(y))
    return x, y


def _scale(values: Floats) -> str:
    return "log" if 0 < _LOGARITHMIC_SPAN * values.min() < values.max() else "linear"


def _colour_by(ax: Axes, artist: Any, scores: Floats, measure: _Measure) -> None:
    """The best scores are the brightest, whichever way they run."""
    merits = measure.sign * scores[np.isfinite(scores)]
    floor = np.quantile(merits, _FLOOR_QUANTILE)
    floor = floor if floor < merits.max() else merits.min()
    end, colours = ("min", style.SEQUENTIAL) if measure.sign > 0 else ("max", f"{style.SEQUENTIAL}_r")
    artist.set_cmap(colours)
    artist.set_clim(**{f"v{end}": measure.sign * floor})
    ax.figure.colorbar(artist, ax=ax, label=measure.label, extend=end if floor > merits.min() else "neither")


def _heat_map(ax: Axes, across: _SearchAxis, up: _SearchAxis, scores: Floats, measure: _Measure) -> None:
    _colour_by(ax, ax.imshow(scores.T, origin="lower", aspect="auto", gid="scores"), scores, measure)
    if np.isnan(scores).any():
        look: dict[str, Any] = {"facecolor": "white", "edgecolor": "#d9dde3", "hatch": "////", "linewidth": 0}
        ax.add_artist(Rectangle((0, 0), 1, 1, transform=ax.transAxes, zorder=-1, gid="blank", label="untried", **look))
    ax.set_xticks(*across.ticks())
    ax.set_yticks(*up.ticks())
    ax.set(xlabel=across.name, ylabel=up.name)
