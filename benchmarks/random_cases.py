"""Random, often hostile problems. Each is fixed by its seed."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from mercer import kernels, losses

SVMS = ("SVC", "SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM")
SVM_KERNELS = ("rbf",) * 5 + ("linear", "linear", "poly", "poly", "sigmoid")
_GENERAL = ("KernelClassifier", "KernelRegressor")
ESTIMATORS = SVMS[1:] + ("KernelClassifier",) * 6 + ("KernelRegressor",) * 9 + ("KernelRidge",) * 4

_SPARSE = ("linear",) * 5 + ("rbf",) * 3 + ("poly", "poly", "sigmoid", "laplacian", "cosine", "tanimoto", "chi2")
_SPLINES = ("cubic", "thin plate", "thin plate")
_COMBINED = ("scaled", "sum", "product", "power", "normalized")
FAMILIES = _SPARSE + _SPLINES + _COMBINED + ("matern", "features", "function", "precomputed", "strings")

# Rows, and how often. Solvers change at 400 variables, at 700 rows of a smooth loss, and at a working set of 1,536.
SVM_SIZES = {(2, 30): 0.15, (30, 400): 0.4, (400, 1100): 0.33, (1100, 4000): 0.12}
SIZES = {(3, 30): 0.2, (30, 150): 0.64, (150, 700): 0.12, (700, 1200): 0.04}
LARGE_SIZES = {(401, 1100): 0.8, (1100, 2500): 0.2}
LINEAR_SIZES = {(3, 30): 0.15, (30, 400): 0.35, (400, 2500): 0.5}


class LogCosh(losses.Loss):
    """A smooth loss of a user's own, which leaves its curvature to Mercer."""

    convex = True

    def value(self, y, f):
        return np.logaddexp(f - y, y - f) - np.log(2)

    def derivative(self, y, f):
        return np.tanh(f - y)


class Absolute(losses.Loss):
    """A kinked loss of a user's own."""

    convex = True

    def dual_terms(self, y):
        return losses.DualTerms(y, -1.0, 1.0)


def raw_first_column(X):
    """A null space of a user's own, with no constant and no scaling."""
    return X[:, :1]


def raw_line(X):
    return np.c_[np.ones(len(X)), X[:, 0]]


class Case(NamedTuple):
    kind: str
    settings: dict
    X: Any
    y: Any
    weights: Any
    traits: list

    def __str__(self):
        settings = ", ".join(f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in self.settings.items())
        return f"{self.kind}({settings}) on {'×'.join(map(str, self.X.shape))} {' '.join(self.traits)}"


def draw_svm(seed, most_rows=math.inf):
    """A support vector machine with one of LIBSVM's kernels, at a size that reaches any of the solvers."""
    rng, traits = np.random.default_rng(seed), []
    sometimes = partial(_sometimes, rng, traits)
    kind = SVMS[seed % len(SVMS)]
    X = _points(rng, min(_size(rng, SVM_SIZES), most_rows), sometimes)
    y = _targets(rng, X, kind, sometimes)
    X, spread = _distorted(rng, X, sometimes)
    weights = _weights(rng, len(X), sometimes)
    settings = _svm_settings(rng, kind, spread, y, weights)
    is_sparse = sometimes("sparse", 0.2)
    if y is not None and sometimes("sorted", 0.25):  # running sums then grow large
        order = np.argsort(y, kind="stable")
        X, y, weights = X[order], y[order], None if weights is None else weights[order]
    return Case(kind, settings, sparse.csr_array(X) if is_sparse else X, y, weights, traits)


def draw_any(seed, most_rows=math.inf):
    """Any estimator, with any kernel, loss and null space."""
    rng, traits = np.random.default_rng([seed, 1]), []
    sometimes = partial(_sometimes, rng, traits)
    kind = _pick(rng, ESTIMATORS)
    X = _points(rng, min(_size(rng, SIZES), most_rows), sometimes)[:, : _pick(rng, (1, 2, 3, 3, 5, 30))]
    y = _targets(rng, X, kind, sometimes)
    X, spread = _distorted(rng, X, sometimes)
    weights = _weights(rng, len(X), sometimes)
    family = _pick(rng, [name for name in FAMILIES if kind in _GENERAL or name not in _SPLINES])
    X, kernel = _kernel(rng, family, X, spread, is_pointwise=kind == "KernelRidge")
    if kind in SVMS:
        settings = _svm_settings(rng, kind, spread, y, weights)
        settings = {name: value for name, value in settings.items() if name not in ("gamma", "coef0", "degree")}
        if family == "sigmoid" and settings.get("C") == math.inf:
            settings["C"] = 1.0
    else:
        y, settings = _general_settings(rng, kind, family, X, y, sometimes)
    is_sparse = family in _SPARSE and not callable(settings.get("null_space")) and sometimes("sparse", 0.15)
    return Case(kind, settings | kernel, sparse.csr_array(X) if is_sparse else X, y, weights, traits)


def draw_large(seed, most_rows=math.inf):
    """A problem for the methods that only a large one reaches: a linear kernel, or a spline of one variable."""
    rng, traits = np.random.default_rng([seed, 2]), []
    sometimes = partial(_sometimes, rng, traits)
    kind = _pick(rng, ("SVC", "SVC", "SVR", "NuSVC", "LinearSVC", "LinearSVC", "LinearSVR", *_GENERAL, *_GENERAL))
    n = min(_size(rng, LINEAR_SIZES if kind.startswith("Linear") else LARGE_SIZES), most_rows)
    X, is_spline = _points(rng, n, sometimes), kind in _GENERAL and sometimes("spline", 0.6)
    y = _targets(rng, X := X[:, :1] if is_spline else X, kind, sometimes)
    X, spread = _distorted(rng, X, sometimes)
    if is_spline and sometimes("close", 0.3):
        X[1::2] = X[:-1:2] * (1 + _log_uniform(rng, 1e-15, 1e-5))
    if not is_spline and sometimes("wide", 0.35):
        words = (rng.zipf(1.3, (n, _pick(rng, (2, 20)))) % _pick(rng, (300, 3000))).T
        X = np.c_[X, sum(np.eye(words.max() + 1, dtype=np.float32)[column] for column in words)]
    weights = _weights(rng, n, sometimes)
    if kind in _GENERAL:
        y, settings = _general_settings(rng, kind, "cubic" if is_spline else "precomputed", X, y, sometimes)
        settings = {name: value for name, value in settings.items() if "centers" not in name}
        if kind == "KernelClassifier" and settings["multi_class"] == "joint":
            settings["multi_class"] = "ovr"
        settings["kernel"] = kernels.CubicSpline() if is_spline else "linear"
    elif kind in SVMS:
        settings = _svm_settings(rng, kind, spread, y, weights)
        settings = {name: settings[name] for name in settings.keys() & {"tol", "C", "nu", "epsilon"}}
        settings["kernel"] = "linear"
    else:
        loss = _pick(rng, ("", "squared_")) + ("hinge" if kind == "LinearSVC" else "epsilon_insensitive")
        settings = {"loss": loss, "C": _log_uniform(rng, 1e-3, 1e4), "fit_intercept": bool(rng.random() < 0.8)}
        settings |= {"epsilon": float(_pick(rng, (0, 0.1, 1)) * y.std())} if kind == "LinearSVR" else {}
    is_sparse = not is_spline and sometimes("sparse", 0.3)
    return Case(kind, settings, sparse.csr_array(X) if is_sparse else X, y, weights, traits)


def _sometimes(rng, traits, trait, chance):
    if happens := rng.random() < chance:
        traits.append(trait)
    return happens


def _pick(rng, choices):
    return choices[rng.integers(len(choices))]


def _size(rng, sizes):
    return int(rng.integers(*list(sizes)[rng.choice(len(sizes), p=list(sizes.values()))]))


def _weights(rng, n, sometimes):
    if not sometimes("weights", 0.3):
        return None
    weights = rng.integers(0, 4, n).astype(float) if rng.random() < 0.5 else _log_uniform(rng, 1e-2, 1e2, n)
    weights[:3] = np.maximum(weights[:3], 1.0)  # these rows hold one of each class
    return weights


def _log_uniform(rng, low, high, size=None):
    return 10 ** rng.uniform(math.log10(low), math.log10(high), size)


def _points(rng, n, sometimes):
    X = rng.normal(size=(n, rng.choice([1, 2, 3, 5, 10, 30, 100], p=[0.1, 0.2, 0.2, 0.2, 0.15, 0.1, 0.05])))
    if sometimes("clusters", 0.2):
        X += rng.normal(size=(4, X.shape[1]))[rng.integers(0, 4, n)] * _log_uniform(rng, 1, 100)
    if sometimes("lattice", 0.15):
        X = X.round()
    if sometimes("zeros", 0.2):
        X *= rng.random(X.shape) < 0.3
    if sometimes("duplicates", 0.25):
        X = X[rng.integers(0, max(2, n // rng.choice([2, 10])), n)]
    return X


def _targets(rng, X, kind, sometimes):
    if kind == "OneClassSVM":
        return None
    score = X @ rng.normal(size=X.shape[1])
    score = score / (score.std() or 1.0) + rng.choice([0, 1]) * np.sin(2 * X[:, 0])
    score += rng.choice([0, 0.05, 0.5, 5]) * rng.normal(size=len(X))
    if kind.endswith(("SVR", "Regressor", "Ridge")):
        if sometimes("scaled-targets", 0.25):
            score = (score + rng.choice([0, 100])) * _log_uniform(rng, 1e-4, 1e4)
        return score
    shares = [1 / 3, 2 / 3] if len(X) > 2 and sometimes("3-classes", 0.4 if kind in _GENERAL else 0.15) else [0.5]
    if len(shares) == 1 and sometimes("imbalance", 0.25):
        shares = [_log_uniform(rng, 0.005, 0.2)]
    y = np.digitize(score, np.quantile(score, shares))
    for label in range(len(shares) + 1):  # a row of each class goes first, with its point if there is one
        row = label + np.argmax(y[label:] == label)
        X[[label, row]], y[row], y[label] = X[[row, label]], y[label], label
    return y


def _distorted(rng, X, sometimes):
    """X as raw data comes, and the mean squared distance that a user would fit gamma to."""
    if sometimes("scale", 0.25):
        X = X * _log_uniform(rng, 1e-4, 1e4)
    if sometimes("raw-columns", 0.15):
        X = X * _log_uniform(rng, 1e-2, 1e4, X.shape[1])
    spread = float(X.var(axis=0).sum()) or 1.0
    if sometimes("offset", 0.15):
        X = X + _log_uniform(rng, 1, 1e6) * math.sqrt(spread) * (np.arange(X.shape[1]) == 0)
    if sometimes("sentinels", 0.1):
        X = np.where(rng.random(X.shape) < 0.02, -9999.0, X)
    return X, spread


def _svm_settings(rng, kind, spread, y, weights):
    kernel = str(rng.choice(SVM_KERNELS))
    settings = {"kernel": kernel, "tol": float(rng.choice([1e-3, 1e-3, 1e-3, 1e-2, 1e-6]))}
    if kernel != "linear":
        settings["gamma"] = _log_uniform(rng, 1e-3, 1e2 if kernel == "rbf" else 3) / spread
    if kernel in ("poly", "sigmoid"):
        settings["coef0"] = float(rng.choice([0.0, 1.0]))
    if kernel == "poly":
        settings["degree"] = int(rng.integers(2, 5))
    if kind in ("SVC", "SVR", "NuSVR"):
        is_hard = kind != "NuSVR" and kernel != "sigmoid" and rng.random() < 0.1
        settings["C"] = math.inf if is_hard else _log_uniform(rng, 1e-3, 1e6)
    if kind == "SVR":
        settings["epsilon"] = float(rng.choice([0, 0.01, 0.1, 1]) * y.std())
    if kind.startswith(("Nu", "One")):
        largest = 1.0
        if kind == "NuSVC":
            totals = np.bincount(y, weights)
            largest = 2 * totals.min() / (totals.min() + totals.max())
        settings["nu"] = float(
            largest * rng.choice([rng.uniform(0.05, 1), _log_uniform(rng, 1e-4, 1), 1], p=[0.7, 0.27, 0.03])
        )
    if rng.random() < 0.1:
        settings["shrinking"] = False
    if rng.random() < 0.1:
        settings["cache_size"] = 1
    return settings


def _kernel(rng, family, X, spread, is_pointwise):
    """The points, in the form that this family takes, and the settings that choose its kernel."""
    gamma, width = _log_uniform(rng, 1e-2, 1e1) / spread, X.shape[1]
    gaussian, last = kernels.Gaussian(gamma), [width - 1]
    if family in ("linear", "cosine", "tanimoto"):
        return X, {"kernel": family}
    if family in ("rbf", "laplacian"):
        return X, {"kernel": family, "gamma": gamma if family == "rbf" else math.sqrt(gamma)}
    if family in ("poly", "sigmoid"):
        return X, {"kernel": family, "gamma": gamma, "coef0": _pick(rng, (0.0, 1.0)), "degree": _pick(rng, (2, 3))}
    if family == "chi2":
        return abs(X), {"kernel": kernels.ChiSquared(math.sqrt(gamma))}
    if family == "precomputed":
        return _gaussian(gamma, X, X), {"kernel": family}
    if family == "strings":
        letters = np.argsort(np.argsort(np.c_[X, X**2, X.sum(axis=1)], axis=0), axis=0) * 4 // len(X)
        return np.array(["".join("acgt"[k] for k in row) for row in letters], object), {"kernel": kernels.Spectrum(2)}
    if family == "function":
        X = X[:, :5]
        is_slow = is_pointwise or rng.random() < 0.5
        box = kernels.BlackBox(lambda x, z: math.exp(-gamma * math.dist(x, z) ** 2))
        return X, {"kernel": (box if len(X) < 150 else gaussian) if is_slow else partial(_gaussian, gamma)}
    length = _pick(rng, (1.0, _log_uniform(rng, 0.5, 2, width))) / math.sqrt(gamma)
    objects = {
        "matern": kernels.Matern(length, _pick(rng, (0.5, 1.5, 2.5, 3.5, math.inf))),
        "cubic": sum(kernels.CubicSpline().on([column]) for column in range(min(width, 3))),
        "thin plate": kernels.ThinPlate(_pick(rng, (2, 2, 3)) if width <= 3 else 2),
        "scaled": _log_uniform(rng, 1e-3, 1e3) * _pick(rng, (kernels.Linear(), gaussian)),
        "sum": gaussian + kernels.Linear().on(_pick(rng, (last, [0]))),
        "product": gaussian * kernels.Laplacian(math.sqrt(gamma)).on(last),
        "power": (gaussian + gamma * kernels.Linear()) ** 2,
        "normalized": kernels.Polynomial(2, gamma).normalized(),
        "features": kernels.FeatureMap(lambda X: np.c_[X, np.tanh(math.sqrt(gamma) * X)]),
    }
    return X, {"kernel": objects[family]}


def _gaussian(gamma, X, Z):
    return np.exp(-gamma * cdist(X, Z, "sqeuclidean"))


def _general_settings(rng, kind, family, X, y, sometimes):
    """The targets, in the form that the loss takes, and all the settings but the kernel's."""
    settings = {"tol": _pick(rng, (1e-3, 1e-3, 1e-3, 1e-2, 1e-6))}
    if kind == "KernelRidge":
        if sometimes("outputs", 0.25):
            y = np.c_[y, 100 * y**2]
        alpha = _log_uniform(rng, 1e-9, 1e3, _pick(rng, (None, y.shape[1:] or None)))
        settings |= {"alpha": 0.0 if rng.random() < 0.1 else alpha, "fit_intercept": rng.random() < 0.4}
    else:
        settings |= {"lam": _pick(rng, (None, *_log_uniform(rng, 1e-10, 1e1, 3).tolist()))}
        settings |= {"null_space": _null_space(rng, family, X)}
        if kind == "KernelClassifier":
            loss = _pick(rng, ("hinge", "hinge", "squared_hinge", "logistic", "logistic", "squared", "ramp"))
            is_joint = loss in ("hinge", "logistic", "squared") and rng.random() < 0.5
            settings |= {"loss": loss, "multi_class": "joint" if is_joint else "ovo"}
            settings |= {"class_weight": _pick(rng, (None, None, None, "balanced"))}
        else:
            y, settings["loss"] = _regression_loss(rng, y)
    is_convex = settings.get("loss") != "ramp" and not isinstance(settings.get("loss"), losses.Tukey)
    is_penalised = np.ndim(settings.get("alpha")) == 0 and settings.get("alpha") != 0
    if is_convex and is_penalised and family not in ("sigmoid", "precomputed") and rng.random() < 0.25:
        settings |= {"n_centers": int(rng.integers(1, 40)), "centers": "uniform"}
        if family not in _SPLINES and rng.random() < 0.3:
            settings["centers"] = "pivoted"
    return y, settings


def _null_space(rng, family, X):
    if family in ("precomputed", "strings"):
        return _pick(rng, ("auto", None))
    quadratic = 2 if X.shape[1] <= 5 else "auto"
    if family in _SPLINES:
        return _pick(rng, ("auto", "auto", quadratic))
    return _pick(rng, ("auto", "auto", "auto", "constant", None, "linear", quadratic, raw_first_column, raw_line))


def _regression_loss(rng, y):
    size, tau = (float(y.std()) or 1.0) * _log_uniform(rng, 1e-2, 3), float(rng.uniform(0.02, 0.98))
    named = (losses.EpsilonInsensitive(size / 3), losses.Pinball(tau), losses.Expectile(tau), losses.Huber(size))
    loss = _pick(rng, ("squared", "squared", "poisson", losses.Tukey(5 * size), LogCosh(), Absolute(), *named))
    if loss == "poisson":
        rates = _log_uniform(rng, 0.3, 1e4) * np.exp(np.clip((y - y.mean()) / (y.std() or 1.0), -3, 3))
        y = rng.poisson(rates).astype(float)
    return y, loss
