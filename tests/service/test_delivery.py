"""A sink may read a delivery's `Snapshot`, and not only its JSON."""

import json
import shutil
from pathlib import Path
from threading import Event

import pytest

from ruletide import Address, Delivery, Refused, RuletideError, Runner, Sink, Snapshot, Tumbling
from ruletide.model.tuning import tuning
from ruletide.results.packed import PackedSnapshot
from ruletide.state.database import StateDatabase
from ruletide.testing import check_sink

pytestmark = pytest.mark.usefixtures("here")
SALES = [["tea", "jam" if n < 40 else "cake", f"store=s{n % 2}"] for n in range(80)]


class Collector(Sink):
    name = "collector"

    def __init__(self, changes_only=False, is_down=False):
        super().__init__(Address(""))
        self.changes_only, self.is_down, self.snapshots = changes_only, is_down, []
        self.source_has_ended = Event()

    def send(self, delivery):
        if self.is_down:
            self.source_has_ended.wait()  # or the run would stop before it has read everything
            raise RuletideError("it is down")
        self.snapshots.append(delivery.snapshot)


def run(sales, sink, **options):
    """Return the snapshots that a subscriber saw."""

    def source():
        yield from sales
        sink.source_has_ended.set()

    runner, seen = Runner(source(), sink, window=Tumbling(40), min_count=2, **options), []
    runner.subscribe(seen.append)
    if sink.is_down:
        with pytest.raises(RuletideError, match="it is down"):
            runner.run()
    else:
        runner.run()
    return seen


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("by", [None, "store"])
@pytest.mark.parametrize("changes_only", [False, True])
def test_it_equals_what_a_subscriber_saw(changes_only, by, restarts):
    options, sink = {"by": by, "history": 0, "state": "kept"}, Collector(changes_only)
    if restarts:
        seen = run(SALES, Collector(changes_only, is_down=True), **options)
        assert run([], sink, **options) == []
    else:
        seen = run(SALES, sink, **options)
    assert sink.snapshots == seen
    assert [each.group for each in seen] == (["s0", "s1"] if by else [None]) * 2
    assert all(each.rules for each in sink.snapshots)
    assert bool(sink.snapshots[-1].changes) == changes_only


def test_it_is_read_from_disk_if_it_was_spilled(monkeypatch):
    monkeypatch.setattr(tuning, "outbox_memory_bytes", 1)
    seen = run(SALES, sink := Collector(), by="store")
    assert (sink.snapshots, len(seen)) == (seen, 4)


def test_it_is_read_from_the_json_of_format_1():
    shutil.copytree(Path(__file__).with_name("format-1"), "kept")
    with StateDatabase("kept", write=False) as old:
        _, unsent = (entry["whole"] for _, entry in old.get("snapshot", dict))
    Runner([], sink := Collector(), window=Tumbling(10), state="kept").run()
    assert sink.snapshots == [Snapshot.from_json(unsent)]
    assert json.loads(sink.snapshots[0].to_json())["rules"] == json.loads(unsent)["rules"] != []


def test_check_sink_offers_it():
    sink = Collector()
    check_sink(lambda: sink, lambda: [each.to_json().encode() for each in sink.snapshots])
    assert [(each.sequence, len(each.rules)) for each in sink.snapshots][1:3] == [(2, 2)] * 2


def test_no_json_is_made_for_it(monkeypatch):
    made = []
    monkeypatch.setattr(PackedSnapshot, "pieces", lambda packed: made.append(packed) or [b"{}"])
    run(SALES, sink := Collector())
    assert (len(sink.snapshots), made) == (2, [])


def test_it_is_made_once_and_only_on_demand():
    made = []
    delivery = Delivery(1, None, b"{}", lambda: made.append(object()) or made[-1])
    assert (delivery.body, made) == (b"{}", [])
    assert [delivery.snapshot, delivery.snapshot] == made * 2


def test_a_notice_has_the_refused_snapshot():
    class Picky(Collector):
        def send(self, delivery):
            if b'"refused"' not in delivery.body:
                raise Refused("too long")
            super().send(delivery)

    seen = run(SALES, sink := Picky())
    assert (sink.snapshots, len(seen)) == (seen, 2)


def test_rules_that_were_never_saved_are_an_error_and_not_an_empty_list():
    down = Collector(changes_only=True, is_down=True)
    down.reads_snapshot = False
    run(SALES, down, history=0, state="kept")
    with pytest.raises(RuletideError, match="snapshot 1 was saved without its rules"):
        run([], Collector(changes_only=True), history=0, state="kept")
