"""The distributions of a response, each with the loss that is its negative log likelihood; and the response itself."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from mercer import losses
from mercer.compute.arrays import Floats

# The precision of a linear coefficient's prior, where the likelihood may have no maximum: a standard deviation of 30 in
# f, for each unit of its spread. It keeps separated classes finite, and moves other fits by about one part in 200 n.
_WEAK_PRIOR = 1e-3
_WIDEST_OFFSET = 100.0  # between two rows, under a log link

Quantiles = Callable[[float], Floats]  # from a share to the value, at each row, that has that share below it


class Family:
    """A response whose negative log likelihood is `factor` times `loss`, over the dispersion.

    Attributes
    ----------
    has_scale : whether the dispersion is estimated. Otherwise it is 1.
    is_linear : whether the working weights are the same at every f.
    prior : the precision of the unpenalised coefficients' prior.
    """

    title: str
    loss: losses.Loss
    factor, has_scale, is_linear, prior = 1.0, False, False, 0.0

    def constant(self, y: Floats, weights: Floats) -> float:
        """The best constant f."""
        return math.log(np.average(y, weights=weights))

    def without(self, offsets: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """The targets and weights under which f has the likelihood that f + offsets has under these."""
        return y, weights

    def information(self, y: Floats, f: Floats) -> Floats:
        """The expected curvature of the negative log likelihood."""
        return self.factor * self.loss.curvature(y, f)

    def deviance(self, y: Floats, f: Floats) -> Floats:
        """Twice the log likelihood that each row loses to a perfect fit."""
        return 2 * self.factor * self.loss.value(y, f)

    def quantiles(self, f: Floats, errors: Floats, scale: float, weights: Floats, spare: float) -> Quantiles:
        """Those of new observations, given f and its errors, the dispersion and its degrees of freedom, and weights."""
        raise NotImplementedError


class Gaussian(Family):
    title, loss = "Gaussian", losses.Squared()
    factor, has_scale, is_linear = 0.5, True, True

    def constant(self, y: Floats, weights: Floats) -> float:
        return float(y[0] + np.average(y - y[0], weights=weights))

    def without(self, offsets: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
        return y - offsets, weights

    def quantiles(self, f: Floats, errors: Floats, scale: float, weights: Floats, spare: float) -> Quantiles:
        return lambda share: f + np.sqrt(scale / weights + errors**2) * special.stdtrit(spare, share)


class Binomial(Family):
    title, loss, prior = "binomial, with f the log-odds", losses.Logistic(), _WEAK_PRIOR

    def constant(self, y: Floats, weights: Floats) -> float:
        return math.log(weights[y > 0].sum() / weights[y < 0].sum())


class Poisson(Family):
    title, loss, prior = "Poisson, with f the log of the mean", losses.Poisson(), _WEAK_PRIOR

    def constant(self, y: Floats, weights: Floats) -> float:
        if not y.any():
            raise ValueError("Every count is 0, so their mean has no logarithm. The Poisson loss needs one above 0.")
        return super().constant(y, weights)

    def without(self, offsets: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
        return y * np.exp(-offsets), weights * np.exp(offsets)

    def deviance(self, y: Floats, f: Floats) -> Floats:
        return np.asarray(2 * special.kl_div(y, np.exp(f)))

    def quantiles(self, f: Floats, errors: Floats, scale: float, weights: Floats, spare: float) -> Quantiles:
        """A row of weight w is a count over w. That is taken as negative binomial, of the right variance."""
        means = weights * np.exp(f)
        excess = max(scale - 1, 0.0) + means * np.minimum(errors, 10.0) ** 2 + 1e-8  # of the variance, over the mean
        return lambda share: stats.nbinom.ppf(share, np.maximum(means, 1e-300) / excess, 1 / (1 + excess)) / weights


class QuasiPoisson(Poisson):
    """Counts whose variance is an unknown multiple of their mean."""

    has_scale = True


class Gamma(Family):
    title, loss = "Gamma, with f the log of the mean", losses.Gamma()
    has_scale, is_linear = True, True

    def without(self, offsets: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
        return y * np.exp(-offsets), weights

    def information(self, y: Floats, f: Floats) -> Floats:
        return np.ones(len(f))

    def quantiles(self, f: Floats, errors: Floats, scale: float, weights: Floats, spare: float) -> Quantiles:
        """The observation and the estimate of its mean are both about gamma, so their ratio has an F distribution."""
        degrees = 2 / np.maximum(scale / weights, 1e-12), 2 / np.clip(errors, 1e-6, 10.0) ** 2
        return lambda share: np.exp(f) * stats.f.ppf(share, *degrees)


FAMILIES = {family.loss: family for family in (Gaussian(), Binomial(), Poisson(), Gamma())}


@dataclass(frozen=True, eq=False)
class Response:
    """The rows' targets and precisions, with any offset taken out, and of a size that suits float64.

    The user's f is `origin` plus `unit` times this one, and the user's weights are `weight_unit` times these.
    """

    family: Family
    y: Floats
    weights: Floats
    origin: float
    unit: float
    weight_unit: float

    @classmethod
    def of(cls, family: Family, y: Floats, weights: Floats, offsets: Floats) -> "Response":
        if not family.loss.quadratic and np.ptp(offsets) > _WIDEST_OFFSET:
            raise ValueError(
                f"The offset ranges over {np.ptp(offsets):g}, and is added to the logarithm of the mean. If it is a "
                "time or a size, give it as the exposure."
            )
        weight_unit, origin, unit = float(weights.mean()) if family.has_scale else 1.0, -float(offsets.mean()), 1.0
        y, weights = family.without(offsets + origin, y, weights / weight_unit)
        if family.has_scale:
            y, weights = family.without(constant := np.array(family.constant(y, weights)), y, weights)
            origin, unit = origin + float(constant), float(abs(y).max() or 1.0) if family.loss.quadratic else 1.0
        return cls(family, y / unit, weights, origin, unit, weight_unit)

    def information(self, f: Floats) -> Floats:
        """The working weights: the expected curvatures of the negative log likelihood in f."""
        return self.weights * np.maximum(self.family.information(self.y, f), 1e-100)

    def pearson(self, f: Floats) -> Floats:
        """Each row's squared residual, over the variance that it has at a dispersion of 1."""
        return self.slopes(f) ** 2 / self.information(f)

    def slopes(self, f: Floats) -> Floats:
        """Those of the negative log likelihood in f."""
        with np.errstate(over="ignore", invalid="ignore"):
            return self.family.factor * self.weights * self.family.loss.derivative(self.y, f)
