"""RabbitMQ as a source."""

import sys
import time

import pytest
from service_kit import (
    applied,
    catch_up,
    running,
    sales,
    wait_for,
)

from ruletide import Miner, Runner, Tumbling
from ruletide.builtin.sources.amqp import AmqpSource

pytestmark = pytest.mark.usefixtures("here")


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_rabbit_redelivery_is_skipped_after_its_window_closed(rabbit, name, kind, monkeypatch):
    rabbit.publish(name, sales(3000), kind)
    for _ in range(3):
        with monkeypatch.context() as patch:
            patch.setattr(AmqpSource, "acknowledge", lambda _: sys.exit())
            with pytest.raises(SystemExit):
                catch_up(rabbit.address(name), window=Tumbling(10))
        assert Miner.load("ruletide-state").stats.boundaries
        wait_for(lambda: rabbit.n_waiting(name) == 3000)
    assert applied(rabbit.address(name), window=Tumbling(10)) == 3000
    assert rabbit.n_waiting(name) == 0


def test_rabbit_keeps_equal_messages_apart_across_a_stop(rabbit, name):
    rabbit.publish(name, [b'["tea"]'] * 1000)
    runner = Runner(rabbit.address(name), window=Tumbling(10))
    runner.subscribe(lambda _: runner.stop())
    runner.run()
    assert 0 < runner.miner.stats.applied < 1000
    assert applied(rabbit.address(name), window=Tumbling(10)) == 1000


def test_rabbit_gets_its_messages_back_during_a_long_pause(rabbit, name, webhook, monkeypatch):
    monkeypatch.setattr("ruletide.service.base._LONG_PAUSE", 0)
    rabbit.publish(name, sales(300))
    webhook.status = 503
    runner = Runner(rabbit.address(name), webhook.url, window=Tumbling(1), max_unsent=1)
    with running(runner):
        wait_for(lambda: runner.status().paused)
        wait_for(lambda: 0 < rabbit.n_waiting(name) == 300 - runner.status().events.applied)
        webhook.status = 200
        wait_for(lambda: len(webhook.posts) == 300)
    assert (runner.miner.stats.applied, rabbit.n_waiting(name)) == (300, 0)


def test_rabbit_heartbeats_go_on_during_slow_mining(rabbit, name, caplog):
    rabbit.publish(name, sales(10))
    runner = Runner(rabbit.address(name) + "&heartbeat=1", window=Tumbling(10), until_idle=True)
    runner.subscribe(lambda _: time.sleep(4))
    runner.run()
    assert "failing" not in caplog.text
    assert rabbit.n_waiting(name) == 0
