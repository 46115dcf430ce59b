"""The HTTP API and the live dashboard. Importing this loads no web framework; `serve` does."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread

from ruletide.service.http.address import listen, parse_listen_address, url_of
from ruletide.service.status import RunnerStatusView


@contextmanager
def serve(runner: RunnerStatusView, address: str, token: str | None = None) -> Iterator[str]:
    """Serve a runner on a thread until the block ends, and yield the URL. Port 0 is any free one.

    Raises `OptionError` for a bad address or token, and `CannotListen` if it can't be bound.
    """
    with listen(*parse_listen_address(address, token)) as listener:
        import uvicorn

        from ruletide.service.http.app import create_app
        from ruletide.service.http.snapshot_cache import SnapshotCache

        cache = SnapshotCache(runner)
        config = uvicorn.Config(
            create_app(cache, token),
            log_config=None,  # logging belongs to the host program
            log_level="critical",
            access_log=False,
            lifespan="off",
            ws="none",
            server_header=False,
            timeout_graceful_shutdown=1,
        )
        server = uvicorn.Server(config)
        url = url_of(listener)
        thread = Thread(target=server.run, args=([listener],), name="ruletide-http", daemon=True)
        thread.start()
        runner.miner.subscribe(cache.on_boundary)
        try:
            yield url  # the socket already queues connections
        finally:
            runner.miner.unsubscribe(cache.on_boundary)
            server.should_exit = True
            thread.join()
