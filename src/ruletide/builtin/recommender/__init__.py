"""The built-in recommender."""

from __future__ import annotations

from ruletide.hooks.recommender import Recommender, Scorer
from ruletide.hooks.registry import hookimpl
from ruletide.model.baskets import Baskets


class Ease:
    """Regresses each item on the others (Steck 2019), and re-ranks by trend and customer."""

    name = "ease"

    def fit(self, baskets: Baskets) -> Scorer:
        from ruletide.builtin.recommender.training import train  # here, since it loads kernels

        return train(baskets).score


@hookimpl(tryfirst=True)
def ruletide_recommenders() -> list[Recommender]:
    return [Ease()]
