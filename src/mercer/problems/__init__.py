"""Optimisation problems, and the certificates that judge their solutions."""

from mercer.problems.certificate import Certificate
from mercer.problems.conflict import NotSeparableError
from mercer.problems.iterate import Iterate
from mercer.problems.quadratic import Problem, Solution

__all__ = ["Certificate", "Iterate", "NotSeparableError", "Problem", "Solution"]
