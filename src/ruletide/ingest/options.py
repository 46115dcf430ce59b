"""The options of `read`, from which the command line derives its flags."""

from __future__ import annotations

import io
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

import msgspec
from msgspec import Meta

from ruletide.model.errors import OptionError

Layout: TypeAlias = Literal["long", "baskets", "onehot"]
FileType: TypeAlias = Literal["csv", "dat", "jsonl", "parquet", "xlsx"]
DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]


class Skip(NamedTuple):
    """One `skip` rule: `column~text` (contains) or `column=text` (is)."""

    column: str
    operator: str
    text: str

    @classmethod
    def parse(cls, rule: str) -> Skip:
        match = re.fullmatch(r"([^~]+)(~)(.+)", rule) or re.fullmatch(r"([^=~]+)(=)(.*)", rule)
        if not match:
            raise OptionError(f"skip takes COL~text (contains) or COL=text (is), not {rule!r}")
        return cls(*match.groups())


class ReadOptions(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How to read a table as baskets."""

    basket: Annotated[
        tuple[str, ...], Meta(description="The column, or columns, that identify a basket.")
    ] = ()
    item: Annotated[str | None, Meta(description="The column that names the item.")] = None
    tag: Annotated[
        tuple[str, ...], Meta(description="A column whose value joins the basket as COL=value.")
    ] = ()
    time: Annotated[
        tuple[str, ...],
        Meta(max_length=2, description="The column of times, or a date column and a time column."),
    ] = ()
    quantity: Annotated[
        str | None,
        Meta(description="The column of quantities, netted so a return is no sale; '' for none."),
    ] = None
    layout: Annotated[
        Layout | None,
        Meta(description="A row per item (long), a row per basket, or a column per item (onehot)."),
    ] = None
    skip: Annotated[
        tuple[str, ...],
        Meta(description="Leave out rows that match COL~text (contains) or COL=text (is)."),
    ] = ()
    exact_labels: Annotated[
        bool, Meta(description="Keep apart items that differ in case, spacing or Unicode form.")
    ] = False
    file_type: Annotated[
        FileType | None, Meta(description="The type of file, where its name doesn't tell.")
    ] = None
    encoding: Annotated[str, Meta(description="The encoding of a text file.")] = "utf-8"
    separator: Annotated[
        str | None, Meta(description="The character between fields, or 'tab'.")
    ] = None
    item_separator: Annotated[
        str | None, Meta(description="The text between items that share a cell.")
    ] = None
    header: Annotated[
        int | None,
        Meta(description="The line of the column names; 0 for none, which names them 1, 2, ..."),
    ] = None
    sheet: Annotated[str | None, Meta(description="The sheet of a workbook to read.")] = None
    date_order: Annotated[
        DateOrder | None, Meta(description="The order of day, month and year in 03/04/2026.")
    ] = None
    decimal: Annotated[
        Literal[".", ","] | None, Meta(description="The decimal mark in quantities.")
    ] = None

    @classmethod
    def parse(cls, keywords: Mapping[str, Any]) -> ReadOptions:
        """Check a caller's keywords. None means the default, and one name stands for a tuple."""
        given = {name: value for name, value in keywords.items() if value is not None}
        for name in ("basket", "tag", "time", "skip"):
            if isinstance(given.get(name), str):
                given[name] = (given[name],)
        if given.get("separator") in ("tab", r"\t"):
            given["separator"] = "\t"
        try:
            return msgspec.convert(given, cls)
        except msgspec.ValidationError as error:
            raise OptionError(f"bad option for reading: {error}".replace("$.", "")) from None

    def __post_init__(self) -> None:
        if self.separator is not None and not re.fullmatch(r'[^"\r\n]', self.separator):
            raise OptionError(f"separator takes one character or 'tab', not {self.separator!r}")
        if self.header is not None and self.header < 0:
            raise OptionError("header takes a line number, or 0 for none")
        if self.layout == "onehot" and self.item:
            raise OptionError("a one-hot table has a column for each item, so it takes no item")
        if self.item_separator and self.layout not in (None, "baskets"):
            raise OptionError(f"item_separator goes with layout baskets, not {self.layout}")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise OptionError(f"there is no text encoding called {self.encoding!r}") from None
        for rule in self.skip:
            Skip.parse(rule)

    @property
    def columns(self) -> list[str]:
        """The columns that the user gave a role."""
        names = (*self.basket, self.item, *self.tag, *self.time, self.quantity)
        return [name for name in names if name]


def flags(**options: str | int) -> str:
    """Options as advice in a message, spelled for both the command line and Python."""
    words = (
        f"--{name.replace('_', '-')} {value if str(value).isalnum() else repr(value)}"
        for name, value in options.items()
    )
    keywords = (f"{name}={value!r}" for name, value in options.items())
    return f"{' '.join(words)} (in Python, {', '.join(keywords)})"
