"""Fits and predictions on Dask collections, with a real cluster of worker processes on the loopback interface."""

import os

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from mercer import SVC, SVR, KernelClassifier, KernelRegressor, KernelRidge, KernelSearchCV, OneClassSVM
from mercer.data.blocks import ClusterBlocks
from mercer.problems.nystroem.objective import BlockObjective

distributed = pytest.importorskip("distributed")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
IOStream = pytest.importorskip("tornado.iostream").IOStream


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as running:
        yield running


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as connected:
        connected.wait_for_workers(2)
        yield connected


def data(n=9000, d=4):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, d))
    y = np.sin(X[:, 0]) + X[:, 1] ** 2 + 0.3 * random.normal(size=n)
    return X, y, np.array(["low", "middle", "high"])[np.digitize(y, [0.5, 1.5])]


def assert_same(model, alone, X):
    np.testing.assert_array_equal(model.function_.centers, alone.function_.centers)
    np.testing.assert_allclose(model.function_(X), alone.function_(X), atol=1e-7)
    assert model.certificate_.status == "optimal"


def test_a_cluster_gives_the_single_process_fit(client):
    X, _, labels = data()
    weights = np.arange(len(X)) % 3
    model = KernelClassifier("logistic", n_centers=30, class_weight="balanced")
    alone = clone(model).fit(X, labels, weights)
    model.fit(da.from_array(X, chunks=(1700, 2)), da.from_array(labels, chunks=4000), weights)
    assert_same(model, alone, X)


@pytest.mark.parametrize("on_cluster", [True, False])
def test_a_filtered_data_frame_gives_the_same_fit(on_cluster, request):
    if on_cluster:
        request.getfixturevalue("client")
    X, y, _ = data()
    table = pd.DataFrame(X, columns=list("abcd")).assign(y=y, row=range(len(y)))
    frame = dd.from_pandas(table, npartitions=4)
    frame, table = frame[frame.row > 3000], table[table.row > 3000]  # lengths are unknown, and one is 0
    model, columns = KernelRegressor(n_centers=30), list("abcd")
    alone = clone(model).fit(table[columns], table.y)
    assert_same(model.fit(frame[columns], frame.y), alone, X)
    np.testing.assert_allclose(model.predict(frame[columns]).compute(), alone.predict(table[columns]), atol=1e-7)


def test_a_worker_that_dies_in_mid_fit_changes_nothing(client, monkeypatch):
    X, y, _ = data()
    model, calls, real = KernelRegressor("huber", n_centers=30), [], ClusterBlocks.sum
    alone, before = clone(model).fit(X, y), set(client.nthreads())

    def sum_with_a_death(self, function, *arguments):
        calls.append(function)
        if function is BlockObjective.hessian_product and calls.count(function) == 4:
            pid = client.run(os.getpid)[self.workers[0]]
            os.kill(pid, 9)
        return real(self, function, *arguments)

    monkeypatch.setattr(ClusterBlocks, "sum", sum_with_a_death)
    assert_same(model.fit(da.from_array(X, chunks=1500), y), alone, X)
    assert before - set(client.nthreads())


def test_the_bytes_moved_in_an_iteration_do_not_grow_with_the_rows(client, monkeypatch):
    """Every byte that this process, which also holds the scheduler, exchanges; and all that workers exchange."""
    moved, products = [0], []
    for name in ("read_into", "write"):
        real = getattr(IOStream, name)

        def counted(self, buffer, *arguments, real=real, **options):
            moved[0] += memoryview(buffer).nbytes
            return real(self, buffer, *arguments, **options)

        monkeypatch.setattr(IOStream, name, counted)

    def between_workers():
        return sum(client.run(lambda dask_worker: dask_worker.state.transfer_incoming_count_total).values())

    def measured_sum(self, function, *arguments, real=ClusterBlocks.sum):
        if function is not BlockObjective.hessian_product:
            return real(self, function, *arguments)
        transfers, start = between_workers(), moved[0]
        result = real(self, function, *arguments)
        products.append(moved[0] - start)
        assert between_workers() == transfers
        return result

    monkeypatch.setattr(ClusterBlocks, "sum", measured_sum)
    medians = []
    for n in (20_000, 200_000):
        X = da.random.default_rng(0).normal(size=(n, 4), chunks=(5000, 4))
        products.clear()
        KernelRidge(kernel="rbf", n_centers=200).fit(X, da.sin(X[:, 0]))
        medians.append(np.median(products))
    assert 2 * 200 * 8 < medians[1] < min(1.25 * medians[0], 30_000)


def test_a_search_spreads_over_the_cluster(client):
    X, _, labels = data(600)
    for model, grid in ((SVC(), {"gamma": [0.1, 1]}), (KernelClassifier("logistic", n_centers=20), {"lam": [1e-3, 1]})):
        search = KernelSearchCV(model, grid, cv=2, n_jobs=2)
        expected = clone(search).set_params(n_jobs=1).fit(X, labels).cv_results_["mean_test_score"]
        with distributed.get_task_stream() as stream, joblib.parallel_config("dask"):
            search.fit(X, labels)
        np.testing.assert_allclose(search.cv_results_["mean_test_score"], expected)
        assert stream.data


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (SVC(), "predict"),
        (SVC(), "decision_function"),
        (SVC(probability=True), "predict_proba"),
        (SVR(), "predict"),
        (OneClassSVM(), "predict"),
        (KernelClassifier("logistic", n_centers=9), "predict_log_proba"),
    ],
)
def test_predictions_are_lazy(model, method):
    X, y, labels = data(200)
    reads = []
    lazy = da.from_array(X, chunks=(70, 3)).map_blocks(lambda block: reads.append(1) or block, meta=X[:0])
    expected = getattr(model.fit(X, y if isinstance(model, SVR) else labels), method)(X)
    result = getattr(model, method)(lazy)
    assert not reads and (result.shape, result.dtype) == (expected.shape, expected.dtype)
    model.fit(X[:50], y[:50] > 1)
    assert result.compute(scheduler="threads").ravel().tolist() == pytest.approx(expected.ravel().tolist())


@pytest.mark.parametrize("model", [SVC(), OneClassSVM(), KernelRidge(), KernelSearchCV(SVC(), {"C": [1]})], ids=repr)
def test_an_exact_fit_says_what_to_do(model):
    X, y, _ = data(50)
    with pytest.raises(ValueError, match=r"n_centers.*X\.compute\(\)"):
        model.fit(da.from_array(X), y > 1)


def test_bad_partitions_are_reported(client):
    X, y, _ = data(100)
    with pytest.raises(ValueError, match="X has 100 and y has 99"):
        KernelRidge(n_centers=5).fit(da.from_array(X, chunks=40), y[1:])
    X[-1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        KernelRidge(n_centers=5).fit(da.from_array(X, chunks=40), y)


def keyed_table(n=2000):
    X, y, _ = data(n, 2)
    return pd.DataFrame(X, columns=["a", "b"]).assign(y=y, w=1.0 + (X[:, 0] > 0), key=np.arange(n) * 7 % 50)


REORDERINGS = {
    "set_index": lambda frame: frame.set_index("key"),
    "sort_values": lambda frame: frame.sort_values("key"),
    "shuffle": lambda frame: frame.shuffle("key"),
    # This stands for any step whose order differs from one computation to the next.
    "unseeded": lambda frame: frame.map_partitions(lambda part: part.sample(frac=1), meta=frame._meta),
}


@pytest.mark.parametrize(("reordering", "on_cluster"), [*((name, False) for name in REORDERINGS), ("set_index", True)])
def test_reordered_rows_keep_their_targets_and_weights(reordering, on_cluster, request):
    if on_cluster:
        request.getfixturevalue("client")
    table, columns = keyed_table(), ["a", "b"]
    frame = REORDERINGS[reordering](dd.from_pandas(table, npartitions=8))
    model = KernelRegressor(centers=table[columns][:20])
    alone = clone(model).fit(table[columns], table.y, table.w)
    assert_same(model.fit(frame[columns], frame.y, frame.w), alone, table[columns])
    assert model.score(frame[columns], frame.y, frame.w) == pytest.approx(alone.score(table[columns], table.y, table.w))


def test_arrays_that_would_each_be_shuffled_are_refused():
    frame = dd.from_pandas(keyed_table(), npartitions=8).set_index("key")
    with pytest.raises(ValueError, match="separate runs of a Dask shuffle"):
        KernelRegressor(n_centers=5).fit(frame[["a", "b"]].values, frame.y.values)


def test_without_a_client_each_partition_is_computed_once():
    X, y, _ = data(600)
    reads = []
    lazy = da.from_array(X, chunks=(200, 4)).map_blocks(lambda block: reads.append(1) or block, meta=X[:0])
    KernelRegressor("huber", n_centers=9).fit(lazy, y)
    assert len(reads) == 3


@pytest.mark.parametrize("chunks", [None, 70, (0, 150, 0, 50), 200])
def test_any_estimator_scores_a_dask_frame(chunks):
    X, _, labels = data(200)
    table = pd.DataFrame(X, columns=list("abcd"))
    model, frame = SVC().fit(table, labels), dd.from_pandas(table, npartitions=3)
    lazy = labels if chunks is None else da.from_array(labels, chunks=(chunks,))
    assert model.score(frame, lazy) == model.score(table, labels)


def test_a_negative_weight_in_a_partition_is_refused():
    X, y, _ = data(100)
    with pytest.raises(ValueError, match="negative"):
        KernelRidge(n_centers=5).fit(da.from_array(X, chunks=40), y, da.from_array(np.r_[np.ones(99), -1], chunks=40))
