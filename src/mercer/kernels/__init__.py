"""Kernels, and the functions that they span."""

from mercer.kernels.algebra import Columns, Constant, Kernel, Normalized, Power, Product, Scaled, Sum
from mercer.kernels.dot_product import Cosine, Linear, Polynomial, Sigmoid, Tanimoto
from mercer.kernels.expansion import Expansion
from mercer.kernels.given import BlackBox, FeatureMap
from mercer.kernels.learnable import Differentiated, Gradients, Learnable
from mercer.kernels.radial import ChiSquared, Gaussian, Laplacian, Matern, PoweredExponential, RadialKernel
from mercer.kernels.splines import CubicSpline, PeriodicSpline, ThinPlate
from mercer.kernels.strings import Spectrum
from mercer.kernels.transforms import Metric, Warped, Weighted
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
    "Differentiated",
    "Expansion",
    "FeatureMap",
    "Gaussian",
    "Gradients",
    "Kernel",
    "Laplacian",
    "Learnable",
    "Linear",
    "Matern",
    "Metric",
    "Normalized",
    "PeriodicSpline",
    "Polynomial",
    "Power",
    "PoweredExponential",
    "Product",
    "RadialKernel",
    "Report",
    "Scaled",
    "Sigmoid",
    "Spectrum",
    "Sum",
    "Tanimoto",
    "ThinPlate",
    "Warped",
    "Weighted",
    "check",
    "register",
]
