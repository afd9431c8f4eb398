"""The margin on a line: the flattest f that is at least 1 on one class and at most -1 on the other."""

import matplotlib.pyplot as plt
import numpy as np

from mercer import SVC, plot

x = np.array([[0.5], [1.2], [2.0], [3.0], [5.0], [5.8], [6.4], [7.5]])
y = np.array([-1, -1, -1, -1, 1, 1, 1, 1])
x_stray, y_stray = np.r_[x, [[4.6]]], np.r_[y, -1]

_, axes = plt.subplots(1, 3, figsize=(11, 3.7), layout="constrained", sharey=True)
cases = [("Hard margin", x, y, np.inf), ("One more point", x_stray, y_stray, np.inf), ("C = 1", x_stray, y_stray, 1)]
for ax, (title, points, labels, C) in zip(axes, cases, strict=True):
    model = SVC(kernel="linear", C=C).fit(points, labels)
    plot.decision(model, points, labels, legend=False, ax=ax)
    ax.set(title=f"{title}: the street is {2 / model.function_.norm():.1f} wide", ylim=(-3, 3))
    ax.label_outer()
plt.gcf().legend(*axes[2].get_legend_handles_labels(), loc="outside lower center", ncols=8, frameon=False)
plt.show()
