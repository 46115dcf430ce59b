"""`ruletide run` on Redis with state on: throughput, restarting, and the size of the state.

    python -m benchmarks.service [BASKETS]

It starts its own redis-server. Each figure is the best of three turns, taken in alternation.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path

import msgspec
import redis

from ruletide import Event, Fields, Runner, Sliding
from ruletide.simulate import Cafe
from tests.service_kit import Redis

DAYS, TURNS = 10, 3


def publish(server: Redis, stream: str, records: Iterator[object]) -> None:
    while some := list(islice(records, 10_000)):
        server.publish(stream, map(msgspec.json.encode, some))


def as_receipt(event: Event) -> dict[str, object]:
    lines = [{"sku": item, "quantity": 1} for item in event.items]
    return {"store": "s1", "receipt": event.id, "at": event.time, "lines": lines}


def bare_consumer(client: redis.Redis, stream: str) -> None:
    """Reads, decodes, and looks each item up in a dict."""
    last, numbers, decode = "0", {}, msgspec.json.Decoder().decode
    while reply := client.xread({stream: last}, 500):
        for last, fields in reply[0][1]:  # noqa: B007
            if stream == "receipts":
                for line in decode(fields[b"data"])["lines"]:
                    numbers.setdefault(line["sku"], len(numbers))
            else:
                for item in decode(fields[b"data"])["items"]:
                    numbers.setdefault(item, len(numbers))


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def main(n_baskets: int, folder: str, server: Redis) -> None:
    client = server.client
    cafe = Cafe(baskets_per_day=n_baskets // DAYS, extra_items=5000, extra_picks=3)

    def runner(stream: str, state: str, days: int = DAYS + 1, **options: object) -> Runner:
        return Runner(
            server.address(stream),
            f"{folder}/{state}.jsonl",
            state=f"{folder}/{state}",
            window=Sliding(f"{days}d", every="1d"),
            until_idle=True,
            **options,
        )

    publish(server, "warm", Cafe().events(3))
    for _ in range(2):  # loads the kernels, of restoring too
        runner("warm", "warm").run()

    publish(server, "events", cafe.events(DAYS))
    publish(server, "receipts", map(as_receipt, cafe.events(DAYS)))
    mapped = Fields(basket=("store", "receipt"), item="lines.sku", time=("at",))
    for stream, fields in ("events", None), ("receipts", mapped):
        bare, ours, restart = [], [], []
        for turn in range(TURNS):
            make = partial(runner, stream, f"{stream}{turn}", fields=fields)
            bare.append(timed(partial(bare_consumer, client, stream)))
            ours.append(timed(make().run))
            started = time.perf_counter()
            with make() as again:
                restart.append(time.perf_counter() - started)
                n = again.status().window_baskets
        print(f"{stream}: {n:,} baskets, with a daily boundary")
        print(f"  bare consumer {n / min(bare):9,.0f} a second")
        print(
            f"  ruletide      {n / min(ours):9,.0f} a second, {min(bare) / min(ours):.2f} of that"
        )
        print(
            f"  restart       {min(restart):9.2f} s, {min(restart) / min(ours):.2f} of the reading"
        )
        client.delete(stream)

    cafe, sizes = Cafe(baskets_per_day=n_baskets // 200, extra_items=5000, turnover=0.02), []
    for day in range(0, 100, 10):
        publish(server, "months", cafe.events(10, day))
        runner("months", "months", days=7, history=10).run()
        sizes.append(sum(file.stat().st_size for file in Path(folder, "months").iterdir()))
    print("state in MB, every 10 days, with a window of 7 days and a history of 10:")
    print(" ", *(f"{size / 1e6:.1f}" for size in sizes))
    print(f"  day 100 is {sizes[-1] / sizes[1]:.2f} of day 20")


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Redis(folder, arguments=["--appendonly", "no"])) as server,
    ):
        main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000, folder, server)
