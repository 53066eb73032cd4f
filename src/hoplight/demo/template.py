"""The folder that the demo leaves behind. Whatever the user has changed or put there is theirs, and stays."""

import hashlib
import itertools
from pathlib import Path

from hoplight.demo import NOTICE, SHOP_NOTICE, shoppers
from hoplight.demo.viewers import films_csv, simulate
from hoplight.errors import HoplightError
from hoplight.recommender.folder import MANIFEST

DEFAULT = "hoplight-demo"
_RECEIPT = ".hoplight-demo"
SHOP = "shop"
_PARTS = (".", SHOP)
_TIME_FORMAT = "%Y-%m-%d %H:%M:%S"
_README = f"""\
Made by `hoplight demo`.
{NOTICE}
{SHOP_NOTICE}

data/interactions.csv  One row for each thing that someone did. It needs `item`, and `user` or `session`.
data/items.csv         Optional. One row for each item: `item`, `title`, and any attributes. `|` separates values.
model/                 The fitted model.
shop/                  The same for a grocer. Its log has an `event` and the shopper's `country`.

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
        for part in _PARTS:
            (folder / part / "data").mkdir(parents=True, exist_ok=True)
        (folder / "README.txt").write_text(_README)
        (folder / "data/items.csv").write_bytes(films_csv())
        simulate().write_csv(folder / "data/interactions.csv", datetime_format=_TIME_FORMAT)
        shoppers.products().write_csv(folder / SHOP / "data/items.csv")
        shoppers.simulate().write_csv(folder / SHOP / "data/interactions.csv", datetime_format=_TIME_FORMAT)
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
    tables = [table for part in _PARTS for table in (folder / part).glob("data/[!.]*")]
    manifests = [folder / part / "model" / MANIFEST for part in _PARTS]
    paths = sorted([folder / "README.txt", *tables, *manifests])
    return "".join(
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(folder).as_posix()}\n"
        for path in paths
        if path.exists()
    )
