"""What only a real process shows: imports, pipes, signals, encodings and terminals."""

import os
import re
import signal
from contextlib import suppress
from pathlib import Path

import pytest

import ruletide
from ruletide.ingest.database import connect
from ruletide.simulate import Cafe

pytestmark = pytest.mark.slow

pty = pytest.importorskip("pty")
# A metric that says when the mining has reached it, and takes its time.
SLOW = """
import logging, time, ruletide

@ruletide.metric
def slow(r):
    time.sleep(r.settings["before"])
    logging.getLogger("ruletide").warning("halfway")
    time.sleep(r.settings["after"])
    return r.count

@ruletide.hookimpl
def ruletide_metrics():
    return [slow]
"""


def slowly(before, after):
    Path("slow.py").write_text(SLOW)
    settings = f"--setting slow.before={before} --setting slow.after={after}"
    return f"--plugin slow.py --metric slow {settings}".split()


@pytest.fixture
def on_terminal(spawn):
    """Runs a command with one stream on an 80×24 terminal. Gives that stream, and the other."""

    def run(*words, stream="stdout", term="xterm"):
        screen, device = pty.openpty()
        process = spawn(*words, **{stream: device}, TERM=term, COLUMNS="80", LINES="24")
        os.close(device)
        shown = b""
        with open(screen, "rb", buffering=0) as reader, suppress(OSError):  # noqa: PTH123
            while chunk := reader.read(1 << 16):
                shown += chunk
        other = b"".join(filter(None, process.communicate()))
        assert process.returncode == 0
        return shown.decode(), other.decode()

    return run


@pytest.mark.parametrize(
    ("words", "expected"),
    [("mine --help", "--min-support"), ("--version", f"ruletide {ruletide.__version__}\n")],
)
def test_help_and_version_load_no_engine(spawn, words, expected):
    out, imports = spawn(*words.split(), PYTHONPROFILEIMPORTTIME="1").communicate()
    assert expected.encode() in out
    packages = set(re.findall(rb"\| +(\w+)", imports))
    assert b"typer" in packages
    assert not packages & {b"numba", b"duckdb", b"scipy"}


def test_the_same_bytes_under_any_hash_seed(spawn, sales):
    file = sales(Cafe().baskets(200))
    words = "mine", file, "--min-count", 2, "--window", 70, "--changes", "--fdr", 1, "--format=json"
    first, second = (spawn(*words, PYTHONHASHSEED=seed).communicate()[0] for seed in "12")
    assert b'"kind"' in first
    assert first == second


@pytest.mark.parametrize("flags", ["--format csv", "--rows 0 --window 5"])
def test_a_closed_pipe_ends_quietly(spawn, sales, flags):
    with spawn("mine", sales([list("abcdefgh")] * 10), *flags.split()) as process:
        process.stdout.close()
        said = process.stderr.read()
    assert process.returncode == 141
    assert not re.search(rb"Error|Exception", said)


def test_a_file_that_a_plugin_left_open_is_flushed_at_exit(spawn, shop):
    Path("notes.py").write_text(
        "cycle = [open('notes.txt', 'w')]; cycle.append(cycle); cycle[0].write('kept')"
    )
    spawn("mine", shop, "--plugin", "notes.py").communicate()
    assert Path("notes.txt").read_text() == "kept"


def test_ctrl_c_ends_quietly_and_leaves_no_file(spawn, shop):
    with spawn("mine", shop, *slowly(0, 60), "-o", "rules.csv") as process:
        assert b"halfway\n" in iter(process.stderr.readline, b"")
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == b""
    assert process.returncode == 130
    assert {path.name for path in Path().iterdir()} <= {shop, "slow.py", "__pycache__"}


def test_ctrl_c_within_a_query_of_duckdbs(cli, shop, monkeypatch):
    def read(*_, **__):
        with connect() as database:
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            try:
                database.run("select count(*) from range(1e9::bigint) where random() < 0")
            finally:
                database.connection.interrupt()

    monkeypatch.setattr("ruletide.ingest.reader.list_sources", read)
    assert not cli("mine", shop, code=130).stderr
    signal.signal(signal.SIGALRM, signal.SIG_DFL)


def test_a_table_suits_the_terminals_encoding_and_an_export_is_utf8(spawn, sales):
    file = sales([["café", "抹茶"]] * 5)
    table, _ = spawn("mine", file, "--rules", PYTHONIOENCODING="latin-1").communicate()
    assert r"café -> \u62b9\u8336".encode("latin-1") in table
    export, _ = spawn("mine", file, "--format", "csv", PYTHONIOENCODING="latin-1").communicate()
    assert '"[""café""]","[""抹茶""]"'.encode() in export


def test_all_the_bakerys_rules_show_in_a_small_terminal(on_terminal, data):
    flags = (
        "--basket",
        "TransactionNo",
        "--item",
        "Items",
        "--tag",
        "Daypart",
        "--min-support",
        0.03,
    )
    shown, _ = on_terminal("mine", data / "Bakery.csv", *flags, term="dumb")
    assert "\x1b" not in shown
    assert [int(line.split()[0]) for line in shown.splitlines()[2:]] == list(range(1, 24))


def test_long_work_has_a_bar_on_stderr_with_the_log_above_it(on_terminal, shop):
    shown, table = on_terminal("mine", shop, *slowly(1, 0.3), stream="stderr")
    assert re.search(r"Mining.*\r\x1b\[2K(\x1b\[\d+m)?halfway.*\n.*Mining", shown, re.S)
    assert table.startswith("2 rules")
    assert "\x1b" not in table


def test_the_demo_is_live_on_a_terminal_and_logs_to_stderr(on_terminal):
    shown, said = on_terminal("demo", "--days", 16, "--speed", 100, *slowly(0, 0))
    assert {int(day) for day in re.findall(r"day (\d+) of 16", shown)} == set(range(1, 17))
    assert "Planted: people who buy hot chocolate" in shown
    assert "halfway" in said
    assert "halfway" not in shown
