"""The price of slack, C, trades a wide street against the points that stand in it."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_blobs

from mercer import SVC, plot

X, y = make_blobs(60, centers=[(-1.2, -0.7), (1.2, 0.7)], cluster_std=0.8, random_state=4)

_, axes = plt.subplots(1, 3, figsize=(11, 4), layout="constrained")
for ax, C in zip(axes, (100, 1, 0.03), strict=True):
    model = SVC(kernel="linear", C=C).fit(X, 2 * y - 1)
    plot.decision(model, X, 2 * y - 1, legend=False, ax=ax)
    ax.set(title=f"C = {C}: {len(model.support_)} support vectors", xlabel="", ylabel="", xticks=[], yticks=[])
plt.gcf().legend(*axes[2].get_legend_handles_labels(), loc="outside lower center", ncols=8, frameon=False)
plt.show()
