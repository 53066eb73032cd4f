"""Writing reports and settings."""

import os
from pathlib import Path

from hoplight.errors import HoplightError


def check_destination(path: str | os.PathLike[str], extensions: tuple[str, ...]) -> None:
    """Refuses a path that cannot be written, before any work is done."""
    path = Path(path)
    if path.suffix.lower() not in extensions or path.is_dir():
        raise HoplightError(f"Cannot write {path}. Give the name of a {' or '.join(extensions)} file.")
    if not path.parent.is_dir():
        raise HoplightError(f"Cannot write {path}: there is no folder {path.parent}. Create it first.")


def write_text(path: str | os.PathLike[str], text: str) -> None:
    try:
        Path(path).write_text(text, "utf-8")
    except OSError as error:
        raise HoplightError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
