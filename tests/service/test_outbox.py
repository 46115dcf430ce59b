"""Swapping sinks, and keeping two runs' sequences out of one sink."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest
from service_kit import free_port, sales
from sink_kit import raises_with_flags

from ruletide import Miner, OptionError, Runner, Tumbling
from ruletide.hooks.registry import Registry
from ruletide.hooks.sink import parse_sequence
from ruletide.service.connectors import make_sinks
from ruletide.service.outbox import Outbox
from ruletide.service.state_folder import ServiceState

pytestmark = pytest.mark.usefixtures("here")


def sinks(*addresses):
    return make_sinks(addresses, Registry())


def fill(sink, n_boundaries, state="kept", start=0):
    Runner(sales(10 * n_boundaries, start), sink, window=Tumbling(10), state=state).run()


def start(sink, state, renumber=False, n_unsent=0):
    """Start, save some snapshots, and crash before any is sent."""
    miner, outbox = Miner(window=Tumbling(10)), Outbox(sinks(sink), 0, 100)
    miner.subscribe(outbox.add)
    with closing(ServiceState(state, miner, outbox, 0)) as opened:
        outbox.renumber() if renumber else outbox.check_sequences()
        if n_unsent:
            miner.add_many([["jam"]] * 10 * n_unsent)
            opened.checkpoint([])


@pytest.fixture(params=["out.jsonl", "changes:out.jsonl", "out/", "redis"])
def sink(request, name):
    is_redis = request.param == "redis"
    return request.getfixturevalue("redis").address(name) if is_redis else request.param


def test_only_the_state_that_filled_a_sink_may_go_on_in_it(sink):
    start(sink, "fresh")
    fill(sink, 2)
    shutil.copytree("kept", "backup")
    fill(sink, 3, start=20)
    start(sink, "kept")
    with raises_with_flags(OptionError, match=r"up to 5, but this run .* from 1\. .*--renumber"):
        start(sink, "fresh")
    if not sink.startswith("redis"):
        with pytest.raises(OptionError, match=r"up to 5, but this state is older.* from 3"):
            start(sink, "backup")
    with raises_with_flags(OptionError, match="--renumber"):
        Outbox(sinks(sink), 0, 1).check_sequences()


@pytest.mark.parametrize("n_unsent", [0, 2])
def test_a_crash_after_renumbering_is_not_refused(sink, n_unsent):
    fill(sink, 5)
    start(sink, "fresh", renumber=True, n_unsent=n_unsent)
    fill(sink, 1, "fresh")
    assert sinks(sink)[0].last_sequence() == n_unsent + 1


def test_renumbering_moves_only_another_runs_files_aside():
    fill("out/", 3)
    old = {path.name: path.read_bytes() for path in Path("out").iterdir()}
    Path("out/notes.json").touch()
    for at in 0, 10:  # the flag is left on
        start("out/", "fresh", renumber=True)
        fill("out/", 1, "fresh", at)
    assert {path.name: path.read_bytes() for path in Path("out/earlier-1").iterdir()} == old
    names = "00000001.json 00000002.json earlier-1 latest.json notes.json"
    assert " ".join(sorted(path.name for path in Path("out").iterdir())) == names


def test_files_that_only_have_a_snapshots_name_are_left_alone():
    own = {"20260301.json": '{"sequence":4}', "latest-prices.json": "{}", "00000009.json": ""}
    Path("out/20260302.json").mkdir(parents=True)
    for name, text in own.items():
        Path("out", name).write_text(text)
    fill("out/", 1)
    start("out/", "fresh", renumber=True)
    assert {path.name for path in Path("out/earlier-1").iterdir()} == {
        "00000001.json",
        "latest.json",
    }
    assert {name: Path("out", name).read_text() for name in own} == own


def test_services_that_share_a_redis_stream_restart(redis, name):
    sink = redis.address(name)
    fill(sink, 5, "ahead")
    with raises_with_flags(OptionError, match="--renumber"):
        fill(sink, 1, "behind")
    Runner([], sink, window=Tumbling(10), state="behind", renumber=True).run()
    for at in 50, 60:
        fill(sink, 1, "ahead", at)
        fill(sink, 1, "behind", at)
    assert [parse_sequence(body) for body in redis.received(name)[5:]] == [6, 1, 7, 2]


def test_a_redis_that_is_down_does_not_stop_the_start(redis):
    assert sinks(f"redis://127.0.0.1:{free_port()}?stream=s")[0].last_sequence() is None


def test_sinks_are_swapped_as_at_a_restart():
    fill("taken.jsonl", 9)
    ahead, behind, new, changes, taken = sinks("a", "b", "c", "changes:d", "taken.jsonl")
    miner, outbox = Miner(window=Tumbling(1)), Outbox([ahead, behind], 0, 100)
    miner.subscribe(outbox.add)
    miner.add_many([["tea"]] * 3)
    outbox.publish()
    first, second, third = outbox.unsent(ahead)
    outbox.mark_sent(ahead, third)
    outbox.mark_sent(behind, first)
    for refused, cause in ([], "2 snap"), ([changes], "2 snap"), ([taken], "--renumber"):
        with raises_with_flags(OptionError, match=cause):
            outbox.set_sinks(refused)
        assert outbox.sent == {ahead.label: 3, behind.label: 1}
    outbox.set_sinks([ahead, new])
    outbox.mark_sent(behind, second)
    assert outbox.sent == {ahead.label: 3, new.label: 1}
    assert (outbox.unsent(behind), outbox.unsent(new)) == ([], [second, third])
