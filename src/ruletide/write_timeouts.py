"""Keeps a write timeout on an HTTP connection from cutting off a reader that is merely slow.

The kernel's buffers hide how fast the peer reads, so they are capped and allowed for.
"""

from __future__ import annotations

import socket

#: Twice the size of the pieces in which an HTTP body is written.
_MAX_UNSENT_BYTES = 128 << 10
#: After the last write, buffers on the way may still hold this much.
_ASSUMED_IN_FLIGHT_BYTES = 8 << 20
_MIN_READ_BYTES_PER_S = 128 << 10


def limit_unsent_bytes(connection: socket.socket) -> None:
    """Make writes keep pace with the reader. Otherwise the kernel accepts megabytes at a time."""
    if hasattr(socket, "TCP_NOTSENT_LOWAT"):  # Windows has none
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _MAX_UNSENT_BYTES)


def drain_timeout_s(size: int) -> float:
    """Return how long a slow reader may need after the last write of a body of `size` bytes."""
    return min(size, _ASSUMED_IN_FLIGHT_BYTES) / _MIN_READ_BYTES_PER_S
