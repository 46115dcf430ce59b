"""Saving and loading. The window state machine checks restarts at every kind of moment."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import Mock

import pytest
from internals import quorum_of
from oracle import assert_exact

import ruletide
from ruletide import Event, Landmark, Miner, Sliding, StateError, Tumbling
from ruletide.state.database import StateDatabase

START = datetime(2026, 3, 1, tzinfo=UTC)
EVENTS = [
    Event(["tea", n % 3, *["é"] * (n % 2)], f"r{n}", START + timedelta(minutes=20 * n))
    for n in range(40)
]


def fed(window, n=20, **options):
    miner = Miner(window=window, min_count=2, **options)
    heard = []
    miner.subscribe(heard.append)
    miner.add_many(EVENTS[:n])
    return miner, heard


def as_in_format_1():
    """The miner that `format-1` was saved from."""
    window = Sliding("3h", every="1h", grace="30m", timezone="Europe/London")
    with quorum_of(1):  # its clock was the newest time
        miner, heard = fed(window, changes=True, fdr=1, min_confidence="1/3", metrics=["leverage"])
    miner.remove("r17")
    miner.add(["jam"], "r16", op="append")
    heard.clear()
    return miner, heard


def test_format_1_opens_whole(tmp_path):
    shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "state")
    (miner, expected), loaded, heard = as_in_format_1(), Miner.load(tmp_path / "state"), []
    loaded.subscribe(heard.append)
    assert (loaded.window, loaded.stats) == (miner.window, miner.stats)
    for each in miner, loaded:
        each.add_many(EVENTS[18:])
        each.flush()
    assert (heard, loaded.stats.duplicates) == (expected, 2)
    assert heard[0].changes


@pytest.mark.parametrize(
    ("saved", "wanted"),
    [
        (Sliding(12, every=4), Sliding(5, every=3)),
        (Landmark(), Tumbling(7)),
        (Sliding(50), Landmark(every=6)),
        (Sliding("5h", every="1h"), Sliding("2h", every="30m")),
        (Sliding("1d", every="1h"), Sliding("2d", every="2h")),
        (Landmark("1h"), Tumbling("3h")),
        (Sliding("5h", every="1h"), Sliding("1h")),
    ],
    ids=repr,
)
def test_another_window_that_the_baskets_can_honour(tmp_path, saved, wanted):
    fed(saved)[0].save(tmp_path)
    (fresh, expected), loaded, heard = fed(wanted), Miner.load(tmp_path, window=wanted), []
    loaded.subscribe(heard.append)
    expected.clear()
    for miner in fresh, loaded:
        miner.add_many(EVENTS[20:])
        miner.flush()
    assert [(s.end, s.itemsets, s.partial) for s in heard] == [
        (s.end, s.itemsets, s.partial) for s in expected
    ]


@pytest.mark.parametrize(
    ("saved", "wanted", "cause"),
    [
        (Sliding(5), Sliding(6), "already dropped"),
        (Tumbling(8), Landmark(), "already dropped"),
        (Sliding("1h", every="1h"), Sliding("3h", every="1h"), "already dropped"),
        (Sliding(5), Sliding("1h"), "goes by time"),
    ],
    ids=repr,
)
def test_another_window_that_they_cannot(tmp_path, saved, wanted, cause):
    fed(saved)[0].save(tmp_path)
    with pytest.raises(ruletide.OptionError, match=cause):
        Miner.load(tmp_path, window=wanted)


def test_thresholds_may_change(tmp_path):
    fed(Sliding(9))[0].save(tmp_path)
    assert_exact(
        Miner.load(tmp_path, min_count=1).snapshot(), [e.items for e in EVENTS[11:20]], min_count=1
    )


def test_more_labels_than_two_bytes_hold(tmp_path):
    miner = Miner()
    miner.add_many([[n, -n] for n in range(1, 40_001)])
    miner.save(tmp_path)
    assert Miner.load(tmp_path).count([40_000, -40_000]) == 1


@pytest.mark.slow
@pytest.mark.parametrize("window", [Sliding(3000), Landmark()], ids=repr)
def test_checkpoints_cost_what_changed_and_the_folder_stops_growing(tmp_path, window):
    miner, sizes = Miner(window=window), []
    with StateDatabase(tmp_path, write=True) as database:
        checkpointer = miner.checkpointer(database)
        for start in range(0, 200_000, 1000):
            miner.add_many([Event([f"sku {n}"], n) for n in range(start, start + 1000)])
            if not window.size and start >= 3000:
                miner.add_many([Event(id=n - 3000, op="void") for n in range(start, start + 1000)])
            with checkpointer.checkpoint() as connection:
                sizes += connection.execute("SELECT sum(length(data)) FROM records").fetchone()
    assert max(sizes[100:]) < 1.2 * max(sizes[:100])
    assert Miner.load(tmp_path).count([]) == 3000


def test_a_checkpoint_that_fails_loses_nothing(tmp_path):
    miner, _ = fed(Landmark())
    with StateDatabase(tmp_path, write=True) as database:
        checkpointer = miner.checkpointer(database)
        with checkpointer.checkpoint() as connection:
            connection.execute("PRAGMA max_page_count = 1")
        miner.add_many([[f"sku {n}"] for n in range(5000)])
        with pytest.raises(StateError, match="disk is full"), checkpointer.checkpoint():
            pass
        assert Miner.load(tmp_path).count([]) == 20
        connection.execute("PRAGMA max_page_count = 100000")
        with checkpointer.checkpoint():
            pass
    assert Miner.load(tmp_path).count([]) == 5020


def test_only_one_writer(tmp_path):
    with StateDatabase(tmp_path, write=True), pytest.raises(StateError, match="another process"):
        Miner().save(tmp_path)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("UPDATE records SET data = zeroblob(40) WHERE kind = 'baskets'", "fails its checksum"),
        ("DELETE FROM records WHERE kind = 'baskets'", "baskets are missing"),
        ("PRAGMA user_version = 99", "format 99, from a later ruletide"),
        ("PRAGMA application_id = 0", "not ruletide's"),
    ],
)
def test_damage_is_named(tmp_path, sql, message):
    fed(Landmark())[0].save(tmp_path)
    with closing(sqlite3.connect(tmp_path / "state.sqlite")) as connection:
        connection.executescript(sql)
    with pytest.raises(StateError, match=message):
        Miner.load(tmp_path)


def test_what_is_no_state(tmp_path):
    with pytest.raises(StateError, match="no saved state"):
        Miner.load(tmp_path)
    (tmp_path / "state.sqlite").write_bytes(b"rubbish" * 999)
    with pytest.raises(StateError, match=r"damaged.*backup"):
        Miner.load(tmp_path)


@pytest.mark.parametrize(
    "wanted", [Tumbling("1h", grace="5m"), Tumbling("1h", grace="50m")], ids=repr
)
def test_a_boundary_that_was_waiting_fires_under_another_grace(tmp_path, wanted):
    miner, heard = Miner(window=Tumbling("1h", grace="30m"), min_count=1), []
    miner.add_many([Event(["a"], time="2026-01-01T00:10"), Event(["b"], time="2026-01-01T01:10")])
    miner.save(tmp_path)
    loaded = Miner.load(tmp_path, window=wanted)
    loaded.subscribe(heard.append)
    loaded.flush()
    assert [snapshot.itemsets[0].items for snapshot in heard] == [("a",), ("b",)]


def format_of(folder):
    with closing(sqlite3.connect(folder / "state.sqlite")) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def test_format_1_becomes_2_only_with_the_first_write(tmp_path):
    shutil.copytree(Path(__file__).with_name("format-1"), tmp_path, dirs_exist_ok=True)
    with StateDatabase(tmp_path, write=True) as database:
        with database.transaction():
            list(database.get("miner", dict))
        with suppress(KeyError), database.transaction():
            database.put("note", 1)
            raise KeyError
        assert format_of(tmp_path) == 1
        with database.transaction():
            database.put("note", 1)
        assert format_of(tmp_path) == 2


@pytest.mark.parametrize("size", [0, 1, 100, 4096])
@pytest.mark.parametrize("write", [False, True])
def test_a_file_that_was_cut_short_is_damage(tmp_path, size, write):
    fed(Landmark())[0].save(tmp_path)
    os.truncate(tmp_path / "state.sqlite", size)
    with pytest.raises(StateError, match="damaged"):
        Miner().save(tmp_path) if write else Miner.load(tmp_path)


def test_a_crash_in_the_first_start_is_no_damage(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", Mock(side_effect=OSError("power cut")))
        with pytest.raises(StateError, match="power cut"):
            Miner().save(tmp_path)
    fed(Landmark())[0].save(tmp_path)
    assert Miner.load(tmp_path).count([]) == 20


def test_a_record_that_is_too_big_is_not_blamed_on_the_disk(tmp_path):
    with StateDatabase(tmp_path, write=True) as database:
        with database.transaction() as connection:
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 1000)
        with pytest.raises(StateError, match="larger than SQLite") as error, database.transaction():
            database.put("note", bytes(2000))
    assert "disk" not in str(error.value).replace(str(tmp_path), "")


READ_AS_NOBODY = """
import os, sys
from ruletide.state.database import StateDatabase
if not os.getuid():
    os.setuid(65534)
assert not os.access(sys.argv[1], os.W_OK)
with StateDatabase(sys.argv[1], write=False) as database, database.transaction():
    print(*(note for _, note in database.get("note", str)))
"""


@pytest.mark.parametrize("left_by_a_crash", [[], ["-wal"], ["-wal", "-shm"]], ids=str)
def test_a_stopped_state_is_read_without_write_access(tmp_path, left_by_a_crash):
    with TemporaryDirectory() as folder:  # unlike `tmp_path`, any user may be let into it
        with StateDatabase(tmp_path if left_by_a_crash else folder, write=True) as database:
            with database.transaction():
                database.put("note", "saved")
            for suffix in left_by_a_crash and ["", *left_by_a_crash]:
                shutil.copy(tmp_path / f"state.sqlite{suffix}", folder)
        for path in *Path(folder).iterdir(), Path(folder):
            path.chmod(0o555)
        command = [sys.executable, "-c", READ_AS_NOBODY, folder]
        assert subprocess.check_output(command, text=True) == "saved\n"
