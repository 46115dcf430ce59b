"""A source of any format, seen as named columns that DuckDB can select."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from difflib import get_close_matches

from ruletide.ingest.names import fold
from ruletide.model.errors import InputError

SAMPLE_ROWS = 500


@dataclass(frozen=True, eq=False)
class Field:
    """A column. Its `sql` gives text, or a list of texts; `sample` is its first few cells."""

    name: str
    sql: str
    sample: list[str] = field(default_factory=list)
    is_list: bool = False
    is_integer: bool = False


@dataclass(frozen=True)
class Grid:
    """The `fields` of the SQL `relation`.

    `locate` names a row for messages, counting from 0, and `verify` raises if the last scan
    passed over a broken row. `verbatim` items are tokens, with no spelling to tidy.
    """

    name: str
    relation: str
    fields: list[Field]
    locate: Callable[[int], str] = lambda row: f"row {row + 1}"
    verify: Callable[[], None] = lambda: None
    verbatim: bool = False

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    def find(self, name: str) -> Field:
        """The column of that name, in another case or spacing if need be."""
        found = [field for field in self.fields if field.name == name] or [
            field for field in self.fields if fold(field.name) == fold(name)
        ]
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(f"{self.name} has {len(found)} columns called {name!r}. Rename one.")
        hint = "".join(
            f" Did you mean {near!r}?" for near in get_close_matches(name, self.names, 1)
        )
        raise InputError(f"{self.name} has no column {name!r}.{hint} {self.listing()}")

    def listing(self) -> str:
        shown = ", ".join(map(repr, self.names[:100]))
        return f"Its columns are {shown}{', ...' if len(self.fields) > 100 else '.'}"
