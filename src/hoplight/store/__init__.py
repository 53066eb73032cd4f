"""What happened since a model was fitted: events, changes to the catalogue, and deleted users."""

import os
import re
from pathlib import Path

from hoplight.errors import HoplightError, missing_extra
from hoplight.store.contract import Change, Event, Store
from hoplight.store.sqlite import SQLiteStore

__all__ = ["Change", "Event", "Store", "default_place", "names_a_store", "open_store"]

_REDIS = ("redis://", "rediss://", "unix://")
_SUFFIX = ".sqlite"


def default_place(model: Path) -> Path:
    """Beside the model folder, which updates replace and people copy."""
    folder = Path(os.path.abspath(model))  # noqa: PTH100  A link such as `current` keeps its store when it moves.
    return folder.with_name(f"{folder.name}.events{_SUFFIX}")


def names_a_store(place: str) -> bool:
    return place.startswith(_REDIS) or place.endswith(_SUFFIX)


def open_store(place: str | os.PathLike[str], create: bool = False) -> Store:
    """`place` is an SQLite file or a Redis URL."""
    text = os.fspath(place)
    if text.startswith(_REDIS):
        try:
            from hoplight.store.redis import RedisStore
        except ImportError:
            raise missing_extra("A Redis store", "redis") from None
        return RedisStore(text, create)
    if scheme := re.match(r"\w{2,}://", text):
        raise HoplightError(f"A store cannot be at {scheme[0]}. Give a file, or a URL that starts with redis://.")
    return SQLiteStore(Path(text), create)
