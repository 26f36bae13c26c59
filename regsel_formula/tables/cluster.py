"""Running each pass on Dask: a summary for each partition, merged in a tree."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce
from itertools import batched, chain, count
from operator import add
from typing import Any

import pandas as pd

from regsel_formula.errors import DataError, RegselError, require
from regsel_formula.progress import progress
from regsel_formula.tables.columns import array_of, to_column
from regsel_formula.tables.detection import ReadPlan
from regsel_formula.tables.memory import index_names
from regsel_formula.tables.model import Chunk, Header, Request, Scan, Table
from regsel_formula.tables.options import ReadOptions
from regsel_formula.tables.parts import Part, open_parts, read_parts
from regsel_formula.tables.profile import Profile

CONNECT_SECONDS = 10
_FAN_IN = 8

dask = require("dask", "dask", "Running on a cluster")
distributed = require("distributed", "dask", "Running on a cluster")


@dataclass(frozen=True, eq=False)
class ClusterScan(Scan):
    """A scan whose chunks the workers read anew in every pass.

    Attributes:
        tasks: Delayed partitions of a Dask table, or parts of files.
        read: Gives at least one chunk from a task's number and its value.
        locate: Names a row by its label.
        seen: The checksum of each task in the first pass, which later passes must repeat.
    """

    tasks: Sequence[Any]
    read: Callable[[int, Any], Iterable[Chunk]]
    scheduler: str | None
    locate: Callable[[Any], str] = "row {}".format
    seen: dict[int, int] = field(default_factory=dict)

    @property
    def is_distributed(self) -> bool:
        return bool(self.scheduler or _own_client())

    def chunks(self) -> Iterator[Chunk]:
        if isinstance(self.tasks[0], Part):  # files are read here, without the cluster
            yield from chain.from_iterable(map(self.read, count(), self.tasks))
            return
        with _client(self.scheduler, self.tasks[0]) as client:
            for number, task in enumerate(self.tasks):
                value = task.compute(scheduler=client)
                self._check({number: _checksum(value)})
                yield from self.read(number, value)

    def reduce[T](self, summarize: Callable[[Chunk], T], merge: Callable[[T, T], T], label: str) -> T:
        def work(number: int, value: Any) -> tuple[T, dict[int, int]]:
            return reduce(merge, map(summarize, read(number, value))), {number: _checksum(value)}

        read = self.read  # so that the workers are not sent the whole scan
        summary, checksums = _map_reduce(
            work, self.tasks, lambda a, b: (merge(a[0], b[0]), a[1] | b[1]), label, self.scheduler
        )
        self._check(checksums)
        return summary

    def _check(self, checksums: dict[int, int]) -> None:
        if any(self.seen.setdefault(number, checksum) != checksum for number, checksum in checksums.items()):
            raise DataError(
                "The Dask table gave other rows, or another order, when it was computed again: it is random or "
                "shuffled, or its files have changed. Call persist() on it, and fit what that returns."
            )

    def where_is(self, label: Any) -> str:
        return self.locate(label)


def _checksum(value: Any) -> int:
    """Of a partition's length and of some rows spread through it. A file checks itself for changes."""
    if isinstance(value, Part):
        return 0
    sample = value.iloc[:: len(value) // 16 + 1]
    # Dask may add in another order each time, so the last digits of a float do not count.
    cells = [[f"{x:.6g}" if type(x) is float else x for x in c.tolist()] for _, c in sample.items()]
    return zlib.crc32(repr(cells).encode(), len(value))


def scan_on_cluster(parts: Sequence[Part], plan: ReadPlan, scheduler: str) -> Scan:
    def profiled(parts: Sequence[Part], plan: ReadPlan) -> list[Profile]:
        return _map_reduce(lambda _, part: [part.profile(plan)], parts, add, "opening", scheduler)

    scan = open_parts(parts, plan, profiled)
    known, starts = scan.plan, scan.starts
    return ClusterScan(
        parts,
        lambda at, part: map(known.convert, read_parts([part], known, starts[at])),
        scheduler,
        scan.where_is,
    )


class DaskTable(Table):
    """A Dask DataFrame. Each of its partitions is one chunk."""

    def __init__(self, frame: Any, options: ReadOptions) -> None:
        self._frame, self._options, self._index = frame, options, index_names(frame)
        self.header = Header([*frame.columns, *self._index], index=self._index)

    def scan(self, request: Request) -> Scan:
        plan, frame = ReadPlan(request, self._options), self._frame
        labels = [*frame.columns, *self._index]
        chosen = dict(
            zip(request.names, (labels[at] for at in self.header.places(request.names)), strict=True)
        )
        if any(label in self._index for label in chosen.values()):
            frame = frame.assign(**{self._index[0]: frame.index})
        types, untyped = dict(frame.dtypes.items()), []
        for name, label in chosen.items():
            is_known = types[label] == "category" and frame[label].cat.known and name not in request.compared
            if types[label].kind not in "fiub" and not is_known:
                untyped.append(name)
        if untyped:
            first = plan.only(untyped)
            scan = self._scan(frame, {name: chosen[name] for name in untyped}, request, lambda chunk: chunk)
            profiles = scan.reduce(lambda chunk: [first.profile(chunk)], add, "opening")
            plan = plan.detect(profiles, lambda at, row: f"row {row} of partition {at}")
        return self._scan(frame, chosen, request, plan.convert)

    def _scan(
        self, frame: Any, labels: dict[str, Any], request: Request, convert: Callable[[Chunk], Chunk]
    ) -> Scan:
        def read(number: int, partition: pd.DataFrame) -> Iterator[Chunk]:
            # By label, because a partition can have its columns in an order of its own.
            columns = {n: to_column(array_of(partition[label]), n, request) for n, label in labels.items()}
            yield convert(Chunk(number, partition.index, columns))

        return ClusterScan(frame[list(labels.values())].to_delayed(), read, self._options.scheduler)


def _opaque(value: object) -> Any:
    """A node of the graph that Dask sends once, and does not look into."""
    return dask.delayed(lambda: value, pure=False)()


def _map_reduce[T](
    work: Callable[[int, Any], T],
    items: Sequence[Any],
    merge: Callable[[T, T], T],
    label: str,
    scheduler: str | None,
) -> T:
    """Does the `work` on each item and its number, and merges the results in order."""
    jobs = _opaque((work, merge))
    summarize = dask.delayed(lambda job, number, item: job[0](number, item), name="summarize", pure=False)
    combine = dask.delayed(lambda job, *summaries: reduce(job[1], summaries), name="merge", pure=False)
    items = [_opaque(item) if isinstance(item, Part) else item for item in items]
    level = leaves = [summarize(jobs, number, item) for number, item in enumerate(items)]
    while len(level) > 1:
        level = [combine(jobs, *some) for some in batched(level, _FAN_IN, strict=False)]
    result: T
    with _client(scheduler, items[0]) as client, progress(label, len(leaves), "partitions") as bar:
        if client is None:
            from dask.callbacks import Callback

            keys = {leaf.key for leaf in leaves}
            with Callback(posttask=lambda key, *_: bar.advance(key in keys)):  # type: ignore[no-untyped-call]
                result = level[0].compute()
            return result
        # These tasks finish with the leaves, so that progress shows without fetching any summary.
        ticks = [dask.delayed(type, pure=False)(leaf) for leaf in leaves]
        root, *futures = client.compute([level[0], *ticks])
        try:
            for future in distributed.as_completed(futures, loop=client.loop):
                future.result()
                bar.advance()
            result = root.result()
        except distributed.KilledWorker as error:
            raise DataError(
                "Workers kept dying on one partition. Give them more memory, or use smaller partitions."
            ) from error
        finally:
            client.cancel([root, *futures])
        return result


def _own_client() -> Any:
    try:
        return distributed.get_client()
    except ValueError:
        return None


@contextmanager
def _client(scheduler: str | None, task: Any) -> Iterator[Any]:
    """A connection to `scheduler`; else the user's own client, or None for Dask's local threads."""
    if any(
        future.cancelled() or future.client.status != "running" for future in distributed.futures_of(task)
    ):
        raise DataError(
            "The Dask table was persisted on a client that is now closed, so its rows are gone. Build the table "
            "again, and ask for fitted values and residuals while the client is open."
        )
    if scheduler is None:
        yield _own_client()
        return
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RegselError(
            f"Cannot reach a Dask scheduler at {scheduler}: {error}. "
            "Give the address that `dask scheduler` prints, such as tcp://127.0.0.1:8786."
        ) from error
    with client:
        yield client
