"""The folder that the demo leaves behind. Whatever the user has changed or put there is theirs, and stays."""

import hashlib
import itertools
from pathlib import Path

from hoplight.demo import NOTICE
from hoplight.demo.viewers import films_csv, simulate
from hoplight.errors import HoplightError
from hoplight.recommender.folder import MANIFEST

DEFAULT = "hoplight-demo"
_RECEIPT = ".hoplight-demo"
_OWN_FILES = ("README.txt", "data/items.csv", "data/interactions.csv", f"model/{MANIFEST}")
_README = f"""\
Made by `hoplight demo`.
{NOTICE}

data/interactions.csv  One row for each thing that someone did. It needs `item`, and `user` or `session`.
data/items.csv         Optional. One row for each item: `item`, `title`, and any attributes. `|` separates values.
model/                 The fitted model.

Put your own rows in the two files, then run in this folder:

    hoplight inspect data
    hoplight fit data --out model
    hoplight recommend model --user ONE_OF_YOUR_USERS --explain
    hoplight serve model
"""


def choose_folder(wanted: Path | None) -> Path:
    if wanted is None:
        names = itertools.chain([DEFAULT], (f"{DEFAULT}-{number}" for number in itertools.count(2)))
        return next(folder for folder in map(Path, names) if _is_free(folder))
    if not _is_free(wanted):
        raise HoplightError(
            f"{wanted} holds files that the demo did not write, so it is left alone. Name a new folder."
        )
    return wanted


def write_template(folder: Path) -> None:
    try:
        (folder / "data").mkdir(parents=True, exist_ok=True)
        (folder / "README.txt").write_text(_README)
        (folder / "data/items.csv").write_bytes(films_csv())
        simulate().write_csv(folder / "data/interactions.csv", datetime_format="%Y-%m-%d %H:%M:%S")
        sign(folder)
    except OSError as error:
        raise HoplightError(
            f"Cannot write the demo to {folder}: {error.strerror}. Choose a place with --out."
        ) from None


def sign(folder: Path) -> None:
    """Notes what the demo wrote, so that a later run can tell whether it is still untouched."""
    (folder / _RECEIPT).write_text(_fingerprint(folder))


def _is_free(folder: Path) -> bool:
    try:
        if not folder.exists() or not any(folder.iterdir()):
            return True
        return (folder / _RECEIPT).read_text() == _fingerprint(folder)
    except (OSError, ValueError):
        return False


def _fingerprint(folder: Path) -> str:
    # A file added to `data` would be read as one of the demo's tables.
    paths = sorted({*(folder / name for name in _OWN_FILES), *folder.glob("data/[!.]*")})
    return "".join(
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(folder).as_posix()}\n"
        for path in paths
        if path.exists()
    )
