"""Everything that the user has chosen on the page. Each request carries all of it, so the server keeps no state."""

import functools
import math
import re
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator
from sklearn.base import clone

import mercer
from mercer.compute.arrays import Floats, Indices
from mercer.kernels import Kernel, Polynomial
from mercer.losses.base import loss_names
from mercer.registry import KERNELS, LOSSES

MOST_POINTS = 1000  # past this a refit no longer follows the pointer
MOST_CLASSES = 7  # the colours that colour-blind readers can tell apart
FIT_SECONDS = 2.0  # a fit that takes longer is shown as it stands

Classifier: TypeAlias = mercer.SVC | mercer.KernelClassifier
Coordinate = Annotated[float, Field(ge=-1e3, le=1e3)]
LabelledPoint = tuple[Coordinate, Coordinate, Annotated[int, Field(ge=0, lt=MOST_CLASSES)]]

_SYMBOLS = {"gamma": "γ", "degree": "p"}  # of the parameters that have a slider
_PROBE = np.mgrid[-2:2:5j, -2:2:5j].reshape(2, -1).T  # points in every quadrant, on which a kernel is tried
_ROUNDING = 1e-9  # of the largest eigenvalue; a negative one below this is not rounding error


@dataclass(frozen=True)
class KernelChoice:
    """A kernel on the page's menu, with the sliders that shape it."""

    kernel: Kernel
    sliders: tuple[str, ...]
    label: str


def kernel_menu() -> dict[str, KernelChoice]:
    """The registered kernels that are valid on any points of the plane, and one preset."""
    names: dict[type, str] = {}
    for name, cls in KERNELS.names.items():
        if name != "precomputed" and (cls not in names or name == cls.__name__.lower()):  # "gaussian", not "rbf"
            names[cls] = name
    menu = {name: choice for cls, name in names.items() if (choice := _kernel_choice(name, cls))}
    return menu | {"homogeneous": KernelChoice(Polynomial(coef0=0), ("degree",), "Homogeneous: (x·z)^p")}


def loss_menu() -> dict[str, str]:
    """The label of each registered loss for classes."""
    notes = {name: "" if LOSSES.make(name).convex else " (not convex)" for name in loss_names("classification")}
    return {name: _title(name) + note for name, note in (notes | {"hinge": " (the SVM)"}).items()}


@functools.cache
def _kernel_choice(name: str, cls: type) -> KernelChoice | None:
    """The kernel's entry, labelled with the formula in its docstring; or None if it is not valid on the plane."""
    kernel = cls()
    try:
        eigenvalues = np.linalg.eigvalsh(kernel(_PROBE))
    except (TypeError, ValueError):
        return None
    if kernel.null_space_degree > 0 or eigenvalues[0] < -_ROUNDING * eigenvalues[-1]:
        return None
    parameters, label = kernel.get_params(deep=False), _title(name)
    if formula := re.match(r"K\(x, z\) = (.+?)(?:[.,]\s|\.$)", cls.__doc__ or ""):
        shown = {key: str(value).removesuffix(".0") for key, value in parameters.items()} | _SYMBOLS
        label += ": " + re.sub(r"\w+", lambda word: shown.get(word[0], word[0]), formula[1])
    return KernelChoice(kernel, tuple(slider for slider in _SYMBOLS if slider in parameters), label)


def _title(name: str) -> str:
    return name.replace("_", " ").capitalize()


class PlaneSetting(BaseModel):
    """The points, each with its class number; the model; and the window on the plane."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)

    points: list[LabelledPoint] = Field(max_length=MOST_POINTS)
    kernel: str = "gaussian"
    loss: str = "hinge"
    C: Annotated[float, Field(ge=1e-3, le=1e5)] | None = 1.0  # None is the hard margin
    gamma: float = Field(default=1.0, ge=1e-3, le=1e3)
    degree: int = Field(default=3, ge=1, le=10)
    window: tuple[Coordinate, Coordinate, Coordinate, Coordinate] = (-2.0, 2.0, -1.5, 1.5)  # left, right, bottom, top
    lift: bool = False  # whether to fit a plane to the quadratic features too

    @field_validator("kernel", "loss")
    @classmethod
    def _is_on_menu(cls, name: str, field: ValidationInfo) -> str:
        menu = kernel_menu() if field.field_name == "kernel" else loss_menu()
        if name not in menu:
            raise ValueError(f"it must be one of {', '.join(menu)}")
        return name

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
        return kernel_menu()[self.kernel].sliders

    def estimator(self) -> Classifier:
        """An unfitted model. It raises ValueError if there is nothing to fit."""
        if len(set(self.y)) < 2:
            raise ValueError("Add points of two classes: choose a class, then click on the plane.")
        kernel = clone(kernel_menu()[self.kernel].kernel)
        kernel.set_params(**{name: getattr(self, name) for name in self.sliders})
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
            imports=_imports(type(model.kernel), LOSSES.names[self.loss]),
            X=_wrapped(self.X.tolist(), 5),
            y=_wrapped(self.y.tolist(), 30),
            model=" ".join(repr(model).split()).replace("C=inf", "C=np.inf"),
            window=f"xlim=({left}, {right}), ylim=({bottom}, {top})",
        )


_SCRIPT = """\
import matplotlib.pyplot as plt
import numpy as np

from mercer import {estimator}, plot
{imports}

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


def _imports(kernel: type, loss: type) -> str:
    """The lines that import the kernel, and that register the loss if it is not built in."""
    module = "mercer.kernels" if kernel.__module__.startswith("mercer.") else kernel.__module__
    line = f"from {module} import {kernel.__name__}"
    return line if loss.__module__.startswith("mercer.") else f"{line}\nimport {loss.__module__}"


def _wrapped(items: list[Any], per_line: int) -> str:
    lines = (items[start : start + per_line] for start in range(0, len(items), per_line))
    return "\n".join(f"    {str(line)[1:-1]}," for line in lines)
