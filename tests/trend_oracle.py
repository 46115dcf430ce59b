"""A trend by brute force, from the baskets of a `window_oracle.Window`."""

from datetime import UTC, datetime
from itertools import pairwise

from window_oracle import WindowOracle


def edges_of(point):
    return [e.astimezone(UTC) if isinstance(e, datetime) else e for e in (point.start, point.end)]


def assert_counts(trend, keyed, items, consequent=(), given=()):
    """`keyed` has each basket with its time or its place. The steps hold every one of them."""
    left, right = set(items), set(consequent)
    keyed = [(key, set(basket)) for key, basket in keyed if set(given) <= set(basket)]
    for point in trend:
        start, end = edges_of(point)
        baskets = [basket for key, basket in keyed if start <= key < end]
        n, count, n_left, n_right = (
            sum(wanted <= basket for basket in baskets)
            for wanted in (set(), left | right, left, right)
        )
        assert start < end
        assert (point.n_baskets, point.count, point.support) == (n, count, count / n if n else None)
        if right:
            assert (point.antecedent_count, point.consequent_count) == (n_left, n_right)
            assert point.confidence == (count / n_left if n_left else None)
            assert point.lift == (count * n / (n_left * n_right) if n_left * n_right else None)
    assert all(edges_of(a)[1] == edges_of(b)[0] for a, b in pairwise(trend))
    assert sum(point.n_baskets for point in trend) == len(keyed)
    assert not any(point.partial for point in trend[1:-1])


def assert_aligned(trend, step, origin, timezone):
    """Each step is one between two boundaries of a tumbling window, or says that it is a part."""
    calendar = WindowOracle("tumbling", step, origin=origin, timezone=timezone)
    for point in trend:
        start, end = edges_of(point)
        k = calendar._first_boundary_after(start)
        assert end <= calendar._end(k)
        assert point.partial or [start, end] == [calendar._end(k - 1), calendar._end(k)]
