"""The service over a cluster: shards read and keep the events, and a coordinator the stream time.

One process applies a source's parts merged by time. So it reaches the message that fires a
boundary only when every other part is drained, or also has such a message next. The shards get
to that same point in parallel:

1. Each shard reads up to its first message that may move stream time to `due`.
2. Once all have stopped for two rounds in a row, the earliest of those messages is tried. Usually
   it would fire the boundary, and is left unread. If not, it is applied, and the shards read on.
3. The shards take checkpoints. The coordinator mines their windows as one, and takes its own.
4. Only then are the shards told that the boundary has passed.

So no shard's state is ever past a boundary that the coordinator's is not. Whichever is lost, the
work is repeated with the same result.
"""
