"""A Gaussian process before and after its data: draws, the mean, and the 95% interval for a new observation."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.gaussian_process.kernels import RBF, WhiteKernel

from mercer import GaussianProcessRegressor

random = np.random.default_rng(0)
x = np.r_[random.uniform(0, 4, 25), random.uniform(7, 10, 15)][:, None]
y = np.sin(x[:, 0]) * x[:, 0] / 4 + random.normal(0, 0.15, 40)
grid = np.linspace(0, 12, 200)[:, None]

_, axes = plt.subplots(1, 2, figsize=(10, 3.7), layout="constrained", sharey=True)
prior, model = GaussianProcessRegressor(RBF()), GaussianProcessRegressor(1.0 * RBF() + WhiteKernel()).fit(x, y)
for ax, process, title in zip(axes, (prior, model), ("The prior", str(model.kernel_)), strict=True):
    ax.fill_between(grid[:, 0], *process.predict_interval(grid, 0.95), color="#0072b2", alpha=0.18, linewidth=0)
    ax.plot(grid, process.predict(grid), color="#0072b2")
    ax.set_title(title, loc="left", fontsize=10)
    ax.set_xlabel("x")
axes[0].plot(grid, prior.sample_y(grid, 3), color="#6b7480", linewidth=0.8)
axes[1].plot(x, y, ".", color="#1c2430")
assert 0.1 < np.sqrt(model.noise_) < 0.2
plt.show()
