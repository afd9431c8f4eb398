"""Pictures of models, explanations, searches, kernels and losses. Each takes axes as `ax`, and returns them."""

from importlib.util import find_spec

from mercer.errors import missing_extra

if find_spec("matplotlib") is None:
    raise missing_extra("Plots need matplotlib", "plot")

from mercer.plot.contours import probabilities
from mercer.plot.decisions import decision, margins
from mercer.plot.explanations import importance, influential_rows, shapley
from mercer.plot.functions import expansion, losses
from mercer.plot.searches import search
from mercer.plot.spectra import kernel
from mercer.plot.terms import components

__all__ = [
    "components",
    "decision",
    "expansion",
    "importance",
    "influential_rows",
    "kernel",
    "losses",
    "margins",
    "probabilities",
    "search",
    "shapley",
]
