"""Estimators with nothing to set: they prepare a raw table, and choose or learn their own kernels."""

from mercer.auto.detector import AnomalyDetector
from mercer.auto.estimators import AutoClassifier, AutoRegressor

__all__ = ["AnomalyDetector", "AutoClassifier", "AutoRegressor"]
