"""The work on a fold that does not depend on its targets, done once for many of them."""

import copy
from dataclasses import replace
from typing import Any

from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags

from mercer.compute.arrays import Floats
from mercer.estimators.base import KernelMachine
from mercer.estimators.linear import LinearMachine
from mercer.fitting import SharedWork, fit_models
from mercer.kernels import Kernel
from mercer.kernels.given import Precomputed
from mercer.selection.folds import is_made_of_steps, reads_targets, transformers
from mercer.selection.study import final_step, prepares_rows
from mercer.validation.trial import Sample

_STORED_ROWS = 4000  # of a fold whose kernel matrix is kept: 128 MB


def prepared(model: Any, train: Sample, test: Sample, calibrates: bool) -> tuple[Any, Sample, Sample]:
    """An equal model and rows, which are transformed and turned into kernel values as far as they can be.

    Without `calibrates`, the model need have no probabilities.
    """
    if isinstance(model, Pipeline):
        if type(model) is not Pipeline or not all(
            map(_ignores_targets, transformers(model))
        ):  # a subclass may resample
            return model, train, test
        if transformers(model):
            head = clone(model[:-1])
            train = replace(train, X=head.fit_transform(train.X))
            test = replace(test, X=head.transform(test.X))
        return prepared(final_step(model), train, test, calibrates)
    is_wrapped = prepares_rows(model)
    if not is_made_of_steps(model.estimator if is_wrapped else model) or train.plan.size > _STORED_ROWS:
        return model, train, test
    if isinstance(model.estimator if is_wrapped else model, LinearMachine):  # it takes no kernel
        return model, train, test
    fitted = train.fit(clone(model))
    machine = fitted.estimator_ if is_wrapped else fitted
    kernel, null_space = machine.kernel_, getattr(machine, "null_space", "constant")
    if kernel.null_space_degree > 0 or null_space not in ("auto", "constant", None):  # they need the features
        return model, train, test
    X, Z = (fitted.features(part.X) if is_wrapped else part.X for part in (train, test))
    if not isinstance(kernel, Precomputed):
        X, Z = kernel(X), kernel(Z, X)
    machine = clone(machine).set_params(kernel="precomputed")
    if getattr(machine, "calibrates", False) and not (calibrates or is_wrapped):
        machine.probability = False
    on_matrix = _OnMatrix(machine, kernel)
    if is_wrapped:
        scale = model.scale or fitted.preparation_ is not None
        on_matrix = clone(model).set_params(estimator=on_matrix, scale=scale, keep_outliers=True)
    return on_matrix, replace(train, X=X), replace(test, X=Z)


def _ignores_targets(step: Any) -> bool:
    """Only scikit-learn's transformers and Mercer's can be trusted to say so."""
    inner = step.get_params().values() if hasattr(step, "get_params") else ()
    parts = [part for part in (step, *inner) if hasattr(part, "transform")]
    return not reads_targets(step) and all(type(part).__module__.startswith(("sklearn.", "mercer.")) for part in parts)


class _OnMatrix(BaseEstimator):
    """Stands in for a machine on precomputed values of a known kernel. Its `fit` returns a fitted machine.

    That fit has no final audit, and the matrix is not tested for definiteness. Each would cost as much as the rest.
    """

    def __init__(self, machine: KernelMachine, kernel: Kernel) -> None:
        self.machine, self.kernel = machine, kernel

    def fit(self, X: Floats, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None) -> Any:
        machine = self.machine
        budget, settings = machine.limits()
        with budget.active():
            data = machine.read(X, y, sample_weight)
            if getattr(machine, "calibrates", False) and (groups is not None or time is not None):
                data = data.with_plan(groups, time)
            form = machine.formulate(data)
            gram = form.gram(budget.memory)
            gram.definite, gram.needs_null_space = self.kernel.definite, self.kernel.null_space_degree >= 0
            (fitted,) = fit_models({None: form}, replace(settings, finish=False), SharedWork(gram))
        return copy.copy(machine).adopt(fitted)

    def __sklearn_clone__(self) -> "_OnMatrix":
        return self

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.machine)
