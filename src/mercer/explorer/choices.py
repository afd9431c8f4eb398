"""What the page offers: the stops of each slider, and the kernels and losses on its menus."""

import functools
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from mercer import kernels, losses
from mercer.losses.base import loss_names
from mercer.registry import KERNELS, LOSSES

_PROBE = np.mgrid[-2:2:5j, -2:2:5j].reshape(2, -1).T  # points in every quadrant, on which a kernel is tried
_ROUNDING = 1e-9  # of the largest eigenvalue; a negative one below this is not rounding error


@dataclass(frozen=True)
class Slider:
    """A parameter, with the values at which its slider stops. None stands for infinity."""

    symbol: str
    meaning: str
    stops: tuple[Any, ...]


def _powers(low: float, high: float, step: float) -> tuple[float, ...]:
    """Powers of ten, to two digits."""
    return tuple(float(f"{10**exponent:.2g}") for exponent in np.arange(low, high + step / 2, step))


SLIDERS = {
    "C": Slider("C", "price of slack", (*_powers(-2, 4, 0.05), None)),
    "lam": Slider("λ", "price of roughness", _powers(-7, 1, 0.1)),
    "gamma": Slider("γ", "inverse width", _powers(-2, 2.3, 0.05)),
    "degree": Slider("p", "degree", tuple(range(1, 9))),
    "epsilon": Slider("ε", "half the tube's width", tuple(step / 50 for step in range(61))),
    "delta": Slider("δ", "where the loss turns linear", tuple(step / 50 for step in range(1, 61))),
}


@dataclass(frozen=True)
class Choice:
    """A kernel or a loss on a menu, with the sliders that shape it.

    Attributes
    ----------
    rings : for a loss, whether it leaves most coefficients at 0. Under any other every point would be ringed.
    band : for a regression's loss, what the band about f is.
    """

    prototype: Any
    label: str
    sliders: tuple[str, ...] = ()
    rings: bool = False
    band: str = ""

    def made(self, setting: object) -> Any:
        """The kernel or the loss, with the setting's values for its sliders."""
        return clone(self.prototype).set_params(**{name: getattr(setting, name) for name in self.sliders})

    def for_page(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "prototype"}


def plane_kernels() -> dict[str, Choice]:
    """The registered kernels that are valid on any points of the plane, and one preset."""
    names: dict[type, str] = {}
    for name, cls in KERNELS.names.items():
        if name != "precomputed" and (cls not in names or name == cls.__name__.lower()):  # "gaussian", not "rbf"
            names[cls] = name
    menu = {name: choice for cls, name in names.items() if (choice := _kernel_choice(name, cls))}
    return menu | {"homogeneous": Choice(kernels.Polynomial(coef0=0), "Homogeneous: (x·z)^p", ("degree",))}


def bump_kernels() -> dict[str, Choice]:
    """Those of them that have a width and no degree, so that K(z, ·) is a bump about z."""
    return {name: choice for name, choice in plane_kernels().items() if choice.sliders == ("gamma",)}


def curve_kernels() -> dict[str, Choice]:
    return {"spline": Choice(kernels.CubicSpline(), "Cubic spline: ‖h‖² = ∫ f″²")} | bump_kernels()


def plane_losses() -> dict[str, Choice]:
    """The registered losses for classes."""
    menu = {}
    for name in loss_names("classification"):
        loss = LOSSES.make(name)
        remark = " (the SVM)" if name == "hinge" else "" if loss.convex else " (not convex)"
        menu[name] = Choice(loss, _title(name) + remark, rings=loss.dual_terms(np.ones(1)) is not None)
    return menu


def curve_losses() -> dict[str, Choice]:
    """The losses for numbers that give a band a meaning."""
    return {
        "squared": Choice(losses.Squared(), "Squared (the mean)", band="f ± 2 standard errors of f"),
        "epsilon_insensitive": Choice(
            losses.EpsilonInsensitive(), "ε-insensitive (SVR)", ("epsilon",), True, "the tube f ± ε, where loss is 0"
        ),
        "huber": Choice(losses.Huber(), "Huber (robust)", ("delta",), band="f ± δ, where the loss is squared"),
        "pinball": Choice(losses.Pinball(), "Pinball (the median)", band="between fits of the 10% and 90% quantiles"),
    }


@functools.cache
def _kernel_choice(name: str, cls: type) -> Choice | None:
    """The kernel's entry, labelled with the formula in its docstring; or None if it is not valid on the plane."""
    kernel = cls()
    try:
        eigenvalues = np.linalg.eigvalsh(kernel(_PROBE))
    except (TypeError, ValueError):
        return None
    if kernel.null_space_degree > 0 or eigenvalues[0] < -_ROUNDING * eigenvalues[-1]:
        return None
    parameters, label = kernel.get_params(deep=False), _title(name)
    symbols = {slider: SLIDERS[slider].symbol for slider in ("gamma", "degree") if slider in parameters}
    if formula := re.match(r"K\(x, z\) = (.+?)(?:[.,]\s|\.$)", cls.__doc__ or ""):
        shown = {key: str(value).removesuffix(".0") for key, value in parameters.items()} | symbols
        label += ": " + re.sub(r"\w+", lambda word: shown.get(word[0], word[0]), formula[1])
    return Choice(kernel, label, tuple(symbols))


def _title(name: str) -> str:
    return name.replace("_", " ").capitalize()
