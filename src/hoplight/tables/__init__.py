"""Files and frames in, clean typed tables out, with a report of every guess and every dropped row."""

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
