"""What holds for every broker."""

import sys
from contextlib import nullcontext

import pytest
from service_kit import (
    applied,
    catch_up,
    free_port,
    running,
    sales,
    wait_for,
)

from ruletide import Fields, Gap, OptionError, Runner

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]


def test_messages_are_read_as_they_come(broker, name):
    broker.publish(name, sales(4))
    with running(Runner(broker.address(name))) as runner:
        wait_for(lambda: runner.status().window_baskets == 4)
        broker.publish(name, sales(4, 4))
        wait_for(lambda: runner.status().window_baskets == 8)
        wait_for(lambda: (runner.status().lag_messages, runner.status().lag_seconds) == (0, 0))
    assert applied(broker.address(name)) == 8


def test_a_wrong_mapping_leaves_the_messages(broker, name):
    broker.publish(name, sales(150))
    with pytest.raises(ValueError, match="first 100 messages"):
        catch_up(broker.address(name), fields=Fields(item="lines.sku"))
    assert applied(broker.address(name)) == 150


@pytest.mark.parametrize(
    ("address", "module"),
    [
        ("redis://me:hunter2@127.0.0.1:{}?stream=s", "redis"),
        ("amqp://me:hunter2@127.0.0.1:{}?queue=s", "pika"),
        ("kafka://me:hunter2@127.0.0.1:{}/s", "confluent_kafka"),
    ],
)
def test_a_missing_extra_is_named(address, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(OptionError, match="extra: pip install"):
        Runner(address.format(free_port()))


def test_an_option_that_the_client_does_not_know_is_refused(broker, name):
    address = broker.address(name)
    with pytest.raises(OptionError, match="colour"):
        catch_up(address + "?&"["?" in address] + "colour=blue")


@pytest.mark.parametrize(
    ("source", "sink", "is_same"),
    [
        ("redis://127.0.0.1:6379/0?stream=s", "redis://127.0.0.1:6379/0?stream=s", True),
        ("redis://localhost?stream=r&stream=s", "changes:redis://127.0.0.1:6379/0?stream=s", True),
        ("redis://127.0.0.1/0?stream=s", "redis://127.0.0.1/1?stream=s", False),
        ("redis://127.0.0.1?stream=s", "redis://127.0.0.1:6380?stream=s", False),
        ("redis://127.0.0.1?stream=s", "redis://127.0.0.1?stream=s2", False),
        ("kafka://127.0.0.1:1,127.0.0.1:2/s", "kafka://127.0.0.1:2/s", True),
        ("kafka://127.0.0.1:1/s", "kafka://127.0.0.1:2/s", False),
        ("kafka://127.0.0.1:1/s", "kafka://127.0.0.1:1/t", False),
    ],
)
def test_a_stream_is_not_both_source_and_sink(source, sink, is_same, redis, kafka):
    """Making a runner connects to nothing."""
    refused = pytest.raises(OptionError, match="both the source and a sink")
    with refused if is_same else nullcontext():
        Runner(source, sink).close()


def test_a_redis_stream_keeps_its_place_whichever_others_are_read(redis, name):
    names = [f"{name}{n}" for n in range(120)]
    for n, each in enumerate(names):
        redis.publish(each, sales(2, 2 * n))
    assert applied(redis.address(names[0])) == 2
    for _ in range(2):
        assert applied(redis.address("&stream=".join(names))) == 240
    redis.publish(names[1], sales(10, 240))
    redis.publish(names[2], sales(5, 250))
    redis.client.xtrim(names[1], 9, approximate=False)
    with pytest.raises(Gap, match=f"{names[1]}' lost 1 "):
        catch_up(redis.address("&stream=".join(names[:3])))
    assert applied(redis.address("&stream=".join(names[::-1])), skip_gaps=True) == 254
