"""Readers that share files among them, against one that reads them all."""

import gc
import threading
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from cluster_kit import assert_read_alike, local_table
from hypothesis import given, settings
from hypothesis import strategies as st

import ruletide
from ruletide.cluster.actors import ClusterError

ids = st.sampled_from(["1", "2", "3", " 3", "4", "5", "6", "7", "", ""])
items = st.sampled_from(["tea", "Tea", "TEA", "bun", " Bun", "jam", ""])
quantities = st.sampled_from(["1"] * 6 + ["-1", "", "2", "-2", '"1,200"', "1.5"])
days = st.sampled_from(["03/04/2026"] * 4 + ["14/03/2026"] * 4 + [""])
rows = st.tuples(ids, items, quantities, st.sampled_from(["", "", "n", "N", "s"]), days)
options = st.fixed_dictionaries(
    {},
    optional={
        "basket": st.just("Order"),
        "tag": st.just("Zone"),
        "time": st.just("When"),
        "skip": st.sampled_from(["Zone=s", "Item~ja"]),
        "quantity": st.just(""),
        "layout": st.just("baskets"),
    },
)


def saved(folder, texts, suffix="csv"):
    paths = [Path(folder, f"{number}.{suffix}") for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return paths


@settings(max_examples=settings().max_examples // 8)
@given(st.lists(st.lists(rows, min_size=2, max_size=9), min_size=1, max_size=2), options)
def test_untidy_sales(files, options):
    texts = ["\n".join(["Order,Item,Qty,Zone,When", *map(",".join, rows)]) for rows in files]
    with TemporaryDirectory() as folder:
        assert_read_alike(saved(folder, texts), 2, **options)


PRINTED = "Order,Item\n" + "".join(f"{n},a{n}\n,b{n}\n" for n in range(9))
LONG = "Order,Item,Qty,Day\n" + "".join(f"{n},a,1,2026-03-01\n" for n in range(9))


@pytest.mark.parametrize(
    ("suffix", "texts", "options"),
    [
        ("csv", [PRINTED, "Order,Item\n,c\n,d\n20,e\n"], {}),
        ("csv", [PRINTED + "3,again\n"], {}),
        ("csv", [LONG + "9,a,x,\n10,a,y,\n"], {}),
        ("csv", [LONG, LONG + "5.01235E+12,a,1,\n6.01235E+12,a,1,\n"], {}),
        ("csv", [LONG, LONG.replace("03-01", "03-02")], {}),
        ("csv", [LONG + "9,a,1,2026-03-01T00:00:00Z\n"], {"time": "Day"}),
        ("csv", ["a,b,c\n1,0,1\n0,0,0\n1,1,0\n0,1,1\n1,0,maybe\n"], {"layout": "onehot"}),
        ("dat", ["1 2 3\n4 5\n\n6 007\n"], {}),
        ("dat", ["1 2 3\n"], {}),
        ("jsonl", ['{"id": 1, "items": ["a"]}\n{"id": 2, "items": []}\n' * 2], {}),
    ],
)
def test_what_only_the_whole_table_can_tell(tmp_path, suffix, texts, options):
    assert_read_alike(saved(tmp_path, texts, suffix), 3, **options)


def test_a_share_that_is_lost_at_any_call_is_read_again(tmp_path):
    files = saved(tmp_path, ["1 2\n1 2\n1 3\n2 3\n"], "dat")
    query = {"min_count": 2, "metrics": "adjusted_lift"}  # whose counting a plugin asks for
    expected, calls = ruletide.mine(ruletide.read(files), **query), []
    with local_table(files, 2) as table:
        pool = table.pool
        pool.before_call = lambda: calls.append(None)
        assert table.snapshot(**query) == expected
        for fatal in range(1, len(calls) + 1):
            calls.clear()
            pool.before_call = lambda fatal=fatal: (
                calls.append(None) or (len(calls) == fatal and pool.kill(fatal % 2))
            )
            assert table.snapshot(**query) == expected


@pytest.mark.parametrize("fatal", [2, 4, 9])
def test_a_share_that_is_lost_while_reading(tmp_path, fatal):
    files, calls = saved(tmp_path, [PRINTED]), []

    def before_call(pool):
        calls.append(None)
        if len(calls) == fatal:
            pool.kill(1)

    with local_table(files, 2, before_call=before_call) as table:
        assert len(calls) > fatal
        assert table.snapshot(min_count=1) == ruletide.mine(ruletide.read(files), min_count=1)


def test_a_file_that_changed_is_not_mixed_with_the_old_one(tmp_path):
    files = saved(tmp_path, [PRINTED])
    with local_table(files, 2) as table:
        files[0].write_text(PRINTED.replace("b", "c"))
        table.pool.kill(0)
        with pytest.raises(ClusterError, match=r"0\.csv is not the same on every worker"):
            table.snapshot()


def test_work_that_keeps_killing_its_worker_is_given_up(tmp_path):
    with local_table(saved(tmp_path, [PRINTED]), 2) as table:
        table.pool.before_call = lambda: table.pool.kill(0)
        with pytest.raises(ClusterError, match="gave up after 3 tries"):
            table.snapshot()


def test_a_reader_that_is_left_waiting_ends(tmp_path):
    files, before, calls = saved(tmp_path, [PRINTED]), set(threading.enumerate()), []

    def interrupt(pool):
        calls.extend(set(threading.enumerate()) - before)
        if calls:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        local_table(files, 2, before_call=interrupt)
    gc.collect()
    for thread in calls:
        thread.join(10)
        assert not thread.is_alive()
