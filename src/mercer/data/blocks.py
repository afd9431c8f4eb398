"""Blocks of rows that are only ever mapped and summed, so that they may live in memory, in a file or on a cluster.

Each worker of a Dask cluster holds one shard: the `LocalBlocks` of its own partitions. So a sum sends its arguments
once to each worker and brings one result back, however many rows there are. Every shard is the result of a pure task,
and the scheduler rebuilds one that is lost by running its tasks again.
"""

import functools
import os
import pickle
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from mercer.compute.arrays import Floats, Indices
from mercer.compute.budget import Budget


class Blocks(Protocol):
    """Functions of a block must be pure, because a cluster calls them again when it loses a worker."""

    def map(self, function: Callable[..., Any], *arguments: Any) -> "Blocks":
        """`function(block, *arguments)` for each block, kept where the block is."""

    def sum(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The `total` of the same."""


@dataclass(frozen=True, eq=False)
class LocalBlocks:
    """Blocks in this process. Sums are taken in order, so the number of threads does not change them."""

    blocks: list[Any]
    threads: int | None = None  # on a cluster, the worker's; otherwise the active budget's

    def map(self, function: Callable[..., Any], *arguments: Any) -> "LocalBlocks":
        return replace(self, blocks=Budget.current().map(lambda block: function(block, *arguments), self.blocks))

    def sum(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return total(self.map(function, *arguments).blocks)


def total(terms: Iterable[Any]) -> Any:
    """The sum by `+`, which joins lists. Named tuples are summed field by field."""
    return functools.reduce(_add, terms)


def lottery(rows: Indices, seed: int) -> Floats:
    """A uniform number in (0, 1) for each row number, whichever block the row is in. It is SplitMix64's mix."""
    with np.errstate(over="ignore"):
        bits = (rows.astype(np.uint64) + np.uint64((seed + 1) * 0xD1B54A32D192ED03 % 2**64)) * 0x9E3779B97F4A7C15
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    return np.asarray((((bits ^ bits >> 31) >> 12) + 0.5) * 2.0**-52)


def _add(a: Any, b: Any) -> Any:
    return type(a)(*map(_add, a, b)) if isinstance(a, tuple) else a + b


def is_dask(X: Any) -> bool:
    """Whether X is a Dask array, data frame or series. This imports nothing."""
    return hasattr(type(X), "__dask_graph__")


def current_client() -> Any:
    """The `distributed.Client` in use, or None."""
    try:
        return sys.modules["distributed"].get_client()
    except (KeyError, ValueError):
        return None


@dataclass(frozen=True, eq=False)
class _Call:
    """A method of a shard. As one object, its arguments are not mistaken for parts of a task graph."""

    method: str
    arguments: tuple[Any, ...]
    budget: Budget = field(default_factory=Budget.current)

    def __call__(self, shard: LocalBlocks) -> Any:
        with replace(self.budget, threads=shard.threads or 1).active():
            return getattr(shard, self.method)(*self.arguments)


@dataclass(frozen=True, eq=False)
class ClusterBlocks:
    """`shards` are futures. `memory` is the least that any of their workers may use, in bytes, or 0 for no limit."""

    client: Any
    shards: list[Any]
    workers: list[str]
    memory: int

    @classmethod
    def of(cls, client: Any, partitions: Sequence[Any], build: Callable[..., LocalBlocks]) -> "ClusterBlocks":
        """Group finished futures by their worker. `build(numbers, threads, *partitions)` makes a shard."""
        places, threads = client.who_has(partitions), client.nthreads()
        groups: dict[str, list[int]] = {}
        for number, partition in enumerate(partitions):
            groups.setdefault(min(places.get(partition.key) or threads), []).append(number)
        shards = [
            _submit(client, worker, build, numbers, threads.get(worker, 1), *(partitions[at] for at in numbers))
            for worker, numbers in groups.items()
        ]
        limits = [worker["memory_limit"] or 0 for worker in client.scheduler_info()["workers"].values()]
        return cls(client, shards, list(groups), min(limits, default=0))

    def map(self, function: Callable[..., Any], *arguments: Any) -> "ClusterBlocks":
        return replace(self, shards=self._each(_Call("map", (function, *arguments))))

    def sum(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return total(self.client.gather(self._each(_Call("sum", (function, *arguments)))))

    def _each(self, call: _Call) -> list[Any]:
        pairs = zip(self.workers, self.shards, strict=True)
        return [_submit(self.client, worker, _run, call, shard) for worker, shard in pairs]


def _run(call: _Call, shard: LocalBlocks) -> Any:
    return call(shard)


def _submit(client: Any, worker: str, function: Callable[..., Any], *arguments: Any) -> Any:
    return client.submit(function, *arguments, workers=[worker], allow_other_workers=True, pure=False)


class Spill:
    """The file has no name, so no other process can open it, and it goes when its last block does."""

    def __init__(self) -> None:
        self._file, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115 - the next line closes it
        weakref.finalize(self, self._file.close)

    def store(self, block: Any) -> "Stored":
        content = pickle.dumps(block, pickle.HIGHEST_PROTOCOL)
        with self._lock:
            start = self._file.seek(0, os.SEEK_END)
            try:
                self._file.write(content)
                self._file.flush()
            except OSError as error:
                raise OSError(
                    f"The rows could not be written to a temporary file in {tempfile.gettempdir()} ({error}). "
                    "Set TMPDIR to a folder with room for them, or start a distributed.Client."
                ) from error
        return Stored(self, start, len(content))

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)


@dataclass(frozen=True, eq=False)
class Stored:
    """One block in a `Spill`."""

    spill: Spill
    start: int
    size: int

    def load(self) -> Any:
        return pickle.loads(self.spill.read(self.start, self.size))
