"""Every public class, method and function has a full numpydoc docstring, whose example runs."""

import ast
import contextlib
import dataclasses
import doctest
import inspect
import pydoc

import matplotlib
import pytest
from matplotlib import pyplot
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate
from registered import forgetting_names
from sklearn.base import BaseEstimator

import mercer
from mercer.docstrings import documented

PACKAGES = [mercer, mercer.explain, mercer.io, mercer.kernels, mercer.losses, mercer.plot, mercer.terms]
PUBLIC = {"mercer.problems.Certificate": mercer.problems.Certificate}
for package in PACKAGES:
    for name in package.__all__:
        if not inspect.ismodule(found := getattr(package, name)) and found not in PUBLIC.values():
            PUBLIC[f"{package.__name__}.{name}"] = found

# A summary starts on the line of the quotes, and needs no longer one after it, nor a See Also section.
WAIVED = {"GL01", "ES01", "SA01"}
# The methods that a subclass defines, or that one part of Mercer calls on another. They need no example.
HOOKS = {
    *("adopt", "formulate", "limits", "read"),
    *("coded", "coded_columns", "evaluate_coded", "function_of", "get_metadata_routing", "warn_if_too_few_rows"),
    *("as_part", "block", "check_domain", "check_width", "checked", "differentiate", "evaluator", "formula"),
    *("fused_formula", "is_point", "null_space_inputs", "points", "positions", "profile", "select", "training_gram"),
    *("with_slopes", "within", "batches", "check_targets", "surrogate", "function_on", "parts"),
}


def members(owner):
    """The public methods and properties that Mercer gives a class. scikit-learn writes the `set_*_request` ones."""
    ours = [base for base in getattr(owner, "__mro__", ()) if base.__module__.startswith("mercer.")]
    named = {name: value for base in reversed(ours) for name, value in vars(base).items()}
    fields = [*getattr(owner, "_fields", ()), *getattr(owner, "__dataclass_fields__", ())]
    return {
        name: value
        for name, value in named.items()
        if (name == "__call__" or not name.startswith("_")) and hasattr(value, "__get__")
        if name not in fields and not name.endswith("_request")
    }


def is_method(owner, name):
    return inspect.isroutine(getattr(owner, name)) and not inspect.ismethoddescriptor(getattr(owner, name))


def entries(thing, section):
    found = NumpyDocString(inspect.getdoc(thing) or "")[section]
    return {name.strip(" *"): entry for entry in found for name in entry.name.split(",")}


def wrong_defaults(thing):
    described = entries(thing, "Parameters")
    for name, argument in inspect.signature(thing).parameters.items():
        if argument.default is not argument.empty and name in described:
            stated = described[name].type.partition("default=")[2]
            with contextlib.suppress(ValueError, SyntaxError):
                stated = repr(ast.literal_eval(stated))
            if stated not in (repr(argument.default), f"np.{getattr(argument.default, '__name__', '')}"):
                yield f"the default of {name} is {argument.default!r}"


@pytest.mark.parametrize("path", PUBLIC)
def test_the_docstrings_are_whole(path):
    owner, faults = PUBLIC[path], []
    is_record = dataclasses.is_dataclass(owner) or hasattr(owner, "_fields")
    subjects = {path: (owner, {"PR01"} if is_record and entries(owner, "Attributes") else set())}
    for name in members(owner):
        if is_method(owner, name):
            home = next((base for base in owner.__mro__ if name in vars(base) and vars(base)[name].__doc__), owner)
            waived = {"EX01"} if name in HOOKS else set()
            subjects[f"{home.__module__}.{home.__name__}.{name}"] = getattr(owner, name), waived
        elif not (inspect.getdoc(getattr(owner, name)) or name in entries(owner, "Attributes")):
            faults.append(f"{path}.{name} is not described")
    for name, (thing, waived) in subjects.items():
        faults += [f"{name}: {code} {text}" for code, text in validate(name)["errors"] if code not in WAIVED | waived]
        if not (isinstance(thing, type) and issubclass(thing, BaseException)):
            faults += [f"{name}: {fault}" for fault in wrong_defaults(thing)]
    if is_record:
        described = entries(owner, "Attributes") | entries(owner, "Parameters")
        faults += [
            f"{path}: {name} is missing" for name in inspect.signature(owner).parameters if name not in described
        ]
    faults += [f"{path}: {name} is bare" for name, entry in entries(owner, "Attributes").items() if not entry.desc]
    assert not faults, "\n".join(faults)


def run_examples(path, thing):
    """Returns the names that they leave."""
    examples = doctest.DocTestParser().get_doctest(inspect.getdoc(thing), {"__name__": "example"}, path, None, 0)
    report = []
    with forgetting_names():
        doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples, out=report.append, clear_globs=False)
    assert not report, "".join(report)
    return examples.globs


@pytest.fixture
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")
    yield
    pyplot.close("all")


EXAMPLES = {}  # by their text, since many are inherited
for path, owner in PUBLIC.items():
    for name in members(owner):
        if is_method(owner, name) and ">>>" in (text := inspect.getdoc(getattr(owner, name)) or ""):
            EXAMPLES.setdefault(text, (f"{path}.{name}", getattr(owner, name)))


@pytest.mark.usefixtures("_scratch")
@pytest.mark.parametrize(("path", "method"), EXAMPLES.values(), ids=[path for path, _ in EXAMPLES.values()])
def test_a_method_s_example_runs(path, method):
    run_examples(path, method)


@pytest.mark.usefixtures("_scratch")
@pytest.mark.parametrize("path", PUBLIC)
def test_an_example_runs_and_an_estimator_s_attributes_are_described(path):
    owner = PUBLIC[path]
    left = run_examples(path, owner).values()
    if isinstance(owner, type) and issubclass(owner, BaseEstimator) and hasattr(owner, "fit"):
        fitted = [model for model in left if type(model) is owner]
        assert fitted, "The example must leave a fitted model."
        attributes = {name for model in fitted for name in dir(model) if name.endswith("_") and name[0] != "_"}
        assert attributes <= set(entries(owner, "Attributes"))


def test_help_shows_a_shared_parameter_whole_with_each_estimator_s_own_default():
    svc, ridge = (pydoc.render_doc(cls, renderer=pydoc.plaintext) for cls in (mercer.SVC, mercer.KernelRidge))
    assert "cache_size : float or None, default=200" in svc and "cache_size : float or None, default=None" in ridge
    assert "The most memory for kernel values" in svc and "The most memory for kernel values" in ridge


def test_a_docstring_that_python_has_stripped_is_left_alone():
    def stripped(tol=1):
        pass

    assert documented({})(stripped).__doc__ is None
