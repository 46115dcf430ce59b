"""Every error that ruletide raises on purpose."""

from __future__ import annotations

from typing import Literal

from ruletide.model.option_text import Option, OptionText

Reason = Literal["malformed", "late", "conflict", "unknown_id", "future"]


class RuletideError(Exception):
    """The base of all ruletide's errors."""

    @property
    def message(self) -> OptionText:
        """The text of the error, with the options that it mentions marked as such."""
        first = self.args[0] if self.args else None
        return first if isinstance(first, OptionText) else OptionText.of([str(self)])

    @property
    def options(self) -> tuple[str, ...]:
        """The names of the options that the error mentions, in order."""
        return tuple(dict.fromkeys(p.name for p in self.message.parts if isinstance(p, Option)))


class OptionError(RuletideError, ValueError):
    """An option is unknown, or its value makes no sense."""


class InputError(RuletideError, ValueError):
    """The data can't be read as baskets."""


class Rejected(InputError):
    """An event was refused, and changed no basket.

    `index` is its place among the baskets of that call, and `applied` is how many before it
    took effect. If it `is_stray`, it was applied earlier, and later events showed that its time is
    far from theirs; that is reported to a hook or the log, and never raised.
    """

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail
        self.event: object = None
        self.index = self.applied = 0
        self.in_batch = self.is_stray = False

    def __str__(self) -> str:
        if not self.in_batch:
            return f"the basket was refused: {self.detail}"
        return f"basket {self.index} was refused ({self.applied} before it applied): {self.detail}"


class TooManyPatterns(RuletideError):
    """The answer would hold more than `max_patterns` itemsets, or rules."""


class SearchTooLarge(TooManyPatterns):
    """The answer might be within `max_patterns`, but the way to it is not."""


class StateError(RuletideError):
    """Saved state can't be read or written."""


class PluginError(RuletideError):
    """A plugin failed, broke its contract, or clashes with another."""
