"""Optimisation problems, and the certificates that judge their solutions."""

from mercer.problems.certificate import Certificate
from mercer.problems.iterate import Iterate
from mercer.problems.quadratic import NotSeparableError, Problem, Solution

__all__ = ["Certificate", "Iterate", "NotSeparableError", "Problem", "Solution"]
