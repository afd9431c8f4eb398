"""Estimators with nothing to set: they prepare a raw table, learn a few kernels, and blend their machines."""

from mercer.auto.estimators import AutoClassifier, AutoRegressor

__all__ = ["AutoClassifier", "AutoRegressor"]
