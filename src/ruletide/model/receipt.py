"""`Receipt`: one basket of a window, as `Miner.baskets` returns it."""

from __future__ import annotations

import math
from datetime import datetime

import msgspec

from ruletide.model.event import BasketId, Item


class Receipt(msgspec.Struct, frozen=True, gc=False):
    """A basket as the window counts it, after any corrections. It never names its customer.

    `items` are sorted, and `amounts` has the money on each one's line. `id`, `time` and `amounts`
    are None where the window has none.

    >>> import ruletide
    >>> miner = ruletide.Miner()
    >>> miner.add(["tea", "jam"], id="r1", amounts=[2.1, 3])
    >>> miner.baskets("tea")[0]
    Receipt(id='r1', time=None, items=('jam', 'tea'), amounts=(3.0, 2.1))
    """

    id: BasketId | None
    time: datetime | None
    items: tuple[Item, ...]
    amounts: tuple[float, ...] | None = None

    @property
    def amount(self) -> float | None:
        """The money on all the lines, or None if there are no amounts."""
        return None if self.amounts is None else round(math.fsum(self.amounts), 4)
