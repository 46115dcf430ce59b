"""RabbitMQ as a source."""

import json
import random
import select
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest
from service_kit import (
    MARCH,
    RABBIT_BIN,
    applied,
    catch_up,
    running,
    sale,
    sales,
    wait_for,
)

from ruletide import Fields, Gap, Miner, OptionError, Runner, Tumbling
from ruletide.builtin.sources.amqp import AmqpSource
from ruletide.builtin.sources.amqp_subscription import Subscription
from ruletide.hooks.address import Address
from ruletide.model.tuning import tuning

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("here")]


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_rabbit_redelivery_is_skipped_after_its_window_closed(rabbit, name, kind, monkeypatch):
    rabbit.publish(name, sales(3000), kind)
    for _ in range(3):
        with monkeypatch.context() as patch:
            patch.setattr(tuning, "checkpoint_interval_s", 1e9)  # none before a boundary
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
    monkeypatch.setattr(tuning, "paused_source_timeout_s", 0)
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


def publish(rabbit, name, messages, arguments, has_message_ids=False):
    with rabbit.channel() as channel:
        channel.queue_declare(name, durable=True, arguments=arguments)
        confirmed = [0]
        channel.confirm_delivery(lambda frame: confirmed.append(frame.method.delivery_tag))
        for n, message in enumerate(messages):
            id = str(n) if has_message_ids else None
            channel.basic_publish("", name, message, rabbit.pika.BasicProperties(message_id=id))
        wait_for(lambda: max(confirmed) == len(messages))


def crash(rabbit, name, monkeypatch, is_acknowledged, **options):
    """Die after a checkpoint, just before its acknowledgement or just after."""
    acknowledge = AmqpSource.acknowledge

    def die(source):
        if is_acknowledged:
            acknowledge(source)
        sys.exit()

    with monkeypatch.context() as patch:
        patch.setattr(AmqpSource, "acknowledge", die)
        with pytest.raises(SystemExit):
            catch_up(rabbit.address(name), window=Tumbling(50), **options)
    rabbit.n_waiting(name)


def finish(rabbit, name, **options):
    status = catch_up(rabbit.address(name), window=Tumbling(50), **options).status()
    assert rabbit.n_waiting(name) == status.events.duplicates == 0
    return status.events.applied, status.in_doubt


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_rabbit_counts_a_small_menu_exactly_across_crashes(rabbit, name, kind, monkeypatch):
    rng = random.Random(0)
    menu = [json.dumps([rng.choice("abcdefghi")]) for _ in range(3000)]
    publish(rabbit, name, menu, {"x-queue-type": kind})
    for is_acknowledged in True, False, False, True, True:
        crash(rabbit, name, monkeypatch, is_acknowledged)
    assert finish(rabbit, name) == (3000, 0)


@pytest.mark.parametrize("is_acknowledged", [True, False])
def test_rabbit_reports_lines_with_money_that_it_cant_tell(
    rabbit, name, is_acknowledged, monkeypatch
):
    publish(rabbit, name, [json.dumps({"no": 1, "sku": "tea", "paid": 2})] * 30, {})
    fields = Fields(basket="no", item="sku", amount="paid")
    crash(rabbit, name, monkeypatch, is_acknowledged, fields=fields)
    assert finish(rabbit, name, fields=fields) == ((30, 0) if is_acknowledged else (60, 30))


@pytest.mark.parametrize("n_forgotten", [5, 100])
def test_rabbit_reports_lines_whose_acknowledgement_it_forgot(rabbit, name, n_forgotten):
    lines = [json.dumps({"no": no, "sku": "tea", "qty": 2}) for no in range(120)]
    fields = Fields(basket="no", item="sku")
    publish(rabbit, name, lines[:110], {})
    assert finish(rabbit, name, fields=fields) == (110, 0)
    rabbit.publish(name, lines[110 - n_forgotten :])
    with rabbit.channel() as channel:  # after a crash of the broker, all are marked as redelivered
        while channel.basic_get(name)[0]:
            pass
    rabbit.n_waiting(name)
    assert (
        catch_up(rabbit.address(name), window=Tumbling(50), fields=fields).status().in_doubt
        == n_forgotten
    )


@pytest.mark.parametrize("is_acknowledged", [True, False])
def test_rabbit_counts_and_reports_what_it_cant_tell(rabbit, name, is_acknowledged, monkeypatch):
    rabbit.publish(name, [b'["tea"]'] * 300)
    take = Subscription.take

    def take_all(subscription, *arguments):
        wait_for(lambda: subscription.n_arrived == 300)
        return take(subscription, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Subscription, "take", take_all)
        crash(rabbit, name, monkeypatch, is_acknowledged)
    n_before = Miner.load("ruletide-state").stats.applied
    assert finish(rabbit, name) == (300 + (0 if is_acknowledged else n_before), n_before)


@pytest.mark.parametrize("id", ["mapped", "message_id"])
def test_rabbit_has_no_doubt_of_messages_with_ids(rabbit, name, id, monkeypatch):
    """They are so few that the checkpoint knows of none that follow."""
    options = {"fields": Fields(basket="receipt")} if id == "mapped" else {}
    messages = [json.dumps({"receipt": n if options else 0, "items": ["tea"]}) for n in range(20)]
    publish(rabbit, name, messages, {}, has_message_ids=not options)
    crash(rabbit, name, monkeypatch, False, **options)
    assert finish(rabbit, name, **options) == (20, 0)


def test_rabbit_position_of_format_1_goes_on(rabbit, name):
    def read_all(position):
        source, messages = AmqpSource(Address(rabbit.address(name))), []
        source.ids_of = lambda batch: [json.loads(each)["id"] for each in batch.messages]
        with closing(source):
            source.open(position)
            while not (batch := source.read(100, 0.05)).drained:
                messages, position = [*messages, *batch.messages], batch.position or position
        rabbit.n_waiting(name)
        return messages, position

    rabbit.publish(name, sales(10))
    assert read_all(read_all(None)[1]["applied"][:6])[0] == sales(4, 6)


STREAM = {"x-queue-type": "stream"}


def test_rabbit_stream_is_read_from_its_start_and_known_again(rabbit, name):
    publish(rabbit, name, sales(2400), STREAM)
    runner = Runner(rabbit.address(name), window=Tumbling(400))
    runner.subscribe(lambda _: runner.stop())
    runner.run()
    assert 400 <= runner.miner.stats.applied < 2400
    assert applied(rabbit.address(name), window=Tumbling(400)) == 2400
    with rabbit.channel() as channel:
        channel.queue_delete(name)
    publish(rabbit, name, sales(2500, 2400), STREAM)
    with pytest.raises(Gap, match="was made again"):
        catch_up(rabbit.address(name), window=Tumbling(400))
    assert applied(rabbit.address(name), window=Tumbling(400), skip_gaps=True) == 4900


def test_rabbit_stream_truncated_ahead_of_us_is_a_gap(rabbit, name):
    arguments = STREAM | {"x-max-length-bytes": 20_000, "x-stream-max-segment-size-bytes": 1000}
    publish(rabbit, name, sales(4), arguments)
    with running(Runner(rabbit.address(name))) as runner:
        wait_for(lambda: runner.status().window_baskets == 4)

    def is_truncated():
        publish(rabbit, name, sales(50, 4), arguments)
        with closing(AmqpSource(Address(rabbit.address(name)))) as source:
            source.open(None)
            return wait_for(lambda: source.read(1, 0.1).position)["recent"][0][0] > 4

    wait_for(is_truncated)
    with pytest.raises(Gap, match="up to offset 3, but now starts at"):
        catch_up(rabbit.address(name))


class Proxy(ThreadingTCPServer):
    """After `drop`, the client's end is closed, and the broker's stays open until `release`."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), Relay)
        self.port, self.clients, self.release = port, [], threading.Event()
        self.dropped = []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def drop(self):
        self.dropped = list(self.clients)
        for client in self.dropped:
            client.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.release.set()
        self.shutdown()
        self.server_close()


class Relay(BaseRequestHandler):
    def handle(self):
        self.server.clients.append(client := self.request)
        with socket.create_connection(("127.0.0.1", self.server.port)) as broker:
            with suppress(OSError):
                while data := (end := select.select([client, broker], [], [])[0][0]).recv(65536):
                    (broker if end is client else client).sendall(data)
            if client in self.server.dropped:
                self.server.release.wait()


def test_rabbit_quorum_queue_keeps_its_order_after_a_silent_drop(rabbit, name):
    messages = [sale(n, time=MARCH + n) for n in range(5000)]
    publish(rabbit, name, messages, {"x-queue-type": "quorum"})
    with closing(Proxy(rabbit.port)) as proxy:
        address = rabbit.address(name).replace(f":{rabbit.port}/", f":{proxy.server_address[1]}/")
        runner = Runner(address, window=Tumbling("5m", grace=0))
        runner.subscribe(lambda snapshot: snapshot.sequence == 1 and proxy.drop())
        with running(runner):
            wait_for(lambda: "another consumer" in str(runner.status().problems))
            proxy.release.set()
            wait_for(lambda: (now := runner.status().events).applied + now.rejected >= 5000)
    stats = runner.miner.stats
    assert (stats.applied, stats.rejected, stats.duplicates) == (5000, 0, 0)


def test_rabbit_consumer_that_joins_a_quorum_queue_shows(rabbit, name):
    publish(rabbit, name, sales(4), {"x-queue-type": "quorum"})
    with running(Runner(rabbit.address(name))) as runner, rabbit.channel() as channel:
        wait_for(lambda: runner.status().window_baskets == 4)
        channel.basic_consume(name, lambda *_: None)
        wait_for(lambda: "what that takes is not counted" in str(runner.status().problems))


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_rabbit_queue_with_a_single_active_consumer_is_read(rabbit, name, kind):
    publish(rabbit, name, sales(10), {"x-queue-type": kind, "x-single-active-consumer": True})
    assert applied(rabbit.address(name)) == 10


def test_rabbit_queue_that_overflowed_is_a_gap(rabbit, name, caplog):
    arguments = {"x-max-length": 100, "x-message-ttl": 3_600_000, "x-dead-letter-exchange": ""}
    publish(rabbit, name, sales(10), arguments)
    assert applied(rabbit.address(name)) == 10
    assert "has x-message-ttl" in caplog.text
    publish(rabbit, name, sales(300, 10), arguments)
    with pytest.raises(Gap, match="full at its x-max-length of 100"):
        catch_up(rabbit.address(name))
    assert applied(rabbit.address(name), skip_gaps=True) == 110


def test_rabbit_queue_that_overflows_while_it_is_read_shows(rabbit, name, monkeypatch):
    monkeypatch.setattr(tuning, "amqp_prefetch", 50)
    arguments = {"x-max-length": 100}
    publish(rabbit, name, sales(10), arguments)
    runner = Runner(rabbit.address(name), window=Tumbling(10))
    runner.subscribe(lambda s: s.sequence == 1 and publish(rabbit, name, sales(500, 10), arguments))
    with running(runner):
        wait_for(lambda: "dropped messages unread" in str(runner.status().problems))


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [(":guest@", ":hunter2@", "Login was refused"), ("/%2F", "/shop", "vhost shop not found")],
)
def test_rabbit_refusal_stops_the_run(rabbit, name, right, wrong, cause):
    with pytest.raises(OptionError, match=cause):
        catch_up(rabbit.address(name).replace(right, wrong))


def test_rabbit_queue_of_the_same_name_elsewhere_is_a_gap(rabbit, name):
    rabbit.publish(name, sales(4))
    assert applied(rabbit.address(name)) == 4
    node = [RABBIT_BIN / "rabbitmqctl", "-n", rabbit.environment["RABBITMQ_NODENAME"]]
    subprocess.run([*node, "set_cluster_name", name], env=rabbit.environment, check=True)
    rabbit.publish(name, sales(3, 4))
    with pytest.raises(Gap, match=f"this is another, on the vhost '/' of the cluster '{name}'"):
        catch_up(rabbit.address(name))
    assert applied(rabbit.address(name), skip_gaps=True) == 7


def test_rabbit_needs_only_the_permission_to_read(rabbit, name):
    def permit(configure, read):
        command = ["-n", rabbit.environment["RABBITMQ_NODENAME"], "set_permissions", "guest"]
        command = [RABBIT_BIN / "rabbitmqctl", *command, configure, ".*", read]
        subprocess.run(command, env=rabbit.environment, check=True, capture_output=True)

    rabbit.publish(name, sales(4))
    rabbit.publish(f"{name}x", sales(4))
    permit("^$", f"^{name}$")
    try:
        assert applied(rabbit.address(name)) == 4
        with pytest.raises(OptionError, match=r"access to queue .* refused"):
            catch_up(rabbit.address(f"{name}x"), state=False)
    finally:
        permit(".*", ".*")
