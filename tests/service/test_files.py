"""Files as sources."""

import bz2
import errno
import gzip
import itertools
import lzma
import os
import shutil
import zlib
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from service_kit import running, sale, sales, wait_for
from sink_kit import raises_with_flags

from ruletide import Gap, InputError, Runner
from ruletide.builtin.sources.files import FollowedSource
from ruletide.builtin.sources.log_file import LineBuffer
from ruletide.hooks.address import Address
from ruletide.model.tuning import tuning

pytestmark = pytest.mark.usefixtures("here")
LOG = Path("sales.jsonl")
COMPRESSORS = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}


@pytest.fixture(autouse=True)
def _without_pread(monkeypatch):
    """As on Windows."""
    monkeypatch.delattr(os, "pread")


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
    lines = LineBuffer()
    found = [line for piece in pieces for line in lines.feed(piece)]
    *whole, rest = b"".join(pieces).split(b"\n")
    assert (found, lines.n_unfinished) == ([line for line in whole if line.strip()], len(rest))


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


def test_a_second_writer_may_go_on_in_the_renamed_file():
    write(sales(10))
    with running(Runner(LOG, state="state", follow=True)) as runner:
        wait_for(lambda: tally(runner) == 10)
        old = LOG.rename("sales.jsonl.1")
        write(sales(5, 10))
        wait_for(lambda: tally(runner) == 15)
        write(sales(7, 15), old)
        write(sales(3, 22))
        wait_for(lambda: tally(runner) == 25)
    assert catch_up() == 25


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
    with raises_with_flags(Gap, match=r"was replaced.*--skip-gaps"):
        catch_up()
    assert catch_up(skip_gaps=True) == 40


class Log:
    """Writes numbered sales, and rotates as logrotate does, by a clock that never stands still."""

    def __init__(self, suffix=".gz", copies=False, delays=False, keeps_times=True):
        self.suffix, self.copies, self.delays, self.keeps_times = (
            suffix,
            copies,
            delays,
            keeps_times,
        )
        self.n_written, self._clock = 0, itertools.count(1)
        self.write(0)

    def write(self, n):
        write(sales(n, self.n_written))
        self.n_written += n
        self._touch(LOG)

    def rotate(self):
        for old in sorted(Path().glob(f"{LOG}.*"), key=self._number, reverse=True):
            number = self._number(old)
            old.rename(old.name.replace(f".{number}", f".{number + 1}"))
        if self.copies:
            copy_and_truncate(f"{LOG}.1")
            self._touch(f"{LOG}.1")
        else:
            rename(f"{LOG}.1")
        self.write(0)
        if self.suffix and (plain := Path(f"{LOG}.{1 + self.delays}")).exists():
            packed = Path(f"{plain}{self.suffix}")
            packed.write_bytes(COMPRESSORS[self.suffix](plain.read_bytes()))
            self._touch(packed, self.keeps_times and plain.stat().st_mtime)
            plain.unlink()

    def write_and_rotate(self, *counts):
        for n in counts:
            self.write(n)
            self.rotate()

    def _touch(self, path, time=None):
        os.utime(path, (time or next(self._clock),) * 2)

    def _number(self, path):
        return int(path.suffixes[1][1:])


class Follower:
    """A source that reads only when told to, like a process that is paused in between."""

    def __init__(self, position=None):
        self.source, self.position, self.read = FollowedSource(Address(str(LOG))), position, []
        self.source.open(position)

    def step(self):
        batch = self.source.read(2, 0)
        self.read += batch.messages
        self.position = batch.position or self.position
        return batch

    def drain(self):
        while not self.step().drained:
            pass
        return self.read

    def restart(self, position=None):
        self.close()
        self.source.open(position or self.position)

    def close(self):
        self.source.close()


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz"])
def test_two_compressed_rotations_while_paused(suffix):
    log = Log(suffix)
    log.write(100)
    with closing(Follower()) as follower:
        assert follower.drain() == sales(100)
        log.write_and_rotate(0, 100)
        log.write(100)
        assert follower.drain() == sales(300)


def test_two_compressed_rotations_while_stopped():
    log = Log()
    log.write(50)
    assert catch_up() == 50
    log.write_and_rotate(50, 100)
    log.write(100)
    assert catch_up() == catch_up() == 300


@settings(max_examples=150, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.tuples(st.sampled_from(["", ".gz"]), st.booleans(), st.booleans(), st.booleans()),
    st.lists(st.sampled_from([1, 3, 150, "rotate", "rotate", "step", "drain", "restart"])),
)
def test_each_line_is_read_once_through_any_rotations(scheme, steps):
    for path in Path().glob(f"{LOG}*"):
        path.unlink()
    log = Log(*scheme)
    with closing(Follower()) as follower:
        follower.drain()
        for step in steps:
            if isinstance(step, int):
                log.write(step)
            else:
                getattr(log if step == "rotate" else follower, step)()
        assert follower.drain() == sales(log.n_written)


@pytest.mark.parametrize("copies", [False, True])
@pytest.mark.parametrize("is_stopped", [False, True])
@pytest.mark.parametrize(
    ("gone", "cause", "lost"),
    [
        ([2], r"sales.jsonl.2 is gone", range(10, 20)),
        ([1], r"sales.jsonl.1 is gone", range(20, 30)),
        ([3, 2], "was replaced|may be gone", range(10, 20)),
    ],
)
def test_a_rotation_that_is_gone_is_a_gap(copies, is_stopped, gone, cause, lost):
    log = Log(copies=copies)
    log.write(10)
    with closing(Follower()) as follower:
        follower.drain()
        log.write_and_rotate(0, 10, 10)
        log.write(10)
        for number in gone:
            Path(f"{LOG}.{number}.gz").unlink()
        with pytest.raises(Gap, match=cause) as gap:
            (follower.restart() if is_stopped else None) or follower.drain()
        follower.restart(gap.value.position)
        assert follower.drain() == [sale(id) for id in range(40) if id not in lost]


def test_a_file_that_is_emptied_with_no_copy_is_read_from_its_start(caplog, monkeypatch):
    monkeypatch.setattr(tuning, "truncation_grace_s", 600)
    write(sales(10))
    with closing(Follower()) as follower:
        follower.drain()
        os.truncate(LOG, 0)
        write(sales(20, 10))
        assert follower.drain() == sales(30)
    assert "was emptied" in caplog.text


def test_rotations_that_leave_no_file_are_a_gap_after_a_pause(monkeypatch):
    monkeypatch.setattr(tuning, "truncation_grace_s", 600)
    write(sales(10))
    with closing(Follower()) as follower:
        follower.drain()
        LOG.unlink()
        write(sales(10, 10))
        assert follower.drain() == sales(20)
        monkeypatch.setattr(tuning, "truncation_grace_s", -1)
        LOG.unlink()
        write(sales(10, 30))
        with pytest.raises(Gap, match="may be gone"):
            follower.drain()


@pytest.mark.parametrize(("suffix", "cause"), [(".gz", "is damaged"), (".zst", "only gzip")])
def test_a_rotation_that_cannot_be_decompressed_is_a_gap(suffix, cause):
    log = Log()
    log.write(10)
    assert catch_up() == 10
    log.write_and_rotate(0, 10)
    log.write(10)
    damaged = Path(f"{LOG}.1.gz").rename(f"{LOG}.1{suffix}")
    os.truncate(damaged, 12)
    with pytest.raises(Gap, match=cause):
        catch_up()
    assert catch_up(skip_gaps=True) == 20


def test_a_rotation_that_is_being_compressed_is_read_once():
    log = Log("")
    log.write(10)
    assert catch_up() == 10
    log.write_and_rotate(10)
    log.write(10)
    Path(f"{LOG}.1.gz").write_bytes(gzip.compress(Path(f"{LOG}.1").read_bytes())[:40])
    assert catch_up() == 30


def test_a_file_that_differs_only_after_its_first_lines_is_another():
    write(sales(500))
    assert catch_up() == 500
    LOG.unlink()
    write([*sales(300), *sales(300, 1000)])
    with pytest.raises(Gap, match="was replaced"):
        catch_up()


@pytest.mark.parametrize("n_fields", [2, 3])
def test_a_position_of_format_1_is_found_in_a_compressed_rotation(n_fields):
    log = Log()
    log.write(200)
    position = [LOG.stat().st_size, zlib.crc32(LOG.read_bytes()[:4096]), LOG.stat().st_ino]
    log.write_and_rotate(10)
    log.write(10)
    with closing(Follower(position[:n_fields])) as follower:
        assert follower.drain() == sales(20, 200)


def read_to_the_end(path=LOG):
    runner = Runner(path, state="state")
    runner.run()
    return tally(runner)


def test_a_compressed_file_is_read():
    Path("sales.jsonl.gz").write_bytes(gzip.compress(b"\n".join(sales(500))))
    assert read_to_the_end("sales.jsonl.gz") == read_to_the_end("sales.jsonl.gz") == 500


@pytest.mark.parametrize("read", [read_to_the_end, catch_up])
def test_a_half_written_last_line_is_reported_and_read_once_whole(read, caplog):
    whole = b"\n".join(sales(4))
    LOG.write_bytes(whole[:-9])
    assert read() == 3
    assert "half-written line, which was not read: 26 bytes" in caplog.text
    caplog.clear()
    LOG.write_bytes(whole)
    assert read() == 4
    write([b"", sale(4)])
    assert read() == 5
    assert "half-written" not in caplog.text


@pytest.mark.parametrize("follow", [False, True])
def test_a_huge_last_line_with_no_end_is_rejected_once(follow, caplog):
    LOG.write_bytes(sale(1) + b'\n{"items": ["' + b"x" * 3_000_000)
    for _ in range(2):
        runner = Runner(LOG, state="state", follow=follow, until_idle=True)
        runner.run()
        assert (runner.miner.stats.applied, runner.miner.stats.rejected) == (1, 1)
    assert "1,048,576 bytes" in caplog.text


def test_a_half_written_line_that_is_rotated_away_is_rejected():
    LOG.write_bytes(b"\n".join(sales(4))[:-9])
    assert catch_up() == 3
    rename("sales.jsonl.1")
    write(sales(1, 4))
    runner = Runner(LOG, state="state")
    runner.run()
    assert (runner.miner.stats.applied, runner.miner.stats.rejected) == (4, 1)


def test_a_folder_in_the_place_of_the_file_stops_the_run():
    runner = Runner(LOG, follow=True)
    LOG.mkdir()
    with pytest.raises(InputError, match=r"sales\.jsonl can't be read: Is a directory"):
        runner.run()


def test_a_file_that_may_not_be_read_stops_the_run(monkeypatch):
    def refuse(path):  # root could read it, whatever its mode
        raise PermissionError(errno.EACCES, "Permission denied", path)

    write(sales(1))
    monkeypatch.setattr("ruletide.builtin.sources.log_file.FileIO", refuse)
    with pytest.raises(InputError, match=r"sales\.jsonl can't be read: Permission denied"):
        catch_up()


def test_without_state_a_half_written_last_line_is_rejected():
    LOG.write_bytes(b"\n".join(sales(4))[:-9])
    runner = Runner(LOG)
    runner.run()
    assert (runner.miner.stats.applied, runner.miner.stats.rejected) == (3, 1)
