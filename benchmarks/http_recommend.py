"""`/recommend` of a `ruletide run` that is taking in sales, and what each costs the other.

The process reads from a pipe. It is fed at a steady rate, and then as fast as it can read, while
one client asks again as soon as it has an answer.
"""

import statistics
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from itertools import cycle
from threading import Event
from time import perf_counter, sleep
from typing import IO, Any
from urllib.parse import urlencode

import msgspec

from benchmarks.inputs import Case, available
from benchmarks.timing import ms, row, table, timed, times
from tests.service_kit import free_port, wait_for

CASES = [Case("online_retail.dat.gz", 0.02, size=20_000), Case("wide", 0.02, size=100_000)]
SECONDS, STEADY_RATE, BLOCK, N_CARTS = 5, 1000, 100, 100


class Service:
    def __init__(self, stdin: IO[bytes], port: int, baskets: list[list[str]]) -> None:
        lines = [
            msgspec.json.encode({"items": basket, "customer": at % 5000}) + b"\n"
            for at, basket in enumerate(baskets)
        ]
        self.blocks = cycle(b"".join(lines[at : at + BLOCK]) for at in range(0, len(lines), BLOCK))
        self.stdin, self.port = stdin, port

    def ask(self, path: str, body: bytes | None = None) -> Any:
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            headers = {"Content-Type": "application/json"}
            connection.request("POST" if body else "GET", path, body, headers)
            response = connection.getresponse()
            assert response.status == 200
            return msgspec.json.decode(response.read())

    def applied(self) -> int:
        return self.ask("/stats")["events"]["applied"]

    def feed(self, pause: float, stop: Event) -> None:
        while not stop.wait(pause):
            self.stdin.write(next(self.blocks))

    @contextmanager
    def feeding(self, pause: float) -> Iterator[None]:
        with ThreadPoolExecutor(1) as pool:
            fed = pool.submit(self.feed, pause, stop := Event())
            try:
                yield
            finally:
                stop.set()
                fed.result()

    def measure(self, requests: list[tuple[str, bytes | None]]) -> tuple[float, list[float]]:
        """Return the sales taken in each second, and the time of each answer."""
        before, started, took, asked = self.applied(), perf_counter(), [], cycle(requests)
        while perf_counter() < started + SECONDS:
            took.append(timed(lambda: self.ask(*next(asked)) if requests else sleep(0.1))[0])
        return (self.applied() - before) / (perf_counter() - started), took


def run(case: Case) -> None:
    baskets, port = case.baskets(), free_port()
    carts = [basket[:10] for basket in baskets[:1000]]
    bodies = [{"items": cart, "customer": at} for at, cart in enumerate(carts)]
    urls = [f"/recommend?{urlencode({'item': cart}, doseq=True)}" for cart in carts]
    loads: dict[str, list[Any]] = {
        "no more": [],
        "GET /livez": [("/livez", None)],
        "GET by the rules": [(f"{url}&using=rules", None) for url in urls],
        "GET": [(url, None) for url in urls],
        f"POST of {N_CARTS}": [("/recommend", msgspec.json.encode({"carts": bodies[:N_CARTS]}))],
    }
    flags = f"--window {case.size} --every {case.size // 5} --min-support {case.support} --no-state"
    command = [sys.executable, "-m", "ruletide", "run", "-", *flags.split(), "--http", str(port)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        assert process.stdin
        assert process.stderr
        wait_for(lambda: b"Serving" in process.stderr.readline())
        ThreadPoolExecutor(1).submit(process.stderr.read)
        service = Service(process.stdin, port, baskets)
        with service.feeding(0):
            wait_for(lambda: service.applied() > 2 * len(baskets), nap=0.2)
            alone, _ = service.measure([])
        row(case, "full speed", "none", round(alone), times(1), "", "")
        with service.feeding(steady := BLOCK / STEADY_RATE):
            first, _ = timed(lambda: service.ask(*loads["GET"][0]))
        row(case, "steady", "the first", "", "", ms(first), "")
        for intake, pause in ("steady", steady), ("full speed", 0):
            for name, requests in loads.items():
                with service.feeding(pause):
                    rate, took = service.measure(requests)
                share = times(rate / (STEADY_RATE if pause else alone))
                slowest = statistics.quantiles(took, n=100, method="inclusive")[-1]
                waits = map(ms, (statistics.median(took), slowest) if requests else (None, None))
                row(case, intake, name, round(rate), share, *waits)
        process.terminate()


if __name__ == "__main__":
    header = ["window", "intake", "requests", "sales a second", "/ alone", "median, ms", "99%, ms"]
    table("Recommending over HTTP", header)
    for case in available(CASES):
        run(case)
