"""What every loss offers."""

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from mercer.compute.arrays import Floats
from mercer.docstrings import documented, glossary
from mercer.parameters import Rule, check_parameters
from mercer.registry import LOSSES

_STEP = 1e-6  # of a central difference: about the cube root of float64's precision

_SHARED = glossary("""
y : ndarray of shape (n,)
    The targets. For a classifier, they are -1 or 1.
f : ndarray of shape (n,)
    The function's values.
""")


class DualTerms(NamedTuple):
    """A convex, piecewise quadratic loss, given by its dual.

    The loss is L(y, f) = max_c [-c·f - ψ(c)], where ψ(c) = -target·c + tube·|c| + ½·q·c² on low <= c <= high, and q is
    `above` for c > 0 and `below` for c < 0. Each field is a number, or an array like y.

    Parameters
    ----------
    target : float or ndarray
        The f at the middle of the tube.
    low : float or ndarray
        It is 0 or less. Where f is too high, L grows up to the slope -`low`.
    high : float or ndarray
        It is 0 or more. Where f is too low, L grows up to the slope `high`.
    tube : float or ndarray, default=0.0
        L is 0 while f is within this of `target`.
    above : float or ndarray, default=0.0
        The reciprocal of L's curvature where f is too low. With 0 there is a kink.
    below : float or ndarray, default=0.0
        The same where f is too high.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import losses
    >>> losses.DualTerms(target=0, low=-1, high=3, tube=0.5).value(np.array([-1.5, 0.2, 1.5]))
    array([3., 0., 1.])
    """

    target: Any
    low: Any
    high: Any
    tube: Any = 0.0
    above: Any = 0.0
    below: Any = 0.0

    def best(self, f: Floats) -> Floats:
        """Return the c that attains the maximum, which is -∂L/∂f.

        Parameters
        ----------
        f : ndarray of shape (n,)
            The function's values.

        Returns
        -------
        ndarray of shape (n,)
            Each row's c.

        Examples
        --------
        >>> import numpy as np
        >>> from mercer import losses
        >>> losses.DualTerms(target=0, low=-1, high=3).best(np.array([-1.0, 1.0]))
        array([ 3., -1.])
        """
        residual = self.target - f
        excess, under = np.maximum(abs(residual) - self.tube, 0.0), residual > 0
        with np.errstate(divide="ignore", invalid="ignore"):
            size = np.where(excess > 0, excess / np.where(under, self.above, self.below), 0.0)
        return np.asarray(np.clip(np.copysign(size, residual), self.low, self.high))

    def value(self, f: Floats) -> Floats:
        """Return the loss.

        Parameters
        ----------
        f : ndarray of shape (n,)
            The function's values.

        Returns
        -------
        ndarray of shape (n,)
            Each row's L.

        Examples
        --------
        >>> import numpy as np
        >>> from mercer import losses
        >>> losses.DualTerms(target=0, low=-1, high=3).value(np.array([-2.0, 2.0]))
        array([6., 2.])
        """
        c = self.best(f)
        gain = c * (self.target - f - 0.5 * c * np.where(c > 0, self.above, self.below))
        return np.asarray(gain - self.tube * abs(c) + 0.0)  # with no -0.0

    def curvature(self, f: Floats) -> Floats:
        """Return ∂²L/∂f².

        Parameters
        ----------
        f : ndarray of shape (n,)
            The function's values.

        Returns
        -------
        ndarray of shape (n,)
            Each row's curvature, which is 0 where L is straight.

        Examples
        --------
        >>> import numpy as np
        >>> from mercer import losses
        >>> losses.DualTerms(0, -1, 1, above=0.5, below=0.5).curvature(np.array([0.1, 5.0]))
        array([2., 0.])
        """
        c = self.best(f)
        q = np.where(c > 0, self.above, self.below)
        curved = (abs(self.target - f) >= self.tube) & (c > self.low) & (c < self.high) & (q > 0)
        return np.asarray(curved / np.where(curved, q, 1.0))


@documented(_SHARED)
class Loss(BaseEstimator):
    """A function L(y, f) that is applied to each row, and the base class of every loss.

    For a classifier, y is -1 or 1. A new loss stores its constructor's arguments as given. If it is smooth it defines
    `value` and `derivative`, and may define `curvature`. If it has kinks it defines `dual_terms`, which give the rest.

    Attributes
    ----------
    convex : bool
        Whether L is convex in f. Unless this is set or there are dual terms, a fit claims only a stationary point.
    task : {"classification", "regression"} or None
        The only kind of estimator that it suits, if there is one.
    cap : float
        With dual terms, the most that one row can cost. A finite cap makes the loss non-convex.
    quadratic : bool
        Whether the curvature is constant, so that a fit is one linear system.
    joint : bool
        Whether y and f have a column for each class, and L depends only on the differences within a row.
        `value` then has one entry for each row, and the Hessian is diag(v) - vvᵀ/Σv, where v is `curvature`.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import KernelClassifier, losses
    >>> class Exponential(losses.Loss):
    ...     convex = True
    ...     def value(self, y, f):
    ...         return np.exp(-y * f)
    ...     def derivative(self, y, f):
    ...         return -y * np.exp(-y * f)
    >>> KernelClassifier(Exponential()).fit([[0], [1], [2]], [0, 0, 1]).certificate_.status
    'optimal'
    """

    convex: bool = False
    task: str | None = None
    cap: float = math.inf
    quadratic: bool = False
    joint: bool = False
    parameter_rules: dict[str, Rule] = {}

    def dual_terms(self, y: Floats) -> DualTerms | None:
        """Return the loss as a quadratic program's terms, if it is piecewise quadratic.

        Parameters
        ----------
        y

        Returns
        -------
        DualTerms or None
            With None, the loss is fitted by Newton's method.

        Examples
        --------
        >>> import numpy as np
        >>> from mercer import losses
        >>> losses.Pinball(0.75).dual_terms(np.zeros(1))[1:3]
        (-0.25, 0.75)
        """
        return None

    def value(self, y: Floats, f: Floats) -> Floats:
        """Return L(y, f).

        Parameters
        ----------
        y, f

        Returns
        -------
        ndarray of shape (n,)
            Each row's loss.

        Examples
        --------
        >>> import numpy as np
        >>> from mercer import losses
        >>> losses.Squared().value(np.array([1.0, 2.0]), np.array([0.0, 4.0]))
        array([1., 4.])
        """
        return np.minimum(self._terms(y).value(f), self.cap)

    def derivative(self, y: Floats, f: Floats) -> Floats:
        """Return ∂L/∂f.

        Parameters
        ----------
        y, f

        Returns
        -------
        ndarray of the shape of f
            Each row's slope. At a kink, it lies between the two slopes.

        Examples
        --------
        >>> import numpy as np
        >>> from mercer import losses
        >>> losses.Huber(1).derivative(np.zeros(2), np.array([0.5, 9.0]))
        array([0.5, 1. ])
        """
        terms = self._terms(y)
        return np.where(terms.value(f) > self.cap, 0.0, -terms.best(f))

    def curvature(self, y: Floats, f: Floats) -> Floats:
        """Return ∂²L/∂f². By default it is a difference of derivatives.

        Parameters
        ----------
        y, f

        Returns
        -------
        ndarray of the shape of f
            Each row's curvature.

        Examples
        --------
        >>> import numpy as np
        >>> from mercer import losses
        >>> losses.Huber(1).curvature(np.zeros(2), np.array([0.5, 9.0]))
        array([1., 0.])
        """
        if (terms := self.dual_terms(y)) is not None:
            return np.where(terms.value(f) > self.cap, 0.0, terms.curvature(f))
        step = _STEP * (abs(f) + (np.ptp(f) or 1.0))
        return (self.derivative(y, f + step) - self.derivative(y, f - step)) / (2 * step)

    def prediction(self, f: Floats) -> Floats:
        """Return what a regressor predicts, given f.

        Parameters
        ----------
        f

        Returns
        -------
        ndarray of the shape of f
            For most losses it is f itself.

        Examples
        --------
        >>> import numpy as np
        >>> from mercer import losses
        >>> losses.Poisson().prediction(np.zeros(1))
        array([1.])
        """
        return f

    def surrogate(self) -> "Loss | None":
        """Return a convex loss from whose fit a smooth, non-convex one starts.

        Returns
        -------
        Loss or None
            With None, the fit starts from a constant.
        """
        return None

    def check_targets(self, y: Floats) -> None:
        """Refuse parameters or targets for which the loss is not defined.

        Parameters
        ----------
        y

        Raises
        ------
        ValueError
            If there are any.
        """
        check_parameters(self, self.parameter_rules)

    def _terms(self, y: Floats) -> DualTerms:
        if (terms := self.dual_terms(y)) is None:
            raise ValueError(f"{type(self).__name__} must define value(y, f) and derivative(y, f), or dual_terms(y).")
        return terms

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and repr(vars(other)) == repr(vars(self))

    def __hash__(self) -> int:
        return hash(type(self))


def loss_names(task: str) -> list[str]:
    """The names of the losses that suit "classification" or "regression"."""
    return [name for name, cls in LOSSES.names.items() if getattr(cls, "task", None) in (None, task)]
