"""The parameters and fitted attributes that several estimators share, as their docstrings describe them."""

from mercer.docstrings import glossary

_DATA = """
X : array-like, sparse matrix or data frame of shape (n, features)
    The rows. For a kernel on objects, it is any sequence of n points. For `kernel="precomputed"`, it is the
    kernel's values against the training rows, of shape (n, training rows).
sample_weight : array-like of shape (n,)
    A weight of k equals k copies of the row, and 0 equals no row. By default each is 1.
"""

_KERNEL = """
kernel : str, Kernel or callable
    Which functions count as simple. The names are "rbf" (or "gaussian"), "linear", "poly" (or "polynomial"),
    "laplacian", "sigmoid", "cosine", "tanimoto", "chi2", "additive_chi2", "precomputed" and any that are registered.
    Try "rbf" on scaled numbers, and "linear" on text. `mercer.kernels` has more, and their sums and products.
    A callable takes two collections of points, and returns their matrix.
degree : int
    The power of the "poly" kernel, (gamma x·z + coef0)^degree. Other kernels ignore it.
gamma : float or {"scale", "auto"}
    The named kernel's inverse width, as in exp(-gamma ‖x - z‖²). Raise it for a wigglier fit, or let
    `KernelSearchCV` choose. "scale" is 1/(features × the variance of X), and "auto" is 1/features.
coef0 : float
    The constant in the "poly" and "sigmoid" kernels. Above 0, it gives "poly" the lower powers too.
"""

_PROBLEM = """
C : float
    The cost of the loss beside ½‖h‖², which is 1/(2nλ). Lower it if the model overfits or the rows are noisy, and
    raise it if it underfits.
lam : float or None
    The penalty λ, which is 1/(2nC), where n is the sum of the sample weights. None means C = 1. Raise it for a
    smoother fit, or let `KernelSearchCV` choose. With 0 the fit interpolates, or has a hard margin, if the loss is
    the squared one or is convex with kinks.
null_space : {"auto", "constant", "linear"}, int, callable or None
    What goes unpenalised: the polynomials of a degree, or the columns that a function of X returns. "auto" is the
    constant, or more if the kernel needs it. Use "linear" to keep a trend beyond the data.
class_weight : dict, "balanced" or None
    What multiplies the cost of each class's rows. "balanced" gives every class the same total weight. Use it when a
    rare class matters as much as a common one.
probability : bool
    Whether to offer `predict_proba`, by fitting Platt's sigmoid to held-out scores. That takes a few more fits, and
    never changes `predict`.
decision_function_shape : {"ovr", "ovo"}
    With three or more classes, whether `decision_function` has a column for each class or for each pair. It does not
    change the fit.
break_ties : bool
    Whether tied votes go to the most confident class, and not to the first. Set it to make `predict` agree with the
    largest column of `decision_function`.
"""

_CENTERS = """
n_centers : int or None
    Restrict h to the span of this many centres (Nyström's method), when there are too many rows for an exact fit.
    More centres are slower, and nearer to the exact fit. The loss must be convex. X may then be a memory-mapped
    array, or a Dask array or data frame.
centers : {"uniform", "pivoted"} or collection of points
    The centres are rows drawn uniformly, or by randomly pivoted Cholesky; or else these points. "pivoted" takes longer
    to choose, and covers small clusters better.
random_state : int, RandomState or None
    It seeds the draw of the centres. An exact fit draws nothing.
"""

_RUNNING = """
tol : float
    The largest violation of the optimality conditions that counts as converged. Lower it to compare a fit with a
    calculation by hand; predictions seldom need that.
shrinking : bool
    Whether the solver sets aside rows that cannot violate the optimality conditions. It changes only the time.
cache_size : float or None
    The most memory for kernel values, in MB. None is a quarter of the machine's. Raise it for a kernel that is slow
    to evaluate, or when an error asks for more.
max_iter : int
    The most steps of the solver for each problem, where -1 means no limit. `max_time` is the easier bound to choose.
max_time : float or None
    Seconds after which the fit stops, warns, and keeps a usable model. None means no limit.
warm_start : bool
    Whether to start from the last fit's coefficients. It saves time after a small change, or resumes a stopped fit.
n_jobs : int or None
    The number of threads. None is what `joblib.parallel_config` sets, or else all the cores that this process may
    use. The result does not depend on it, but for rounding. Lower it to share the machine.
verbose : bool
    Whether to show a progress bar, which is worth having on a long fit.
"""

_FITTED = """
function_ : mercer.kernels.Expansion
    The fitted f, which can be evaluated, added, split and plotted. It may have several outputs.
certificate_ : mercer.problems.Certificate
    Whether the optimum was reached, with the primal and dual objectives, measured in float64.
kernel_ : mercer.kernels.Kernel
    The kernel that was used, with `gamma` and any other constant from the data as a number.
loss_ : mercer.losses.Loss
    The loss that was used.
lam_ : float
    The λ that was used.
C_ : float
    The same penalty as a cost: 1/(2nλ).
null_space_ : callable
    The unpenalised functions. It takes n rows to a matrix with a column for each function.
support_ : ndarray of shape (centres,)
    The row number of each centre of `function_`; in an SVM, of each support vector. A classifier's are in order of
    class. It is empty if the centres were given.
support_vectors_ : ndarray or sparse matrix of shape (centres, features)
    Those rows, with zeros in the columns that the kernel ignores. It is empty for a precomputed kernel.
n_support_ : ndarray of shape (classes,) or (1,)
    The number of support vectors of each class, or their total if there are no classes.
dual_coef_ : ndarray of shape (outputs, centres)
    The support vectors' signed coefficients; sparse if X was. `primal_dual` gives α for every row.
coef_ : ndarray or sparse matrix of shape (outputs, features)
    The weights w of h(x) = w·x. They exist only for a linear kernel or a `FeatureMap`.
intercept_ : ndarray of shape (outputs,)
    The constant in each output of f.
center_weights_ : ndarray of shape (centres,)
    With the squared loss, each centre's sample weight, which standard errors need. It is otherwise empty.
df_ : float
    With the squared loss, the effective degrees of freedom. It is computed on first use, and needs the whole Gram
    unless the kernel is `CubicSpline`.
sigma_ : float or ndarray of shape (outputs,)
    Likewise, the noise's standard deviation: the root of the residual sum of squares over n - `df_`.
classes_ : ndarray of shape (classes,)
    The class labels, sorted.
class_weight_ : ndarray of shape (classes,)
    What multiplied the cost of each class's rows.
multi_class_ : {"ovo", "ovr", "joint", "multilabel"}
    What the outputs of f are: pairs of classes, classes, classes that were fitted together, or labels. Two classes
    have one output, and are always "ovo".
probA_ : ndarray of shape (outputs,)
    The slope A of each of Platt's sigmoids. As in LIBSVM, a pair's first class has probability 1/(1 + exp(A·d + B)),
    where d is the decision value in its favour. It is empty unless `probability=True`.
probB_ : ndarray of shape (outputs,)
    The offset B of each sigmoid.
kept_rows_ : record
    After `partial_fit` only: the `X`, `targets` and `weights` of all the rows that the model stands for.
n_iter_ : int
    The number of the solver's steps.
fit_status_ : int
    It is 0 if the fit converged, and 1 if not.
shape_fit_ : tuple of int
    The shape of the training X.
n_features_in_ : int
    The number of columns in the training X, if it had columns.
feature_names_in_ : ndarray of shape (features,)
    The names of those columns, if they were all strings.
"""

SHARED = glossary(_DATA + _KERNEL + _PROBLEM + _CENTERS + _RUNNING + _FITTED)
