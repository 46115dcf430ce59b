import json
import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from service_kit import Kafka, Rabbit, Redis, Webhook, new_name


@pytest.fixture(scope="session")
def redis(tmp_path_factory):
    with closing(Redis(tmp_path_factory.mktemp("redis"))) as server:
        yield server


@pytest.fixture(scope="session")
def rabbit(tmp_path_factory):
    with closing(Rabbit(tmp_path_factory.mktemp("rabbit"))) as server:
        yield server


@pytest.fixture(scope="session")
def kafka():
    with closing(Kafka()) as server:
        yield server


@pytest.fixture(params=["redis", "rabbit", "kafka"])
def broker(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def webhook(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with closing(Webhook()) as server:
        yield server


@pytest.fixture
def name():
    return new_name()


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Work in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


class Launcher:
    """Runs one `ruletide` at a time in a folder, with its stderr in the file `log` there."""

    def __init__(self, forker):
        self.forker, self.pid = forker, None

    def start(self, folder, *arguments):
        (folder / "log").write_bytes(b"")
        print(json.dumps([str(folder), *arguments]), file=self.forker.stdin, flush=True)
        self.pid = int(self.forker.stdout.readline())

    def wait(self):
        print(file=self.forker.stdin, flush=True)
        code, self.pid = int(self.forker.stdout.readline()), None
        return code

    def kill(self, number=signal.SIGKILL):
        os.kill(self.pid, number)
        return self.wait()


@pytest.fixture(scope="session")
def forker():
    command = [sys.executable, Path(__file__).with_name("forker.py")]
    environment = os.environ | {"no_proxy": "*", "PYTHONPATH": str(Path(__file__).parents[1])}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, env=environment, **pipes) as process:
        yield process


@pytest.fixture
def launcher(forker):
    launcher = Launcher(forker)
    yield launcher
    if launcher.pid:
        launcher.kill()
