"""Parses the comparisons of the option `where`. They are never run as code."""

from __future__ import annotations

import operator
import re
from typing import NamedTuple

from ruletide.model.arrays import Bools, Floats
from ruletide.model.errors import OptionError
from ruletide.model.option_text import OptionText

_OPERATORS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
}
_NUMBER = r"[-+]?(?:inf|(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)"
_CONDITION = re.compile(rf"(\w+)\s*({'|'.join(_OPERATORS)})\s*({_NUMBER})")


class Condition(NamedTuple):
    """A comparison of a metric with a number, such as `lift >= 1.2`."""

    metric: str
    comparison: str
    value: float

    def holds(self, values: Floats) -> Bools:
        """Return which values pass. NaN fails every comparison, even `!=`."""
        return _OPERATORS[self.comparison](values, self.value) & (values == values)  # type: ignore[no-any-return]


def parse_conditions(text: str) -> list[Condition]:
    """Parse comparisons joined by `and` or commas. Raises `OptionError` if one is malformed."""
    conditions = []
    for part in re.split(r",|\band\b", text):
        if not (match := _CONDITION.fullmatch(part.strip())):
            template = "{where}: can't read {!r}; write a metric, one of {}, and a number, such as "
            message = OptionText(template, part.strip(), " ".join(_OPERATORS))
            raise OptionError(message + "'lift >= 1.2'")
        conditions.append(Condition(match[1], match[2], float(match[3])))
    return conditions
