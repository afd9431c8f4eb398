"""The function that users call, and its result."""

import contextlib
import warnings
from collections.abc import Collection
from dataclasses import dataclass, field
from numbers import Integral
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from mercer import parameters
from mercer.compute.arrays import Floats, Indices
from mercer.compute.budget import Budget, TooLarge, blas_threads, memory_bytes, progress_bar
from mercer.data import Data, Schema
from mercer.data.collections import take
from mercer.data.folds import FoldPlan
from mercer.docstrings import documented
from mercer.estimators.glossary import SHARED
from mercer.kernels import Kernel
from mercer.learning.criteria import CRITERIA, Targets
from mercer.learning.descent import SAMPLE_ROWS, Descent

_MOST_CLASSES = 30  # whole numbers with more distinct values are taken for a quantity
_BYTES_PER_PAIR = 80  # of a sample: about ten matrices

_RULES = {
    "kernel": parameters.instance_of(Kernel, "a Kernel, such as Weighted(Gaussian())"),
    "criterion": parameters.one_of(*CRITERIA),
    "task": parameters.one_of("classification", "regression", None),
    "lam": parameters.POSITIVE | parameters.NONE,
    "fixed": parameters.instance_of(list | tuple | set | str, "a list of names"),
    "shrinkage": parameters.NON_NEGATIVE,
    "n_steps": parameters.COUNT,
    "sample_size": parameters.number("an integer, 10 or more", lambda size: size >= 10, Integral),
    "random_state": parameters.SEED,
    **parameters.RUNNING,
}


@dataclass(frozen=True, eq=False)
class LearnedKernel:
    """What `learn_kernel` has found.

    Attributes
    ----------
    kernel : mercer.kernels.Kernel
        A copy with the learned parameters. Any estimator takes it.
    lam : float
        The λ that goes with it for the squared loss, as `KernelRegressor` takes it.
    history : ndarray of shape (steps,)
        The criterion for each row of each step's sample, with y in units of its spread. Samples differ, so it is noisy.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import KernelRegressor, kernels, learn_kernel
    >>> X = np.linspace(0, 6, 80)[:, None]
    >>> y = np.sin(3 * X[:, 0]) + np.random.default_rng(0).normal(0, 0.1, 80)
    >>> learned = learn_kernel(kernels.Gaussian(0.5), X, y)
    >>> round(KernelRegressor(kernel=learned.kernel, lam=learned.lam).fit(X, y).score(X, y), 1)
    1.0
    >>> print(learned.history.shape, learned.history[-1] < learned.history[0])
    (100,) True
    """

    kernel: Kernel
    lam: float
    history: Floats = field(repr=False)


@documented(SHARED)
def learn_kernel(
    kernel: Kernel,
    X: Any,
    y: Any,
    criterion: str = "loo",
    *,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    task: str | None = None,
    lam: float | None = None,
    fixed: Collection[str] = (),
    shrinkage: float = 1.0,
    n_steps: int = 100,
    sample_size: int = SAMPLE_ROWS,
    random_state: Any = 0,
    max_time: float | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> LearnedKernel:
    """Learn a kernel's parameters, and λ, from the least-squares fit to y. Classes are coded as 0 and 1.

    It takes steps of Adam towards a local minimum of the criterion. Each step takes a sample of the rows, so the cost
    levels off as they grow in number. The kernel has then seen y, so score a model that uses it on other rows.

    Parameters
    ----------
    kernel : mercer.kernels.Kernel
        Its `learnable` parameters start from the values that they have. It is left as it is. Wrap a kernel in
        `Weighted` to learn which columns matter, or give each part of a sum a factor to learn their mixture.
    X : array-like, sparse matrix or data frame of shape (n, features)
        The rows. For a kernel on objects, it is any sequence of n points.
    y : array-like of shape (n,) or (n, outputs)
        The classes, or the numbers to predict.
    criterion : {"loo", "likelihood"}, default="loo"
        What is minimised: the weighted squares of the leave-one-out errors, or the negative log marginal likelihood of
        a Gaussian process with an unknown mean and scale. Try the likelihood if y is a smooth function plus normal
        noise.
    sample_weight : array-like of shape (n,), default=None
        The rows' weights in the fit and in the criterion. Only their ratios matter. A weight of 0 equals no row.
    groups : array-like of shape (n,), default=None
        Rows with the same value, such as the visits of one patient, are held out together. The error is then that of
        five folds, and not of single rows. Give it if new rows will come from new groups.
    time : array-like of shape (n,), default=None
        Dates or numbers. The error is then that of five folds, each trained on the past and tested on what follows.
        Give it if the model is to forecast.
    task : {"classification", "regression"} or None, default=None
        What y holds. None takes it for classes, unless its type is floating, it has over 30 distinct integers, or it
        has several columns. Set it for small counts, or for classes that are floats.
    lam : float or None, default=None
        The first value of λ. None starts nλ at a tenth of the kernel's mean diagonal. To keep a value, give it here and
        name "lam" in `fixed`.
    fixed : list of str, default=()
        The names, as in `kernel.learnable`, of parameters to leave as they are. "lam" is one too.
    shrinkage : float, default=1.0
        The weight of the parameters' priors, which draw a column's weight to 0, and a metric, a warp or an exponent to
        its first value. Raise it if the rows are few. With 0, the criterion alone decides.
    n_steps : int, default=100
        The number of steps. Raise it if the result's `history` is still falling at the end.
    sample_size : int, default=500
        The rows in a step, whose time grows as their cube. It is at least 10. Raise it if the signal is too faint to
        show in so few.
    random_state : int, RandomState or None, default=0
        It seeds the samples and any folds. Change it to see how much a result owes to them.
    max_time : float or None, default=None
        Seconds after which learning stops and warns. The steps then shorten sooner, and the result is the kernel so
        far. None means no limit.
    n_jobs, verbose

    Returns
    -------
    LearnedKernel
        The learned `kernel`, its `lam`, and the criterion's `history`.

    Raises
    ------
    ValueError
        If an argument is not valid, the kernel needs a null space, under 3 rows have weight, or the likelihood is asked
        to follow `groups` or `time`.

    Warns
    -----
    ConvergenceWarning
        If `max_time` runs out.

    See Also
    --------
    KernelSearchCV : It chooses a few parameters, under any loss.
    AutoClassifier : It designs its kernels too.

    Examples
    --------
    >>> import numpy as np
    >>> from mercer import kernels, learn_kernel
    >>> X = np.random.default_rng(0).normal(size=(150, 6))
    >>> learned = learn_kernel(kernels.Weighted(kernels.Gaussian("scale")), X, X[:, 0] * X[:, 1] > 0)
    >>> learned.kernel.weights > 0.5  # only the first two columns matter
    array([ True,  True, False, False, False, False])
    """
    parameters.check_parameters(SimpleNamespace(**locals()), _RULES, "learn_kernel")
    budget, fixed = Budget.of(None, n_jobs, max_time), [fixed] if isinstance(fixed, str) else fixed
    with budget.without_deadline().active():
        data = Data.of(X, y, sample_weight, Schema("learn_kernel", kernel.numeric, task or _task_of(y)))
        kernel = kernel.resolve(data.X, data.weights, data.names)
        kernel.check_domain(data.X)
    plan, used = FoldPlan.of(len(data), None, groups, time, random_state), np.flatnonzero(data.weights)
    _check(kernel, fixed, len(used), criterion, plan)
    size = min(sample_size, len(used))
    if _BYTES_PER_PAIR * size**2 > memory_bytes():
        raise TooLarge(f"A sample of {size:,} rows needs more memory than this machine has. Lower sample_size.")
    y = data.targets if data.classes is None else indicators(data.targets, len(data.classes))
    weights = data.weights[used] / data.weights[used].mean()
    targets = Targets.of(standardised(y[used].reshape(len(used), -1), weights), weights, plan.take(used))
    descent = Descent(kernel, plan.seed, criterion, lam and lam * len(used), fixed, shrinkage, sample_size)
    with contextlib.ExitStack() as stack:
        stack.enter_context(budget.active())
        stack.enter_context(blas_threads(budget.threads if size > 2 * SAMPLE_ROWS else 1))
        bar = progress_bar(total=n_steps, desc="learn") if verbose else None
        tick = bool if bar is None else stack.enter_context(bar).update
        is_complete = descent.run(data.X if len(used) == len(data) else take(data.X, used), targets, n_steps, tick)
    if not is_complete:
        message = f"Learning ran out of time (max_time={max_time} s) after {len(descent.history)} of {n_steps} steps."
        warnings.warn(f"{message} The kernel is usable. Allow more.", ConvergenceWarning, stacklevel=2)
    found = lam if lam and "lam" in fixed else descent.ridge / len(used)
    return LearnedKernel(descent.kernel, found, np.array(descent.history))


def indicators(labels: Indices, classes: int) -> Floats:
    """A column of 0 and 1 for each class. Of two classes, the first would only repeat the second."""
    return (labels[:, None] == np.arange(classes == 2, classes)).astype(np.float64)


def standardised(y: Floats, weights: Floats) -> Floats:
    """The outputs about their means, in one unit for all, which makes their total variance 1."""
    y = y - np.average(y, axis=0, weights=weights)
    y = y / (abs(y).max() or 1.0)
    return np.asarray(y / (np.sqrt(np.average(y**2, axis=0, weights=weights).sum()) or 1.0))


def _task_of(y: Any) -> str:
    values = np.asarray(y)
    is_quantity = values.dtype.kind == "f" or (values.dtype.kind in "iu" and len(np.unique(values)) > _MOST_CLASSES)
    return "regression" if is_quantity or values.shape[1:] not in ((), (1,)) else "classification"


def _check(kernel: Kernel, fixed: Collection[str], rows: int, criterion: str, plan: FoldPlan) -> None:
    if unknown := [name for name in fixed if name not in (*kernel.learnable, "lam")]:
        raise ValueError(f"fixed names {unknown[0]!r}, but what can be learned is {[*kernel.learnable, 'lam']}.")
    if kernel.null_space_degree >= 0:
        raise ValueError(f"{kernel!r} needs a null space, so it cannot be learned. Use Matern in its place.")
    if rows < 3:
        raise ValueError(f"Learning a kernel needs 3 rows that have weight, or more, and got n_samples={rows}.")
    if criterion == "likelihood" and plan.params:
        raise ValueError("The likelihood holds no rows out, so it cannot follow groups or time. Use criterion='loo'.")
