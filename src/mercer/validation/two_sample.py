"""The kernel two-sample test (Gretton and others, 2012), by the maximum mean discrepancy and its permutations."""

from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from mercer import parameters
from mercer.compute.arrays import Collection, Floats
from mercer.compute.budget import Budget
from mercer.compute.formula import DECAY, DIRECT, SQUARED, Formula
from mercer.data import Schema
from mercer.data.collections import as_pandas, count, join, projections, take
from mercer.data.rows import read_points
from mercer.docstrings import documented
from mercer.errors import listed
from mercer.estimators.base import KernelMachine, given_kernel
from mercer.estimators.glossary import SHARED
from mercer.gram import Gram
from mercer.gram.fused import FusedGram
from mercer.gram.triangle import symmetric_product
from mercer.kernels import Expansion, Kernel
from mercer.kernels.fused import FusedKernel
from mercer.kernels.given import Precomputed

_BYTES_PER_VALUE = 40  # of the permutations: their weights, their products, and the tiles' own copies
_MEDIAN_ROWS = 1000  # whose distances give the median

_RULES = {
    "kernel": KernelMachine.parameter_rules["kernel"],
    "gamma": parameters.POSITIVE | parameters.one_of("median"),
    "n_permutations": parameters.COUNT,
    "random_state": parameters.SEED,
    "cache_size": parameters.POSITIVE | parameters.NONE,
    **parameters.RUNNING,
}


@dataclass(frozen=True, eq=False)
class TwoSampleResult:
    """What `two_sample_test` has found.

    Attributes
    ----------
    statistic : float
        The unbiased estimate of the squared maximum mean discrepancy. It can be below 0.
    pvalue : float
        The share of the permutations, with the samples as they were given, whose statistic is at least as large.
    witness : mercer.kernels.Expansion
        The mean of K(x, ·) over X, less that over Z. It is positive where X has more points, and negative where Z has.
    null_distribution : ndarray of shape (n_permutations,)
        The statistic of each permutation.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import two_sample_test
    >>> random = np.random.default_rng(0)
    >>> result = two_sample_test(random.normal(0, 1, 100), random.normal(2, 1, 100))
    >>> result.witness([[0], [2]]) > 0  # where the first sample has more points
    array([ True, False])
    """

    statistic: float
    pvalue: float
    witness: Expansion
    null_distribution: Floats = field(repr=False)


@documented(SHARED)
def two_sample_test(
    X: Any,
    Z: Any,
    kernel: Any = "rbf",
    *,
    gamma: float | str = "median",
    n_permutations: int = 999,
    random_state: Any = 0,
    cache_size: float | None = None,
    n_jobs: int | None = None,
) -> TwoSampleResult:
    """Test whether two samples come from one distribution. All the rows must be independent of each other.

    The statistic estimates the squared maximum mean discrepancy: mean K(x, x′) + mean K(z, z′) - 2 mean K(x, z), where
    no point is paired with itself. The p-value comes from dealing the pooled rows into two samples afresh. All those
    permutations take one product with the Gram of the pooled rows, which is stored only if it comes from a function in
    Python.

    Parameters
    ----------
    X : array-like, sparse matrix or data frame of shape (n, features)
        The first sample, of two rows or more. A vector counts as one column. Columns in different units should be
        scaled first. For a kernel on objects, it is any sequence of points.
    Z : array-like, sparse matrix or data frame of shape (m, features)
        The second sample, likewise. It has the same columns, which in two frames are matched by name.
    kernel : str, Kernel or callable, default="rbf"
        Which differences can be seen: "rbf" and "laplacian" see any, and "linear" only one of the means. It may be any
        name that `SVC` takes but "precomputed"; one of `mercer.kernels`; or a callable that takes two collections of
        points, and returns their matrix. It must have been chosen without regard to which sample a row is in.
    gamma : float or "median", default="median"
        The inverse width of a kernel that is given by name. "median" is one over the median of the distances between
        the distinct pooled rows: of their squares, for "rbf". For a kernel that is not exp(-gamma·distance), it is
        1/features. Raise it to look for finer differences.
    n_permutations : int, default=999
        The number of permutations. The least possible p-value is 1/(1 + this), so raise it if you need a smaller one.
    random_state : int, RandomState or None, default=0
        It seeds the permutations. The statistic does not depend on it.
    cache_size : float or None, default=None
        The most memory, in MB. None is a quarter of the machine's. If the permutations do not fit, they take several
        products, so raising it then saves time.
    n_jobs

    Returns
    -------
    TwoSampleResult
        The `statistic`, its `pvalue`, and the `witness`, which shows where the samples differ.

    Raises
    ------
    ValueError
        If an argument is not valid, a sample has under two rows, or their columns differ; or if the kernel is
        precomputed, or needs a null space beyond the constant.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import two_sample_test
    >>> random = np.random.default_rng(0)
    >>> narrow, wide = random.normal(0, 1, (100, 2)), random.normal(0, 2, (100, 2))
    >>> two_sample_test(narrow, wide).pvalue
    0.001
    >>> two_sample_test(narrow, wide, "linear").pvalue > 0.05  # their means are the same
    True
    """
    parameters.check_parameters(SimpleNamespace(**locals()), _RULES, "two_sample_test")
    is_named, random = isinstance(kernel, str), check_random_state(random_state)
    kernel = given_kernel(kernel, {"gamma": "auto" if is_named and gamma == "median" else gamma}, {"gamma": "median"})
    with Budget.of(cache_size, n_jobs).active() as budget:
        pooled, first, names = _pooled(X, Z, kernel)
        kernel = kernel.resolve(pooled, None, names)
        kernel.check_domain(pooled)
        if isinstance(kernel, Precomputed) or kernel.null_space_degree > 0:
            raise ValueError(
                f"{kernel!r} measures no discrepancy between two sets of points. Use a kernel such as 'rbf'."
            )
        if is_named and gamma == "median":
            kernel = _with_median_gamma(kernel, pooled)
        gram, n = kernel.training_gram(pooled, budget.memory / 2, sums_to_zero=True), count(pooled)
        step = max(1, int(budget.memory / 2 / (_BYTES_PER_VALUE * n)))
        runs = (range(start, min(start + step, n_permutations + 1)) for start in range(0, n_permutations + 1, step))
        squares = _squared_distances(gram)
        statistics = np.concatenate([_statistics(gram, squares, first, run, random) for run in runs])
    # Permutations that give the same two sets, or equal points in another order, tie but for rounding.
    rounding = 2.0**-52 * 16 * gram.roundoffs * np.square(gram.lengths).mean()
    pvalue = float(np.mean(statistics >= statistics[0] - rounding))
    coef = np.where(np.arange(n) < first, 1 / first, -1 / (n - first))
    witness = Expansion(kernel, pooled, coef, sums_to_zero=True)
    return TwoSampleResult(float(statistics[0]), pvalue, witness, statistics[1:])


def _pooled(X: Any, Z: Any, kernel: Kernel) -> tuple[Collection, int, Any]:
    """The rows of X and then those of Z, checked; the number of the former; and the names of any columns."""
    X, Z = as_pandas(X), as_pandas(Z)
    if hasattr(X, "columns") and hasattr(Z, "columns"):
        if unshared := [name for name in (*X.columns, *Z.columns) if name not in X.columns or name not in Z.columns]:
            raise ValueError(f"X and Z must have the same columns, and only one of them has {listed(unshared)}.")
        Z = Z if X.columns.equals(Z.columns) else Z[X.columns]
    schema = Schema("two_sample_test", kernel.numeric, None)
    samples = (np.reshape(each, (-1, 1)) if kernel.numeric and np.ndim(each) == 1 else each for each in (X, Z))
    (X, features), (Z, _) = (read_points(each, schema) for each in samples)
    if getattr(X, "shape", ())[1:] != getattr(Z, "shape", ())[1:]:
        raise ValueError(f"X and Z must have the same columns, and their shapes are {np.shape(X)} and {np.shape(Z)}.")
    if min(count(X), count(Z)) < 2:
        raise ValueError(f"Each sample needs 2 rows or more. X has {count(X)}, and Z has {count(Z)}.")
    return join(X, Z), count(X), features.get("feature_names_in_")


def _with_median_gamma(kernel: Kernel, pooled: Collection) -> Kernel:
    """A kernel exp(-gamma·distance) with that gamma, and any other as it is. Pairs of equal points do not count."""
    if not (isinstance(kernel, FusedKernel) and "gamma" in vars(kernel) and kernel.formula().profile == DECAY):
        return kernel
    # The rows are chosen by their values and not by their places, so that every permutation has the same kernel.
    _, distinct = np.unique(projections(pooled, np.arange(count(pooled))), return_index=True)
    rows = np.arange(len(sample := distinct[:: 1 + len(distinct) // _MEDIAN_ROWS]))
    metric = DIRECT if kernel.formula().metric == SQUARED else kernel.formula().metric
    distances = FusedGram(Formula(metric), take(pooled, sample)).block(rows, rows)
    if not np.isfinite(distances).all():
        raise ValueError("The distances between the rows overflow float64. Scale X and Z.")
    return kernel.set_params(gamma=1 / float(np.median(distances[distances > 0]))) if distances.any() else kernel


def _squared_distances(gram: Gram) -> Floats:
    """Those of the points from their mean, in the Hilbert space."""
    rows = np.arange(gram.size)
    means = gram.product(rows, rows, np.full(gram.size, 1 / gram.size))
    return np.asarray(gram.diag() - 2 * means + means.mean())


def _statistics(gram: Gram, squares: Floats, first: int, numbers: range, random: np.random.RandomState) -> Floats:
    """Those of some permutations, of which number 0 leaves the rows as they are.

    With w the witness's coefficients, wᵀKw is the biased statistic. The rest takes out each point's pair with itself,
    by its squared distance from the pooled mean, which is in `squares`.
    """
    n, rows, second = gram.size, np.arange(gram.size), gram.size - first
    are_first = np.array([(random.permutation(n) if number else rows) < first for number in numbers]).T
    coef, is_linear = np.where(are_first, 1 / first, -1 / second), gram.features is not None
    product = gram.product(rows, rows, coef) if is_linear else symmetric_product(gram, coef, is_halved=True)
    biased = np.einsum("ij,ij->j", coef, product)
    # About the pooled mean in the Hilbert space, the samples' means are (second/n)·w and -(first/n)·w.
    own = np.einsum("i,ij->j", squares, are_first)
    spreads = own / first - (second / n) ** 2 * biased, (squares.sum() - own) / second - (first / n) ** 2 * biased
    return np.asarray(biased - spreads[0] / (first - 1) - spreads[1] / (second - 1))
