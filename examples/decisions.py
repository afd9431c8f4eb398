"""What `plot.decision` draws for different models and data."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_iris, make_moons

from mercer import SVC, SVR, OneClassSVM, plot

X, y = make_moons(120, noise=0.25, random_state=0)
iris = load_iris(as_frame=True)
species = iris.target_names[iris.target]
height = X[:, 0] * X[:, 1]

_, axes = plt.subplots(2, 2, figsize=(11, 9), layout="constrained")
plot.decision(SVC(C=5, gamma=1.5).fit(X, y), X, y, ax=axes[0, 0])
plot.decision(SVC(C=5).fit(iris.data, species), iris.data, species, features=[2, 3], ax=axes[0, 1])
plot.decision(OneClassSVM(nu=0.1, gamma=1).fit(X), X, ax=axes[1, 0])
plot.decision(SVR().fit(X, height), X, height, ax=axes[1, 1])
plt.show()
