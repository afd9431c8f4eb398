"""Kernels that depend on the points through x·z."""

from mercer.compute.formula import DOT, POWER, TANH, Formula
from mercer.kernels.base import FusedKernel
from mercer.parameters import FINITE, GAMMA, WHOLE


class Linear(FusedKernel):
    """K(x, z) = x·z."""

    def formula(self) -> Formula:
        return Formula(DOT)


class Polynomial(FusedKernel):
    """K(x, z) = (gamma x·z + coef0)^degree. It is homogeneous when coef0 is 0."""

    _rules = {"degree": WHOLE, "gamma": GAMMA, "coef0": FINITE}

    def __init__(self, degree: int = 3, gamma: float | str = 1.0, coef0: float = 1.0) -> None:
        self.degree, self.gamma, self.coef0 = degree, gamma, coef0

    @property
    def definite(self) -> bool:
        return self.coef0 >= 0

    def formula(self) -> Formula:
        return Formula(DOT, POWER, float(self.gamma), float(self.coef0), int(self.degree))


class Sigmoid(FusedKernel):
    """K(x, z) = tanh(gamma x·z + coef0). It is indefinite on most data, so a fit may find only a local optimum."""

    _rules = {"gamma": GAMMA, "coef0": FINITE}

    def __init__(self, gamma: float | str = 1.0, coef0: float = 0.0) -> None:
        self.gamma, self.coef0 = gamma, coef0

    @property
    def definite(self) -> bool:
        return False

    def formula(self) -> Formula:
        return Formula(DOT, TANH, float(self.gamma), float(self.coef0))
