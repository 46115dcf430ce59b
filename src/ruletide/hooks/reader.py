"""The contract of a reader, which opens one format of file as a table."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, ClassVar


class InputFile(ABC):
    r"""The file that a `Reader` is given. It may be compressed, piped in, or inside an archive.

    - `name`: what messages call it.
    - `columns`: the names of the columns that the user's options mention.

    >>> import ruletide
    >>> class Plus(ruletide.Reader):
    ...     name = "plus"
    ...     def read(self, file):
    ...         file.note(f"{file.name} has {file.path.stat().st_size} bytes.")
    ...         return [line.split("+") for line in file.lines()]
    >>> class Plugin:
    ...     @ruletide.hookimpl
    ...     def ruletide_readers(self):
    ...         return [Plus]
    >>> from pathlib import Path
    >>> _ = Path("sales").write_bytes(b"tea+jam\n")
    >>> ruletide.read("sales", file_type="plus", plugins=[Plugin()]).report.notes
    ['sales has 8 bytes.']
    """

    name: str
    columns: Sequence[str]

    @property
    @abstractmethod
    def path(self) -> Path:
        """A plain file that holds the decompressed bytes. It may be temporary, with no suffix."""

    @abstractmethod
    def lines(self) -> Iterator[str]:
        """Yield each line without its end, decoded by the user's `encoding`."""

    @abstractmethod
    def note(self, text: str) -> None:
        """Add a sentence to the report, such as one on what was left out."""

    @abstractmethod
    def has_reader(self, name: str) -> bool:
        """Return whether another reader claims the suffix of a file within this one."""

    @abstractmethod
    def read_member(self, name: str, stream: IO[bytes]) -> Any:
        """Read a file within this one by its own format, and return a result for `Reader.read`."""


class Reader(ABC):
    r"""The base class of file readers. A subclass sets `name` and `suffixes`, and writes `read`.

    - `name`, `aliases`: what `file_type` calls the format.
    - `suffixes`: how its files' names end, in lower case and without `.gz`, `.bz2` or `.xz`.

    >>> import ruletide
    >>> class Plus(ruletide.Reader):
    ...     name, suffixes = "plus", (".plus",)
    ...     def read(self, file):
    ...         return [line.split("+") for line in file.lines()]
    >>> class Plugin:
    ...     @ruletide.hookimpl
    ...     def ruletide_readers(self):
    ...         return [Plus]
    >>> from pathlib import Path
    >>> _ = Path("sales.plus").write_text("jam+tea\ntea\n")
    >>> list(ruletide.read("sales.plus", plugins=[Plugin()]))
    [['jam', 'tea'], ['tea']]
    """

    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    suffixes: ClassVar[tuple[str, ...]] = ()

    def recognises(self, head: bytes) -> bool:
        """Return whether a file is of this format, given its first 64 kB or so.

        Text comes as whole lines of UTF-8 with Unix line ends. This settles the format of a file
        whose suffix belongs to no reader, or to several.
        """
        return False

    @abstractmethod
    def read(self, file: InputFile) -> Any:
        """Return a pandas, Polars or Arrow frame, or an iterable of dicts or of lists of items.

        Dicts are read as JSON records are, and may also hold dates, times, decimals and UUIDs.
        Raise `InputError` if the file is at fault.
        """
