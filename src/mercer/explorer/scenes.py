"""Where the page starts: a scene, and the eight lessons.

A note must hold at every stop of its slider, so it gives a range wherever a claim has one.
"""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from mercer.compute.arrays import Array, Floats
from mercer.explorer.choices import SLIDERS
from mercer.explorer.setting import CurveSetting, PlaneSetting


@dataclass(frozen=True)
class Scene:
    """A setting, with what to notice in it.

    Attributes
    ----------
    slider : the one that the lesson is about.
    columns : for a user's rows, the numbers of the two columns that are shown.
    counts : for those, how many rows of each class are shown, and how many the file has.
    """

    name: str
    title: str
    note: str
    setting: PlaneSetting | CurveSetting
    slider: str | None = None
    columns: tuple[int, int] | None = None
    counts: list[tuple[int, int]] = field(default_factory=list)

    def for_page(self) -> dict[str, Any]:
        """The scene as plain data, with the menus and sliders that it offers."""
        setting = self.setting
        menus = {key: {name: each.for_page() for name, each in menu.items()} for key, menu in setting.menus.items()}
        sliders = {name: asdict(slider) for name, slider in SLIDERS.items() if name in type(setting).model_fields}
        offer = {"kind": setting.kind, "strength": setting.strength, "mostPoints": setting.most_points}
        return vars(self) | offer | {"setting": setting.model_dump(), "menus": menus, "sliders": sliders}


def lessons() -> list[Scene]:
    apart = _clouds(16, 2.0, 0.27, seed=2)
    return [
        Scene(
            name="hard-margin",
            title="Hard margin",
            note="Of all the lines that separate these classes, the hard margin takes the one with the widest street, "
            "and only the ringed points hold it in place. Drag any other point: nothing happens until it touches a "
            "dashed line.",
            setting=PlaneSetting(points=apart, kernel="linear", C=None),
        ),
        Scene(
            name="outlier",
            title="One outlier",
            note="A hard margin must get every point right, so one stray circle swings the line and squeezes the "
            "street; drag it among the squares, and no hard margin is left. For C from 0.03 to 20 the line gives up "
            "on that circle alone, and at the least C mistakes are so cheap that it gives up on many more.",
            setting=PlaneSetting(points=[*apart, (0.95, -0.8, 0)], kernel="linear", C=None),
            slider="C",
        ),
        Scene(
            name="soft-margin",
            title="Soft margin",
            note="These classes overlap, so points may enter the street and pay C for each unit of slack. Raising C "
            "never widens the street, and takes it from 70 support vectors to 7. A misclassified point is always "
            "one of them, however far it lies, and at C = ∞ there is no line at all.",
            setting=PlaneSetting(points=_clouds(35, 1.2, 0.42, seed=1), kernel="linear", C=1),
            slider="C",
        ),
        Scene(
            name="rings",
            title="Rings, lifted",
            note="No line separates the rings: at C = ∞ the marked points prove it, and at any other C the best linear "
            "f is a constant. After the lift to (x₁², x₂², √2·x₁x₂) a plane does, for any C from 0.1 up. Choose the "
            "homogeneous kernel (x·z)² to get that plane's boundary with no lifting.",
            setting=PlaneSetting(points=_rings(), kernel="linear", degree=2, C=None, lift=True),
        ),
        Scene(
            name="degree",
            title="Polynomial degree",
            note="These classes meet along a cubic, which neither a line (degree 1) nor a conic (degree 2) can follow. "
            "From degree 3 on, every point is right. The objective still falls with each degree, but that is no gain "
            "on new points: the leave-one-out error is least at 3.",
            setting=PlaneSetting(points=_cubic(), kernel="polynomial", degree=3, C=30),
            slider="degree",
        ),
        Scene(
            name="gamma",
            title="Gaussian γ",
            note="A small γ is too smooth to follow the moons, and at the largest every point needs a bump of its own, "
            "as a support vector. The training error goes from 15% to 0, with a few small rises on the way. The "
            "leave-one-out error is least between γ = 1 and 4, and ends higher than it began.",
            setting=PlaneSetting(points=moons(100), gamma=2, C=10),
            slider="gamma",
        ),
        Scene(
            name="regression",
            title="Regression and λ",
            note="The fit minimises the mean loss plus λ‖h‖². Under the spline and the squared loss, a small λ chases "
            "the noise, and a large one leaves nearly a straight line. The training error only rises with λ, so it "
            "cannot choose one. GCV estimates the error on new points, and is least in between.",
            setting=CurveSetting(points=_wave(30, 0.25, seed=4), kernel="spline", gamma=2, lam=1e-3),
            slider="lam",
        ),
        Scene(
            name="representer",
            title="The representer theorem",
            note="The best f in the kernel's whole space is a sum of bumps cᵢ·K(xᵢ, ·), one for each support vector: "
            "upward if that lies above f, and downward if below. A point inside the tube has none, so widening "
            "ε takes f from 12 bumps to none. Point at a ring to pick out its bump.",
            setting=CurveSetting(
                points=_wave(12, 0.1, seed=1), loss="epsilon_insensitive", gamma=5, lam=0.04, epsilon=0.2, bumps=True
            ),
            slider="epsilon",
        ),
    ]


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


def _wave(n: int, noise: float, seed: int) -> list[Any]:
    random = np.random.default_rng(seed)
    x = np.linspace(-1.8, 1.8, n) + random.uniform(-1.2, 1.2, n) / n
    return np.c_[x, 0.85 * np.sin(2.4 * x) + random.normal(0, noise, n)].clip((-2, -1.4), (2, 1.4)).round(3).tolist()


def _points(X: Floats, y: Array) -> list[Any]:
    return [(x, z, int(number)) for (x, z), number in zip(X.round(3).tolist(), y, strict=True)]
