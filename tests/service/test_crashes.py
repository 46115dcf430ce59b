"""Killed at any moment, a run leaves the snapshots that it would have left anyway."""

import json
import random
import signal
import time

from news_stream import message_of, seasons
from service_kit import Kafka, Rabbit, Redis, lines_of, new_name, untidy_day, wait_for

from ruletide import Miner
from ruletide.service.state_folder import read_rejections
from ruletide.state.database import StateDatabase

N_KILLS = 20
# However slow the test is to kill it, a run gets only so far, until the file `go` appears.
GATE = """
import os, time, ruletide

@ruletide.hookimpl
def ruletide_snapshot(snapshot):
    while snapshot.sequence > int(open("last").read()) and not os.path.exists("go"):
        time.sleep(0.01)
"""


def rejections(folder):
    with (
        StateDatabase(folder / "ruletide-state", write=False) as state,
        state.transaction() as tables,
    ):
        return [(each.reason, each.raw) for _, each in read_rejections(tables)]


def wait_for_change(path):
    def stamp():
        return path.exists() and path.stat().st_mtime_ns

    before, deadline = stamp(), time.monotonic() + 0.2
    wait_for(lambda: stamp() != before or time.monotonic() > deadline, nap=0.0003)


def test_twenty_kills_and_a_broker_restart_change_nothing(broker, launcher, webhook, tmp_path):
    messages, rng = untidy_day(5000), random.Random(0)
    calm, rough = tmp_path / "calm", tmp_path / "rough"
    # A short count window is the hardest for a queue: a redelivered id has long since left it.
    size, step = ("40", "20") if isinstance(broker, Rabbit) else ("60s", "20s")
    commands, names = {}, {calm: new_name(), rough: new_name()}
    for folder, name in names.items():
        folder.mkdir()
        broker.publish(name, messages)
        commands[folder] = ["run", broker.address(name), "--window", size, "--every", step]
        commands[folder] += ["--min-count", "3", "--sink", "rules.jsonl", "--sink", "all/"]
        commands[folder] += ["--sink", "changes:changes.jsonl", "--changes", "--fdr", "1"]
    launcher.start(calm, *commands[calm], "--until-idle")
    assert launcher.wait() == 0
    expected = lines_of(calm / "rules.jsonl")
    assert [json.loads(line)["sequence"] for line in expected] == [*range(1, len(expected) + 1)]
    assert len(expected) > 200

    command, output = [*commands[rough], "--sink", webhook.url], new_name()
    if not isinstance(broker, Rabbit):
        command += ["--sink", broker.address(output)]
    (rough / "gate.py").write_text(GATE)

    def n_sent():
        return len(lines_of(rough / "rules.jsonl"))

    def start_and_get_going():
        before = n_sent()
        (rough / "last").write_text(str(before + 8))
        launcher.start(rough, *command, "--plugin", "gate.py")
        wait_for(lambda: n_sent() > before, nap=0.002)

    for kill in range(N_KILLS):
        if kill % 5 == 4:  # while it restores, connects and sends what was left over
            launcher.start(rough, *command, "--plugin", "gate.py")
            time.sleep(rng.uniform(0, 0.3))
        else:
            start_and_get_going()
            if kill % 2:  # as a checkpoint is written, and the broker acknowledged
                wait_for_change(rough / "ruletide-state/state.sqlite-wal")
            time.sleep(rng.uniform(0, 0.004 if kill % 2 else 0.05))
        assert launcher.kill() == -signal.SIGKILL
    assert n_sent() < len(expected) - 50

    if isinstance(broker, Redis | Rabbit):
        start_and_get_going()
        broker.restart()
        (rough / "go").touch()
        wait_for(lambda: n_sent() >= len(expected), nap=0.1)
        assert launcher.kill(signal.SIGTERM) == 0
    launcher.start(rough, *command, "--until-idle")
    assert launcher.wait() == 0

    assert lines_of(rough / "rules.jsonl") == expected
    assert lines_of(rough / "changes.jsonl") == lines_of(calm / "changes.jsonl")
    assert [path.read_bytes()[:-1] for path in sorted(rough.glob("all/0*"))] == expected
    assert lines_of(rough / "all/latest.json") == expected[-1:]
    assert list(dict.fromkeys(webhook.received())) == expected
    if isinstance(broker, Rabbit):
        assert broker.n_waiting(names[rough]) == 0
    else:
        assert list(dict.fromkeys(broker.received(output))) == expected
    assert rejections(rough) == rejections(calm) != []
    ends = [Miner.load(folder / "ruletide-state") for folder in (calm, rough)]
    assert ends[0].stats == ends[1].stats
    assert ends[0].snapshot() == ends[1].snapshot()
    if isinstance(broker, Kafka):  # merging by time made nothing late that was not
        late = [raw for reason, raw in rejections(calm) if reason == "late"]
        assert all(b"late" in raw for raw in late)


def test_twenty_kills_leave_the_same_news(redis, launcher, tmp_path):
    name, rng = new_name(), random.Random(0)
    redis.publish(name, [*map(message_of, seasons(110))])
    command = ["run", redis.address(name), "--window", "8d", "--every", "1d", "--recent", "3d"]
    command += ["--timezone", "Europe/London", "--customer", "customer"]
    command += ["--sink", "news:news.jsonl", "--sink", "changes:changes.jsonl"]
    calm, rough = tmp_path / "calm", tmp_path / "rough"
    calm.mkdir()
    rough.mkdir()
    (rough / "gate.py").write_text(GATE)
    for kill in range(N_KILLS):
        n_sent = len(lines_of(rough / "changes.jsonl"))
        (rough / "last").write_text(str(n_sent + 4))
        launcher.start(rough, *command, "--plugin", "gate.py")
        wait_for(lambda n=n_sent: len(lines_of(rough / "changes.jsonl")) > n, nap=0.002)
        time.sleep(rng.uniform(0, 0.004 if kill % 2 else 0.05))
        assert launcher.kill() == -signal.SIGKILL
    for folder in calm, rough:
        launcher.start(folder, *command, "--until-idle")
        assert launcher.wait() == 0
    for file in "news.jsonl", "changes.jsonl":
        assert lines_of(rough / file) == lines_of(calm / file)
    kinds = [
        each["kind"] for line in lines_of(calm / "news.jsonl") for each in json.loads(line)["news"]
    ]
    assert min(kinds.count("rose"), kinds.count("ended")) > 10
