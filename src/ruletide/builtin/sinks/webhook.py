"""The sink that posts each snapshot to a URL, and its handling of each response status."""

from __future__ import annotations

import re
import zlib
from base64 import b64encode
from time import monotonic
from typing import TYPE_CHECKING, NoReturn
from urllib.parse import quote, urljoin, urlsplit

from ruletide.hooks.address import Address
from ruletide.hooks.sink import Delivery, Refused, RetryAfter, Sink
from ruletide.model.errors import OptionError
from ruletide.model.tuning import tuning

if TYPE_CHECKING:
    from ruletide.builtin.sinks.http_client import PostResponse

#: How long a status such as 404 is retried, in case the receiver is being redeployed.
_MAX_REDEPLOY_S = 15 * 60
_MAX_REDIRECTS = 5
_MAX_QUOTED_CHARS = 200

_BODY_REFUSED_STATUSES = (400, 413, 415, 422)
_PERMANENT_STATUSES = (301, 308, 401, 403, 410)
_TRANSIENT_STATUSES = (408, 425, 429)  # and every 5xx

_URL_SEGMENT = re.compile(r"[^/&=]+")
_SHORT_WORD = re.compile(r"[a-z]{1,7}|.{1,3}")
#: In a redirect's URL, these parts may hold secrets that we don't know.
_LOGIN_OR_QUERY = re.compile(r"(?<=//)[^/]*@|[?#].*")


class WebhookSink(Sink):
    """`https://HOST/PATH`: posts each snapshot's JSON until the response is a 2xx."""

    name = "http"
    aliases = ("https",)
    reads_snapshot = False

    def __init__(self, address: Address) -> None:
        super().__init__(address)
        if not address.host:
            raise OptionError("a webhook's address needs a host")
        url = urlsplit(address.text)
        self._url = url._replace(netloc=address.host).geturl()
        # Many services put the secret in the path, and an answer may quote only a part of it.
        texts = [url.path, url.query, address.path, *address.options.values()]
        segments = _URL_SEGMENT.findall("/".join(texts))
        address.secrets |= {url.path.rstrip("/"), url.query}
        address.secrets |= {segment for segment in segments if not _SHORT_WORD.fullmatch(segment)}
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
        for _ in range(1 + _MAX_REDIRECTS):
            response = self._post(url, delivery)
            if 200 <= response.status < 300:
                return
            if response.status not in (307, 308) or not _may_follow(url, response.location):
                break
            url = urljoin(url, response.location)
        self._raise_for(response, since or monotonic())

    def _post(self, url: str, delivery: Delivery) -> PostResponse:
        from ruletide.builtin.sinks.http_client import post  # urllib is slow to import

        headers = self._headers | {"Ruletide-Sequence": str(delivery.sequence)}
        headers["Content-Length"] = str(delivery.size)  # many receivers can't read a chunked body
        if delivery.group is not None:
            headers["Ruletide-Group"] = quote(delivery.group)
        try:
            return post(url, headers, delivery.pieces(), tuning.webhook_timeout_s)
        except OptionError as error:
            raise self._unusable_error(self.address.scrub(str(error))) from None

    def _raise_for(self, response: PostResponse, misdirected_since: float) -> NoReturn:
        """Raise the error for an unsuccessful response: a refusal, a stop or a retry."""
        status, reason = response.status, self._describe(response)
        if status in _BODY_REFUSED_STATUSES:
            raise Refused(reason, too_large=status == 413)
        if status < 500 and status not in _TRANSIENT_STATUSES:
            if status in _PERMANENT_STATUSES or monotonic() > misdirected_since + _MAX_REDEPLOY_S:
                raise self._unusable_error(reason)
            self._misdirected_since = misdirected_since
        if response.retry_after_s:
            raise RetryAfter(reason, response.retry_after_s)
        raise ConnectionError(reason)

    def _unusable_error(self, reason: str) -> OptionError:
        advice = "Mend its address or credentials, and start again."
        return OptionError(f"{self.label} can't be used: {reason}. {advice}")

    def _describe(self, response: PostResponse) -> str:
        """Return a response's status, location and first words, with secrets hidden."""

        def excerpt(text: str) -> str:
            words = "".join(c if c.isprintable() else " " for c in self.address.scrub(text)).split()
            return " ".join(words)[:_MAX_QUOTED_CHARS]

        reason = f"it answered with status {response.status}"
        if response.location:
            reason += f" and Location {excerpt(_LOGIN_OR_QUERY.sub('', response.location))}"
        return f"{reason}: {start}" if (start := excerpt(response.body_start)) else reason


def _may_follow(url: str, location: str) -> bool:
    """Return whether a redirect stays on the same server, to which the credentials may go.

    It may change from HTTP to HTTPS, but not back.
    """
    try:
        old, new = urlsplit(url), urlsplit(urljoin(url, location))
    except ValueError:
        return False
    return bool(location) and new.netloc == old.netloc and new.scheme in (old.scheme, "https")
