"""The texts about options: their help, and messages that each interface spells in its own way."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import count
from string import Formatter
from typing import Any, NamedTuple

from msgspec import Meta


def about(description: str, **constraints: Any) -> Meta:
    """Return the annotation that gives an option its help text, and any of msgspec's limits."""
    return Meta(description=description, **constraints)


class Option(NamedTuple):
    """A mention of an option in an `OptionText`. It has a `value` if the text advises one.

    >>> import ruletide
    >>> str(ruletide.Option("min_count", 5))
    'min_count=5'
    """

    name: str
    value: Any = None

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value!r}"


class OptionText(str):
    """A string that knows which of its words are options. As a string, it has Python's keywords.

    It is made as by `str.format`, but a named field is an option, and a keyword gives its value.
    Positional values stay plain text, unless they are an `Option` or an `OptionText`.

    >>> from ruletide import OptionText
    >>> text = OptionText("{min_count} is above {}; try {min_support}", 40, min_support=0.1)
    >>> text
    'min_count is above 40; try min_support=0.1'
    >>> text.render(lambda option: f"--{option.name}")
    '--min_count is above 40; try --min_support'
    """

    parts: tuple[str | Option, ...]

    def __new__(cls, template: str, /, *values: Any, **option_values: Any) -> OptionText:
        formatter, positions = Formatter(), count()
        parts: list[str | Option] = []
        for literal, field, spec, conversion in formatter.parse(template):
            parts.append(literal)
            if field:
                parts.append(Option(field, option_values.get(field)))
            elif field is not None:
                value = formatter.convert_field(values[next(positions)], conversion)
                is_part = isinstance(value, Option | OptionText)
                parts.append(value if is_part else format(value, spec or ""))
        return cls.of(parts)

    @classmethod
    def of(cls, parts: Iterable[str | Option]) -> OptionText:
        """Concatenate plain text, options and other `OptionText`s."""
        flat = tuple(each for part in parts for each in getattr(part, "parts", [part]))
        text = str.__new__(cls, "".join(map(str, flat)))
        text.parts = flat
        return text

    def render(self, spell: Callable[[Option], str]) -> str:
        """Return the text with each option as `spell` writes it, such as a command-line flag."""
        return "".join(spell(part) if isinstance(part, Option) else part for part in self.parts)

    def __add__(self, other: str) -> OptionText:
        return self.of([self, other]) if isinstance(other, str) else NotImplemented

    def __radd__(self, other: str) -> OptionText:
        return self.of([other, self]) if isinstance(other, str) else NotImplemented

    def __reduce__(self) -> tuple[Any, ...]:
        return self.of, (self.parts,)
