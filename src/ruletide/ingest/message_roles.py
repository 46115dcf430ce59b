"""Working out what the fields of a stream's messages mean, from the mapping and their names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ruletide.ingest.field_names import names_for_role
from ruletide.ingest.ids import note_unused_id, outlet_columns, splits_lines
from ruletide.ingest.labels import ItemRules
from ruletide.ingest.mapping import Fields, relative_name
from ruletide.ingest.normalise import line_filters
from ruletide.ingest.records import Path
from ruletide.ingest.schema import Field, Schema
from ruletide.ingest.time_roles import evident_time, time_tags_among
from ruletide.model.name_matching import did_you_mean
from ruletide.model.option_text import Option, OptionText


class MessageRoles:
    """The field for each role, or None. They are found as a table's columns are.

    The item, the basket and the time are guessed from the usual fields, and are in `guesses`. Once
    those are put in `settled`, they are not made again. `guessed` and `notes` are for the log.
    """

    def __init__(
        self, options: Fields, schema: Schema, is_timed: bool, settled: dict[str, Any]
    ) -> None:
        self.options, self._schema, self.settled = options, schema, settled
        self.guessed: dict[str, str] = {}
        self.guesses: dict[str, Any] = {}
        self.notes: list[str] = []
        names = list(schema.fields)
        self._singles = [name for name, field in schema.fields.items() if not field.is_list]
        self._usual = [name for name in self._singles if name in schema.usual]

        self.item = item = self._field(options.item or self._guess_item())
        #: Whether a message with a single item is one line of a receipt, and not a mistake.
        self.takes_lines = bool(options.item) or item.name != "items"
        #: Whether messages are whole receipts, as far as they have shown.
        self.is_whole = is_whole = (
            item.is_list or item.sample is None or bool(options.item_separator)
        )
        self.basket = [self._field(name) for name in self._basket_names(is_whole) if name]
        self.needs_id = bool(options.basket) or [f.name for f in self.basket] != ["id"]
        self.op = self._typed_or_default(options.op, "op")
        self.customer = self._typed_or_default(options.customer, "customer")

        #: The fields of numbers, by role: quantity, and amount or price.
        self.numbers: dict[str, Field] = {}
        amount = None if options.price else self._typed_or_default(options.amount, "amounts")
        price = self._typed_or_default(options.price, "")
        for role, field in ("quantity", self._quantity()), ("amount", amount), ("price", price):
            if field:
                self.numbers[role] = field

        self.time_tags = time_tags_among(options.tag, names)
        self.tags = [self._field(name) for name in options.tag if name not in self.time_tags]
        #: Whether a time that can't be read is an error. Otherwise times only tell ids apart.
        self.uses_time = is_timed or any(options.time) or bool(self.time_tags)
        self.time = [self._field(name) for name in self._time_names(is_timed) if name]
        self.splits_lines = splits_lines(options, self.uses_time)
        must_be_tags = not (self.splits_lines or is_whole)
        outlets = outlet_columns(options, self._singles, item.name, must_be_tags)
        self.outlets = list(map(self._field, outlets)) if self.basket else []
        if self.outlets:
            self.guessed["outlet"] = " and ".join(map(repr, outlets))
        others = outlet_columns(options, self._singles, item.name, must_be_tags=False)
        #: Shops that may share numbers, though their ids are taken for one basket's.
        self.other_outlets = [self._field(name) for name in others if name not in outlets]

        filters, skip = line_filters(options, [n for n in names if n != item.name], item.name)
        self.filters = [(self._field(each.column), each) for each in filters]
        self.item_rules = ItemRules.of(options, skip, are_split=bool(options.item_separator))
        # These are optional in each message, so a mistake in their names would cause no rejection.
        for field in self.customer, *self.tags, *(field for field, _ in self.filters):
            if field and field.sample is None and item.sample is not None:
                hint = did_you_mean(field.name, names)
                self.notes.append(f"No message has had a value for {field.name!r} so far.{hint}")

    @property
    def parents(self) -> set[Path]:
        """The records within a message in which a new field may change these roles."""
        fields = [self.item, *self.basket, *self.time, *self.tags, *self.numbers.values()]
        return {field.path[:n] for field in fields for n in range(len(field.path))}

    @property
    def paths(self) -> set[Path]:
        """The paths of all the fields that have a role, and of the records that hold them."""
        fields = [self.item, self.op, self.customer, *self.basket, *self.time, *self.tags]
        fields += [*self.numbers.values(), *self.outlets, *self.other_outlets]
        fields += [field for field, _ in self.filters]
        return {field.path[: n + 1] for field in fields if field for n in range(len(field.path))}

    def _field(self, name: str) -> Field:
        return self._schema.find(name) or Field(name, tuple(name.split(".")))

    def _typed_or_default(self, typed: str | None, default: str) -> Field | None:
        if typed is None:
            return self._schema.fields.get(default)
        return self._field(typed) if typed else None

    def _guess(self, role: str, found: list[str], default: str) -> list[str]:
        """Return the names that are settled for a role, or else those that suggest it."""
        if names := self.settled.get(role, found):
            self.guesses[role] = names
            if names != [default]:
                self.guessed[role] = " and ".join(map(repr, names))
        return names or [default]

    def _guess_item(self) -> str:
        names = [name for name in self._schema.fields if name in self._schema.usual]
        lists = [name for name in names if name not in self._singles]
        # A single item is only worth guessing beside a receipt's id, or if it is to be split.
        has_id = any(self.options.basket) or names_for_role("basket", self._usual)
        singles = names_for_role("item", names) if has_id or self.options.item_separator else []
        found = ["items"] if "items" in names else names_for_role("item", lists) or singles
        return self._guess("item", found if len(found) == 1 else [], "items")[0]

    def _basket_names(self, is_whole: bool) -> Sequence[str]:
        if self.options.basket:
            return self.options.basket
        found = [] if is_whole else names_for_role("basket", self._usual)
        if len(found) > 1 and "basket" not in self.settled:
            self._note_choice("basket", found)
        if is_whole and self.item.sample is not None and "basket" not in self.settled:
            self.notes += note_unused_id(self.options, self._usual)
        return self._guess("basket", found[:1], "id")

    def _quantity(self) -> Field | None:
        item, typed = self.item, self.options.quantity
        if typed is not None or self.options.item_separator:
            return self._typed_or_default(typed, "")
        beside = {
            relative_name(name, item.name): name
            for name, field in self._schema.fields.items()
            if field.is_list == item.is_list and name not in self.options.columns
        }
        found = [beside[name] for name in names_for_role("quantity", list(beside))]
        if len(found) > 1:
            self._note_choice("quantity", found)
        if found:
            self.guessed["quantity"] = repr(found[0])
        return self._field(found[0]) if found else None

    def _time_names(self, is_timed: bool) -> Sequence[str]:
        if self.options.time:
            return self.options.time
        samples = {name: [self._schema.fields[name].sample] for name in self._usual}
        evident = evident_time(samples, self.item.name)
        if not self.uses_time:  # then it only tells ids apart, and is not worth a mention
            self.guesses["id time"] = names = self.settled.get("id time") or list(evident.names)
            return names or ["time"]
        will_do = evident.will_do(is_timed, self.time_tags)
        if evident.names and not (will_do or "time" in samples or "time" in self.settled):
            note = "Sales take their time of arrival. If {!r} says when they were made, use {}."
            self.notes.append(OptionText(note, evident.names[0], Option("time", evident.names[0])))
        return self._guess("time", list(evident.names) if will_do else [], "time")

    def _note_choice(self, role: str, found: list[str]) -> None:
        note = "The {} could be {}, and the first is used. For another, use {}."
        choices = " or ".join(map(repr, found))
        self.notes.append(OptionText(note, role, choices, Option(role, found[1])))
