"""Brokers on loopback in temporary folders, and the messages that the service's tests send them."""

import importlib
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from ruletide import Runner

RABBIT_BIN = Path("/usr/lib/rabbitmq/bin")
MARCH = 1_772_323_200  # 2026-03-01T00:00Z

MOCK_KAFKA = """
import sys
from confluent_kafka import Producer
producer = Producer({"test.mock.num.brokers": 1, "log_level": 3})
[broker] = producer.list_topics(timeout=20).brokers.values()
print(f"{broker.host}:{broker.port}", flush=True)
sys.stdin.read()
"""


def need(found, what):
    if not found:
        refuse = pytest.fail if os.environ.get("RULETIDE_REQUIRE_ALL") == "1" else pytest.skip
        refuse(f"needs {what}")


def client_library(module, extra):
    need(importlib.util.find_spec(module), f"the {extra} extra")
    return importlib.import_module(module)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=90, nap=0.01):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(nap)
    return result


def new_name():
    return f"t{uuid.uuid4().hex[:12]}"


def sale(id, *items, **more):
    return json.dumps({"id": id, "items": items or ["tea", "cake"], **more}).encode()


def sales(n, start=0):
    return [sale(id) for id in range(start, start + n)]


def untidy_day(n, seed=0):
    """A sale a second, a little out of order, with repeats, voids, and late and bad messages."""
    rng, messages = random.Random(seed), []
    for id in range(n):
        items, when = rng.sample("abcdefgh", rng.randint(1, 4)), MARCH + id + rng.uniform(-2, 2)
        messages.append(sale(id, *items, time=when))
        match rng.randrange(200):
            case 0:
                messages.append(messages[-1])
            case 1:
                messages.append(json.dumps({"id": id, "op": "void", "time": when}).encode())
            case 2:
                messages.append(sale(f"late {id}", time=when - 5000))
            case 3:
                messages.append(b"not JSON %d" % id)
    return messages


def lines_of(path):
    return path.read_bytes().splitlines() if path.exists() else []


def catch_up(address, **options):
    runner = Runner(address, until_idle=True, **options)
    runner.run()
    return runner


def stored_json(runner, sequence, group=None):
    """A boundary's snapshot as JSON, or None if it has left the history."""
    stored = runner.stored_snapshot(sequence, group)
    return None if stored is None else b"".join(stored.pieces())


def applied(address, **options):
    stats = catch_up(address, **options).miner.stats
    assert stats.duplicates == stats.rejected == 0
    return stats.applied


@contextmanager
def running(runner):
    """The runner on a thread, until the block ends. Its failure is raised then."""
    failures = []

    def run():
        try:
            runner.run()
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield runner
    finally:
        runner.stop()
        thread.join(60)
        assert not thread.is_alive()
        if failures:
            raise failures[0]


class Server:
    def stop(self):
        self.process.terminate()
        self.process.wait()

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        self.stop()

    def _answers(self):
        assert self.process.poll() is None, "the server died"
        with suppress(Exception):
            self.ping()
            return True
        return False


class Redis(Server):
    def __init__(self, folder, password=None, arguments=()):
        redis = client_library("redis", "redis")
        need(shutil.which("redis-server"), "redis-server: run .ci/servers")
        self.folder, self.port, self.password = folder, free_port(), password
        self.client = redis.Redis("127.0.0.1", self.port, password=password, retry=None)
        self.ping, self.arguments = self.client.ping, arguments
        self.start()

    def start(self):
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        command += [
            "--dir",
            self.folder,
            "--appendonly",
            "yes",
            "--requirepass",
            self.password or "",
        ]
        self.process = subprocess.Popen([*command, *self.arguments], stdout=subprocess.DEVNULL)
        wait_for(self._answers)

    def close(self):
        self.client.close()
        self.stop()

    def address(self, name):
        return f"redis://127.0.0.1:{self.port}/0?stream={name}"

    def publish(self, name, messages):
        pipeline = self.client.pipeline(transaction=False)
        for message in messages:
            pipeline.xadd(name, {"data": message})
        pipeline.execute()

    def received(self, name):
        return [fields[b"data"] for _, fields in self.client.xrange(name)]


class Rabbit(Server):
    def __init__(self, folder):
        self.pika = client_library("pika", "amqp")
        need(RABBIT_BIN.exists(), "rabbitmq-server: run .ci/servers")
        self.port = free_port()
        (folder / "rabbitmq.conf").write_text(f"listeners.tcp.1 = 127.0.0.1:{self.port}\n")
        (folder / "plugins").write_text("[].")
        self.environment = os.environ | {
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(free_port()),
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_NODENAME": f"t{self.port}@localhost",
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "db"),
            "RABBITMQ_LOG_BASE": str(folder / "log"),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1}"
            " +S 1 +sbwt none +sbwtdcpu none +sbwtdio none",  # one thread, which does not spin
        }
        # Our own, or Erlang would leave a daemon behind.
        self.epmd = subprocess.Popen(["epmd"], env=self.environment)
        self.start()

    def start(self):
        command = [RABBIT_BIN / "rabbitmq-server"]
        self.process = subprocess.Popen(command, env=self.environment, stdout=subprocess.DEVNULL)
        wait_for(self._answers, nap=0.2)

    def close(self):
        self.stop()
        self.epmd.terminate()
        self.epmd.wait()

    def ping(self):
        with self.channel():
            pass

    @contextmanager
    def channel(self):
        with self.pika.Connection(self.pika.ConnectionParameters("127.0.0.1", self.port)) as opened:
            yield opened.channel()

    def address(self, name):
        return f"amqp://guest:guest@127.0.0.1:{self.port}/%2F?queue={name}"

    def publish(self, name, messages, kind="classic"):
        persistent = self.pika.BasicProperties(delivery_mode=2)
        with self.channel() as channel:
            declared = channel.queue_declare(name, durable=True, arguments={"x-queue-type": kind})
            for message in messages:
                channel.basic_publish("", name, message, persistent)
            total = declared.method.message_count + len(messages)
            wait_for(lambda: declared.method.consumer_count or self._count(channel, name) >= total)

    def n_waiting(self, name):
        with self.channel() as channel:
            wait_for(lambda: not channel.queue_declare(name, passive=True).method.consumer_count)
            return self._count(channel, name)

    def _count(self, channel, name):
        return channel.queue_declare(name, passive=True).method.message_count


class Kafka:
    """librdkafka's mock cluster, or the broker at RULETIDE_KAFKA, which must create topics."""

    def __init__(self):
        self.kafka = client_library("confluent_kafka", "kafka")
        self.host, self.process = os.environ.get("RULETIDE_KAFKA"), None
        if not self.host:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self.process = subprocess.Popen([sys.executable, "-c", MOCK_KAFKA], text=True, **pipes)
            self.host = self.process.stdout.readline().strip()
        self.producer = self.kafka.Producer({"bootstrap.servers": self.host})

    def close(self):
        self.producer = None
        if self.process:
            self.process.communicate()

    def address(self, name):
        return f"kafka://{self.host}/{name}"

    def partitions(self, name):
        return sorted(wait_for(lambda: self.producer.list_topics(name, 20).topics[name].partitions))

    def publish(self, name, messages):
        """Dealt out in turn, but sent one partition after another, which is worst for merging."""
        partitions = self.partitions(name)
        for partition in partitions:
            for message in messages[partition :: len(partitions)]:
                self.producer.produce(name, message, partition=partition)
            assert not self.producer.flush(60)

    def received(self, name):
        settings = {"bootstrap.servers": self.host, "group.id": "test", "fetch.wait.max.ms": 10}
        consumer = self.kafka.Consumer(settings | {"enable.partition.eof": True})
        starts = [self.kafka.TopicPartition(name, each, 0) for each in self.partitions(name)]
        consumer.assign(starts)
        values, n_ended = [], 0
        while n_ended < len(starts):
            message = consumer.poll(20)
            n_ended += bool(message.error())
            values += [] if message.error() else [message.value()]
        consumer.close()
        return values


class Webhook(ThreadingHTTPServer):
    """Answers with `status`, and keeps the posts that it accepted."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Receiver)
        self.status, self.posts, self.n_gets = 200, [], 0
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def received(self):
        return [body for _, _, body in self.posts]


class _Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        length, status = int(self.headers["Content-Length"]), self.server.status
        body = self.rfile.read(length)
        if status == 200 and len(body) == length:
            self.server.posts.append((self.path, self.headers, body))
        with suppress(OSError):  # the sender may have been killed
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    def do_GET(self):
        self.server.n_gets += 1
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass
