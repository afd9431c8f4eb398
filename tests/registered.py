"""Kernels and losses that are not built in, and a way to register them for the length of one test."""

import contextlib
from unittest import mock

import numpy as np

from mercer import kernels, losses
from mercer.compute.formula import DECAY, SQUARED, Formula
from mercer.kernels.fused import FusedKernel
from mercer.registry import KERNELS, LOSSES


class Cauchy(kernels.RadialKernel):
    """K(x, z) = 1/(1 + gamma ‖x - z‖²)."""

    def __init__(self, gamma=1.0):
        self.gamma = gamma

    def profile(self, r):
        return 1 / (1 + self.gamma * r**2)


class Bell(FusedKernel):
    def __init__(self, gamma=1.0):
        self.gamma = gamma

    def formula(self):
        return Formula(SQUARED, DECAY, self.gamma / 2)


class Tent(kernels.Laplacian):
    pass


class Exponential(losses.Loss):
    convex, task = True, "classification"

    def value(self, y, f):
        return np.exp(-y * f)

    def derivative(self, y, f):
        return -y * np.exp(-y * f)


class CappedPinball(losses.Pinball):
    convex, cap = False, 3.0


class WideHinge(losses.Hinge):
    def dual_terms(self, y):
        return super().dual_terms(y)._replace(target=2 * y)


@contextlib.contextmanager
def forgetting_names():
    with contextlib.ExitStack() as stack:
        for table in (KERNELS.names, KERNELS.types, LOSSES.names, LOSSES.types):
            stack.enter_context(mock.patch.dict(table))
        yield


@contextlib.contextmanager
def registered():
    with forgetting_names():
        for name, cls in {"Cauchy-2": Cauchy, "bell": Bell, "tent": Tent}.items():
            kernels.register(name)(cls)
        for name, cls in {"exponential": Exponential, "capped": CappedPinball, "wide_hinge": WideHinge}.items():
            losses.register(name)(cls)
        yield
