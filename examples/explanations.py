"""Why a model of diabetes answers as it does: for one patient, for all, by shuffling, and by its training rows."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes

from mercer import SVR, explain, io, plot

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
model, new = io.PreparedModel(SVR(gamma=0.03)).fit(X[:300], y[:300]), X[300:]
parts = explain.shapley(model, new, background=X[:100])
assert parts.is_exact and np.allclose(parts.predictions, model.predict(new))

_, ((one, every), (shuffled, rows)) = plt.subplots(2, 2, figsize=(11, 7), layout="constrained")
plot.shapley(parts, row=0, n_columns=6, ax=one).set_title("One row's Shapley values")
plot.shapley(parts, n_columns=7, ax=every).set_title("Those of all the rows")
plot.importance(explain.importance(model, new, y[300:]), n_columns=7, ax=shuffled).set_title("Importance")
plot.influential_rows(explain.influential_rows(model, new[:1], 7), ax=rows).set_title("The training rows behind one")
plt.show()
