"""Everything that the user has chosen on the page. Each request carries all of it, so the server keeps no state."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator

import mercer
from mercer import kernels
from mercer.compute.arrays import Floats, Indices

MOST_POINTS = 1000  # past this a refit no longer follows the pointer
MOST_CLASSES = 7  # the colours that colour-blind readers can tell apart
FIT_SECONDS = 2.0  # a fit that takes longer is shown as it stands

Coordinate = Annotated[float, Field(ge=-1e3, le=1e3)]
Point = tuple[Coordinate, Coordinate, Annotated[int, Field(ge=0, lt=MOST_CLASSES)]]

# Each kernel on the menu, with the sliders that shape it.
KERNELS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "linear": (kernels.Linear(), ()),
    "polynomial": (kernels.Polynomial(coef0=1), ("gamma", "degree")),
    "homogeneous": (kernels.Polynomial(coef0=0), ("degree",)),
    "gaussian": (kernels.Gaussian(), ("gamma",)),
    "laplacian": (kernels.Laplacian(), ("gamma",)),
}


class Setting(BaseModel):
    """The points, each with its class number; the model; and the window on the plane."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)

    points: list[Point] = Field(max_length=MOST_POINTS)
    kernel: Literal["linear", "polynomial", "homogeneous", "gaussian", "laplacian"] = "gaussian"
    loss: Literal["hinge", "squared_hinge", "logistic", "squared", "ramp"] = "hinge"
    C: Annotated[float, Field(ge=1e-3, le=1e5)] | None = 1.0  # None is the hard margin
    gamma: float = Field(default=1.0, ge=1e-3, le=1e3)
    degree: int = Field(default=3, ge=1, le=10)
    window: tuple[Coordinate, Coordinate, Coordinate, Coordinate] = (-2.0, 2.0, -1.5, 1.5)  # left, right, bottom, top
    lift: bool = False  # whether to fit a plane to the quadratic features too

    @field_validator("window")
    @classmethod
    def _has_area(cls, window: tuple[float, ...]) -> tuple[float, ...]:
        if not (window[0] < window[1] and window[2] < window[3]):
            raise ValueError("left must be less than right, and bottom less than top")
        return window

    @property
    def X(self) -> Floats:
        return np.array([point[:2] for point in self.points], np.float64).reshape(-1, 2)

    @property
    def y(self) -> Indices:
        return np.array([point[2] for point in self.points], np.intp)

    @property
    def sliders(self) -> tuple[str, ...]:
        return KERNELS[self.kernel][1]

    def estimator(self) -> Any:
        """An unfitted model. It raises ValueError if there is nothing to fit."""
        if len(set(self.y)) < 2:
            raise ValueError("Add points of two classes: choose a class, then click on the plane.")
        plain = KERNELS[self.kernel][0]
        kernel = type(plain)(**plain.get_params() | {name: getattr(self, name) for name in self.sliders})
        if self.loss == "hinge":
            return mercer.SVC(kernel=kernel, C=self.C or math.inf)
        if self.C is None:
            raise ValueError("The hard margin belongs to the hinge loss. Lower C, or choose the hinge.")
        return mercer.KernelClassifier(loss=self.loss, kernel=kernel, lam=self.lam(self.C))

    def lam(self, C: float) -> float:
        return 1 / (2 * len(self.points) * C)

    def python(self) -> str:
        """A script that fits and draws the same model."""
        model = self.estimator()
        left, right, bottom, top = self.window
        return _SCRIPT.format(
            estimator=type(model).__name__,
            kernel=type(model.kernel).__name__,
            X=_wrapped(self.X.tolist(), 5),
            y=_wrapped(self.y.tolist(), 30),
            model=" ".join(repr(model).split()).replace("C=inf", "C=np.inf"),
            window=f"xlim=({left}, {right}), ylim=({bottom}, {top})",
        )


_SCRIPT = """\
import matplotlib.pyplot as plt
import numpy as np

from mercer import {estimator}, plot
from mercer.kernels import {kernel}

X = np.array([
{X}
])
y = np.array([
{y}
])

model = {model}.fit(X, y)
print(model.certificate_)

_, ax = plt.subplots(layout="constrained")
ax.set({window}, aspect="equal")
plot.decision(model, X, y, ax=ax)
plt.show()
"""


def _wrapped(items: list[Any], per_line: int) -> str:
    lines = (items[start : start + per_line] for start in range(0, len(items), per_line))
    return "\n".join(f"    {str(line)[1:-1]}," for line in lines)
