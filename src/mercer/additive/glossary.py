"""The parameters and fitted attributes that the additive estimators share, as their docstrings describe them."""

from mercer.docstrings import glossary
from mercer.estimators.glossary import SHARED
from mercer.tables.glossary import TABLES

_PARAMETERS = """
terms : list or None
    Each is a column, a term from `mercer.terms`, or a pair of those for an interaction, which brings its main effects
    with it. A column goes by its name, or by its position from 0. A bare one is a cubic spline if it holds numbers or
    dates, and otherwise a factor. None gives a main effect to every column but a table's IDs, constants and free text.
    List them to add an interaction, to make a curve straight or periodic, or to leave a column out.
criterion : {"reml", "gcv"}
    How to choose the smoothing parameters: by the restricted likelihood, or by generalised cross-validation, which
    becomes Mallows' Cp where the dispersion is known. REML is the steadier. Use GCV to match a fit that was made by it.
n_centers : int or None
    The centres of each curve, from 4 to 2,000; a surface has three times as many. None gives each term as many as its
    degrees of freedom call for, up to 320. Set it if a curve has so many cycles that the fit takes them for noise.
cache_size : float or None
    The most memory for the fit's matrices, in MB. None is a quarter of the machine's. Raise it when an error asks for
    more.
return_std : bool
    Whether to give the standard errors too. They are Wahba's Bayesian ones, which take the smoothing parameters as
    known. Two of them either side cover about 95% of a function, on average over its points.
"""

_FITTED = """
terms_ : list
    The name of each term, by which `component` and the dicts below know it: its column, or the pair of a surface or an
    interaction. The main effects come first.
term_df_ : dict
    Each term's effective degrees of freedom: 1 for a straight line, and near 0 for a term that is not needed.
term_shares_ : dict
    Each term's share of the fit's variance. The shares sum to 1, and one can be negative if terms are correlated.
term_variances_ : ndarray of shape (terms,)
    Each term's own variance over the training rows. It is added to the squared error where the term's cell is missing.
lam_ : dict
    An array for each term, with the λ of each of its penalised parts, for columns that are mapped onto [0, 1].
df_ : float
    The effective degrees of freedom in all, the constant's included.
dispersion_ : float
    Pearson's estimate of σ², whether or not the model uses it.
deviance_explained_ : float
    The share of the constant's deviance that the terms remove. With the squared loss it is R².
intercept_ : float
    The constant. With the components and any offset, it adds up to f.
coef_ : ndarray of shape (functions,)
    The coefficient of each function in `basis_`. The first is the constant's.
covariance_ : ndarray of shape (functions, functions)
    The posterior covariance of `coef_`, from which the standard errors come.
basis_ : record
    The functions that the terms are made of.
outline_ : record
    The terms as they were understood: the main effects as `mains`, the interactions as `pairs`, and each factor's
    `levels`.
criterion_ : {"reml", "gcv"}
    The criterion that was used.
certificate_ : mercer.problems.Certificate
    Whether the fit under the chosen smoothing parameters reached its optimum.
n_iter_ : int
    The number of Fisher's scoring steps, and of the solver's steps after them.
"""

_KINDS = f"""
{TABLES["kinds"]}
    If `terms` is given, that chooses the columns, and these need be only the ones that are misread.
"""

ADDITIVE = SHARED | TABLES | glossary(_PARAMETERS + _KINDS + _FITTED)
