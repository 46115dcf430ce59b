"""What a sale has besides its items: money, quantities and a customer, as they are stored."""

from __future__ import annotations

import reprlib
from decimal import ROUND_HALF_EVEN, Decimal, InvalidOperation
from hashlib import blake2b
from numbers import Integral, Real
from typing import NamedTuple

from ruletide.model.arrays import Longs, Rows
from ruletide.model.errors import Rejected
from ruletide.model.name_matching import fold

#: Money is stored as a whole number of ten-thousandths.
MONEY_SCALE = 10_000
#: One line's money must be less than this, so that a window's sums fit in an int64.
MAX_AMOUNT = 10**11
#: A quantity must be less than this, so that whole ones sum exactly.
MAX_QUANTITY = 10**15
#: An item is sold if its quantities sum to this or more. Less is rounding, as in 0.1 + 0.2 - 0.3.
MIN_QUANTITY = 5e-10
#: The key of a basket with no customer, which counts as a customer of its own.
NO_CUSTOMER = 0


class BasketValues(NamedTuple):
    """Internal: some baskets with their money and customers. A column that none has is None."""

    rows: Rows  # item ids, each once in a row
    amounts: Longs | None  # for each of `rows.values`
    customers: Longs | None  # for each row


def money_units(amount: object) -> int:
    """Return an amount in ten-thousandths, rounded half to even. Raises `Rejected` if it is none.

    A float stands for its shortest decimal, so 2.1 is exactly 2.1000.
    """
    try:
        if isinstance(amount, Real | Decimal | str) and not isinstance(amount, bool):
            exact = amount if isinstance(amount, Decimal) else Decimal(str(amount))
            if exact.copy_abs() < MAX_AMOUNT:
                return int(exact.quantize(Decimal("0.0001"), ROUND_HALF_EVEN) * MONEY_SCALE)
    except (InvalidOperation, ValueError):
        pass
    problem = f"an amount is a number below {MAX_AMOUNT:,}, not {reprlib.repr(amount)}"
    raise Rejected("malformed", problem)


def customer_key(customer: object) -> int:
    """Return the 63-bit hash that stands for a customer, so that no id is kept.

    Case and spacing don't matter, and 7, "7" and "7.0" are one customer. A blank is `NO_CUSTOMER`.
    Raises `Rejected`, without quoting it, for an id that is neither text nor a whole number.
    """
    if customer is None or customer != customer:  # a data frame's missing value is NaN
        return NO_CUSTOMER
    is_whole = isinstance(customer, Integral) or (isinstance(customer, float) and customer % 1 == 0)
    if isinstance(customer, bool) or not (is_whole or isinstance(customer, str)):
        raise Rejected("malformed", f"a customer is text or an int, not {type(customer).__name__}")
    text = fold(str(customer))
    if text.endswith(".0") and text[:-2].isdigit():
        text = text[:-2]
    if not text:
        return NO_CUSTOMER
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest) >> 1 or 1
