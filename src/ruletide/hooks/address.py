"""Where a source or a sink is, as the user wrote it."""

from __future__ import annotations

import os
import re
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlencode

from ruletide.model.errors import OptionError

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_HOST = r"(?:[\w.-]*|\[[\w:.%]+\])(?::\d{1,5})?"
_URL = re.compile(
    rf"(?P<base>(?P<scheme>[\w+.-]+)://(?:(?P<login>[^/?#]*)@)?(?P<host>{_HOST}(?:,{_HOST})*)"
    r"(?P<path>/[^?#]*)?)(?:\?(?P<query>[^#]*))?"
)
_SECRET = re.compile("pass|secret|token|key|jaas|ssl_options", re.IGNORECASE)
_SHORTEST_UNMISTAKABLE = 6


class Address:
    """A URL, or a path, which has no `scheme`. Each `${NAME}` comes from the environment."""

    def __init__(self, written: str) -> None:
        #: What `scrub` hides. A source or sink may add to it.
        self.secrets: set[str] = set()
        self.text = self.path = _VARIABLE.sub(self._look_up, written)
        self.scheme = self.host = self.user = self.password = self._base = ""
        self.options: dict[str, str] = {}
        self._pairs: list[tuple[str, str]] = []
        if "://" not in self.text:
            return
        url = _URL.fullmatch(self.text)
        # A password with a slash in it can pass for a port and a path.
        if url is None or (not url["login"] and ":" in url["host"] and "@" in self.text):
            raise OptionError(
                "an address is not of the form scheme://user:password@host:port/path?name=value; "
                "percent-encode any / ? # or @ in a value, or give it as ${NAME}"
            )
        self.scheme, self.host, self._base = url["scheme"].lower(), url["host"], url["base"]
        self.user, _, self.password = map(unquote, (url["login"] or "").partition(":"))
        self.path = unquote(url["path"] or "")
        self._pairs = parse_qsl(url["query"] or "")
        self.options = dict(self._pairs)
        self.secrets |= {value for name, value in self.options.items() if _SECRET.search(name)}
        self.secrets |= {self.password, self.text}

    def __repr__(self) -> str:
        return f"{self.scheme}://{self.host}" if self.scheme else self.path

    def take(self, option: str, default: str | None = None) -> str:
        """Remove one of our own options, which leaves those meant for the client."""
        value = self.options.pop(option, default)
        if value is None:
            raise OptionError(f"the address {self} needs ?{option}=NAME")
        return value

    def take_all(self, option: str) -> list[str]:
        """The same, for one that may be repeated."""
        self.take(option)
        return [value for name, value in self._pairs if name == option]

    @property
    def url(self) -> str:
        """With the credentials, and the options that were not taken."""
        return f"{self._base}?{urlencode(self.options)}" if self.options else self._base

    def scrub(self, message: str) -> str:
        """Make a client's message fit to show."""
        forms = {secret.replace("/", "\\/") for secret in self.secrets} | self.secrets
        forms |= {encode(each, safe="") for each in self.secrets for encode in (quote, quote_plus)}
        for secret in sorted(filter(None, forms), key=len, reverse=True):
            message = re.sub(_pattern_of(secret), "***", message)
        return message

    def _look_up(self, variable: re.Match[str]) -> str:
        if variable[1] not in os.environ:
            raise OptionError(f"the environment variable {variable[1]} is not set")
        value = os.environ[variable[1]]
        if "://" not in variable.string[: variable.start()]:
            return value
        self.secrets.add(value)
        return quote(value, safe=":,[]")


def _pattern_of(secret: str) -> str:
    """A short secret is hidden only where it is no part of a longer word."""
    if len(secret) >= _SHORTEST_UNMISTAKABLE:
        return re.escape(secret)
    # A word also starts after an escape, such as %3A or \n.
    start = r"(?:(?<![^\W_])|(?<=%\w\w)|(?<=\\\w))" if secret[0].isalnum() else ""
    return start + re.escape(secret) + (r"(?![^\W_])" if secret[-1].isalnum() else "")
