"""Files as sources."""

import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from service_kit import running, sale, sales, wait_for

from ruletide import Gap, Runner
from ruletide.builtin.sources.lines import Lines

pytestmark = pytest.mark.usefixtures("here")
LOG = Path("sales.jsonl")


def write(messages, path=LOG):
    with path.open("ab") as file:
        file.writelines(message + b"\n" for message in messages)


def catch_up(**options):
    runner = Runner(LOG, state="state", follow=True, until_idle=True, **options)
    runner.run()
    return tally(runner)


def tally(runner):
    events = runner.status().events
    assert events.duplicates == events.rejected == 0
    return events.applied


@given(st.lists(st.text("a \n").map(str.encode)))
def test_lines_do_not_depend_on_the_pieces(pieces):
    lines = Lines()
    found = [line for piece in pieces for line in lines.feed(piece)]
    *whole, rest = b"".join(pieces).split(b"\n")
    assert (found, lines.n_waiting) == ([line for line in whole if line.strip()], len(rest))


def test_a_half_written_line_waits_for_its_end():
    write(sales(3))
    with LOG.open("ab", buffering=0) as file:
        file.write(sale(3)[:9])
        assert catch_up() == 3
        file.write(sale(3)[9:] + b"\n")
    assert catch_up() == 4


def test_an_endless_line_is_rejected_and_the_next_is_read():
    write([sale(0), b"x" * 5_000_000, sale(1)])
    runner = Runner(LOG)
    runner.run()
    assert (runner.miner.stats.applied, runner.miner.stats.rejected) == (2, 1)


def rename(to):
    LOG.rename(to)


def copy_and_truncate(to):
    shutil.copy(LOG, to)
    os.truncate(LOG, 0)


@pytest.mark.parametrize("rotate", [rename, copy_and_truncate])
def test_rotation_while_following(rotate):
    with running(Runner(LOG, follow=True)) as runner:
        for turn in range(3):
            write(sales(10, turn * 20))
            wait_for(lambda turn=turn: tally(runner) == turn * 20 + 10)
            write(sales(10, turn * 20 + 10))
            rotate(f"sales.jsonl.{turn}")
        write(sales(1, 60))
        wait_for(lambda: tally(runner) == 61)


@pytest.mark.parametrize("rotate", [rename, copy_and_truncate])
def test_rotations_while_stopped(rotate):
    write(sales(10))
    assert catch_up() == 10
    for turn in 1, 2, 3:
        write(sales(10, turn * 10))
        rotate(f"sales-2026-03-0{turn}.jsonl")
        os.utime(f"sales-2026-03-0{turn}.jsonl", (turn, turn))
    write(sales(10, 40))
    assert catch_up() == catch_up() == 50


def test_a_writer_may_finish_the_renamed_file():
    write(sales(5))
    with running(Runner(LOG, follow=True)) as runner:
        wait_for(lambda: tally(runner) == 5)
        old = LOG.rename("elsewhere")
        LOG.touch()
        write(sales(5, 5), old)
        wait_for(lambda: tally(runner) == 10)
        write(sales(5, 10))
        wait_for(lambda: tally(runner) == 15)


def test_a_longer_copy_put_in_its_place_is_not_read_twice():
    write(sales(10))
    with running(Runner(LOG, follow=True)) as runner:
        wait_for(lambda: tally(runner) == 10)
        write(sales(15), Path("copy"))
        Path("copy").replace(LOG)
        wait_for(lambda: tally(runner) == 15)


def test_a_new_file_that_begins_like_the_rotated_one():
    write([b'["tea"]'])
    assert catch_up() == 1
    write([b'["jam"]'])
    rename("sales.jsonl.1")
    write([b'["tea"]', b'["bun"]'])
    assert catch_up() == 4


def test_a_file_replaced_while_stopped_is_a_gap():
    write(sales(10))
    catch_up()
    LOG.unlink()
    write(sales(30, 100))
    with pytest.raises(Gap, match=r"was replaced.*--skip-gaps"):
        catch_up()
    assert catch_up(skip_gaps=True) == 40
