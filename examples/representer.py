"""The fit is a sum of one bump for each point. Any other function with its values there has a larger norm."""

import matplotlib.pyplot as plt
import numpy as np

from mercer import KernelRegressor, kernels, plot

x = np.array([[0.5], [1.6], [2.4], [5.6], [6.6], [7.6]])
y = np.array([0.4, 1.0, 0.7, -0.9, -0.4, 0.5])
k = kernels.Gaussian(sigma=0.8)
f = KernelRegressor(kernel=k, lam=1e-3, null_space=None).fit(x, y).function_

# A bump in the gap, less its projection on the data's bumps, is 0 at every data point.
_, g = k.section(4.0).split(x)
assert np.allclose(g(x), 0) and np.isclose(f.inner(g), 0)

grid = np.linspace(-1, 9, 400)[:, None]
_, (left, right) = plt.subplots(1, 2, figsize=(11, 3.7), layout="constrained", sharex=True, sharey=True)
left.set_xlim(-1, 9)
plot.expansion(f, legend=False, ax=left)
for sign, colour, dashes in ((1, "#e69f00", "--"), (-1, "#0072b2", ":")):
    other = f + sign * g
    right.plot(
        grid, other(grid), dashes, color=colour, label=f"f {'+' if sign > 0 else '−'} g: norm {other.norm():.2f}"
    )
right.plot(grid, f(grid), color="#1c2430", label=f"f: norm {f.norm():.2f}")
for ax, title in ((left, "f = Σ cᵢ K(xᵢ, ·)"), (right, "The same loss, at a higher penalty")):
    ax.scatter(x, y, color="#1c2430", zorder=3)
    ax.set(title=title, xlabel="x")
right.legend(frameon=False, loc="lower left")
plt.show()
