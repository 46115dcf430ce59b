from __future__ import annotations

import zlib
from base64 import b64encode
from urllib.parse import quote, urlsplit

from ruletide.model.errors import OptionError
from ruletide.protocols.address import Address
from ruletide.protocols.sink import Delivery, Sink

_TIMEOUT = 30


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
        # Many services put the secret in the path.
        address.secrets |= {url.path.strip("/"), url.query}
        self.label = f"webhook {address} ({zlib.crc32(self._url.encode()):08x})"
        self._headers = {"Content-Type": "application/json"}
        if address.user:
            login = b64encode(f"{address.user}:{address.password}".encode()).decode()
            self._headers["Authorization"] = f"Basic {login}"
        elif address.password:
            self._headers["Authorization"] = f"Bearer {address.password}"

    def open(self) -> None:
        from urllib import request

        # It follows no redirect, which would turn the POST into a GET and lose the snapshot.
        self._opener = request.OpenerDirector()
        for handler in request.ProxyHandler(), request.HTTPHandler(), request.HTTPSHandler():
            self._opener.add_handler(handler)

    def send(self, delivery: Delivery) -> None:
        from urllib.request import Request

        headers = self._headers | {"Ruletide-Sequence": str(delivery.sequence)}
        if delivery.group is not None:
            headers["Ruletide-Group"] = quote(delivery.group)
        post = Request(self._url, delivery.body, headers)
        with self._opener.open(post, timeout=_TIMEOUT) as answer:
            if not 200 <= answer.status < 300:
                raise ConnectionError(f"it answered with status {answer.status}")
