"""Optimisation problems, and the certificates that judge their solutions."""

from mercer.problems.certificate import Certificate
from mercer.problems.conflict import NotSeparableError
from mercer.problems.dual import DualQP, Iterate, Solution

__all__ = ["Certificate", "DualQP", "Iterate", "NotSeparableError", "Solution"]
