"""From the flags of `mercer train` to an estimator. A flag that would have no effect is refused."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

from sklearn.base import BaseEstimator

import mercer
from mercer.additive import AdditiveClassifier, AdditiveRegressor
from mercer.auto import AnomalyDetector, AutoClassifier, AutoRegressor
from mercer.cli.console import UsageError
from mercer.cli.examples import Examples
from mercer.cli.flags import as_number, one_of
from mercer.cli.terms import TermList
from mercer.compute.formula import DECAY
from mercer.errors import DataError, listed, quoted
from mercer.io.data.targets import find_label
from mercer.io.preparation.needs import takes_counts
from mercer.kernels.fused import FusedKernel
from mercer.losses.base import loss_names
from mercer.registry import KERNELS, LOSSES

DEFAULT_LOSSES = {"classification": "hinge", "regression": "epsilon_insensitive"}  # the support vector machines'
_LINEAR_LOSSES = {  # the first is the default
    "classification": ("squared_hinge", "hinge"),
    "regression": ("epsilon_insensitive", "squared_epsilon_insensitive"),
}
_BESIDE_AUTO = ("auto", "probability", "max_time", "jobs", "cache_size", "seed")
_BESIDE_TERMS = ("terms", "criterion", "loss", "centers", *_BESIDE_AUTO[1:])
_ADDITIVE_LOSSES = {"classification": ("logistic",), "regression": ("squared", "poisson", "gamma")}
_KERNEL_FLAGS = ("gamma", "degree", "coef0")


def kernel_names() -> list[str]:
    """The choices of --kernel. A data file holds features, so it cannot be a precomputed kernel."""
    return [name for name in KERNELS.names if name != "precomputed"]


@dataclass(frozen=True)
class ModelOptions:
    """The flags that choose the estimator; None where not given."""

    auto: bool = False
    terms: TermList | None = None
    criterion: str | None = None
    kernel: str | None = None
    linear: bool = False
    gamma: str | None = None
    degree: int | None = None
    coef0: float | None = None
    loss: str | None = None
    C: float | None = None
    lam: float | None = None
    nu: float | None = None
    epsilon: float | None = None
    quantile: float | None = None
    centers: int | None = None
    multi_class: str | None = None
    multilabel: bool = False
    class_weight: str | None = None
    probability: bool = False
    tol: float | None = None
    max_time: float | None = None
    jobs: int | None = None
    cache_size: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        """Whatever can be refused before the data is read."""
        if self.sets_itself:
            flag, beside = ("--auto", _BESIDE_AUTO) if self.auto else ("--terms", _BESIDE_TERMS)
            self._refuse(flag, *(field.name for field in fields(self) if field.name not in beside))
        elif self.criterion is not None:
            raise UsageError("--criterion chooses the smoothing of an additive model, so it needs --terms.")
        one_of(self.criterion or "reml", ("reml", "gcv"), "--criterion")
        self._kernel_parameters()
        self._scheme()
        if self.linear:
            self._refuse("--linear", "nu", "quantile", "centers", "probability", "cache_size")
            if math.inf == self.C:
                raise UsageError("-C inf, the hard margin, needs --kernel linear in place of --linear.")
        if self.multilabel:
            self._refuse("--multilabel", "nu", "centers")
            one_of(self.class_weight or "none", ("balanced", "none"), "With --multilabel, --class-weight")
        if self.loss is not None:
            one_of(self.loss, LOSSES.names, "--loss")
        if self.lam is not None and (self.C, self.nu) != (None, None):
            raise UsageError("--lam replaces -C and --nu: λ = 1/(2nC). Give only one.")
        if self.linear and (self.lam == 0 or math.inf == self.C):
            raise UsageError("--linear has no hard margin. Give --kernel linear in its place, or a finite penalty.")
        for name in ("C", "lam", "nu", "quantile", "tol", "max_time", "cache_size"):
            value, limit = getattr(self, name), 1 if name in ("nu", "quantile") else math.inf
            is_allowed_end = (value == limit and name in ("C", "nu")) or (value == 0 and name == "lam")
            if value is not None and not (0 < value < limit or is_allowed_end):
                bounds = "0 or more" if name == "lam" else "a positive number" if limit > 1 else "between 0 and 1"
                raise UsageError(f"{flag_name(name)} must be {bounds}, not {value:g}.")
        if not 0 <= self.seed < 2**32:
            raise UsageError(f"--seed must be from 0 to {2**32 - 1}, not {self.seed}.")
        if self.epsilon is not None and not 0 <= self.epsilon < math.inf:
            raise UsageError(f"--epsilon must be 0 or more, not {self.epsilon:g}.")

    @property
    def sets_itself(self) -> bool:
        """Whether the model reads its own columns, chooses its own penalties, and has probabilities."""
        return self.auto or self.terms is not None

    @property
    def takes_counts(self) -> bool:
        return takes_counts(self._kernel_parameters()["kernel"])

    def with_probabilities(self) -> "ModelOptions":
        """The options of a classifier whose threshold is a probability."""
        if self.sets_itself:
            return self
        loss = self._loss("classification")
        if self.linear:
            raise UsageError(
                "A numeric --threshold is a probability, and --linear gives none. To cut the decision value, give "
                "--threshold score=X; or for probabilities, --kernel linear in place of --linear."
            )
        if loss != "logistic" and (loss != "hinge" or self.centers is not None):
            setting = f"the {loss} loss" if self.centers is None else "--centers"
            raise UsageError(
                f"A numeric --threshold is a probability, which with {setting} needs --loss logistic. "
                "To cut the decision value, give --threshold score=X."
            )
        return replace(self, probability=True)

    def estimator(self, examples: Examples) -> BaseEstimator:
        loss = self._loss(examples.task)
        limits = {
            "tol": self.tol,
            "max_time": self.max_time,
            "n_jobs": self.jobs,
            "cache_size": self.cache_size,
        }
        if self.auto:
            return self._automatic(examples.task, _given(limits))
        if self.terms is not None:
            return self._additive(self.terms, examples, loss, _given(limits))
        parameters = self._kernel_parameters() | _given(limits)
        if examples.task == "classification":
            self._refuse("classification", "epsilon", "quantile")
            parameters |= _given({"class_weight": self._class_weights(examples.classes)})
        else:
            self._refuse("regression", "class_weight", "probability", "multi_class")
        if "tau" not in LOSSES.parameters(loss):
            self._refuse(f"the {loss} loss", "quantile")
        if "epsilon" not in LOSSES.parameters(loss):
            self._refuse(f"the {loss} loss", "epsilon")
        if self.linear:
            return self._linear_machine(examples, loss, parameters)
        parameters |= _given({"multi_class": self._scheme()})
        if loss == DEFAULT_LOSSES[examples.task] and self.centers is None:
            if self.lam is None:
                return self._support_vector_machine(examples.task, parameters)
            if self.probability:  # only SVC calibrates a hinge
                return self._support_vector_machine(examples.task, parameters | {"C": _other_form(self.lam, examples)})
        return self._general(examples, loss, parameters)

    def detector(self, false_alarms: float | None) -> AnomalyDetector:
        limits = {"max_time": self.max_time, "n_jobs": self.jobs, "cache_size": self.cache_size}
        return AnomalyDetector(random_state=self.seed, **_given(limits | {"false_alarms": false_alarms}))

    def open_settings(self, estimator: BaseEstimator) -> list[str]:
        """The estimator's parameters that --tune may choose: its penalty and its kernel's width, unless given."""
        parameters = estimator.get_params()
        names = [name for name in ("C", "lam") if name in parameters and (self.C, self.lam) == (None, None)]
        if self.gamma in (None, "scale") and not self.linear and _has_width(estimator.kernel):
            names.append("gamma")
        if not names:
            raise UsageError("--tune chooses C or λ, and a radial kernel's γ, but the other flags leave neither open.")
        return names

    def _automatic(self, task: str, limits: dict[str, Any]) -> BaseEstimator:
        if task == "regression":
            self._refuse(task, "probability")
        return (AutoRegressor if task == "regression" else AutoClassifier)(random_state=self.seed, **limits)

    def _additive(self, terms: TermList, examples: Examples, loss: str, limits: dict[str, Any]) -> BaseEstimator:
        kinds, is_regression = examples.schema.columns or {}, examples.task == "regression"
        if is_regression:
            self._refuse(examples.task, "probability")
            _check_targets(loss, examples)
        elif len(examples.classes) != 2 or terms.fixed:
            raise UsageError(
                f"With classes, --terms needs two of them and no offset or exposure, and {examples.file} has "
                f"{len(examples.classes)}. If the target is a count or a score, give --task regression."
            )
        parameters = terms.parameters(name for name, kind in kinds.items() if kind != "text") | limits
        parameters |= _given(
            {"loss": loss, "criterion": self.criterion and self.criterion.lower(), "n_centers": self.centers}
        )
        return (AdditiveRegressor if is_regression else AdditiveClassifier)(**parameters)

    def _linear_machine(self, examples: Examples, loss: str, parameters: dict[str, Any]) -> BaseEstimator:
        C = self.C if self.lam is None else _other_form(self.lam, examples)
        parameters = _given(parameters | {"kernel": None, "loss": loss, "C": C, "epsilon": self.epsilon})
        return (mercer.LinearSVC if examples.task == "classification" else mercer.LinearSVR)(**parameters)

    def _support_vector_machine(self, task: str, parameters: dict[str, Any]) -> BaseEstimator:
        parameters |= _given({"C": self.C, "nu": self.nu, "epsilon": self.epsilon})
        if self.nu is not None:
            self._refuse("--nu", "multi_class", "C" if task == "classification" else "epsilon")
        if task == "regression":
            return (mercer.SVR if self.nu is None else mercer.NuSVR)(**parameters)
        if self.probability:
            parameters |= {"probability": True, "random_state": self.seed}
        return (mercer.SVC if self.nu is None else mercer.NuSVC)(**parameters)

    def _general(self, examples: Examples, loss: str, parameters: dict[str, Any]) -> BaseEstimator:
        setting = f"the {loss} loss" if self.centers is None else "--centers"
        self._refuse(setting, "nu")
        if math.inf == self.C:
            raise UsageError(f"-C inf, the hard margin, has no meaning with {setting}. Give a finite -C.")
        if self.centers is not None and not LOSSES.make(loss).convex:
            raise UsageError(f"--centers needs a convex loss, and {loss} is not one.")
        constants = _given({"tau": self.quantile, "epsilon": self.epsilon})
        parameters |= {"loss": LOSSES.make(loss, constants) if constants else loss}
        parameters |= _given({"lam": self.lam if self.C is None else _other_form(self.C, examples)})
        if self.centers is not None:
            parameters |= {"n_centers": self.centers, "random_state": self.seed}
        machine = mercer.KernelClassifier if examples.task == "classification" else mercer.KernelRegressor
        estimator = machine(**parameters)
        if self.probability and not hasattr(estimator, "predict_proba"):
            raise UsageError(f"With {setting}, --probability needs --loss logistic.")
        _check_targets(loss, examples)
        return estimator

    def _scheme(self) -> str | None:
        """The estimator's `multi_class`, unless that is left to its default."""
        if self.linear or self.multilabel:
            setting = "--linear" if self.linear else "--multilabel"
            return one_of(self.multi_class or "ovr", ["ovr"], f"With {setting}, --multi-class")
        return None if self.multi_class is None else one_of(self.multi_class, ("ovo", "ovr"), "--multi-class")

    def _loss(self, task: str) -> str:
        if self.linear or self.terms is not None:
            flag, choices = ("--linear", _LINEAR_LOSSES[task]) if self.linear else ("--terms", _ADDITIVE_LOSSES[task])
            return one_of(self.loss or choices[0], choices, f"The task is {task} (see --task), so with {flag}, --loss")
        if self.loss is None:
            return "pinball" if self.quantile is not None and task == "regression" else DEFAULT_LOSSES[task]
        return one_of(self.loss, loss_names(task), f"The task is {task} (see --task), so --loss")

    def _kernel_parameters(self) -> dict[str, Any]:
        if self.linear:
            typed = one_of(self.kernel or "linear", ["linear"], "With --linear, --kernel")
        else:
            typed = one_of("rbf" if self.kernel is None else self.kernel, kernel_names(), "--kernel")
        kernel = next(name for name, cls in KERNELS.names.items() if cls is KERNELS.names[typed])  # its first name
        self._refuse(f"the {kernel} kernel", *(set(_KERNEL_FLAGS) - set(KERNELS.parameters(kernel))))
        return _given({"kernel": kernel, "gamma": self._gamma(), "degree": self.degree, "coef0": self.coef0})

    def _gamma(self) -> float | str | None:
        if self.gamma in (None, "scale", "auto"):
            return self.gamma
        if not 0 < (gamma := as_number(str(self.gamma))) < math.inf:
            raise UsageError(f"--gamma must be a positive number, scale or auto, not {quoted(self.gamma)}.")
        return gamma

    def _class_weights(self, classes: list[object]) -> str | dict[object, float] | None:
        if self.class_weight is None or self.class_weight.lower() in ("none", "balanced"):
            return "balanced" if str(self.class_weight).lower() == "balanced" else None
        weights, rest = {}, ""
        most_commas = max(str(label).count(",") for label in classes)
        for piece in self.class_weight.split(","):  # a label may itself hold commas and equals signs
            name, _, number = (rest + piece).rpartition("=")
            label, weight = find_label(name.strip(), classes), as_number(number)
            rest = rest + piece + "," if label is None or not 0 <= weight < math.inf else ""
            weights[label] = weight
            weights.pop(None, None)
            if rest.count(",") > most_commas + 1:  # no later piece can complete a label
                break
        if rest:
            raise UsageError(
                f"--class-weight takes balanced, none, or LABEL=WEIGHT,LABEL=WEIGHT; {quoted(rest[:-1])} is none "
                f"of them. The labels are {listed(classes)}."
            )
        return weights

    def _refuse(self, setting: str, *names: str) -> None:
        for name in sorted(names):
            if getattr(self, name) is not None and getattr(self, name) is not False:
                raise UsageError(f"{flag_name(name)} has no meaning with {setting}. Leave it out.")


def _check_targets(loss: str, examples: Examples) -> None:
    if loss == "poisson" and (least := examples.y.min()) < 0:
        raise DataError(f"{examples.file}: --loss poisson is for counts, but a target is {least:g}.")
    if loss == "gamma" and (least := examples.y.min()) <= 0:
        raise DataError(f"{examples.file}: --loss gamma is for amounts above 0, but a target is {least:g}.")


def _has_width(name: str) -> bool:
    """Whether the named kernel is exp(-γ·distance), so that its γ is an inverse width."""
    kernel = KERNELS.make(name, {"gamma": 1.0})
    return "gamma" in KERNELS.parameters(name) and isinstance(kernel, FusedKernel) and kernel.formula().profile == DECAY


def _other_form(penalty: float, examples: Examples) -> float:
    """Convert C to λ, or λ to C, by 2nCλ = 1, where n is the sum of the weights."""
    n = len(examples.y) if examples.weights is None else float(examples.weights.sum())
    return 1 / (2 * n * penalty) if penalty else math.inf


def flag_name(name: str) -> str:
    return "-C" if name == "C" else "--" + name.replace("_", "-")


def _given(parameters: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in parameters.items() if value is not None}
