"""Optimisation problems, and the certificates that judge their solutions."""

from mercer.problems.certificate import Certificate, Solution
from mercer.problems.dual import NotSeparableError
from mercer.problems.problem import Objective, Problem, Risk

__all__ = ["Certificate", "NotSeparableError", "Objective", "Problem", "Risk", "Solution"]
