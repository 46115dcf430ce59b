"""Stand-ins for a cluster's actors, in this process. Calls still cross as bytes."""

import re
from collections import Counter
from contextlib import nullcontext
from unittest.mock import patch

import pytest

from ruletide import ClusterTable, InputError, read
from ruletide.cluster.actors import ActorHost, ActorPool, WorkerLost
from ruletide.cluster.mining.shard import Shard
from ruletide.cluster.mining.sharded_view import ShardSession
from ruletide.hooks.registry import Registry
from ruletide.model.window_bounds import WindowBounds
from ruletide.query.batch import batch_view
from ruletide.query.execute import execute_on_demand
from ruletide.query.plan import QueryPlan


class LocalActorPool(ActorPool):
    """An in-process pool, whose actors are created and replaced as a `DaskActorPool`'s are."""

    def __init__(self, factory, arguments, size):
        super().__init__(size)
        self._factory, self._arguments, self.hosts = factory, arguments, {}
        self.before_call = lambda: None

    def respawn(self):
        missing = [number for number in range(self.size) if number not in self.hosts]
        self.hosts |= {number: ActorHost() for number in missing}
        self._make(self._factory, {number: self._arguments(number) for number in missing})
        return missing

    def actor(self, number):
        """The actor with this number, or None if it is lost or not yet made."""
        host = self.hosts.get(number)
        return None if host is None or host.actor is host else host.actor

    def kill(self, number):
        del self.hosts[number]

    def close(self):
        self.hosts = {}

    def _send(self, requests):
        if requests:
            self.before_call()
        replies = {
            n: self.hosts[n].handle_request(q) for n, q in requests.items() if n in self.hosts
        }
        if len(replies) < len(requests):
            raise WorkerLost("lost a worker")
        return replies


class ListShard(Shard):
    def __init__(self, baskets):
        super().__init__(Registry().algorithms)
        self._baskets = baskets

    def open(self):
        return self.open_view(batch_view(self._baskets))

    def n_open_views(self):
        return len(self.views)


def on_shards(shares, plugins=(), **query):
    """The snapshots of a query over shards that each hold one of `shares`."""
    pool = LocalActorPool(ListShard, lambda shard: (shares[shard],), len(shares))
    pool.respawn()
    with ShardSession(pool) as session:
        plan = QueryPlan.of(Registry(plugins), None, query)
        view = session.view(pool.call("open"))
        return execute_on_demand(plan, view, WindowBounds(), None)


def local_table(files, size, before_call=lambda pool: None, **options):
    """A `ClusterTable` whose actors are in this process. Their pool is added to it as `pool`."""
    pools = []

    def make_pool(client, factory, arguments):
        pools.append(pool := LocalActorPool(factory, arguments, size))
        pool.before_call = lambda: before_call(pool)
        return pool

    with (
        patch("ruletide.cluster.connection.connect", nullcontext),
        patch("ruletide.cluster.connection.DaskActorPool", make_pool),
    ):
        table = ClusterTable(files, None, **options)
    [table.pool] = pools
    return table


def baskets_of(table):
    """The baskets that the shards of a `local_table` hold between them."""
    held = Counter()
    for number in range(table.pool.size):
        view = table.pool.actor(number).view
        for path, weight in view.paths().weighted():
            held[frozenset(view.labels(path))] += weight
    return held


def assert_read_alike(files, size, **options):
    """Shards give the baskets and the report that one process does, or its error."""
    try:
        whole = read(files, **options)
    except InputError as error:
        with pytest.raises(InputError, match=f"^{re.escape(str(error))}$"):
            local_table(files, size, **options)
    else:
        with local_table(files, size, **options) as table:
            assert (table.report, table.labels) == (whole.report, whole.labels)
            assert baskets_of(table) == Counter(map(frozenset, whole))
