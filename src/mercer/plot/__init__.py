"""Pictures of models, explanations, searches and kernels. Each function takes axes as `ax`, and returns them."""

from importlib.util import find_spec

from mercer.errors import missing_extra

if find_spec("matplotlib") is None:
    raise missing_extra("Plots need matplotlib", "plot")

from mercer.plot.decisions import decision, margins
from mercer.plot.explanations import importance, influential_rows, shapley
from mercer.plot.searches import search
from mercer.plot.spectra import kernel
from mercer.plot.terms import components

__all__ = ["components", "decision", "importance", "influential_rows", "kernel", "margins", "search", "shapley"]
