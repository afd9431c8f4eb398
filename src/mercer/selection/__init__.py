"""Choosing λ and the kernel's width: searches, and the criteria that they can use."""

from mercer.selection.search import KernelSearchCV

__all__ = ["KernelSearchCV"]
