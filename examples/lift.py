"""No line separates two rings, but a plane separates their products (x₁², √2·x₁x₂, x₂²)."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_circles

from mercer import SVC, kernels, plot

X, y = make_circles(100, factor=0.45, noise=0.06, random_state=0)
quadratic = kernels.Polynomial(degree=2, gamma=1, coef0=0)
lifted = quadratic.feature_map(X)
flat = SVC(kernel="linear", C=np.inf).fit(lifted, y)
curved = SVC(kernel=quadratic, C=np.inf).fit(X, y)
assert np.allclose(flat.decision_function(lifted), curved.decision_function(X))

figure = plt.figure(figsize=(10, 4.6), layout="constrained")
left, right = figure.add_subplot(121), figure.add_subplot(122, projection="3d", computed_zorder=False)
plot.decision(curved, X, y, legend=False, ax=left)
left.set(title="The kernel (x·z)²", xlabel="x₁", ylabel="x₂", aspect="equal")

(w1, w12, w2), b = flat.coef_[0], flat.intercept_[0]
product = np.array([[-0.85, -0.85], [0.85, 0.85]])
share = np.array([[0.0, 1.0], [0.0, 1.0]])  # of the way from the x₂² axis to the x₁² axis
rest = -b - w12 * product
right.scatter(*lifted[y == 0][:, [0, 2, 1]].T, color="#0072b2", edgecolors="white", s=36, depthshade=False)
right.plot_surface(share * rest / w1, (1 - share) * rest / w2, product, color="grey", alpha=0.3, edgecolor="black")
right.scatter(*lifted[y == 1][:, [0, 2, 1]].T, color="#e69f00", edgecolors="white", marker="s", depthshade=False)
right.set(title="The same boundary, among the products", xlabel="x₁²", ylabel="x₂²", zlabel="√2·x₁x₂")
right.locator_params(nbins=3)
right.view_init(elev=16, azim=-51)
plt.show()
