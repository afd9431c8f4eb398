"""Kernels, losses and null spaces from their formulas. Mercer's objects give only their names and their constants."""

import math
from collections import Counter
from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.special import expit, softmax

LONG = np.longdouble
_MATERN = {0.5: [1], 1.5: [1, 1], 2.5: [1 / LONG(3), 1, 1], 3.5: [1 / LONG(15), 2 / LONG(5), 1, 1]}


def dense(X):
    return X.toarray() if sparse.issparse(X) else np.asarray(X)


def kernel_matrix(kernel, X, Z):
    """K(X, Z) in long double, for a fitted model's `kernel_` and dense points."""
    name = type(kernel).__name__
    match name:
        case "Sum":
            return kernel_matrix(kernel.k1, X, Z) + kernel_matrix(kernel.k2, X, Z)
        case "Product":
            return kernel_matrix(kernel.k1, X, Z) * kernel_matrix(kernel.k2, X, Z)
        case "Scaled":
            return kernel.scale * kernel_matrix(kernel.kernel, X, Z)
        case "Power":
            return kernel_matrix(kernel.kernel, X, Z) ** kernel.exponent
        case "Columns":
            return kernel_matrix(kernel.kernel, X[:, kernel.columns], Z[:, kernel.columns])
        case "Normalized":
            x, z = (np.array([kernel_matrix(kernel.kernel, p[None], p[None])[0, 0] for p in P]) for P in (X, Z))
            return _quotient(kernel_matrix(kernel.kernel, X, Z), np.sqrt(np.outer(x, z)))
        case "FeatureMap":
            return kernel.phi(X.astype(float)).astype(LONG) @ kernel.phi(Z.astype(float)).T
        case "BlockFunction":
            return kernel.function(X.astype(float), Z.astype(float)).astype(LONG)
        case "BlackBox":
            return np.array([[kernel.function(x, z) for z in Z] for x in X], LONG)
        case "Spectrum":
            x, z = ([Counter(t[i : i + kernel.k] for i in range(len(t) - kernel.k + 1)) for t in P] for P in (X, Z))
            grams = sorted(set().union(*z))
            x, z = (np.array([[counts[gram] for gram in grams] for counts in P], float) for P in (x, z))
            return (x @ z.T).astype(LONG)
    return _of_numbers(name, kernel, X.astype(LONG), Z.astype(LONG))


def _of_numbers(name, kernel, X, Z):
    def summed(term):
        return sum(term(x[:, None], z) for x, z in zip(X.T, Z.T, strict=True))

    def squares():
        return summed(lambda x, z: (x - z) ** 2)

    match name:
        case "Linear":
            return X @ Z.T
        case "Polynomial":
            return math.prod([kernel.gamma * (X @ Z.T) + kernel.coef0] * kernel.degree)
        case "Sigmoid":
            return np.tanh(kernel.gamma * (X @ Z.T) + kernel.coef0)
        case "Cosine":
            return _quotient(X @ Z.T, np.sqrt(np.outer((X * X).sum(axis=1), (Z * Z).sum(axis=1))))
        case "Tanimoto":
            return _quotient(X @ Z.T, X @ Z.T + squares())
        case "Gaussian":
            return np.exp(-kernel.gamma * squares())
        case "Laplacian":
            return np.exp(-kernel.gamma * summed(lambda x, z: abs(x - z)))
        case "ChiSquared":
            return np.exp(-kernel.gamma * summed(lambda x, z: _quotient((x - z) ** 2, x + z)))
        case "Matern":
            X, Z = X / kernel.length_scale, Z / kernel.length_scale
            if kernel.nu == math.inf:
                return np.exp(-squares() / 2)
            s = np.sqrt(2 * kernel.nu * squares())
            return np.polyval(np.array(_MATERN[kernel.nu], LONG), s) * np.exp(-s)
        case "CubicSpline":
            low, length = kernel.bounds[0], LONG(kernel.bounds[1]) - kernel.bounds[0]
            s, t = (X - low) / length - 0.5, (Z.T - low) / length - 0.5
            u, twelfth = (abs(s - t) - 0.5) ** 2, 1 / LONG(12)
            return length**3 * ((s * s - twelfth) * (t * t - twelfth) / 4 - (u * u - u / 2 + 7 / LONG(240)) / 24)
        case "ThinPlate":  # Wahba, Spline Models for Observational Data, (2.4.4)
            m, d, r = kernel.order, kernel.dimension, np.sqrt(squares())
            common = r ** (2 * m - d) / (4**m * math.pi ** (d / 2) * math.factorial(m - 1))
            if d % 2:
                return math.gamma(d / 2 - m) * common
            return 2 * (-1) ** (d // 2 + m + 1) / math.factorial(m - d // 2) * common * np.log(np.where(r > 0, r, 1))
    raise NotImplementedError(name)


def _quotient(a, b):
    return a / np.where(b != 0, b, np.inf)


def null_space(choice, kernel, X):
    """An orthonormal basis of the functions that go unpenalised, on the points X."""
    if callable(choice):
        return orthonormal(choice(X))
    degree = {None: -1, "constant": 0, "linear": 1}.get(choice, choice)
    if choice == "auto":
        X, degree = _spline_variables(kernel, X)
    functions = [np.ones(len(X))] * (degree >= 0)
    if degree > 0:
        X = X - np.median(X, axis=0)
        for power in range(1, degree + 1):
            functions += [X[:, k].prod(axis=1) for k in combinations_with_replacement(range(X.shape[1]), power)]
    return orthonormal(np.reshape(functions, (-1, len(X))).T)


def _spline_variables(kernel, X):
    """The columns whose polynomials a kernel needs unpenalised, and their degree."""
    match type(kernel).__name__:
        case "ThinPlate":
            return X, kernel.order - 1
        case "CubicSpline":
            return X, 1
        case "Columns":
            return _spline_variables(kernel.kernel, X[:, kernel.columns])
        case "Sum":
            (first, degree), (second, _) = _spline_variables(kernel.k1, X), _spline_variables(kernel.k2, X)
            return np.c_[first, second], degree
    return X, 0


def orthonormal(functions, dependent=1e-13):
    """By Gram and Schmidt's method with pivoting, in long double. Columns that the others span are left out."""
    left = functions.astype(LONG)
    left = _quotient(left, np.sqrt((left * left).sum(axis=0)))
    basis = left[:, :0]
    while (lengths := np.sqrt((left * left).sum(axis=0))).max(initial=0.0) > dependent:
        column = left[:, lengths.argmax()]
        column = column - basis @ (column @ basis)
        column = column / np.sqrt(column @ column)
        basis, left = np.c_[basis, column], left - np.outer(column, column @ left)
    return basis


class Loss(NamedTuple):
    """`value` takes f as a cvxpy expression, and is None if the loss is not convex."""

    value: Callable | None
    slope: Callable
    is_smooth: bool = True  # whether `tol` bounds an error in the slope, and not one in f
    rounding: float = 0.0  # the absolute error of a value, where its formula cancels


def _hinge(y, f):
    return cp.pos(1 - cp.multiply(y, f))


def _tilted(tau, epsilon=0.0):
    return Loss(
        lambda y, f: tau[0] * cp.pos(y - f - epsilon) + tau[1] * cp.pos(f - y - epsilon),
        lambda y, f: tau[1] * (f > y + epsilon) - tau[0] * (f < y - epsilon),
        False,
    )


def _expectile(tau):
    return Loss(
        lambda y, f: tau * cp.square(cp.pos(y - f)) + (1 - tau) * cp.square(cp.pos(f - y)),
        lambda y, f: 2 * np.where(y > f, tau, 1 - tau) * (f - y),
    )


EXCESS = _tilted((0.0, 1.0))  # what Lee, Lin and Wahba's machine pays for a wrong class
SOFTMAX = Loss(
    lambda y, f: cp.multiply(y, cp.log_sum_exp(f, axis=1, keepdims=True) @ np.ones((1, y.shape[1])) - f),
    lambda y, f: softmax(f, axis=1) - y,
)


def loss_like(loss):
    """The reference for a fitted model's `loss_`."""
    match type(loss).__name__:
        case "Squared":
            return Loss(lambda y, f: cp.square(y - f), lambda y, f: 2 * (f - y))
        case "Hinge":
            return Loss(_hinge, lambda y, f: -y * (y * f < 1), False)
        case "SquaredHinge":
            return Loss(lambda y, f: cp.square(_hinge(y, f)), lambda y, f: -2 * y * np.maximum(1 - y * f, 0), False)
        case "Logistic":
            return Loss(lambda y, f: cp.logistic(-cp.multiply(y, f)), lambda y, f: -y * expit(-y * f))
        case "EpsilonInsensitive":
            return _tilted((1.0, 1.0), loss.epsilon)
        case "Pinball":
            return _tilted((loss.tau, 1 - loss.tau))
        case "Absolute":
            return _tilted((1.0, 1.0))
        case "Expectile":
            return _expectile(loss.tau)
        case "Huber":
            delta = loss.delta
            return Loss(lambda y, f: cp.huber(y - f, delta) / 2, lambda y, f: np.clip(f - y, -delta, delta), False)
        case "Poisson":
            return Loss(lambda y, f: cp.exp(f) - cp.multiply(y, f), lambda y, f: np.exp(f) - y)
        case "LogCosh":
            return Loss(
                lambda y, f: cp.logistic(2 * (f - y)) + y - f - math.log(2), lambda y, f: np.tanh(f - y), rounding=5e-16
            )
        case "Tukey":
            return Loss(None, lambda y, f: (f - y) * np.maximum(1 - ((f - y) / loss.c) ** 2, 0) ** 2)
        case "Ramp":
            return Loss(None, lambda y, f: -y * (y * f < 1) * (1 - y * f < loss.cap), False)
    raise NotImplementedError(loss)
