"""What a kernel does on some points: whom it finds alike, and how many directions it spans."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from mpl_toolkits.axes_grid1 import make_axes_locatable
from scipy import linalg

from mercer.compute.arrays import Collection
from mercer.data.collections import as_pandas, count, each, take
from mercer.docstrings import documented
from mercer.kernels import Kernel
from mercer.plot import style
from mercer.plot.glossary import SHARED
from mercer.plot.slices import Feature, Slice

_MOST_POINTS = 1000  # for a spectrum: its eigenvalues take a tenth of a second
_PARTS = ("both", "section", "spectrum")


@documented(SHARED)
def kernel(
    k: Kernel,
    X: Collection,
    x: Any = None,
    *,
    show: str = "both",
    features: Sequence[Feature] | Feature | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw K(x, ·) around the points X, and beside it the eigenvalues of their Gram matrix.

    A spectrum that falls fast means few effective features. One that stays flat means that each point resembles
    only itself. Negative eigenvalues, which no definite kernel has, are drawn as crosses.

    Parameters
    ----------
    k : Kernel
        Any kernel, such as a fitted model's `kernel_`.
    X : collection of points
        For points that are not rows of numbers, K(x, ·) is drawn against their order. Of more than 1,000, the
        spectrum takes an even sample.
    x : one point, default=None
        By default it is the first of X.
    show : {"both", "section", "spectrum"}, default="both"
        With both, the spectrum takes the right half of the axes' room.
    features : int, str, or a list of one or two of them, default=None
        The section's axes, by position or by column name. Other features are held at x's values.
    ax

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on; with both parts, the section's.

    Raises
    ------
    ValueError
        If X is empty, or outside the kernel's domain.

    Examples
    --------
    >>> from mercer import kernels, plot
    >>> ax = plot.kernel(kernels.Gaussian(), [[0, 0], [1, 0], [0, 2], [2, 2]])
    """
    if not isinstance(k, Kernel):
        raise TypeError(f"plot.kernel takes a Kernel, such as a fitted model's kernel_, not {type(k).__name__}.")
    if show not in _PARTS:
        raise ValueError(f"show must be one of {_PARTS}. Got {show!r}.")
    X = as_pandas(X)
    k = k.resolve(X)
    points = k.points(X)
    if not count(points):
        raise ValueError("X is empty.")
    ax = style.axes(ax, (9.6, 4.0) if show == "both" else (5.6, 4.2))
    if show != "spectrum":
        table = X if hasattr(X, "columns") else points
        _section(ax, k, table, each(take(table, slice(1)))[0] if x is None else x, features)
    if show != "section":
        beside = make_axes_locatable(ax).append_axes("right", "100%", pad=0.9) if show == "both" else ax
        _spectrum(beside, k, points)
    return ax


def _section(ax: Axes, k: Kernel, X: Collection, x: Any, features: Sequence[Feature] | Feature | None) -> None:
    section = k.section(x)
    types = [] if getattr(X, "ndim", 1) != 2 else X.dtypes if hasattr(X, "columns") else [X.dtype]
    if not any(dtype.kind in "iuf" for dtype in types):
        ax.plot(section(X), ".", color=style.colour(0), gid="section")
        ax.set(xlabel="point", ylabel="K(x, ·)")
        return
    view = Slice(X, features, x)
    values, here = view.evaluate(section), view.base_place
    star: dict[str, Any] = {"marker": "*", "s": 200, "color": style.colour(5), "edgecolors": "white", "zorder": 4}
    if view.is_line:
        ax.plot(view.ticks[0], values, color=style.colour(0), gid="section")
        ax.scatter(here, section(section.centers), gid="x", **star)
        ax.set(ylabel="K(x, ·)")
    else:
        ax.contourf(*view.ticks, values, 12, cmap="Blues", alpha=0.8).set_gid("section")
        style.label_contours(ax, ax.contour(*view.ticks, values, 4, colors=style.INK, linewidths=0.5))
        across, up = view.points.T
        ax.scatter(across, up, 12 * style.area_scale(count(X)), color=style.GREY, linewidths=0, gid="data")
        ax.scatter(here[0], here[1], gid="x", **star)
        ax.set_title("K(x, ·)", loc="left", fontsize=10)
    view.finish(ax, legend=False)


def _spectrum(ax: Axes, k: Kernel, X: Collection) -> None:
    values = linalg.eigvalsh(k(take(X, slice(None, None, -(-count(X) // _MOST_POINTS)))))
    values = values[np.argsort(-abs(values))]
    ranks, noise = np.arange(1, len(values) + 1), len(values) * np.finfo(float).eps * abs(values[0])
    ax.plot(ranks[values > noise], values[values > noise], ".", color=style.colour(0), gid="spectrum")
    if (negative := values < -noise).any():
        ax.plot(ranks[negative], -values[negative], "x", color=style.colour(5), gid="negative", label="negative")
        ax.legend(frameon=False)
    ax.set(xlabel="rank", ylabel="size of the eigenvalue", yscale="log" if values[0] else "linear")
    ax.set_title(f"Gram spectrum: {np.sum(abs(values) > noise)} of {len(values)} are not 0", loc="left", fontsize=10)
