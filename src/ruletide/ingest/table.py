"""What `read` returns: the baskets, and a report of how they were made."""

from __future__ import annotations

from dataclasses import dataclass, field

from ruletide.model.baskets import Baskets
from ruletide.model.event_table import EventTable
from ruletide.model.option_text import OptionText

#: Why a row of a data frame is left out, if it has nothing in place of a basket.
NO_BASKET = "no basket"


@dataclass
class Report:
    r"""What `read` found, left out and guessed. Print it for a summary.

    `rows` and `baskets` are the numbers read and made. `left_out` counts by reason, in `unit`s:
    rows, or items where a row holds a whole basket. `emptied` is the number of baskets that lost
    all their items that way, and were dropped. `guessed` has the value chosen for each option that
    was left open, and `notes` has any other remarks. `unused` has the column that `amount`, `price`
    or `customer` could name, where there is an evident one and the option was not given.

    >>> import ruletide
    >>> from pathlib import Path
    >>> _ = Path("sales.csv").write_text("Order,Item\n1,tea\n1,bun\n2,\n")
    >>> print(ruletide.read("sales.csv").report)
    Read 3 rows into 1 basket.
    Guessed: item 'Item', basket 'Order', layout long.
    Left out 1 row: no item.
    Dropped 1 basket with no item left.
    """

    rows: int = 0
    baskets: int = 0
    emptied: int = 0
    unit: str = "row"
    left_out: dict[str, int] = field(default_factory=dict)
    guessed: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    unused: dict[str, str] = field(default_factory=dict)

    @property
    def message(self) -> OptionText:
        """The report as text, in which the names of options are kept as data."""
        lines = [f"Read {plural(self.rows, 'row')} into {plural(self.baskets, 'basket')}."]
        if self.guessed:
            guesses = (f"{name.replace('_', ' ')} {value}" for name, value in self.guessed.items())
            lines.append(f"Guessed: {', '.join(guesses)}.")
        for why, n in self.left_out.items():
            lines.append(f"Left out {plural(n, 'row' if why == NO_BASKET else self.unit)}: {why}.")
        if self.emptied:
            lines.append(f"Dropped {plural(self.emptied, 'basket')} with no item left.")
        return OptionText.of(["\n".join(lines), *("\n" + note for note in self.notes)])

    def __str__(self) -> str:
        return self.message

    def add(self, other: Report) -> None:
        """Internal: take in what another report left out, guessed and noted."""
        for reason, n in other.left_out.items():
            self.left_out[reason] = self.left_out.get(reason, 0) + n
        self.guessed |= other.guessed
        self.notes += other.notes


@dataclass(frozen=True, eq=False, repr=False)
class Table(EventTable):
    r"""The baskets that `read` made, with their `report`.

    Baskets are in order of first appearance, and each holds an item once.

    >>> import ruletide
    >>> from pathlib import Path
    >>> _ = Path("sales.csv").write_text("Order,Item\n7,tea\n3,jam\n7,bun\n7,tea\n")
    >>> table = ruletide.read("sales.csv")
    >>> list(table), table.report.rows
    ([['bun', 'tea'], ['jam']], 4)
    """

    report: Report = field(default_factory=Report)

    def __post_init__(self) -> None:
        Baskets.__post_init__(self)


def plural(n: int, noun: str) -> str:
    """Return a count with its noun, as in `1 row` or `1,200 rows`."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"
