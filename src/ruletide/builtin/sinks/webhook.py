"""The sink that posts each snapshot, and what it makes of each answer."""

from __future__ import annotations

import re
import zlib
from base64 import b64encode
from contextlib import suppress
from time import monotonic, time
from typing import TYPE_CHECKING, NoReturn
from urllib.parse import quote, urljoin, urlsplit

from ruletide.hooks.address import Address
from ruletide.hooks.sink import Delivery, Refused, RetryAfter, Sink
from ruletide.model.errors import OptionError
from ruletide.model.tuning import tuning

if TYPE_CHECKING:
    from ruletide.builtin.sinks.posting import Answer

#: In seconds: without progress, and for which a receiver may seem to be at the wrong address.
_LONGEST_REDEPLOY = 15 * 60
_MOST_REDIRECTS = 5
_CHARACTERS_SHOWN = 200

_BODY_REFUSED = (400, 413, 415, 422)
_PERMANENT = (301, 308, 401, 403, 410)
_PASSING = (408, 425, 429)  # and every 5xx

_PART = re.compile(r"[^/&=]+")
_SHORT_WORD = re.compile(r"[a-z]{1,7}|.{1,3}")


class WebhookSink(Sink):
    """`https://HOST/PATH`: a POST of the JSON, repeated until it is answered with a 2xx."""

    name = "http"
    aliases = ("https",)

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        if not address.host:
            raise OptionError("a webhook's address needs a host")
        url = urlsplit(address.text)
        self._url = url._replace(netloc=address.host).geturl()
        # Many services put the secret in the path, and an answer may quote only a part of it.
        parts = _PART.findall(
            "/".join([url.path, url.query, address.path, *address.options.values()])
        )
        address.secrets |= {url.path.rstrip("/"), url.query}
        address.secrets |= {part for part in parts if not _SHORT_WORD.fullmatch(part)}
        self.label = f"webhook {address} ({zlib.crc32(self._url.encode()):08x})"
        self._headers = {"Content-Type": "application/json"}
        if address.user:
            login = b64encode(f"{address.user}:{address.password}".encode()).decode()
            self._headers["Authorization"] = f"Basic {login}"
            address.secrets.add(login)
        elif address.password:
            self._headers["Authorization"] = f"Bearer {address.password}"
        self._misdirected_since: float | None = None

    def send(self, delivery: Delivery) -> None:
        since, self._misdirected_since = self._misdirected_since, None
        url = self._url
        for _ in range(1 + _MOST_REDIRECTS):
            answer = self._post(url, delivery)
            if 200 <= answer.status < 300:
                return
            if answer.status not in (307, 308) or not _may_follow(url, answer.location):
                break
            url = urljoin(url, answer.location)
        self._fail(answer, since or monotonic())

    def _post(self, url: str, delivery: Delivery) -> Answer:
        from ruletide.builtin.sinks.posting import post  # urllib is slow to import

        headers = self._headers | {"Ruletide-Sequence": str(delivery.sequence)}
        headers["Content-Length"] = str(delivery.size)  # many receivers can't read a chunked body
        if delivery.group is not None:
            headers["Ruletide-Group"] = quote(delivery.group)
        try:
            return post(url, headers, delivery.pieces(), tuning.webhook_timeout_s)
        except OptionError as error:
            raise self._unusable(self.address.scrub(str(error))) from None

    def _fail(self, answer: Answer, misdirected_since: float) -> NoReturn:
        status, reason = answer.status, self._reason(answer)
        if status in _BODY_REFUSED:
            raise Refused(reason, too_large=status == 413)
        if status < 500 and status not in _PASSING:
            if status in _PERMANENT or monotonic() > misdirected_since + _LONGEST_REDEPLOY:
                raise self._unusable(reason)
            self._misdirected_since = misdirected_since
        if seconds := _seconds_in(answer.retry_after):
            raise RetryAfter(reason, seconds)
        raise ConnectionError(reason)

    def _unusable(self, reason: str) -> OptionError:
        return OptionError(
            f"{self.label} can't be used: {reason}. Mend its address or credentials, and start "
            "again."
        )

    def _reason(self, answer: Answer) -> str:
        def shown(text: str) -> str:
            words = "".join(c if c.isprintable() else " " for c in self.address.scrub(text)).split()
            return " ".join(words)[:_CHARACTERS_SHOWN]

        reason = f"it answered with status {answer.status}"
        if answer.location:  # its login and its query may hold secrets that we don't know
            reason += f" and Location {shown(re.sub(r'(?<=//)[^/]*@|[?#].*', '', answer.location))}"
        return f"{reason}: {start}" if (start := shown(answer.start)) else reason


def _may_follow(url: str, location: str) -> bool:
    """Only to the same server, or to its HTTPS, since the credentials go with the request."""
    try:
        old, new = urlsplit(url), urlsplit(urljoin(url, location))
    except ValueError:
        return False
    return bool(location) and new.netloc == old.netloc and new.scheme in (old.scheme, "https")


def _seconds_in(retry_after: str) -> float:
    """From a number of seconds or a date. Anything else is 0."""
    from email.utils import mktime_tz, parsedate_tz

    if retry_after.strip().isdecimal():
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(retry_after):
            return max(0, mktime_tz(date) - time())
    return 0
