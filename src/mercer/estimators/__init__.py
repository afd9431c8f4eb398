"""Estimators that follow scikit-learn's conventions."""

from mercer.estimators.classifier import KernelClassifier
from mercer.estimators.linear import LinearSVC, LinearSVR
from mercer.estimators.pca import KernelPCA
from mercer.estimators.regressor import KernelRegressor
from mercer.estimators.ridge import KernelRidge
from mercer.estimators.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

__all__ = [
    "SVC",
    "SVR",
    "KernelClassifier",
    "KernelPCA",
    "KernelRegressor",
    "KernelRidge",
    "LinearSVC",
    "LinearSVR",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
]
