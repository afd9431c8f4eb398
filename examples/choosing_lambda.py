"""Too little regularization fits the noise, and too much misses the signal. Leave-one-out finds the middle."""

import matplotlib.pyplot as plt
import numpy as np

from mercer import KernelRegressor, KernelSearchCV, kernels, plot

random = np.random.default_rng(1)
x, grid = random.uniform(0, 1, (70, 1)), np.linspace(0, 1, 300)
y = np.sin(9 * x[:, 0] ** 1.5) + random.normal(0, 0.3, len(x))

spline = KernelRegressor(kernel=kernels.CubicSpline())
search = KernelSearchCV(spline, {"lam": np.logspace(-10, -2, 25)}, criterion="loo")
assert 1e-8 < search.fit(x, y).best_params_["lam"] < 1e-4

layout = [["small", "best", "large"], ["search"] * 3]
_, axes = plt.subplot_mosaic(layout, figsize=(11, 6), layout="constrained")
for name, lam in zip(layout[0], (1e-10, search.best_params_["lam"], 1e-2), strict=True):
    plot.decision(spline.set_params(lam=lam).fit(x, y), x, y, legend=False, ax=axes[name])
    axes[name].plot(grid, np.sin(9 * grid**1.5), "--", color="#e69f00", label="the truth")
    axes[name].set(title=f"λ = {lam:.0e}: {spline.df_:.1f} degrees of freedom", ylim=(-2, 2))
axes["large"].legend(frameon=False, ncols=3, loc="lower left", fontsize=9, columnspacing=1)
plot.search(search, ax=axes["search"]).set(xlabel="λ", ylabel="leave-one-out squared error")
plt.show()
