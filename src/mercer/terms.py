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
    """A cubic smoothing spline of one column. Beyond the training range it goes on as a straight line."""


@dataclass(frozen=True)
class Linear(Term):
    """A straight line in one column, with no penalty."""


@dataclass(frozen=True)
class Periodic(Term):
    """A cubic smoothing spline that repeats.

    Parameters
    ----------
    column : name or position
    period : float
        In the column's units, such as 24 for an hour. A date's unit is the day, and a duration's the second.
    """

    period: float


@dataclass(frozen=True)
class Factor(Term):
    """An effect for each distinct value of one column. Those of three or more levels are shrunk towards their mean."""


@dataclass(frozen=True)
class Surface(Term):
    """A thin-plate spline over two columns that have one unit, as a map's coordinates do.

    Parameters
    ----------
    column, second : names or positions
    """

    second: Column

    @property
    def columns(self) -> tuple[Column, ...]:
        """The columns that the term reads."""
        return self.column, self.second
