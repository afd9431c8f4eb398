"""`plot.losses`, `plot.probabilities` and `plot.expansion`."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

from mercer import SVR, KernelClassifier, plot

X, y = make_moons(120, noise=0.3, random_state=0)
x = np.linspace(0, 8, 40)[:, None]
tube = SVR(C=10, epsilon=0.2, gamma=1).fit(x, np.sin(x[:, 0]) + x[:, 0] / 8)

_, axes = plt.subplots(2, 2, figsize=(11, 8.4), layout="constrained")
plot.losses(ax=axes[0])
plot.probabilities(KernelClassifier("logistic", lam=1e-3).fit(X, y), X, y, ax=axes[1, 0])
plot.expansion(tube.function_, ax=axes[1, 1])
plt.show()
