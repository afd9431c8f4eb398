"""Which criteria there are, and what each one suits."""

from typing import Any

from sklearn.utils import get_tags

from mercer import losses
from mercer.estimators.base import KernelMachine
from mercer.estimators.restricted import is_restricted
from mercer.selection.folds import transformers
from mercer.selection.scoring import loss_of, needs_probabilities, only_predicts
from mercer.selection.study import final_step

NAMES = ("cv", "loo", "alo", "gacv", "rangacv", "gcv")
HELD_OUT = ("cv", "loo", "alo")  # these give held-out values, which any scorer can judge


class Unsuited(ValueError):
    """The criterion cannot judge this estimator. It stops the search, where another error would fail one setting."""


def suitable(model: Any) -> list[str]:
    """The criteria that can judge an estimator."""
    if not isinstance(model, KernelMachine) or is_restricted(model):
        return ["cv"]
    loss = loss_of(model)
    if loss is None or not loss.convex:
        return ["cv", "loo"] if loss is None else ["cv"]
    if type(loss) in (losses.Hinge, losses.Logistic):
        return ["cv", "loo", "alo", "gacv", "rangacv"]
    return ["cv", "loo", "alo", "gcv"] if type(loss) is losses.Squared else ["cv", "loo", "alo"]


def check_estimator(criterion: str, estimator: Any, scorer: Any) -> None:
    model = final_step(estimator)
    if criterion not in (names := suitable(model)):
        raise Unsuited(f"criterion={criterion!r} does not suit {model!r}. Use {_listed(names)}.")
    if supervised := [step for step in transformers(estimator) if _reads_targets(step)]:
        raise Unsuited(
            f"criterion={criterion!r} fits the transformers once, on all the rows, so {supervised[0]!r} would see "
            "the targets that are held out. Use 'cv'."
        )
    if getattr(model, "_calibrates", False) and needs_probabilities(scorer):
        raise Unsuited(f"criterion={criterion!r} gives held-out scores, but not Platt's probabilities. Use 'cv'.")


def check_search(search: Any, scorer: Any, params: dict[str, Any]) -> None:
    """Refuse whatever a criterion other than "cv" would have to ignore."""
    criterion = search.criterion
    if params.get("groups") is not None or not (search.cv is None or isinstance(search.cv, int)):
        raise Unsuited(
            f"criterion={criterion!r} leaves out one row at a time, so it cannot honour groups or a splitter. "
            "Only 'cv' can."
        )
    if criterion not in HELD_OUT and (search.scoring is not None or search.return_train_score):
        raise Unsuited(
            f"criterion={criterion!r} is a score of its own. "
            f"With scoring or return_train_score, use {_listed(HELD_OUT)}."
        )
    if not only_predicts(scorer):
        raise Unsuited(
            f"criterion={criterion!r} gives held-out values, and no model to pass to a scoring function. "
            "Use a scorer's name or make_scorer, or 'cv'."
        )


def _reads_targets(step: Any) -> bool:
    """The step itself or, as in a `ColumnTransformer`, any inside it."""
    parts = [step, *step.get_params().values()] if hasattr(step, "get_params") else []
    return any(
        hasattr(part, "transform") and hasattr(part, "__sklearn_tags__") and _needs_y(part)
        for part in parts
        if not isinstance(part, type)
    )


def _needs_y(step: Any) -> bool:
    return bool(get_tags(step).target_tags.required or hasattr(step, "estimator") or hasattr(step, "score_func"))


def _listed(names: Any) -> str:
    return " or ".join(map(repr, names))
