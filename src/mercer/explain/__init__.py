"""Why a model answers as it does: by its input columns, and by its training rows."""

from mercer.explain.influence import influential_rows
from mercer.explain.permutation import importance
from mercer.explain.values import Shapley, shapley

__all__ = ["Shapley", "importance", "influential_rows", "shapley"]
