"""The search that users call."""

import math
import warnings
from dataclasses import replace
from functools import partial
from numbers import Real
from time import perf_counter
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.callback import with_callbacks
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import get_tags, indexable
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from mercer import parameters
from mercer.compute.arrays import Floats
from mercer.compute.budget import Budget, Cancelled
from mercer.data.folds import FoldPlan
from mercer.estimators import KernelRegressor
from mercer.selection import criteria
from mercer.selection.folds import HeldOutLoss, every_score, majority_score
from mercer.selection.inner_folds import tie_folds, weight_keyword
from mercer.selection.ranges import Axis, Exploration, choose_axes
from mercer.selection.schedule import Scheduler, SearchClock
from mercer.selection.screening import screening_study
from mercer.selection.space import SearchSpace
from mercer.selection.study import (
    FoldResult,
    Results,
    SearchTask,
    Setting,
    Study,
    final_step,
    fold_result,
    machine_of,
    task_data,
)
from mercer.sklearn_private import (
    BaseSearchCV,
    check_method_params,
    insert_error_scores,
    num_samples,
    report_fit_failures,
    search_estimator_has,
    search_scorer,
)

__all__ = ["KernelSearchCV"]


class KernelSearchCV(BaseSearchCV):
    """A search for an estimator's penalty and kernel. It takes the place of `GridSearchCV`, and needs no grid.

    Once it is fitted, it predicts, scores and transforms as the best estimator does.

    Parameters
    ----------
    estimator : estimator
        One of Mercer's, alone or inside a `Pipeline`, a `PreparedModel` or a wrapper such as `OneVsRestClassifier`.
    param_grid : dict, or list of dicts and names, default=None
        The values to try for each parameter, or distributions to draw them from. By default the penalty and the
        kernel's width are searched over ranges chosen from the data. A name, as in `["C"]`, asks for such a range. So
        does a grid for other steps alone, for those that are left at their defaults.
    cv : int, splitter or iterable of splits, default=None
        By default there are five shuffled folds, stratified for classes, which follow `groups` and `time`. A number
        follows those too, and otherwise gives scikit-learn's unshuffled folds. Only `criterion="cv"` uses it.
    scoring : str, callable, list or dict, default=None
        A scorer's name, such as "roc_auc"; a function of an estimator, X and y; or several of those. Higher is better.
        By default it is the estimator's `score`; for a `KernelRegressor`, its loss, negated.
    criterion : {"cv", "loo", "alo", "gacv", "rangacv", "gcv"}, default="cv"
        Cross-validation; exact or approximate leave-one-out; generalized approximate cross-validation or its
        randomized form; or generalized cross-validation. The last four need one fit for each setting, so they are
        quicker. They are losses, and are reported negated. Only "cv" can follow groups or dates.
    n_iter : int, default=None
        The number of settings to draw from `param_grid`. By default a grid is tried whole, and distributions 10 times.
    refit : bool, str or callable, default=True
        Whether to fit the best setting on all the rows; with several scorers, the name of the one that chooses; or
        a function from `cv_results_` to the chosen index.
    n_jobs : int, default=None
        The number of threads; by default, what `joblib.parallel_config` sets, or else all the cores. If that names a
        backend, its workers are used.
    verbose : bool, default=False
        Whether to show a progress bar.
    max_time : float, default=None
        Seconds for the search and its refit. If they run out, it warns and chooses among the finished settings.
        Ctrl-C does the same.
    error_score : float or "raise", default=nan
        The score of a fit that fails. Use "raise" to see why it does.
    return_train_score : bool, default=False
        Whether `cv_results_` also has the scores on the training rows, which show overfitting and take longer.
    pre_dispatch : int or str, default="2*n_jobs"
        With a joblib backend, the most jobs that are sent out at once. Lower it if they fill memory.
    random_state : int, RandomState or None, default=0
        It seeds the default folds, the draws of `n_iter`, and the probes of "rangacv".

    Attributes
    ----------
    status_ : {"complete", "max_time", "interrupted"}
        How the search ended.
    cv_results_ : dict of ndarray of shape (settings,)
        The parameters, scores, ranks and times of each setting that was finished. `pandas.DataFrame` takes it.
    best_params_ : dict
        The chosen setting.
    best_score_ : float
        Its mean score. It is the best of many, and so is optimistic: `validate` gives the score to expect on new rows.
    best_index_ : int
        Its place in `cv_results_`.
    best_estimator_ : estimator
        The estimator with that setting, fitted on all the rows. It exists unless `refit=False`.
    refit_time_ : float
        The seconds that this fit took.
    n_splits_ : int
        The number of folds, which is 1 for any criterion but "cv".
    scorer_ : callable or dict
        The scorer, or each one by its name.
    multimetric_ : bool
        Whether there were several scorers.
    classes_ : ndarray of shape (classes,)
        A refitted classifier's labels.
    n_features_in_ : int
        The number of columns that the refitted estimator saw.
    feature_names_in_ : ndarray of shape (features,)
        Their names, if they were all strings.

    See Also
    --------
    validate : The score to expect of the whole search.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from mercer import SVC, KernelSearchCV
    >>> search = KernelSearchCV(SVC()).fit(*load_iris(return_X_y=True))
    >>> print(sorted(search.best_params_), search.best_score_ > 0.95)
    ['C', 'gamma'] True
    """

    parameter_rules = {
        "criterion": parameters.one_of("cv", *criteria.CRITERIA),
        "n_iter": parameters.COUNT | parameters.NONE,
        "refit": parameters.BOOLEAN | parameters.instance_of(str, "a scorer's name") | parameters.CALLABLE,
        **parameters.RUNNING,
        "error_score": parameters.instance_of(Real, "a number") | parameters.one_of("raise"),
        "return_train_score": parameters.BOOLEAN,
    }

    __metadata_request__fit = {"groups": True, "time": True}

    def __init__(
        self,
        estimator: BaseEstimator,
        param_grid: Any = None,
        cv: Any = None,
        scoring: Any = None,
        criterion: str = "cv",
        *,
        n_iter: int | None = None,
        refit: Any = True,
        n_jobs: int | None = None,
        verbose: bool | int = False,
        max_time: float | None = None,
        error_score: float | str = math.nan,
        return_train_score: bool = False,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: Any = 0,
    ) -> None:
        self.__dict__.update((name, value) for name, value in locals().items() if name != "self")

    @with_callbacks
    def fit(self, X: Any, y: Any = None, *, groups: Any = None, time: Any = None, **params: Any) -> Self:
        """Score the settings, and fit the best one on all the rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n, features)
            The rows, as the estimator takes them.
        y : array-like of shape (n,) or (n, outputs), default=None
            The targets.
        groups : array-like of shape (n,), default=None
            Rows of one group, such as one patient's, share a fold, in the search and inside the estimator.
        time : array-like of shape (n,), default=None
            The rows' dates. Each fold then predicts later rows from earlier ones.
        **params : dict
            A `sample_weight` goes to the estimator's last step and the scorer, and anything else to the estimator. With
            metadata routing enabled, each goes where it was requested.

        Returns
        -------
        Self
            The fitted search.

        Raises
        ------
        ValueError
            If every fit fails, or the criterion does not suit the estimator.

        Warns
        -----
        UserWarning
            If the search is cut short, or its best classifier does not beat the majority class.

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from mercer import KernelRegressor, KernelSearchCV
        >>> search = KernelSearchCV(KernelRegressor(), {"lam": [1e-6, 1e-2, 10]}, criterion="gcv")
        >>> search.fit(*load_diabetes(return_X_y=True)).best_params_
        {'lam': 0.01}
        """
        parameters.check_parameters(self, self.parameter_rules)
        clock, study = SearchClock(self.max_time, bool(self.refit)), self._study(X, y, groups, time, params)
        root = self._init_callback_context(max_subtasks=1 + bool(self.refit))
        root.call_on_fit_task_begin(estimator=self, **task_data(study))
        with Results(bool(self.verbose), self.refit if isinstance(self.refit, str) else "score") as found:
            with replace(Budget.of(n_jobs=self._threads(study)), deadline=clock.deadline).active():
                status = self._search(study, found, root, clock)
            Budget.current().check()  # an outer search may be what has cancelled this one
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        self._report(study, found, status)
        if self.refit:
            with replace(Budget.current(), deadline=clock.for_refit()).active():
                self._refit(study, root.subcontext(task_name="refit-with-best-params"))
        if is_classifier(self.estimator):
            self._warn_if_trivial(study)
        root.call_on_fit_task_end(estimator=self, **task_data(study))
        return self

    @available_if(search_estimator_has("predict"))
    def predict(self, X: Any, **params: Any) -> Any:
        """Return the refitted estimator's predictions.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n, features)
            The rows, as the estimator takes them.
        **params : dict
            Keywords for the estimator's `predict`, such as `return_std`.

        Returns
        -------
        ndarray of shape (n,) or (n, outputs)
            The predictions, or whatever those keywords ask for.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from mercer import SVC, KernelSearchCV
        >>> X, y = load_iris(return_X_y=True)
        >>> KernelSearchCV(SVC(), {"C": [1, 10]}).fit(X, y).predict(X[:2])
        array([0, 0])
        """
        check_is_fitted(self)
        return self.best_estimator_.predict(X, **params)

    def get_metadata_routing(self) -> Any:
        """Return where each keyword of `fit` goes, when scikit-learn's metadata routing is enabled.

        Returns
        -------
        MetadataRouter
            That of `GridSearchCV`, and the search itself takes `groups` and `time`.
        """
        return super().get_metadata_routing().add_self_request(self)

    def _refit(self, study: Study, task: Any) -> None:
        model, targets = study.configured(self.best_params_), () if study.y is None else (study.y,)
        with task.propagate_callback_context(model):
            task.call_on_fit_task_begin(estimator=self, **task_data(study))
            start = perf_counter()
            model.fit(study.X, *targets, **study.fit_params | tie_folds(model, study.plan, study.X, study.y))
            self.best_estimator_, self.refit_time_ = model, perf_counter() - start
        if hasattr(model, "feature_names_in_"):
            self.feature_names_in_ = model.feature_names_in_
        task.call_on_fit_task_end(estimator=self, **task_data(study))

    def _threads(self, study: Study) -> int | None:
        """The `n_jobs` of the search, or else its estimator's if that is valid."""
        n_jobs = self.n_jobs or getattr(final_step(study.estimator), "n_jobs", None)
        return n_jobs if parameters.RUNNING["n_jobs"].accepts(n_jobs) else None

    def _study(self, X: Any, y: Any, groups: Any, time: Any, params: dict[str, Any]) -> Study:
        scorer, _ = self._get_scorers()
        if y is None and self.__sklearn_tags__().target_tags.required:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        X, y = indexable(X, y)
        plan = FoldPlan.of(
            num_samples(X), y if is_classifier(self.estimator) else None, groups, time, self.random_state
        )
        if self.criterion != "cv":
            criteria.check_search(self, scorer, plan)
        if self.criterion == "alo" and self.scoring is None:
            scorer = HeldOutLoss(self.estimator)
        params = check_method_params(X, params if groups is None else params | {"groups": groups})
        routed, rows = self._get_routed_params_for_fit(params), np.arange(plan.size)
        fit_params = dict(routed.estimator.fit)
        if (weights := fit_params.pop("sample_weight", None)) is not None:
            fit_params[weight_keyword(self.estimator)] = weights
        splits = plan.resolve(self.cv, X, y, **routed.splitter.split) if self.criterion == "cv" else [(rows, rows)]
        return Study(
            *(self.estimator, X, y, plan, splits, fit_params, dict(routed.scorer.score)),
            *(scorer, self.criterion, plan.seed),
            *(bool(self.return_train_score), self.error_score, self.n_jobs),
        )

    def _search(self, study: Study, found: Results, root: Any, clock: SearchClock) -> str:
        scheduler = Scheduler(study, self.pre_dispatch)
        space = SearchSpace.of(self.estimator, self.param_grid, self.n_iter, self.random_state)
        task = SearchTask(self, root, study, None if space.has_ranges else len(space.given))

        def evaluate(common: Setting, settings: list[Setting], may_drop: bool) -> list[Floats | None]:
            settings = [common | setting for setting in settings]
            for setting in settings if study.criterion != "cv" else ():
                criteria.check_estimator(study.criterion, study.configured(setting), study.scorer)
            first = found.ask(settings)
            clock.begin()

            def record(place: int, results: list[FoldResult]) -> None:
                found.record(first + place, results)
                task.report(first + place)
                clock.note(results)

            scheduler.run(settings, record, found.metric if may_drop else None)
            return found.settle(first)

        try:
            with task:
                if not space.has_ranges:
                    evaluate({}, space.given, False)
                for common in space.given if space.has_ranges else ():
                    clock.begin()
                    model, prefix = final_step(study.configured(common)), study.prefix + study.inner_prefix
                    axes = choose_axes(model, scheduler.folds(common)[0].for_fitting(model), prefix, space)
                    exploration = Exploration(axes, partial(evaluate, common))
                    if (start := self._screen(study, axes, common, found)) is not None:
                        exploration.climb(start)
                    if exploration.best is None:
                        exploration.from_coarse_grid()
        except Cancelled:
            if found.best == -math.inf:  # nothing is known, so any setting will do
                found.settings = found.guess or found.settings or [{}]
                unscored = [
                    fold_result(every_score(study, math.nan), every_score(study, math.nan)) for _ in study.splits
                ]
                found.results = {len(found.settings) // 2: unscored}
            return "max_time"
        except KeyboardInterrupt:
            if found.best == -math.inf:
                raise
            return "interrupted"
        return "complete"

    def _screen(self, study: Study, axes: list[Axis], common: Setting, found: Results) -> tuple[float, ...] | None:
        """The best point on a sample of the rows, if they are many. It is `found`'s guess, even if time runs out."""
        if (screening := screening_study(study)) is None:
            return None
        scheduler = Scheduler(screening[0], self.pre_dispatch)

        def evaluate(settings: list[Setting], may_drop: bool) -> list[Floats | None]:
            settings = [common | setting for setting in settings]
            first = seen.ask(settings)
            scheduler.run(
                settings, lambda place, results: seen.record(first + place, results), seen.metric if may_drop else None
            )
            return seen.settle(first)

        exploration = Exploration(axes, evaluate, screening[1])
        try:
            with Results(bool(self.verbose), found.metric, "sample") as seen:
                exploration.from_coarse_grid()
        finally:
            if exploration.best is not None:
                found.guess = [common | exploration.setting(exploration.best)]
        return exploration.best

    def _report(self, study: Study, found: Results, status: str) -> None:
        """Set every fitted attribute but the refitted model's."""
        numbers = sorted(found.results)
        if not numbers:
            raise ValueError("No fits were performed: param_grid holds no settings.")
        results = [result for number in numbers for result in found.results[number]]
        report_fit_failures(results, self.error_score)
        if callable(self.scoring):
            insert_error_scores(results, self.error_score)
        first = results[0]["test_scores"]
        if isinstance(first, dict):
            self._check_refit_for_multimetric(first)
        self.multimetric_, self.n_splits_, self.status_ = isinstance(first, dict), len(study.splits), status
        # A criterion rules a setting out by a score of -inf, which is no cause for scikit-learn's warning.
        with warnings.catch_warnings(action=None if self.criterion == "cv" else "ignore"):
            self.cv_results_ = self._format_results([found.settings[at] for at in numbers], self.n_splits_, results)
        self.scorer_ = search_scorer(self)
        if status != "complete":
            cause = f"ran out of time (max_time={self.max_time} s)" if status == "max_time" else "was interrupted"
            choice = f"It chose among the {len(numbers)} settings that were finished."
            if found.best == -math.inf:
                choice = "No setting was finished, so it took one without a score."
            _warn(f"The search {cause}. {choice}")
        if unfinished := sum(not result["converged"] for result in results):
            advice = "Their scores are those of the models so far. Scale X, regularize more, or allow more time."
            _warn(f"{unfinished} of {len(results)} fits stopped short of the optimum. {advice}", ConvergenceWarning)
        if self.refit or not self.multimetric_:
            self._choose(study, self.refit if self.multimetric_ else "score")

    def _choose(self, study: Study, metric: Any) -> None:
        self.best_index_ = self._select_best_index(self.refit, metric, self.cv_results_)
        self.best_params_ = self.cv_results_["params"][self.best_index_]
        if not callable(self.refit):
            self.best_score_ = self.cv_results_[f"mean_test_{metric}"][self.best_index_]

    def _warn_if_trivial(self, study: Study) -> None:
        """Compare the best classifier with one that ignores X. A loss cannot judge that one, so accuracy does."""
        metric, best = self.refit if self.multimetric_ else "score", getattr(self, "best_score_", None)
        if self.criterion not in ("cv", "loo") and self.scoring is None:
            study = replace(study, scorer=self.scorer_)
            best = self.scorer_(self.best_estimator_, study.X, study.y, **study.score_params) if self.refit else None
        if best is not None and (floor := majority_score(study, metric)) is not None and best <= floor + 1e-12:
            _warn(
                f"The best setting scores {best:.4g}, which does not beat always predicting the majority class "
                f"({floor:.4g}). Scale X, widen the grid, or for rare classes try class_weight='balanced' with "
                "scoring='balanced_accuracy'."
            )

    def _get_scorers(self) -> tuple[Any, Any]:
        if self.scoring is None and isinstance(machine_of(self.estimator), KernelRegressor):
            return HeldOutLoss(self.estimator), "score"  # R² would pull a quantile, say, toward the mean
        return super()._get_scorers()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags = get_tags(final_step(self.estimator)).target_tags
        if tags.regressor_tags and self.scoring is None and isinstance(machine_of(self.estimator), KernelRegressor):
            tags.regressor_tags.poor_score = True  # a negated loss is never above 0
        return tags


def _warn(message: str, category: type[Warning] = UserWarning) -> None:
    warnings.warn(message, category, stacklevel=4)
