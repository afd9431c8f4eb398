"""How far each point is from being misclassified."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from mercer.compute.arrays import Collection
from mercer.data.collections import count
from mercer.plot import style
from mercer.plot.fitted import Fitted

_BINS = 40
_HATCHES = ("", "////", "....", r"\\\\", "xxxx", "----")  # repeat what the colours say


def margins(model: Any, X: Collection, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a histogram of a classifier's functional margins y·f(x), stacked by class.

    Points left of 0 are on the wrong side, and those left of 1 have slack. X may hold points of any sort.
    With more than seven classes, all are counted together.
    """
    fitted = Fitted(model)
    if not fitted.classes:
        raise ValueError(f"Only a classifier has margins, and this is a {type(fitted.core).__name__}.")
    numbers = fitted.targets(y, count(X))
    values = fitted.margins(X, numbers)
    values[abs(values - 1) <= fitted.tolerance] = 1.0  # so that points on the margin share one bar
    low, high = min(values.min(), 0.0), max(values.max(), 1.0)
    width = 2.0 ** np.round(np.log2((high - low) / _BINS))  # edges then fall on 0, and on 1 if bars are that narrow
    edges = width * np.arange(np.floor(low / width), np.floor(high / width) + 2)

    ax, bottom = style.axes(ax, (6.4, 4.0)), np.zeros(len(edges) - 1)
    by_class = len(fitted.classes) <= len(style.COLOURS)
    for k, label in enumerate(fitted.classes if by_class else ["all classes"]):
        top = bottom + np.histogram(values[numbers == k] if by_class else values, edges)[0]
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
