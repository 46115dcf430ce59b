"""The errors of a cluster."""

from __future__ import annotations

from ruletide.model.errors import RuletideError


class ClusterError(RuletideError):
    """A Dask cluster can't be reached, or can't do the work.

    >>> import ruletide
    >>> issubclass(ruletide.ClusterError, ruletide.RuletideError)
    True
    """


class WorkerLost(ClusterError):
    """Some of a pool's actors were lost with their workers. `ActorPool.respawn` replaces them."""
