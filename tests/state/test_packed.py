"""A snapshot that is packed, stored and read back gives the same JSON."""

import sqlite3
import tracemalloc
from contextlib import closing
from datetime import UTC, datetime, timedelta
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from service_kit import wait_for

from ruletide import Event, Miner, Sliding, StateError, mine
from ruletide.model.tuning import tuning
from ruletide.results.packed import pack_snapshot
from ruletide.state.database import StateDatabase
from ruletide.state.snapshots import delete_snapshots, get_snapshots, put_snapshot

START = datetime(2026, 3, 28, 20, tzinfo=UTC)  # London's clocks change five hours later
ITEMS = st.sampled_from(["tea", 'é"\n', "1", 1, -7, 2**64 - 1, "shop=a", "shop=b"])
OPTIONS = st.sampled_from(
    [
        {"changes": True, "fdr": 1, "metrics": ["conviction", "leverage"]},
        {"changes": True, "fdr": 1, "by": "shop"},
        {"itemsets": "maximal", "limit": 2},
        {"rules": False, "top_k": 3},
        {"max_patterns": 3},
    ]
)


def through_a_state(packed):
    with TemporaryDirectory() as folder, StateDatabase(folder, write=True) as database:
        with database.transaction():
            for each in packed:
                put_snapshot(database, "kept", each)
        return [each for _, each, _ in get_snapshots(database, "kept")]


@settings(max_examples=40)
@given(st.lists(st.lists(ITEMS, min_size=1, max_size=5), min_size=4), OPTIONS, st.booleans())
def test_the_json_is_the_same_byte_for_byte(baskets, options, is_pruned):
    miner = Miner(window=Sliding("6h", "3h", timezone="Europe/London"), min_count=1, **options)
    heard = []
    miner.subscribe(heard.append)
    miner.add_many([Event(b, time=START + timedelta(hours=n)) for n, b in enumerate(baskets)])
    miner.flush()
    with (
        patch.object(tuning, "max_spare_trie_nodes", -(10**9) if is_pruned else 10**9),
        patch.object(tuning, "stored_chunk_bytes", 24),
    ):
        stored = through_a_state(map(pack_snapshot, heard))
    for snapshot, packed in zip(heard, stored, strict=True):
        assert b"".join(packed.pieces()).decode() == snapshot.to_json()
        assert repr(packed.snapshot().recommend(["tea"])) == repr(snapshot.recommend(["tea"]))


def test_the_size_is_what_it_takes_in_memory():
    def packed():
        return pack_snapshot(mine([range(11)] * 5, min_count=5))

    packed()
    tracemalloc.start()
    try:
        kept = packed()
        # The thread pool holds a cancelled task's arrays until its thread next wakes.
        wait_for(lambda: kept.size == pytest.approx(tracemalloc.get_traced_memory()[0], rel=0.05))
    finally:
        tracemalloc.stop()
    assert pack_snapshot(mine([range(14)] * 5, min_count=5, rules=False, limit=3)).size < 5000


def test_chunks_go_with_their_snapshot_and_a_missing_one_is_damage(tmp_path):
    snapshot = mine([range(11)] * 5, min_count=5)
    with StateDatabase(tmp_path, write=True) as database, database.transaction() as connection:
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, pack_snapshot(snapshot).size // 2)
        first, _ = (
            put_snapshot(database, "kept", pack_snapshot(snapshot), note) for note in (b"1", b"2")
        )
        delete_snapshots(database, "kept", up_to=first)
        [(_, packed, note)] = get_snapshots(database, "kept")
        assert (packed.snapshot(), note) == (snapshot, b"2")
    with closing(sqlite3.connect(tmp_path / "state.sqlite")) as connection, connection:
        connection.execute("DELETE FROM records WHERE number = ?", [first + 1])
    with (
        StateDatabase(tmp_path, write=False) as database,
        pytest.raises(StateError, match="missing"),
    ):
        list(get_snapshots(database, "kept"))
