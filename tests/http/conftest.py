import json
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from typing import Any, NamedTuple

import pytest

from ruletide import Miner, Sliding
from ruletide.service.http import serve
from ruletide.service.http.in_memory import InMemoryRunner
from ruletide.simulate import Cafe


class Answer(NamedTuple):
    status: int
    headers: Any
    text: str

    @property
    def json(self):
        return json.loads(self.text)


class Client(NamedTuple):
    url: str
    runner: InMemoryRunner

    def get(self, path, method="GET", body=None, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        with closing(HTTPConnection(self.url.removeprefix("http://"), timeout=120)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read().decode())

    def post(self, path, body, **headers):
        """Post bytes as they are, and anything else as JSON."""
        body = body if isinstance(body, bytes) else json.dumps(body)
        return self.get(path, "POST", body, **{"Content_Type": "application/json"} | headers)


@pytest.fixture
def start():
    """Serve a miner on a free loopback port, and then feed it."""
    with ExitStack() as servers:

        def start(miner, baskets=(), token=None, keep=100):
            runner = InMemoryRunner(miner, keep)
            client = Client(servers.enter_context(serve(runner, "127.0.0.1:0", token)), runner)
            miner.add_many(baskets)
            return client

        yield start


@pytest.fixture(scope="session")
def baskets():
    return [[*basket, f"store={n % 2}"] for n, basket in enumerate(Cafe().baskets(1050))]


@pytest.fixture(scope="module")
def cafe(baskets):
    """Boundaries 1 to 5 have passed, at 600, 700... baskets, and the last three are kept."""
    miner = Miner(window=Sliding(600, every=100), max_patterns=100_000)
    runner = InMemoryRunner(miner, keep=3)
    miner.add_many(baskets)
    with serve(runner, "0", None) as url:
        yield Client(url, runner)
