"""Stories in words, in tables and in JSON."""

import io
import json
import pickle
from dataclasses import replace
from datetime import UTC, datetime

import duckdb
import pytest
from rich.cells import cell_len
from rich.console import Console

import ruletide
from ruletide import InputError, Snapshot, Story, StoryList, StretchCounts
from ruletide.results.news_display import DiaryEntry, sentence
from ruletide.results.packed import pack_snapshot

DAY = datetime(2026, 1, 5, tzinfo=UTC)
FEW, MANY = StretchCounts(3, 8100, 20_000), StretchCounts(212, 2900, 7000)
LOOSE, TIGHT = (
    StretchCounts(90, 900, 2000, (300, 300), 100),
    StretchCounts(20, 300, 700, (30, 40), 4),
)
ROSE = Story("rose", ("galette", "cider"), DAY, FEW, MANY, 1e-30)
ENDED = Story("ended", ("a", "b"), None, LOOSE, TIGHT, was="linked", lasted=False)


@pytest.mark.parametrize(
    ("story", "words"),
    [
        (ROSE, "galette sells more: in 212 of 2,900 baskets, up from 3 of 8,100. Likewise: cider."),
        (
            Story("fell", ("a, b",), None, MANY, FEW),
            '"a, b" sells less here than in the rest: in 3 of 8,100 baskets, against 212 of 2,900.',
        ),
        (
            Story("rose", (7,), 5, StretchCounts(50, 100, 1000), StretchCounts(40, 100, 200)),
            "7 sells more: 40 of the 200 items in baskets, up from 50 of 1,000.",
        ),
        (
            Story("linked", ("a", "b"), 5, LOOSE, TIGHT),
            "a and b go together more: b is in 20 of the 30 baskets with a, up from 90 of 300.",
        ),
        (
            Story("linked", ("a", "b"), 5, LOOSE, StretchCounts(9, 900, 2000, (90, 90), 3)),
            "a and b go together more: both in 9 baskets where chance gives 3.0, "
            "against 90 where it gave 100.",
        ),
        (
            Story("ended", ("a",), 5, FEW, FEW, was="rose", lasted=False),
            "a is back to usual, after selling more: in 3 of 8,100 baskets, "
            "against 3 of 8,100 before.",
        ),
        (
            Story("ended", ("a",), 5, MANY, FEW, was="fell", lasted=True),
            "a still sells less, which is the new usual: in 3 of 8,100 baskets, "
            "down from 212 of 2,900.",
        ),
    ],
)
def test_a_story_in_words(story, words):
    assert sentence(story) == words


@pytest.mark.parametrize("width", [50, 80])
def test_a_long_story_is_shortened_and_fits_the_terminal(width):
    items = tuple(f"[red]抹茶\x1b TEACUP {n}" for n in range(40))
    console = Console(file=io.StringIO(), width=width)
    console.print(DiaryEntry("2026-01-05", [Story("rose", items, DAY, FEW, MANY)]), crop=False)
    lines = console.file.getvalue().splitlines()
    assert max(map(cell_len, lines)) <= width
    *_, n_more, more = words = " ".join(lines).split()
    assert (words.count(r"[red]抹茶\x1b") + int(n_more), more) == (40, "more.")


def test_every_export_has_the_counts_and_the_nulls(tmp_path):
    stories = StoryList([ROSE, ENDED])
    stories.to_parquet(path := tmp_path / "news.parquet")
    names = ["items", "since", "count_after", "second_count_after", "was", "lasted"]
    rows = [
        (["galette", "cider"], "2026-01-05T00:00:00+00:00", 212, None, None, None),
        (["a", "b"], None, 20, 40, "linked", False),
    ]
    assert duckdb.read_parquet(str(path)).select(*names).fetchall() == rows
    assert stories.to_polars().select(names).rows() == rows
    assert [tuple(row.values()) for row in stories.to_arrow().select(names).to_pylist()] == rows
    assert stories.to_pandas()["was"].isna().tolist() == [True, False]
    header, _, ended = stories.to_csv().splitlines()
    assert (
        ended
        == 'ended,"[""a"",""b""]",,90,900,2000,300,300,100.0,20,300,700,30,40,4.0,,0,linked,false'
    )
    assert StoryList([]).to_csv() == header + "\n"


@pytest.fixture
def told():
    """A snapshot whose story has two of its three listed changes, and one that is not listed."""
    older = ruletide.mine([["tea", "jam"]] * 50 + [["bun", "ham"]] * 50)
    newer = ruletide.mine([["tea"], ["jam"], ["bun"], ["ham"]] * 50)
    changes = newer.diff(older)[:]
    story = Story("rose", ("tea",), DAY, FEW, MANY, changes=(changes[2], changes[0], changes[3]))
    return replace(newer, news=(story, ENDED), changes=tuple(changes[:3]))


def test_news_survives_json_packing_and_pickling(told):
    for copy in (
        Snapshot.from_json(told.to_json()),
        pack_snapshot(told, changes_only=True).snapshot(),
        pickle.loads(pickle.dumps(told)),
    ):
        assert isinstance(copy.news, StoryList)
        assert tuple(copy.news) == tuple(told.news)
    assert str(told).index("tea sells more") < str(told).index("vanished")


def test_json_names_a_listed_change_by_its_index(told):
    document = json.loads(told.to_json())
    assert list(document)[-4:] == ["news", "changes", "rules", "itemsets"]
    *indices, unlisted = document["news"][0]["changes"]
    assert (indices, unlisted["kind"]) == ([2, 0], "vanished")
    assert "news" not in ruletide.mine([["tea"]]).to_json()
    for bad in 3, -1:
        document["news"][0]["changes"] = [bad]
        with pytest.raises(InputError, match="news"):
            Snapshot.from_json(json.dumps(document))
