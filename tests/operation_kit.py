"""What the tests of running, watching and reloading a service share."""

import json
import os
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

from service_kit import lines_of, wait_for

from ruletide import Address, Sink

RULETIDE = Path(sys.executable).with_name("ruletide")


class Shelf(Sink):
    """Keeps what it is sent. It fails while `is_down`, and a send waits until `may_finish`."""

    name = "shelf"

    def __init__(self, label="shelf", is_down=False):
        super().__init__(Address(""))
        self.label, self.is_down, self.got = label, is_down, []
        self.has_begun, self.may_finish = threading.Event(), threading.Event()
        self.may_finish.set()

    def send(self, delivery):
        if self.is_down:
            raise ConnectionError("unplugged")
        self.has_begun.set()
        self.may_finish.wait(60)
        self.got.append(json.loads(delivery.body))

    def column(self, name):
        return [each[name] for each in self.got]


def column(path, name):
    """Of the whole lines of a JSON Lines file, which may be being written."""
    text = Path(path).read_bytes() if Path(path).exists() else b""
    return [json.loads(line)[name] for line in text.split(b"\n")[:-1]]


def append(path, messages):
    with Path(path).open("ab") as file:
        file.writelines(message + b"\n" for message in messages)


def ask(url, path, method="GET"):
    """The status, and the body as JSON if there is one."""
    with closing(HTTPConnection(url.removeprefix("http://").rstrip("/"), timeout=60)) as connection:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, json.loads(response.read() or "null")


@contextmanager
def started(*command, environment=(), **settings):
    """A process whose stderr goes to the file `log`. It is killed if the block leaves it."""
    with (
        Path("log").open("wb") as log,
        subprocess.Popen(
            command, stderr=log, env=os.environ | dict(environment), **settings
        ) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def logged(process, text, times=1):
    """Wait until that many lines of `log` have a text, and return the last."""

    def found():
        has_ended = process.poll() is not None
        lines = [line.decode() for line in lines_of(Path("log")) if text.encode() in line]
        assert len(lines) >= times or not has_ended, Path("log").read_text()
        return lines[times - 1 :]

    return wait_for(found)[0]
