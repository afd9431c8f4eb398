"""Each point's multiplier α against its margin: at the optimum, every point lies on one staircase."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons

from mercer import SVC, plot

X, y = make_moons(120, noise=0.25, random_state=0)
model = SVC(C=5, gamma=1.5).fit(X, 2 * y - 1)
fit = model.primal_dual(X, 2 * y - 1)

_, (left, right) = plt.subplots(1, 2, figsize=(11, 4.6), layout="constrained")
plot.decision(model, X, 2 * y - 1, ax=left)
right.plot([-1.5, 1, 1, 2.2], [model.C, model.C, 0, 0], color="lightgrey", linewidth=7)
right.scatter(fit.margins, fit.alpha, 24, "#1c2430", edgecolors="white", linewidths=0.5, zorder=2)
right.text(-0.3, 4.5, "inside the margin: α = C", ha="center")
right.text(0.9, 2.4, "on it: 0 < α < C", ha="right")
right.text(1.65, 0.3, "beyond it: α = 0", ha="center")
right.set(xlabel="margin y·f(x)", ylabel="α")
plt.show()
