"""Kernel principal components part two rings, and their inverse takes noisy points back towards them."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_circles

from mercer import KernelPCA

X, ring = make_circles(600, factor=0.35, noise=0.03, random_state=0)
noisy = X + np.random.default_rng(0).normal(0, 0.08, X.shape)
model = KernelPCA(3, kernel="rbf", gamma=3, fit_inverse_transform=True, alpha=0.01).fit(X)
components = model.transform(noisy)
restored = model.inverse_transform(components)

_, axes = plt.subplots(1, 3, figsize=(11, 3.7), layout="constrained")
panels = [(noisy, "Noisy points"), (components[:, [0, 2]], "Components 1 and 3"), (restored, "Their inverse transform")]
for ax, (points, title) in zip(axes, panels, strict=True):
    ax.scatter(*points.T, 8, np.where(ring, "#e69f00", "#0072b2"), linewidths=0)
    ax.set_title(title, loc="left", fontsize=10)
radii = np.where(ring, 0.35, 1.0)
assert np.std(np.hypot(*restored.T) - radii) < np.std(np.hypot(*noisy.T) - radii)
plt.show()
