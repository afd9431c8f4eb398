"""Two samples with one mean and one variance. The witness shows where they differ, and the test is sure of it."""

import matplotlib.pyplot as plt
import numpy as np

from mercer import two_sample_test

random = np.random.default_rng(0)
normal, laplace = random.normal(size=2000), random.laplace(scale=0.5**0.5, size=2000)
result = two_sample_test(normal, laplace)
assert result.pvalue < 0.01

_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.7), layout="constrained")
grid = np.linspace(-4, 4, 201)
left.hist([normal, laplace], grid[::5], density=True, histtype="step", color=["#0072b2", "#e69f00"], label=["X", "Z"])
left.plot(grid, 5 * result.witness(grid[:, None]), color="#1c2430", label="the witness, times 5")
left.axhline(0, color="#6b7480", linewidth=0.6)
left.legend(frameon=False)
right.hist(result.null_distribution, 30, color="#6b7480", label="permutations")
right.axvline(result.statistic, color="#d55e00", label=f"the samples: p = {result.pvalue:g}")
right.set_xlabel("squared maximum mean discrepancy")
right.legend(frameon=False, loc="upper center")
plt.show()
