"""Narrows baskets by a query's `taxonomy`, `given`, `exclude` and `by`, and keeps them apart."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ruletide.engine.views.value_table import ValuedRows
from ruletide.model.arrays import Longs, positions_of
from ruletide.model.baskets import Baskets
from ruletide.model.event import Item
from ruletide.model.query import Query
from ruletide.query.batch import batch_view
from ruletide.query.findings.levels import level_number
from ruletide.query.scope import Scope


class Sales(NamedTuple):
    """One group's baskets at the finest level that is mined. A basket may repeat an item."""

    baskets: Baskets
    rows: Longs  #: each one's place among the baskets that were narrowed


def scope_of(query: Query, baskets: Baskets, spellings: Mapping[Item, Item] | None = None) -> Scope:
    view = batch_view(baskets)
    assert view is not None
    return Scope.of(query, view, spellings)


def sales_by_group(
    query: Query, baskets: Baskets, spellings: Mapping[Item, Item]
) -> dict[str | None, Sales]:
    """Return the baskets of each value of the tag `by`, or else of the one group None."""
    rows = np.arange(len(baskets))
    if not (query.taxonomy or query.given or query.exclude or query.by is not None):
        return {None: Sales(baskets, rows)}
    # A view merges equal baskets, but keeps each one's customer, so that column carries its row.
    scope = scope_of(query, replace(baskets, customers=rows), spellings)
    if query.by is None:
        return {None: _sales_in(scope, baskets)}
    chosen = scope.names.chosen_groups
    groups = [group for group in scope.tags if group in chosen or not chosen]
    return {group: _sales_in(scope.in_group(group), baskets) for group in groups}


def _sales_in(scope: Scope, whole: Baskets) -> Sales:
    view, ids = scope.view, scope.view.header().items
    assert view.values
    labels = view.labels(ids)
    kept = [at for at, label in enumerate(labels) if level_number(label, scope.query) <= 0]
    sales: ValuedRows = view.values.sales.renumber(positions_of(ids[kept], view.n_ids))
    assert sales.customers is not None
    baskets = Baskets(
        [labels[at] for at in kept],
        *sales.rows,
        amounts=None if sales.amounts is None else sales.amounts[sales.lines],
        customers=None if whole.customers is None else whole.customers[sales.customers],
    )
    return Sales(baskets, sales.customers)
