"""One Gram matrix, two ways: from all dᵖ products of the features, and as (x·z)ᵖ."""

import timeit
from functools import partial

import matplotlib.pyplot as plt
import numpy as np

POINTS, MOST_FEATURES = 100, 2**16


def by_products(X, p):
    features = X
    for _ in range(p - 1):
        features = (features[:, :, None] * X[:, None, :]).reshape(len(X), -1)
    return features @ features.T


def by_kernel(X, p):
    return np.multiply.reduce([X @ X.T] * p)


def milliseconds(way, d, p):
    X = np.random.default_rng(0).uniform(size=(POINTS, d))
    return 1000 * min(timeit.repeat(partial(way, X, p), number=1, repeat=5))


X = np.random.default_rng(0).uniform(size=(POINTS, 8))
assert np.allclose(by_products(X, 3), by_kernel(X, 3))

_, ax = plt.subplots(figsize=(7.5, 4.2), layout="constrained")
dimensions = 2 ** np.arange(2, 15)
for way, p, label, look in [
    (by_products, 4, "all products, p = 4", {"color": "#d55e00", "marker": "D"}),
    (by_products, 3, "all products, p = 3", {"color": "#e69f00", "marker": "s"}),
    (by_products, 2, "all products, p = 2", {"color": "#009e73", "marker": "^"}),
    (by_kernel, 4, "the kernel, p = 4", {"color": "#0072b2", "marker": "o"}),
]:
    d = dimensions if way is by_kernel else dimensions[dimensions**p <= MOST_FEATURES]
    times = [milliseconds(way, size, p) for size in d]
    slope = np.log2(times[-1] / times[-2])
    ax.loglog(d, times, label=f"{label}: last slope {slope:.1f}", **look)
    print(f"{label}: " + ", ".join(f"{time:.3g} ms at d = {size}" for size, time in zip(d, times, strict=True)))
ax.set(xlabel="features d", ylabel=f"milliseconds for {POINTS} × {POINTS} values")
ax.legend(loc="lower right", frameon=False, fontsize=9)
plt.show()
