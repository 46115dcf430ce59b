"""`ruletide evaluate`: how often each way of recommending finds an item that was hidden."""

from __future__ import annotations

import sys
from collections.abc import Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
import typer

import ruletide
from ruletide.cli import flag_groups as groups
from ruletide.cli.mine import read_files
from ruletide.cli.terminal import notify, progress, show, with_flags
from ruletide.model.errors import OptionError, TooManyPatterns
from ruletide.model.event import Item

if TYPE_CHECKING:
    from ruletide.query.recommending.evaluation import Holdout, MethodScore

#: More carts would narrow the margins to no purpose.
_MAX_CARTS = 20_000


def evaluate(
    files: Annotated[list[str], typer.Argument(metavar="FILE", help="Sales, as for mine.")],
    query: groups.QueryFlags,
    reading: groups.ReadFlags,
    plugins: groups.PluginFlags,
    k: Annotated[int, typer.Option("-k", metavar="N", min=1, help="Items to offer a cart.")] = 5,
    test_share: Annotated[
        float,
        typer.Option(
            metavar="NUMBER",
            show_default=False,
            help="The share of baskets, the latest, that are tested. Default: a sixth.",
        ),
    ] = 1 / 6,
    format: Annotated[Literal["table", "json"], typer.Option(help="How to write it.")] = "table",
) -> None:
    """Test recommendations on your own sales, beside bestsellers and the mined rules.

    It learns from the earlier baskets, and hides one item in each later one.
    """
    from ruletide.hooks.registry import Registry
    from ruletide.query.plan import QueryPlan
    from ruletide.query.recommending.evaluation import Holdout

    if not 0 < test_share < 1:
        raise OptionError(f"--test-share is above 0 and below 1, not {test_share:g}")
    if "by" in query:
        raise OptionError("evaluate does not take --by; test one group with --given TAG=VALUE")
    plan = QueryPlan.of(Registry(plugins.plugin), plugins.settings(), query)
    baskets = read_files(files, reading | {"takes_dates": True}, plugins.plugin)
    holdout = Holdout.of(baskets, plan.query, test_share, _MAX_CARTS)
    query = query | {"taxonomy": plan.query.taxonomy}  # so that its file is read once
    with progress("Evaluating"):
        scores = [holdout.score(*method) for method in _methods(holdout, k, plugins, query)]
        n_substitutes = holdout.count_substitutes(plan)
    n_earlier, n_carts = len(holdout.earlier), len(holdout.carts)
    if format == "json":
        counts = {"k": k, "trained_on": n_earlier, "carts": n_carts, "substitutes": n_substitutes}
        typer.echo(msgspec.json.encode(counts | {"methods": scores}))
        return
    order = "in the file" if baskets.times is None else "by time"
    print(f"Learnt from the first {n_earlier:,} baskets {order}.")
    print(f"Hid one item in each of {n_carts:,} later ones, and made up to {k} offers.")
    _show_scores(scores)
    if (share := n_substitutes / n_carts) >= 0.01:
        print(f"{share:.0%} of the hidden items were substitutes for something in the cart.")
        print("recommend never offers those.")


def _methods(
    holdout: Holdout, k: int, plugins: groups.PluginOptions, query: dict[str, Any]
) -> Iterator[tuple[str, list[list[Item]]]]:
    """Yield each method's name, and its offers for each cart."""
    from ruletide.hooks.registry import Registry
    from ruletide.query.recommending.request import RecommendRequest

    with_customers = RecommendRequest(holdout.carts, k)
    for name in reversed(Registry(plugins.plugin).recommenders):
        chosen = [*plugins.plugin, _keeping_only(name)]
        miner = ruletide.Miner(plugins=chosen, settings=plugins.settings(), **query)
        miner.add_many(holdout.earlier)
        label = f"recommend ({name})"
        if any(cart.customer for cart in holdout.carts):
            yield f"{label}, by customer", _items(miner.answer_carts(with_customers))
        yield label, _items(miner.recommend_many([cart.items for cart in holdout.carts], k))
    yield "bestsellers", [holdout.bestsellers_for(cart, k) for cart in holdout.carts]
    try:
        snapshot, products = miner.snapshot(), {*holdout.bestsellers}
    except TooManyPatterns as error:
        notify(f"The rules are left out: {with_flags(error)}", "yellow")
        return
    # Rules may lead to tags and groups, which are never hidden, so those don't use up an offer.
    limit = k + len({*snapshot.rules.sets.labels} - products)
    offers = _items([snapshot.recommend(cart.items, limit) for cart in holdout.carts])
    yield "mined rules", [[item for item in each if item in products][:k] for each in offers]


def _items(answers: Sequence[Sequence[ruletide.Recommendation]]) -> list[list[Item]]:
    return [[offer.item for offer in offers] for offers in answers]


def _keeping_only(name: str) -> object:
    """Return a plugin that drops every recommender but one."""

    class KeepOnly:
        @ruletide.hookimpl(wrapper=True, tryfirst=True)
        def ruletide_recommenders(self) -> Generator[None, list[list[Any]], list[list[Any]]]:
            return [[each for each in found if each.name == name] for found in (yield)]

    return KeepOnly()


def _show_scores(scores: Sequence[MethodScore]) -> None:
    from ruletide.results.text_table import TextColumn, TextTable

    shares = {
        "hit rate": [f"{each.hit_rate:.1%} ± {100 * each.margin:.1f}" for each in scores],
        "carts covered": [f"{each.cart_coverage:.1%}" for each in scores],
        "items covered": [f"{each.item_coverage:.1%}" for each in scores],
    }
    methods = TextColumn("method", [each.method for each in scores], left=True)
    show(TextTable(methods, *(TextColumn(*column) for column in shares.items())), sys.stdout)
