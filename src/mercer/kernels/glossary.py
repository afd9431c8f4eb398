"""The parameters that several kernels, and their methods, share."""

from mercer.docstrings import glossary

SHARED = glossary("""
X : collection of n points
    For most kernels, an array or a sparse matrix of shape (n, features).
gamma : float or {"scale", "auto"}
    The inverse width. Raise it for a wigglier fit, and lower it for a smoother one. "scale" is 1/(features × the
    variance of the training X), and "auto" is 1/features.
kernel : Kernel
    The kernel inside. A search reaches its parameters as `kernel__gamma` and so on.
k1 : Kernel
    The first part. A search reaches its parameters as `k1__gamma` and so on.
k2 : Kernel
    The second part.
""")
