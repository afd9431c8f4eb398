"""Blocks on the workers of a Dask cluster.

Each worker holds one shard: the `LocalBlocks` of its own partitions. So a sum sends its arguments once to each
worker and brings one result back, however many rows there are. Every shard is the result of a pure task, and
the scheduler rebuilds one that is lost by running its tasks again.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mercer.compute.blocks import LocalBlocks, total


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

    def __call__(self, shard: LocalBlocks) -> Any:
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
