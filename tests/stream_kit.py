"""A source in memory, and a cluster's service whose shards are in this process."""

from contextlib import nullcontext

from cluster_kit import LocalActorPool

import ruletide
from ruletide.cluster.streaming.shard import StreamShard

#: By name: for each part, its messages with their stamps.
TOPICS = {}


class Memory(ruletide.PartedSource):
    """`memory://NAME`. It fetches a few messages at a time, so that parts are often awaited."""

    name = "memory"
    is_broker = True

    def list_parts(self):
        return [*range(len(TOPICS[self.address.host]))]

    def open(self, position):
        names = self.choose(self.list_parts())
        self.parts = {name: ruletide.Part((position or {}).get(name, 0)) for name in names}

    def fetch(self, limit, timeout):
        for name, part in self.parts.items():
            log = TOPICS[self.address.host][name]
            if not part.n_held:
                marks = range(part.fetched, min(part.fetched + 3 + len(log) // 50, len(log)))
                self.hold(
                    part, [log[at][1] for at in marks], [log[at][0] for at in marks], [*marks]
                )
                part.fetched += len(marks)
            part.n_unfetched = len(log) - part.fetched


class Plugin:
    @ruletide.hookimpl
    def ruletide_sources(self):
        return [Memory]


class Crash(BaseException):
    """Raised to end the coordinator as if it had been killed."""


class HookedPool(LocalActorPool):
    def __init__(self, arguments, size, hook):
        super().__init__(StreamShard, arguments, size)
        self._hook = hook

    def _send(self, requests):
        if not requests:
            return {}
        self._hook(self)
        replies = super()._send(requests)
        self._hook(self)
        return replies


class LocalRunner(ruletide.ClusterRunner):
    """`hook` is called with the shards' `pool` before and after each call to them."""

    def __init__(self, *arguments, hook=lambda pool: None, workers=2, plugins=(), **options):
        super().__init__(*arguments, cluster=workers, plugins=[Plugin(), *plugins], **options)
        self.hook, self.n_workers = hook, workers

    def open_pool(self, arguments, size):
        self.pool = HookedPool(arguments, size or self.n_workers, self.hook)
        return nullcontext(self.pool)
