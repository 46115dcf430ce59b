"""Where the server may listen, and on what terms."""

from __future__ import annotations

import ipaddress
import re
import socket

from ruletide.hooks.timeouts import limit_unsent
from ruletide.model.errors import OptionError, RuletideError

LOOPBACK = "127.0.0.1"
_ADDRESS = re.compile(r"(?:(?:\[(?P<v6>[0-9a-fA-F:.]+)\]|(?P<host>[\w.-]*)):)?(?P<port>\d{1,5})")


class CannotListen(RuletideError):
    """The port is taken, or the address is not this machine's."""


def is_loopback(host: str) -> bool:
    """No name but `localhost` counts, since DNS may answer otherwise the next time."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_token(token: str) -> None:
    if not re.fullmatch(r"[!-~]+", token):
        raise OptionError("the HTTP token is one or more ASCII letters, digits and punctuation")


def permitted(address: str, token: str | None) -> tuple[str, int]:
    """The host and port of `HOST:PORT`, or of a port alone, if it is safe to listen there."""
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
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, UnicodeError) as error:
        raise CannotListen(f"can't serve HTTP on {host}, port {port}: {error}") from None
    # Connections inherit this. Without it each answer on a kept connection waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    limit_unsent(listener)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if ipaddress.ip_address(host).is_unspecified:
        host = "::1" if ":" in host else LOOPBACK
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
