"""The query options, defined once for keywords, flags, settings files and URLs."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from ruletide.model.arrays import Bools, Floats
from ruletide.model.basket_packing import pack, unpack
from ruletide.model.errors import OptionError, Rejected
from ruletide.model.event import Item
from ruletide.model.itemsets import Kind
from ruletide.model.name_matching import unknown_name_message
from ruletide.model.option_text import Option, OptionText, about
from ruletide.model.rule import CORE_METRICS

DEFAULT_SUPPORT = Fraction(1, 100)
DEFAULT_COUNT = 5
DEFAULT_FINDINGS = 50
DEFAULT_ALPHA = 0.05  # for self-sufficient itemsets
DEFAULT_MAX_PATTERNS = 10_000_000
#: The options that say which items a rule may or must have.
SIDE_OPTIONS = ("antecedent", "consequent", "containing")
ITEM_OPTIONS = (*SIDE_OPTIONS, "exclude", "given")
_MAX_INT32 = 2**31 - 1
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

Positive = Annotated[int, Meta(ge=1)]
#: A caller may give the metric itself, which `QueryPlan` replaces with its name.
MetricName = Annotated[str, Meta(extra={"accepts": "str | Callable[..., Any]"})]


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


class Query(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """The query options of a miner or a snapshot, checked and with their defaults filled in.

    A share, such as `min_support`, is the exact fraction of the decimal that was typed. Raises
    `OptionError` if the options contradict each other.

    >>> import ruletide
    >>> ruletide.Miner(min_support=0.07).query.min_support
    Fraction(7, 100)
    """

    min_support: Annotated[
        Fraction | None,
        about(
            "The least share of baskets. With no min_count either, 0.01 and 5 both hold, "
            "and are raised if they would give over 100,000 rules or itemsets."
        ),
    ] = None
    min_count: Annotated[Positive | None, about("The least number of baskets.")] = None
    min_confidence: Annotated[Fraction, about("The least confidence of a rule.")] = Fraction(1, 2)
    min_length: Annotated[Positive | None, about("The fewest items in a rule or itemset.")] = None
    max_length: Annotated[Positive | None, about("The most items in a rule or itemset.")] = None
    max_consequent: Annotated[Positive | None, about("The most items on the right.")] = None
    algorithm: Annotated[str, about("How to mine. All give the same result.")] = "auto"
    metrics: Annotated[
        tuple[MetricName, ...], about("A column beyond support, confidence and lift.")
    ] = ()
    where: Annotated[tuple[str, ...], about("A comparison such as 'lift >= 1.2'.")] = ()
    sort_by: Annotated[MetricName, about("The metric that orders the rules, best first.")] = (
        "confidence"
    )
    limit: Annotated[Annotated[int, Meta(ge=0)] | None, about("Keep only the best few.")] = None
    antecedent: Annotated[tuple[Item, ...], about("An item or group allowed on the left.")] = ()
    consequent: Annotated[tuple[Item, ...], about("An item or group allowed on the right.")] = ()
    containing: Annotated[
        tuple[Item, ...], about("Keep rules with this item or group on either side.")
    ] = ()
    exclude: Annotated[tuple[Item, ...], about("An item or group to ignore.")] = ()
    given: Annotated[tuple[Item, ...], about("Mine only baskets with this item or group.")] = ()
    loose_items: Annotated[bool, about("Let the text 39 in these options name the int 39.")] = False
    by: Annotated[str | None, about("A tag: a snapshot for each of its values.")] = None
    min_baskets: Annotated[Positive | None, about("Leave out groups with fewer baskets.")] = None
    taxonomy: Annotated[Any, about("A table of products, then ever wider groups.")] = None
    level: Annotated[tuple[str, ...], about("A level of the taxonomy to mine; else all.")] = ()
    across: Annotated[
        str | None, about("A level of the taxonomy: keep what joins different groups of it.")
    ] = None
    findings: Annotated[
        bool | Annotated[int, Meta(ge=0, le=_MAX_INT32)],
        about("Find bundles and substitutes: the best 50 of each, or that many."),
    ] = False
    itemsets: Annotated[Kind, about("The itemsets that rules come from.")] = "all"
    top_k: Annotated[Positive | None, about("Only the rules of highest count.")] = None
    prune: Annotated[
        Literal["redundant"] | None, about("Drop a rule if a shorter one is as confident.")
    ] = None
    alpha: Annotated[
        Annotated[float, Meta(gt=0, le=1)] | None,
        about("Keep rules significant at this level. Self-sufficient itemsets default to 0.05."),
    ] = None
    adjust: Annotated[
        Literal["layered", "holm", "bonferroni", "bh", "none"],
        about("How alpha allows for many tests."),
    ] = "layered"
    rules: Annotated[bool, about("Make rules, and not only itemsets.")] = True
    max_patterns: Annotated[
        Annotated[int, Meta(ge=1, le=_MAX_INT32)],
        about("Refuse an answer with more itemsets or rules."),
    ] = DEFAULT_MAX_PATTERNS

    def __post_init__(self) -> None:
        if self.findings is True:  # or else this query would equal one that asks for 1
            msgspec.structs.force_setattr(self, "findings", DEFAULT_FINDINGS)
        if self.min_support is not None and not 0 < self.min_support <= 1:
            text = "{min_support} is a share of the baskets, above 0 and at most 1, not {:g}"
            text += "; for a number of baskets, use {min_count}" * (self.min_support > 1)
            raise OptionError(OptionText(text, float(self.min_support)))
        if not 0 <= self.min_confidence <= 1:
            text = "{min_confidence} is a share from 0 to 1, not {:g}"
            raise OptionError(OptionText(text, float(self.min_confidence)))
        if self.min_length and self.max_length and self.min_length > self.max_length:
            text = "{min_length} {} is above {max_length} {}"
            raise OptionError(OptionText(text, self.min_length, self.max_length))
        for name in "level", "across":
            if getattr(self, name) and self.taxonomy is None:
                text = "{} names a column of a taxonomy, and none is given"
                raise OptionError(OptionText(text, Option(name)))
        if self.min_baskets and self.by is None:
            raise OptionError(OptionText("{min_baskets} leaves out small groups, so it needs {by}"))
        if self.top_k and self.adjusts_for_mined_rules and not self.has_stated_support:
            text = "{adjust} with {top_k} needs {min_support} or {min_count}, which sets the rules"
            raise OptionError(OptionText(text + " to test", adjust=self.adjust))
        self.conditions  # noqa: B018 - parsed now, so that a bad one is refused early

    def override(self, options: Mapping[str, Any]) -> Query:
        """Return this query with other values, which may be text. None restores a default.

        Raises `OptionError` for an unknown option or a bad value.
        """
        if not options:
            return self
        values = msgspec.structs.asdict(self)
        if options.get("by", self.by) is None:  # the least size of a group goes with the groups
            values["min_baskets"] = None
        for name, value in options.items():
            if name not in _FIELDS:
                raise OptionError(unknown_name_message("option", name, _FIELDS))
            values[name] = _FIELDS[name].default if value is None else _convert(name, value)
        return Query(**values)

    def options(self) -> dict[str, Any]:
        """Return the options that are not at their defaults, as plain values for `override`.

        `alpha` always comes with `adjust`, since a saved `alpha` alone was adjusted by Holm.
        """
        given = {n: v for n, v in msgspec.structs.asdict(self).items() if v != _FIELDS[n].default}
        given |= {"adjust": self.adjust} if self.alpha else {}
        return msgspec.json.decode(msgspec.json.encode(given, enc_hook=str))  # type: ignore[no-any-return]

    @cached_property
    def conditions(self) -> list[Condition]:
        """Internal: the comparisons in `where`, parsed."""
        return [condition for text in self.where for condition in parse_conditions(text)]

    @cached_property
    def columns(self) -> list[str]:
        """The names of the metrics to compute: those asked for, and any that filter or sort."""
        used = (*CORE_METRICS, *self.metrics, *(c.metric for c in self.conditions), self.sort_by)
        return [name for name in dict.fromkeys(used) if name != "count"]

    @property
    def levels(self) -> Sequence[str]:
        """The taxonomy levels to mine: those in `level`, or else all."""
        return self.level or (self.taxonomy.levels if self.taxonomy else ())

    @property
    def has_sides(self) -> bool:
        """Whether any of `antecedent`, `consequent` and `containing` is given."""
        return bool(self.antecedent or self.consequent or self.containing)

    @property
    def has_stated_support(self) -> bool:
        """Whether `min_support` or `min_count` is given."""
        return self.min_support is not None or self.min_count is not None

    @property
    def has_default_support(self) -> bool:
        """Whether no option sets the count, so that it may be raised."""
        return not self.has_stated_support and not self.top_k

    @property
    def adjusts_for_mined_rules(self) -> bool:
        """Whether `alpha` tests all the rules that reach the support, confident or not."""
        return self.alpha is not None and self.adjust != "layered"

    @property
    def is_monotone(self) -> bool:
        """Whether a higher count only ever removes results.

        Which sets are maximal or self-sufficient depends on which supersets reach the count.
        """
        depends_on_supersets = self.itemsets in ("maximal", "self-sufficient")
        return not (depends_on_supersets or self.adjusts_for_mined_rules)

    def threshold(self, n_baskets: int) -> int:
        """Return the count that makes an itemset frequent among `n_baskets`."""
        support, count = self.min_support, self.min_count
        if self.has_default_support:
            support, count = DEFAULT_SUPPORT, DEFAULT_COUNT
        return max(count or 1, math.ceil((support or 0) * n_baskets))


_FIELDS = {field.name: field for field in msgspec.structs.fields(Query)}


def _convert(name: str, value: Any) -> Any:
    """Return a caller's value for an option as the type that `Query` holds."""
    field = _FIELDS[name]
    if isinstance(field.default, tuple):
        is_several = isinstance(value, Iterable) and not isinstance(value, str)
        value = list(value) if is_several else [value]
        if name in SIDE_OPTIONS and not value:
            text = "{} names no item; to allow any, leave it out or pass None"
            raise OptionError(OptionText(text, Option(name)))
        if name in ITEM_OPTIONS:
            try:
                return tuple(unpack(pack(value)))
            except Rejected as error:
                raise OptionError(OptionText("{}: {}", Option(name), error.detail)) from None
    elif isinstance(value, np.integer | np.bool_ | np.float64 | np.str_):
        value = value.item()
    try:
        return msgspec.convert(value, field.type, strict=False, dec_hook=_exact_fraction)
    except msgspec.ValidationError as error:
        raise OptionError(OptionText("{} can't be {!r}: {}", Option(name), value, error)) from None


def _exact_fraction(_: type, value: Any) -> Fraction:
    """Return the number as it was typed, so that 0.07 is 7/100. Text may be like `1/3`."""
    try:
        numerator, _slash, denominator = str(value).partition("/")
        if denominator:
            return Fraction(int(numerator), int(denominator))
        decimal = Decimal(numerator)
        if abs(decimal.adjusted()) < 400:  # a larger exponent is too slow to expand
            return Fraction(decimal)
    except (ArithmeticError, ValueError):
        pass
    raise ValueError("expected a number such as 0.05")
