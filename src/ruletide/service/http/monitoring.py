"""The routes that report the stream's health: to people, to probes, and to Prometheus."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

import msgspec
from litestar import Response, get, route
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from ruletide.model.errors import Reason
from ruletide.service.http.snapshot_cache import Cache
from ruletide.service.status import Status


class RunStatus(Status, frozen=True, kw_only=True):
    """The stream's status, and an id that differs for each start of the process."""

    run: str


class Health(msgspec.Struct):
    """Whether the stream is healthy, and if not, why."""

    healthy: bool
    problems: tuple[str, ...]


class Liveness(msgspec.Struct):
    """Whether the loop that reads and mines is making progress."""

    alive: bool


@get("/stats", sync_to_thread=True)
def stats(cache: Cache) -> RunStatus:
    """Return the counts of events by outcome, the window's size, and the lag."""
    return RunStatus(**msgspec.structs.asdict(cache.runner.status()), run=cache.run)


@route("/healthz", http_method=["GET", "HEAD"], sync_to_thread=True)
def healthz(cache: Cache) -> Response[Health]:
    """Answer 200, or 503 with the reasons while sales are not becoming rules that reach sinks."""
    problems = problems_of(cache.runner.status())
    return Response(Health(not problems, problems), status_code=503 if problems else 200)


@route("/livez", http_method=["GET", "HEAD"], sync_to_thread=True, opt={"holds_no_data": True})
def livez(cache: Cache) -> Response[Liveness]:
    """Answer 200, or 503 if the loop that reads and mines is stuck or has ended.

    It needs no token.
    """
    alive = cache.runner.status().alive
    return Response(Liveness(alive), status_code=200 if alive else 503)


@get("/metrics", sync_to_thread=True, media_type="text/plain")
def metrics(cache: Cache) -> Response[bytes]:
    """Return the figures of `/stats` in Prometheus's text format."""
    text = generate_latest(_StatusCollector(cache.runner.status()))
    return Response(text, headers={"Content-Type": CONTENT_TYPE_LATEST})


def problems_of(status: Status) -> tuple[str, ...]:
    paused = f"intake is paused until a sink takes some of {status.unsent_snapshots:,} snapshots"
    stuck = "the loop that reads and mines is stuck, or has ended"
    return (*status.problems, *[paused] * status.paused, *[stuck] * (not status.alive))


@dataclass
class _StatusCollector(Collector):
    """A Prometheus collector of one `Status`."""

    status: Status

    def collect(self) -> Iterator[Metric]:
        status, events = self.status, self.status.events
        rejected = CounterMetricFamily(
            "ruletide_events_rejected", "Events that changed no basket.", labels=["reason"]
        )
        for reason in dict.fromkeys([*get_args(Reason), *events.rejected_by_reason]):
            rejected.add_metric([reason], events.rejected_by_reason.get(reason, 0))
        yield rejected
        left_out = CounterMetricFamily(
            "ruletide_lines_left_out", "Lines that are not sales.", labels=["reason"]
        )
        for reason, n_lines in status.left_out.items():
            left_out.add_metric([reason], n_lines)
        yield left_out
        for name, help_text, total in (
            ("events_applied", "Events that took effect.", events.applied),
            ("events_duplicate", "Sales that came again, and counted once.", events.duplicates),
            ("events_untimed", "Sales with no time, among sales with times.", events.untimed),
            ("events_in_doubt", "Redeliveries that may have counted twice.", status.in_doubt),
            ("boundaries", "Windows closed.", events.boundaries),
        ):
            yield CounterMetricFamily(f"ruletide_{name}", help_text, total)
        for name, help_text, value in (
            ("healthy", "1, or 0 while /healthz gives 503.", not problems_of(status)),
            ("paused", "1 while intake waits for a sink.", status.paused),
            ("window_baskets", "Baskets in the window.", status.window_baskets),
            ("waiting_baskets", "Baskets dated after the next boundary.", status.waiting_baskets),
            ("lag_messages", "Messages still on the broker.", status.lag_messages),
            ("lag_seconds", "From arrival at the broker to being applied.", status.lag_seconds),
            ("mining_seconds", "Time taken by the latest boundary.", status.mining_seconds),
            ("unsent_snapshots", "Snapshots waiting for a sink.", status.unsent_snapshots),
        ):
            if value is not None:
                yield GaugeMetricFamily(f"ruletide_{name}", help_text, value)
