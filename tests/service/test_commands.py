"""`ruletide run` and `ruletide rejected`, as processes."""

import json
import os
import resource
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from service_kit import lines_of, sale, sales, wait_for

from ruletide import Miner, Runner

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]
RULETIDE = Path(sys.executable).with_name("ruletide")


def ruletide(*arguments, **settings):
    environment = os.environ | {"COLUMNS": "300"}
    return subprocess.run([RULETIDE, *arguments], capture_output=True, env=environment, **settings)


def test_stdin_to_stdout():
    done = ruletide("run", "-", "--window", "10", input=b"\n".join([*sales(15), b"\x1b[2J"]))
    assert [json.loads(line)["n_baskets"] for line in done.stdout.splitlines()] == [10, 5]
    assert b"15 applied, 0 duplicate, 1 rejected (1 malformed)" in done.stderr
    assert (done.returncode, b"\x1b" in done.stderr) == (0, False)


def test_a_config_file_gives_way_to_flags():
    Path("in.jsonl").write_text('{"lines": [{"sku": "a"}, {"sku": "b"}]}\n' * 10)
    Path("ruletide.toml").write_text("""
        source = "in.jsonl"
        window = 5
        item = "lines.sku"
        min-count = 2
        min_support = 0.07
        metric = ["leverage"]
        sink = "out.jsonl"
        until-idle = true
    """)
    assert ruletide("run", "--config", "ruletide.toml", "--min-count", "3").returncode == 0
    first, _ = map(json.loads, lines_of(Path("out.jsonl")))
    assert (first["min_count"], first["rules"][0]["leverage"]) == (3, 0)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("windw = 5", "no key 'windw'; did you mean 'window'"),
        ("window = [5]", "window takes no list"),
        ("window = 5\nhistory = 2.5", "--history"),
        ("window = 5\nfdr = 0.1", "--fdr needs --changes"),
        ("window = ", "can't be read"),
        ("", "--window SIZE"),
    ],
)
def test_bad_usage_exits_2(config, message):
    Path("bad.toml").write_text(config)
    done = ruletide("run", "-", "--config", "bad.toml", input=b"")
    assert done.returncode == 2
    assert message in done.stderr.decode()


def test_http_shows_the_stream_and_sigterm_saves_it():
    command = [RULETIDE, "run", "-", "--window", "10", "--state", "kept", "--http", "127.0.0.1:0"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(
        command, env=os.environ | {"RULETIDE_TOKEN": "t0ken"}, **pipes
    ) as process:
        url = next(line for line in process.stderr if b"Serving" in line).split()[-1].decode()

        def get(path, token="t0ken"):
            headers = {"Authorization": f"Bearer {token}"}
            with direct.open(
                urllib.request.Request(url.rstrip("/") + path, None, headers)
            ) as answer:
                return json.load(answer)

        process.stdin.write(b"\n".join([*sales(23), b""]))
        process.stdin.flush()
        wait_for(lambda: get("/stats")["events"]["applied"] == 23)
        wait_for(lambda: len(get("/snapshots")) == 2)
        assert (get("/snapshots/2")["n_baskets"], get("/snapshot")["n_baskets"]) == (10, 3)
        with pytest.raises(urllib.error.HTTPError, match="401") as refused:
            get("/stats", "wrong")
        refused.value.close()
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0
    assert Miner.load("kept").snapshot().n_baskets == 3


def test_a_full_disk_stops_the_run_and_loses_nothing():
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))

    Path("in.jsonl").write_bytes(b"\n".join(sale(f"{n:0200}") for n in range(6000)))
    command = "run", "in.jsonl", "--every", "1000", "--state", "kept", "--sink", "out.jsonl"
    assert ruletide(*command[:4]).returncode == 0  # so that no kernel is cached under the limit
    done = ruletide(*command, preexec_fn=limit)
    assert (done.returncode, b"see that the disk has room" in done.stderr) == (1, True)
    assert ruletide(*command).returncode == 0
    counts = [json.loads(line)["n_baskets"] for line in lines_of(Path("out.jsonl"))]
    assert counts == [*range(1000, 6001, 1000)]


def test_rejections_are_listed_and_exported():
    bad = [b"\xff\x1b[2J", b'{"items":\n1}', sale(0, "other")]
    Runner([sale(0), *bad], state="kept").run()
    table = ruletide("rejected", "kept")
    assert (b"conflict" in table.stdout, b"\x1b" in table.stdout) == (True, False)
    assert b"3 stored; 0 evicted" in table.stderr
    records = [
        *map(json.loads, ruletide("rejected", "kept", "--format", "json").stdout.splitlines())
    ]
    assert (records[0]["raw_base64"], records[1]["raw"]) == ("/xtbMko=", bad[1].decode())
    raw = ruletide("rejected", "kept", "--format", "raw", "--reason", "malformed").stdout
    assert raw == b'\xff\x1b[2J\n{"items": 1}\n'
