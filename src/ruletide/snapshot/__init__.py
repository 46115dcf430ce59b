"""The result of a query, and what can be done with it."""

from ruletide.snapshot.snapshot import Snapshot

__all__ = ["Snapshot"]
