"""Standard input as a source."""

import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from service_kit import lines_of, running, sale, sales, wait_for

from ruletide import InputError, Runner
from ruletide.builtin.sources import stdin as stdin_source
from ruletide.builtin.sources.stdin import StdinSource
from ruletide.hooks.address import Address
from ruletide.model.tuning import tuning

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture(params=["Unix", "Windows"])
def pipe(monkeypatch, request):
    """The end to write to. Windows has no `select` for a pipe."""
    if request.param == "Windows":
        monkeypatch.delattr(select, "select")
        monkeypatch.setattr(stdin_source, "_CAN_WAIT_ON_PIPES", False)
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "wb", buffering=0) as end:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield end


@pytest.mark.parametrize("blocks", [True, False])
def test_lines_are_read_as_they_come(pipe, blocks):
    os.set_blocking(sys.stdin.fileno(), blocks)
    with running(Runner("-")) as runner:
        for id in range(2):
            pipe.write(sale(id) + b"\n")
            wait_for(lambda id=id: runner.status().events.applied == id + 1)


def test_a_later_run_gets_what_the_earlier_one_was_waiting_for(pipe):
    source = StdinSource(Address("-"))
    source.open(None)
    assert source.read(10, 0.01).drained
    source.close()
    pipe.write(b"\n".join(sales(3)))
    pipe.close()
    runner = Runner("-")
    runner.run()
    assert runner.miner.stats.applied == 3


def test_a_stop_reads_a_begun_line_to_its_end_and_leaves_the_rest(pipe, monkeypatch):
    monkeypatch.setattr(tuning, "stdin_last_line_timeout_s", 60)
    pipe.write(b"\n".join(sales(10)))
    pipe.close()
    source = StdinSource(Address("-"))
    taken = [*source.read(1, 60).messages, *source.read_remaining().messages]
    assert taken == sales(4)
    assert sys.stdin.buffer.read().splitlines() == sales(6, 4)


def test_stdin_that_cannot_be_read_stops_the_run(monkeypatch):
    with Path("out").open("w") as file:
        monkeypatch.setattr(sys, "stdin", file)
        with pytest.raises(InputError, match="stdin can't be read"):
            Runner("-").run()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_process_while_stdin_is_open_and_silent(stop):
    command = [
        sys.executable,
        "-m",
        "ruletide",
        "run",
        "-",
        "--window",
        "10",
        "--sink",
        "out.jsonl",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(b"\n".join([*sales(10), b""]))
        process.stdin.flush()
        wait_for(lambda: lines_of(Path("out.jsonl")) or process.poll())
        process.send_signal(stop)
        assert process.wait(60) == 0
        assert b"Error" not in process.stderr.read()


def test_a_stop_loses_nothing_that_comes_just_before_it(pipe):
    source = StdinSource(Address("-"))
    source.open(None)
    assert source.read(10, 0.01).drained
    pipe.write(b"\n".join(sales(3)))
    pipe.close()
    runner = Runner(source)
    runner.stop()
    runner.run()
    assert runner.miner.stats.applied + len(sys.stdin.buffer.read().splitlines()) == 3


def test_what_comes_after_a_stop_stays_in_the_pipe(monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        source = StdinSource(Address("-"))
        assert source.read(10, 0.01).drained
        assert not source.read_remaining().messages
        with os.fdopen(writing, "wb") as end:
            end.write(sale(1))
        assert stdin.buffer.read() == sale(1)
