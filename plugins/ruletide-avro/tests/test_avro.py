"""Avro from librdkafka's mock cluster, with its schemas in a small registry on loopback."""

import base64
import io
import json
import threading
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import UUID

import fastavro
import pytest
from service_kit import Kafka, new_name, running, wait_for

import ruletide
from ruletide import Fields, Runner

GUID = UUID(int=7)
MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}


def record(name, **types):
    fields = [{"name": field, "type": type_} for field, type_ in types.items()]
    return {"type": "record", "name": name, "fields": fields}


LINE = record("Line", sku="string", qty=MONEY, total=["null", MONEY])
SALE = record(
    "Sale",
    receipt={"type": "string", "logicalType": "uuid"},
    at={"type": "long", "logicalType": "timestamp-millis"},
    day={"type": "int", "logicalType": "date"},
    clock={"type": "int", "logicalType": "time-millis"},
    lines={"type": "array", "items": "Line"},
)
ANSWERS = {
    "/schemas/ids/1": {
        "schema": json.dumps(SALE),
        "references": [{"name": "Line", "subject": "line", "version": 1}],
    },
    "/subjects/line/versions/1": {
        "schema": json.dumps(LINE),
        "subject": "line",
        "version": 1,
        "id": 2,
    },
    "/schemas/ids/3": {"schema": "{}", "schemaType": "JSON"},
}
ANSWERS[f"/schemas/guids/{GUID}"] = ANSWERS["/schemas/ids/1"]
FIELDS = {"basket": "receipt", "item": "lines.sku", "quantity": "lines.qty"}
START = datetime(2026, 3, 14, 9, tzinfo=UTC)


class Registry(ThreadingHTTPServer):
    """Wants the password hunter2, and answers 503 for any path that starts with `failing`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Answer)
        self.failing, self.n_failures = (), 0
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def address(self, password="hunter2"):
        return f"avro://shop:{password}@127.0.0.1:{self.server_port}"


class Answer(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        status, body = 200, ANSWERS.get(path)
        if path.startswith(self.server.failing):
            self.server.n_failures += 1
            status, body = 503, {"error_code": 50003, "message": "no leader"}
        elif self.headers["Authorization"] != "Basic " + base64.b64encode(b"shop:hunter2").decode():
            status, body = 401, {"error_code": 401, "message": "Unauthorized"}
        elif body is None:
            status, body = 404, {"error_code": 40403, "message": "Schema not found"}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def registry():
    with Registry() as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def cluster():
    with closing(Kafka()) as kafka:
        yield kafka


def sale(number, prefix=b"\0\0\0\0\1"):
    """A sale of tea and a bun each minute, with jam that was returned."""
    at = START + timedelta(minutes=number)
    sold = [("tea", "1", "2.10"), ("bun", "0.5", "1.05"), ("jam", "1", "3"), ("jam", "-1", "-3")]
    lines = [{"sku": sku, "qty": Decimal(n), "total": Decimal(money)} for sku, n, money in sold]
    values = {"receipt": UUID(int=number), "at": at, "day": at.date(), "clock": at.time()}
    fastavro.parse_schema(LINE, named := {})
    schema = fastavro.parse_schema(SALE, named)
    fastavro.schemaless_writer(body := io.BytesIO(), schema, values | {"lines": lines})
    return prefix + body.getvalue()


def topic_of(cluster, messages):
    cluster.publish(name := new_name(), messages)
    return cluster.address(name)


def test_records_have_their_logical_types(registry):
    from ruletide_avro import AvroDecoder

    decoder = AvroDecoder(ruletide.Address(registry.address()))
    by_id, by_guid = decoder.decode([sale(0), sale(0, b"\1" + GUID.bytes)])
    assert by_id == by_guid
    assert (by_id["at"], by_id["day"]) == (START, date(2026, 3, 14))
    assert by_id["lines"][1] == {"sku": "bun", "qty": Decimal("0.5"), "total": Decimal("1.05")}


@pytest.mark.parametrize("time", ["at", ("day", "clock")], ids=str)
def test_partitions_are_merged_by_the_records_times(registry, cluster, tmp_path, time):
    source, snapshots = topic_of(cluster, list(map(sale, range(200)))), []
    runner = Runner(
        source,
        decoder=registry.address(),
        fields=Fields(**FIELDS, time=time, amount="lines.total"),
        window=ruletide.Tumbling("1h"),
        state=tmp_path,
        until_idle=True,
        metrics=["amount"],
    )
    runner.subscribe(snapshots.append)
    runner.run()
    assert (runner.miner.stats.applied, runner.miner.stats.rejected) == (200, 0)
    for snapshot in snapshots:
        assert {rule.antecedent for rule in snapshot.rules} == {("tea",), ("bun",)}
        assert (snapshot.rules[0].count, snapshot.rules[0].metrics["amount"]) == (60, 189)
    assert len(snapshots) == 3


def test_bad_messages_are_rejected_with_their_causes(registry, caplog):
    bad = [b'{"items": []}', sale(1)[:30], sale(2, b"\0\0\0\0\x09"), b"\0\0\0\0\3{}"]
    runner = Runner([sale(0), *bad, sale(3)], decoder=registry.address(), fields=Fields(**FIELDS))
    runner.run()
    assert (runner.miner.count(["tea", "bun"]), runner.miner.stats.rejected) == (2, 4)
    for cause in "lacks Schema Registry's", "not Avro of its", "no schema 9", "is JSON, and not":
        assert cause in caplog.text


@pytest.mark.parametrize("failing", ["/", "/subjects"])
def test_a_registry_that_is_down_is_waited_for(registry, cluster, tmp_path, caplog, failing):
    registry.failing = failing
    source = topic_of(cluster, list(map(sale, range(20))))
    runner = Runner(source, decoder=registry.address(), fields=Fields(**FIELDS), state=tmp_path)
    with running(runner):
        wait_for(lambda: registry.n_failures > 1 and "no leader" in str(runner.status().problems))
        assert runner.miner.stats.handled == 0
        registry.failing = ()
        wait_for(lambda: runner.miner.stats.applied == 20)
    assert runner.miner.stats.handled == 20
    assert "hunter2" not in caplog.text


def test_a_registry_that_takes_no_connection_is_to_be_retried():
    from ruletide_avro import AvroDecoder

    with Registry() as server:
        server.shutdown()
    with pytest.raises(ConnectionError, match="can't be reached"):
        AvroDecoder(ruletide.Address(server.address())).decode([sale(0)])


def test_a_wrong_password_stops_the_run_and_loses_nothing(registry, cluster, tmp_path, monkeypatch):
    source = topic_of(cluster, list(map(sale, range(20))))
    options = {"fields": Fields(**FIELDS), "state": tmp_path, "until_idle": True}
    monkeypatch.setenv("PASSWORD", "hunter3")
    with pytest.raises(ruletide.RuletideError, match="refused the login") as raised:
        Runner(source, decoder=registry.address("${PASSWORD}"), **options).run()
    assert "hunter3" not in str(raised.value)
    monkeypatch.setenv("PASSWORD", "hunter2")
    runner = Runner(source, decoder=registry.address("${PASSWORD}"), **options)
    runner.run()
    assert (runner.miner.count(["tea"]), runner.miner.stats.handled) == (20, 20)


@pytest.mark.parametrize("address", ["avro", "avro://127.0.0.1:1?colour=red"])
def test_a_wrong_address_is_refused_at_once(address):
    with pytest.raises(ruletide.OptionError, match="the decoder avro"):
        Runner([], decoder=address)
