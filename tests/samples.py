"""Small seeded data, and names for tests."""

import re

import numpy as np


def label(value):
    """A test's name for a parameter. It is the same in every process, as running tests side by side requires."""
    return re.sub(r" at 0x\w+", "", repr(sorted(value) if isinstance(value, set) else value))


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
