"""News through the service: its sinks, its log and its state."""

import json
import logging
import queue
from pathlib import Path

import pytest
from operation_kit import Shelf, column
from seasonal_shop import SIZE, messages, snapshots
from service_kit import lines_of, running, wait_for

from ruletide import OptionError, Runner, Tumbling

pytestmark = pytest.mark.usefixtures("here")


def run(sinks, *seasons, **options):
    Runner(messages(*seasons), sinks, window=Tumbling(SIZE), **options).run()


def test_sinks_lead_with_the_news_and_one_skips_the_rest(caplog):
    with caplog.at_level(logging.INFO, "ruletide"):
        run(["all.jsonl", "changes:changes.jsonl", "news:news.jsonl", "news:news/"])
    expected = [json.loads(each.to_json())["news"] for each in snapshots()]
    assert column("all.jsonl", "news") == column("changes.jsonl", "news") == expected
    assert [len(news) for news in expected] == [0, 0, 1, 1, 0]
    lines = lines_of(Path("changes.jsonl"))
    assert list(json.loads(lines[2]))[-2:] == ["news", "changes"]
    assert lines_of(Path("news.jsonl")) == lines[2:4]
    assert sorted(path.stem for path in Path("news").iterdir()) == [
        "00000003",
        "00000004",
        "latest",
    ]
    assert "200 baskets, 1 story, " in caplog.text


def test_a_failed_boundary_is_never_skipped():
    run("news:news.jsonl", [False] * 2, min_count=1, max_patterns=1)
    assert column("news.jsonl", "sequence") == [1, 2]
    assert all(column("news.jsonl", "error"))


def test_a_sink_object_may_take_only_news():
    shelf = Shelf()
    shelf.news_only = True
    run(shelf)
    assert shelf.column("sequence") == [3, 4]


def test_a_restart_goes_on_past_skipped_boundaries():
    for seasons in [False, False], [True], [False], [False]:
        run("news:news.jsonl", seasons, state="kept")
    run("news:whole.jsonl")
    assert lines_of(Path("news.jsonl")) == lines_of(Path("whole.jsonl")) != []


def test_a_renumbered_sink_is_accepted_until_it_is_given_something():
    run("news:news.jsonl")
    run("news:news.jsonl", [False], state="fresh", renumber=True)
    run("news:news.jsonl", [False], state="fresh")
    run("news:news.jsonl", [True], state="fresh")
    assert column("news.jsonl", "sequence") == [3, 4, 3]
    with Path("news.jsonl").open("a") as file:
        file.write('{"sequence":4}\n')
    with pytest.raises(OptionError, match="up to 4"):
        run("news:news.jsonl", [], state="fresh")


def test_a_reload_makes_a_sink_skip():
    inbox = queue.Queue()
    with running(Runner(inbox, "changes:out.jsonl", window=Tumbling(SIZE))) as runner:
        list(map(inbox.put, messages([False])))
        wait_for(lambda: lines_of(Path("out.jsonl")))
        runner.reload(sinks="news:out.jsonl").result(60)
        list(map(inbox.put, messages([False, True])))
        wait_for(lambda: len(lines_of(Path("out.jsonl"))) == 2)
    assert column("out.jsonl", "sequence") == [1, 3]
