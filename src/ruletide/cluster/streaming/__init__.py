"""The service over a cluster: shards read and keep the events, and a coordinator has the clock.

One process applies a source's parts merged by time, so it meets a boundary's trigger only when
every part is drained, or has a trigger next. The shards get to that same place in parallel:

1. Each reads up to its first message that may move the clock to `due`.
2. Once all have settled, twice running, the earliest of those messages is tried. Most often it
   would move the clock, and is left where it is. If not, it is applied, and they read on.
3. The shards take checkpoints. The coordinator mines their windows as one, and takes its own.
4. Only then are they told that the boundary has passed.

So no shard's state is ever past a boundary that the coordinator's is not, and whichever of them is
lost, the work is done again to the same end.
"""
