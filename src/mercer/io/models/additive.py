"""The additive models and their parts in a model file, and what must hold of them when they are read."""

from typing import Any

import numpy as np

from mercer import terms
from mercer.additive import AdditiveClassifier, AdditiveRegressor
from mercer.additive.basis import AnovaBasis
from mercer.additive.families import FAMILIES
from mercer.additive.outline import Outline, is_column
from mercer.additive.spaces import BLANK, LevelSpace, SplineSpace
from mercer.io.models.entry import Entry, are_indices, are_labels, is_array, is_count, is_number, is_vector, require
from mercer.kernels import Expansion
from mercer.parameters import POSITIVE, RUNNING, check_parameters
from mercer.problems import Certificate
from mercer.tables.encoder import TableEncoder


def _outline(outline: Outline) -> None:
    require(all(isinstance(term, terms.Term) for term in outline.mains), "a main effect is no term")
    require(all(map(is_column, outline.columns)), "a term has no column")
    are_pairs = all(len(pair) == 2 and are_indices(np.array(pair), len(outline.mains)) for pair in outline.pairs)
    require(are_pairs, "an interaction is not of two main effects")
    factors = {term.column for term in outline.mains if isinstance(term, terms.Factor)}
    require(outline.levels.keys() == factors, "the factors do not have levels")
    if (encoder := outline.encoder) is not None:
        require(
            isinstance(encoder, TableEncoder) and encoder.kinds_.keys() == set(outline.columns), "a column is not read"
        )
        are_known = all(encoder.categories_.get(str(name), []) == known for name, known in outline.levels.items())
        require(are_known, "a factor's levels are not its encoder's")


def _level_space(space: LevelSpace) -> None:
    require(is_array(space.columns, (1,), "i") and is_vector(space.shares), "a factor's shares are misshapen")


def _spline_space(space: SplineSpace) -> None:
    f = space.functions
    require(isinstance(f, Expansion) and f.stored_coef.ndim == 2, "a term has no functions")
    width = f.centers.shape[1:]
    require(is_array(space.columns, width, "i") and is_array(space.origin, width), "a term's columns are misshapen")
    require(POSITIVE.accepts(space.span) and 0 <= space.blank_share <= 1, "a term's span or share is wrong")
    count = (f.stored_coef.shape[1] + (0 < space.blank_share < 1),)
    is_sound = is_array(space.sizes, count) and np.shape(space.kinds) == count and are_indices(space.kinds, BLANK + 1)
    require(is_sound, "a term's functions do not have one kind and one size each")


def _basis(outline: Outline, basis: AnovaBasis) -> None:
    require(len(basis.picks) == len(outline.names), "the terms do not have one set of functions each")
    if not basis.spaces:  # time ran out first
        require(basis.size == 1 and basis.members == [()] * len(basis.picks), "a term's functions have no space")
        return
    require(basis.members == outline.memberships, "the basis is of other terms")
    for term, space in zip(outline.mains, basis.spaces, strict=True):
        require(isinstance(space, LevelSpace | SplineSpace), "a main effect has no space")
        require([outline.columns[k] for k in space.columns] == list(term.columns), "a space has other columns")
        is_whole = isinstance(space, SplineSpace) or len(space.shares) == len(outline.levels[term.column]) + 1
        require(is_whole, "a factor's levels do not have one share each")
    for members, picks in zip(basis.members, basis.picks, strict=True):
        sizes = [len(basis.spaces[k].kinds) for k in members]
        require(all(are_indices(*each) for each in zip(picks, sizes, strict=True)), "a function is out of range")
        require(len(members) == 2 or picks.tolist() == [list(range(sizes[0]))], "a main effect lacks a function")


def _model(model: Any) -> None:
    outline, basis = model.outline_, model.basis_
    check_parameters(model, {"n_jobs": RUNNING["n_jobs"]})
    require(isinstance(outline, Outline) and isinstance(basis, AnovaBasis), "the model has no terms")
    _basis(outline, basis)
    known = getattr(model, "feature_names_in_", range(model.n_features_in_))
    require(all(column in known for column in outline.columns), "a term's column is not one of the table's")
    require(is_array(model.coef_, (basis.size,)), "the functions do not have one coefficient each")
    require(is_array(model.covariance_, (basis.size,) * 2, finite=False), "the covariance is misshapen")
    require(is_array(model.term_variances_, (len(outline.names),)), "the terms do not have one variance each")
    are_named = all(list(each) == outline.names for each in (model.term_df_, model.term_shares_, model.lam_))
    require(are_named, "the terms' statistics are under other names")
    numbers = model.df_, model.sigma_, model.dispersion_, model.deviance_explained_
    require(
        all(map(is_number, (*numbers, *model.term_df_.values(), *model.term_shares_.values()))), "a number is missing"
    )
    require(is_count(model.n_rows_, 1) and isinstance(model.certificate_, Certificate), "the fit is not described")
    require(model.loss_ in FAMILIES and model.loss_.task in (None, model.task), "the loss is of no known family")
    require(model.parameter_rules["criterion"].accepts(model.criterion_), "the criterion is unknown")


def _classifier(model: AdditiveClassifier) -> None:
    require(are_labels(model.classes_) and len(model.classes_) == 2, "there are not two classes, in order")
    _model(model)


_STATE = (
    *("outline_", "basis_", "coef_", "covariance_", "term_variances_", "term_df_", "term_shares_", "lam_", "df_"),
    *("sigma_", "dispersion_", "deviance_explained_", "certificate_", "loss_", "criterion_"),
    *("n_features_in_", "n_rows_", "n_iter_"),
)

ADDITIVE = (
    Entry("AdditiveRegressor", AdditiveRegressor, _STATE, ("feature_names_in_",), finish=_model),
    Entry("AdditiveClassifier", AdditiveClassifier, (*_STATE, "classes_"), ("feature_names_in_",), finish=_classifier),
    Entry("Outline", Outline, finish=_outline),
    Entry("AnovaBasis", AnovaBasis, derived=("owners", "kinds", "parts")),
    Entry("LevelSpace", LevelSpace, finish=_level_space),
    Entry("SplineSpace", SplineSpace, finish=_spline_space),
    *(Entry(f"{name}Term", getattr(terms, name)) for name in ("Cubic", "Factor", "Linear", "Periodic", "Surface")),
)
