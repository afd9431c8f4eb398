"""Everything that the user has chosen on the page. Each request carries all of it, so the server keeps no state.

There are two kinds of setting: classes in the plane, and a curve through points.
"""

import math
from typing import Annotated, Any, ClassVar, Self, TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

import mercer
from mercer.compute.arrays import Floats, Indices
from mercer.explorer.choices import Choice, bump_kernels, curve_kernels, curve_losses, plane_kernels, plane_losses
from mercer.problems import Certificate

MOST_POINTS = 1100  # past this a refit no longer follows the pointer
MOST_CURVE_POINTS = 100  # each may have a bump to draw, and the chart against λ takes up to 250 fits
MOST_CLASSES = 7  # the colours that colour-blind readers can tell apart
FIT_SECONDS = 2.0  # a fit that takes longer is shown as it stands
SLOW_SECONDS = 20.0  # for an answer that takes many fits

Classifier: TypeAlias = mercer.SVC | mercer.KernelClassifier
Coordinate = Annotated[float, Field(ge=-1e150, le=1e150)]  # so that squares do not overflow
Spread = Annotated[float, Field(gt=0)]


class Setting(BaseModel):
    """The points, the model and the window on them. `strength` names the slider that weighs loss against penalty."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)

    kind: ClassVar[str]
    strength: ClassVar[str]
    most_points: ClassVar[int]

    points: list[Any]
    kernel: str = "gaussian"
    loss: str
    gamma: float = Field(default=1.0, ge=1e-3, le=1e3)
    window: tuple[Coordinate, Coordinate, Coordinate, Coordinate] = (-2.0, 2.0, -1.5, 1.5)  # left, right, bottom, top

    @property
    def menus(self) -> dict[str, dict[str, Choice]]:
        """The choices of "kernel" and of "loss"."""
        raise NotImplementedError

    def chosen(self, menu: str) -> Choice:
        return self.menus[menu][getattr(self, menu)]

    @model_validator(mode="after")
    def _is_offered(self) -> Self:
        for name, menu in self.menus.items():
            if getattr(self, name) not in menu:
                raise ValueError(f"the {name} must be one of {', '.join(menu)}")
        left, right, bottom, top = self.window
        if not (left < right and bottom < top):
            raise ValueError("the window's left must be less than its right, and its bottom less than its top")
        return self


class PlaneSetting(Setting):
    """Points in the user's units, each with its class's number. The model sees (point - mean) / spread."""

    kind = "plane"
    strength = "C"
    most_points = MOST_POINTS

    points: list[tuple[Coordinate, Coordinate, Annotated[int, Field(ge=0)]]] = Field(max_length=MOST_POINTS)
    loss: str = "hinge"
    C: Annotated[float, Field(ge=1e-3, le=1e5)] | None = 1.0  # None is the hard margin
    degree: int = Field(default=3, ge=1, le=10)
    lift: bool = False  # whether to fit a plane to the quadratic features too
    classes: list[str] = Field(default=["−1", "+1"], max_length=MOST_CLASSES)
    axes: tuple[str, str] = ("x₁", "x₂")
    mean: tuple[Coordinate, Coordinate] = (0.0, 0.0)
    spread: tuple[Spread, Spread] = (1.0, 1.0)

    @model_validator(mode="after")
    def _has_its_classes(self) -> Self:
        if any(point[2] >= len(self.classes) for point in self.points):
            raise ValueError(f"a point's class must be a number below {len(self.classes)}")
        return self

    @property
    def menus(self) -> dict[str, dict[str, Choice]]:
        return {"kernel": plane_kernels(), "loss": plane_losses()}

    @property
    def X(self) -> Floats:
        return self.standardised(np.array([point[:2] for point in self.points], np.float64).reshape(-1, 2))

    @property
    def y(self) -> Indices:
        return np.array([point[2] for point in self.points], np.intp)

    def standardised(self, places: Floats) -> Floats:
        return (places - self.mean) / self.spread

    def lam(self, C: float) -> float:
        return 1 / (2 * len(self.points) * C)

    def estimator(self) -> Classifier:
        """An unfitted model. It raises ValueError if there is nothing to fit."""
        if len(set(self.y)) < 2:
            raise ValueError("Add points of two classes: choose a class, then click on the plane.")
        kernel = self.chosen("kernel").made(self)
        if self.loss == "hinge":
            return mercer.SVC(kernel=kernel, C=self.C or math.inf)
        if self.C is None:
            raise ValueError("The hard margin belongs to the hinge loss. Lower C, or choose the hinge.")
        return mercer.KernelClassifier(loss=self.loss, kernel=kernel, lam=self.lam(self.C))


class CurveSetting(Setting):
    """Points (x, y) for a regression. With `bumps`, f has no null space, so that it is the sum of its bumps alone."""

    kind = "curve"
    strength = "lam"
    most_points = MOST_CURVE_POINTS

    points: list[tuple[Coordinate, Coordinate]] = Field(max_length=MOST_CURVE_POINTS)
    loss: str = "squared"
    lam: float = Field(default=1e-3, ge=1e-8, le=1e2)
    epsilon: float = Field(default=0.2, ge=0, le=10)
    delta: float = Field(default=0.3, gt=0, le=10)
    bumps: bool = False
    axes: tuple[str, str] = ("x", "y")

    @property
    def menus(self) -> dict[str, dict[str, Choice]]:
        return {"kernel": bump_kernels() if self.bumps else curve_kernels(), "loss": curve_losses()}

    @property
    def X(self) -> Floats:
        return np.array([point[:1] for point in self.points], np.float64).reshape(-1, 1)

    @property
    def y(self) -> Floats:
        return np.array([point[1] for point in self.points], np.float64)

    def estimator(self) -> mercer.KernelRegressor:
        """An unfitted model. It raises ValueError if there is nothing to fit."""
        if len(np.unique(self.X)) < (1 if self.bumps else 2):
            raise ValueError(f"Click on the plane to add {'a point' if self.bumps else 'points at two values of x'}.")
        loss, kernel = self.chosen("loss").made(self), self.chosen("kernel").made(self)
        return mercer.KernelRegressor(loss, kernel, self.lam, None if self.bumps else "auto")


def fitted(model: Any, X: Floats, y: Any) -> Any:
    """The model, fitted for as long as the page can wait."""
    return model.set_params(max_time=FIT_SECONDS).fit(X, y)


def certified(certificate: Certificate, factor: float = 1.0) -> dict[str, Any]:
    """A fit's status, and its objective and gap times a factor. With several problems they are the sums."""
    parts = certificate.parts or [certificate]
    objective, gap = sum(part.primal for part in parts), sum(part.gap for part in parts)
    return {"status": certificate.status, "objective": finite(factor * objective), "gap": finite(factor * max(gap, 0))}


def finite(value: float) -> float | None:
    """The value, or None if JSON cannot hold it. A hard margin that was stopped early has an infinite objective."""
    return float(value) if math.isfinite(value) else None
