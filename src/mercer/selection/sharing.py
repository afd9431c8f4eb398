"""Fitting one setting on many folds, with the kernel values and the solutions of the settings before it.

Where nothing transforms X, a fold's model is fitted in place: on all the rows, with no weight outside the fold.
A weight of 0 equals no row, so `gamma="scale"`, balanced weights, n and ν's totals are all the fold's own.
Folds whose kernels then come out equal form a team, which shares one Gram.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import _num_samples

from mercer import parameters
from mercer.estimators.base import KernelMachine, Training
from mercer.estimators.inputs import check_weights
from mercer.estimators.restricted import is_restricted
from mercer.selection.folds import Fold
from mercer.selection.study import Setting
from mercer.selection.team import BATCH, Context, Member, Team

_LEAST_SHARE = 1 / 3  # of the rows, in a fold's training set, under which carrying the others costs more than it saves
_ONLY_IN_PROBLEM = {"C", "epsilon"}  # parameters that play no part in preparing the data


def can_share(model: Any, folds: Sequence[Fold]) -> bool:
    """Whether the model's answer is the same from any start, and its fit is made of the usual steps."""
    samples = [fold.whole or fold.for_fitting(model) for fold in folds if fold.error is None]
    return (
        isinstance(model, KernelMachine)
        and type(model).fit.__module__.startswith("mercer.")
        and not is_restricted(model)
        and model.max_iter == -1
        and all(set(sample.params) <= {"sample_weight"} for sample in samples)
    )


class SharedFits:
    """Fits the settings of one path, in turn.

    Attributes
    ----------
    in_place : whether the models' row numbers are those of the whole of X.
    """

    def __init__(self, model: Any, folds: Sequence[Fold], context: Context) -> None:
        self._model, self._folds, self._context = model, folds, context
        self._teams: list[Team] = []
        self._prepared: dict[Fold, tuple[Any, Training]] = {}
        whole, sizes = folds[0].whole, [len(fold.train) for fold in folds]
        self.in_place = whole is not None and bool(np.mean(sizes) >= _LEAST_SHARE * _num_samples(whole.X))

    def fit(self, change: Setting, folds: Sequence[Fold]) -> list[Member | Exception]:
        """The fitted model, or what went wrong, for each of at most `BATCH` folds."""
        outcomes: dict[Fold, Member | Exception] = {}
        lineups: dict[Team, list[Member]] = {}
        for fold in folds:
            try:
                outcomes[fold] = member = self.prepare(change, fold)
                lineups.setdefault(self.team_of(member), []).append(member)
            except Exception as error:
                outcomes[fold] = error
        for team, members in lineups.items():
            outcomes.update(_attempt(team, members, change))
            if len(self._teams) > 1 and sum(other.memory for other in self._teams) > members[0].model._budget():
                team.free_memory()
        if len(self._folds) > BATCH:
            self._teams = self._teams[:1]
        return [outcomes[fold] for fold in folds]

    def prepare(self, change: Setting, fold: Fold) -> Member:
        """The fold's model, with its parameters and its data checked."""
        model, training = self._prepared.get(fold, (self._model, None))
        model = copy.copy(model)
        vars(model).update(change)
        is_reusable = all(set(other) == set(change) <= _ONLY_IN_PROBLEM for other in self._context.changes)
        if training is not None:
            parameters.check_parameters(model, model._rules)
            return Member(fold, model, training)
        X, y, params = fold.whole if self.in_place and fold.whole else fold.for_fitting(model)
        weights = params.get("sample_weight")
        if self.in_place:
            n = _num_samples(X)
            weights = check_weights(model, weights, n) * np.bincount(fold.train, minlength=n)
        training = model._prepare(X, y, weights)
        if self.in_place and self._teams:  # lets go of a converted copy
            training = replace(training, X=self._teams[0].everyone.X)
        if is_reusable and len(self._folds) <= BATCH:
            self._prepared[fold] = copy.copy(model), training
        return Member(fold, model, training)

    def team_of(self, member: Member) -> Team:
        source = None if self.in_place else member.fold
        for team in self._teams:
            if team.source is source and team.kernel == member.model.kernel_:
                return team
        self._teams.append(Team(source, member, self._context))
        return self._teams[-1]


def _attempt(team: Team, members: list[Member], change: Setting) -> Iterator[tuple[Fold, Exception]]:
    """Fit a team's members. If that fails, each tries alone, so that only those at fault are lost."""
    try:
        team.fit(members, change)
    except Exception as error:
        if len(members) == 1:
            yield members[0].fold, error
        else:
            for member in members:
                yield from _attempt(team, [member], change)
