"""The fit is a sum of one bump for each point. Any other function with its values there has a larger norm."""

import matplotlib.pyplot as plt
import numpy as np

from mercer import KernelRegressor, kernels

x = np.array([[0.5], [1.6], [2.4], [5.6], [6.6], [7.6]])
y = np.array([0.4, 1.0, 0.7, -0.9, -0.4, 0.5])
k = kernels.Gaussian(sigma=0.8)
f = KernelRegressor(kernel=k, lam=1e-3, null_space=None).fit(x, y).function_

# A bump in the gap, less its projection on the data's bumps, is 0 at every data point.
bump = k.section([4.0])
g = bump - kernels.Expansion(k, x, np.linalg.solve(k(x), bump(x)))
assert np.allclose(g(x), 0) and np.isclose(f.inner(g), 0)

grid = np.linspace(-1, 9, 400)[:, None]
_, (left, right) = plt.subplots(1, 2, figsize=(11, 3.7), layout="constrained", sharey=True)
for part in (k(grid, f.centers) * f.coef).T:
    left.fill_between(grid[:, 0], part, color="#0072b2" if part.sum() < 0 else "#e69f00", alpha=0.3, linewidth=0)
for sign, colour, dashes in ((1, "#e69f00", "--"), (-1, "#0072b2", ":")):
    other = f + sign * g
    right.plot(
        grid, other(grid), dashes, color=colour, label=f"f {'+' if sign > 0 else '−'} g: norm {other.norm():.2f}"
    )
for ax, title in ((left, "f = Σ cᵢ K(xᵢ, ·)"), (right, "The same loss, at a higher penalty")):
    ax.plot(grid, f(grid), color="#1c2430", label=f"f: norm {f.norm():.2f}")
    ax.scatter(x, y, color="#1c2430", zorder=3)
    ax.set(title=title, xlabel="x")
right.legend(frameon=False, loc="lower left")
plt.show()
