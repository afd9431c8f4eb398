"""Small data for each of the five SVMs."""

import numpy as np

from mercer import SVC, SVR, NuSVC, NuSVR, OneClassSVM

KINDS = (SVC, NuSVC, SVR, NuSVR, OneClassSVM)


def example(kind, n, classes=2):
    """Four features and a wavy, noisy target, cut into equal classes for a classifier."""
    rng = np.random.default_rng(n)
    X = rng.normal(size=(n, 4))
    y = X[:, 0] + 0.5 * np.sin(2 * X[:, 1]) + 0.2 * rng.normal(size=n)
    if kind in (SVC, NuSVC):
        return X, y.argsort().argsort() * classes // n
    return X, None if kind is OneClassSVM else y


def outputs(model, X):
    return getattr(model, "decision_function", model.predict)(X)
