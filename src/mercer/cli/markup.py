"""The parts of a self-contained web page. Text only ever enters as a node's text, so the serialiser escapes it."""

import math
from collections.abc import Sequence
from importlib import resources
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

import mercer
from mercer.cli.console import printable
from mercer.compute.arrays import Floats

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"  # the page runs nothing, and fetches nothing
_WIDTH, _HEIGHT = 420, 300  # of a chart, with its margins
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 32, 10, 44
_TICKS = 6  # at most


def node(tag: str, *children: Any, **attributes: Any) -> Element:
    """An element with text and other elements in it. An attribute's `_` is a hyphen, and `kind` is its class."""
    names = {"class" if name == "kind" else name.replace("_", "-"): str(value) for name, value in attributes.items()}
    element = Element(tag, names)
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + printable(child)
        else:
            element.text = (element.text or "") + printable(child)
    return element


def document(title: str, *body: Element) -> str:
    head = [
        node("meta", charset="utf-8"),
        node("meta", name="generator", content=f"Mercer {mercer.__version__}"),
        node("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        node("meta", name="viewport", content="width=device-width, initial-scale=1"),
        node("title", title),
        node("style", resources.files("mercer.cli").joinpath("page.css").read_text("utf-8")),
    ]
    page = node("html", node("head", *head), node("body", node("main", node("h1", title), *body)), lang="en")
    # Bytes of a file's name that are no text cannot be written as UTF-8.
    return "<!DOCTYPE html>\n" + ElementTree.tostring(page, "unicode", method="html").encode(errors="replace").decode()


def section(title: str, *children: Element) -> Element:
    return node("section", node("h2", title), *children, id=title.lower().replace(" ", "-"))


def table(rows: Sequence[Sequence[Any]], kind: str = "numbers") -> Element:
    """The first row and the first column are headers. A cell is text, or an element to put in it."""
    head = node("thead", node("tr", *(node("th", cell, scope="col") for cell in rows[0])))
    body = (node("tr", node("th", row[0], scope="row"), *(node("td", cell) for cell in row[1:])) for row in rows[1:])
    return node("div", node("table", head, node("tbody", *body), kind=kind), kind="scrolling")


def definitions(lines: Sequence[tuple[str, str]]) -> Element:
    """Labelled lines, where a line with no label goes on from the last."""
    return node(
        "dl", *(part for label, text in lines for part in [node("dt", label)] * bool(label) + [node("dd", text)])
    )


def bar(share: float, low: float, high: float) -> Element:
    """A bar with a whisker, whose lengths are shares of the room."""
    share, low, high = 100 * np.nan_to_num([share, low, high]).clip(0, 1)
    parts = node("span", style=f"width: {share:.1f}%"), node("i", style=f"left: {low:.1f}%; width: {high - low:.1f}%")
    return node("div", *parts, kind="bar", aria_hidden="true")


def chart(x: Floats, y: Floats, names: tuple[str, str], slope: float | None, is_curve: bool) -> Element:
    """Points, which a curve joins up; and with a slope, a dashed line through the origin for where they should lie."""
    is_shown = np.isfinite(x) & np.isfinite(y)
    x, y = x[is_shown], y[is_shown]
    x_ticks = _ticks(np.r_[x, y] if slope else x)
    ends = x_ticks[[0, -1]]
    y_ticks = _ticks(y if slope is None else np.r_[y, slope * ends])

    def across(values: Any) -> Any:
        return np.interp(values, ends, [_LEFT, _WIDTH - _RIGHT]).round(1)

    def up(values: Any) -> Any:
        return np.interp(values, y_ticks[[0, -1]], [_HEIGHT - _BOTTOM, _TOP]).round(1)

    def line(xs: Any, ys: Any, kind: str) -> Element:
        return node("polyline", points=" ".join(f"{a},{b}" for a, b in zip(across(xs), up(ys), strict=True)), kind=kind)

    parts = [line([tick, tick], y_ticks[[0, -1]], "grid") for tick in x_ticks]
    parts += [line(ends, [tick, tick], "grid") for tick in y_ticks]
    parts += [node("text", _label(tick), x=across(tick), y=_HEIGHT - _BOTTOM + 16) for tick in x_ticks]
    parts += [node("text", _label(tick), x=_LEFT - 6, y=up(tick) + 4, kind="end") for tick in y_ticks]
    parts.append(node("text", names[0], x=across(ends.mean()), y=_HEIGHT - 8))
    parts.append(node("text", names[1], transform=f"translate(12 {up(y_ticks.mean())}) rotate(-90)"))
    parts += [] if slope is None else [line(ends, slope * ends, "ideal")]
    parts += [line(x, y, "curve")] * is_curve
    parts += [node("circle", cx=a, cy=b, r=4 if is_curve else 2) for a, b in zip(across(x), up(y), strict=True)]
    look = {"viewBox": f"0 0 {_WIDTH} {_HEIGHT}", "kind": "joined" if is_curve else "cloud"}
    return node("svg", *parts, role="img", aria_label=f"{names[1]} against {names[0]}", **look)


def _ticks(values: Floats) -> Floats:
    """Round numbers, of which the first and the last enclose the values."""
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    least = max(high - low, 1e-6 * abs(high)) / (_TICKS - 1) or 0.2
    step = next(step for factor in (1, 2, 5, 10) if (step := factor * 10.0 ** math.floor(math.log10(least))) >= least)
    first = math.floor(low / step)
    return np.arange(first, max(math.ceil(high / step), first + 1) + 1, dtype=np.float64) * step


def _label(tick: float) -> str:
    return f"{tick:,.8g}" if tick == 0 or 1e-4 <= abs(tick) < 1e7 else f"{tick:.3g}"
