"""Sinks that refuse, stall or ask for a wait."""

import json
import os
import queue
import random
import time
from contextlib import closing
from email.utils import formatdate
from itertools import chain, repeat
from pathlib import Path

import pytest
from service_kit import Redis, lines_of, running, wait_for
from sink_kit import Scripted, SlowProxy, opened, sink_at

from ruletide import (
    Address,
    Delivery,
    OptionError,
    Refused,
    RetryAfter,
    RuletideError,
    Runner,
    Sink,
    Source,
    Tumbling,
)
from ruletide.model.tuning import tuning
from ruletide.service.retry import ReconnectingClient

pytestmark = pytest.mark.usefixtures("here")
SMALL, LARGE = [["tea", "cake"]] * 5, [[*range(10)]] * 5  # 2 rules, and 57,002 in 6 MB
OPTIONS = {"window": Tumbling(5), "min_count": 5}
OK = 200, {}, b""


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with closing(Scripted()) as server:
        yield server


def post(address):
    with opened(address) as sink:
        sink.send(Delivery(1, None, b"{}"))


def assert_replaced_by_a_notice(address, received, reason):
    Runner(SMALL + LARGE + SMALL, [address, "all.jsonl"], **OPTIONS).run()
    whole, (first, notice, last) = lines_of(Path("all.jsonl")), received()
    assert ([first, last], len(json.loads(whole[1])["rules"])) == (whole[::2], 57_002)
    notice = json.loads(notice)
    assert (notice["sequence"], notice["n_rules"], "rules" in notice) == (2, 57_002, False)
    assert reason in notice["refused"]


def test_a_webhook_that_answers_413_without_reading(receiver):
    receiver.answer = lambda _, length: (413, {}, b"too\nbig") if length > 9999 else OK
    assert_replaced_by_a_notice(receiver.url, receiver.received, "status 413: too big")


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("--proto-max-bulk-len 1mb", "proto-max-bulk-len is 1,048,576"),
        ("--client-query-buffer-limit 1mb", "client-query-buffer-limit"),
        ("--maxmemory 4mb", "maxmemory"),
        ("--proto-max-bulk-len 1mb --rename-command CONFIG other", "invalid bulk length"),
    ],
)
def test_a_redis_with_a_limit(here, arguments, reason):
    with closing(Redis(here, arguments=arguments.split())) as redis:
        assert_replaced_by_a_notice(redis.address("out"), lambda: redis.received("out"), reason)


def test_a_kafka_sink_with_a_limit(kafka, name):
    address = kafka.address(name) + "?message.max.bytes=1000000"
    assert_replaced_by_a_notice(address, lambda: kafka.received(name), "is 1,000,000")


class Picky(Sink):
    """It refuses the bodies that hold any of some words."""

    name = "picky"

    def __init__(self, *words, too_large=False):
        super().__init__(Address("picky://me:hunter2@shelf"))
        self.words, self.too_large, self.got, self.n_crashes = words, too_large, [], 0

    def open(self):
        return self.got[-1] if self.got else None

    def send(self, delivery):
        if any(word in delivery.body for word in self.words):
            raise Refused("not for hunter2", too_large=self.too_large)
        self.got.append(delivery.body)
        if self.n_crashes:
            self.n_crashes -= 1
            raise ConnectionError("the reply was lost")


def test_a_refusal_shows_until_that_groups_next_snapshot_gets_through():
    inbox, sink = queue.Queue(), Picky(b"jam")
    with running(Runner(inbox, sink, window=Tumbling(2), min_count=1, by="shop")) as runner:
        inbox.put(["jam", "shop=north"])
        inbox.put(["tea", "shop=south"])
        wait_for(lambda: len(sink.got) == 2 and not runner.status().unsent_snapshots)
        assert runner.status().problems == (
            "picky shelf refused snapshot 1 of the group 'north', and was sent a notice "
            "instead: not for ***",
        )
        inbox.put(["tea", "shop=north"])
        inbox.put(["tea", "shop=south"])
        wait_for(lambda: len(sink.got) == 4 and not runner.status().problems)
    assert json.loads(sink.got[0]).items() >= {"sequence": 1, "group": "north"}.items()


def test_a_sink_that_knows_its_last_body_gets_a_notice_only_once():
    sink = Picky(b"cake")
    sink.n_crashes = 2
    Runner(SMALL + [["jam"]] * 5, sink, **OPTIONS).run()
    assert [b"refused" in body for body in sink.got] == [True, False]


def test_a_sink_that_refuses_everything_stops_the_run_and_loses_nothing():
    with pytest.raises(RuletideError, match="refused snapshot 1, and a short notice too"):
        Runner(SMALL, Picky(b"sequence"), state="kept", **OPTIONS).run()
    Runner([], mended := Picky(), state="kept", **OPTIONS).run()
    assert len(json.loads(*mended.got)["rules"]) == 2


def test_a_snapshot_that_is_too_large_is_skipped_where_a_notice_is_refused_too(caplog):
    sink = Picky(b"cake", b"refused", too_large=True)
    Runner(SMALL + [["jam"]] * 5, sink, **OPTIONS).run()
    assert [json.loads(body)["sequence"] for body in sink.got] == [2]
    assert "refused snapshot 1, and a short notice too" in caplog.text


def slow_address(kind, request, name, **proxy):
    """A sink's address through a slow proxy, and what its server has received."""
    server = request.getfixturevalue(kind)
    port = server.port if kind == "redis" else server.server_port
    slow = SlowProxy(port, **proxy)
    request.addfinalizer(slow.close)
    if kind == "webhook":
        return f"http://127.0.0.1:{slow.port}", server.received
    return f"redis://127.0.0.1:{slow.port}?stream={name}&socket_timeout=1", lambda: server.received(
        name
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["redis", "webhook"])
def test_a_timeout_measures_progress(kind, request, name, monkeypatch):
    monkeypatch.setattr(tuning, "webhook_timeout_s", 1)
    body = random.randbytes(30_000_000)
    address, received = slow_address(kind, request, name, rate=20e6)
    with opened(address) as sink:
        sink.send(Delivery(1, None, body))
    assert received() == [body]
    address, _ = slow_address(kind, request, name, rate=1e9, most=1e6)
    with opened(address) as sink, pytest.raises(Exception, match=r"[Tt]ime") as error:
        sink.send(Delivery(2, None, body))
    assert not isinstance(error.value, RuletideError)


def test_a_slow_webhook_may_drain_what_the_buffers_hold(request, name, monkeypatch):
    monkeypatch.setattr(tuning, "webhook_timeout_s", 1)
    body = random.randbytes(1_500_000)
    address, received = slow_address("webhook", request, name, rate=1e6)
    with opened(address) as sink:
        sink.send(Delivery(1, None, body))
    assert received() == [body]


def test_a_webhook_that_answers_and_then_stalls_is_heard(receiver, monkeypatch):
    monkeypatch.setattr(tuning, "webhook_timeout_s", 0.5)
    monkeypatch.setattr(receiver, "shutdown_request", (left_open := []).append)
    receiver.answer = lambda *_: (413, {}, b"")
    with opened(receiver.url) as sink, pytest.raises(Refused, match="413"):
        sink.send(Delivery(1, None, bytes(20_000_000)))
    wait_for(lambda: left_open)[0].close()


def test_redis_stops_the_run_if_no_retry_can_help(redis, name):
    redis.client.set(name, "no stream")
    with pytest.raises(OptionError, match="WRONGTYPE"):
        Runner(SMALL, redis.address(name), **OPTIONS).run()


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(receiver, as_date):
    due = int(time.time()) + 2

    def answer(*_):
        wait = formatdate(due, usegmt=True) if as_date else "1"
        return (429, {"Retry-After": wait}, b"") if len(receiver.times) == 1 else OK

    receiver.answer = answer
    Runner(SMALL, receiver.url, **OPTIONS).run()
    first, second = receiver.times
    assert second >= (due if as_date else first + 1) - 0.1


@pytest.mark.parametrize(("asked", "wait"), [("9" * 400, 300), ("soon", 0.1), ("-5", 0.1)])
def test_retry_after_is_bounded(receiver, caplog, asked, wait):
    receiver.answer = lambda *_: (503, {"Retry-After": asked}, b"")
    with ReconnectingClient(sink_at(receiver.url), None).attempt():
        post(receiver.url)
    assert f"next try in {wait} s" in caplog.text


@pytest.mark.parametrize("status", [307, 308])
def test_a_redirect_on_the_same_server_is_posted_to(receiver, status):
    receiver.answer = lambda path, _: OK if path == "/in/" else (status, {"Location": "/in/"}, b"")
    post(receiver.url + "/in")
    assert receiver.received() == [b"{}"]


@pytest.mark.parametrize("status", [301, 308, 401, 403, 410])
def test_answers_that_stop_the_run(receiver, webhook, status):
    elsewhere = webhook.url.replace("//", "//me:hunter2@") + "/new?key=hunter3"
    receiver.answer = lambda *_: (status, {"Location": elsewhere}, b"no")
    with pytest.raises(OptionError, match=f"status {status} and Location {webhook.url}/new: no"):
        Runner(SMALL, receiver.url, **OPTIONS).run()
    assert webhook.posts == []


@pytest.mark.parametrize(("status", "stops"), [(404, True), (307, True), (502, False)])
def test_a_receiver_that_is_being_redeployed_gets_a_while(receiver, monkeypatch, status, stops):
    clock = [1.0]
    monkeypatch.setattr("ruletide.builtin.sinks.webhook.monotonic", lambda: clock[0])
    receiver.answer = lambda path, _: (status, {"Location": path}, b"")
    with opened(receiver.url) as sink:
        for clock[0] in 1, 800, 1000:
            with pytest.raises(OptionError if stops and clock[0] > 900 else ConnectionError):
                sink.send(Delivery(1, None, b"{}"))


def test_secrets_in_an_answer_are_hidden_and_words_are_not(receiver):
    said = b"the host has no /h, /health or </h1>"
    receiver.answer = lambda *_: (500, {}, said)
    with pytest.raises(ConnectionError, match=r"500: the host has no \*\*\*, /health or </h1>$"):
        post(receiver.url + "/h")
    # The last is the login in base 64, and it lies across the place where the answer is cut.
    said = rb"T0-k3n \/in\/T0-k3n v%3Apw s1gned " + b"." * 160 + b" bWU6cHc="
    with pytest.raises(ConnectionError) as error:
        post(receiver.url.replace("//", "//me:pw@") + "/in/T0-k3n?sig=s1gned")
    assert str(error.value).endswith(f"500: *** *** v%3A*** *** {'.' * 160} ***")


@pytest.mark.parametrize("address", ["http://:hunter2%0A@HOST", "http://HOST/hunter2 é"])
def test_a_request_that_http_forbids_stops_the_run_and_is_not_quoted(receiver, address):
    with pytest.raises(OptionError, match="HTTP does not allow") as error:
        post(address.replace("HOST", receiver.url.removeprefix("http://")))
    assert "hunter2" not in str(error.value)


def test_a_path_that_cannot_be_written_stops_the_run(monkeypatch):
    Path("taken").touch()
    with pytest.raises(OptionError, match="taken is not a folder"):
        Runner(SMALL, "taken/out/", **OPTIONS).run()
    monkeypatch.setattr(os, "access", lambda path, _, **__: Path(path).name != "taken")
    with pytest.raises(OptionError, match="taken is not writable"):
        Runner(SMALL, "taken", **OPTIONS).run()


class Faulty(Source, Sink):
    name = "faulty"

    def __init__(self, errors):
        Source.__init__(self, Address(""))
        self.errors = iter(errors)

    def open(self, position=None):
        pass

    def read(self, limit, timeout):
        return os.no_such_call()

    def send(self, delivery):
        if error := next(self.errors, None):
            raise error


def test_a_fault_in_code_stops_the_run_but_other_failures_are_retried(monkeypatch):
    monkeypatch.setattr(tuning, "max_retry_wait_s", 0.001)
    with pytest.raises(RuletideError, match=r"fault in its code.*no_such_call.*test_refusals.py"):
        Runner(Faulty([]), **OPTIONS).run()
    with pytest.raises(RuletideError, match="no retry can cure: TypeError: odd"):
        Runner(SMALL, Faulty(repeat(TypeError("odd"))), **OPTIONS).run()
    ordinary = Exception(), KeyError(1), ValueError(), RetryAfter("busy", 0)
    lost_client = AttributeError("'NoneType' object has no attribute 'send'")
    errors = chain(*([each] * 6 for each in (*ordinary, lost_client)), [TypeError()] * 4)
    Runner(SMALL, sink := Faulty(errors), **OPTIONS).run()
    assert not list(sink.errors)
