"""Telling the log, once each, what a stream's reader has guessed, left out or found in doubt."""

from __future__ import annotations

from logging import Logger

from ruletide.ingest.mapping import Fields
from ruletide.ingest.table import Report
from ruletide.ingest.voids import VOIDED
from ruletide.model.option_text import OptionText
from ruletide.model.times import Span
from ruletide.windows.processor import Stats


class ReadingLog:
    """Logs what is new since `stats`, which are the window's as the run starts."""

    def __init__(self, log: Logger, fields: Fields, stats: Stats) -> None:
        self._log, self._fields, self._at_start = log, fields, stats
        self._told: set[str] = set()

    def tell(self, report: Report, stats: Stats) -> None:
        """Log what a batch's report has, and what the window's `stats` show after it."""
        guesses = [f"{name.replace('_', ' ')} {value}" for name, value in report.guessed.items()]
        if guesses := list(filter(self._is_new, guesses)):
            self._log.info("Guessed: %s.", ", ".join(guesses))
        notes, doubts = [], list(report.notes)
        if VOIDED in report.left_out:
            note = "Leaving out lines that are {}. To count them, use {keep_voided}."
            notes.append(OptionText(note, VOIDED, keep_voided=True))
        if stats.reused_ids > self._at_start.reused_ids:
            note = (
                "An id that comes again {} or more later starts another basket. If each id is one "
                "basket, use {basket_span}."
            )
            notes.append(OptionText(note, Span(self._fields.span, False), basket_span="all"))
        if stats.distant_lines > self._at_start.distant_lines and not self._fields.basket_span:
            doubts.append(_DISTANT_LINES)
        for note in filter(self._is_new, notes):
            self._log.info("%s", note)
        for note in filter(self._is_new, doubts):
            self._log.warning("%s", note)

    def _is_new(self, text: str) -> bool:
        is_new = text not in self._told
        self._told.add(text)
        return is_new


_DISTANT_LINES = OptionText(
    "A line joined a basket that is dated an hour or more from it. If the numbers start again, use "
    "{basket_span}, or a shorter span; if two shops share them, add the shop to {basket}.",
    basket_span="6h",
)
