"""Baskets and queries for Hypothesis."""

from hypothesis import strategies as st

from ruletide import Taxonomy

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
# Untidy: a product in two categories, a category under two departments, one named like its
# department, a blank, and products that are missing.
TAXONOMY = Taxonomy(
    ["product", "category", "department"],
    [["a", "tea", "tea"], ["b", "tea", "food"], ["b", "bun", "food"], [-7, None, "food"]],
)
_NAMES = [*ITEMS[:6], "category=tea", "department=food", "unsold"]
_named = st.lists(st.sampled_from(_NAMES), min_size=1, max_size=3)
_narrowing = {
    "antecedent": _named,
    "consequent": _named,
    "containing": _named,
    "exclude": _named,
    "given": _named.map(lambda items: items[:1]) | _named,
    "itemsets": st.sampled_from(["closed", "maximal", "generators"]),
    "top_k": st.integers(1, 12),
    "prune": st.just("redundant"),
    # Odd values, which no p-value of a small table equals.
    "alpha": st.sampled_from([0.0513, 0.3137, 0.9713]),
    "adjust": st.sampled_from(["layered", "holm", "bonferroni", "bh", "none"]),
    "rules": st.just(False),
    "taxonomy": st.just(TAXONOMY),
}


@st.composite
def queries(draw):
    query = draw(_others)
    for name in draw(st.sets(st.sampled_from([*_narrowing]), max_size=4)):
        query[name] = draw(_narrowing[name])
    if "taxonomy" in query:
        query["level"] = sorted(draw(st.sets(st.sampled_from(TAXONOMY.levels))))
        query["across"] = draw(st.sampled_from([None, "category", "department"]))
    if query.get("adjust", "layered") != "layered" or "top_k" not in query or draw(st.booleans()):
        query |= draw(thresholds)
    return query
