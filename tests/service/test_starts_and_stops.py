"""No start mixes up or destroys what an earlier run made, and no stop drops sales."""

import queue
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from operation_kit import RULETIDE, Shelf, append, column, logged, started
from service_kit import MARCH, catch_up, new_name, running, sale, sales, wait_for
from sink_kit import raises_with_flags

from ruletide import (
    Address,
    Batch,
    InputError,
    Miner,
    OptionError,
    RuletideError,
    Runner,
    Sliding,
    Source,
    Tumbling,
)

pytestmark = pytest.mark.usefixtures("here")


class Named(Source):
    """A broker's stream in a list."""

    name, is_broker = "named", True

    def __init__(self, label, messages):
        super().__init__(Address(""))
        self.label, self.messages = label, messages

    def open(self, position):
        self.at = position or 0

    def read(self, limit, timeout):
        some, self.at = self.messages[self.at :], len(self.messages)
        return Batch(some, self.at, drained=True)


def shop(item, n, start=0):
    return [sale(f"{item} {id}", item) for id in range(start, start + n)]


def held(runner):
    return {item: n for item in ("tea", "jam", "egg") if (n := runner.miner.count([item]))}


def states():
    return sorted(path.name for path in Path().glob("ruletide-state*"))


def test_streams_run_in_turn_from_one_folder_never_mix(broker, caplog):
    names = {"tea": new_name(), "jam": new_name()}
    for n in 10, 20:
        for item, name in names.items():
            broker.publish(name, shop(item, 10, n - 10))
            assert held(catch_up(broker.address(name), window=Tumbling(100))) == {item: n}
    usual, own = states()
    assert (usual, names["jam"] in own) == ("ruletide-state", True)
    assert f"uses {own}" in caplog.text


def test_a_source_keeps_its_own_folder_once_the_usual_one_is_free():
    catch_up(Named("a", shop("tea", 3)))
    catch_up(Named("b/../é", shop("jam", 3)))
    catch_up(Named("B/../è", shop("egg", 3)))  # whose folder has the same words in its name
    shutil.rmtree("ruletide-state")
    assert held(catch_up(Named("b/../é", [b"read before"] * 3 + shop("jam", 1, 3)))) == {"jam": 4}
    assert len(states()) == 2


@pytest.mark.parametrize("is_first", [True, False])
def test_redis_streams_may_be_added_and_dropped(redis, name, is_first):
    def read(*items):
        address = redis.address("&stream=".join(name + item for item in items))
        for item in items:
            redis.publish(name + item, [sale(new_name(), item)])
        return held(catch_up(address))

    if not is_first:
        catch_up(Named("another", sales(3)))
    assert read("tea") == {"tea": 1}
    assert read("tea", "jam") == {"tea": 2, "jam": 1}
    assert read("jam") == {"tea": 2, "jam": 2}
    assert read("tea") == {"tea": 3}  # which has nothing in common with the last


def test_two_sources_run_at_once_from_one_folder():
    append("tea.jsonl", shop("tea", 3))
    with running(Runner("tea.jsonl", follow=True, window=Tumbling(3))) as first:
        wait_for(first.history)
        assert held(catch_up(Named("b", shop("jam", 2)))) == {"jam": 2}


def test_a_damaged_folder_stops_only_its_own_source():
    for name in "abc":
        catch_up(Named(name, shop(name, 2)))
    [damaged] = Path().glob("ruletide-state-*b-*/state.sqlite")
    damaged.write_bytes(b"")
    assert catch_up(Named("c", shop("c", 3))).miner.stats.applied == 3
    with pytest.raises(RuletideError, match="damaged"):
        catch_up(Named("b", shop("b", 3)))


def test_a_state_of_format_1_stays_with_the_source_that_made_it():
    shutil.copytree(Path(__file__).with_name("format-1"), "ruletide-state")
    options = {"window": Tumbling(10), "sinks": Shelf()}
    assert held(catch_up(Named("other", shop("jam", 3)), **options)) == {"jam": 3}
    resumed = catch_up(Named("log", [*sales(25), b"bad", *sales(2, 25)]), **options)
    assert (resumed.miner.stats.applied, held(resumed)) == (27, {"tea": 7})


def test_a_typed_state_reads_a_new_name_into_the_same_window():
    catch_up(Named("a", shop("tea", 3)))
    assert held(catch_up(Named("b", shop("jam", 2)), state="ruletide-state")) == {
        "tea": 3,
        "jam": 2,
    }
    assert held(catch_up(Named("b", shop("jam", 4)))) == {"tea": 3, "jam": 4}
    assert states() == ["ruletide-state"]


def test_a_followed_file_keeps_state_unless_told_not_to():
    for start in 0, 25:
        append("in.jsonl", sales(25, start))
        catch_up("in.jsonl", sinks="out.jsonl", follow=True, window=Tumbling(10))
    assert column("out.jsonl", "sequence") == [1, 2, 3, 4, 5]
    shutil.rmtree("ruletide-state")
    catch_up("in.jsonl", follow=True, state=False)
    assert states() == []


@pytest.mark.parametrize(
    ("window", "shorter"), [(Sliding("7d", "1d"), Tumbling("1h")), (Tumbling(900), Tumbling(8))]
)
def test_a_window_that_would_drop_baskets_is_refused(window, shorter, caplog):
    week = [sale(n, time=MARCH + 86_400 + 600 * n) for n in range(700)]
    catch_up(Named("a", week), window=window)
    saved = Path("ruletide-state/state.sqlite").read_bytes()
    for _ in range(2):
        with raises_with_flags(OptionError, match=r"too short for 6\d\d .* --drop-baskets"):
            Runner(Named("a", week), window=shorter)
    assert Path("ruletide-state/state.sqlite").read_bytes() == saved
    assert catch_up(Named("a", week), window=window).miner.count([]) == 700

    catch_up(Named("a", week), window=shorter, drop_baskets=True)
    assert "dropping them" in caplog.text
    assert catch_up(Named("a", week), window=shorter).miner.count([]) < 100  # once is enough


@pytest.mark.parametrize("sink", ["out.jsonl", "out/"])
@pytest.mark.parametrize("state", ["fresh", False])
def test_a_start_that_would_renumber_a_sink_is_refused(sink, state):
    def written():
        return {path: path.read_bytes() for path in (*Path().glob("out.*"), *Path().glob("out/*"))}

    catch_up(Named("a", sales(50)), sinks=sink, window=Tumbling(10))
    before, options = written(), {"sinks": sink, "state": state, "window": Tumbling(10)}
    for _ in range(2):
        with raises_with_flags(OptionError, match=r"up to 5.*--renumber"):
            Runner(Named("a", sales(20)), **options)
    assert written() == before != {}
    catch_up(Named("a", sales(20)), renumber=True, **options)
    assert column("out/latest.json" if sink == "out/" else sink, "sequence")[-1] == 2


def test_dropping_baskets_is_saved_though_no_sale_arrives():
    append("in.jsonl", sales(50))
    catch_up("in.jsonl", follow=True, window=Tumbling(100))
    catch_up("in.jsonl", follow=True, window=Tumbling(8), drop_baskets=True)
    assert catch_up("in.jsonl", follow=True, window=Tumbling(8)).miner.count([]) <= 8


def test_a_window_in_an_error_is_not_half_turned_into_flags():
    append("in.jsonl", sales(20))
    Runner("in.jsonl", state="kept", window=Sliding(10, 5)).run()
    with started(RULETIDE, "run", "in.jsonl", "--state", "kept", "--window", "1d") as process:
        assert "Sliding(10, every=5)" in logged(process, "was saved with")


def test_a_start_that_is_refused_renumbers_nothing():
    append("in.jsonl", sales(20))
    Runner("in.jsonl", "out/", window=Tumbling(10)).run()
    before = sorted(Path("out").iterdir())
    flags = "--window", "10", "--sink", "out/", "--renumber", "--http", "no port"
    with started(RULETIDE, "run", "in.jsonl", *flags) as process:
        logged(process, "the HTTP address is")
    assert sorted(Path("out").iterdir()) == before


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_stdin_with_no_state_sends_its_open_window_when_stopped(number):
    command = RULETIDE, "run", "-", "--window", "300", "--sink", "out.jsonl"
    with started(*command, stdin=subprocess.PIPE) as process:
        process.stdin.write(b"\n".join([*sales(500), b"the last\n"]))
        process.stdin.flush()
        logged(process, "the last")
        process.send_signal(number)
        assert process.wait() == 0
    assert column("out.jsonl", "n_baskets") == [300, 200]
    assert column("out.jsonl", "partial") == [False, True]


def test_a_stop_sends_the_open_window_only_if_no_later_run_could(broker, name):
    broker.publish(name, sales(15))
    first, second = Shelf(), Shelf()
    for shelf in first, second:
        catch_up(broker.address(name), sinks=shelf, state=False, window=Tumbling(10))
    got = first.column("n_baskets"), second.column("n_baskets")
    assert got == (([10, 5], []) if type(broker).__name__ == "Rabbit" else ([10], [10]))


@pytest.mark.parametrize(("state", "sent"), [(None, [10, 5]), ("kept", [10])])
def test_a_queue_that_is_stopped_keeps_or_sends_its_open_window(state, sent):
    inbox, shelf = queue.Queue(), Shelf()
    with running(Runner(inbox, shelf, state=state, window=Tumbling(10))) as runner:
        for message in sales(15):
            inbox.put(message)
        wait_for(lambda: runner.status().events.applied == 15)
    assert shelf.column("n_baskets") == sent
    assert not state or Miner.load(state).count([]) == 5


def test_a_source_that_fails_with_no_state_sends_its_open_window():
    def tills():
        yield from sales(7)
        raise OSError("the cable")

    shelf = Shelf()
    with pytest.raises(InputError, match="the cable"):
        Runner(tills(), shelf, window=Tumbling(10)).run()
    assert (shelf.column("n_baskets"), shelf.column("partial")) == ([7], [True])


def test_a_sink_that_stops_the_run_costs_the_others_nothing():
    class Forbidden(Shelf):
        def send(self, delivery):
            raise RuletideError("no access")

    inbox, good = queue.Queue(), Shelf()
    for message in sales(15):
        inbox.put(message)
    with pytest.raises(RuletideError, match="no access"):
        Runner(inbox, [Forbidden("bad"), good], window=Tumbling(10)).run()
    assert good.column("n_baskets") == [10, 5]
