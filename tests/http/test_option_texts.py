"""A snapshot's notes may be `OptionText`s, which readers get as plain strings."""

from dataclasses import replace

import pytest

from ruletide import Miner, mine
from ruletide.model.option_text import OptionText
from ruletide.results.dashboard.words import notes
from ruletide.results.packed import pack_snapshot

TEXT = OptionText("try {min_count}", min_count=5)


@pytest.mark.parametrize("field", ["hint", "raised", "error"])
def test_a_note_is_encoded_as_its_plain_text(field):
    snapshot = mine([["a", "b"]] * 5)
    marked, plain = (replace(snapshot, **{field: text}) for text in (TEXT, "try min_count=5"))
    assert marked.to_json() == plain.to_json()
    assert pack_snapshot(marked).snapshot() == plain
    assert notes(marked, field) == notes(plain, field) == ["Try 5 baskets."]


def test_a_problem_is_served_as_its_plain_text(start, monkeypatch):
    client = start(Miner())
    status = client.runner.status()
    status = type(status)(events=status.events, window="", window_baskets=0, problems=(TEXT,))
    monkeypatch.setattr(client.runner, "status", lambda: status)
    assert client.get("/stats").json["problems"] == ["try min_count=5"]
    assert client.get("/healthz").json["problems"] == ["try min_count=5"]


@pytest.mark.parametrize(
    ("query", "field"), [("min_support=0.99", "hint"), ("max_patterns=3", "error")]
)
def test_only_a_client_that_asks_gets_the_parts_of_a_text(cafe, query, field):
    plain = cafe.get(f"/snapshot?{query}").json
    marked = cafe.get(f"/snapshot?{query}", Ruletide_Option_Texts="1").json
    parts = marked.pop("option_texts")[field]
    assert marked == plain
    assert "min_count" in [part[0] for part in parts if isinstance(part, list)]
