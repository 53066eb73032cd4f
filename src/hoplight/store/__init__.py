"""What happened since a model was fitted: events, changes to the catalogue, and deleted users."""

import os
import re
from pathlib import Path

from hoplight.errors import HoplightError, missing_extra
from hoplight.store.contract import Change, Event, Store
from hoplight.store.list_log import ListLog
from hoplight.store.sqlite import SQLiteStore
from hoplight.store.sqlite_lists import SQLiteListLog

__all__ = [
    "NO_STORE",
    "Change",
    "Event",
    "Store",
    "default_place",
    "find_store",
    "names_a_store",
    "open_list_log",
    "open_store",
]

NO_STORE = "none"
_REDIS = ("redis://", "rediss://", "unix://")
_SUFFIX = ".sqlite"


def default_place(model: Path) -> Path:
    """Beside the model folder, which updates replace and people copy."""
    folder = Path(os.path.abspath(model))  # noqa: PTH100  A link such as `current` keeps its store when it moves.
    return folder.with_name(f"{folder.name}.events{_SUFFIX}")


def find_store(model: Path | None, place: str | os.PathLike[str] | None) -> str | None:
    """The store that was named, here or by the environment, or else the one beside the model folder, if it exists."""
    if place is None and model is not None:
        place = os.environ.get("HOPLIGHT_STORE") or None
    if place is not None:
        return None if place == NO_STORE else os.fspath(place)
    return str(default_place(model)) if model is not None and default_place(model).exists() else None


def names_a_store(place: str) -> bool:
    return place.startswith(_REDIS) or place.endswith(_SUFFIX)


def open_store(place: str | os.PathLike[str], create: bool = False, allow_volatile: bool = False) -> Store:
    """`place` is an SQLite file or a Redis URL. `allow_volatile` writes to a Redis that a crash would empty."""
    text = os.fspath(place)
    if text.startswith(_REDIS):
        try:
            from hoplight.store.redis import RedisStore
        except ImportError:
            raise missing_extra("A Redis store", "redis") from None
        return RedisStore(text, create, allow_volatile)
    if scheme := re.match(r"\w{2,}://", text):
        raise HoplightError(f"A store cannot be at {scheme[0]}. Give a file, or a URL that starts with redis://.")
    return SQLiteStore(Path(text), create)


def open_list_log(place: str | os.PathLike[str], create: bool = False) -> ListLog | None:
    """The one that goes with the open store at `place`. None if there is none, unless `create`."""
    text = os.fspath(place)
    if not text.startswith(_REDIS):
        path = Path(f"{text.removesuffix(_SUFFIX)}.lists{_SUFFIX}")
        return SQLiteListLog(path) if create or path.exists() else None
    from hoplight.store.redis_lists import RedisListLog

    log = RedisListLog(text)
    if create or log.revision() or log.end():
        return log
    log.close()
    return None
