"""The built-in losses.

Those for classes are functions of the margin m = y·f. Most of those for numbers are functions of the residual
r = y - f, and their parameters are in the units of y.
"""

import math
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax

from mercer.compute.arrays import Floats
from mercer.losses.base import DualTerms, Loss
from mercer.parameters import FRACTION, NON_NEGATIVE, POSITIVE
from mercer.registry import LOSSES


@LOSSES.register("hinge")
class Hinge(Loss):
    """L = (1 - m)₊, where m = y·f is the margin.

    It gives the support vector machine, which keeps only the rows on or inside the margin.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import losses
    >>> losses.Hinge().value(np.ones(3), np.array([-1.0, 0.5, 2.0]))
    array([2. , 0.5, 0. ])
    """

    convex, task = True, "classification"

    def dual_terms(self, y: Floats) -> DualTerms:
        return DualTerms(y, np.minimum(y, 0.0), np.maximum(y, 0.0))


@LOSSES.register("ramp")
class Ramp(Hinge):
    """L = min(cap, (1 - m)₊), where m = y·f is the margin.

    Rows that would cost more, such as mislabelled ones, have no say. It is not convex, and a fit starts from
    the hinge's.

    Parameters
    ----------
    cap : float, default=1.0
        With 1 it gives up on every misclassified row, and with 2 only on those beyond the other class's margin.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import losses
    >>> losses.Ramp().value(np.ones(3), np.array([-1.0, 0.5, 2.0]))
    array([1. , 0.5, 0. ])
    """

    convex = False
    parameter_rules = {"cap": POSITIVE}

    def __init__(self, cap: float = 1.0) -> None:
        self.cap = cap


@LOSSES.register("squared_hinge")
class SquaredHinge(Loss):
    """L = (1 - m)₊², where m = y·f is the margin.

    It is smoother than the hinge, keeps more rows, and is more moved by outliers.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import losses
    >>> losses.SquaredHinge().value(np.ones(3), np.array([-1.0, 0.5, 2.0]))
    array([4.  , 0.25, 0.  ])
    """

    convex, task = True, "classification"

    def dual_terms(self, y: Floats) -> DualTerms:
        return DualTerms(y, np.where(y < 0, -math.inf, 0.0), np.where(y > 0, math.inf, 0.0), above=0.5, below=0.5)


@LOSSES.register("logistic")
class Logistic(Loss):
    """L = log(1 + exp(-m)), where m = y·f is the margin.

    Then f is the log-odds, and a classifier has `predict_proba`. With several classes it uses `Softmax`.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import losses
    >>> losses.Logistic().value(np.ones(3), np.array([-1.0, 0.5, 2.0])).round(2)
    array([1.31, 0.47, 0.13])
    """

    convex, task = True, "classification"

    def value(self, y: Floats, f: Floats) -> Floats:
        return np.asarray(-log_expit(y * f))

    def derivative(self, y: Floats, f: Floats) -> Floats:
        return np.asarray(-y * expit(-y * f))

    def curvature(self, y: Floats, f: Floats) -> Floats:
        return np.asarray(expit(f) * expit(-f))


class Softmax(Loss):
    """L = -Σ_j y_j log p_j, with p = exp(f)/Σ exp(f).

    A row of y is 1 in its class's column, and otherwise 0. It is not passed to an estimator: `KernelClassifier` uses it
    for `loss="logistic"` with three or more classes.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import losses
    >>> losses.Softmax().value(np.array([[1.0, 0, 0]]), np.zeros((1, 3))).round(3)
    array([1.099])
    """

    convex, task, joint = True, "classification", True

    def value(self, y: Floats, f: Floats) -> Floats:
        return np.asarray(-(y * log_softmax(f, axis=1)).sum(axis=1))

    def derivative(self, y: Floats, f: Floats) -> Floats:
        others = softmax(f, axis=1) * (1 - y)  # p - 1 would lose a confident row's digits
        return np.asarray(others - y * others.sum(axis=1, keepdims=True))

    def curvature(self, y: Floats, f: Floats) -> Floats:
        return np.asarray(softmax(f, axis=1))


_HUBER_SHARE = 1.345 / 4.685  # the two losses' usual constants, which are equally efficient on normal noise


@LOSSES.register("squared")
class Squared(Loss):
    """L = r², where r = y - f is the residual.

    It estimates the mean; for a classifier, that of the labels ±1. A fit is one linear system, and has standard errors.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import losses
    >>> losses.Squared().value(np.array([-2.0, 0.5, 2.0]), np.zeros(3))
    array([4.  , 0.25, 4.  ])
    """

    convex, quadratic = True, True

    def value(self, y: Floats, f: Floats) -> Floats:
        return (y - f) ** 2

    def derivative(self, y: Floats, f: Floats) -> Floats:
        return 2 * (f - y)

    def curvature(self, y: Floats, f: Floats) -> Floats:
        return np.full(np.shape(f), 2.0)


@LOSSES.register("epsilon_insensitive")
class EpsilonInsensitive(Loss):
    """L = (|r| - ε)₊, where r = y - f is the residual.

    It gives support vector regression, which keeps only the rows on or outside the tube.

    Parameters
    ----------
    epsilon : float, default=0.1
        The tube's half-width, in the units of y. Raise it, to about the noise, for fewer support vectors.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import losses
    >>> losses.EpsilonInsensitive(1).value(np.array([-2.0, 0.5, 2.0]), np.zeros(3))
    array([1., 0., 1.])
    """

    convex, task = True, "regression"
    parameter_rules = {"epsilon": NON_NEGATIVE}

    def __init__(self, epsilon: float = 0.1) -> None:
        self.epsilon = epsilon

    def dual_terms(self, y: Floats) -> DualTerms:
        return DualTerms(y, -1.0, 1.0, tube=self.epsilon)


@LOSSES.register("squared_epsilon_insensitive")
class SquaredEpsilonInsensitive(EpsilonInsensitive):
    """L = (|r| - ε)₊², where r = y - f is the residual.

    Parameters
    ----------
    epsilon : float, default=0.1
        The tube's half-width, in the units of y. Raise it, to about the noise, for fewer support vectors.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import losses
    >>> losses.SquaredEpsilonInsensitive(0.5).value(np.array([-2.0, 0.5, 2.0]), np.zeros(3))
    array([2.25, 0.  , 2.25])
    """

    def dual_terms(self, y: Floats) -> DualTerms:
        return DualTerms(y, -math.inf, math.inf, tube=self.epsilon, above=0.5, below=0.5)


@LOSSES.register("pinball")
class Pinball(Loss):
    """L = max(τr, (τ - 1)r), where r = y - f is the residual.

    It estimates the τ quantile.

    Parameters
    ----------
    tau : float, default=0.5
        The share of the rows that should lie below f, between 0 and 1. Use 0.05 and 0.95 for the ends of an interval.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import losses
    >>> losses.Pinball(0.9).value(np.array([-2.0, 0.5, 2.0]), np.zeros(3)).round(2)
    array([0.2 , 0.45, 1.8 ])
    """

    convex, task = True, "regression"
    parameter_rules = {"tau": FRACTION}

    def __init__(self, tau: float = 0.5) -> None:
        self.tau = tau

    def dual_terms(self, y: Floats) -> DualTerms:
        return DualTerms(y, self.tau - 1, self.tau)


@LOSSES.register("expectile")
class Expectile(Loss):
    """L = τr² where the residual r = y - f is above 0, and (1 - τ)r² elsewhere.

    It estimates the τ expectile, which is to the mean as a quantile is to the median.

    Parameters
    ----------
    tau : float, default=0.5
        It is between 0 and 1. Raise it when predicting too little costs more than predicting too much.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import losses
    >>> losses.Expectile(0.75).value(np.array([-2.0, 0.5, 2.0]), np.zeros(3))
    array([1.    , 0.1875, 3.    ])
    """

    convex, task = True, "regression"
    parameter_rules = {"tau": FRACTION}

    def __init__(self, tau: float = 0.5) -> None:
        self.tau = tau

    def value(self, y: Floats, f: Floats) -> Floats:
        return 0.5 * self.curvature(y, f) * (y - f) ** 2

    def derivative(self, y: Floats, f: Floats) -> Floats:
        return self.curvature(y, f) * (f - y)

    def curvature(self, y: Floats, f: Floats) -> Floats:
        return 2 * np.where(y > f, self.tau, 1 - self.tau)


@LOSSES.register("huber")
class Huber(Loss):
    """L = r²/2 within δ, and δ(|r| - δ/2) beyond it, where r = y - f is the residual.

    An outlier pulls no harder than a row at δ.

    Parameters
    ----------
    delta : float, default=1.0
        It is in the units of y. The usual choice is 1.345 times the noise's standard deviation.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import losses
    >>> losses.Huber().value(np.array([-2.0, 0.5, 2.0]), np.zeros(3))
    array([1.5  , 0.125, 1.5  ])
    """

    convex, task = True, "regression"
    parameter_rules = {"delta": POSITIVE}

    def __init__(self, delta: float = 1.0) -> None:
        self.delta = delta

    def dual_terms(self, y: Floats) -> DualTerms:
        return DualTerms(y, -self.delta, self.delta, above=1.0, below=1.0)


@LOSSES.register("tukey")
class Tukey(Loss):
    """L = (c²/6)[1 - (1 - (r/c)²)₊³], where r = y - f is the residual.

    It is the biweight, under which rows beyond c do not pull at all. It is not convex, and a fit starts from Huber's.

    Parameters
    ----------
    c : float, default=4.685
        It is in the units of y. The usual choice is 4.685 times the noise's standard deviation.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import losses
    >>> losses.Tukey(1).value(np.array([-2.0, 0.5, 2.0]), np.zeros(3)).round(3)
    array([0.167, 0.096, 0.167])
    """

    task = "regression"
    parameter_rules = {"c": POSITIVE}

    def __init__(self, c: float = 4.685) -> None:
        self.c = c

    def value(self, y: Floats, f: Floats) -> Floats:
        s = self._share(y, f)
        return self.c**2 / 6 * s * (3 - 3 * s + s**2)

    def derivative(self, y: Floats, f: Floats) -> Floats:
        return (f - y) * (1 - self._share(y, f)) ** 2

    def curvature(self, y: Floats, f: Floats) -> Floats:
        s = self._share(y, f)
        return (1 - s) * (1 - 5 * s)

    def surrogate(self) -> Loss:
        return Huber(_HUBER_SHARE * self.c)

    def _share(self, y: Floats, f: Floats) -> Floats:
        return np.minimum(abs(y - f) / self.c, 1.0) ** 2


class LogLink(Loss):
    """A loss under which f is the logarithm of the mean, so that a regressor predicts exp(f)."""

    convex, task = True, "regression"

    def prediction(self, f: Floats) -> Floats:
        return np.exp(f)


@LOSSES.register("poisson")
class Poisson(LogLink):
    """L = exp(f) - y·f, for counts and rates.

    Then f is the logarithm of the mean, and a regressor predicts exp(f). The targets must be 0 or more.

    Examples
    --------
    >>> from mercer import KernelRegressor, losses
    >>> KernelRegressor(losses.Poisson()).fit([[0], [0], [0]], [0, 1, 5]).predict([[0]]).round(2)
    array([2.])
    """

    def value(self, y: Floats, f: Floats) -> Floats:
        return np.exp(f) - y * f

    def derivative(self, y: Floats, f: Floats) -> Floats:
        return np.exp(f) - y

    def curvature(self, y: Floats, f: Floats) -> Floats:
        return np.exp(f)

    def check_targets(self, y: Floats) -> None:
        if y.min() < 0:
            raise ValueError(
                f"The Poisson loss needs targets that are 0 or more, and y has {y.min():g}. Use another loss."
            )


@LOSSES.register("gamma")
class Gamma(LogLink):
    """L = r - log r - 1, where r = y·exp(-f), for amounts and durations whose spread grows with their mean.

    Then f is the logarithm of the mean, and a regressor predicts exp(f). The targets must be above 0.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import losses
    >>> losses.Gamma().value(np.array([0.5, 1.0, 2.0]), np.zeros(3)).round(3)
    array([0.193, 0.   , 0.307])
    """

    def value(self, y: Floats, f: Floats) -> Floats:
        excess = np.log(y) - f
        return np.asarray(np.expm1(excess) - excess)

    def derivative(self, y: Floats, f: Floats) -> Floats:
        return np.asarray(-np.expm1(np.log(y) - f))

    def curvature(self, y: Floats, f: Floats) -> Floats:
        return np.asarray(np.exp(np.log(y) - f))

    def check_targets(self, y: Floats) -> None:
        if y.min() <= 0:
            raise ValueError(
                f"The Gamma loss needs targets above 0, and y has {y.min():g}. With zeros, use the Poisson loss."
            )


def has_log_link(loss: Any) -> bool:
    """Whether a loss, or its name, is one whose targets cannot be negative."""
    return issubclass(LOSSES.names.get(loss, str) if isinstance(loss, str) else type(loss), LogLink)
