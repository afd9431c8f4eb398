"""The kinds of term in an additive model. A column is given by its name, or by its position from 0.

A bare column is a `Cubic` term if it holds numbers or dates, and otherwise a `Factor`. A pair of terms is their
interaction.
"""

from dataclasses import dataclass

__all__ = ["Cubic", "Factor", "Linear", "Periodic", "Surface"]

Column = str | int


@dataclass(frozen=True)
class Term:
    """A main effect."""

    column: Column

    @property
    def columns(self) -> tuple[Column, ...]:
        """The columns that the term reads."""
        return (self.column,)


@dataclass(frozen=True)
class Cubic(Term):
    """A cubic smoothing spline of one column. Beyond the training range it goes on as a straight line.

    Its penalty is λ ∫ f″(x)² dx, so a straight line costs nothing. The data choose λ.

    Parameters
    ----------
    column : str or int
        The column's name, or its position from 0. It holds numbers, dates or durations.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import AdditiveRegressor
    >>> from mercer.terms import Cubic
    >>> x = np.linspace(0, 6, 100)
    >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 100)
    >>> AdditiveRegressor([Cubic(0)]).fit(x[:, None], y).predict([[1.5], [4.7]]).round(1)
    array([ 1., -1.])
    """


@dataclass(frozen=True)
class Linear(Term):
    """A straight line in one column, with no penalty.

    It takes one degree of freedom. Use it for an effect that is known to be straight, or that is wanted as one slope.

    Parameters
    ----------
    column : str or int
        The column's name, or its position from 0. It holds numbers, dates or durations.

    Examples
    --------
    >>> from mercer import AdditiveRegressor
    >>> from mercer.terms import Linear
    >>> model = AdditiveRegressor([Linear(0)]).fit([[0], [1], [2], [3]], [1, 4, 4, 7])
    >>> round(model.term_df_[0], 2), model.predict([[0], [10]]).round(1)
    (1.0, array([ 1.3, 19.3]))
    """


@dataclass(frozen=True)
class Periodic(Term):
    """A cubic smoothing spline that repeats, so that f(x + period) = f(x).

    Its penalty is λ ∫ f″(x)² dx over one period, and the data choose λ. Use it for a time of day, a season or an angle.

    Parameters
    ----------
    column : str or int
        The column's name, or its position from 0. It holds numbers, dates or durations.
    period : float
        The length of a cycle in the column's units, such as 24 for an hour. A date's unit is the day, and a duration's
        the second. It must be above 0.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import AdditiveRegressor
    >>> from mercer.terms import Periodic
    >>> hour = np.arange(96.0)
    >>> y = np.cos(hour * np.pi / 12) + np.random.default_rng(0).normal(0, 0.05, 96)
    >>> AdditiveRegressor([Periodic(0, 24)]).fit(hour[:, None], y).predict([[240], [252]]).round(1)
    array([ 1., -1.])
    """

    period: float


@dataclass(frozen=True)
class Factor(Term):
    """An effect for each distinct value of one column. Those of three or more levels are shrunk towards their mean.

    The penalty is then λ times the sum of the effects' squares, as for a random effect, and the data choose λ. Use it
    for numbers that are codes, which would otherwise get a curve.

    Parameters
    ----------
    column : str or int
        The column's name, or its position from 0. Each of its distinct values is a level.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import AdditiveRegressor
    >>> from mercer.terms import Factor
    >>> ward, y = np.repeat([[7], [12], [30]], 2, axis=0), [0, 2, 7, 9, 2, 4]  # the means are 1, 8 and 3
    >>> AdditiveRegressor([Factor(0)]).fit(ward, y).predict([[7], [12], [30]]).round(1)
    array([1.2, 7.7, 3.1])
    """


@dataclass(frozen=True)
class Surface(Term):
    """A thin-plate spline over two columns that have one unit, as a map's coordinates do.

    Its penalty is λ ∬ (f_xx² + 2 f_xz² + f_zz²) dx dz, so a plane costs nothing, and no direction is special. It holds
    both columns' main effects. For columns in different units, use their interaction instead.

    Parameters
    ----------
    column : str or int
        The first coordinate's name, or its position from 0.
    second : str or int
        The second coordinate's, which must be another column.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import AdditiveRegressor
    >>> from mercer.terms import Surface
    >>> random = np.random.default_rng(0)
    >>> places = random.uniform(-2, 2, (200, 2))
    >>> height = np.exp(-(places**2).sum(axis=1)) + random.normal(0, 0.02, 200)
    >>> model = AdditiveRegressor([Surface(0, 1)], n_centers=20).fit(places, height)
    >>> model.terms_, model.predict([[0, 0], [1, 0]]).round(1)
    ([(0, 1)], array([1. , 0.4]))
    """

    second: Column

    @property
    def columns(self) -> tuple[Column, ...]:
        """The columns that the term reads."""
        return self.column, self.second
