"""Stand-ins for a cluster's actors, in this process. Calls still cross as bytes."""

import re
from collections import Counter
from contextlib import nullcontext
from unittest.mock import patch

import pytest

from ruletide import ClusterTable, InputError, read
from ruletide.cluster.actors import ActorPool, ActorProxy
from ruletide.cluster.errors import WorkerLost
from ruletide.cluster.mining.shard import Shard
from ruletide.hooks.registry import Registry
from ruletide.query.batch import batch_view


class LocalTeam(ActorPool):
    """Made and mended as a `DaskTeam` is."""

    def __init__(self, factory, arguments, size):
        super().__init__(size)
        self._factory, self._arguments, self.hosts = factory, arguments, {}
        self.before_call = lambda: None

    def respawn(self):
        missing = [number for number in range(self.size) if number not in self.hosts]
        self.hosts |= {number: ActorProxy() for number in missing}
        self._make(self._factory, {number: self._arguments(number) for number in missing})
        return missing

    def kill(self, number):
        del self.hosts[number]

    def close(self):
        self.hosts = {}

    def _send(self, questions):
        if questions:
            self.before_call()
        replies = {n: self.hosts[n].answer(q) for n, q in questions.items() if n in self.hosts}
        if len(replies) < len(questions):
            raise WorkerLost("lost a worker")
        return replies


class ListShard(Shard):
    def __init__(self, baskets):
        super().__init__(Registry().algorithms)
        self._baskets = baskets

    def open(self):
        return self.offer(batch_view(self._baskets))


def local_table(files, size, before_call=lambda team: None, **options):
    """A `ClusterTable` whose actors are in this process."""

    def team_of(client, *how):
        team = LocalTeam(*how, size)
        team.before_call = lambda: before_call(team)
        return team

    with (
        patch("ruletide.cluster.connection.connect", nullcontext),
        patch("ruletide.cluster.connection.DaskActorPool", team_of),
    ):
        return ClusterTable(files, None, **options)


def baskets_of(table):
    """What the workers of a `local_table` hold between them."""
    held = Counter()
    for host in table._team.hosts.values():
        view = host._actor._latest.view
        for path, weight in view.paths().weighted():
            held[frozenset(view.labels(path))] += weight
    return held


def assert_read_alike(files, size, **options):
    """Shares give the baskets and the report that one process does, or its error."""
    try:
        whole = read(files, **options)
    except InputError as error:
        with pytest.raises(InputError, match=f"^{re.escape(str(error))}$"):
            local_table(files, size, **options)
    else:
        with local_table(files, size, **options) as table:
            assert (table.report, table.labels) == (whole.report, whole.labels)
            assert baskets_of(table) == Counter(map(frozenset, whole))
