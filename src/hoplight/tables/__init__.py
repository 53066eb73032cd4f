"""Files and frames in, clean typed tables out, with a report of every guess and every dropped row.

`reading.py` leads each table through these steps, as a `RawTable`:

1. `sources/` opens it, with `text/` for separated text and `formats/` for the files of public data sets.
2. `shapes.py` makes one row of each event.
3. `assignment.py` gives its columns their `roles.py`. For a log, `log/` does so by what `columns.py` finds in them.
4. `rows.py` drops the unusable rows, and types the cells by `cells.py` and `times.py`.
5. `log/` puts events in order, and `attributes/` types what is known of items and users.
6. `schema.py` keeps every choice.
"""

from hoplight.tables.cells import as_id
from hoplight.tables.reading import read_compact_tables, read_items, read_pairs_to_predict, read_table, read_tables
from hoplight.tables.records import TABLES, ItemSource, ReadOptions, Source, TableReport, Tables
from hoplight.tables.sources.folders import find_sources, with_folder_schema
from hoplight.tables.writing import check_output, write_table

__all__ = [
    "TABLES",
    "ItemSource",
    "ReadOptions",
    "Source",
    "TableReport",
    "Tables",
    "as_id",
    "check_output",
    "find_sources",
    "read_compact_tables",
    "read_items",
    "read_pairs_to_predict",
    "read_table",
    "read_tables",
    "with_folder_schema",
    "write_table",
]
