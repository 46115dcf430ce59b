"""Socket helpers that make a write timeout measure the reader's progress, in spite of buffers."""

from __future__ import annotations

import socket

#: Twice the size of the pieces in which bodies are written.
_MAX_UNSENT_BYTES = 128 << 10
#: After the last write, buffers on the way may still hold this much.
_MAX_BUFFERED_BYTES = 8 << 20
_MIN_READ_BYTES_PER_S = 128 << 10


def limit_unsent(connection: socket.socket) -> None:
    """Make writes keep pace with the reader. Otherwise the kernel accepts megabytes at a time."""
    if hasattr(socket, "TCP_NOTSENT_LOWAT"):  # Windows has none
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _MAX_UNSENT_BYTES)


def drain_seconds(size: int) -> float:
    """Return how long a slow reader may need after the last write of a body of `size` bytes."""
    return min(size, _MAX_BUFFERED_BYTES) / _MIN_READ_BYTES_PER_S
