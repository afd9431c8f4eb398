"""One split of the data as the final estimator sees it, after any transformers."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object

from mercer.compute.arrays import Indices
from mercer.selection.study import Setting, Study, final_step
from mercer.sklearn_private import check_method_params, safe_indexing, safe_split


class Arguments(NamedTuple):
    """The arguments of a call to `fit` or to a scorer."""

    X: Any
    y: Any
    params: dict[str, Any]


class _Tap(BaseEstimator):
    """Stands in for a pipeline's last step, and hands over whatever the pipeline would have given that step."""

    def __init__(self, final: Any) -> None:
        self.final = final

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        self.sample_ = Arguments(X, y, params)
        return self

    def predict(self, X: Any) -> Any:
        return X

    def get_metadata_routing(self) -> Any:
        return get_routing_for_object(self.final)


@dataclass(eq=False)
class Fold:
    """Training and test rows. In a pipeline, the transformers are fitted once, on the training rows alone.

    Attributes
    ----------
    whole : the final estimator's arguments for all the rows, if nothing transforms them.
    head : the fitted transformers, and then a tap.
    error : what went wrong in fitting them.
    """

    study: Study
    train: Indices
    test: Indices
    whole: Arguments | None = None
    head: Pipeline | None = None
    error: Exception | None = None

    @classmethod
    def all_of(cls, study: Study, setting: Setting) -> list["Fold"]:
        whole, head = Arguments(study.X, study.y, study.fit_params), None
        if isinstance(study.estimator, Pipeline):
            pipeline = study.configured(setting)
            if transformers(pipeline):
                return [cls(study, train, test).with_transformers(pipeline) for train, test in study.splits]
            head = _tapped(pipeline, whole)
            whole = final_step(head).sample_
        return [cls(study, train, test, whole, head) for train, test in study.splits]

    def for_fitting(self, model: Any) -> Arguments:
        """What the final estimator is fitted on."""
        if self.error is not None:
            raise self.error
        if self.whole is None:
            return final_step(self.head).sample_
        return self._raw(model, self.train, self.whole.params)

    def for_scoring(self, model: Any, on_test: bool, bare: bool, in_place: bool) -> tuple[Any, Arguments]:
        """An estimator and the rows to score it on.

        If `bare`, they may be the final estimator and its features; if not, they are the user's kind of estimator
        and rows. `in_place` says that the model was fitted on all of X, with no weight outside the training rows.
        """
        rows, params = self.test if on_test else self.train, self.study.score_params
        if self.head is None or (bare and self.whole is not None):
            return model, self._raw(None if in_place else model, rows, params)
        if bare and on_test:
            return model, self._test_features
        pipeline = copy.copy(self.head)
        pipeline.steps = [*pipeline.steps[:-1], (pipeline.steps[-1][0], model)]
        return pipeline, self._raw(None if in_place else pipeline, rows, params)

    @cached_property
    def test_targets(self) -> tuple[Any, dict[str, Any]]:
        """y and the scorer's other arguments on the test rows."""
        X, y = self.study.X, self.study.y
        return None if y is None else safe_indexing(y, self.test), check_method_params(
            X, self.study.score_params, self.test
        )

    @cached_property
    def _test_features(self) -> Arguments:
        assert self.head is not None
        sample = self._raw(self.study.estimator, self.test, self.study.score_params)
        return sample._replace(X=self.head.predict(sample.X))

    def with_transformers(self, pipeline: Pipeline) -> Self:
        """This fold, with the pipeline's transformers fitted on its training rows."""
        try:
            self.head = _tapped(pipeline, self._raw(pipeline, self.train, self.study.fit_params))
        except Exception as error:
            if self.study.error_score == "raise":
                raise
            self.error = error
        return self

    def _raw(self, estimator: Any, rows: Indices, params: dict[str, Any]) -> Arguments:
        """Rows of the user's data. If `estimator` takes a kernel matrix, only the training rows' columns."""
        X, y = self.study.X, self.study.y
        params = check_method_params(X, params, rows)
        if estimator is not None and get_tags(estimator).input_tags.pairwise:
            X, y = safe_split(estimator, X, y, rows, self.train)
            return Arguments(X, y, params)
        return Arguments(safe_indexing(X, rows), None if y is None else safe_indexing(y, rows), params)


def transformers(estimator: Any) -> list[Any]:
    steps = estimator.steps[:-1] if isinstance(estimator, Pipeline) else []
    return [step for _, step in steps if step is not None and not isinstance(step, str)]


def _tapped(pipeline: Pipeline, sample: Arguments) -> Pipeline:
    pipeline = clone(pipeline)
    pipeline.steps[-1] = (pipeline.steps[-1][0], _Tap(final_step(pipeline)))
    return pipeline.fit(sample.X, sample.y, **sample.params)
