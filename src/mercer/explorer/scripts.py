"""Python scripts that fit and draw what the page shows.

A user's names enter a script only through `repr`, and never in a comment, so that they cannot become code.
"""

import re
from typing import Any

from mercer import NotSeparableError
from mercer.explorer.curve import QUANTILES, STANDARD_ERRORS, picture
from mercer.explorer.setting import CurveSetting, PlaneSetting, fitted
from mercer.explorer.tuning import FOLDS

_LINE = 116  # characters of data
_WHOLE = re.compile(r"0|[-+−]?[1-9][0-9]{0,17}")

_PLANE = """\
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
{sklearn}
{imports}

X = pd.DataFrame([
{X}
], columns={axes!r})
classes = np.array({classes!r})
y = classes[[
{y}
]]

{model}

_, ax = plt.subplots(layout="constrained")
ax.set(xlim={xlim}, ylim={ylim}, box_aspect=3 / 4)
{drawing}
plt.show()
"""

_PIPELINE_IMPORTS = """\
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
"""

_PIPELINE = """\
# X is in your own units. As on the page, the kernel sees each column less its mean, over its standard deviation.
mean, spread = {mean}, {spread}
machine = {machine}
model = make_pipeline(FunctionTransformer(lambda X: (X - mean) / spread), machine)"""

_DECISION = """\
model.fit(X, y)
print({machine}.certificate_)
plot.decision(model, X, y, features=[0, 1], ax=ax)"""

_CONFLICT = """\
try:
{decision}
except NotSeparableError as error:
    # No hard margin exists, so ring the points that conflict.
    print(error)
    plt.rcParams["text.parse_math"] = False
    dots = [ax.scatter(*X[y == label].to_numpy().T) for label in classes]
    rings = ax.scatter(*X.iloc[error.rows].to_numpy().T, s=200, facecolors="none", edgecolors="black")
    ax.legend([*dots, rings], [*map(str, classes), "in conflict"])
    ax.set_xlabel(X.columns[0], parse_math=False)
    ax.set_ylabel(X.columns[1], parse_math=False)"""

_CURVE = """\
import matplotlib.pyplot as plt
import numpy as np
{sklearn}
{imports}

points = np.array([
{points}
])
X, y = points[:, :1], points[:, 1]

model = {model}.fit(X, y)
print(model.certificate_)

_, {axes} = plt.subplots({panels}layout="constrained")
ax.set(xlim={xlim}, ylim={ylim})
{drawing}
plt.show()
"""

_BUMPS = """\
plot.expansion(model.function_, X, features=0, ax=ax)
ax.scatter(X, y, color="black", zorder=3)"""

_EDGES = {
    "squared": f"""\
f, errors = model.predict(grid, return_std=True)
low, high = f - {STANDARD_ERRORS} * errors, f + {STANDARD_ERRORS} * errors""",
    "epsilon_insensitive": "low, high = (model.predict(grid) + side * model.loss.epsilon for side in (-1, 1))",
    "huber": "low, high = (model.predict(grid) + side * model.loss.delta for side in (-1, 1))",
    "pinball": f"low, high = (clone(model).set_params(loss__tau=tau).fit(X, y).predict(grid) for tau in {QUANTILES})",
}

_BAND = """
# The band: {meaning}.
grid = np.linspace(*ax.get_xlim(), 300)[:, None]
{edges}
ax.fill_between(grid[:, 0], low, high, color="grey", alpha=0.2, linewidth=0)"""

_PATH = """
lams = np.logspace(-7, 1, 41)
search = KernelSearchCV(model, {{"lam": lams}}, {how}).fit(X, y)
fits = [clone(model).set_params(lam=lam).fit(X, y) for lam in lams]
chart.semilogx(lams, [model.loss.value(y, fit.predict(X)).mean() for fit in fits], "--", label="training error")
chart.semilogx(lams, -search.cv_results_["mean_test_score"], label={label!r})
chart.axvline(model.lam, color="grey")
chart.set(xlabel="λ", ylabel="mean loss")
chart.legend()"""


def plane_script(setting: PlaneSetting) -> dict[str, str]:
    """A script under "python", and what it does under "purpose". It raises ValueError if there is nothing to fit."""
    machine, has_conflict = setting.estimator(), False
    try:
        is_settled = setting.C is not None or fitted(setting.estimator(), setting.X, setting.y).certificate_.converged
    except NotSeparableError:
        is_settled, has_conflict = False, True
    names, is_scaled = [type(machine).__name__, "plot"], (*setting.mean, *setting.spread) != (0, 0, 1, 1)
    drawing = _DECISION.format(machine="machine" if is_scaled else "model")
    if not is_settled:  # a fit that ran out of time on the page may yet end in a conflict
        names.insert(0, "NotSeparableError")
        drawing = _CONFLICT.format(decision=re.sub("(?m)^", "    ", drawing))
    pipeline = _PIPELINE.format(mean=list(setting.mean), spread=list(setting.spread), machine=_code(machine))
    python = _PLANE.format(
        sklearn=_PIPELINE_IMPORTS if is_scaled else "",
        imports=_imports(names, machine.kernel, setting.chosen("loss").prototype),
        X=_wrapped([list(point[:2]) for point in setting.points]),
        axes=list(setting.axes),
        classes=_labels(setting.classes),
        y=_wrapped(setting.y.tolist()),
        model=pipeline if is_scaled else f"model = {_code(machine)}",
        xlim=setting.window[:2],
        ylim=setting.window[2:],
        drawing=drawing,
    )
    return {"python": python, "purpose": "shows the conflict" if has_conflict else "fits and draws this model"}


def curve_script(setting: CurveSetting) -> dict[str, str]:
    """The same for a regression, with its band and its chart against λ if the page has them."""
    model, is_squared = setting.estimator(), setting.loss == "squared"
    has_path = not setting.bumps and len(set(setting.X[:, 0])) >= FOLDS
    parts = [_BUMPS if setting.bumps else "plot.decision(model, X, y, ax=ax)"]
    if picture(setting)["model"]["band"]:
        parts.append(_BAND.format(meaning=setting.chosen("loss").band, edges=_EDGES[setting.loss]))
    if has_path:
        how = 'criterion="gcv"' if is_squared else f"cv=KFold({FOLDS}, shuffle=True, random_state=0)"
        parts.append(_PATH.format(how=how, label="GCV" if is_squared else "cross-validation"))
    drawing = "\n".join(parts)
    sklearn = {"clone(": "from sklearn.base import clone\n", "KFold(": "from sklearn.model_selection import KFold\n"}
    names = ["KernelRegressor", *["KernelSearchCV"] * has_path, "plot"]
    python = _CURVE.format(
        sklearn="".join(line for call, line in sklearn.items() if call in drawing),
        imports=_imports(names, model.kernel, model.loss) + f"\nfrom mercer.losses import {type(model.loss).__name__}",
        points=_wrapped([list(point) for point in setting.points]),
        model=_code(model),
        axes="(ax, chart)" if has_path else "ax",
        panels="1, 2, figsize=(11, 4.5), " if has_path else "",
        xlim=setting.window[:2],
        ylim=setting.window[2:],
        drawing=drawing,
    )
    return {"python": python, "purpose": "fits and draws this model"}


def _code(model: Any) -> str:
    return " ".join(repr(model).split()).replace("C=inf", "C=np.inf")


def _labels(names: list[str]) -> list[Any]:
    """The classes' names: as numbers, if each is a different whole number."""
    numbers = [int(name.replace("−", "-")) for name in names if _WHOLE.fullmatch(name)]
    return numbers if len(set(numbers)) == len(names) else names


def _imports(names: list[str], kernel: object, loss: object) -> str:
    """The lines that import those names and the kernel, and that register the loss if it is not built in."""
    module = "mercer.kernels" if kernel.__module__.startswith("mercer.") else kernel.__module__
    lines = f"from mercer import {', '.join(names)}\nfrom {module} import {type(kernel).__name__}"
    return lines if loss.__module__.startswith("mercer.") else f"{lines}\nimport {loss.__module__}"


def _wrapped(items: list[Any]) -> str:
    per_line = _LINE // max(len(f"{item}, ") for item in items)
    lines = (items[start : start + per_line] for start in range(0, len(items), per_line))
    return "\n".join(f"    {str(line)[1:-1]}," for line in lines)
