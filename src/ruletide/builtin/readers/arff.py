"""The reader of Weka's ARFF, dense or sparse.

No library serves: SciPy's reads no sparse rows or strings, and liac-arff reads no dates.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ruletide import InputError, InputFile, Reader
from ruletide.ingest.cell_kinds import TRUE_CELLS, is_boolean
from ruletide.ingest.field_names import names_for_role
from ruletide.model.name_matching import fold

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+" """.rstrip()
_TOKEN = re.compile(rf"""{_QUOTED}|%.*|[{{}}]|[^\s,{{}}%'"][^\s,{{}}%]*|['"]""")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_NUMERIC_TYPES = ("numeric", "real", "integer")

#: A row's cells by their attributes' positions. A missing value is None.
_Row = dict[int, str | None]


@dataclass(frozen=True)
class _Attribute:
    """A declared attribute. A nominal one has `values`."""

    name: str
    type: str
    values: tuple[str, ...] = ()


class ArffReader(Reader):
    """Weka's ARFF. An attribute with `t` is an item, and other nominal ones are `name=value`."""

    name, suffixes = "arff", (".arff",)

    def recognises(self, head: bytes) -> bool:
        return bool(re.match(rb"(?i)(?:\s|%.*)*+@relation\s", head))

    def read(self, file: InputFile) -> Iterator[Any]:
        arff = _ArffFile(file)
        attributes = dict(enumerate(arff.attributes))
        named = set(map(fold, file.columns))
        nominal = {at: a for at, a in attributes.items() if a.values and fold(a.name) not in named}
        words = [a.name for a in arff.attributes if not a.values or not _is_yes_or_no(a)]
        if not nominal or names_for_role("item", words):  # an ordinary table, as a CSV file holds
            return (_record(row, attributes) for row in arff.rows(attributes))
        columns = {
            at: a for at, a in attributes.items() if a.type == "date" or fold(a.name) in named
        }
        if unused := [a.name for at, a in attributes.items() if not (a.values or at in columns)]:
            file.note(f"Left out attributes that are not nominal: {', '.join(unused):.200}.")
        is_one_hot = all(map(_is_yes_or_no, nominal.values()))
        labels = {at: _item_labels(each, is_one_hot) for at, each in nominal.items()}
        # In a sparse row, an omitted cell matters only if its first value is an item.
        needed = {at: a for at, a in nominal.items() if a.values[0] in labels[at]} | columns

        def basket(row: _Row) -> Any:
            items = [labels[at][cell] for at, cell in row.items() if cell in labels.get(at, ())]
            return {**_record(row, columns), "items": items} if columns else items

        return map(basket, arff.rows(needed))


def _is_yes_or_no(attribute: _Attribute) -> bool:
    return len(attribute.values) <= 2 and all(map(is_boolean, attribute.values))


def _item_labels(attribute: _Attribute, is_one_hot: bool) -> dict[Any, str]:
    """Return the item that each of a nominal attribute's values stands for, if any."""
    if is_one_hot or {value.lower() for value in attribute.values} <= {"t", "f", "?"}:
        return {value: attribute.name for value in attribute.values if value.lower() in TRUE_CELLS}
    return {value: f"{attribute.name}={value}" for value in attribute.values}


def _record(row: _Row, columns: dict[int, _Attribute]) -> dict[str, str | None]:
    return {attribute.name: row.get(at) for at, attribute in columns.items()}


class _ArffFile:
    """Parses a file's header at once, and its rows on demand. Raises `InputError` at a bad line."""

    def __init__(self, file: InputFile) -> None:
        self._file, self._line = file, 0
        self.attributes: list[_Attribute] = []
        for keyword, *rest in self._token_lines(after=0):
            if keyword.lower() == "@data" and self.attributes:
                self._data_line = self._line
                self._values = [frozenset(each.values) for each in self.attributes]
                return
            if keyword.lower() == "@attribute":
                self.attributes.append(self._attribute(rest))
            elif keyword.lower() != "@relation":
                raise self._error("expected @relation, then each @attribute, and then @data")
        raise InputError(f"{file.name} has no @data line, so is not ARFF.")

    def rows(self, needed: dict[int, _Attribute]) -> Iterator[_Row]:
        """Yield each row. A sparse one gains the `needed` attributes that it omits.

        What is omitted is 0, or a nominal attribute's first value. So Weka omits the `t` of `{t}`.
        People instead write the `t`s, and omit the rest.
        """
        defaults: _Row | None = None
        for row in self._written_rows():
            if len(row) == len(self.attributes):
                yield row
                continue
            if defaults is None:
                lone = {at for at, each in needed.items() if len(each.values) == 1}
                is_written = lone and any(
                    cell and at in lone
                    for each in self._written_rows()
                    for at, cell in each.items()
                )
                defaults = {
                    at: each.values[0] if each.values else "0" * (each.type in _NUMERIC_TYPES)
                    for at, each in needed.items()
                    if not (is_written and at in lone)
                }
            yield defaults | row

    def _written_rows(self) -> Iterator[_Row]:
        for tokens in self._token_lines(after=self._data_line):
            if len(tokens) > 3 and tokens[-3] == "{":
                if not re.fullmatch(r"1(\.0*)?", tokens[-2]):
                    raise self._error(f"the row has the weight {tokens[-2]}, but each counts once")
                del tokens[-3:]
            yield {at: self._cell(at, token) for at, token in self._cells(tokens)}

    def _cells(self, tokens: list[str]) -> Iterator[tuple[int, str]]:
        """Return the position and the token of each of a row's cells."""
        width = len(self.attributes)
        if tokens[0] != "{":
            if len(tokens) != width:
                raise self._error(f"the row has {len(tokens)} values, for {width} attributes")
            return enumerate(tokens)
        indices, cells = tokens[1:-1:2], tokens[2:-1:2]
        is_paired = tokens[-1] == "}" and len(indices) == len(cells)
        if not is_paired or not all(i.isdecimal() and int(i[:20]) < width for i in indices):
            raise self._error(f"a sparse row is {{INDEX VALUE, ...}}, with indices below {width}")
        return zip(map(int, indices), cells, strict=True)

    def _cell(self, at: int, token: str) -> str | None:
        if token == "?":
            return None
        cell = _unquoted(token)
        if self._values[at] and cell not in self._values[at]:
            raise self._error(f"{cell!r} is not a declared value of {self.attributes[at].name!r}")
        return cell

    def _attribute(self, tokens: list[str]) -> _Attribute:
        match tokens:
            case [name, "{", *values, "}"] if values:
                return _Attribute(_unquoted(name), "nominal", tuple(map(_unquoted, values)))
            case [name, type_, *_] if type_.lower() in (*_NUMERIC_TYPES, "string", "date"):
                return _Attribute(_unquoted(name), type_.lower())
        raise self._error("an attribute is a name, and then {VALUE, ...}, numeric, string or date")

    def _token_lines(self, after: int) -> Iterator[list[str]]:
        """Yield the tokens of each line past the first `after`, without comments or blank lines."""
        for number, line in enumerate(self._file.lines(), 1):
            self._line, tokens = number, _TOKEN.findall(line) if number > after else []
            if tokens and tokens[-1].startswith("%"):
                tokens.pop()
            if "'" in tokens or '"' in tokens:
                raise self._error("a quote is not closed")
            if tokens:
                yield tokens

    def _error(self, problem: str) -> InputError:
        return InputError(f"{self._file.name}, line {self._line}: {problem}.")


def _unquoted(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])
