"""A kernel's Gram matrix has no negative eigenvalue, and has one that is not 0 for each feature."""

import matplotlib.pyplot as plt
import numpy as np

from mercer import kernels, plot

X = np.random.default_rng(0).uniform(-2, 2, size=(60, 2))
candidates = {
    "(x·z + 1)³": kernels.Polynomial(degree=3),
    "exp(−‖x − z‖²)": kernels.Gaussian(gamma=1),
    "tanh(x·z)": kernels.Sigmoid(),
}

_, axes = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained", sharex=True, sharey=True)
for ax, (name, k) in zip(axes, candidates.items(), strict=True):
    plot.kernel(k, X, show="spectrum", ax=ax)
    ax.text(0.04, 0.05, f"{name}\n{'passes' if kernels.check(k, X).passed else 'fails'}", transform=ax.transAxes)
    ax.label_outer()
plt.show()
