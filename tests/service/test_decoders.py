"""Decoders: JSON behind Schema Registry's prefix, and a plugin's that needs a service."""

import pytest
from service_kit import new_name, running, wait_for
from stream_kit import TOPICS, LocalRunner

import ruletide
from ruletide import Runner
from ruletide.builtin.decoders import JsonDecoder

SALE = b'{"items": ["tea", "jam"]}'
AVRO = b"\0\0\0\0\x07\x04\x06tea\x06jam\0"


def plugin_with(decode):
    """A plugin whose decoder `till` passes each batch to `decode`."""

    class Till(ruletide.Decoder):
        name = "till"

        def decode(self, messages):
            return decode(messages)

    class Plugin:
        @ruletide.hookimpl
        def ruletide_decoders(self):
            return [Till]

    return {"decoder": "till://shop:hunter2@registry", "plugins": [Plugin()]}


class Flaky:
    """Splits at plus signs. While it `is_down` it fails on any batch that has jam."""

    is_down, n_failures = True, 0

    def __call__(self, messages):
        if self.is_down and any(b"jam" in each for each in messages):
            self.n_failures += 1
            raise ConnectionError("shop:hunter2 got no answer")
        return [each.decode().split("+") for each in messages]


@pytest.mark.parametrize(
    "prefix", [b"", b" ", b"\0\0\0\0\n", b"\0\0\0{{", b"\1" + bytes(range(16))]
)
def test_json_is_read_behind_a_prefix(prefix):
    runner = Runner([SALE, prefix + SALE, ["tea", "jam"], prefix + b'["tea", "jam"]'])
    runner.run()
    assert runner.miner.count(["tea", "jam"]) == 4


def test_a_whole_batch_may_be_behind_the_prefix():
    decoded = JsonDecoder(ruletide.Address("json")).decode([b"\0\0\0\0\7" + SALE] * 2)
    assert decoded == [SALE] * 2


def test_plain_json_is_passed_on_as_it_is():
    messages = [SALE, b'["tea"]']
    assert JsonDecoder(ruletide.Address("json")).decode(messages) is messages


@pytest.mark.parametrize("message", [AVRO, AVRO[5:], b"\0"])
def test_binary_messages_name_the_plugin_and_no_field(message):
    with pytest.raises(ruletide.InputError, match=r"binary.*ruletide-avro") as raised:
        Runner([message] * 100).run()
    assert "item" not in raised.value.options


def test_a_rejected_message_is_kept_as_it_came(caplog):
    def decode(messages):
        return [{"goods": []}, ValueError("hunter2 can't read it"), SALE]

    runner = Runner([b"first", b"second", b"third"], **plugin_with(decode))
    runner.run()
    assert (runner.miner.stats.applied, runner.miner.stats.rejected) == (1, 2)
    assert "rejected b'first' as malformed" in caplog.text
    assert "rejected b'second' as malformed: *** can't read it" in caplog.text


@pytest.mark.parametrize(
    "kind",
    [
        "iterable",
        "file",
        *(pytest.param(k, marks=pytest.mark.slow) for k in ("redis", "kafka", "rabbit")),
    ],
)
def test_a_decoder_that_is_down_loses_and_repeats_nothing(kind, tmp_path, request, caplog):
    source = messages = [b"tea"] * 70 + [b"tea+jam"] * 300
    if kind == "file":
        (source := tmp_path / "sales.jsonl").write_bytes(b"\n".join(messages) + b"\n")
    elif kind != "iterable":
        broker, name = request.getfixturevalue(kind), new_name()
        broker.publish(name, messages)
        source = broker.address(name)
    decode = Flaky()
    runner = Runner(source, state=tmp_path / "state", **plugin_with(decode))
    with running(runner):
        wait_for(lambda: decode.n_failures > 1 and "no answer" in str(runner.status().problems))
        decode.is_down = False
        wait_for(lambda: runner.miner.count(["jam"]) == 300)
    assert (runner.miner.count(["tea"]), runner.miner.stats.rejected) == (370, 0)
    assert "hunter2" not in caplog.text


def test_a_clusters_shards_decode_and_wait(tmp_path, caplog):
    TOPICS["packed"] = [[(0, b"tea")] * 9 + [(0, b"tea+jam")] * 20] * 2
    flaky = Flaky()  # each shard gets a copy

    def decode(messages):
        flaky.is_down = flaky.n_failures < 2
        return flaky(messages)

    options = {"state": tmp_path, "window": ruletide.Tumbling("1d"), **plugin_with(decode)}
    (runner := LocalRunner("memory://packed", until_idle=True, **options)).run()
    assert (runner.status().events.applied, runner.status().events.rejected) == (58, 0)
    assert "*** got no answer" in caplog.text


def test_a_stop_while_the_decoder_is_down_consumes_nothing(tmp_path):
    (source := tmp_path / "sales.jsonl").write_bytes(b"tea+jam\n" * 5)
    decode = Flaky()
    options = {"state": tmp_path / "state", **plugin_with(decode)}
    with running(Runner(source, **options)):
        wait_for(lambda: decode.n_failures)
    decode.is_down = False
    (runner := Runner(source, **options)).run()
    assert (runner.miner.count(["jam"]), runner.miner.stats.handled) == (5, 5)


def test_what_cannot_be_read_again_is_kept_at_such_a_stop(caplog):
    decode = Flaky()
    with running(Runner([b"tea+jam"] * 5, **plugin_with(decode))) as runner:
        wait_for(lambda: decode.n_failures)
    assert runner.miner.stats.rejected == 5
    assert "rejected b'tea+jam'" in caplog.text


@pytest.mark.parametrize(
    ("decode", "message"),
    [(lambda messages: {}["hunter2"], r"KeyError: '\*\*\*'"), (lambda messages: [], "0 results")],
)
def test_a_faulty_decoder_stops_the_run(tmp_path, decode, message):
    (source := tmp_path / "sales.jsonl").write_bytes(SALE + b"\n")
    with pytest.raises(ruletide.PluginError, match=f"'till' of the plugin 'Plugin'.*{message}"):
        Runner(source, state=tmp_path / "state", **plugin_with(decode)).run()
    (runner := Runner(source, state=tmp_path / "state")).run()
    assert runner.miner.stats.applied == 1


@pytest.mark.parametrize("address", ["jsno", "jsno://me:hunter2@host", "jsno:/me:hunter2@host"])
def test_an_unknown_decoder_is_refused(address):
    with pytest.raises(ruletide.OptionError, match="'json'") as raised:
        Runner([], decoder=address)
    assert "hunter2" not in str(raised.value)
