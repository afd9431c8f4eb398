"""`plot.margins`, `plot.search` and `plot.kernel`."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

from mercer import SVC, KernelSearchCV, plot

X, y = make_moons(300, noise=0.25, random_state=0)
model = SVC(C=3, gamma=1).fit(X, y)
search = KernelSearchCV(SVC(), {"C": 4.0 ** np.arange(-3, 6), "gamma": 2.0 ** np.arange(-4, 8)}).fit(X, y)

_, axes = plt.subplots(2, 2, figsize=(11, 8), layout="constrained")
plot.margins(model, X, y, ax=axes[0, 0])
plot.search(search, ax=axes[0, 1])
plot.kernel(model.kernel_, X, x=[0.5, 0.25], show="section", ax=axes[1, 0])
plot.kernel(model.kernel_, X, show="spectrum", ax=axes[1, 1])
plt.show()
