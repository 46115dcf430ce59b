"""The methods that export a table, which a snapshot and its tables share."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, cast

from ruletide.results import frames
from ruletide.results.columnar import ColumnarList
from ruletide.results.csv_export import csv_header, csv_pieces

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow


class Exports:
    """A mixin for a `ColumnarList`, or for a class that overrides `exported`."""

    @property
    def exported(self) -> ColumnarList[Any]:
        """Internal: the table that the exports hold."""
        return cast(ColumnarList[Any], self)

    def to_csv(self) -> str:
        """Return the table as CSV with a header. A side is a JSON array.

        >>> import ruletide
        >>> snapshot = ruletide.mine([["tea", "jam"]] * 3, min_count=1)
        >>> print(snapshot.to_csv())
        antecedent,consequent,count,support,confidence,lift
        "[""jam""]","[""tea""]",3,1.0,1.0,1.0
        "[""tea""]","[""jam""]",3,1.0,1.0,1.0
        """
        names = self.exported.arrays(slice(0))
        return b"".join([csv_header(names), *csv_pieces(self.exported)]).decode()

    def to_pandas(self) -> pandas.DataFrame:
        """Return the table as a pandas DataFrame, in which a side is a tuple.

        Raises `RuletideError` if pandas is not installed.

        >>> import ruletide
        >>> snapshot = ruletide.mine([["tea", "jam"]] * 3, min_count=1)
        >>> snapshot.rules.to_pandas()["antecedent"].tolist()
        [('jam',), ('tea',)]
        """
        return frames.to_pandas(self.exported)

    def to_polars(self) -> polars.DataFrame:
        """Return the table as a Polars DataFrame.

        A side is a list of ints if all items are ints, and otherwise of strings. Raises
        `RuletideError` if Polars is not installed, and `InputError` if two items, such as `1` and
        `"1"`, would become the same string.

        >>> import ruletide
        >>> snapshot = ruletide.mine([["tea", "jam"]] * 3, min_count=1)
        >>> snapshot.to_polars()["antecedent"].to_list()
        [['jam'], ['tea']]
        """
        return cast("polars.DataFrame", frames.to_polars(self.exported))

    def to_arrow(self) -> pyarrow.Table:
        """Return the table as a PyArrow Table.

        A side is a list of ints if all items are ints, and otherwise of strings. Raises
        `RuletideError` if PyArrow is not installed, and `InputError` if two items, such as `1` and
        `"1"`, would become the same string.

        >>> import ruletide
        >>> snapshot = ruletide.mine([["tea", "jam"]] * 3, min_count=1)
        >>> snapshot.to_arrow()["antecedent"].to_pylist()
        [['jam'], ['tea']]
        """
        return frames.to_arrow(self.exported)

    def to_parquet(self, path: str | os.PathLike[str]) -> None:
        """Write the table to a Parquet file, replacing any that is there.

        A side is a list of ints if all items are ints, and otherwise of strings. Raises
        `InputError` if two items, such as `1` and `"1"`, would become the same string. Raises
        `OSError` if the file can't be written.

        >>> import ruletide
        >>> snapshot = ruletide.mine([["tea", "jam"]] * 3, min_count=1)
        >>> snapshot.to_parquet("rules.parquet")
        """
        frames.write_parquet([({}, self.exported)], path)
