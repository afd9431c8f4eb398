"""Colours, marks and text that all the pictures share."""

import re
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgb

from mercer.compute.arrays import Floats

# Okabe and Ito's palette, which colour-blind readers can tell apart. Shapes repeat what the colours say.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
SHAPES = ("o", "s", "^", "D", "v", "P")  # one fewer than the colours, so that 42 classes all differ
INK, GREY = "#1c2430", "#6b7480"
SEQUENTIAL = "cividis"
# Light throughout, so that dark rings show on it.
SURFACE = LinearSegmentedColormap.from_list("surface", ["#3f95c9", "#f7f7f4", "#e69f00"])

_NOT_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_LONGEST_LABEL = 40  # characters
_LEGEND_DROP = 34  # points below the axes, which clears the ticks and their label


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def shape(number: int) -> str:
    return SHAPES[number % len(SHAPES)]


def tint(number: int, strength: float) -> tuple[float, ...]:
    """A class's colour, mixed with white."""
    return tuple(1 - strength * (1 - channel) for channel in to_rgb(colour(number)))


def text(value: Any) -> str:
    """A user's label, which must not be read as mathematics, nor put a control character into an SVG file."""
    words = " ".join((f"{value:.12g}" if isinstance(value, float) else str(value)).split()) or "''"
    words = _NOT_TEXT.sub(lambda found: repr(found[0])[1:-1], words)
    return (words if len(words) <= _LONGEST_LABEL else words[: _LONGEST_LABEL - 1] + "…").replace("$", r"\$")


def padded(values: Floats, share: float = 0.08) -> tuple[float, float]:
    """The range of some values, with room at each end."""
    low, high = float(values.min()), float(values.max())
    room = share * (high - low) or max(1.0, abs(low)) / 2
    return low - room, high + room


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 5.0)) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # only here: whoever passes axes needs no backend

    return pyplot.subplots(figsize=size, layout="constrained")[1]


def legend_below(ax: Axes, marker_scale: float = 1.0) -> None:
    """Under the axes, where it hides no point. Every artist with both a gid and a label has an entry."""
    entries = [artist for artist in ax.get_children() if _has_entry(artist)]
    ax.legend(
        entries,
        [str(artist.get_label()) for artist in entries],
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=_LEGEND_DROP / 9,
        fontsize=9,
        ncols=5 if len(entries) == 5 else 4 if len(entries) <= 12 else 7,
        columnspacing=1.2,
        handletextpad=0.4,
        frameon=False,
        markerscale=marker_scale,
    )


def _has_entry(artist: Artist) -> bool:
    """A class has an entry even if its label is like those that matplotlib gives to artists that have none."""
    gid, label = artist.get_gid() or "", str(artist.get_label() or "")
    return gid.startswith("class-") or bool(gid and label and not label.startswith(("_child", "_nolegend_")))
