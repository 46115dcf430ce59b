"""The manual's systemd unit is valid, and its commands do what the manual says."""

import re
import shlex
import shutil
import subprocess
from configparser import ConfigParser
from contextlib import closing
from pathlib import Path

import pytest
from operation_kit import RULETIDE, ask, logged, started
from service_kit import MARCH, Redis, need, sale, wait_for

from ruletide import Miner

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]
MANUAL = (Path(__file__).parents[2] / "docs/service.md").read_text("utf-8")
UNIT, CONFIG = re.search(r"(?s)```ini\n(.*?)```.*?```toml\n(.*?)```", MANUAL).groups()


def moved(text, places):
    for old, new in places.items():
        assert old in text
        text = text.replace(old, str(new))
    return text


def test_systemd_has_nothing_to_say_of_the_unit():
    def verify(text):
        Path("ruletide.service").write_text(moved(text, {"/opt/ruletide/bin/ruletide": RULETIDE}))
        command = ["systemd-analyze", "verify", "--man=no", "./ruletide.service"]
        done = subprocess.run(command, capture_output=True, text=True)
        return done.returncode, [line for line in done.stderr.splitlines() if "ruletide" in line]

    need(shutil.which("systemd-analyze"), "systemd: run .ci/servers")
    assert verify(UNIT) == (0, [])
    assert verify(moved(UNIT, {"RestartSec": "RestartSecs"}))[1]  # which it only warns of


def test_the_unit_starts_reloads_stops_and_gives_up_on_a_bad_config(here):
    unit = ConfigParser(interpolation=None)
    unit.read_string(moved(UNIT, {"/opt/ruletide/bin/ruletide": RULETIDE, "/etc/ruletide": here}))
    service, config = unit["Service"], here / "ruletide.toml"
    assert service["WorkingDirectory"] == f"/var/lib/{service['StateDirectory']}"
    assert service["Environment"] == f"NUMBA_CACHE_DIR=/var/cache/{service['CacheDirectory']}"
    start, kept = shlex.split(service["ExecStart"]), here / "kept"
    kept.mkdir()
    settings = {"cwd": kept, "environment": {"REDIS_PASSWORD": "s3cret"}}

    with closing(Redis(here, "s3cret")) as redis:
        config.write_text(moved(CONFIG, {":6379": f":{redis.port}", ":8000": ":0"}))
        with started(*start, **settings) as process:
            url = re.search(r'"url": "(.*?)"', logged(process, '"serving"'))[1]
            redis.publish("sales", [sale(n, time=MARCH + 600 * n) for n in range(250)])
            wait_for((kept / "rules/latest.json").exists)
            config.write_text(moved(config.read_text(), {"= 0.5": "= 0.75"}))
            reload = moved(service["ExecReload"], {"$MAINPID": process.pid})
            subprocess.run(shlex.split(reload), check=True)
            logged(process, '"reload"')
            assert ask(url, "/healthz")[0] == 200
            process.terminate()
            assert process.wait() == 0
    assert "s3cret" not in Path("log").read_text()
    assert Miner.load(kept / "state").query.min_confidence == 0.75

    config.write_text(moved(config.read_text(), {'"7d"': '"1h"'}))
    with started(*start, **settings) as process:
        assert str(process.wait()) in service["RestartPreventExitStatus"].split()
        logged(process, "--drop-baskets")
