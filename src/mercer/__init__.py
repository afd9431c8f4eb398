"""Mercer: fast, certified kernel machines."""

import importlib.util
from typing import TYPE_CHECKING, Any

from mercer.compute.garbage import collector_paused

with collector_paused():
    from mercer import kernels, losses, terms
    from mercer.estimators import (
        SVC,
        SVR,
        KernelClassifier,
        KernelPCA,
        KernelRegressor,
        KernelRidge,
        LinearSVC,
        LinearSVR,
        NuSVC,
        NuSVR,
        OneClassSVM,
    )
    from mercer.fitting.primal_dual import PrimalDual
    from mercer.learning import LearnedKernel, learn_kernel
    from mercer.problems import NotSeparableError
    from mercer.selection import KernelSearchCV
    from mercer.validation import TwoSampleResult, Validation, two_sample_test, validate

if TYPE_CHECKING:  # `__getattr__` imports these on first use, which an editor cannot follow
    from mercer import explain, io, plot
    from mercer.additive import AdditiveClassifier, AdditiveRegressor
    from mercer.auto import AnomalyDetector, AutoClassifier, AutoRegressor
    from mercer.io import load, save
    from mercer.process import GaussianProcessRegressor

__version__ = "0.1.0"

__all__ = [
    "SVC",
    "SVR",
    "AdditiveClassifier",
    "AdditiveRegressor",
    "AnomalyDetector",
    "AutoClassifier",
    "AutoRegressor",
    "GaussianProcessRegressor",
    "KernelClassifier",
    "KernelPCA",
    "KernelRegressor",
    "KernelRidge",
    "KernelSearchCV",
    "LearnedKernel",
    "LinearSVC",
    "LinearSVR",
    "NotSeparableError",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "PrimalDual",
    "TwoSampleResult",
    "Validation",
    "explain",
    "io",
    "kernels",
    "learn_kernel",
    "load",
    "losses",
    "save",
    "terms",
    "two_sample_test",
    "validate",
]
if importlib.util.find_spec("matplotlib"):  # a star import must not need the extra
    __all__ += ["plot"]

_ON_FIRST_USE = ("explain", "io", "plot")  # subpackages that a fit does not need
_HOMES = {  # they bring pandas, or other modules that are slow to import
    **dict.fromkeys(("load", "save"), "io"),
    **dict.fromkeys(("AnomalyDetector", "AutoClassifier", "AutoRegressor"), "auto"),
    **dict.fromkeys(("AdditiveClassifier", "AdditiveRegressor"), "additive"),
    "GaussianProcessRegressor": "process",
}


def __getattr__(name: str) -> Any:
    if name in _ON_FIRST_USE:
        return importlib.import_module(f"mercer.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"mercer.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'mercer' has no attribute {name!r}")
