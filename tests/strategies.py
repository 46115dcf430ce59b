"""Baskets and queries for Hypothesis."""

from hypothesis import strategies as st

ITEMS = [1, -7, 2**40, "1", "a", "b", "café au lait, large", "x" * 40]
baskets = st.lists(st.sampled_from(ITEMS), max_size=6)
_metric = st.sampled_from(["count", "support", "confidence", "lift", "leverage", "conviction"])
_condition = st.builds(
    "{} {} {}".format,
    _metric,
    st.sampled_from([">=", "<", "!="]),
    st.sampled_from(["0", "0.25", "1", "1.2", "2"]),
)
thresholds = st.one_of(
    st.fixed_dictionaries({"min_count": st.integers(1, 4)}),
    st.fixed_dictionaries(
        {"min_support": st.sampled_from([0.01, 0.1, 0.2, 0.25, "1/3", 0.5, 1])},
        optional={"min_count": st.integers(1, 3)},
    ),
)
_others = st.fixed_dictionaries(
    {},
    optional={
        "min_confidence": st.sampled_from([0, 0.3, 0.6, "2/3", 0.6666666666666667, 0.75, 1]),
        "min_length": st.integers(1, 2),
        "max_length": st.integers(2, 4),
        "max_consequent": st.integers(1, 2),
        "metrics": st.just(["leverage", "conviction"]),
        "where": st.lists(_condition, max_size=2),
        "sort_by": _metric,
        "limit": st.integers(0, 20),
    },
)
queries = st.builds(dict.__or__, thresholds, _others)
