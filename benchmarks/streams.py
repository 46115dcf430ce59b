"""Each source beside a bare client, and each sink beside mining, on the tests' brokers."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, redirect_stdout
from functools import partial
from itertools import islice
from pathlib import Path
from queue import Queue, SimpleQueue
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import msgspec

from benchmarks.interfaces import beside_the_first
from benchmarks.timing import ms, race, row, table, timed, times
from ruletide import Miner, Runner, Sliding, Tumbling
from ruletide.simulate import SPARSE, Cafe
from tests.service_kit import Kafka, Rabbit, Redis, Webhook, new_name

TURNS = 3
#: What a source is to be read from, and a bare client's way to read it.
Filled = tuple[Any, Iterable[bytes]]


def look_up(messages: Iterable[bytes]) -> None:
    """The yardstick: decode, and look each item up in a dict."""
    numbers, decode = {}, msgspec.json.Decoder().decode
    for message in messages:
        for item in decode(message)["items"]:
            numbers.setdefault(item, len(numbers))


def from_iterable(messages: list[bytes]) -> Filled:
    return messages, messages


def from_queue(messages: list[bytes]) -> Filled:
    queue = Queue()
    for message in *messages, None:
        queue.put(message)
    return queue, iter(queue.get, None)


def from_file(stack: ExitStack, folder: Path, messages: list[bytes]) -> Filled:
    file = folder / "sales.jsonl"
    file.write_bytes(b"\n".join(messages))
    return file, stack.enter_context(file.open("rb"))


def from_stdin(stack: ExitStack, folder: Path, messages: list[bytes]) -> Filled:
    command = ["cat", from_file(stack, folder, messages)[0]]
    sys.stdin = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE)).stdout
    return "-", sys.stdin


def from_broker(broker: Any, read: Callable[..., Iterator[bytes]], messages: list[bytes]) -> Filled:
    broker.publish(name := new_name(), messages)
    return broker.address(name), islice(read(broker, name), len(messages))


def read_redis(redis: Redis, name: str) -> Iterator[bytes]:
    last = "0"
    while reply := redis.client.xread({name: last}, 500):
        last = reply[0][1][-1][0]
        yield from (fields[b"data"] for _, fields in reply[0][1])


def read_kafka(kafka: Kafka, name: str) -> Iterator[bytes]:
    settings = {"bootstrap.servers": kafka.host, "group.id": "bare", "fetch.wait.max.ms": 100}
    with closing(kafka.kafka.Consumer(settings | {"fetch.queue.backoff.ms": 10})) as consumer:
        consumer.assign([kafka.kafka.TopicPartition(name, n, 0) for n in kafka.partitions(name)])
        while True:
            yield from (each.value() for each in [consumer.poll(), *consumer.consume(10_000, 0)])


def read_rabbit(rabbit: Rabbit, name: str) -> Iterator[bytes]:
    with rabbit.channel() as channel:
        arrivals = SimpleQueue()
        channel.basic_qos(prefetch_count=2000)
        channel.basic_consume(name, lambda _, *each: arrivals.put(each))
        for method, _, body in iter(arrivals.get, None):
            if method.delivery_tag % 500 == 0:
                channel.basic_ack(method.delivery_tag, multiple=True)
            yield body


def source_cells(fill: Callable[[list[bytes]], Filled], n: int, folder: Path) -> list[object]:
    events = Cafe(baskets_per_day=n // 2, extra_items=5000, extra_picks=3).events()
    messages, bare, ours = list(map(msgspec.json.encode, islice(events, n))), [], []
    for _ in range(TURNS):
        bare.append(timed(partial(look_up, fill(messages)[1]))[0])
        window, state = Sliding("7d", every="1d"), mkdtemp(dir=folder)
        runner = Runner(fill(messages)[0], state=state, window=window, until_idle=True)
        ours.append(timed(runner.run)[0])
        assert runner.miner.stats.applied == n
    return [n, ms(min(ours)), times(min(ours) / min(bare))]


def sink_times(
    sinks: dict[str, Callable[[], Any]], cafe: Cafe, size: int, support: float, n_boundaries: int
) -> tuple[str, dict[str, float]]:
    baskets, sizes = list(cafe.baskets(size * n_boundaries)), []
    options = {"window": Tumbling(size), "min_support": support}

    def mine() -> None:
        miner = Miner(**options)
        miner.subscribe(lambda snapshot: sizes.append(len(snapshot.rules)))
        miner.add_many(baskets)

    def run(new_sink: Callable[[], Any]) -> None:
        with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
            Runner(baskets, new_sink(), **options).run()

    works = {"mining alone": mine} | {name: partial(run, sink) for name, sink in sinks.items()}
    took = race(works, TURNS)
    return f"{n_boundaries} boundaries of {sizes[-1]:,} rules", took


def main(stack: ExitStack, folder: Path) -> None:
    redis = stack.enter_context(closing(Redis(folder, arguments=["--appendonly", "no"])))
    rabbit = stack.enter_context(closing(Rabbit(folder)))
    kafka, webhook = (stack.enter_context(closing(each())) for each in (Kafka, Webhook))
    os.environ["no_proxy"] = "*"
    sources = {
        "an iterable": (from_iterable, 50_000),
        "a `queue.Queue`": (from_queue, 50_000),
        "a JSON Lines file": (partial(from_file, stack, folder), 50_000),
        "stdin": (partial(from_stdin, stack, folder), 50_000),
        "Redis": (partial(from_broker, redis, read_redis), 50_000),
        "Kafka's mock": (partial(from_broker, kafka, read_kafka), 50_000),
        "RabbitMQ": (partial(from_broker, rabbit, read_rabbit), 5000),
    }
    table("Sources, with state on", ["source", *["messages", "ms", "/ a bare client"] * 2])
    for name, (fill, most) in sources.items():
        row(name, *source_cells(fill, 1000, folder), *source_cells(fill, most, folder))

    sinks = {
        "no sink": lambda: (),
        "stdout": lambda: "-",
        "a file": lambda: folder / f"{new_name()}.jsonl",
        "a folder": lambda: f"{folder}/{new_name()}/",
        "a webhook": lambda: webhook.url,
        "Redis": lambda: redis.address(new_name()) + "&maxlen=1",
        "Kafka's mock": lambda: kafka.address("rules"),
    }
    cases = (Cafe(), 500, 0.01, 100), (SPARSE, 20_000, 0.0007, 2)
    beside_the_first("Sinks, from an iterable", dict(sink_times(sinks, *case) for case in cases))


if __name__ == "__main__":
    with TemporaryDirectory() as name, ExitStack() as stack:
        main(stack, Path(name))
