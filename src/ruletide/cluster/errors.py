"""What can go wrong with a cluster."""

from __future__ import annotations

from ruletide.model.errors import RuletideError


class ClusterError(RuletideError):
    """The cluster can't be reached, or can't do the work."""


class WorkerLost(ClusterError):
    """Some of a team's actors have gone with their workers. They can be made again."""
