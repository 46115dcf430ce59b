"""The built-in sinks."""

from pathlib import Path

import pytest
from service_kit import lines_of, running, sales, wait_for
from sink_kit import opened

from ruletide import Delivery, Runner, Tumbling

pytestmark = pytest.mark.usefixtures("here")
OUT = Path("out.jsonl")


@pytest.mark.parametrize(
    ("before", "kept"),
    [(b'{"sequence":9}\n{"seq', [b'{"sequence":9}']), (b"my notes", [b"my notes"]), (b"", [])],
)
def test_a_file_sink_mends_only_its_own_torn_line(before, kept):
    OUT.write_bytes(before)
    for _ in range(2):  # a second run from nothing is not taken for a repeat of the first
        Runner(sales(10), OUT, window=Tumbling(10), renumber=True).run()
    *old, first, second = lines_of(OUT)
    assert old == kept
    assert first == second
    assert first.startswith(b'{"sequence":1,')


@pytest.mark.parametrize("status", [302, 404, 503])
def test_a_webhook_is_retried_until_it_accepts(webhook, status, caplog):
    webhook.status = status
    address = webhook.url.replace("//", "//:hunter2@") + "/hooks/hunter3?key=hunter4"
    with running(Runner(sales(20), address, window=Tumbling(10))) as runner:
        [problem] = wait_for(lambda: runner.status().problems)
        webhook.status = 200
        wait_for(lambda: len(webhook.posts) == 2)
    assert f"status {status}" in problem
    assert "hunter" not in problem + caplog.text
    path, headers, _ = webhook.posts[1]
    assert (path, headers["Authorization"]) == ("/hooks/hunter3?key=hunter4", "Bearer hunter2")
    assert (headers["Ruletide-Sequence"], webhook.n_gets) == ("2", 0)


@pytest.mark.parametrize("address", ["out.jsonl", "out/"])
def test_no_folder_is_opened_where_the_platform_cannot(address, monkeypatch):
    monkeypatch.delattr("os.O_DIRECTORY")
    monkeypatch.delattr("os.open")
    with opened(address) as sink:
        sink.send(Delivery(7, None, b'{"sequence":7}'))
        assert sink.last_sequence() == 7
