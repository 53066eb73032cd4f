"""Which file of a folder holds which table."""

import gzip
import os
import re
import zlib
from collections.abc import Mapping
from pathlib import Path

from hoplight.errors import HoplightError
from hoplight.tables.records import TABLES

_OWN_NAMES = {table: rf"{table}\.(csv|tsv|txt|jsonl|ndjson|parquet|xlsx)" for table in TABLES}
_OWN_NAMES["graph"] += r"|graph\.(nt|ttl)"
# Publishers' downloads. The first whose interactions file is there decides.
_DOWNLOADS: tuple[dict[str, str], ...] = (
    # The output of RippleNet's and KGCN's scripts lies beside their input, and numbers items and entities anew.
    {"interactions": r"ratings_final\.txt", "graph": r"kg_final\.txt"},
    {
        "interactions": r"u\.data|ratings\.(dat|csv)|user_artists\.dat|bx-book-ratings\.csv",
        "items": r"u\.item|movies\.(dat|csv)",
        "graph": r"kg(_rehashed|_part1_rehashed)?\.txt",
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


def find_sources(path: str | os.PathLike[str]) -> dict[str, Path]:
    """Table -> file, for one interactions file, a folder of files named after the tables, or a known download."""
    path = Path(path)
    try:
        if not path.is_dir():
            path.stat()
            return {"interactions": path}
        files = sorted(file for file in path.iterdir() if not file.name.startswith("."))
    except OSError as error:
        raise HoplightError(f"Cannot open {path}: {error.strerror}. Give an interactions file or a folder.") from None
    found = _named(files, _OWN_NAMES)
    if "interactions" in found:
        return found
    for names in _DOWNLOADS:
        if _named(files, {"interactions": names["interactions"]}):
            if "links" in found and _is_imdb_list(found["links"]):
                del found["links"]
            return _named(files, {table: name for table, name in names.items() if table not in found}) | found
    hint = f"give {path / 'train'}" if (path / "train").is_dir() else "give the file itself instead of the folder"
    raise HoplightError(
        f"{path} has no interactions file. Name it interactions.csv (or .tsv, .parquet, .jsonl, .xlsx), or {hint}."
    )


def _named(files: list[Path], names: Mapping[str, str]) -> dict[str, Path]:
    found = {}
    for table, name in names.items():
        matches = [file for file in files if re.fullmatch(rf"({name})(\.gz)?", file.name.lower())]
        if len(matches) > 1:
            first, second = matches[:2]
            raise HoplightError(f"{first.parent} has both {first.name} and {second.name}. Keep one {table} file.")
        if matches:
            found[table] = matches[0]
    return found


def _is_imdb_list(links: Path) -> bool:
    """MovieLens has a links.csv of its own, which links to web sites and not to a graph."""
    try:
        with (gzip.open if links.suffix.lower() == ".gz" else open)(links, "rb") as file:
            return b"imdbId" in file.readline(100)
    except (OSError, EOFError, zlib.error):
        return False  # Reading it will say what is wrong.
