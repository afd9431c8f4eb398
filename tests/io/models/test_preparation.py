"""A prepared model in a file: what is held, what is not, and the damage that is refused."""

import copy

import numpy as np
import pandas as pd
import pytest
from model_files import edited, members, reloaded
from model_zoo import NUMBERS, RECORDS, TABLE, TWO, X, fitted, outputs
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import mercer
from mercer import SVC, KernelRidge, kernels
from mercer.io import ModelFileError, PreparedModel, TableEncoder


@pytest.fixture(scope="module")
def models():
    return {name: fitted(f"prepared_{name}") for name in ("records", "kernels")}


def first(value):
    return lambda array: np.r_[value, array[1:]]


def each(change):
    return lambda by_column: {name: change(item) for name, item in by_column.items()}


@pytest.mark.parametrize(
    ("attribute", "spoil", "cause"),
    [
        ("kinds_", list, "do not have names"),
        ("kinds_", lambda kinds: kinds | {3: "text"}, "do not have names"),
        ("kinds_", lambda kinds: kinds | {"size": "picture"}, "unknown kind 'picture'"),
        ("kinds_", lambda kinds: kinds | {"size": "category"}, "numeric columns do not match"),
        ("kinds_", lambda kinds: kinds | {"size": "unscaled"}, "unscaled column is scaled"),
        ("kinds_", lambda kinds: kinds | {"colour": "text"}, "columns with categories"),
        ("kinds_", lambda kinds: kinds | {"other": "string"}, "columns, but is given"),
        ("missing", lambda _: [-999], "missing cell"),
        ("missing", lambda _: None, "missing cell"),
        ("numeric_columns_", lambda names: names[1:], "numeric columns do not match"),
        ("numeric_columns_", lambda names: [names[1], *names[1:]], "numeric columns do not match"),
        ("fill_", lambda array: array[:1], "one finite fill"),
        ("fill_", first(np.nan), "one finite fill"),
        ("mean_", lambda array: array.astype(int), "one finite mean"),
        ("mean_", lambda array: array.tolist(), "one finite mean"),
        ("scale_", first(np.inf), "one finite scale"),
        ("scale_", first(0), "not above 0"),
        ("scale_", first(-1), "not above 0"),
        ("decimal_", lambda _: ";", "decimal mark"),
        ("categories_", lambda _: None, "columns with categories"),
        ("categories_", each(lambda known: known[1:]), "columns, but is given"),
        ("categories_", each(lambda known: known[::-1]), "categories of 'colour'"),
        ("categories_", each(lambda known: known[:1] * len(known)), "categories of 'colour'"),
        ("categories_", each(lambda known: ["", *known[1:]]), "categories of 'colour'"),
        ("categories_", each(lambda known: list(range(len(known)))), "categories of 'colour'"),
        ("rare_columns_", lambda _: ["size"], "rare categories"),
        ("terms_", lambda terms: dict(reversed(terms.items())), "columns with terms"),
        ("terms_", each(lambda known: known[1:]), "one finite weight"),
        ("terms_", each(lambda known: []), "terms of 'note'"),
        ("idf_", lambda _: {}, "columns with weights"),
        ("idf_", each(first(0)), "one finite weight"),
        ("idf_", each(first(np.inf)), "one finite weight"),
        ("character_columns_", lambda _: ["colour"], "has no terms"),
        ("character_columns_", lambda _: ["note"], "not characters"),
        ("sparse_output_", lambda _: 1, "neither sparse nor dense"),
    ],
)
def test_a_damaged_encoder_is_refused(models, attribute, spoil, cause):
    model = copy.deepcopy(models["records"])
    setattr(model.preparation_, attribute, spoil(getattr(model.preparation_, attribute)))
    with pytest.raises(ModelFileError, match=f"damaged.*{cause}"):
        reloaded(model)


def test_strings_cannot_be_sparse(models):
    model = copy.deepcopy(models["kernels"])
    model.preparation_.sparse_output_ = True
    with pytest.raises(ModelFileError, match="strings are sparse"):
        reloaded(model)


@pytest.mark.parametrize(
    ("parameter", "value"),
    [
        *(("dialect", value) for value in (";", {"quote": "'"}, {"separator": ";;"}, {"separator": 9})),
        *(("dialect", {"header": value}) for value in (-1, 0.5, True)),
        *(("dialect", {"encoding": value}) for value in ("", "cp0", "rot13", 1252)),
        ("dialect", {"decimal": "'"}),
        *(("spellings", value) for value in (["+7"], {7: "+7"}, {"7": 7}, {"7": "+7", "3": "+7"})),
    ],
)
def test_a_damaged_memory_of_the_training_file_is_refused(models, parameter, value):
    with pytest.raises(ModelFileError, match=f"damaged.*{parameter}"):
        reloaded(copy.deepcopy(models["records"]).set_params(**{parameter: value}))


@pytest.mark.parametrize("dialect", [{}, {"separator": " ", "header": 0, "decimal": None, "encoding": None}])
def test_a_dialect_may_leave_things_open(models, dialect):
    assert reloaded(copy.deepcopy(models["records"]).set_params(dialect=dialect)).dialect == dialect


def test_an_encoder_that_was_used_is_saved_as_one_that_was_not():
    encoder = TableEncoder().fit(TABLE)
    before = members(encoder)
    features = encoder.transform(TABLE)
    assert members(encoder) == before and (reloaded(encoder).transform(TABLE) == features).all()


def test_set_output_comes_back_on_fitted_encoders_and_on_templates():
    template = make_pipeline(TableEncoder().set_output(transform="pandas"), SVC())
    model = GridSearchCV(template, {"svc__C": [1]}, cv=[(np.arange(30), np.arange(9))]).fit(TABLE, TWO)
    loaded = reloaded(model)
    assert outputs(loaded, TABLE) == outputs(model, TABLE)
    for encoder in (loaded.best_estimator_[0], loaded.estimator[0].fit(TABLE)):
        pd.testing.assert_frame_equal(encoder.transform(TABLE), model.best_estimator_[0].transform(TABLE))
    with pytest.raises(ModelFileError, match="output is of no known type"):
        mercer.load(edited(model.best_estimator_[0], lambda document: document["model"]["output"].update(transform=1)))


def held(model):
    """Without their zero bytes, arrays of wide characters read as text too."""
    return b"".join(members(model).values()).replace(b"\0", b"").lower()


def test_a_file_holds_categories_and_repeated_words_but_no_word_of_one_row():
    content = held(
        PreparedModel(SVC()).fit(TABLE.assign(note=TABLE["note"] + " surname" + TABLE.index.astype(str)), TWO)
    )
    assert b'"odd"' in content and b'"cheap"' in content and b"surname" not in content


@pytest.mark.filterwarnings("ignore::mercer.io.DataWarning")
@pytest.mark.parametrize(
    ("kernel", "kinds"),
    [("rbf", None), ("rbf", {"size": "number"}), (kernels.Spectrum().on("dna") + kernels.Gaussian().on("size"), None)],
)
def test_a_file_holds_nothing_of_an_ignored_column(kernel, kinds):
    def files(patients):
        table = RECORDS[["size", "dna"]].assign(patient_id=patients)
        return members(PreparedModel(SVC(kernel=kernel), kinds=kinds).fit(table, TWO))

    assert files([f"smith{k}" for k in range(30)]) == files([f"jones{k}" for k in range(30)])


@pytest.mark.parametrize(
    "estimator",
    [mercer.SVR(), KernelRidge(), KernelRidge(n_centers=9), mercer.SVR(kernel=kernels.Spectrum().on("note"))],
)
def test_a_file_holds_nothing_of_a_row_of_weight_zero(estimator):
    is_used = np.arange(30) % 5 > 0

    def files(size, word):
        other = pd.DataFrame({"size": size, "count": 9, "colour": word, "note": f"{word} once more"}, TABLE.index)
        table, y = TABLE.where(pd.Series(is_used), other, axis=0), np.where(is_used, NUMBERS, size)
        return members(PreparedModel(estimator).fit(table, y, sample_weight=1.0 * is_used))

    assert files(X[:, 0], "withdrawn") == files(X[:, 1], "retracted")
