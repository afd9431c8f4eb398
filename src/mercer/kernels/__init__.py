"""Kernels, and the functions that they span."""

from mercer.kernels.base import Kernel
from mercer.kernels.dot_product import Linear, Polynomial, Sigmoid
from mercer.kernels.expansion import Expansion
from mercer.kernels.radial import Gaussian

__all__ = ["Expansion", "Gaussian", "Kernel", "Linear", "Polynomial", "Sigmoid"]
