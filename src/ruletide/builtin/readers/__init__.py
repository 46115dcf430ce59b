"""The built-in readers."""

from ruletide.hooks.reader import Reader
from ruletide.hooks.registry import hookimpl


# Last, so that other plugins' readers are asked first whether they recognise a file.
@hookimpl(trylast=True)
def ruletide_readers() -> list[type[Reader]]:
    from ruletide.builtin.readers import archive, arff, tables

    return [
        *(tables.ParquetReader, archive.ZipReader, tables.WorkbookReader, arff.ArffReader),
        *(tables.JsonReader, tables.DatReader, tables.CsvReader),
    ]
