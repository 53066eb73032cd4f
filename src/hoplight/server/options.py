"""How a server is set up."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

from hoplight.errors import HoplightError
from hoplight.store import default_place

_SHORTEST_TOKEN = 16
_MOST_WORKERS = 128
TOKEN_CURE = "Make one with `python -c 'import secrets; print(secrets.token_urlsafe())'`, and set HOPLIGHT_TOKEN to it."


@dataclass(frozen=True)
class Options:
    """As `hoplight serve --help` describes them. The explorer shows `notice`."""

    model: Path
    host: str = "127.0.0.1"
    port: int = 8000
    token: str | None = field(default=None, repr=False)
    store: str | None = field(default=None, repr=False)
    queue: int = 256
    max_body: int = 1_000_000
    device: str = "cpu"
    approximate: bool = False
    allow_volatile_store: bool = False
    notice: str | None = None
    config: Path | None = None
    wording: Path | None = None
    ask_token: str | None = field(default=None, repr=False)
    event_token: str | None = field(default=None, repr=False)
    workers: int = 1

    def __post_init__(self) -> None:
        if self.workers > 1 and sys.platform != "linux":
            raise HoplightError("Several workers need Linux. Leave --workers out, or start several servers on Redis.")
        if self.workers > _MOST_WORKERS:
            raise HoplightError(f"A server has at most {_MOST_WORKERS} workers. Give about one for each core.")
        tokens = [token for token in (self.token, self.ask_token, self.event_token) if token is not None]
        if any(len(token) < _SHORTEST_TOKEN or not all("!" <= c <= "~" for c in token) for token in tokens):
            raise HoplightError(
                f"A token needs {_SHORTEST_TOKEN} or more ASCII characters, and no spaces. {TOKEN_CURE}"
            )
        if tokens and self.token is None:
            raise HoplightError(f"A token for asking or for events needs one for administration too. {TOKEN_CURE}")
        if tokens.count(self.token or "") > 1:
            raise HoplightError("A token for asking or for events would allow everything. Give it a value of its own.")

    @property
    def store_place(self) -> str:
        return self.store or str(default_place(self.model))
