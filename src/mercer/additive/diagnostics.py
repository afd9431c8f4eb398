"""What is measured of an additive fit, and the faults in its data that the user should hear of."""

import math
from typing import Any

import numpy as np

from mercer.additive.families import Binomial
from mercer.additive.outline import Outline
from mercer.additive.smoothing import Smoothed
from mercer.additive.spaces import SMOOTH
from mercer.compute.arrays import Floats
from mercer.errors import listed, warn
from mercer.terms import Cubic

_LEAST_SPARE = 0.01  # residual degrees of freedom, under which they and the residuals are both rounding error
_RESOLVED = 0.5  # of a curve's centres


def statistics(outline: Outline, fit: Smoothed) -> dict[str, Any]:
    """The fitted attributes, in the units of the user's targets and weights."""
    response = fit.response
    basis, family, y, weights, names = fit.basis, response.family, response.y, response.weights, outline.names
    n, df, unit, owners = len(y), fit.ridge.df, response.unit, fit.basis.owners + 1
    dispersion = response.pearson(fit.f).sum() / (n - df.sum()) if n - df.sum() > _LEAST_SPARE else math.nan
    scale = dispersion if family.has_scale else 1.0
    deviance, null = (weights @ family.deviance(y, f) for f in (fit.f, np.full(n, family.constant(y, weights))))
    # The inner products of the terms, about their means, under the working weights.
    A, by_term = fit.problem.A, np.where(owners[:, None] == np.arange(1, len(names) + 1), fit.coef[:, None], 0.0)
    products = (by_term.T @ A @ by_term - np.outer(*[A[0] @ by_term] * 2) / A[0, 0]) / A[0, 0]
    shares = products.sum(axis=1) / (products.sum() or 1.0)
    lams = np.exp(fit.logs) / (2 * family.factor * weights.sum())
    part_owners = owners[np.unique(basis.parts, return_index=True)[1][1:]] - 1
    return {
        "outline_": outline,
        "basis_": basis,
        "coef_": unit * fit.coef + response.origin * (owners == 0),
        "covariance_": fit.ridge.covariance * (unit**2 * scale),
        "term_variances_": unit**2 * products.diagonal(),
        "term_df_": dict(zip(names, np.bincount(owners, df, len(names) + 1)[1:].tolist(), strict=True)),
        "term_shares_": dict(zip(names, shares.tolist(), strict=True)),
        "lam_": {name: lams[part_owners == number] for number, name in enumerate(names)},
        "df_": float(df.sum()),
        "sigma_": unit * math.sqrt(scale * response.weight_unit),
        "dispersion_": float(unit**2 * dispersion * response.weight_unit),
        "deviance_explained_": float(1 - deviance / null) if null > 0 else 1.0,
        "certificate_": fit.certificate,
        "n_rows_": n,
        "n_iter_": fit.steps,
    }


def warn_of_faults(outline: Outline, rows: Floats, fit: Smoothed) -> None:
    """Warn of separated classes, of collinear terms, and of curves that far values have left with few centres."""
    basis, names, response = fit.basis, outline.names, fit.response
    if isinstance(response.family, Binomial) and (response.y * fit.f > 0).all():
        warn(
            "The terms separate the classes, so the likelihood has no maximum. A weak prior keeps the fit finite, but "
            "its probabilities are near 0 and 1. Check for a column that gives the class away."
        )
    elif (is_tied := np.square(fit.problem.dependencies).sum(axis=1) > 1e-6).any():
        tied = [names[number] for number in np.unique(basis.owners[basis.parts < 0][is_tied]) if number >= 0]
        warn(
            f"These terms are collinear: {listed(tied)}. They share their effect, so the predictions hold, but the "
            "components have huge standard errors. Leave some out."
        )
    for term, space, centers in zip(outline.mains, basis.spaces, fit.centers, strict=False):
        if not isinstance(term, Cubic) or (kept := (space.kinds == SMOOTH).sum() + 2) >= _RESOLVED * centers:
            continue
        if kept < _RESOLVED * len(np.unique(rows[:, space.columns[0]])):
            warn(
                f"The column {listed([term.column])} has values so far beyond the rest that its curve has little "
                "detail among those. Take its logarithm or, if they mark missing cells, name them in missing."
            )
