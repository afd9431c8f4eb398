"""Smoothing-spline ANOVA: a smooth term for each column, with its own λ and its standard errors."""

from mercer.additive.estimators import AdditiveClassifier, AdditiveRegressor

__all__ = ["AdditiveClassifier", "AdditiveRegressor"]
