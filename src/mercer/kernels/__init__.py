"""Kernels, and the functions that they span."""

from mercer.kernels.algebra import Columns, Constant, Kernel, Normalized, Power, Product, Scaled, Sum
from mercer.kernels.dot_product import Cosine, Linear, Polynomial, Sigmoid, Tanimoto
from mercer.kernels.expansion import Expansion
from mercer.kernels.given import BlackBox, FeatureMap
from mercer.kernels.radial import ChiSquared, Gaussian, Laplacian, Matern, RadialKernel
from mercer.kernels.splines import CubicSpline, ThinPlate
from mercer.kernels.strings import Spectrum
from mercer.kernels.validity import Report, check
from mercer.registry import KERNELS

register = KERNELS.register

__all__ = [
    "BlackBox",
    "ChiSquared",
    "Columns",
    "Constant",
    "Cosine",
    "CubicSpline",
    "Expansion",
    "FeatureMap",
    "Gaussian",
    "Kernel",
    "Laplacian",
    "Linear",
    "Matern",
    "Normalized",
    "Polynomial",
    "Power",
    "Product",
    "RadialKernel",
    "Report",
    "Scaled",
    "Sigmoid",
    "Spectrum",
    "Sum",
    "Tanimoto",
    "ThinPlate",
    "check",
    "register",
]
