"""Running the application on a thread of its own."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread

from ruletide.service.http.address import listen, permitted, url_of
from ruletide.service.status import RunnerStatusView


@contextmanager
def serve(feed: RunnerStatusView, address: str, token: str | None = None) -> Iterator[str]:
    """Serve a feed until the block ends, and give the URL. Port 0 is any free one."""
    with listen(*permitted(address, token)) as listener:
        import uvicorn

        from ruletide.service.http.app import create_app
        from ruletide.service.http.snapshot_cache import SnapshotCache

        desk = SnapshotCache(feed)
        config = uvicorn.Config(
            create_app(desk, token),
            log_config=None,  # logging belongs to the program that we run in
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
        feed.miner.subscribe(desk.remember)
        try:
            yield url  # the socket already queues connections
        finally:
            feed.miner.unsubscribe(desk.remember)
            server.should_exit = True
            thread.join()
