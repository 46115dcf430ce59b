from contextlib import closing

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
