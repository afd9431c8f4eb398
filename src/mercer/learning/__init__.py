"""Learning a kernel's parameters, with λ, by the gradient of a criterion on samples of the rows."""

from mercer.learning.learn import LearnedKernel, learn_kernel

__all__ = ["LearnedKernel", "learn_kernel"]
