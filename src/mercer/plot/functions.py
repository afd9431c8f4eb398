"""Pictures of functions that need no model: the losses, and an expansion as the sum of its bumps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mercer.compute.arrays import Array, Collection
from mercer.data.collections import count, take
from mercer.docstrings import documented
from mercer.kernels import Expansion
from mercer.kernels.given import Precomputed
from mercer.losses import EpsilonInsensitive, Loss, Pinball, Tukey
from mercer.losses.catalogue import has_log_link
from mercer.plot import style
from mercer.plot.glossary import SHARED
from mercer.plot.slices import Feature, Slice, as_table
from mercer.registry import LOSSES

_USUAL = (
    "squared",
    "hinge",
    "squared_hinge",
    "logistic",
    "ramp",
    EpsilonInsensitive(1),
    "huber",
    Pinball(0.9),
    Tukey(2),
)
_AXES = {"classification": "margin y·f", "regression": "residual y − f"}
_REACH, _STEPS = 3.0, 601  # of a loss's axis, each way from 0; the kinks at whole numbers fall on steps
_HIGHEST = 4.0  # loss that is shown; the quadratic ones would flatten the rest
_DASHES = ("-", "--", "-.", (0, (5, 3)), ":")  # repeat what the colours say

_MOST_BUMPS = 100  # the largest are drawn; more would be one blur
_LONE_REACH = 2.0  # each way from a single centre, which shows a bump of the default width
_ROOM = 0.3  # of the centres' range, at each end, for the outer bumps' tails


def losses(chosen: Sequence[Loss | str] | None = None, *, ax: Axes | Sequence[Axes] | None = None) -> Array:
    """Draw losses side by side: those for classes against the margin, and those for numbers against the residual.

    The first panel also has the 0-1 loss, which the others stand in for. The squared loss is on both.

    Parameters
    ----------
    chosen : list of Loss or str, default=None
        The losses, or their names. By default they are the usual ones.
    ax : matplotlib.axes.Axes, or a list of two, default=None
        One for each panel. If they have limits set, the curves fill those limits.

    Returns
    -------
    ndarray of matplotlib.axes.Axes
        The panels: two, or one if all the losses are for one task.

    Raises
    ------
    ValueError
        If a loss is no function of the margin or of the residual alone, as the Poisson loss is not.

    Examples
    --------
    >>> from mercer import losses, plot
    >>> margins, residuals = plot.losses()
    >>> (ax,) = plot.losses([losses.Pinball(0.9), "huber"])
    """
    given = _USUAL if chosen is None else [chosen] if isinstance(chosen, Loss | str) else chosen
    made = [_drawable(LOSSES.make(loss) if isinstance(loss, str) else loss) for loss in given]
    if not made:
        raise ValueError("There are no losses to draw. Name some, or leave them out for the usual ones.")
    tasks = [task for task in _AXES if any(loss.task == task for loss in made)] or list(_AXES)
    if ax is None:
        from matplotlib import pyplot  # only here: whoever passes axes needs no backend

        ax = pyplot.subplots(1, len(tasks), figsize=(5.2 * len(tasks), 3.9), layout="constrained")[1]
    if len(panels := np.ravel(np.array(ax, object))) < len(tasks):
        raise ValueError("These losses need two panels, for classes and for numbers. Give ax a list of two axes.")
    for panel, task in zip(panels, tasks, strict=False):
        _loss_panel(panel, task, [loss for loss in made if loss.task in (task, None)])
    return panels[: len(tasks)]


def _drawable(loss: Any) -> Loss:
    if not isinstance(loss, Loss):
        raise TypeError(f"plot.losses takes losses such as losses.Huber(), or their names. Got {loss!r}.")
    if loss.joint or has_log_link(loss):
        raise ValueError(f"{loss!r} is no function of the margin or of the residual alone. Leave it out.")
    loss.check_targets(np.ones(1))
    return loss


def _loss_panel(ax: Axes, task: str, chosen: list[Loss]) -> None:
    is_classes = task == "classification"
    reach = max([_REACH, *(1.2 * _scale(loss) for loss in chosen)])
    x = np.linspace(*((-reach, reach) if ax.get_autoscalex_on() else ax.get_xlim()), _STEPS)
    if is_classes:
        ax.plot([x[0], 0, 0, x[-1]], [1, 1, 0, 0], color="#b9bfc7", linewidth=3.5, gid="zero-one", label="0-1")
    y, f = (np.ones(_STEPS), x) if is_classes else (np.zeros(_STEPS), -x)
    curves = [loss.value(y, f) for loss in chosen]
    for k, (loss, values) in enumerate(zip(chosen, curves, strict=True)):
        look: dict[str, Any] = {"color": style.colour(k), "linestyle": _DASHES[k % len(_DASHES)]}
        ax.plot(x, values, gid=f"loss-{k}", label=style.text(repr(loss).removesuffix("()")), **look)
    if ax.get_autoscaley_on():
        heights = [values.max() for values in curves]
        top = 1.05 * min(max(heights), max(_HIGHEST, min(heights)))
        ax.set_ylim(-0.04 * top, max(top, 1.2 * is_classes) or 1.0)
    ax.set(xlabel=_AXES[task], ylabel="loss", xlim=x[[0, -1]])
    style.legend_below(ax, columns=3)


def _scale(loss: Loss) -> float:
    """Its largest constant, such as Huber's δ, at which something happens that the picture should show."""
    return max((value for value in vars(loss).values() if isinstance(value, int | float)), default=0.0)


@documented(SHARED)
def expansion(
    f: Expansion,
    X: Collection | None = None,
    *,
    features: Sequence[Feature] | Feature | None = None,
    at: Any = None,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw a function of a kernel's space, such as a model's `function_`.

    On one feature, f is drawn as the sum of its weighted bumps, coef_i K(center_i, ·), and of its null-space part. Only
    the 100 largest bumps are shown. On two, f is a contour map, and each centre's area is its coefficient's size.

    Parameters
    ----------
    f : Expansion
        It must have one output. Pick one of several with `f.outputs([k])`.
    X : array-like, sparse matrix or data frame of shape (n, features), default=None
        Points whose range the picture covers; by default, the centres. Empty axes' own limits come before either.
    features : int, str, or a list of one or two of them, default=None
        The axes, by position or by column name. By default they are the first two that vary.
    at : one row, default=None
        Where the other features are held: by default at their medians.
    legend, ax

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If f has several outputs, or its points are not rows of numbers.

    Examples
    --------
    >>> from mercer import kernels, plot
    >>> f = kernels.Expansion(kernels.Gaussian(), [[0], [1], [3]], [1, -2, 1])
    >>> ax = plot.expansion(f)
    """
    if not isinstance(f, Expansion):
        raise TypeError(f"plot.expansion takes an Expansion, such as a model's function_, not {type(f).__name__}.")
    if np.size(f.intercept) > 1:
        raise ValueError(f"This function has {np.size(f.intercept)} outputs. Draw one, such as f.outputs([0]).")
    if isinstance(f.kernel, Precomputed):
        raise ValueError("A function of a precomputed kernel knows no points to draw. Use a kernel object.")
    table = as_table(f.centers if X is None else X)
    if X is None and count(table) == 1 and isinstance(table, np.ndarray):  # one centre has no range of its own
        table = table + np.array([[-_LONE_REACH], [0.0], [_LONE_REACH]])
    view = Slice(table, features, at)
    if X is None:
        view.pad(_ROOM)
    view.cover(ax := style.axes(ax))
    (_bumps if view.is_line else _map)(ax, view, f, np.ravel(f.coef))
    view.finish(ax, legend)
    return ax


def _bumps(ax: Axes, view: Slice, f: Expansion, coef: Array) -> None:
    x, values = view.ticks[0], view.evaluate(f)
    largest = [i for i in np.argsort(-abs(coef), kind="stable")[:_MOST_BUMPS] if coef[i]]
    for i in largest:
        bump = view.evaluate(Expansion(f.kernel, take(f.centers, np.array([i])), coef[[i]]))
        ax.fill_between(x, bump, color=style.colour(int(coef[i] > 0)), alpha=0.3, linewidth=0, gid="bump")
    if largest:
        are_all = len(largest) == np.count_nonzero(coef)
        label = "weighted bumps" if are_all else f"the {len(largest)} largest of {np.count_nonzero(coef):,} bumps"
        ax.fill_between([], [], color=style.colour(1), alpha=0.3, linewidth=0, gid="key", label=label)
    if f.null_space is not None or np.any(f.intercept):
        null_part = values - view.evaluate(f.penalised())
        ax.plot(x, null_part, "--", color=style.GREY, linewidth=1, gid="null-part", label="null-space part")
    ax.axhline(0, color=style.GREY, linewidth=0.6)
    ax.plot(x, values, color=style.INK, linewidth=1.6, gid="function", label="f")
    if count(f.centers):
        centers = view.places(f.centers)[:, 0]
        ax.plot(centers, 0 * centers, "|", color=style.INK, markersize=8, gid="centers", label="centres")


def _map(ax: Axes, view: Slice, f: Expansion, coef: Array) -> None:
    values = view.evaluate(f)
    size = abs(values).max() or 1.0
    surface = ax.contourf(*view.ticks, values, MaxNLocator(16).tick_values(-size, size), cmap=style.SURFACE)
    surface.set_gid("function")
    ax.figure.colorbar(surface, ax=ax, label="f")
    for k, (name, chosen) in enumerate({"negative": coef < 0, "positive": coef > 0}.items()):
        if chosen.any():
            areas = style.area_scale(len(coef)) * (8 + 110 * abs(coef[chosen]) / abs(coef).max())
            look: dict[str, Any] = {"color": style.colour(k), "marker": style.shape(k), "edgecolors": style.INK}
            across, up = view.places(f.centers)[chosen].T
            ax.scatter(across, up, areas, linewidths=0.5, gid=name, label=f"{name} coefficient", **look)
