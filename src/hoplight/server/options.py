"""How a server is set up."""

from dataclasses import dataclass, field
from pathlib import Path

from hoplight.errors import HoplightError

_SHORTEST_TOKEN = 16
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
    threads: int | None = None
    device: str = "cpu"
    approximate: bool = False
    allow_volatile_store: bool = False
    notice: str | None = None

    def __post_init__(self) -> None:
        if self.token is not None and (
            len(self.token) < _SHORTEST_TOKEN or not all("!" <= c <= "~" for c in self.token)
        ):
            raise HoplightError(
                f"A token needs {_SHORTEST_TOKEN} or more ASCII characters, and no spaces. {TOKEN_CURE}"
            )
