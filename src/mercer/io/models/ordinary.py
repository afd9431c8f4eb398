"""scikit-learn's other steps and wrappers, which a model file holds by one rule: their parameters and attributes.

Only the classes and functions that are listed here can be named by a file. They compute with NumPy and SciPy, which
check their own bounds, and touch no file. Trees, neighbours and clusters are absent, since their compiled code trusts
its arrays.
"""

import functools
import importlib
from typing import Any

import numpy as np

from mercer.estimators.base import FEATURES
from mercer.io.models.entry import Entry, require

PREFIX = "sklearn."  # of their names in a file

_CLASSES = {
    "compose": "TransformedTargetRegressor",
    "cross_decomposition": "PLSRegression",
    "decomposition": "FactorAnalysis FastICA IncrementalPCA KernelPCA PCA SparsePCA TruncatedSVD",
    "discriminant_analysis": "LinearDiscriminantAnalysis",
    "ensemble": "BaggingClassifier BaggingRegressor StackingClassifier StackingRegressor VotingClassifier "
    "VotingRegressor",
    "feature_extraction": "DictVectorizer",
    "feature_extraction.text": "HashingVectorizer",
    "feature_selection": "GenericUnivariateSelect RFE RFECV SelectFdr SelectFpr SelectFromModel SelectFwe SelectKBest "
    "SelectPercentile SequentialFeatureSelector VarianceThreshold",
    "impute": "KNNImputer",
    "kernel_approximation": "Nystroem RBFSampler",
    "linear_model": "Lasso LinearRegression LogisticRegression Ridge RidgeCV",
    "multiclass": "OneVsOneClassifier OneVsRestClassifier _ConstantPredictor",
    "multioutput": "ClassifierChain MultiOutputClassifier MultiOutputRegressor RegressorChain",
    "pipeline": "FeatureUnion",
    "preprocessing": "Binarizer KBinsDiscretizer KernelCenterer LabelBinarizer LabelEncoder PolynomialFeatures "
    "PowerTransformer QuantileTransformer SplineTransformer TargetEncoder",
    "random_projection": "GaussianRandomProjection SparseRandomProjection",
}
MODULES = {name: f"sklearn.{module}" for module, names in _CLASSES.items() for name in names.split()}

SCORES = ("chi2", "f_classif", "f_regression", "mutual_info_classif", "mutual_info_regression", "r_regression")
_FUNCTIONS = {
    **{name: "numpy" for name, value in vars(np).items() if isinstance(value, np.ufunc)},
    **dict.fromkeys(("expit", "logit"), "scipy.special"),
    **dict.fromkeys(SCORES, "sklearn.feature_selection"),
}


@functools.cache
def ordinary_entry(name: str) -> Entry:
    """That of a class in `MODULES`. Its module is imported only now, since all of them would take a second."""
    cls = getattr(importlib.import_module(MODULES[name]), name)
    return Entry(PREFIX + name, cls, optional=FEATURES, foreign=True, outlined=True)


def function_name(value: Any) -> str | None:
    """The name of a function that a file may hold, such as `np.log1p` or a selector's score; None for anything else."""
    name = getattr(value, "__name__", None)
    return name if isinstance(name, str) and name in _FUNCTIONS and function_named(name) is value else None


def function_named(name: str) -> Any:
    require(name in _FUNCTIONS, f"the function {name!r} is unknown")
    return getattr(importlib.import_module(_FUNCTIONS[name]), name)
