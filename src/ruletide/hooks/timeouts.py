"""Making a timeout on a socket measure the reader's progress, in spite of buffers."""

from __future__ import annotations

import socket

from ruletide.hooks.sink import PIECE_BYTES

#: After the last write, buffers may still hold this many bytes, and drain at this many a second.
_MOST_BUFFERED, _SLOWEST_RATE = 8 << 20, 128 << 10


def limit_unsent(connection: socket.socket) -> None:
    """Have writes keep pace with the reader. Otherwise the kernel takes megabytes at a time."""
    if hasattr(socket, "TCP_NOTSENT_LOWAT"):  # Windows has none
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 2 * PIECE_BYTES)


def drain_seconds(size: int) -> float:
    """How long a slow reader may need, after the last write of a body of that many bytes."""
    return min(size, _MOST_BUFFERED) / _SLOWEST_RATE
