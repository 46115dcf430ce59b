"""Shards in this process, against brute force and against one machine."""

from contextlib import nullcontext
from unittest.mock import patch

import pytest
import strategies
from cluster_kit import ListShard, LocalTeam
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_exact

import ruletide
from ruletide.cluster import levels, search
from ruletide.cluster.view import Exchange
from ruletide.model.extent import Extent
from ruletide.pipeline.occasions import on_demand
from ruletide.pipeline.plan import Plan
from ruletide.registry import Registry

shares = st.lists(st.lists(strategies.baskets, max_size=12), min_size=1, max_size=4)


def team_of(shares):
    team = LocalTeam(ListShard, lambda shard: (shares[shard],), len(shares))
    team.mend()
    return team


def sharded(team, occasion=lambda *given: on_demand(*given, None), **query):
    with Exchange(team) as exchange:
        view = exchange.view(team.call("open"))
        return occasion(Plan.of(Registry(), None, query), view, Extent())


def forced(way):
    """As if the proposals had overflowed: those of whole sets, or those of pairs too."""
    real = search._by_proposals

    def proposals(view, algorithm, task, even=True):
        return None if even or way == "counts alone" else real(view, algorithm, task, even)

    return nullcontext() if way == "proposals" else patch.object(search, "_by_proposals", proposals)


@pytest.mark.parametrize("way", ["proposals", "pairs, then counts", "counts alone"])
@given(
    shares, strategies.queries(), st.sampled_from(["auto", "apriori"]), st.sampled_from([9, 999])
)
def test_any_query_on_any_shares(way, shares, query, algorithm, batch):
    team, baskets = team_of(shares), [basket for share in shares for basket in share]
    with forced(way), patch.object(levels, "_BATCH", batch):
        (snapshot,) = sharded(team, algorithm=algorithm, **query)
    assert_exact(snapshot, baskets, **query)
    alone = ruletide.mine(baskets, **query)
    assert (snapshot, snapshot.hint, snapshot.unmapped) == (alone, alone.hint, alone.unmapped)
    assert not any(host._actor._views for host in team.hosts.values())
