"""Small streams whose news is known, for the tests of how it reaches a user."""

import json

import ruletide

SIZE = 200


def baskets(seasons=(False, False, True, False, False)):
    """A block of `SIZE` for each season. In a true one, 50 baskets have galette."""
    usual = [["tea", "jam"], ["tea", "bun"], ["bun", "soup"], ["soup", "jam"], ["tea", "jam"]]
    return [
        usual[n % 5] + ["galette"] * (is_on and n % 4 == 0)
        for is_on in seasons
        for n in range(SIZE)
    ]


def messages(*seasons):
    return [json.dumps(basket).encode() for basket in baskets(*seasons)]


def stores():
    """The north has the season, and the south does not."""
    pairs = zip(baskets([True]), baskets([False]), strict=True)
    return [b for north, south in pairs for b in ([*north, "store=north"], [*south, "store=south"])]


def snapshots(**options):
    miner, found = ruletide.Miner(window=ruletide.Tumbling(SIZE), changes=True, **options), []
    miner.subscribe(found.append)
    miner.add_many(baskets())
    miner.flush()
    return found
