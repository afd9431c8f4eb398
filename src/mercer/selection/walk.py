"""One path's settings, fitted and scored in turn on every fold."""

import math
import time
import traceback
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import _num_samples

from mercer.compute.arrays import Floats
from mercer.compute.host import configured_jobs, memory_bytes, thread_count
from mercer.estimators.base import KernelMachine
from mercer.kernels.base import FusedKernel
from mercer.selection.criteria import Unsuited
from mercer.selection.folds import Fold
from mercer.selection.judge import judge
from mercer.selection.scoring import failed_scores, needs_probabilities, only_predicts, score
from mercer.selection.sharing import SharedFits, can_share
from mercer.selection.study import Path, Result, Setting, Study, final_step, fold_scores, standard_error
from mercer.selection.team import BATCH, Context, Seeds
from mercer.solvers import Monitor
from mercer.solvers.dual.block import MAX_VARIABLES

_MEMORY_SHARE = 0.5  # of the machine's memory, for all the paths that advance at once
_BYTES_PER_PAIR = 32  # the most that a fit needs for each pair of rows: a matrix, its factor and their copies
_STANDARD_ERRORS = 2.0  # by which a score must fall from its path's best to end the path


class Walk:
    """The progress along a path. With `prunes`, it ends once weaker penalties are hopeless by that metric."""

    def __init__(self, study: Study, path: Path, folds: list[Fold], monitor: Monitor, prunes: str | None) -> None:
        self._study, self._path, self._folds, self._monitor, self._prunes = study, path, folds, monitor, prunes
        self._model = model = final_step(study.configured(path.common))
        model = clone(model).set_params(**path.changes[0])  # a misspelt name stops the search, as in scikit-learn
        self._history: list[Floats] = []
        self._fits, self._context = None, Context(path.changes, len(folds), monitor)
        calibrates = getattr(model, "_calibrates", False) and needs_probabilities(study.scorer)
        if isinstance(model, KernelMachine) and model.n_jobs is None:
            # joblib's setting holds for this thread alone, and the fits may run on others.
            self._model.n_jobs = study.n_jobs or (thread_count() if configured_jobs() else None)
        if study.criterion != "cv" or (can_share(model, folds) and not calibrates):
            if getattr(model, "_calibrates", False):
                self._model.probability = False
            self._fits = SharedFits(self._model, folds, self._context)

    def __len__(self) -> int:
        """The number of settings that are still to do."""
        is_hopeless = self._prunes is not None and _is_hopeless(self._history)
        return 0 if is_hopeless else len(self._path.numbers) - len(self._history)

    @property
    def shares_work(self) -> bool:
        return self._fits is not None

    @property
    def n_jobs(self) -> int | None:
        n_jobs = self._study.n_jobs or getattr(self._model, "n_jobs", None)
        return n_jobs if KernelMachine._rules["n_jobs"].accepts(n_jobs) else 1  # the fit will say what is wrong

    def company(self) -> int:
        """How many paths like this may advance at once, on threads.

        A user's kernel or scorer may not be safe on them, and a plain fit could not be interrupted there.
        """
        rows, model = _num_samples(self._study.X), self._model
        if self._fits is None or not only_predicts(self._study.scorer) or rows <= MAX_VARIABLES:
            return 1
        if not isinstance(model.kernel, str | FusedKernel) or not model._rules["cache_size"].accepts(model.cache_size):
            return 1
        need = min(model._budget(), _BYTES_PER_PAIR * rows**2) + _bytes_of(self._study.X) * 2 * min(
            len(self._folds), BATCH
        )
        return max(1, int(_MEMORY_SHARE * memory_bytes() // need))

    def inherit(self, seeds: Seeds) -> None:
        """Let the first setting start from another path's first solutions."""
        self._context.inherited = seeds

    def bequest(self) -> Seeds:
        """Hand over this path's first solutions."""
        seeds, self._context.bequeathed, self._context.inherited = self._context.bequeathed, {}, {}
        return seeds

    def step(self) -> tuple[int, list[Result]]:
        """The next setting's number, and its result on each fold."""
        place, results = len(self._history), list[Result]()
        change = self._path.changes[place]
        for first in range(0, len(self._folds), BATCH):
            results += self._evaluate(change, self._folds[first : first + BATCH])
        self._history.append(fold_scores(results, self._prunes))
        return self._path.numbers[place], results

    def _evaluate(self, change: Setting, folds: Sequence[Fold]) -> Iterator[Result]:
        self._monitor.out_of_time()
        if self._fits is None:
            yield from (self._fit_plainly(change, fold) for fold in folds)
            return
        start = time.perf_counter()
        if self._study.criterion != "cv":
            try:
                member, verdict = judge(self._study, self._fits, change, folds[0])
            except Unsuited:
                raise
            except Exception as error:
                yield self._failure(error, time.perf_counter() - start)
            else:
                yield self._scored(folds[0], member.model, time.perf_counter() - start, member.values, verdict)
            return
        outcomes = self._fits.fit(change, folds)
        seconds = (time.perf_counter() - start) / len(folds)
        for outcome in outcomes:
            if isinstance(outcome, Exception):
                yield self._failure(outcome, seconds)
            else:
                yield self._scored(outcome.fold, outcome.model, seconds, outcome.values)

    def _fit_plainly(self, change: Setting, fold: Fold) -> Result:
        self._monitor.out_of_time()
        model, start = clone(self._model).set_params(**change), time.perf_counter()
        try:
            X, y, params = fold.for_fitting(model)
            model.fit(X, **params) if y is None else model.fit(X, y, **params)
        except Exception as error:
            return self._failure(error, time.perf_counter() - start)
        return self._scored(fold, model, time.perf_counter() - start)

    def _scored(self, fold: Fold, model: Any, seconds: float, values: Floats | None = None, test: Any = None) -> Result:
        """`values` is f on the test rows, and `test` the score there, if either is known."""
        study, start, in_place = self._study, time.perf_counter(), self._fits is not None and self._fits.in_place
        if test is None:
            test = score(study, fold, model, values, on_test=True, in_place=in_place)
        scoring = time.perf_counter() - start
        train = score(study, fold, model, None, on_test=False, in_place=in_place) if study.train_scores else None
        converged = self._fits is None or model.certificate_.converged  # a plain fit has warned for itself
        return Result(
            test_scores=test,
            train_scores=train,
            fit_time=seconds,
            score_time=scoring,
            fit_error=None,
            converged=converged,
        )

    def _failure(self, error: Exception, seconds: float) -> Result:
        if self._study.error_score == "raise":
            raise error
        test, train = failed_scores(self._study), failed_scores(self._study)
        text = "".join(traceback.format_exception_only(error))
        return Result(
            test_scores=test, train_scores=train, fit_time=seconds, score_time=0.0, fit_error=text, converged=True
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


def _bytes_of(X: Any) -> int:
    """Roughly what a copy of X takes."""
    return 12 * X.nnz if hasattr(X, "nnz") else 8 * math.prod(getattr(X, "shape", (len(X),)))
