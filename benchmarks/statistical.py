"""Additive models beside R's mgcv, and Gaussian processes and kernel components beside scikit-learn's.

    python benchmarks/statistical.py [SECTION ...]

The sections `mcycle` and `additive` need R, with MASS and mgcv. It should use a tuned BLAS, which they name.
"""

import argparse
import io
import multiprocessing
import subprocess
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from contest import peak_megabytes, timed
from sklearn import decomposition, gaussian_process
from sklearn.datasets import make_friedman1
from sklearn.gaussian_process.kernels import RBF, Matern, WhiteKernel

from mercer import AdditiveClassifier, AdditiveRegressor, GaussianProcessRegressor, KernelPCA, two_sample_test
from mercer.cli.app import warm_up

BAM = """
rows <- read.csv("{path}")
terms <- reformulate(sprintf("s(x%d)", 0:9), "y")
for (discrete in c(TRUE, TRUE, FALSE)) {{
  seconds <- system.time(fit <- mgcv::bam(terms, {family}, rows, discrete = discrete))[["elapsed"]]
  cat(seconds, sqrt(mean((fit$linear.predictors - rows$f)^2)), "")
}}
"""


def in_r(code):
    return subprocess.run(["Rscript", "-e", code], capture_output=True, text=True, check=True).stdout


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def mcycle():
    rows = pd.read_csv(io.StringIO(in_r("write.csv(MASS::mcycle, row.names = FALSE)")))
    model = AdditiveRegressor().fit(rows[["times"]], rows["accel"])
    theirs = in_r(
        'fit <- mgcv::gam(accel ~ s(times, bs = "cr", k = 94), data = MASS::mcycle, method = "REML");'
        'cat(sprintf("df %.2f, σ %.2f", sum(fit$edf), sqrt(fit$sig2)))'
    )
    print(f"mcycle by REML. Mercer: df {model.df_:.2f}, σ {model.sigma_:.2f}. mgcv: {theirs}.")


def additive(n=100_000):
    print("R's BLAS is", in_r("cat(sessionInfo()$BLAS)"))
    print(
        "| Response | Mercer, s | bam, s | discrete=TRUE, s | Their errors in f, in that order |\n|---|---|---|---|---|"
    )
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.random((n, 10))).add_prefix("x")
    f = (np.sin(X * np.arange(2, 12)) / 2).sum(axis=1) - 1
    cases = {
        "gaussian": (AdditiveRegressor(), f + random.normal(size=n)),
        "binomial": (AdditiveClassifier(), (f + random.logistic(size=n) > 0).astype(int)),
        "poisson": (AdditiveRegressor(loss="poisson"), random.poisson(np.exp(f))),
    }
    for family, (model, y) in cases.items():
        seconds, _ = timed(model.fit, X, y, repeats=2)
        with tempfile.TemporaryDirectory() as folder:
            X.assign(y=y, f=f).to_csv(path := f"{folder}/rows.csv", index=False)
            _, discrete, usual = np.array(in_r(BAM.format(path=path, family=family)).split(), float).reshape(3, 2)
        errors = ", ".join(f"{error:.3f}" for error in (rms(model.evaluate(X) - f), usual[1], discrete[1]))
        print(f"| {family} | {seconds:.2f} | {usual[0]:.1f} | {discrete[0]:.2f} | {errors} |", flush=True)


def ridge_function(n):
    """All ten columns matter, to different degrees."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n, 10))
    return X, np.sin(X @ np.linspace(0.05, 0.7, 10)) + 0.3 * X[:, 0] * X[:, 1] + 0.1 * random.normal(size=n)


def friedman(n):
    """Five of the ten columns are noise."""
    return make_friedman1(n, noise=1.0, random_state=0)


def process(n=3000):
    print("| Data | Mercer, s | scikit-learn, s | Ratio | Their log likelihoods |\n|---|---|---|---|---|")
    for data in (ridge_function, friedman):
        kinds = GaussianProcessRegressor, gaussian_process.GaussianProcessRegressor
        models = [kind(1.0 * RBF(np.ones(10)) + WhiteKernel(), normalize_y=True) for kind in kinds]
        ours, theirs = (timed(model.fit, *data(n))[0] for model in models)
        values = ", ".join(f"{model.log_marginal_likelihood_value_:.2f}" for model in models)
        print(f"| {data.__name__} | {ours:.1f} | {theirs:.0f} | {theirs / ours:.0f}× | {values} |", flush=True)


def large_process(signal, n):
    warnings.simplefilter("ignore")
    X, y = ridge_function(n + 1000)
    model = GaussianProcessRegressor(1.0 * signal + WhiteKernel(), normalize_y=True)
    fit, _ = timed(model.fit, X[:n], y[:n])
    errors, (means, deviations) = timed(model.predict, X[n:], True)
    covered = np.mean(abs(means - y[n:]) < 1.96 * deviations)
    return f"{fit:.0f} | {errors:.0f} | {peak_megabytes():,.0f} | {covered:.1%} | {model.status_}"


def large(n=50_000):
    print("| Kernel | Fit, s | 1,000 deviations, s | Peak MB | 95% covers | Status |\n|---|---|---|---|---|---|")
    for signal in (RBF(np.ones(10)), Matern(np.ones(10))):
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
            print(f"| {type(signal).__name__} | {pool.submit(large_process, signal, n).result()} |", flush=True)


def approximation(n=12_000):
    print("| Kernel | Deviations over the exact ones | Error in the log likelihood, per row |\n|---|---|---|")
    X, y = ridge_function(n + 300)
    for signal in (RBF(4.0), RBF(2.0), Matern(6.0), Matern(6.0, nu=0.5)):
        models = (GaussianProcessRegressor(signal, alpha=0.01, optimizer=None, cache_size=size) for size in (500, None))
        found = [(model.fit(X[:n], y[:n]).predict(X[n:], True)[1], model.log_marginal_likelihood()) for model in models]
        ratios, error = found[0][0] / found[1][0], (found[0][1] - found[1][1]) / n
        print(f"| {signal} | {ratios.min():.3f}, {ratios.max():.3f} | {error:.4f} |", flush=True)


def components(n=20_000):
    print("| Features | Components | Mercer, s | arpack, s | randomized, s | Ratio | Difference |\n" + "|---" * 7 + "|")
    for width, count in ((10, 2), (10, 10), (10, 50), (50, 10), (500, 10)):
        X = np.random.default_rng(0).normal(size=(n, width)) * np.minimum(1, 50 / np.arange(1, width + 1))
        ours, model = timed(KernelPCA(count, kernel="rbf").fit, X, repeats=2)
        rivals = (decomposition.KernelPCA(count, kernel="rbf", eigen_solver=name) for name in ("arpack", "randomized"))
        (arpack, exact), (randomized, _) = (timed(rival.fit, X) for rival in rivals)
        times = f"{ours:.2f} | {arpack:.1f} | {randomized:.1f} | {min(arpack, randomized) / ours:.1f}×"
        print(
            f"| {width} | {count} | {times} | {abs(model.eigenvalues_ / exact.eigenvalues_ - 1).max():.0e} |",
            flush=True,
        )


def two_samples():
    random = np.random.default_rng(0)
    pvalues = [two_sample_test(*random.normal(size=(2, 50, 5)), random_state=k).pvalue for k in range(2000)]
    seconds, _ = timed(two_sample_test, *random.normal(size=(2, 10_000, 10)))
    print(f"Under the null hypothesis it rejects {np.mean(np.array(pvalues) <= 0.05):.2%} of 2,000 trials at 5%.")
    print(f"Two samples of 10,000 rows take {seconds:.1f} s.")


SECTIONS = {each.__name__: each for each in (mcycle, additive, process, large, approximation, components, two_samples)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    warnings.simplefilter("ignore")
    sections = [SECTIONS[name] for name in parser.parse_args().sections]
    warm_up()
    for section in sections:
        section()
        print()
