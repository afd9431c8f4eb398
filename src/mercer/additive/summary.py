"""An additive model in words."""

import math
from typing import Any

from mercer.additive.families import FAMILIES, Gamma, Poisson
from mercer.additive.outline import Name, Outline
from mercer.errors import counted, quoted
from mercer.tables.estimator import Line, labelled
from mercer.terms import Factor, Periodic


def term_label(name: Name) -> str:
    """A term's name as text, such as `age × dose`. A matrix's columns are x0, x1 and so on."""
    if isinstance(name, tuple):
        return " × ".join(map(term_label, name))
    return quoted(name)[1:-1] if isinstance(name, str) else f"x{name}"


def additive_lines(model: Any) -> list[Line]:
    """The response, a table of the terms, and how well they fit."""
    outline, family = model.outline_, FAMILIES[model.loss_]
    fixed = {"offset": outline.offset, "exposure": outline.exposure}
    response = [family.title, *(f"{role} {quoted(column)}" for role, column in fixed.items() if column is not None)]
    lines = [("Response", "; ".join(response)), *labelled("Terms", _table(model))]
    lines.append(("Smoothing", f"by {model.criterion_.upper()}: {model.df_:.2f} degrees of freedom, with the constant"))
    if math.isnan(model.sigma_):
        lines.append(("σ", "unknown, since no rows are left over to estimate it"))
    elif family.has_scale:
        lines.append(("σ", f"{model.sigma_:.4g}" + " of the mean" * isinstance(family, Gamma)))
    elif isinstance(family, Poisson):
        taken = "taken as 1" if model.sigma_ == 1 else "so the fit is quasi-Poisson"
        lines.append(("Dispersion", f"{model.dispersion_:.3g} times the Poisson variance, {taken}"))
    return [*lines, ("Deviance", f"{model.deviance_explained_:.1%} explained")]


def _table(model: Any) -> list[str]:
    """The columns are lined up under their headings."""
    rows = [("term", "kind", "df", "share of the fit")]
    for number, name in enumerate(model.terms_):
        numbers = f"{model.term_df_[name]:z.2f}", f"{model.term_shares_[name]:z.1%}"
        rows.append((term_label(name), _kind(model.outline_, number), *numbers))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(format, row, map("{}{}".format, "<<>>", widths))) for row in rows]


def _kind(outline: Outline, number: int) -> str:
    term, *others = outline.members(number)
    if others:
        return "interaction"
    if isinstance(term, Factor):
        return f"factor of {counted(len(outline.levels[term.column]), 'level')}"
    return f"period of {term.period:g}" if isinstance(term, Periodic) else type(term).__name__.lower()
