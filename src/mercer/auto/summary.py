"""An automatic model in words."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mercer.auto.machines import Member
from mercer.auto.reports import Estimate
from mercer.errors import counted, listed, quoted
from mercer.kernels import PoweredExponential
from mercer.tables.dates import DATE_KINDS
from mercer.tables.estimator import Line, Summary, labelled
from mercer.tables.kinds import NUMBER_KINDS

_COLUMNS_SHOWN = 8
_NEGLIGIBLE = 0.001  # of the importance
METRIC_NAMES = {"accuracy": "Accuracy", "log_loss": "Log loss", "rmse": "RMSE", "r2": "R²"}
_KINDS = {
    "number": "of numbers",
    "date": "of dates",
    "duration": "of durations",
    "category": "of categories",
    "text": "of text",
}
KERNEL_NAMES = {
    "general": "an L1 kernel plus a Euclidean one",
    "logarithmic": "an L1 kernel plus a Euclidean one, on the logarithm",
    "stepped": "a nearly additive L1 kernel with fine steps",
    "plain": "a Gaussian kernel on the columns as they are",
    "linear": "a linear kernel",
}


def summary(model: Any) -> Summary:
    lines = [("Data", f"{counted(model.n_rows_, 'row')} and {counted(model.n_features_in_, 'column')}")]
    lines += _column_lines(model) + model_lines(model) + estimate_lines(model)
    return Summary.of(lines)


def kinds_text(kinds: Mapping[str, str]) -> str:
    """How many columns there are of each kind."""
    plain = ["date" if kind in DATE_KINDS else "number" if kind in NUMBER_KINDS else kind for kind in kinds.values()]
    return ", ".join(f"{plain.count(kind):,} {words}" for kind, words in _KINDS.items() if kind in plain)


def _column_lines(model: Any) -> list[Line]:
    if model.encoder_ is None:
        return []
    texts = [kinds_text(model.encoder_.kinds_)]
    if unused := np.delete(column_names(model), model.layout_.owners).tolist():
        texts.append(f"not used: {listed(unused)}")
    return labelled("Columns", texts)


def model_lines(model: Any) -> list[Line]:
    """The members, and the columns that they lean on."""
    shares, names = model.feature_importances_, column_names(model)
    order = np.argsort(-shares, kind="stable")
    order = order[shares[order] >= min(_NEGLIGIBLE, shares.max())]
    texts = [", ".join(f"{quoted(names[k])} {shares[k]:.1%}" for k in order[:_COLUMNS_SHOWN])]
    texts[0] += f" and {len(order) - _COLUMNS_SHOWN:,} more" * (len(order) > _COLUMNS_SHOWN)
    if idle := len(shares) - len(order):
        texts.append(f"{counted(idle, 'column')} with under {_NEGLIGIBLE:.1%}")
    members = [_described(*pair, model) for pair in zip(model.members_, model.blend_.shares, strict=True)]
    lines = labelled("Kernels", members) + labelled("Importance", texts)
    if model.status_ == "max_time":
        lines.append(("Time", f"max_time={model.max_time} s ran out, so this is the best model so far"))
    return lines


def estimate_lines(model: Any) -> list[Line]:
    """The scores to expect on new rows."""
    lines = [(METRIC_NAMES[name], _worded(name, estimate)) for name, estimate in model.estimates_.items()]
    return [
        *lines,
        ("", f"on {counted(model.n_tested_, 'held-out row')}, which had no part in their own kernels or fits"),
    ]


def _worded(metric: str, estimate: Estimate) -> str:
    """Errors have four digits, and shares three decimals."""
    is_plain = metric == "rmse" and 1000 <= estimate.score < 1e15
    style = ",.0f" if is_plain else ".4g" if metric == "rmse" else "z.3f"
    score, low, high, baseline = (format(v, style) for v in (estimate.score, *estimate.interval, estimate.baseline))
    return f"{score} (95% interval {low} to {high}); baseline {baseline}"


def _described(member: Member, share: float, model: Any) -> str:
    machine = member.machine
    parts = [part for part in machine.kernel_.get_params().values() if isinstance(part, PoweredExponential)]
    learned = "".join(f"exponent {part.exponent:.2g}, " for part in parts) + f"λ = {machine.lam_:.2g}"
    rows = counted(member.rows, "row")
    if machine.has_centers:
        fit = f"approximated by {len(machine.dual_coef_):,} centres on {rows}"
    else:
        fit = f"exact on {rows}" if member.rows == model.n_distinct_ else f"with a sample of {rows} as its centres"
    return f"{share:.0%}: {KERNEL_NAMES[member.name]} ({learned}), {fit}"


def column_names(model: Any) -> Any:
    return getattr(model, "feature_names_in_", np.array([f"x{k}" for k in range(model.n_features_in_)], object))
