"""Which file of a folder, or table of a database, holds which of Hoplight's tables."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from hoplight.errors import HoplightError
from hoplight.tables.records import TABLES, File, Files, Query, ReadOptions, Source
from hoplight.tables.schema import SCHEMA_FILE, with_schema
from hoplight.tables.sources.contents import Contents, query_name
from hoplight.tables.sources.databases import is_database, table_names, without_password
from hoplight.tables.sources.paths import TABLE_EXTENSIONS, entries, files_at, is_pattern, opened
from hoplight.tables.sources.queries import tables_in
from hoplight.tables.text.blocks import plain_name

_OWN_NAMES = {table: rf"{table}({TABLE_EXTENSIONS}|/)" for table in TABLES}
_OWN_NAMES["graph"] += r"|graph\.(nt|ttl)"
# Publishers' downloads. The first whose interactions file is there decides.
_DOWNLOADS: tuple[dict[str, str], ...] = (
    # The output of RippleNet's and KGCN's scripts lies beside their input, and numbers items and entities anew.
    {"interactions": r"ratings_final\.txt", "graph": r"kg_final\.txt"},
    {
        "interactions": r"u\.data|ratings\.(dat|csv)|user_artists\.dat|bx-book-ratings\.csv",
        "items": r"u\.item|movies\.(dat|csv)",
        "graph": r"kg(_rehashed|_part\d_rehashed)?\.txt",
        "links": r"item_index2entity_id(_rehashed)?\.txt",
    },
    {"interactions": r"behaviors\.tsv", "items": r"news\.tsv"},
    {
        "interactions": r".+(?<!\.test)(?<!\.valid)\.inter",
        "items": r".+\.item",
        "graph": r".+\.kg",
        "links": r".+\.link",
    },
    {"interactions": r"raw_train\.txt", "graph": r"kg\.txt"},
    {"interactions": r".*train-item-views\.csv|yoochoose-clicks\.dat"},
)
_TABLE_FILE = re.compile(rf"(?!readme|licen[cs]e).*({TABLE_EXTENSIONS}|\.dat|\.user|\.inter)")
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_PART_NUMBER = re.compile(rf"(?:(?<=[-_. ])|^|part)[-_ ]?\d(?:{_MONTH}|[\da-f_-])*")
_DEFAULTS = ReadOptions()


def with_folder_schema(path: str | os.PathLike[str], options: ReadOptions) -> ReadOptions:
    """With the schema file that lies in the folder or zip, unless a schema is given."""
    if options.schema is None and not is_database(path) and (folder := opened(Path(path))).is_dir():
        file = folder / SCHEMA_FILE
        return with_schema(options, file) if file.is_file() else options
    return options


def find_sources(
    path: str | os.PathLike[str], options: ReadOptions = _DEFAULTS, given: Mapping[str, object] | None = None
) -> dict[str, Source]:
    """Table -> source, for one interactions file, a pattern, a folder, a zip or a database.

    `given` holds the tables that come from elsewhere, and need no looking for.
    """
    options = with_schema(options)
    if is_database(path):
        return _in_database(os.fspath(path), options)
    path = Path(path)
    if is_pattern(path):
        return {"interactions": path}
    try:
        folder = opened(path)
        if not folder.is_dir():
            path.stat()
            return {"interactions": path}
        return _in_folder(folder, options, given or {})
    except OSError as error:
        raise HoplightError(f"Cannot open {path}: {error.strerror}. Give an interactions file or a folder.") from None


def _in_database(place: str, options: ReadOptions) -> dict[str, Source]:
    """Beside a query, no table is read unasked: a shop's own `users` holds more than a model should."""
    queried = [table for table in TABLES if options.query_for(table)]
    if "interactions" in queried:
        return dict.fromkeys(queried, place)
    names = table_names(place)
    if "interactions" not in names:
        raise HoplightError(
            f'{without_password(place)} has no table called interactions. Pass --sql "select ... from TABLE". '
            f"Its tables are: {', '.join(names[:40]) or '(none)'}."
        )
    return {table: place for table in TABLES if table in names or table in queried}


def _in_folder(folder: File, options: ReadOptions, given: Mapping[str, object]) -> dict[str, Source]:
    inside = entries(folder)
    if any(entry.is_dir() and "=" in entry.name for entry in inside):
        return {"interactions": Files(str(folder), tuple(files_at(folder)))}
    groups = _table_groups(folder, inside)
    contents = Contents(folder, groups, options)
    found = _by_name(inside, contents)
    queryable = {
        query_name(path.name): Files(str(path), (path,)) for group in groups for path in group.paths if path in inside
    }
    queryable |= {query_name(group.label): group for group in groups}
    sources: dict[str, Source] = dict(found)
    for table in TABLES:
        if sql := options.query_for(table):
            if table == "interactions" and table in tables_in(sql) and table not in queryable:
                queryable[table] = found.get(table) or contents.log(groups)
            sources[table] = Query(str(folder), sql, queryable)
    if isinstance(sources.get("interactions"), Query) and "items" in found and contents.is_log(found["items"]):
        del sources["items"]  # The lines of orders.
    sources |= contents.find(sources, given)
    log = sources["interactions"]
    if isinstance(log, Files | Query) and (unread := contents.unread(sources, given)):
        note = f"Did not read {', '.join(unread[:20])}. Options such as --items, and --sql, take further files."
        sources["interactions"] = replace(log, notes=(*log.notes, note))
    return {table: _as_path_if_lone(source) for table, source in sources.items()}


def _as_path_if_lone(source: Source) -> Source:
    if isinstance(source, Files) and not source.notes and len(source.paths) == 1:
        path = source.paths[0]
        if isinstance(path, Path) and str(path) == source.label:
            return path
    return source


def _table_groups(folder: File, inside: list[File]) -> list[Files]:
    """The folder's table files. Those whose names differ only in a number or a date are parts of one table."""
    groups: dict[str, list[File]] = {}
    parted = []
    for entry in inside:
        name = plain_name(entry)
        if not entry.is_dir() and _TABLE_FILE.fullmatch(name):
            groups.setdefault(_PART_NUMBER.sub("*", name), []).append(entry)
        elif entry.is_dir() and (name.endswith(".parquet") or name in TABLES):
            parted.append(Files(str(entry), tuple(files_at(entry))))
    labels = {key: str(paths[0] if len(paths) == 1 else folder / key) for key, paths in groups.items()}
    return parted + [Files(labels[key], tuple(paths)) for key, paths in groups.items()]


def _by_name(inside: list[File], contents: Contents) -> dict[str, Files]:
    found = _named(inside, _OWN_NAMES)
    if "interactions" in found:
        return found
    if "links" in found and "imdbId" in contents.columns(found["links"]):
        del found["links"]  # MovieLens has a links.csv of its own, which leads to web sites and not to a graph.
    for names in _DOWNLOADS:
        if _named(inside, {"interactions": names["interactions"]}):
            return _named(inside, {table: name for table, name in names.items() if table not in found}) | found
    return found


def _named(inside: list[File], names: Mapping[str, str]) -> dict[str, Files]:
    found = {}
    for table, name in names.items():
        matches = [
            entry
            for entry in inside
            if re.fullmatch(name, plain_name(entry)) or (entry.is_dir() and re.fullmatch(name, f"{plain_name(entry)}/"))
        ]
        if len({_PART_NUMBER.sub("", entry.name) for entry in matches}) > 1:
            first, second = matches[:2]
            raise HoplightError(f"{first.parent} has both {first.name} and {second.name}. Keep one {table} file.")
        if matches:
            found[table] = Files(str(matches[0]), tuple(file for entry in matches for file in files_at(entry)))
    return found
