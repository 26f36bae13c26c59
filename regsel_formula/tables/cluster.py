"""Running each pass on Dask: a summary for each partition, merged in a tree."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, count
from operator import add
from typing import Any

import pandas as pd

from regsel_formula.errors import DataError, RegselError, require
from regsel_formula.progress import progress
from regsel_formula.tables.columns import array_of, to_column
from regsel_formula.tables.detection import Profile, ReadPlan
from regsel_formula.tables.model import Chunk, Header, Labels, Request, Scan, T, Table
from regsel_formula.tables.parts import Part, open_parts, read_parts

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
    """

    tasks: Sequence[Any]
    read: Callable[[int, Any], Iterable[Chunk]]
    scheduler: str | None
    locate: Callable[[Any], str] = "row {}".format

    def chunks(self) -> Iterator[Chunk]:
        if isinstance(self.tasks[0], Part):  # files are read here, without the cluster
            yield from chain.from_iterable(map(self.read, count(), self.tasks))
            return
        with _client(self.scheduler) as client:
            for number, task in enumerate(self.tasks):
                yield from self.read(number, task.compute(scheduler=client))

    def reduce(self, summarize: Callable[[Chunk], T], merge: Callable[[T, T], T], label: str) -> T:
        def work(number: int, value: Any) -> T:
            return reduce(merge, map(summarize, read(number, value)))

        read = self.read  # so that the workers are not sent the whole scan
        return _map_reduce(work, self.tasks, merge, label, self.scheduler)

    def where_is(self, label: Any) -> str:
        return self.locate(label)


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

    def __init__(self, frame: Any, scheduler: str | None) -> None:
        self._frame = frame
        self.header = Header(frame.columns)
        self._scheduler = scheduler

    def scan(self, request: Request) -> Scan:
        plan, frame = ReadPlan(request), self._select(request.names)
        types = dict(zip(request.names, frame.dtypes, strict=True))
        factors = [name for name, dtype in types.items() if dtype == "category"]
        # Categories that Dask does not know are whatever each partition met, in no order of the user's.
        unknown = {name for name in factors if not self._select([name]).iloc[:, 0].cat.known}
        if untyped := [
            name for name, dtype in types.items() if dtype.kind not in "fiub" and name not in factors
        ]:
            first = plan.only(untyped)
            scan = self._scan(first.request, lambda chunk: chunk, unknown)
            profiles = scan.reduce(lambda chunk: [first.profile(chunk)], add, "opening")
            plan = plan.detect(profiles, lambda at, row: f"row {row} of partition {at}")
        return self._scan(request, plan.convert, unknown)

    def _scan(self, request: Request, convert: Callable[[Chunk], Chunk], unordered: set[str]) -> Scan:
        def read(number: int, frame: pd.DataFrame) -> Iterator[Chunk]:
            columns = {}
            for name, (_, series) in zip(request.names, frame.items(), strict=True):
                columns[name] = column = to_column(array_of(series), name, request)
                if name in unordered and isinstance(column, Labels):
                    columns[name] = replace(column, declared=False)
            yield convert(Chunk(number, frame.index, columns))

        return ClusterScan(self._select(request.names).to_delayed(), read, self._scheduler)

    def _select(self, names: Sequence[str]) -> Any:
        return self._frame[list(self._frame.columns[self.header.places(names)])]


def _opaque(value: object) -> Any:
    """A node of the graph that Dask sends once, and does not look into."""
    return dask.delayed(lambda: value, pure=False)()


def _map_reduce(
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
        level = [combine(jobs, *level[at : at + _FAN_IN]) for at in range(0, len(level), _FAN_IN)]
    result: T
    with _client(scheduler) as client, progress(label, len(leaves), "partitions") as bar:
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


@contextmanager
def _client(scheduler: str | None) -> Iterator[Any]:
    """A connection to `scheduler`; else the user's own client, or None for Dask's local threads."""
    if scheduler is None:
        try:
            client = distributed.get_client()
        except ValueError:
            client = None
        yield client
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
