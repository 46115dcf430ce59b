"""A snapshot that `limit` cut short says how many rules there are in all."""

import json

import pytest

import ruletide
from ruletide.results.dashboard.rules import rules_answer
from ruletide.results.packed import pack_snapshot

BASKETS = [["a", "b", "c"]] * 5


@pytest.mark.parametrize(
    ("options", "found", "total"),
    [
        ({"limit": 5}, "5 of 12 rules and 7 itemsets", 12),
        ({"limit": 0}, "0 of 12 rules and 7 itemsets", 12),
        ({"limit": 12}, "12 rules and 7 itemsets", None),
        ({"limit": 2, "top_k": 4}, "2 of 4 rules and 7 itemsets", 4),
        ({"limit": 1, "rules": False}, "1 of 7 itemsets", 7),
        ({"limit": 3, "top_k": 3, "rules": False}, "3 itemsets", None),
    ],
)
def test_every_form_has_the_total(options, found, total):
    mined = ruletide.mine(BASKETS, **options)
    loaded = ruletide.Snapshot.from_json(mined.to_json())
    for snapshot in mined, loaded, pack_snapshot(mined).snapshot():
        assert repr(snapshot) == f"<Snapshot 1: {found} from 5 baskets>"
        assert str(snapshot).startswith(found)
        assert snapshot.total == json.loads(snapshot.to_json()).get("total") == total
        assert (f" of {total} " in "".join(rules_answer(snapshot)["narrowed"])) == bool(total)
