"""Gaussian-process regression, with scikit-learn's interface."""

from mercer.process.estimator import GaussianProcessRegressor

__all__ = ["GaussianProcessRegressor"]
