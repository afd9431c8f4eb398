"""A classifier, a regression and a search."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

from mercer import SVC, SVR, KernelSearchCV, plot

X, y = make_moons(130, noise=0.2, random_state=0)

random = np.random.default_rng(0)
x = random.uniform(-3, 3, (80, 1))
target = np.sinc(x[:, 0]) + random.normal(0, 0.1, len(x))

grid = {"C": 2.0 ** np.arange(-5, 8), "gamma": 2.0 ** np.arange(-3, 7)}
search = KernelSearchCV(SVR(epsilon=0.15), grid).fit(x, target)

_, axes = plt.subplots(1, 3, figsize=(12, 3.5), layout="constrained")
plot.decision(SVC(C=10, gamma=1.5).fit(X, y), X, y, legend=False, ax=axes[0])
plot.decision(search, x, target, legend=False, ax=axes[1])
plot.search(search, ax=axes[2]).get_legend().remove()
axes[2].images[0].colorbar.remove()
for ax, title in zip(axes, ("Margins and support vectors", "A regression's tube", "Choosing C and γ"), strict=True):
    ax.set(title=title, xlabel="", ylabel="", xticks=[], yticks=[])
plt.show()
