"""What `read` returns: the baskets, and an account of how they were made."""

from __future__ import annotations

from dataclasses import dataclass, field

from ruletide.model.baskets import Baskets


@dataclass
class Report:
    """What was read, left out and guessed.

    `left_out` counts by reason, in `unit`s: rows, or items where a row holds a whole basket.
    `emptied` is the number of baskets that lost all their items that way, and were dropped.
    """

    rows: int = 0
    baskets: int = 0
    emptied: int = 0
    unit: str = "row"
    left_out: dict[str, int] = field(default_factory=dict)
    guessed: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [f"Read {counted(self.rows, 'row')} into {counted(self.baskets, 'basket')}."]
        if self.guessed:
            guesses = (f"{name.replace('_', ' ')} {value}" for name, value in self.guessed.items())
            lines.append(f"Guessed: {', '.join(guesses)}.")
        lines += [f"Left out {counted(n, self.unit)}: {why}." for why, n in self.left_out.items()]
        if self.emptied:
            lines.append(f"Dropped {counted(self.emptied, 'basket')} with no item left.")
        return "\n".join(lines + self.notes)


@dataclass(frozen=True, eq=False, repr=False)
class Table(Baskets):
    """Baskets in order of first appearance, each holding an item once, and their `report`."""

    report: Report = field(default_factory=Report)


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"
