"""Which criteria there are, and which estimators each one suits."""

from typing import Any

NAMES = ("cv",)
HELD_OUT = ("cv",)


def check_search(search: Any, has_groups: bool) -> None: ...
def check_estimator(criterion: str, estimator: Any) -> None: ...
def scorer_for(search: Any, scorer: Any) -> Any:
    return scorer


class Judge:
    pass
