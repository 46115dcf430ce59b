"""The options of `read`, from which the command line derives its flags."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self, TypeAlias

import msgspec

from ruletide.ingest.mapping import Fields
from ruletide.model.errors import OptionError
from ruletide.model.option_text import Option, OptionText, about
from ruletide.model.times import zone_of

Layout: TypeAlias = Literal["long", "baskets", "onehot"]


class ReadOptions(Fields, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How to read a table as baskets: the mapping, and what only a file needs."""

    layout: Annotated[
        Layout | None,
        about("A row per item (long), a row per basket, or a column per item (onehot)."),
    ] = None
    file_type: Annotated[
        str | None,
        about("The type of file, where its name doesn't tell: csv, dat, json, xlsx, arff..."),
    ] = None
    encoding: Annotated[str, about("The encoding of a text file.")] = "utf-8"
    separator: Annotated[str | None, about("The character between fields, or 'tab'.")] = None
    header: Annotated[
        int | None, about("The line of the column names; 0 for none, which names them 1, 2, ...")
    ] = None
    sheet: Annotated[str | None, about("The sheet of a workbook to read.")] = None
    timezone: Annotated[
        str | None, about("The clock by which times with a zone give tags. Default: UTC.")
    ] = None

    @classmethod
    def parse(cls, keywords: Mapping[str, Any]) -> Self:
        """Return a caller's keywords as options. Raises `OptionError` if one is unknown or bad.

        None means the default, and one name stands for a tuple of one.
        """
        given = {name: value for name, value in keywords.items() if value is not None}
        for name in ("basket", "tag", "time", "skip"):
            if isinstance(names := given.get(name), Iterable):
                given[name] = (names,) if isinstance(names, str) else tuple(names)
        if given.get("separator") in ("tab", r"\t"):
            given["separator"] = "\t"
        try:
            return msgspec.convert(given, cls)
        except msgspec.ValidationError as error:
            if isinstance(error.__cause__, OptionError):  # raised by `__post_init__`
                raise error.__cause__ from None
            problem, _, name = str(error).partition(" - at `$.")
            subject = Option(re.split(r"\W", name)[0]) if name else "option for reading"
            raise OptionError(OptionText("bad {}: {}", subject, problem)) from None

    def __post_init__(self) -> None:
        super().__post_init__()
        zone_of(self.timezone)
        if self.separator is not None and not re.fullmatch(r'[^"\r\n]', self.separator):
            problem = "{separator} takes one character or 'tab', not {!r}"
            raise OptionError(OptionText(problem, self.separator))
        if self.header is not None and self.header < 0:
            raise OptionError(OptionText("{header} takes a line number, or 0 for none"))
        if self.layout == "onehot" and self.item:
            problem = "a one-hot table has a column for each item, so it takes no {item}"
            raise OptionError(OptionText(problem))
        if self.item_separator and self.layout not in (None, "baskets"):
            problem = "{item_separator} goes with {layout}, not {}"
            raise OptionError(OptionText(problem, self.layout, layout="baskets"))
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise OptionError(f"there is no text encoding called {self.encoding!r}") from None


class WindowReadOptions(ReadOptions, frozen=True, kw_only=True):
    """How to read a table that is to fill a window."""

    #: The window goes by time, so an evident column of times is used though none was named.
    is_timed: bool = False
    #: An evident column is used if there is one, even of dates with no time of day.
    takes_dates: bool = False
    #: The table is to have its baskets' ids, as a stream of the same sales would.
    keeps_ids: bool = False


class _OptionBeforeAnother(Option):
    """An option that another follows. Python needs a comma between them, and a shell does not."""

    def __str__(self) -> str:
        return f"{super().__str__()},"


def option_list(**values: object) -> OptionText:
    """Return options with their values, as advice that can be pasted into a call or a command."""
    *others, last = values.items()
    leading = (part for option in others for part in (_OptionBeforeAnother(*option), " "))
    return OptionText.of([*leading, Option(*last)])
