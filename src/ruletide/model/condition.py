"""The comparisons of `where`. They are parsed, never run as code."""

from __future__ import annotations

import operator
import re
from typing import NamedTuple

from ruletide.model.arrays import Bools, Floats
from ruletide.model.errors import OptionError

_COMPARE = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
}
_NUMBER = r"[-+]?(?:inf|(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)"
_CONDITION = re.compile(rf"(\w+)\s*({'|'.join(_COMPARE)})\s*({_NUMBER})")


class Condition(NamedTuple):
    metric: str
    comparison: str
    value: float

    def holds(self, values: Floats) -> Bools:
        """An undefined value fails every comparison, `!=` too."""
        return _COMPARE[self.comparison](values, self.value) & (values == values)  # type: ignore[no-any-return]


def parse_conditions(text: str) -> list[Condition]:
    """One comparison, or several joined by `and` or commas."""
    conditions = []
    for part in re.split(r",|\band\b", text):
        match = _CONDITION.fullmatch(part.strip())
        if not match:
            raise OptionError(
                f"where: can't read {part.strip()!r}; write a metric, one of "
                f"{' '.join(_COMPARE)}, and a number, such as 'lift >= 1.2'"
            )
        conditions.append(Condition(match[1], match[2], float(match[3])))
    return conditions
