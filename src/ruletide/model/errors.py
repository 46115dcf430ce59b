"""Every error that ruletide raises on purpose."""

from __future__ import annotations

from typing import Literal

from ruletide.model.option_text import Option, OptionText

Reason = Literal["malformed", "late", "conflict", "unknown_id", "future"]


class RuletideError(Exception):
    """The base of every error that ruletide raises on purpose.

    >>> import ruletide
    >>> try:
    ...     ruletide.Miner(min_length=3, max_length=2)
    ... except ruletide.RuletideError as error:
    ...     print(error.options)
    ('min_length', 'max_length')
    """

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
    """An option is unknown, or its value is not valid.

    >>> import ruletide
    >>> ruletide.Miner(min_confidence=2)
    Traceback (most recent call last):
    ruletide.model.errors.OptionError: min_confidence is a share from 0 to 1, not 2
    """


class InputError(RuletideError, ValueError):
    """The data can't be read as baskets.

    >>> import ruletide
    >>> ruletide.mine(7)
    Traceback (most recent call last):
    ruletide.model.errors.InputError: expected a list of baskets, not 7
    """


class Rejected(InputError):
    """An event was refused, and changed no basket.

    `reason` is one of a few fixed words, `detail` explains it, and `event` is what was refused.
    In a batch, `index` is the event's place and `applied` counts the events before it that took
    effect. `is_stray` marks a basket that was applied, and was taken out again when later events
    showed its time to be far from theirs. A stray goes to a hook or the log, and is never raised.

    >>> import ruletide
    >>> try:
    ...     ruletide.Miner().remove("r1")
    ... except ruletide.Rejected as error:
    ...     print(error.reason)
    unknown_id
    """

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail
        self.event: object = None
        self.index = self.applied = 0
        self.in_batch = self.is_stray = False

    def __str__(self) -> str:
        return str(self.message)

    @property
    def message(self) -> OptionText:
        """The text of the error, with the options that `detail` mentions marked as such."""
        if not self.in_batch:
            return OptionText("the basket was refused: {}", self.detail)
        text = "basket {} was refused ({} before it applied): {}"
        return OptionText(text, self.index, self.applied, self.detail)


class TooManyPatterns(RuletideError):
    """The answer would hold more than `max_patterns` itemsets or rules.

    >>> import ruletide
    >>> ruletide.mine([range(10)], min_count=1, max_patterns=100)
    Traceback (most recent call last):
    ruletide.model.errors.TooManyPatterns: ...
    """


class SearchTooLarge(TooManyPatterns):
    """The answer might fit in `max_patterns`, but the search for it does not."""


class StateError(RuletideError):
    """Saved state can't be read or written.

    >>> import ruletide
    >>> ruletide.Miner.load("nowhere")
    Traceback (most recent call last):
    ruletide.model.errors.StateError: there is no saved state in nowhere
    """


class PluginError(RuletideError):
    """A plugin failed, broke its contract, or clashes with another. The message names it.

    >>> import ruletide
    >>> ruletide.Miner(plugins=[object()])
    Traceback (most recent call last):
    ruletide.model.errors.PluginError: the plugin 'object' has no function marked with ...
    """
