"""A path, a pattern or a zip -> the files that it stands for."""

import glob
import re
import zipfile
from pathlib import Path

from hoplight.errors import HoplightError, cause_of
from hoplight.tables.records import File

MAX_FILES = 100_000
TABLE_EXTENSIONS = r"\.(csv|tsv|txt|jsonl?|ndjson|parquet|xlsx)"
_PART_FILE = re.compile(rf".*({TABLE_EXTENSIONS}|\.dat)(\.gz)?", re.IGNORECASE)


def is_pattern(path: Path) -> bool:
    return not path.exists() and bool(re.search(r"[*?\[]", str(path)))


def opened(path: Path) -> File:
    """A zip as a folder. One that holds nothing but a folder is that folder."""
    if path.suffix.lower() != ".zip" or path.is_dir():
        return path
    try:
        folder: File = zipfile.Path(path)
    except (OSError, zipfile.BadZipFile) as error:
        raise HoplightError(f"Cannot open {path}: {cause_of(error)}. Check its path, or make the zip again.") from None
    while len(inside := entries(folder)) == 1 and inside[0].is_dir():
        folder = inside[0]
    return folder


def entries(folder: File) -> list[File]:
    """Without what is hidden, Spark's `_SUCCESS`, a Mac's `__MACOSX` and Excel's `~$` locks."""
    visible = (entry for entry in folder.iterdir() if not entry.name.startswith((".", "_", "~$")))
    return sorted(visible, key=_natural_order)


def files_at(path: File) -> list[File]:
    """The parts of one table: a file, the matches of a pattern, or the files under a folder or in a zip."""
    found: list[File] = []
    if isinstance(path, Path) and is_pattern(path):
        for match in glob.iglob(str(path), recursive=True):  # noqa: PTH207
            if not Path(match).name.startswith("_"):
                found += _table_files(Path(match)) if Path(match).is_dir() else [Path(match)]
            _check_count(path, found)
    else:
        place = opened(path) if isinstance(path, Path) else path
        found = _table_files(place) if place.is_dir() else [place]
    if not found:
        raise HoplightError(f"There are no table files at {path}. Check the path or the pattern.")
    return sorted({str(file): file for file in found}.values(), key=_natural_order)


def _table_files(folder: File) -> list[File]:
    found: list[File] = []
    for entry in entries(folder):
        if entry.is_dir():
            found += _table_files(entry)
        elif _PART_FILE.fullmatch(entry.name):
            found.append(entry)
        _check_count(folder, found)
    return found


def _check_count(path: File, found: list[File]) -> None:
    if len(found) > MAX_FILES:
        raise HoplightError(f"{path} has over {MAX_FILES:,} files, which is the limit. Give a part of them.")


def _natural_order(path: File) -> str:
    """Puts part 2 before part 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))
