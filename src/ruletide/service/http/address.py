"""Checking the HTTP server's address and token, and opening its socket."""

from __future__ import annotations

import ipaddress
import re
import socket

from ruletide.model.errors import OptionError, RuletideError
from ruletide.write_timeouts import limit_unsent_bytes

LOOPBACK = "127.0.0.1"
_ADDRESS = re.compile(r"(?:(?:\[(?P<v6>[0-9a-fA-F:.]+)\]|(?P<host>[\w.-]*)):)?(?P<port>\d{1,5})")


class CannotListen(RuletideError):
    """The port is taken, or the address is not this machine's."""


def is_loopback(host: str) -> bool:
    """Return whether a host is a loopback address.

    No name but `localhost` counts, since DNS may answer otherwise the next time.
    """
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_token(token: str) -> None:
    """Raise `OptionError` unless the token can be sent in a header."""
    if not re.fullmatch(r"[!-~]+", token):
        raise OptionError("the HTTP token is one or more ASCII letters, digits and punctuation")


def parse_listen_address(address: str, token: str | None) -> tuple[str, int]:
    """Return the host and port of `HOST:PORT`, or of a port alone.

    Raises `OptionError` if it is malformed, or if other machines could reach it with no token.
    """
    match = _ADDRESS.fullmatch(address)
    if not match or int(match["port"]) > 65535:
        raise OptionError(f"the HTTP address is PORT or HOST:PORT, such as 8000, not {address!r}")
    host = match["v6"] or match["host"] or LOOPBACK
    if token is not None:
        check_token(token)
    elif not is_loopback(host):
        raise OptionError(
            f"other machines could read the sales at {address}, so it needs a token; "
            f"set one, or use {LOOPBACK}:{match['port']}"
        )
    return host, int(match["port"])


def listen(host: str, port: int) -> socket.socket:
    """Return a listening socket. Raises `CannotListen` if the address can't be bound."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, UnicodeError) as error:
        raise CannotListen(f"can't serve HTTP on {host}, port {port}: {error}") from None
    # Connections inherit this. Without it each answer on a kept connection waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    limit_unsent_bytes(listener)
    return listener


def url_of(listener: socket.socket) -> str:
    """Return the URL at which a client on this machine reaches the socket."""
    host, port = listener.getsockname()[:2]
    if ipaddress.ip_address(host).is_unspecified:
        host = "::1" if ":" in host else LOOPBACK
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
