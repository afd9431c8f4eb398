"""Small seeded data for the tests of searches and paths."""

import numpy as np


def classes(n, k=2, seed=0):
    """Overlapping classes of unequal size, whose spread drifts with the row so that folds differ."""
    random = np.random.default_rng(seed)
    y = random.permutation(np.resize([0, *range(k), *range(k)], n))
    X = random.normal(size=(n, 3)) * np.linspace(0.7, 1.3, n)[:, None] + 1.5 * np.eye(max(k, 3), 3)[y]
    return X, y


def numbers(n, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, 2)) * np.linspace(0.7, 1.3, n)[:, None]
    return X, np.sin(2 * X[:, 0]) + X[:, 1] + 0.3 * random.normal(size=n)


def weights(n, seed=0):
    return np.random.default_rng(seed).integers(0, 4, n).astype(float)
