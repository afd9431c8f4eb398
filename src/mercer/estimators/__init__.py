"""Estimators that follow scikit-learn's conventions."""

from mercer.estimators.classifier import KernelClassifier
from mercer.estimators.regressor import KernelRegressor
from mercer.estimators.ridge import KernelRidge
from mercer.estimators.svc import SVC, NuSVC
from mercer.estimators.svm import SVR, NuSVR, OneClassSVM

__all__ = ["SVC", "SVR", "KernelClassifier", "KernelRegressor", "KernelRidge", "NuSVC", "NuSVR", "OneClassSVM"]
