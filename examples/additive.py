"""An additive model of a simulated trial: each term with its band, and an interaction as a map."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from mercer import AdditiveRegressor, plot
from mercer.terms import Periodic

random, n = np.random.default_rng(0), 800
trial = pd.DataFrame({"age": random.uniform(20, 80, n), "dose": random.gamma(4, 0.5, n)})
trial["hour"], trial["site"] = random.uniform(0, 24, n), random.choice(["east", "north", "south", "west"], n)
effect = np.sin(trial["age"] / 8) + np.log(trial["dose"]) * trial["age"] / 25 + 0.6 * np.cos(trial["hour"] * np.pi / 12)
effect += (trial["site"] == "north") * (0.5 + np.sin(trial["age"] / 15))
response = effect + random.normal(0, 0.8, n)

model = AdditiveRegressor(["age", "dose", Periodic("hour", 24), "site", ("age", "dose"), ("age", "site")])
model.fit(trial, response)
assert abs(model.sigma_ - 0.8) < 0.05
plot.components(model, trial)
plt.show()
