"""What a sample of cells looks like: items, ids, times, quantities, lists, or yes and no."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from ruletide.model.name_matching import fold

ITEM_SEPARATORS = ",;|\n"
# How a one-hot cell says yes or no. Any other number is a quantity.
TRUE_CELLS = frozenset({"1", "1.0", "true", "t", "yes", "y", "x"})
FALSE_CELLS = frozenset({"0", "0.0", "false", "f", "no", "n", "?", ""})

NUMBER = r"[-−(]?[\d.,]+[-)]?"
SMALL_INTEGER = r"-?(0|[1-9]\d{0,2})([.,]0+)?"
DATE = r"\d{1,4}[-/. ](\d\d?|[^\W\d]{3,9})[-/. ]\d{2,4}|[^\W\d]{3,9} \d\d?, \d{4}"
TIME = rf"({DATE})([ T,]+\d\d?[:.]\d\d.*)?|\d\d?:\d\d(:\d\d\S*)?( ?[APap][Mm])?"
FIGURE = f"{NUMBER}|{TIME}"
# pandas writes whole ids as 17.0, so one zero is no sign of money.
_MONEY = r"[-−(]?(\d+[.,](?!0$)\d\d?|[$€£¥] ?-?[\d.,]+|[\d.,]+ ?[$€£¥%])\)?"
# How a line starts or ends in XML, JSON, SQL, a log or a program. `size=L` may be an item.
_MARKUP = r"(?s)[@%<{}]\D.*|.*[{};>:(]|.* = .*|(--|//|/\*|#+ ).*|.*\d\d:\d\d:\d\d\S* \D{4}.*"
_DECLARATION = re.compile(r"(?i)@relation |@attribute |<\?xml|<!doctype|insert into |create table ")
#: Only this much of each end of a cell is matched, so that no pattern is slow on a long one.
_END_LENGTH = 100


def is_boolean(cell: str) -> bool:
    """Return whether a cell says yes or no, as in a one-hot table."""
    return cell.lower() in TRUE_CELLS or cell.lower() in FALSE_CELLS


def share_matching(cells: Iterable[str], pattern: str) -> float:
    """Return the share of the filled cells that match a pattern, or 0 if none is filled."""
    counts, matches = Counter(filter(None, map(str.strip, cells))), re.compile(pattern).fullmatch
    return sum(n for cell, n in counts.items() if matches(_ends(cell))) / (counts.total() or 1)


def _ends(cell: str) -> str:
    return cell if len(cell) <= 2 * _END_LENGTH else cell[:_END_LENGTH] + cell[-_END_LENGTH:]


def are_times(cells: Sequence[str]) -> bool:
    """Return whether cells are dates, times of day, or both."""
    return share_matching(cells, TIME) > 0.8


def are_labels(cells: Sequence[str]) -> bool:
    """Return whether cells could name things, unlike blanks, money, times, or yes and no."""
    filled = [cell for cell in cells if cell.strip()]
    # A few rows may all be of receipt 1, or of product 1.
    is_flag = sum(map(is_boolean, filled)) > 0.8 * len(filled) and set(filled) != {"1"}
    return bool(filled) and not is_flag and share_matching(filled, f"{_MONEY}|{TIME}") < 0.3


def are_item_names(cells: Sequence[str]) -> bool:
    """Return whether cells from all over some rows are items, and not a table's or a program's."""
    words = [cell for cell in cells if not re.fullmatch(r"[^\s\d]*\d\S*", cell)]
    # Ids, counts and prices among words are a table's other columns.
    is_mixed = 0.1 * len(cells) < len(words) < 0.85 * len(cells)
    is_flags = 2 * sum(map(is_boolean, words)) > len(cells) or all(map(is_boolean, cells))
    is_other = is_markup(cells) or share_matching(cells, f"{_MONEY}|{TIME}") > 0.05
    return not (is_mixed or is_flags or is_other)


def is_markup(cells: Sequence[str]) -> bool:
    """Return whether cells are pieces of ARFF, XML, JSON, SQL or other text that is no table."""
    return share_matching(set(cells), _MARKUP) > 0.15 or any(map(_DECLARATION.match, cells))


def are_quantities(cells: Sequence[str]) -> bool:
    """Return whether cells count things: most are small whole numbers, many are 1, and few 0."""
    return (
        share_matching(cells, r"[-−(]?[1-9]\d?([.,]0+)?[-)]?") > 0.6
        and share_matching(cells, r"[-−(]?1([.,]0+)?[-)]?") > 0.05
        and share_matching(cells, r"-?0([.,]0+)?") < 0.1
    )


def are_marks(cells: Sequence[str]) -> bool:
    """Return whether cells could be a one-hot column: yes and no, or numbers among many a no."""
    others = [cell for cell in cells if not is_boolean(cell)]
    n_noes = sum(cell.lower() in FALSE_CELLS for cell in cells)
    return not others or (share_matching(others, NUMBER) == 1 and 3 * n_noes >= len(cells))


def are_bracketed_lists(cells: Sequence[str]) -> bool:
    """Return whether cells are lists as Python or JSON prints them, unlike `[Promo] tea [L]`."""
    all_bracketed = all(re.fullmatch(r"""\[(['"].*|[^][]*)\]""", cell) for cell in cells)
    return all_bracketed and any(re.search("[,'\"]", cell) for cell in cells)


def list_separators(cells: Iterable[str], marks: str = ITEM_SEPARATORS) -> list[str]:
    """Return the marks at which many of the distinct cells split into lists of items.

    In lists an item turns up in several places. In `tea, green` and `tea, black` it does not.
    """
    distinct = {re.sub(r"\([^()]*\)", "", cell) for cell in set(cells)} - {""}
    if share_matching(distinct, r"\W*+\d[\d. ]*+(,\d+)?\W*") > 0.9:  # The comma is a decimal mark.
        return []
    found = []
    for mark in marks:
        lists = [[*map(fold, cell.split(mark))] for cell in distinct if mark in cell]
        if 3 * len(lists) >= len(distinct) > 0:
            places = defaultdict(set, {fold(cell): {-1} for cell in distinct if mark not in cell})
            for parts in lists:
                for place, part in enumerate(parts):
                    places[part].add(place)
            n_moving = sum(any(len(places[part]) > 1 for part in parts) for parts in lists)
            found += [mark] * (2 * n_moving >= len(lists))
    return found
