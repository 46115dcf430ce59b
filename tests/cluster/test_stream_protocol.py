"""Shards in this process give one process's snapshots, whatever is lost and whenever."""

import heapq
import itertools
import json
import random
import re
import shutil
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from internals import quorum_of
from news_stream import message_of, seasons
from oracle import assert_exact
from service_kit import MARCH, running, sale, stored_json, wait_for
from stream_kit import TOPICS, Crash, LocalRunner, Plugin
from typer.testing import CliRunner
from window_oracle import MINUTE, WindowOracle

import ruletide
from ruletide import Landmark, Miner, OptionError, Runner, Sliding, Snapshot, StateError, Tumbling
from ruletide.builtin.algorithms.incremental import Incremental
from ruletide.cli.app import app
from ruletide.cluster.streaming.layout import local_shard_folders
from ruletide.model.tuning import tuning
from ruletide.service.state_folder import read_progress
from ruletide.service.status import Unavailable
from ruletide.state.checkpointer import Checkpointer
from ruletide.state.database import StateDatabase

SOURCE, MUCH_LATER = "memory://sales", (MARCH + 10**7) * 10**6
HOURLY = {"window": Sliding("2h", "1h", grace=0), "min_count": 1, "changes": True, "fdr": 1}


@pytest.fixture(autouse=True)
def _quick(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tuning, "cluster_idle_wait_s", 0)
    monkeypatch.setattr(tuning, "clock_quorum", 1)  # so that a few events will do


def at(minute, id, items="ab", **more):
    return MUCH_LATER, sale(id, *items, time=MARCH + 60 * minute, **more)


def bodies(runner):
    return [stored_json(runner, each.sequence, each.group) for each in runner.history()]


def alone(state=False, **options):
    """Run one process to the end of the source."""
    runner = Runner(SOURCE, plugins=[Plugin()], state=state, until_idle=True, **options)
    runner.run()
    return runner


def shared(faults=(), state="state", **options):
    """Run a cluster to the end. `faults` maps a step to the shard to kill, or None to crash."""
    faults, steps = dict(faults), itertools.count()

    def step(pool=None):
        victim = faults.get(next(steps), "nobody")
        if victim is None:
            raise Crash
        if pool and victim in pool.hosts:
            pool.kill(victim)

    while True:
        runner = LocalRunner(SOURCE, state=state, until_idle=True, hook=step, **options)
        runner.subscribe(lambda _: step())  # mined, and not yet saved
        with suppress(Crash):
            runner.run()
            runner.n_steps = next(steps)
            return runner


def saved_delay(state):
    """How far event time lagged ingestion time, as a state folder has it."""
    with StateDatabase(state, write=False) as database, database.transaction():
        return read_progress(database).delay


def cli(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@st.composite
def windows(draw):
    kind, spans = draw(st.sampled_from(["tumbling", "sliding", "landmark"])), [40, 60, 150]
    names = {"tumbling": ["size"], "sliding": ["size", "every"], "landmark": ["every"]}[kind]
    shape = {name: draw(st.sampled_from(spans)) * MINUTE for name in names}
    shape["grace"] = draw(st.sampled_from([None, 0 * MINUTE, 20 * MINUTE, 200 * MINUTE]))
    return getattr(ruletide, kind.title())(**shape), partial(WindowOracle, kind, **shape)


@st.composite
def topics(draw, is_tidy):
    """Unless it is tidy, some messages have no time, or a fast clock, or are malformed."""
    n_parts = draw(st.integers(1, 4))
    parts, places = [[] for _ in range(n_parts)], st.integers(0, n_parts - 1)
    homes, minute = draw(st.lists(places, min_size=10, max_size=10)), 0
    delay = draw(st.sampled_from([0, 10**6]))  # the stream is live, or a backlog
    for _ in range(draw(st.integers(0, 40))):
        id = draw(st.integers(0, 9) | st.none())
        time = minute + draw(st.sampled_from([0, 0, 5, 5, 10, 20, 30, 60, -5, -20, -90, 400]))
        minute = max(minute, time)
        ops = ["sale", "sale", "append", "append", "replace", "void"]
        event = {"id": id, "op": "sale" if id is None else draw(st.sampled_from(ops))}
        event["items"] = draw(st.lists(st.sampled_from([*"abc", "s=1", "s=2"]), max_size=4))
        event["time"], stamp = MARCH + 60 * time, MUCH_LATER
        if not is_tidy:
            stamp = (MARCH + 60 * minute + delay) * 10**6
            flaws = [{"time": None}] * 3 + [{"items": [0.5]}, {"time": "soon"}, {"op": "eat"}]
            flaws += [{"time": event["time"] + ahead} for ahead in (7200, 200_000, -(10**9))]
            event |= draw(st.just({}) | st.sampled_from(flaws))
        parts[draw(places) if id is None else homes[id]].append((stamp, json.dumps(event).encode()))
    return parts, draw(st.integers(1, n_parts))


faults = st.dictionaries(st.integers(0, 400), st.sampled_from([None, None, 0, 1, 2]), max_size=12)
queries = st.fixed_dictionaries(
    {"min_count": st.integers(1, 2)},
    optional={"by": st.just("s"), "algorithm": st.just("incremental"), "exclude": st.just(["a"])},
)
quorums = st.sampled_from([1, 2, 3, 4])
some = settings(max_examples=settings().max_examples * 3 // 10)


@pytest.mark.slow
@some
@given(topics(is_tidy=False), windows(), queries, faults, st.sampled_from([0, 1e9]), quorums)
def test_it_equals_one_process(topic, window, query, faults, between_checkpoints, quorum):
    (TOPICS["sales"], shards), (window, _) = topic, window
    options = {"window": window, "changes": True, "fdr": 1, "history": 10**6, **query}
    options["check_mapping"] = False
    with TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch, quorum_of(quorum):
        patch.setattr(tuning, "checkpoint_interval_s", between_checkpoints)
        states = Path(folder, "one"), Path(folder, "many")
        one, many = alone(states[0], **options), shared(faults, states[1], shards=shards, **options)
        assert bodies(many) == bodies(one)
        assert many.status().events == one.status().events
        assert many.status().window_baskets == one.status().window_baskets

        shared(state=states[1], **options)  # a shard may have been lost before its last checkpoint
        flags = "--format", "json"
        if not any(TOPICS["sales"]):
            return  # one process has saved nothing
        if "by" not in query:
            assert cli("snapshot", states[1], *flags) == cli("snapshot", states[0], *flags)
        listed = (cli("rejected", state, *flags) for state in states)
        of_one, of_many = (sorted((row["reason"], row["raw"]) for row in rows) for rows in listed)
        assert of_one == of_many


@pytest.mark.slow
@pytest.mark.parametrize(
    "window", [Sliding("8d", "1d", timezone="Europe/London"), Tumbling("2d")], ids=repr
)
def test_its_news_is_that_of_one_process(window):
    messages = [(MUCH_LATER, message_of(each)) for each in seasons(24)]
    TOPICS["sales"] = [messages[part::3] for part in range(3)]
    options = {"window": window, "changes": True, "history": 100, "min_confidence": 0.2}
    options["fields"] = ruletide.Fields(customer="customer")
    expected = bodies(alone(**options))
    snapshots = [*map(Snapshot.from_json, expected)]
    assert {"rose", "ended"} <= {story.kind for each in snapshots for story in each.news}
    assert any(each.changes for each in snapshots)
    victims = itertools.cycle([None, 0, 1])
    losses = {step: next(victims) for step in range(100, 5000, 211)}
    assert bodies(shared(losses, shards=2, **options)) == expected


@some
@given(topics(is_tidy=True), windows(), faults, quorums)
def test_it_equals_brute_force(topic, window, faults, quorum):
    (TOPICS["sales"], shards), (window, new_model) = topic, window
    model = new_model(quorum=quorum)

    def with_clock(part):
        clock = model.new_clock()
        for event in (json.loads(message) for _, message in part):
            clock.vote(time := datetime.fromtimestamp(event["time"], UTC), event["id"], event["op"])
            yield event | {"time": time, "agreed": clock.agreed}

    never = datetime.fromtimestamp(0, UTC)
    for event in heapq.merge(*map(with_clock, TOPICS["sales"]), key=lambda e: e["agreed"] or never):
        model.apply(**event)
    with TemporaryDirectory() as state, quorum_of(quorum):
        many = shared(faults, state, shards=shards, window=window, min_count=1, history=10**6)
    snapshots = list(map(Snapshot.from_json, bodies(many)))
    assert [each.sequence for each in snapshots] == [*range(1, len(model.emitted) + 1)]
    for snapshot, expected in zip(snapshots, model.emitted, strict=True):
        assert (snapshot.start, snapshot.end) == (expected.start, expected.end)
        assert snapshot.partial == expected.partial
        assert_exact(snapshot, expected.baskets, min_count=1)


@pytest.mark.slow
@pytest.mark.parametrize("victim", [0, None], ids=["shard", "coordinator"])
def test_a_loss_at_any_step_changes_nothing(victim):
    TOPICS["sales"] = [[at(0, 1), at(70, 3, "ac"), at(75, 1, "c", op="append")], [at(5, 2, "bc")]]
    TOPICS["sales"][1].append(at(130, 4))
    expected, n_steps = bodies(alone(**HOURLY)), shared(**HOURLY).n_steps
    assert json.loads(expected[-1])["changes"]
    for step in range(n_steps):
        assert bodies(shared({step: victim}, f"state{step}", **HOURLY)) == expected, step


def test_shards_carry_their_counts_while_items_wobble_across_the_threshold(monkeypatch):
    rng, TOPICS["sales"], starts = random.Random(0), [[], []], []
    for id in range(6000):
        items = [f"item {n}" for n in range(30) if rng.random() < (0.1 if n > 3 else 0.6)]
        TOPICS["sales"][id % 2].append((MUCH_LATER, sale(id, *items, time=MARCH + id)))
    options = {"window": Sliding("20m", "2m"), "min_support": 0.1, "exclude": ["item 0"]}
    expected, start = bodies(alone(algorithm="fpgrowth", **options)), Incremental.start
    monkeypatch.setattr(Incremental, "start", lambda *given: starts.append(start(*given)))
    assert bodies(shared(algorithm="incremental", **options)) == expected
    assert (len(expected), len(starts)) == (49, 2)


def test_a_landmark_stops_repeating_across_a_crash(monkeypatch):
    monkeypatch.setattr(tuning, "max_repeated_boundaries", 5)
    TOPICS["sales"] = [[at(0, 1), at(6000, 2)], [at(6100, 3)]]
    options = {"window": Landmark("1h"), "history": 1000}
    expected = bodies(alone(**options))
    assert [json.loads(body)["sequence"] for body in expected] == [1, 2, 3, 4, 5, 6, 100, 101]
    assert bodies(shared({70: None}, **options)) == expected


def test_what_reached_a_drained_shard_before_the_trigger_is_not_late():
    TOPICS["sales"] = [[at(0, 1), at(61, 2)], []]

    def arrive(pool):
        shard = pool.actor(0)
        if shard and shard.progress_so_far().n_handled and not TOPICS["sales"][1]:
            TOPICS["sales"][1].append(at(59, 3))

    runner = LocalRunner(SOURCE, until_idle=True, hook=arrive, window=Tumbling("1h", grace=0))
    runner.run()
    assert [each.n_baskets for each in runner.history()] == [2]


def test_idle_lets_time_pass_and_survives_a_restart():
    TOPICS["sales"] = [[(MARCH * 10**6, sale(1, time=MARCH))], [], []]
    window = Tumbling(timedelta(hours=1))
    assert not shared(window=window).history()
    with running(LocalRunner(SOURCE, state="state", window=window, idle="10ms")) as runner:
        wait_for(lambda: len(runner.history()) == 2)
        assert runner.miner.snapshot().end > datetime.now(UTC)
    assert [each.n_baskets for each in runner.history()] == [1, 0]


def test_idle_goes_on_from_the_latest_message_whichever_shard_finishes_last(monkeypatch):
    """Sales reach the broker two hours after they are made, and the last came just now."""
    monkeypatch.setattr(tuning, "cluster_round_s", 0)

    def delayed(minute, id):
        return (MARCH + 7200 + 60 * minute) * 10**6, at(minute, id)[1]

    TOPICS["sales"] = [[delayed(10, id) for id in range(30)], [delayed(50, 30)]]
    options = {"window": Tumbling("1h")}
    shared(state="many", **options), alone("one", **options)
    assert saved_delay("many") == saved_delay("one") == 7200 * 10**6


def test_a_saved_window_is_read_at_one_moment_while_the_run_goes_on(monkeypatch):
    log = [[at(30 * n + part, 10 * n + part) for n in range(8)] for part in (0, 1)]
    TOPICS["sales"], restore = [part[:2] for part in log], Checkpointer.restore
    options, words = {"window": Tumbling("1h"), "min_count": 1}, ("state", "--format", "json")
    shared(**options)
    expected = cli("snapshot", *words)

    def slowly(checkpointer):
        found = restore(checkpointer)
        if checkpointer.database.folder.name == "shard-0" and TOPICS["sales"] is not log:
            TOPICS["sales"] = log
            shared(**options)
        return found

    monkeypatch.setattr(Checkpointer, "restore", slowly)
    assert cli("snapshot", *words) == expected
    assert TOPICS["sales"] is log


def test_snapshots_on_demand_need_every_shard():
    TOPICS["sales"] = [[at(0, 1), at(62, 2, "ac")], [at(30, 3), at(61, 4, "abc")]]
    options = {"window": Sliding("1h", "30m", grace="5m"), "min_count": 1}
    one, kills = alone(**options).miner, []

    def kill_if_asked(pool):
        if kills and 1 in pool.hosts:
            pool.kill(1)

    runner = LocalRunner(SOURCE, hook=kill_if_asked, **options)
    with pytest.raises(Unavailable, match="have not started"):
        runner.miner.snapshot()
    assert not isinstance(runner.miner, Miner)
    assert not hasattr(runner.miner, "add")
    with running(runner):
        for _ in range(2):
            wait_for(lambda: not runner.status().problems and runner.miner.stats == one.stats)
            assert runner.miner.snapshot(given=["a"]) == one.snapshot(given=["a"])
            assert runner.miner.count(["a", "c"]) == 2
            kills.append(1)
            wait_for(lambda: "lost a worker" in runner.status().problems)
            with pytest.raises(Unavailable, match="needs every shard"):
                runner.miner.snapshot()
            kills.clear()


def test_a_query_that_a_loss_cuts_short_leaves_no_copy_of_the_window_behind():
    TOPICS["sales"] = [[at(0, 1), at(61, 2)], [at(5, 3), at(62, 4)]]
    runner, survivors = LocalRunner(SOURCE, until_idle=True, **HOURLY), []

    @runner.subscribe
    def ask(_):
        survivors.append(runner.pool.actor(0))
        runner.pool.kill(1)
        with pytest.raises(Unavailable):
            runner.miner.snapshot()

    runner.run()
    assert not survivors[0].views


@pytest.mark.parametrize("flaw", [{"items": [0.5]}, {"items": "a"}, {"id": 0.5}, {"id": 2**70}])
@pytest.mark.parametrize("op", ["sale", "append"])
@pytest.mark.parametrize("n_parts", [1, 2])
def test_a_malformed_event_does_not_move_its_parts_clock(flaw, op, n_parts):
    event = {"id": 9, "op": op, "items": ["a"], "time": MARCH + 60 * 90} | flaw
    messages = [at(0, 1), (MUCH_LATER, json.dumps(event).encode()), at(30, 2), at(61, 3)]
    TOPICS["sales"] = [messages, []][:n_parts]
    for run in alone, shared:
        runner = run(window=Tumbling("1h", grace=0))
        assert [each.n_baskets for each in runner.history()] == [2]
        assert runner.miner.stats.rejected_by_reason == {"malformed": 1}


def test_options_may_change_across_a_restart():
    log = [[at(20 * n + part, 10 * n + part, "abc"[n % 2 :]) for n in range(18)] for part in (0, 1)]
    for end, more in (4, {"changes": False}), (7, {}), (13, {"min_count": 2}), (18, {}):
        TOPICS["sales"] = [part[:end] for part in log]
        assert bodies(shared(**HOURLY | more)) == bodies(alone("one", **HOURLY | more))


@pytest.mark.parametrize(
    "stray", [at(6, 1, "c", op="append"), at(6, 1, op="void")], ids=["append", "void"]
)
def test_a_basket_in_two_shards_stops_the_run_before_its_snapshot(stray):
    TOPICS["sales"] = [[at(5, 1), at(61, 2)], [stray]]
    cause = r"not partitioned by basket id.* 1 came in \[0"
    for _ in "at first", "when a supervisor starts it again":
        runner = LocalRunner(SOURCE, until_idle=True, **HOURLY)
        with pytest.raises(ruletide.InputError, match=cause):
            runner.run()
        assert not runner.history()


@pytest.mark.parametrize("minute", [6, 70], ids=["at once", "after a boundary"])
@pytest.mark.parametrize("is_voided", [False, True], ids=["held", "voided"])
def test_a_sale_sent_again_on_another_part_counts_once(minute, is_voided):
    first = [at(n / 10, n) for n in range(1500)]
    first[51:51] = [at(5, 50, op="void")] * is_voided
    second = [at(n / 10, -n - 1) for n in range(1500)]
    second.insert(10 * minute, first[50])
    TOPICS["sales"] = [first, second]
    one, many = alone(**HOURLY), shared({40: 1, 60: None}, **HOURLY)
    assert bodies(many) == bodies(one)
    assert many.status().events == one.status().events
    assert ([each.n_baskets for each in many.history()], one.miner.stats.duplicates) == (
        [1200 - is_voided, 2400 - is_voided],
        1,
    )


@pytest.mark.parametrize("home", [0, 1])
def test_a_sale_that_was_sent_on_two_parts_can_be_voided_on_either(home):
    TOPICS["sales"] = [[at(5, 1), at(61, 2)], [at(5, 1), at(62, 3)]]
    TOPICS["sales"][home] += [at(70, 1, op="void"), at(130, 4)]
    assert bodies(shared({60: 0}, **HOURLY)) == bodies(alone(**HOURLY))
    assert [each.n_baskets for each in shared(**HOURLY).history()] == [1, 2]


def test_one_stray_among_thousands_stops_the_run():
    TOPICS["sales"] = [[at(n / 50, n) for n in range(4000)], [at(6, 1234, "c", op="append")]]
    with pytest.raises(ruletide.InputError, match=r"not partitioned by basket id.* 1234 came"):
        shared(**HOURLY)


def test_an_id_may_come_again_on_another_part_in_a_later_window():
    TOPICS["sales"] = [[at(59, 1), at(130, 2)], [at(66, 1, "c")]]
    runner = shared(window=Tumbling("1h", grace="5m"))
    assert [each.n_baskets for each in runner.history()] == [1, 1]


@pytest.mark.parametrize("checkpoint_interval_s", [0, 1e9])
def test_ids_that_start_again_may_be_on_any_part_and_be_sent_again(
    checkpoint_interval_s, monkeypatch
):
    monkeypatch.setattr(tuning, "checkpoint_interval_s", checkpoint_interval_s)
    first, second, third = at(0, 1, "ab"), at(400, 1, "ac"), at(800, 1, "bc")
    TOPICS["sales"] = [[first, second, at(900, 2), third], [third, at(950, 3), first, second]]
    runner = shared(window=Landmark("5h"), min_count=1)
    status = runner.status()
    assert (status.window_baskets, status.events.duplicates, status.events.rejected) == (5, 3, 0)


def test_a_shard_that_is_made_again_remembers_a_stray_void():
    TOPICS["sales"], losses = [[at(4, 0)], [at(6, 1, op="void")]], []

    def kill_once_saved(pool):
        shard = pool.actor(1)
        has_read = shard and shard.progress_so_far().n_handled
        if has_read and not shard.needs_checkpoint and not losses:
            losses.append(pool.kill(1))

    LocalRunner(SOURCE, until_idle=True, hook=kill_once_saved, **HOURLY).run()
    assert losses
    TOPICS["sales"][0] += [at(5, 1), at(61, 2)]
    with pytest.raises(ruletide.InputError, match="not partitioned by basket id"):
        LocalRunner(SOURCE, until_idle=True, **HOURLY).run()


def test_a_wrong_mapping_consumes_nothing():
    TOPICS["sales"] = [[at(0, n) for n in range(150)], [at(0, n) for n in range(150, 160)]]
    with pytest.raises(ruletide.InputError, match="first 100 messages"):
        shared(fields=ruletide.Fields(item="lines.sku"), **HOURLY)
    events = shared(**HOURLY).status().events
    assert (events.applied, events.rejected) == (160, 0)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (SOURCE, {"window": Tumbling(100)}, "boundaries in time"),
        (SOURCE, {"window": Sliding("1h")}, "boundaries in time"),
        (SOURCE, {"window": Landmark()}, "boundaries in time"),
        (SOURCE, {"state": False}, "needs state"),
        (SOURCE, {"shards": 0}, "from 1 up"),
        (SOURCE, {"shards": 3}, "has 2"),
        ("-", {}, "can't be shared"),
        ([["a"]], {}, "is an address"),
    ],
)
def test_what_cannot_be_exact_is_refused(source, options, message):
    TOPICS["sales"] = [[], []]
    with pytest.raises(OptionError, match=message):
        LocalRunner(source, until_idle=True, **HOURLY | options).run()


def test_a_variable_that_only_the_coordinator_has_is_blamed_on_the_worker(monkeypatch):
    TOPICS["sales"] = [[], []]
    monkeypatch.setenv("TOPIC", "sales")
    runner = LocalRunner("memory://${TOPIC}", until_idle=True, **HOURLY)
    monkeypatch.delenv("TOPIC")
    with pytest.raises(OptionError, match=r"on the worker of shard 0, .* TOPIC is not set"):
        runner.run()


def test_a_state_that_cannot_serve_is_refused_and_left_whole():
    log = [[at(20 * n + part, 10 * n + part) for n in range(12)] for part in range(3)]
    TOPICS["sales"] = [part[:4] for part in log]
    alone("one", **HOURLY), shared(**HOURLY), shared(state="other", **HOURLY)
    shutil.copytree("state", "backup")
    TOPICS["sales"] = [part[:8] for part in log]
    shared(**HOURLY)

    def refused(message, attempt=shared, **options):
        with pytest.raises(ruletide.RuletideError, match=message):
            attempt(**HOURLY | options)

    refused("number of shards: it has 2, not 3", shards=3)
    refused("keeps its window", window=Sliding("1h", "1h", grace=0))
    refused("is one process's", state="one")
    refused("is a cluster's", alone, state="state")
    refused("is one shard of", alone, state="state/shard-0")
    refused("is a cluster's", lambda **_: Miner.load("state"))
    TOPICS["sales"].append([])
    refused("had 3 parts .* now has 4")
    TOPICS["sales"].pop()

    Path("state/shard-1").rename("aside")
    refused("no worker has the shard's state in .*shard-1")
    with pytest.raises(StateError, match="not on this machine"):
        local_shard_folders("state")
    for impostor, message in ("backup", "older than the"), ("other", "another run's"):
        shutil.copytree(f"{impostor}/shard-1", "state/shard-1")
        refused(message)
        shutil.rmtree("state/shard-1")
    shutil.copytree("aside", "backup/shard-1", dirs_exist_ok=True)
    refused("newer than the", state="backup")
    Path("aside").rename("state/shard-1")

    TOPICS["sales"] = log
    assert bodies(shared(workers=5, **HOURLY)) == bodies(alone(**HOURLY))


def sales_until(minute):
    def part(first):
        return [at(n, n, ["ab", "abc", "c"][n % 3]) for n in range(first, minute, 14)]

    return [part(0), part(7)]


def test_a_clusters_state_of_format_1_opens():
    """Its two shards had read `sales_until(150)`. Those are now unreadable, so must be in it."""
    shutil.copytree(Path(__file__).parent / "format-1", "state")
    TOPICS["sales"] = log = sales_until(300)
    expected = bodies(alone(**HOURLY))
    for part, old in zip(log, sales_until(150), strict=True):
        part[: len(old)] = [(MUCH_LATER, b"gone")] * len(old)
    runner = shared(**HOURLY)
    stored_then = [re.sub(rb'"news":\[\],("not_\w+":"[^"]*",)*', b"", b) for b in expected[:2]]
    assert bodies(runner) == stored_then + expected[2:]
    assert (len(expected), runner.status().events.rejected) == (4, 0)
