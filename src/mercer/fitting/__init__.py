"""From a statement of what to fit to a fitted function. Nothing here knows of scikit-learn's conventions."""

from mercer.fitting.formulation import Formulation
from mercer.fitting.model import FittedModel, SharedWork, fit_model, fit_models

__all__ = ["FittedModel", "Formulation", "SharedWork", "fit_model", "fit_models"]
