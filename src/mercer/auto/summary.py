"""An automatic model in words."""

from typing import Any

import numpy as np

from mercer.auto.machines import Member
from mercer.errors import counted, listed, quoted
from mercer.kernels import PoweredExponential
from mercer.tables.dates import DATE_KINDS

_COLUMNS_SHOWN = 8
_NEGLIGIBLE = 0.001  # of the importance
_METRICS = {"accuracy": "Accuracy", "log_loss": "Log loss", "rmse": "RMSE", "r2": "R²"}
_KINDS = {
    "number": "of numbers",
    "date": "of dates",
    "duration": "of durations",
    "category": "of categories",
    "text": "of text",
}
_KERNELS = {
    "general": "an L1 kernel plus a Euclidean one",
    "logarithmic": "the same kernels on the target's logarithm",
    "stepped": "a nearly additive L1 kernel with fine steps",
    "linear": "a linear kernel",
}

Line = tuple[str, str]  # a label, which is empty if the line goes on from the last, and a text


class Summary(str):
    """Text that shows as it is, at a prompt and in a notebook."""

    __repr__ = str.__str__


def summary(model: Any) -> Summary:
    lines = [("Data", f"{counted(model.n_rows_, 'row')} and {counted(model.n_features_in_, 'column')}")]
    lines += column_lines(model) + model_lines(model) + estimate_lines(model)
    return Summary("\n".join(f"{label:<12} {text}" for label, text in lines))


def column_lines(model: Any) -> list[Line]:
    """How the columns were read."""
    if (encoder := model.layout_.encoder) is None:
        return []
    kinds = [
        "date" if kind in DATE_KINDS else "number" if kind == "unscaled" else kind for kind in encoder.kinds_.values()
    ]
    texts = [", ".join(f"{kinds.count(kind):,} {words}" for kind, words in _KINDS.items() if kind in kinds)]
    if unused := np.delete(_names(model), model.layout_.owners).tolist():
        texts.append(f"not used, being IDs, constant or with no repeated value: {listed(unused)}")
    return _labelled("Columns", texts)


def model_lines(model: Any) -> list[Line]:
    """The members, and the columns that they lean on."""
    shares, names, order = (
        model.feature_importances_,
        _names(model),
        np.argsort(-model.feature_importances_, kind="stable"),
    )
    order = order[shares[order] >= min(_NEGLIGIBLE, shares.max())]
    texts = [", ".join(f"{quoted(names[k])} {shares[k]:.1%}" for k in order[:_COLUMNS_SHOWN])]
    texts[0] += f" and {len(order) - _COLUMNS_SHOWN:,} more" * (len(order) > _COLUMNS_SHOWN)
    if idle := len(shares) - len(order):
        texts.append(f"{counted(idle, 'column')} with under {_NEGLIGIBLE:.1%}")
    members = [_described(*pair, model) for pair in zip(model.members_, model.blend_.shares, strict=True)]
    lines = _labelled("Kernels", members) + _labelled("Importance", texts)
    if model.status_ == "max_time":
        lines.append(("Time", f"max_time={model.max_time} s ran out, so this is the best model so far"))
    return lines


def estimate_lines(model: Any) -> list[Line]:
    """The scores to expect on new rows."""
    lines = [(_METRICS[name], str(estimate)) for name, estimate in model.estimates_.items()]
    return [
        *lines,
        ("", f"on {counted(model.n_tested_, 'held-out row')}, which had no part in their own kernels or fits"),
    ]


def _described(member: Member, share: float, model: Any) -> str:
    machine = member.machine
    parts = [part for part in machine.kernel_.get_params().values() if isinstance(part, PoweredExponential)]
    kernel = _KERNELS[member.name] + "".join(f" (exponent {part.exponent:.2g})" for part in parts)
    rows = counted(member.rows, "row")
    if machine.has_centers:
        fit = f"approximated by {len(machine.dual_coef_):,} centres on {rows}"
    else:
        fit = f"exact on {rows}" if member.rows == model.n_distinct_ else f"with a sample of {rows} as its centres"
    return f"{share:.0%}: {kernel}, {fit}, λ = {machine.lam_:.2g}"


def _names(model: Any) -> Any:
    return getattr(model, "feature_names_in_", np.array([f"x{k}" for k in range(model.n_features_in_)], object))


def _labelled(label: str, texts: list[str]) -> list[Line]:
    return [("" if number else label, text) for number, text in enumerate(texts)]
