"""The kernels that the automatic models learn, as they start. docs/auto.md says what each is for."""

import math
from typing import NamedTuple

import numpy as np

from mercer.auto.examples import Examples
from mercer.auto.layout import Layout
from mercer.compute.arrays import Floats, Indices
from mercer.kernels import Gaussian, Kernel, Laplacian, Linear, Metric, PoweredExponential, Scaled, Warped, Weighted

_MOST_MIXED = 100  # columns of a metric; more would have more parameters than a few thousand rows can fix
_SKEWED = 0.5  # the skewness from which the target's logarithm is tried
_EXPONENT = 1.25  # at the start
_RESOLVED_ROWS = 20_000  # that set the knots


class Candidate(NamedTuple):
    """A kernel to learn.

    Attributes
    ----------
    effort : its share of the usual number of steps.
    is_local : whether its samples include neighbourhoods.
    shift : if its target is log(y + shift), that number.
    """

    name: str
    kernel: Kernel
    effort: float = 1.0
    is_local: bool = True
    shift: float | None = None

    def targets(self, y: Floats) -> Floats:
        return y if self.shift is None else np.log(y + self.shift)


class Near:
    """The starting kernels on some dense features. Columns of one group share a weight."""

    def __init__(self, X: Floats, groups: Indices) -> None:
        low, high = X.min(axis=0), X.max(axis=0)
        self._graded = np.flatnonzero(((low < X) & (high > X)).any(axis=0))
        self.is_wide = len(self._graded) > _MOST_MIXED  # such columns are mostly pixels or spectra, in one unit
        self._groups, sizes = groups, np.bincount(groups)
        # Two rows are then about as far apart in a graded column, in one of two values, and in a category.
        weights = np.where(sizes[groups] > 1, 0.8, 1.35 / np.where(high > low, high - low, np.inf))
        weights[self._graded] = 1.0
        self._weights = np.bincount(groups, weights) / sizes

    def axial(self, reach: float = 1.0, pieces: int = 24, spread: float = 1.0) -> Kernel:
        """An L1 kernel, whose functions change along the axes. With a long reach they are nearly additive."""
        kernel = Weighted(Laplacian(0.75 / (reach * len(self._weights))), self._weights, self._groups)
        return Scaled(Warped(kernel, pieces, self._graded, spread=spread), reach)

    def oblique(self) -> Kernel:
        """A kernel of the Euclidean distance under a metric, whose functions may change in any direction."""
        kernel: Kernel = PoweredExponential((0.5 / math.sqrt(len(self._weights))) ** _EXPONENT, _EXPONENT)
        if len(self._graded) > 1 and not self.is_wide:
            kernel = Metric(kernel, columns=self._graded)
        return Warped(Weighted(kernel, self._weights, self._groups), columns=self._graded, spread=0.2)


def near_groups(layout: Layout) -> Indices:
    """Each near feature's group. The levels of a category are one."""
    levels = np.unique(layout.owners[layout.n_single : layout.n_near], return_inverse=True)[1]
    return np.r_[np.arange(layout.n_single), layout.n_single + levels]


def candidates(layout: Layout, examples: Examples) -> list[Candidate]:
    """Those that suit the features and the target, resolved, with the costliest first."""
    width, found = examples.X.shape[1], []
    if layout.n_near:
        near = Near(layout.near_features(examples.X), near_groups(layout))
        found = [
            Candidate("general", near.axial() * 0.5 + near.oblique() * 0.5),
            Candidate("stepped", near.axial(reach=7.0, pieces=48, spread=2.0), effort=0.8, is_local=False),
        ]
        if near.is_wide:
            found.append(Candidate("plain", Gaussian("scale"), effort=0.3, is_local=False))
    if width > layout.n_near:
        groups = np.unique(layout.owners[layout.n_near :], return_inverse=True)[1]
        linear = Weighted(Linear(), 0.3 / math.sqrt(groups.max() + 1), groups).on(range(layout.n_near, width))
        found = [each._replace(kernel=each.kernel.on(range(layout.n_near)) + linear) for each in found]
        found = found or [Candidate("linear", linear, is_local=False)]
    sample = examples.X[:_RESOLVED_ROWS], examples.weights[:_RESOLVED_ROWS]
    found = [each._replace(kernel=each.kernel.resolve(*sample)) for each in found]
    if examples.plan.labels is None and (shift := _shift(examples.y[:, 0], examples.weights)) is not None:
        found.insert(1, found[0]._replace(name="logarithmic", shift=shift))
    return found


def _shift(y: Floats, weights: Floats) -> float | None:
    """What to add to a target with a long upper tail, so that its least values are no outliers on a log scale."""
    if not np.ptp(y):
        return None
    deviations = (y - np.average(y, weights=weights)) / np.ptp(y)
    if np.average(deviations**3, weights=weights) < _SKEWED * np.average(deviations**2, weights=weights) ** 1.5:
        return None
    least, quartile = y.min(), np.quantile(y[y > y.min()], 0.25)
    shift = 0.0 if least > quartile / 10 > 0 else float(quartile - 2 * least)
    return shift if least + shift > 0 else None
