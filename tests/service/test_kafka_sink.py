"""The Kafka sink, against a broker that refuses or is slow."""

import random
from contextlib import closing

import pytest
from kafka_kit import LoginRefuser, MockKafka
from sink_kit import SlowProxy, opened

from ruletide import Delivery, OptionError, Refused

pytestmark = pytest.mark.slow

PRODUCE = 0  # the protocol's request key


@pytest.fixture
def mock():
    with closing(MockKafka()) as server:
        yield server


@pytest.mark.parametrize("size", [10, 1_000_000])
def test_the_brokers_refusal_is_raised_with_its_reason(mock, name, size):
    codes = mock.kafka.KafkaError
    with opened(mock.address(name)) as sink:
        mock.fail(PRODUCE, codes.MSG_SIZE_TOO_LARGE, 1)
        with pytest.raises(Refused, match="Message size too large") as refusal:
            sink.send(Delivery(1, None, bytes(size)))
        sink.send(Delivery(1, None, b"notice"))
        mock.fail(PRODUCE, codes.TOPIC_AUTHORIZATION_FAILED, 1)
        with pytest.raises(OptionError, match="Topic authorization failed"):
            sink.send(Delivery(2, None, bytes(size)))
    assert (refusal.value.too_large, mock.received(name)) == (True, [b"notice"])


def test_a_refused_login_stops_the_run(mock):
    with closing(LoginRefuser()) as server:
        options = "security.protocol=SASL_PLAINTEXT&sasl.mechanism=PLAIN&log_level=0"
        address = f"kafka://me:hunter2@{server.host}/out?{options}"
        with opened(address) as sink, pytest.raises(OptionError, match="Invalid username"):
            sink.send(Delivery(1, None, b"{}"))


@pytest.mark.parametrize("stalls", [False, True])
def test_the_timeout_measures_progress(mock, name, stalls):
    body, port = random.randbytes(4_000_000), int(mock.host.split(":")[1])
    with closing(SlowProxy(port, rate=1e6, most=500_000 if stalls else 1e9)) as proxy:
        mock.call("broker_set_host_port", 1, "127.0.0.1", proxy.port)
        options = "message.timeout.ms=3000&socket.send.buffer.bytes=65536&compression.type=none"
        with opened(f"kafka://127.0.0.1:{proxy.port}/{name}?{options}") as sink:
            if stalls:
                with pytest.raises(ConnectionError, match="timed out"):
                    sink.send(Delivery(1, None, body))
            else:
                sink.send(Delivery(1, None, body))
        mock.call("broker_set_host_port", 1, "127.0.0.1", port)
    assert mock.received(name) == ([] if stalls else [body])
