"""Stand-ins for a cluster's actors, in this process. Calls still cross as bytes."""

from ruletide.cluster.errors import WorkerLost
from ruletide.cluster.shard import Shard
from ruletide.cluster.team import Host, Team
from ruletide.pipeline.batch import batch_view
from ruletide.registry import Registry


class LocalTeam(Team):
    """Made and mended as a `DaskTeam` is."""

    def __init__(self, factory, arguments, size):
        super().__init__(size)
        self._factory, self._arguments, self.hosts = factory, arguments, {}
        self.before_call = lambda: None

    def mend(self):
        missing = [number for number in range(self.size) if number not in self.hosts]
        self.hosts |= {number: Host() for number in missing}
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
