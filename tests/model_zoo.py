"""One small fitted model of every kind that a model file holds.

`python tests/model_zoo.py` adds those that are missing to the current version's fixtures, each with its outputs.
A fixture is never made again, and the inputs here never change: they stand for files that users have.
"""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import decomposition, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import kernels as covariances
from sklearn.impute import SimpleImputer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    KFold,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union

import mercer
from mercer import (
    SVC,
    SVR,
    AdditiveClassifier,
    AdditiveRegressor,
    AnomalyDetector,
    AutoClassifier,
    AutoRegressor,
    GaussianProcessRegressor,
    KernelClassifier,
    KernelPCA,
    KernelRegressor,
    KernelRidge,
    LinearSVC,
    LinearSVR,
    NuSVC,
    NuSVR,
    OneClassSVM,
    kernels,
    losses,
    terms,
)
from mercer.io import PreparedModel, TableEncoder
from mercer.io.libsvm_models.conversion import as_libsvm
from mercer.io.models.versions import current_version

FIXTURES = Path(__file__).parent / "io" / "models" / "fixtures"
METHODS = ("predict", "decision_function", "predict_proba", "score_samples")

_random = np.random.RandomState(0)  # the legacy generator, whose stream NumPy keeps fixed
X = _random.randn(30, 3).round(2)
NUMBERS = (X[:, 0] - X[:, 1] ** 2 + 0.1 * _random.randn(30)).round(2)
TWO = np.where(X[:, 0] + 0.5 * _random.randn(30) > 0, "yes", "no")
THREE = np.array([7, -2, 3])[X.argmax(axis=1)]
SPARSE = sparse.csr_array(np.where(abs(X) > 0.5, X, 0))
TABLE = pd.DataFrame(
    {
        "size": np.where(np.arange(30) % 7 == 3, np.nan, 10 * X[:, 0] + 50),
        "count": np.arange(30) % 4,
        "colour": [*_random.choice(["red", "green", "blå"], 28), "rare", "odd"],
        "note": [" ".join(_random.choice(["good", "bad", "late", "cheap", "très", "new"], 4)) for _ in range(30)],
    }
)
RECORDS = TABLE.assign(
    row=np.arange(1, 31),
    price=[f"{value:.2f}".replace(".", ",") if value > -1 else "-999" for value in X[:, 1]],
    flag=(X[:, 2] > 0).astype(int),
    bit=(X[:, 0] > 0).astype(int),
    day=[f"{1 + k % 11:02}/{1 + k % 7:02}/2024" for k in range(30)],
    wait=pd.to_timedelta((100 * abs(X[:, 2])).round(), unit="min"),
    remark=[f"{('很好', '太贵', '迟到')[k % 3]}的东西{'一二三四五六七'[k % 7]}号" for k in range(30)],
    dna=["".join("ACGT"[(k * j + j * j // 3) % 4] for j in range(8 + k % 5)) for k in range(30)],
)
# Of 75 makers, 30 are seen once, and the features are mostly zeros.
MAKERS = pd.DataFrame({"maker": [f"m{k % 45 if k < 90 else k}" for k in range(120)]})
LABELS = np.c_[X > 0.3, np.zeros(30)].astype(int)  # no row has the last
# Rows enough for a linear kernel to be solved in its weights, in units so far apart that sums would not give those.
_normal = np.random.RandomState(1).randn(420, 4).round(2)
RAW = _normal[:, :3] * [1e5, 1, 0.1] + [5e5, 0, 0]
RAW_TWO = (_normal.sum(axis=1) > 0).astype(int)
# Rows enough for codes, and for machines that size the errors. The target is skewed.
SALES = MAKERS.assign(postcode=np.arange(120) * 7 % 53, size=_normal[:120, 0])
AMOUNTS = np.exp(_normal[:120, 0] + 0.2 * _normal[:120, 1]).round(2)


def columns():
    numbers = make_pipeline(SimpleImputer(add_indicator=True), preprocessing.StandardScaler())
    steps = [
        ("numbers", numbers, make_column_selector(pattern="size")),
        ("groups", preprocessing.OneHotEncoder(min_frequency=2, drop="first"), ["colour"]),
        ("ranks", preprocessing.OrdinalEncoder(), slice(2, 3)),
        ("words", TfidfVectorizer(stop_words=["new"], ngram_range=(1, 2)), "note"),
        ("counts", make_pipeline(CountVectorizer(), TfidfTransformer()), "note"),
    ]
    return ColumnTransformer(steps, remainder="passthrough")


def scalers():
    names = ("StandardScaler", "MinMaxScaler", "RobustScaler", "MaxAbsScaler", "Normalizer")
    return [getattr(preprocessing, name)() for name in names]


def mixture():
    radial = kernels.Laplacian(0.3) * kernels.Matern([1, 2, 3], nu=2.5) + kernels.Matern(nu=np.inf) ** 2
    return radial + 0.5 * kernels.Polynomial(2).normalized() + kernels.Cosine().on([0, 2])


def learnable():
    metric = kernels.Metric(kernels.PoweredExponential(0.5, 1.5), rank=2)
    return kernels.Warped(kernels.Weighted(metric, [1, 0.5], groups=[0, 1, 1]), n_pieces=4)


def on_names():
    return kernels.Spectrum(2).on("note") + kernels.ChiSquared().on(["count"]) + kernels.Tanimoto().on("count")


def on_records():
    bits = kernels.Tanimoto().on(["flag", "bit"]) + kernels.ChiSquared().on("count")
    return kernels.Spectrum(2).on("dna") + bits + kernels.Gaussian(0.5).on(["size", "colour"])


def remembering():
    dialect = {"separator": ";", "header": 1, "decimal": ",", "encoding": "cp1252"}
    reading = {"missing": ["-999"], "keep": ["row"], "day_first": True, "dialect": dialect}
    return PreparedModel(SVC(), keep_outliers=True, spellings={"7": "+7"}, **reading)


def encoders():
    steps = [("first", TableEncoder(scale=False), ["size", "colour"]), ("second", TableEncoder(), ["note"])]
    return ColumnTransformer(steps).set_output(transform="pandas")


def additive():
    mains = [terms.Linear("price"), terms.Periodic("day", 7), terms.Factor("count"), terms.Cubic("size"), "flag"]
    reading = {"missing": ["-999"], "day_first": True}
    return AdditiveRegressor([*mains, ("size", "colour")], "poisson", exposure="row", n_centers=5, **reading)


def process():
    smooth = 2.0 * covariances.RBF([1.0, 2.0, 3.0]) + covariances.Matern() * covariances.DotProduct() ** 2.0
    others = covariances.RationalQuadratic() + covariances.ExpSineSquared(9.0, 40.0) + covariances.WhiteKernel(0.1)
    return GaussianProcessRegressor(smooth + others, optimizer=None, normalize_y=True)


def features():
    reduced = make_union(decomposition.PCA(2), decomposition.TruncatedSVD(2, random_state=0))
    shaped = preprocessing.PowerTransformer(), preprocessing.QuantileTransformer(n_quantiles=9)
    return [*shaped, preprocessing.PolynomialFeatures(), reduced, SelectKBest(k=3)]


# name: (a function that gives the unfitted model, X, y)
ZOO = {
    "svc": (lambda: SVC(C=3, class_weight={"yes": 2}, probability=True), X, TWO),
    "svc_three_sparse": (lambda: SVC(kernel="poly", degree=2, coef0=1), SPARSE, THREE),
    "svc_precomputed": (lambda: SVC(kernel="precomputed"), X @ X.T, THREE),
    "nu_svc": (
        lambda: NuSVC(nu=0.3, kernel=kernels.Gaussian(sigma=2), probability=True),
        pd.DataFrame(X, columns=list("abc")),
        THREE,
    ),
    "svc_ovr": (lambda: SVC(multi_class="ovr", probability=True), X, THREE),
    "svc_multilabel": (lambda: SVC(multi_class="ovr", probability=True), SPARSE, LABELS),
    "svc_given_weights": (lambda: SVC(kernel="linear"), RAW, RAW_TWO),
    "linear_svc": (lambda: LinearSVC(loss="hinge", intercept_scaling=3), X, TWO),
    "linear_svc_three": (lambda: LinearSVC(class_weight={7: 2}), X, THREE),
    "linear_svc_multilabel": (LinearSVC, X, LABELS),
    "linear_svc_sparsified": (lambda: LinearSVC(fit_intercept=False), SPARSE, THREE),
    "linear_svr": (lambda: LinearSVR(epsilon=0.1, loss="squared_epsilon_insensitive"), X, NUMBERS),
    "svr": (lambda: SVR(kernel="linear"), X, NUMBERS),
    "svr_outputs": (lambda: SVR(kernel=2 * kernels.Gaussian(0.5) + 1), X, np.c_[NUMBERS, X[:, 2]]),
    "kernel_regressor_outputs": (lambda: KernelRegressor("huber", null_space="linear"), X, np.c_[NUMBERS, X[:, 2]]),
    "nu_svr": (lambda: NuSVR(kernel="sigmoid", gamma=0.01, coef0=-1), X, NUMBERS),
    "one_class": (lambda: OneClassSVM(nu=0.2), X, None),
    "kernel_classifier": (lambda: KernelClassifier(losses.Ramp(2), lam=0.01, null_space="linear"), X, TWO),
    "kernel_classifier_joint": (lambda: KernelClassifier("logistic", null_space=None), X, THREE),
    "kernel_classifier_pairs": (lambda: KernelClassifier("squared_hinge"), SPARSE, THREE),
    "kernel_classifier_hinge": (lambda: KernelClassifier(multi_class="joint"), X, THREE),
    "kernel_classifier_ovr": (lambda: KernelClassifier("logistic", multi_class="ovr"), X, THREE),
    "kernel_regressor": (lambda: KernelRegressor(kernel=kernels.ThinPlate().on([0, 1]), lam=0.01), X, NUMBERS),
    "kernel_regressor_pinball": (lambda: KernelRegressor(losses.Pinball(0.9), null_space=2), X, NUMBERS),
    **{
        f"kernel_regressor_{loss}": (partial(KernelRegressor, loss), X, abs(NUMBERS))
        for loss in ("epsilon_insensitive", "expectile", "huber", "poisson", "squared_epsilon_insensitive", "tukey")
    },
    "kernel_ridge": (lambda: KernelRidge([0.1, 1], kernel="rbf", fit_intercept=True), X, np.c_[NUMBERS, X[:, 2]]),
    "centers_classifier": (lambda: KernelClassifier(n_centers=8, centers="pivoted"), X, THREE),
    "centers_given": (lambda: KernelRidge(kernel="rbf", centers=X[:5] + 0.5), X, NUMBERS),
    "libsvm": (lambda: SVC(probability=True), SPARSE, THREE),
    "kernel_mixture": (lambda: SVC(kernel=mixture()), X, TWO),
    "kernel_strings": (lambda: SVC(kernel=kernels.Spectrum()), list(TABLE["note"]), THREE),
    "kernel_on_names": (lambda: SVR(kernel=on_names()), TABLE, NUMBERS),
    "kernel_splines": (
        lambda: KernelRegressor(kernel=kernels.CubicSpline().on([0]) + kernels.ThinPlate(1).on([1])),
        X,
        NUMBERS,
    ),
    "pipeline_scalers": (lambda: make_pipeline(*scalers(), SVR()), X, NUMBERS),
    "pipeline_columns": (lambda: make_pipeline(columns(), SVC()), TABLE, TWO),
    "search": (lambda: mercer.KernelSearchCV(make_pipeline(scalers()[0], SVC()), {"svc__C": [1, 9]}, KFold(3)), X, TWO),
    "grid_search": (
        lambda: GridSearchCV(SVR(), {"C": [1, 9]}, scoring=["r2", "explained_variance"], refit="r2", cv=2),
        X,
        NUMBERS,
    ),
    "calibrated_sigmoid": (lambda: CalibratedClassifierCV(SVC(), cv=list(KFold(2).split(X))), X, THREE),
    "calibrated_isotonic": (lambda: CalibratedClassifierCV(SVC(), method="isotonic", cv=2, ensemble=False), X, TWO),
    "calibrated_frozen": (
        lambda: CalibratedClassifierCV(FrozenEstimator(SVC().fit(X, THREE)), method="temperature", cv=2),
        X,
        THREE,
    ),
    "tuned_threshold": (lambda: TunedThresholdClassifierCV(SVC(), cv=2, thresholds=5), X, TWO),
    "fixed_threshold": (lambda: FixedThresholdClassifier(SVC(), threshold=0.2), X, TWO),
    "prepared_table": (lambda: PreparedModel(SVC(), threshold=0.2, target="answer"), TABLE, TWO),
    "prepared_matrix": (lambda: PreparedModel(SVR(), scale=True, index_base=1), SPARSE, NUMBERS),
    "prepared_records": (remembering, RECORDS.drop(columns="dna"), THREE),
    "prepared_kernels": (lambda: PreparedModel(SVR(kernel=on_records())), RECORDS, NUMBERS),
    "prepared_strings": (lambda: PreparedModel(SVC(kernel=kernels.Spectrum(2))), RECORDS[["dna"]], TWO),
    "prepared_bits": (lambda: PreparedModel(SVC(kernel=kernels.Tanimoto())), RECORDS[["flag", "bit", "count"]], TWO),
    "prepared_sparse": (lambda: PreparedModel(SVR()), MAKERS, np.tile(NUMBERS, 4)),
    "prepared_multilabel": (lambda: PreparedModel(LinearSVC(), spellings={"0": "4", "1": "9"}), TABLE, LABELS[:, :2]),
    "kernel_learnable": (lambda: SVC(kernel=learnable()), X, TWO),
    "auto_classifier": (
        lambda: AutoClassifier(missing=["-999"], day_first=True),
        RECORDS.drop(columns=["dna", "row"]),
        THREE,
    ),
    "auto_regressor": (AutoRegressor, SALES, AMOUNTS),
    "prepared_auto": (lambda: PreparedModel(AutoClassifier(), threshold=0.4), X, TWO),
    "kernel_regressor_gamma": (
        lambda: KernelRegressor("gamma", kernels.PeriodicSpline(4).on([0])),
        X,
        1 + abs(NUMBERS),
    ),
    "additive_regressor": (additive, RECORDS, np.round(4 * abs(NUMBERS))),
    "additive_classifier": (lambda: AdditiveClassifier([terms.Surface(2, 1)], criterion="gcv", n_centers=4), X, TWO),
    "process": (process, X, np.c_[NUMBERS, X[:, 2]]),
    "process_learned": (lambda: GaussianProcessRegressor(2.0 * kernels.Weighted(kernels.Gaussian())), X, NUMBERS),
    "pipeline_components": (
        lambda: make_pipeline(KernelPCA(3, kernel="rbf", fit_inverse_transform=True), SVR()),
        X,
        NUMBERS,
    ),
    "pipeline_encoders": (lambda: make_pipeline(encoders(), SVC()), TABLE, TWO),
    "pipeline_features": (lambda: make_pipeline(*features(), SVC()), X, THREE),
    "randomized_search": (lambda: RandomizedSearchCV(SVR(), {"C": [1, 3, 9]}, n_iter=2, random_state=0), X, NUMBERS),
    "one_against_rest": (lambda: OneVsRestClassifier(SVC()), X, THREE),
    "transformed_target": (
        lambda: TransformedTargetRegressor(SVR(), func=np.log1p, inverse_func=np.expm1),
        X,
        abs(NUMBERS),
    ),
    "svc_updated": (SVC, SPARSE, THREE),
    "kernel_ridge_updated": (lambda: KernelRidge(kernel="rbf"), X, np.c_[NUMBERS, X[:, 2]]),
    "anomaly_detector": (lambda: AnomalyDetector(0.1), TABLE.drop(columns="note"), None),
}


def fitted(name):
    make, X, y = ZOO[name]
    if name.endswith("_updated"):
        return make().partial_fit(X[:20], y[:20]).partial_fit(X[20:], y[20:], window=25)
    model = make().fit(X, y)
    if name == "linear_svc_sparsified":
        return model.sparsify()
    return as_libsvm(model) if name == "libsvm" else model


def outputs(model, X):
    return {method: getattr(model, method)(X).tolist() for method in METHODS if hasattr(model, method)}


if __name__ == "__main__":
    folder = FIXTURES / f"v{current_version()}"
    folder.mkdir(parents=True, exist_ok=True)
    for name, (_, rows, _) in ZOO.items():
        if not (folder / f"{name}.mercer").exists():
            model = fitted(name)
            mercer.save(model, folder / f"{name}.mercer")
            (folder / f"{name}.json").write_text(json.dumps(outputs(model, rows)) + "\n")
