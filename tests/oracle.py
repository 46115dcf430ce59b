"""Brute force in exact fractions. It shares no code with ruletide."""

import math
import operator
from collections import Counter
from fractions import Fraction
from itertools import combinations, takewhile

ALGORITHMS = ["fpgrowth", "apriori", "incremental", "auto"]
COMPARE = {">=": operator.ge, "<": operator.lt, "!=": operator.ne}


def in_order(items):
    return tuple(sorted(set(items), key=lambda item: (isinstance(item, str), item)))


def by_items(items):
    return [(isinstance(item, str), item) for item in items]


def subsets(items, longest=None):
    items = in_order(items)
    for length in range(1, min(len(items), longest or len(items)) + 1):
        yield from combinations(items, length)


def threshold(n, min_support=None, min_count=None):
    if min_support is None and min_count is None:
        min_support, min_count = "0.01", 5
    return max(min_count or 1, math.ceil(Fraction(str(min_support or 0)) * n))


def measures(both, left, right, n):
    """None is undefined."""
    confidence, chance = Fraction(both, left), Fraction(right, n)
    if confidence < 1:
        conviction = (1 - chance) / (1 - confidence)
    else:
        conviction = math.inf if chance < 1 else None
    return {
        "count": both,
        "support": Fraction(both, n),
        "confidence": confidence,
        "lift": confidence / chance,
        "leverage": Fraction(both, n) - Fraction(left, n) * chance,
        "conviction": conviction,
    }


def fisher(both, left, right, n):
    ways = (math.comb(right, k) * math.comb(n - right, left - k) for k in range(both, left + 1))
    return Fraction(sum(ways), math.comb(n, left))


def significant(p_values, alpha, adjust):
    """The largest p-value that passes, by the procedures as the textbooks give them."""
    ordered, m, alpha = sorted(p_values), len(p_values), Fraction(str(alpha))
    if adjust == "holm":
        passed = [p for _, p in takewhile(lambda t: t[1] <= alpha / (m - t[0]), enumerate(ordered))]
    elif adjust == "bh":
        passed = [p for rank, p in enumerate(ordered, 1) if p <= alpha * rank / m]
    else:
        passed = [p for p in ordered if p <= (alpha / m if adjust == "bonferroni" else alpha)]
    return max(passed, default=-1)


def layered_level(alpha, n_items, length):
    """Webb's level for an itemset."""
    shares = (2 ** (k - 1) * math.comb(n_items, k) for k in range(2, length + 1))
    return Fraction(str(alpha)) / max(shares)


def self_sufficient(baskets, frequent, alpha):
    """The self-sufficient sets among the frequent ones, by the definition in Webb (2010)."""
    distinct = Counter(map(frozenset, baskets))
    n_items, found = len(set().union(*distinct)), []

    def count(items, among=distinct):
        return sum(times for basket, times in among.items() if basket >= set(items))

    def is_productive(items, among):
        n, both, level = (
            count((), among),
            count(items, among),
            layered_level(alpha, n_items, len(items)),
        )
        return all(
            fisher(both, count(part, among), count(items - set(part), among), n) <= level
            for part in subsets(items, len(items) - 1)
        )

    for items in sorted((set(items) for items in frequent if len(items) > 1), key=len)[::-1]:
        parts = map(set, subsets(items, len(items) - 1))
        if any(count(part) == count(part - {item}) for part in parts for item in part):
            continue
        added = [superset - items for superset in found if superset > items]
        rest = {b: times for b, times in distinct.items() if not any(b >= more for more in added)}
        if is_productive(items, distinct) and is_productive(items, rest):
            found.append(items)
    return set(map(in_order, found))


def with_taxonomy(baskets, taxonomy, level):
    """The baskets at those levels, and the (item, ancestor) pairs."""
    level, counts_as, related = level or taxonomy.levels, {}, set()
    for product, *cells in taxonomy.rows:
        groups = [
            (name, f"{name}={cell}")
            for name, cell in zip(taxonomy.levels[1:], cells, strict=True)
            if cell
        ]
        related |= set(combinations([product, *(label for _, label in groups)], 2))
        labels = [
            label for name, label in [(taxonomy.levels[0], product), *groups] if name in level
        ]
        counts_as.setdefault(product, []).extend(labels)
    return [[x for item in b for x in counts_as.get(item) or [item]] for b in baskets], related


def narrowed(baskets, taxonomy, level, given, exclude):
    """The baskets that `given` and `exclude` leave, at those levels, and the related pairs."""

    def is_member(item, name):
        return item == name or (taxonomy and name in with_taxonomy([[item]], taxonomy, ())[0][0])

    kept = [b for b in baskets if all(any(is_member(x, name) for x in b) for name in given)]
    kept = [[x for x in b if not any(is_member(x, n) for n in (*given, *exclude))] for b in kept]
    return with_taxonomy(kept, taxonomy, level) if taxonomy else (kept, set())


def sides_of(baskets, given, taxonomy=None, level=(), exclude=()):
    """The rest and the given baskets of a comparison, as it sees them."""
    tags = {}
    for name in given:
        tag, is_tag, _ = str(name).partition("=")
        is_tag = is_tag and not (taxonomy and tag in taxonomy.levels)
        tags.setdefault((tag,) if is_tag else name, []).append(name)
    values = {x for b in baskets for x in b if "=" in str(x) and (x.partition("=")[0],) in tags}
    sides = [], []
    for basket in baskets:
        held = {name for name in given if narrowed([basket], taxonomy, level, [name], ())[0]}
        sides[all(held & {*names} for names in tags.values())].append(basket)
    dropped = {*given, *exclude, *values}
    return [[*map(set, narrowed(side, taxonomy, level, (), dropped)[0])] for side in sides]


def count_in(baskets, *items):
    return sum(map({*items}.issubset, baskets))


def assert_story_counts(stories, before, after, has_taxonomy=False):
    """A story's counts are those of brute force. An `ended` one has an earlier story's `before`."""
    for story in stories:
        is_link = (story.was or story.kind) in ("linked", "unlinked")
        items = story.items[: 1 + is_link]
        for counts, side in [(story.after, after), (story.before, before)][: 1 if story.was else 2]:
            assert (counts.count, counts.n_baskets) == (count_in(side, *items), len(side))
            singles = tuple(count_in(side, item) for item in items)
            assert counts.item_counts == (singles if is_link else None)
            if not has_taxonomy:
                assert counts.n_lines == sum("=" not in str(x) for b in side for x in b)


def assert_compared_exactly(stories, baskets, given, taxonomy=None, level=(), exclude=()):
    """Every count in the stories, and in their changes, is that of brute force."""
    rest, chosen = sides_of(baskets, given, taxonomy, level, exclude)
    assert_story_counts(stories, rest, chosen, bool(taxonomy))
    for change in (change for story in stories for change in story.changes):
        assert change.p_value is not None
        for stats, side in (change.before, rest), (change.after, chosen):
            assert stats.count == count_in(side, *change.antecedent, *change.consequent)
            assert stats.antecedent_count == count_in(side, *change.antecedent)


def groups_of(baskets, by, min_baskets=1, given=(), **options):
    """Each group's options in place of `by`, by its value, and how many groups are too small."""
    chosen = [name for name in given if str(name).startswith(f"{by}=")]
    given = [name for name in given if name not in chosen]
    scope = options.get("taxonomy"), options.get("level"), given, options.get("exclude", ())
    sizes = Counter(x for basket in narrowed(baskets, *scope)[0] for x in set(basket))
    tags = sorted(x for x in sizes if str(x).startswith(f"{by}=") and x in (chosen or sizes))
    kept = [tag for tag in tags if sizes[tag] >= min_baskets]
    groups = {tag[len(by) + 1 :]: options | {"given": [*given, tag]} for tag in kept}
    return groups, len(tags) - len(kept)


def assert_groups_exact(snapshots, baskets, **options):
    """There is an exact snapshot for each group, or else one of no baskets."""
    groups, n_left_out = groups_of(baskets, **options)
    assert [snapshot.group for snapshot in snapshots] == ([*groups] or [""])
    for snapshot in snapshots:
        assert snapshot.groups_left_out == (n_left_out or None)
        if groups:
            assert_exact(snapshot, baskets, **groups[snapshot.group])
        else:
            assert (snapshot.n_baskets, snapshot.error) == (0, None)


def brute_force(
    baskets,
    *,
    min_support=None,
    min_count=None,
    min_confidence="0.5",
    min_length=None,
    max_length=None,
    max_consequent=None,
    where=(),
    sort_by="confidence",
    limit=None,
    metrics=(),
    antecedent=(),
    consequent=(),
    containing=(),
    exclude=(),
    given=(),
    taxonomy=None,
    level=(),
    itemsets="all",
    top_k=None,
    prune=None,
    alpha=None,
    adjust="layered",
    across=None,
    rules=True,
):
    """n, the count needed, itemsets as (items, count), and rules as (left, right, measures)."""
    baskets, related = narrowed(baskets, taxonomy, level, given, exclude)
    antecedent, consequent, containing = (
        [*side, *(below for below, above in related if above in side)]
        for side in (antecedent, consequent, containing)
    )
    n, n_items = len(baskets), len(set().union(*baskets))
    counts = Counter(subset for basket in baskets for subset in subsets(basket, max_length))
    least = threshold(n, min_support, min_count or (top_k and not min_support and 1) or None)
    frequent = {
        items: count
        for items, count in counts.items()
        if count >= least and not any(set(pair) <= set(items) for pair in related)
    }

    is_tested = itemsets == "self-sufficient"
    sufficient = self_sufficient(baskets, frequent, alpha or 0.05) if is_tested else ()

    def is_wanted(items, count):
        own = set(items)
        if is_tested:
            fits = items in sufficient
        elif itemsets == "generators":
            fits = count < n and all(
                counts[s] > count for s in subsets(items, len(items) - 1) if s != items
            )
        else:
            above = () if itemsets == "all" else [c for s, c in frequent.items() if own < set(s)]
            fits = count not in above if itemsets == "closed" else not above
        fits = fits and (not containing or own & set(containing))
        sides = [set(side) for side in (antecedent, consequent) if side]
        within = len(sides) < 2 or own <= sides[0] | sides[1]
        return fits and within and all(own & s for s in sides) and len(own) >= (min_length or 1)

    sets = [itemset for itemset in frequent.items() if is_wanted(*itemset)]
    sets.sort(key=lambda itemset: (-itemset[1], by_items(itemset[0])))
    found = []
    for items, count in sets if rules else ():
        for right in subsets(items, max_consequent):
            left = tuple(item for item in items if item not in right)
            if (
                left
                and set(left) <= set(antecedent or left)
                and set(right) <= set(consequent or right)
            ):
                found.append((left, right, measures(count, counts[left], counts[right], n)))
    if alpha and not (is_tested and adjust == "layered"):
        p_values = [fisher(v["count"], counts[x], counts[y], n) for x, y, v in found]
        if adjust == "layered":
            lengths = (len(x + y) for x, y, _ in found)
            bars = [layered_level(alpha, n_items, k) / (2**k - 2) for k in lengths]
        else:
            bars = [significant(p_values, alpha, adjust)] * len(found)
        found = [rule for rule, p, bar in zip(found, p_values, bars, strict=True) if p <= bar]

    def groups(side):
        around = {*side, *(above for below, above in related if below in side)}
        return {label for label in around if str(label).startswith(f"{across}=")}

    found = [rule for rule in found if not (across and groups(rule[0]) & groups(rule[1]))]
    found = [rule for rule in found if rule[2]["confidence"] >= Fraction(str(min_confidence))]
    for name, sign, number in map(str.split, where):
        found = [
            rule
            for rule in found
            if rule[2][name] is not None and COMPARE[sign](rule[2][name], Fraction(number))
        ]

    def is_redundant(left, right, values):
        shorter = (part for part in subsets(left) if part != left)
        return any(
            Fraction(counts[in_order(s + right)], counts[s]) >= values["confidence"]
            for s in shorter
        )

    def best_first(rule):
        left, right, values = rule
        value = values[sort_by]
        return value is None, -(value or 0), -values["count"], by_items(left), by_items(right)

    found = sorted((r for r in found if not (prune and is_redundant(*r))), key=best_first)
    if top_k and rules and len(found) >= top_k:
        found = sorted(found, key=lambda rule: -rule[2]["count"])[:top_k]
        least = found[-1][2]["count"]
        sets = [itemset for itemset in sets if itemset[1] >= least]
    elif top_k and not rules and len(sets) >= top_k:
        sets, least = sets[:top_k], sets[top_k - 1][1]
    return n, least, sets if rules else sets[:limit], sorted(found, key=best_first)[:limit]


def with_top_k_floor(baskets, options):
    """Add the count among whose sets `top_k` judges self-sufficient ones, if none is stated."""
    is_stated = options.get("min_support") or options.get("min_count")
    if options.get("itemsets") != "self-sufficient" or not options.get("top_k") or is_stated:
        return options
    scope = {name: options.get(name, ()) for name in ("taxonomy", "level", "given", "exclude")}
    singles = brute_force(baskets, min_count=1, max_length=1, **scope)[2]
    count = max((own for _, own in singles), default=0)
    while (count := max(1, count * 3 // 4)) > 1:
        _, _, sets, rules = brute_force(baskets, **options | {"min_count": count, "limit": None})
        if len(rules if options.get("rules", True) else sets) >= options["top_k"]:
            break
    return options | {"min_count": count}


def assert_exact(snapshot, baskets, **options):
    """Every row, every number and the order are those of brute force."""
    n, min_count, itemsets, rules = brute_force(baskets, **with_top_k_floor(baskets, options))
    assert snapshot.error is None
    assert snapshot.n_baskets == n
    assert snapshot.min_count == min_count
    assert [(s.items, s.count, s.support) for s in snapshot.itemsets] == [
        (items, count, count / n) for items, count in itemsets
    ]
    assert [(r.antecedent, r.consequent) for r in snapshot.rules] == [rule[:2] for rule in rules]
    for rule, (_, _, values) in zip(snapshot.rules, rules, strict=True):
        got = {name: getattr(rule, name) for name in ("count", "support", "confidence", "lift")}
        assert set(options.get("metrics", ())) <= set(rule.metrics)
        for name, value in (got | rule.metrics).items():
            assert math.isnan(value) if values[name] is None else value == float(values[name])


def least_fitting_count(baskets, most, **options):
    """The least count, from the default up, that gives at most `most` itemsets and `most` rules."""
    options = options | {"limit": None}
    count = brute_force(baskets, **options)[1]
    while max(map(len, brute_force(baskets, min_count=count, **options)[2:])) > most:
        count += 1
    return count


def frequent_sets(baskets, min_count):
    """Each frequent set and its count, for baskets too long to list their subsets."""
    holders = {}
    for at, basket in enumerate(baskets):
        for item in basket:
            holders[item] = holders.get(item, 0) | 1 << at

    def grow(prefix, held, candidates):
        both = [(item, held & own) for item, own in candidates]
        frequent = [(item, own) for item, own in both if own.bit_count() >= min_count]
        for at, (item, own) in enumerate(frequent, 1):
            yield (*prefix, item), own.bit_count()
            yield from grow((*prefix, item), own, frequent[at:])

    return grow((), -1, sorted(holders.items()))


def confident_rules(counts):
    """Each rule of those sets with a confidence of a half or more, and its count."""
    for items, count in counts.items():
        for length in range(1, len(items)):
            for left in combinations(items, length):
                if 2 * count >= counts[left]:
                    yield (left, tuple(item for item in items if item not in left)), count
