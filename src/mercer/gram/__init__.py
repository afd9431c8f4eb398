"""Matrices of kernel values, which need never exist whole. `Gram` is all that solvers and models see of a kernel."""

from mercer.gram.base import Gram

__all__ = ["Gram"]
