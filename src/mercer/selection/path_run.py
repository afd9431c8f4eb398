"""One path's settings, fitted and scored in turn on every fold.

Where nothing transforms X, a fold's model is fitted in place: on all the rows, with no weight outside the fold. A
weight of 0 equals no row, and each fold is formulated afresh, so `gamma="scale"`, balanced weights, n and ν's totals
are all its own. Folds whose kernels then come out equal are fitted together, and keep their shared work for the next
setting.
"""

import copy
import math
import time
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone

from mercer.compute.arrays import Floats
from mercer.compute.budget import MEGABYTE, Budget, Deadline
from mercer.data import Data
from mercer.estimators.base import KernelMachine
from mercer.fitting import Formulation, SharedWork, fit_models
from mercer.fitting.model import Solutions
from mercer.kernels.fused import FusedKernel
from mercer.selection.criteria import CRITERIA, HeldOutCriterion, LossCriterion, Unsuited
from mercer.selection.folds import (
    Fold,
    every_score,
    is_made_of_steps,
    needs_probabilities,
    only_predicts,
    ranks,
    score,
    scorers_in,
)
from mercer.selection.inner_folds import tie_folds
from mercer.selection.study import (
    FoldResult,
    Path,
    Setting,
    Study,
    final_step,
    fold_result,
    fold_scores,
    standard_error,
)
from mercer.sklearn_private import named_scorers, num_samples
from mercer.solvers import Settings
from mercer.solvers.settings import MAX_VARIABLES
from mercer.solvers.smooth.spectral import Eigenbases

_FOLDS_AT_ONCE = 10  # with more, each starts from another fold, which is then the nearer start
_LEAST_SHARE = 1 / 3  # of the rows, in a fold's training set, under which carrying the others costs more than it saves
_SPARE_MEMORY = 200 * MEGABYTE  # beyond cache_size, which lets a second path advance
_BYTES_PER_PAIR = 32  # the most that a fit needs for each pair of rows: a matrix, its factor and their copies
_STANDARD_ERRORS = 2.0  # by which a score must fall from its path's best to end the path


class _Fit(NamedTuple):
    """One fold's fitted model, with f on its test rows or its score there, if either is known.

    If each row was left out alone, `shifts` has what a ranking must take from its value.
    """

    model: BaseEstimator
    values: Floats | None = None
    test_score: float | None = None
    shifts: Floats | None = None


@dataclass(eq=False)
class _FoldGroup:
    """Folds with one kernel and coding, on the same rows: those of the fold `source`, or else all of X."""

    source: Fold | None
    example: Formulation
    shared: SharedWork = field(default_factory=SharedWork)


class PathRun:
    """The progress along a path. With `prunes`, it ends once weaker penalties are hopeless by that metric.

    Attributes
    ----------
    inherited, bequeathed : the first setting's solutions on the path before this one, and on this one.
    """

    def __init__(self, study: Study, path: Path, folds: list[Fold], prunes: str | None) -> None:
        self._study, self._path, self._folds, self._prunes = study, path, folds, prunes
        self._model = final_step(study.configured(path.common))
        first = clone(self._model).set_params(**path.changes[0])  # a misspelt name stops the search, as in scikit-learn
        self.shares_work = study.criterion != "cv" or _can_share(first, folds, study.scorer)
        if self.shares_work:
            vars(self._model).update({name: False for name in ("probability", "verbose") if hasattr(first, name)})
        whole, sizes = folds[0].whole, [len(fold.train) for fold in folds]
        self._in_place = (
            self.shares_work and whole is not None and np.mean(sizes) >= _LEAST_SHARE * num_samples(whole.X)
        )
        self._data: dict[Fold | None, Data] = {}
        self._groups: list[_FoldGroup] = []
        self._history: list[Floats] = []
        self.inherited: Solutions = {}
        self.bequeathed: Solutions = {}

    def __len__(self) -> int:
        """The number of settings that are still to do."""
        is_hopeless = self._prunes is not None and _is_hopeless(self._history)
        return 0 if is_hopeless else len(self._path.numbers) - len(self._history)

    def company(self) -> int:
        """How many paths like this may advance at once, on threads and within cache_size.

        A user's kernel or scorer may not be safe on threads.
        """
        rows = num_samples(self._study.X)
        if not self.shares_work or not only_predicts(self._study.scorer) or rows <= MAX_VARIABLES:
            return 1
        try:
            budget, _ = self._model.limits()
        except ValueError:  # the fit will say what is wrong
            return 1
        if not isinstance(getattr(self._model, "kernel", "rbf"), str | FusedKernel) or budget.threads == 1:
            return 1
        return max(1, int((budget.memory + _SPARE_MEMORY) // min(budget.memory, _BYTES_PER_PAIR * rows**2)))

    def step(self) -> tuple[int, list[FoldResult]]:
        """Do the next setting. Returns its number, and its result on each fold."""
        place, results = len(self._history), list[FoldResult]()
        change, at_once = self._path.changes[place], _FOLDS_AT_ONCE if self.shares_work else 1
        for first in range(0, len(self._folds), at_once):
            Budget.current().check()
            folds, start = self._folds[first : first + at_once], time.perf_counter()
            fits = self._fit_together(change, folds) if self.shares_work else [self._fit_plainly(change, folds[0])]
            seconds = (time.perf_counter() - start) / len(folds)
            results += [self._result(fold, fit, seconds) for fold, fit in zip(folds, fits, strict=True)]
        self._history.append(fold_scores(results, self._prunes))
        self.inherited = {}
        return self._path.numbers[place], results

    def _fit_plainly(self, change: Setting, fold: Fold) -> _Fit | Exception:
        model = clone(self._model).set_params(**change)
        try:
            X, y, params = fold.for_fitting(model)
            params = params | tie_folds(model, fold.plan, X, y)
            model.fit(X, **params) if y is None else model.fit(X, y, **params)
        except Exception as error:
            return error
        return _Fit(model)

    def _fit_together(self, change: Setting, folds: Sequence[Fold]) -> list[_Fit | Exception]:
        """Each fold's fit, or what went wrong with it."""
        model, outcomes = copy.copy(self._model), dict[Fold, _Fit | Exception]()
        vars(model).update(change)
        members: dict[_FoldGroup, dict[Fold, Formulation]] = {}
        for fold in folds:
            try:
                budget, _ = model.limits()
                with budget.without_deadline().active():
                    form = model.formulate(self._data_of(model, fold))
                members.setdefault(self._group_of(fold, form), {})[fold] = form
            except Exception as error:
                outcomes[fold] = error
        for group, forms in members.items():
            outcomes |= self._attempt(model, group, forms)
            if len(self._groups) > 1 and sum(each.shared.memory for each in self._groups) > budget.memory:
                group.shared.gram = group.shared.eigenbases = None
        if len(self._folds) > _FOLDS_AT_ONCE:
            self._groups, self._data = self._groups[:1], {None: self._data[None]} if None in self._data else {}
        return [outcomes[fold] for fold in folds]

    def _attempt(
        self, model: KernelMachine, group: _FoldGroup, forms: dict[Fold, Formulation]
    ) -> dict[Fold, _Fit | Exception]:
        """Fit a group's folds. If that fails, each tries alone, so that only those at fault are lost."""
        budget, settings = model.limits()
        if (seconds := getattr(model, "max_time", None)) is not None:
            budget = replace(budget, deadline=Deadline(seconds * len(forms), Budget.current().deadline))
        try:
            with budget.active():
                fits = self._fit_group(model, group, forms, replace(settings, finish=False))
            return dict(zip(forms, fits, strict=True))
        except Unsuited:
            raise
        except Exception as error:
            if len(forms) == 1:
                return dict.fromkeys(forms, error)
        return {fold: self._attempt(model, group, {fold: form})[fold] for fold, form in forms.items()}

    def _fit_group(
        self, model: KernelMachine, group: _FoldGroup, forms: dict[Any, Formulation], settings: Settings
    ) -> list[_Fit]:
        shared, first = group.shared, next(iter(forms.values()))
        if criterion := CRITERIA.get(self._study.criterion):
            shared.remembers = True
            fitted, solved = criterion.fit(first, settings, shared)
            model = copy.copy(model).adopt(fitted)
            if isinstance(criterion, LossCriterion):
                return [_Fit(model, test_score=-criterion.loss(solved, self._study.seed))]
            assert isinstance(criterion, HeldOutCriterion)
            values, shifts = criterion.held_out(fitted, solved, any(map(ranks, scorers_in(self._study.scorer))))
            return [_Fit(model, values, shifts=shifts)]
        if shared.gram is None:
            shared.gram = first.gram(Budget.current().memory)
            # A problem that is not convex may have other stationary points, so it starts where a plain fit does.
            rows = first.weights.nonzero()[0]
            shared.remembers = first.objective.convex and shared.gram.looks_definite(rows, centered=True)
        if shared.remembers:
            shared.eigenbases = shared.eigenbases or Eigenbases(
                len(self._path.changes) * (len(self._folds) if len(forms) > 1 else 1)
            )
            shared.inherited = {
                numbers: {fold: known[fold] for fold in forms}
                for numbers, known in self.inherited.items()
                if forms.keys() <= known.keys()
            }
            fits = fit_models(forms, settings, shared)
        else:
            fits = [fit_models({fold: form}, settings, shared)[0] for fold, form in forms.items()]
        for numbers, known in (
            shared.solutions.items() if not self._history and len(self._folds) <= _FOLDS_AT_ONCE else ()
        ):
            self.bequeathed.setdefault(numbers, {}).update(known)
        # The solver may have f on the test rows. If not, they are left to the model, unless K is stored.
        is_known = [self._in_place and (fit.h is not None or shared.gram.memory) for fit in fits]
        return [
            _Fit(copy.copy(model).adopt(fit), fit.values_at(fold.test) if known else None)
            for fold, fit, known in zip(forms, fits, is_known, strict=True)
        ]

    def _data_of(self, model: KernelMachine, fold: Fold) -> Data:
        """The fold's training rows, which are checked only once."""
        key = None if self._in_place else fold
        if key not in self._data:
            X, y, params = fold.whole if self._in_place and fold.whole else fold.for_fitting(model)
            self._data[key] = model.read(X, y, params.get("sample_weight"))
        if fold not in self._data:
            whole = self._data[None]
            self._data[fold] = whole.reweighted(np.bincount(fold.train, minlength=len(whole)))
        return self._data[fold]

    def _group_of(self, fold: Fold, form: Formulation) -> _FoldGroup:
        source = None if self._in_place else fold
        for group in self._groups:
            if group.source is source and group.example.coding == form.coding and group.example.kernel == form.kernel:
                return group
        self._groups.append(_FoldGroup(source, form))
        return self._groups[-1]

    def _test_score(self, fold: Fold, fit: _Fit) -> Any:
        def score_of(values: Floats | None) -> Any:
            return score(self._study, fold, fit.model, values, on_test=True, in_place=self._in_place)

        if fit.shifts is None or fit.values is None:
            return score_of(fit.values)
        ranked, parts = score_of(fit.values - fit.shifts), named_scorers(self._study.scorer)
        if parts is None:
            return ranked
        return score_of(fit.values) | {name: ranked[name] for name, part in parts.items() if ranks(part)}

    def _result(self, fold: Fold, fit: _Fit | Exception, seconds: float) -> FoldResult:
        study, start = self._study, time.perf_counter()
        if isinstance(fit, Exception):
            if study.error_score == "raise":
                raise fit
            test, train = (every_score(study, study.error_score) for _ in range(2))
            return fold_result(test, train, seconds, "".join(traceback.format_exception_only(fit)))
        test = fit.test_score
        if test is None:
            test = self._test_score(fold, fit)
        result = fold_result(test, None, seconds)
        result["score_time"] = time.perf_counter() - start
        if study.train_scores:
            result["train_scores"] = score(study, fold, fit.model, None, on_test=False, in_place=self._in_place)
        result["converged"] = not self.shares_work or fit.model.certificate_.converged  # a plain fit warns for itself
        return result


def _can_share(model: BaseEstimator, folds: Sequence[Fold], scorer: Any) -> bool:
    """Whether the model's answer is the same from any start, and its fit is made of the usual steps."""
    samples = [fold.whole or fold.for_fitting(model) for fold in folds if fold.error is None]
    return (
        is_made_of_steps(model)
        and model.runs_to_the_end
        and not (getattr(model, "calibrates", False) and needs_probabilities(scorer))
        and all(set(sample.params) <= {"sample_weight", "groups", "time"} for sample in samples)
    )


def _is_hopeless(history: list[Floats]) -> bool:
    """Whether the scores have clearly fallen from their best, or have risen and then stood still for three steps."""
    means = [scores.mean() if np.isfinite(scores).all() else -math.inf for scores in history]
    if len(means) < 2 or not np.isfinite(means[-1]):
        return False
    best = int(np.argmax(means))
    losses = history[best] - history[-1]
    noise = standard_error(losses if len(losses) > 1 else history[best])
    return bool(losses.mean() > _STANDARD_ERRORS * noise) or 0 < best < len(means) - 3
