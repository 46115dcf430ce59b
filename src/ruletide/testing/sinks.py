"""The conformance check for sinks."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import closing

import msgspec

from ruletide.hooks.sink import Delivery, Sink, last_body
from ruletide.testing.samples import checking
from ruletide.testing.sources import require

_GROUPS = [(1, None), (2, "../café\r\n"), (2, "store=2"), (3, None)]


def check_sink(make: Callable[[], Sink], received: Callable[[], Iterable[bytes]]) -> None:
    """Raise `AssertionError` unless a sink passes on each snapshot whole, in order and at once.

    `make` gives a new sink on one destination, which starts empty, and `received` gives the bodies
    that have arrived there so far. It is tried across a restart and a reconnection.
    """
    sent: list[bytes] = []
    first, second = make(), make()
    with checking(f"the sink {first.label!r}"):
        require(second.label == first.label, "its label changes from one run to the next")
        for sink, marks in (first, _GROUPS[:2]), (second, _GROUPS[2:3]), (second, _GROUPS[3:]):
            with closing(sink):
                held = sink.last_sequence()
                is_last = sent and held == _GROUPS[len(sent) - 1][0]
                require(held is None or bool(is_last), "last_sequence gave one that isn't the last")
                last = b"".join(last_body(sink.open()))
                require(not last or [last] == sent[-1:], "open gave a body that isn't the last")
                for sequence, group in marks:
                    record = {"sequence": sequence, "group": group, "text": "é" * 40_000}
                    sent.append(msgspec.json.encode(record))
                    sink.send(Delivery(sequence, group, sent[-1]))
                    arrived = list(received())
                    counts = f"{len(sent)} were sent and {len(arrived)} have arrived"
                    require(len(arrived) == len(sent), f"when send returned, {counts}")
                    require(arrived == sent, "the bodies were altered, or are out of order")
