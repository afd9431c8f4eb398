"""Starting points: six lessons, and a user's own rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel

from mercer.compute.arrays import Array, Floats
from mercer.explorer.setting import MOST_CLASSES, MOST_POINTS, PlaneSetting


class Scene(BaseModel):
    """A setting, with what to notice in it. `slider` names the one that the lesson is about."""

    name: str
    title: str
    note: str
    setting: PlaneSetting
    slider: str | None = None
    classes: list[str] = ["−1", "+1"]
    axes: tuple[str, str] = ("x₁", "x₂")


def lessons() -> list[Scene]:
    apart = _clouds(16, 2.0, 0.27, seed=2)
    return [
        Scene(
            name="hard-margin",
            title="Hard margin",
            note="Of all the lines that separate these classes, this one has the widest street, and only the ringed "
            "points hold it in place. Drag any other point: nothing happens until it touches a dashed line.",
            setting=PlaneSetting(points=apart, kernel="linear", C=None),
        ),
        Scene(
            name="outlier",
            title="One outlier",
            note="A hard margin must get every point right, so one stray circle has swung the line and squeezed the "
            "street. Lower C to let the line give up on it, or drag it among the squares and no line is left at all.",
            setting=PlaneSetting(points=[*apart, (0.95, -0.8, 0)], kernel="linear", C=None),
            slider="C",
        ),
        Scene(
            name="soft-margin",
            title="Soft margin",
            note="These classes overlap, so points may enter the street and pay C for each unit of slack. A small C "
            "buys a wide street that many points vote on; a large C leaves the line to the few that are nearest.",
            setting=PlaneSetting(points=_clouds(35, 1.2, 0.42, seed=1), kernel="linear", C=1),
            slider="C",
        ),
        Scene(
            name="rings",
            title="Rings, lifted",
            note="No line separates the rings, as the marked points prove, but after the lift to (x₁², x₂², √2·x₁x₂) "
            "a plane does. Choose the homogeneous kernel (x·z)² to get that plane's boundary with no lifting.",
            setting=PlaneSetting(points=_rings(), kernel="linear", degree=2, C=None, lift=True),
        ),
        Scene(
            name="degree",
            title="Polynomial degree",
            note="These classes meet along a cubic, which neither a line (degree 1) nor a conic (degree 2) can follow. "
            "Past degree 3 the fit gains nothing, and the boundary starts to wander where there are no points.",
            setting=PlaneSetting(points=_cubic(), kernel="polynomial", degree=3, C=30),
            slider="degree",
        ),
        Scene(
            name="gamma",
            title="Gaussian γ",
            note="A small γ is too smooth to follow the moons, and a large one draws an island around each point. "
            "The training error only falls as γ grows; the leave-one-out error falls, and then rises again.",
            setting=PlaneSetting(points=moons(100), gamma=2, C=10),
            slider="gamma",
        ),
    ]


def scene_of(X: Floats, labels: Array, axes: Sequence[str], title: str) -> Scene:
    """Two columns of a user's rows, standardised. Of too many rows, it takes a sample that keeps every class."""
    classes, y = np.unique(labels, return_inverse=True)
    if not 2 <= len(classes) <= MOST_CLASSES:
        raise ValueError(
            f"The explorer shows 2 to {MOST_CLASSES} classes, and {title} has {len(classes):,}. "
            "Keep the rows of a few, or use `mercer plot`."
        )
    order = np.random.default_rng(0).permutation(len(y))
    firsts = order[np.unique(y[order], return_index=True)[1]]
    kept = np.sort(np.r_[firsts, order[~np.isin(order, firsts)]][:MOST_POINTS])
    X = X[kept] / np.maximum(abs(X[kept]).max(axis=0), np.finfo(float).tiny)  # so that squares cannot overflow
    X = (X - X.mean(axis=0)) / np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1.0)
    middle, reach = (X.min(axis=0) + X.max(axis=0)) / 2, 0.55 * max(*(np.ptp(X, axis=0) / (4, 3)), 0.5)
    window = (middle[:, None] + reach * np.array([[-4, 4], [-3, 3]])).ravel().round(3)
    rows = f"A sample of {len(kept):,} of your {len(y):,} rows" if len(kept) < len(y) else f"Your {len(y):,} rows"
    return Scene(
        name="data",
        title=title,
        note=f"{rows}, on two standardised features; the model sees only these two. Nothing here changes your file.",
        setting=PlaneSetting(points=_points(X, y[kept]), gamma=0.5, window=tuple(window)),
        classes=[f"{label:.12g}" if isinstance(label, float) else str(label) for label in classes.tolist()],
        axes=(f"{axes[0]} (standardised)", f"{axes[1]} (standardised)"),
    )


def moons(n: int) -> list[Any]:
    random, y = np.random.default_rng(3), np.arange(n) % 2
    angle, side = random.uniform(0, np.pi, n), 1 - 2 * y
    X = side[:, None] * np.c_[np.cos(angle) - 0.5, np.sin(angle) - 0.25] + random.normal(0, 0.26, (n, 2))
    return _points(X.clip((-1.9, -1.4), (1.9, 1.4)), y)


def _clouds(each: int, distance: float, spread: float, seed: int) -> list[Any]:
    """Two long clouds, side by side on a slant."""
    random, y = np.random.default_rng(seed), np.arange(2 * each) % 2
    apart, along = (y - 0.5) * distance + random.normal(0, spread, len(y)), random.uniform(-1.05, 1.05, len(y))
    X = np.outer(apart, (0.94, 0.34)) + np.outer(along, (-0.34, 0.94))
    return _points(X.clip((-1.9, -1.4), (1.9, 1.4)), y)


def _rings() -> list[Any]:
    random, y = np.random.default_rng(0), np.repeat([0, 1], [24, 40])
    angle = 2 * np.pi * (np.r_[np.arange(24) / 24, np.arange(40) / 40] + random.normal(0, 0.008, len(y)))
    radius = np.where(y, 1.2, 0.55) + random.normal(0, 0.07, len(y))
    return _points(radius[:, None] * np.c_[np.cos(angle), np.sin(angle)], y)


def _cubic() -> list[Any]:
    X = np.random.default_rng(2).uniform((-1.7, -1.3), (1.7, 1.3), (100, 2))
    above = X[:, 1] - 0.9 * (X[:, 0] ** 3 - 2 * X[:, 0])
    return _points(X[abs(above) > 0.22], above[abs(above) > 0.22] > 0)


def _points(X: Floats, y: Array) -> list[Any]:
    return [(x, z, int(number)) for (x, z), number in zip(X.round(3).tolist(), y, strict=True)]
