"""The colours, text and legends that all the pictures share, and the marks that they put on points."""

import re
import textwrap
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgb
from matplotlib.patheffects import withStroke

from mercer.compute.arrays import Floats, Indices, Mask

# Okabe and Ito's palette, which colour-blind readers can tell apart. Shapes repeat what the colours say.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
SHAPES = ("o", "s", "^", "D", "v", "P")  # one fewer than the colours, so that 42 classes all differ
INK, GREY = "#1c2430", "#6b7480"
SEQUENTIAL = "cividis"
# Light throughout, so that dark rings show on it.
SURFACE = LinearSegmentedColormap.from_list("surface", ["#3f95c9", "#f7f7f4", "#e69f00"])

NAME_LINES = 3  # for the name of a class or of an axis
ROOM = 0.08  # of a range, at each end

_NOT_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_LONGEST_LINE = 40  # characters
_LEGEND_WIDTH = 92  # characters, under axes of the usual size
_HANDLE_WIDTH = 6  # characters that an entry takes beside its label
_SHORT_LABEL = 20  # characters; with none longer, the usual columns fit
_LEGEND_DROP = 34  # points below the axes, which clears the ticks and their label
_LINE_HEIGHT = 12  # points, for each further line of that label

_ROOMY = 150  # points that fit at full size; more are drawn smaller
_CROWDED = 1000  # points; more go under the boundary, which they would hide
_MOST_VECTOR_MARKS = 5000  # past this a PDF or SVG gets an image of them, or it would be slow to open


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def shape(number: int) -> str:
    return SHAPES[number % len(SHAPES)]


def tint(number: int, strength: float) -> tuple[float, ...]:
    """A class's colour, mixed with white."""
    return tuple(1 - strength * (1 - channel) for channel in to_rgb(colour(number)))


def text(value: Any, lines: int = 1) -> str:
    """A user's label, which must not be read as mathematics, nor put a control character into an SVG file.

    One that is too long for so many lines loses its middle, since names that start alike often differ at the end.
    """
    words = " ".join((f"{value:.12g}" if isinstance(value, float) else str(value)).split()) or "''"
    words, most = _NOT_TEXT.sub(lambda found: repr(found[0])[1:-1], words), lines * _LONGEST_LINE
    if len(words) > most:
        words = words[: most // 2] + "…" + words[1 - most // 2 :]
    return textwrap.fill(words, _LONGEST_LINE).replace("$", r"\$")


def padded(values: Floats, share: float = ROOM) -> tuple[float, float]:
    """The range of some values, with room at each end."""
    low, high = float(values.min()), float(values.max())
    room = share * (high - low) or max(1.0, abs(low)) / 2
    return low - room, high + room


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 5.0)) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # only here: whoever passes axes needs no backend

    return pyplot.subplots(figsize=size, layout="constrained")[1]


def legend_below(ax: Axes, marker_scale: float = 1.0, columns: int | None = None) -> None:
    """Put a legend under the axes, where it hides no point. Every artist with a gid and a label has an entry."""
    entries = [artist for artist in ax.get_children() if _has_entry(artist)]
    labels = [str(artist.get_label()) for artist in entries]
    widest = max((len(line) for label in labels for line in label.splitlines()), default=0)
    columns = columns or (5 if len(entries) == 5 else 4 if len(entries) <= 12 else 7)
    ax.legend(
        entries,
        labels,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=(_LEGEND_DROP + _LINE_HEIGHT * ax.get_xlabel().count("\n")) / 9,
        fontsize=9,
        ncols=columns if widest <= _SHORT_LABEL else min(columns, max(1, _LEGEND_WIDTH // (widest + _HANDLE_WIDTH))),
        columnspacing=1.2,
        handletextpad=0.4,
        frameon=False,
        markerscale=marker_scale,
    )


def label_contours(ax: Axes, lines: Any) -> None:
    """Write each contour's level on it, above the points."""
    for label in ax.clabel(lines, fontsize=9, zorder=4):
        label.set_path_effects([withStroke(linewidth=2.5, foreground="white")])


def _has_entry(artist: Artist) -> bool:
    """Whether an artist belongs in the legend. A class does, even if its label is like matplotlib's own defaults."""
    gid, label = artist.get_gid() or "", str(artist.get_label() or "")
    return gid.startswith("class-") or bool(gid and label and not label.startswith(("_child", "_nolegend_")))


def area_scale(points: int) -> float:
    return float(np.clip(np.sqrt(_ROOMY / points), 0.12, 1.0))


class Marks:
    """Draws subsets of one set of places. Each subset is an artist with a gid, by which it can be restyled."""

    def __init__(self, ax: Axes, places: Floats) -> None:
        self._ax, self._places = ax, places
        self._scale = area_scale(len(places))
        self._depth = 3 if len(places) <= _CROWDED else 1.9  # contours lie at 2

    def dots(self, chosen: Mask, gid: str, label: str = "", **look: Any) -> Any:
        return self._draw(chosen, gid, label, 40, 0.5, **{"edgecolors": "white"} | look)

    def classes(self, numbers: Indices, labels: list[Any]) -> None:
        for k, label in enumerate(labels):
            self.dots(numbers == k, f"class-{k}", text(label, NAME_LINES), color=colour(k), marker=shape(k))

    def support(self, is_support: Mask, is_past: Mask, on: str, past: str) -> None:
        """A solid ring on the margin, and a dotted one past it."""
        ring = {"facecolors": "none", "edgecolors": INK}
        self._draw(is_support & ~is_past, "support-on", on, 150, 1.5, **ring)
        self._draw(is_support & is_past, "support-past", past, 150, 1.0, linestyles=[(0, (1, 1.4))], **ring)

    def crosses(self, chosen: Mask, gid: str, label: str) -> None:
        self._draw(chosen, gid, label, 56, 0.9, color=INK, marker="x")

    def _draw(self, chosen: Mask, gid: str, label: str, area: float, width: float, **look: Any) -> Any:
        if not chosen.any():
            return None
        x, y = self._places[chosen].T
        look |= {"linewidths": width * np.sqrt(self._scale), "rasterized": len(self._places) > _MOST_VECTOR_MARKS}
        return self._ax.scatter(x, y, area * self._scale, gid=gid, label=label, zorder=self._depth, **look)
