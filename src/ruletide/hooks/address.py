"""The parsed address of a source or a sink."""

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
_SECRET_OPTION = re.compile("pass|secret|token|key|jaas|ssl_options", re.IGNORECASE)
_MIN_LONG_SECRET_CHARS = 6


class Address:
    """The URL or path of a source or a sink. Each `${NAME}` is read from the environment.

    A URL has `scheme`, `user`, `password`, `host` (with any port), `path` and `options`. A plain
    path has only `path`. `text` is the whole address, and `secrets` is the set of strings that
    `scrub` hides, to which a source or a sink may add. The `repr` shows no secret.

    Raises `OptionError` if a URL is malformed, or if an environment variable is not set.

    >>> import ruletide
    >>> address = ruletide.Address("redis://me:hunter2@cache:6379/0?stream=sales&db=1")
    >>> address.host, address.take("stream"), address.options
    ('cache:6379', 'sales', {'db': '1'})
    >>> address.scrub("hunter2 is the wrong password")
    '*** is the wrong password'
    """

    def __init__(self, written: str) -> None:
        self.secrets: set[str] = set()
        self.text = self.path = _VARIABLE.sub(self._expand_variable, written)
        self.scheme = self.host = self.user = self.password = self._base = ""
        self.options: dict[str, str] = {}
        self._query_pairs: list[tuple[str, str]] = []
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
        self._query_pairs = parse_qsl(url["query"] or "")
        self.options = dict(self._query_pairs)
        secret_options = filter(_SECRET_OPTION.search, self.options)
        self.secrets |= {self.password, self.text, *(self.options[name] for name in secret_options)}

    def __repr__(self) -> str:
        return f"{self.scheme}://{self.host}" if self.scheme else self.path

    def take(self, option: str, default: str | None = None) -> str:
        """Remove an option and return its value, which leaves the client library's options.

        Raises `OptionError` if the option is missing and there is no default.
        """
        value = self.options.pop(option, default)
        if value is None:
            raise OptionError(f"the address {self} needs ?{option}=NAME")
        return value

    def take_all(self, option: str) -> list[str]:
        """Remove an option that may be repeated, and return all its values.

        Raises `OptionError` if the option is missing.
        """
        self.take(option)
        return [value for name, value in self._query_pairs if name == option]

    @property
    def url(self) -> str:
        """The URL for a client library: with the credentials, and the options not yet taken."""
        return f"{self._base}?{urlencode(self.options)}" if self.options else self._base

    def scrub(self, message: str) -> str:
        """Return `message` with each secret, plain or escaped, replaced by `***`."""
        spellings = {secret.replace("/", "\\/") for secret in self.secrets} | self.secrets
        for encode in quote, quote_plus:
            spellings |= {encode(secret, safe="") for secret in self.secrets}
        for secret in sorted(filter(None, spellings), key=len, reverse=True):
            message = re.sub(_secret_pattern(secret), "***", message)
        return message

    def _expand_variable(self, variable: re.Match[str]) -> str:
        """Return a variable's value. Within a URL it is escaped, and counts as a secret."""
        if variable[1] not in os.environ:
            raise OptionError(f"the environment variable {variable[1]} is not set")
        value = os.environ[variable[1]]
        if "://" not in variable.string[: variable.start()]:
            return value
        self.secrets.add(value)
        return quote(value, safe=":,[]")


def _secret_pattern(secret: str) -> str:
    """Return a regular expression for a secret. A short one must not be inside a longer word."""
    if len(secret) >= _MIN_LONG_SECRET_CHARS:
        return re.escape(secret)
    # A word also starts after an escape, such as %3A or \n.
    start = r"(?:(?<![^\W_])|(?<=%\w\w)|(?<=\\\w))" if secret[0].isalnum() else ""
    return start + re.escape(secret) + (r"(?![^\W_])" if secret[-1].isalnum() else "")
