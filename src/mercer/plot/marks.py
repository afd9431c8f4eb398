"""The data's points, and the rings and crosses that say what each means to the model."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from mercer.compute.arrays import Floats, Indices, Mask
from mercer.plot import style

_ROOMY = 150  # points that fit at full size; more are drawn smaller
_CROWDED = 1000  # points; more go under the boundary, which they would hide
_MOST_VECTOR_MARKS = 5000  # past this a PDF or SVG gets an image of them, or it would be slow to open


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
            self.dots(numbers == k, f"class-{k}", style.text(label), color=style.colour(k), marker=style.shape(k))

    def support(self, is_support: Mask, is_past: Mask, on: str, past: str) -> None:
        """A solid ring on the margin, and a dotted one past it."""
        ring = {"facecolors": "none", "edgecolors": style.INK}
        self._draw(is_support & ~is_past, "support-on", on, 150, 1.5, **ring)
        self._draw(is_support & is_past, "support-past", past, 150, 1.0, linestyles=[(0, (1, 1.4))], **ring)

    def crosses(self, chosen: Mask, gid: str, label: str) -> None:
        self._draw(chosen, gid, label, 56, 0.9, color=style.INK, marker="x")

    def _draw(self, chosen: Mask, gid: str, label: str, area: float, width: float, **look: Any) -> Any:
        if not chosen.any():
            return None
        x, y = self._places[chosen].T
        look |= {"linewidths": width * np.sqrt(self._scale), "rasterized": len(self._places) > _MOST_VECTOR_MARKS}
        return self._ax.scatter(x, y, area * self._scale, gid=gid, label=label, zorder=self._depth, **look)
