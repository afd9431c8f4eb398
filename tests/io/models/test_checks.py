"""A file whose checksums are sound, but whose parts disagree, is refused or else answers as the sound one does."""

import io
import json
import zlib

import numpy as np
import pytest
from model_files import edited, members, npy, unzipped, zipped
from model_zoo import FIXTURES, NUMBERS, TWO, ZOO, X, fitted, outputs
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

import mercer
from mercer import SVC, KernelRegressor, kernels
from mercer.io import ModelFileError

CHANGES_TRIED = 24  # for each file
FILES = sorted(FIXTURES.glob("v*/*.mercer"))

RESIZINGS = {
    "one short": lambda a: a[:-1],
    "one entry": lambda a: a[:1],
    "one column short": lambda a: a[..., :-1],
    "one column": lambda a: a[..., :1],
    "empty": lambda a: a[:0],
    "one long": lambda a: np.concatenate([a, a[-1:]]),
    "one column long": lambda a: np.concatenate([a, a[..., -1:]], axis=-1),
    "as a row": lambda a: a[None],
    "as a column": lambda a: a[..., None],
    "flat": lambda a: a.ravel(),
    "turned": lambda a: a.reshape(a.shape[::-1]),
    "a scalar": lambda a: np.resize(a, ()),
}
RETYPINGS = {"f": (np.int64, np.str_), "i": (np.float64, np.bool_)}
RECOUNTS = (lambda n: n + 1, lambda n: n - 1, lambda n: 0, lambda n: -n, lambda n: n + 0.5, lambda n: 10**12 + n)


def places(node, path=()):
    """Every value in a JSON tree, with the keys that lead to it."""
    yield path, node
    for key, item in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield from places(item, (*path, key))


def replaced(node, path, value):
    if not path:
        return value
    node = node.copy()
    node[path[0]] = replaced(node[path[0]], path[1:], value)
    return node


def changes(files):
    """Each change as a description, a place in the document, its new value, and any member to replace."""
    for path, node in places(json.loads(files["model.json"])["model"], ("model",)):
        kind = node.get("type") if isinstance(node, dict) else None
        if kind == "array":
            array = np.load(io.BytesIO(files[node["file"]]))
            wrong = {name: resize(array) for name, resize in RESIZINGS.items()}
            if not {"classes", "cv_results", "columns"} & set(path):  # these are the user's, of any type
                wrong |= {str(dtype): array.astype(dtype) for dtype in RETYPINGS.get(array.dtype.kind, ())}
            # Without the shape that the document may record, only the model's other parts can show the fault.
            for name, other in wrong.items():
                yield name, path, {"type": "array", "file": node["file"]}, (node["file"], other)
        elif kind == "objects":
            yield "an item short", (*path, "items"), node["items"][:-1], None
            yield "an item long", (*path, "items"), node["items"] * 2, None
            yield "as a row", (*path, "shape"), [1, *node["shape"]], None
        elif type(node) is int:
            yield from (("recounted", path, recount(node), None) for recount in RECOUNTS)


def answers(model, rows):
    result = outputs(model, rows)
    if isinstance(model, KernelRegressor | mercer.KernelRidge) and hasattr(model, "df_"):
        result["errors"] = model.predict(rows, return_std=True)[1].tolist()
    if isinstance(model, SVC):
        result["dual_coef"] = np.asarray(model.dual_coef_.sum(axis=1)).tolist()
    return result


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_any_change_of_a_size_a_type_or_a_count_is_refused_or_harmless(file):
    name = file.stem
    files, rows = unzipped(file.read_bytes()), ZOO[name][1]
    document, wanted = json.loads(files["model.json"]), answers(mercer.load(zipped(files)), rows)
    possible = list(changes(files))
    for number in np.random.default_rng(zlib.crc32(name.encode())).permutation(len(possible))[:CHANGES_TRIED]:
        change, path, value, member = possible[number]
        changed = files | {"model.json": json.dumps(replaced(document, path, value))}
        try:
            loaded = mercer.load(zipped(changed | ({member[0]: npy(member[1])} if member else {})))
        except ModelFileError:
            continue
        assert answers(loaded, rows) == wanted, f"{change}: {path}"


@pytest.mark.parametrize("field", ["intercept", "null_coef", "middle", "reach"])
def test_an_array_that_numpy_would_stretch_is_refused_in_an_expansion_of_its_own(field):
    files = members(mercer.KernelClassifier("logistic", null_space=2).fit(X, np.arange(30) % 3).function_)
    document = json.loads(files["model.json"])
    path, node = next((path, node) for path, node in places(document) if path[-1:] == (field,))
    document = replaced(document, path, {"type": "array", "file": "cut.npy"})
    cut = npy(np.load(io.BytesIO(files[node["file"]]))[:1])
    with pytest.raises(ModelFileError, match="damaged"):
        mercer.load(zipped(files | {"model.json": json.dumps(document), "cut.npy": cut}))


@pytest.mark.parametrize("wrong", [-1, 2.5, "2", None, 10**12])
@pytest.mark.parametrize(
    ("make", "key"),
    [
        (lambda: kernels.Polynomial(2) + kernels.Linear(), "degree"),
        (lambda: (kernels.Linear() ** 2).section(X[0]), "exponent"),
        (lambda: kernels.ThinPlate(3), "order"),
        (lambda: fitted("svc_three_sparse"), "degree"),
        (lambda: fitted("kernel_regressor_pinball"), "degree"),
    ],
)
def test_a_degree_that_is_wrong_in_every_copy_is_refused(make, key, wrong):
    def spoil(document):
        for _, node in list(places(document)):
            if isinstance(node, dict) and key in node:
                node[key] = wrong

    with pytest.raises(ModelFileError, match="damaged"):
        mercer.load(edited(make(), spoil))


def test_an_array_whose_length_nothing_else_gives_is_checked_against_the_document():
    files = members(make_pipeline(OrdinalEncoder(), SVC()).fit(X.round(), TWO))
    node = next(node for path, node in places(json.loads(files["model.json"])) if path[-2:] == ("categories", 0))
    with pytest.raises(ModelFileError, match="changed shape"):
        mercer.load(zipped(files | {node["file"]: npy(np.load(io.BytesIO(files[node["file"]]))[1:])}))


def test_steps_that_are_each_sound_must_fit_together():
    model = fitted("pipeline_scalers")
    model[1].fit(X[:, :1])
    with pytest.raises(ModelFileError, match="takes 1 columns, but is given 3"):
        mercer.load(zipped(members(model)))


@pytest.mark.filterwarnings("ignore")
def test_a_template_or_a_candidate_need_not_be_sound():
    template = make_pipeline(OrdinalEncoder().fit(X[:, :1]), mercer.SVR().fit(X, NUMBERS))
    grid = {"ordinalencoder": ["passthrough"], "svr__kernel": [kernels.Gaussian(), kernels.Polynomial(-1)]}
    model = mercer.KernelSearchCV(template, grid, cv=2).fit(X, NUMBERS)
    assert outputs(mercer.load(zipped(members(model))), X) == outputs(model, X)


@pytest.mark.parametrize(
    ("name", "field"),
    [
        ("svc_given_weights", "weights"),
        ("linear_svc_three", "centers"),
        ("linear_svc_sparsified", "centers"),
        ("linear_svr", "centers"),
    ],
)
def test_weights_that_are_not_finite_or_are_misshapen_are_refused(name, field):
    files = unzipped((FIXTURES / "v2" / f"{name}.mercer").read_bytes())
    document = json.loads(files["model.json"])
    node = document["model"]["state"]["function"]["parameters"][field]
    values = node.get("data", node)
    array = np.load(io.BytesIO(files[values["file"]]))
    del values["shape"]
    for wrong in (array * np.nan, array + np.inf, array[..., :-1], array[None], array.astype(np.int64)):
        with pytest.raises(ModelFileError, match="damaged"):
            mercer.load(zipped(files | {"model.json": json.dumps(document), values["file"]: npy(wrong)}))
    if node["type"] == "sparse":
        values["shape"], node["shape"][0] = list(array.shape), node["shape"][0] + 1
        with pytest.raises(ModelFileError, match="damaged"):
            mercer.load(zipped(files | {"model.json": json.dumps(document)}))


@pytest.mark.parametrize("scheme", ["ovo", "joint", "multilabel", "other", None])
def test_a_linear_classifier_of_another_scheme_is_refused(scheme):
    with pytest.raises(ModelFileError, match="damaged"):
        mercer.load(edited(fitted("linear_svc_three"), lambda tree: tree["model"]["state"].update(multi_class=scheme)))
