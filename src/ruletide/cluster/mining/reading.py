"""A shard of files. Every worker reads them all, and keeps its own share of the baskets."""

from __future__ import annotations

import weakref
import zlib
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any, NamedTuple

from ruletide.cluster.errors import ClusterError
from ruletide.cluster.mining.shard import Shard, Summary
from ruletide.cluster.plugins import SerializedPlugin, unpacked
from ruletide.engine.views.view import BaseView
from ruletide.hooks.registry import Registry
from ruletide.ingest.options import ReadOptions
from ruletide.ingest.reader import read_share
from ruletide.ingest.share import Combine, Share
from ruletide.ingest.table import Report
from ruletide.model.errors import InputError
from ruletide.query.batch import batch_view

_ABANDONED = object()


class Job(NamedTuple):
    files: list[str]
    folder: Path
    options: ReadOptions
    n_shares: int
    plugins: list[SerializedPlugin]


class Question(NamedTuple):
    """A reader's part of something that depends on the whole table."""

    combine: Combine
    value: Any


class FileShard(Shard):
    """The reader has a thread of its own, where it waits each time that it must all_reduce.

    Given what was `agreed` so far, a lost one catches up without the others.
    """

    def __init__(self, job: Job, number: int, agreed: Sequence[Any]) -> None:
        super().__init__(Registry(unpacked(job.plugins)).algorithms)
        self._job, self._checksums = job, _checksums(job)
        self._heard, self._said = SimpleQueue[Any](), SimpleQueue[Any]()
        weakref.finalize(self, self._heard.put, _ABANDONED)
        Thread(target=_read, args=(job, number, self._heard, self._said), daemon=True).start()
        self._latest = self._said.get()
        for answer in agreed:
            if isinstance(self._latest, Question):
                self._listen(answer)

    def premises(self) -> dict[str, object]:
        """What must be the same on all workers. It is DuckDB's hash that shares out the baskets."""
        return {**self._checksums, "DuckDB's version": version("duckdb")}

    def state(self) -> Question | Report:
        if isinstance(self._latest, BaseException):
            raise self._latest
        return self._latest if isinstance(self._latest, Question) else self._latest.report

    def hear(self, answer: Any) -> Question | Report:
        self._listen(answer)
        return self.state()

    def open(self) -> Summary:
        return self.offer(self._latest.view)

    def _listen(self, answer: Any) -> None:
        self._heard.put(answer)
        self._latest = self._said.get()
        if isinstance(self._latest, _Done):
            for name, _ in _checksums(self._job).items() - self._checksums.items():
                self._latest = InputError(f"{name} changed while it was being read.")


class _Done(NamedTuple):
    report: Report
    view: BaseView | None


def _read(job: Job, number: int, heard: SimpleQueue[Any], said: SimpleQueue[Any]) -> None:
    def all_reduce(combine: Combine, value: Any) -> Any:
        said.put(Question(combine, value))
        if (answer := heard.get()) is _ABANDONED:
            raise ClusterError("the coordinator has gone")
        return answer

    try:
        table = read_share(
            job.files, job.options, Share(number, job.n_shares, all_reduce, job.folder)
        )
        said.put(_Done(table.report, batch_view(table)))
    except Exception as error:
        said.put(error)


def _checksums(job: Job) -> dict[str, int | None]:
    """None for a file that can't be read. The reader says why."""
    sums: dict[str, int | None] = dict.fromkeys(job.files)
    for name in sums:
        with suppress(OSError), (job.folder / name).open("rb") as file:
            checksum = 0
            while chunk := file.read(1 << 20):
                checksum = zlib.crc32(chunk, checksum)
            sums[name] = checksum
    return sums
