"""The stream's health: for people, for probes, and for Prometheus."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

import msgspec
from litestar import Response, get, route
from litestar.di import NamedDependency
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from ruletide.model.errors import Reason
from ruletide.service.http.snapshot_cache import SnapshotCache
from ruletide.service.status import Status


class Health(msgspec.Struct):
    healthy: bool
    problems: tuple[str, ...]


class Liveness(msgspec.Struct):
    alive: bool


@get("/stats", sync_to_thread=True)
def stats(desk: NamedDependency[SnapshotCache]) -> Status:
    """What became of the events, the window's size, and the lag."""
    return desk.feed.status()


@route("/healthz", http_method=["GET", "HEAD"], sync_to_thread=True)
def healthz(desk: NamedDependency[SnapshotCache]) -> Response[Health]:
    """200, or 503 with the reasons while sales are not becoming rules that reach the sinks."""
    problems = _problems(desk.feed.status())
    return Response(Health(not problems, problems), status_code=503 if problems else 200)


@route("/livez", http_method=["GET", "HEAD"], sync_to_thread=True, opt={"holds_no_data": True})
def livez(desk: NamedDependency[SnapshotCache]) -> Response[Liveness]:
    """200, or 503 if the loop that reads and mines is stuck or has ended. It needs no token."""
    alive = desk.feed.status().alive
    return Response(Liveness(alive), status_code=200 if alive else 503)


@get("/metrics", sync_to_thread=True, media_type="text/plain")
def metrics(desk: NamedDependency[SnapshotCache]) -> Response[bytes]:
    """The same figures, for Prometheus."""
    text = generate_latest(_Figures(desk.feed.status()))
    return Response(text, headers={"Content-Type": CONTENT_TYPE_LATEST})


def _problems(status: Status) -> tuple[str, ...]:
    paused = f"intake is paused until a sink takes some of {status.unsent_snapshots:,} snapshots"
    stuck = "the loop that reads and mines is stuck, or has ended"
    return (*status.problems, *[paused] * status.paused, *[stuck] * (not status.alive))


@dataclass
class _Figures(Collector):
    status: Status

    def collect(self) -> Iterator[Metric]:
        status, events = self.status, self.status.events
        rejected = CounterMetricFamily(
            "ruletide_events_rejected", "Events that changed no basket.", labels=["reason"]
        )
        for reason, count in (
            dict.fromkeys(get_args(Reason), 0) | {**events.rejected_by_reason}
        ).items():
            rejected.add_metric([reason], count)
        yield rejected
        for name, about, total in (
            ("events_applied", "Events that took effect.", events.applied),
            ("events_duplicate", "Sales that came again, and counted once.", events.duplicates),
            ("events_untimed", "Sales with no time, among sales with times.", events.untimed),
            ("events_in_doubt", "Redeliveries that may have counted twice.", status.in_doubt),
            ("boundaries", "Windows closed.", events.boundaries),
        ):
            yield CounterMetricFamily(f"ruletide_{name}", about, total)
        for name, about, value in (
            ("healthy", "1, or 0 while /healthz gives 503.", not _problems(status)),
            ("paused", "1 while intake waits for a sink.", status.paused),
            ("window_baskets", "Baskets in the window.", status.window_baskets),
            ("waiting_baskets", "Baskets dated after the next boundary.", status.waiting_baskets),
            ("lag_messages", "Messages still on the broker.", status.lag_messages),
            ("lag_seconds", "From arrival at the broker to being applied.", status.lag_seconds),
            ("mining_seconds", "Time taken by the latest boundary.", status.mining_seconds),
            ("unsent_snapshots", "Snapshots waiting for a sink.", status.unsent_snapshots),
        ):
            if value is not None:
                yield GaugeMetricFamily(f"ruletide_{name}", about, value)
