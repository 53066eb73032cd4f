"""What is wrong with a server, if anything."""

from typing import Literal, TypeAlias

from hoplight.server.problems import log

Part: TypeAlias = Literal["model", "store", "scorer", "lost events", "placements", "variant model", "list log"]


def is_ready(problems: list[str]) -> bool:
    """With an older model, or after losing events, a server can still do all that is asked of it."""
    return "store" not in problems and "scorer" not in problems


class Health:
    """Any thread may report on a part. A cause is logged when it first appears, and so is its end."""

    def __init__(self) -> None:
        self._causes: dict[Part, str] = {}

    @property
    def problems(self) -> list[str]:
        return sorted(self._causes)

    def report(self, part: Part, cause: str | None) -> None:
        if cause is None:
            if self._causes.pop(part, None) is not None:
                log.info("The problem `%s` is over.", part)
        elif part not in self._causes:
            self.report_anew(part, cause)

    def report_anew(self, part: Part, cause: str) -> None:
        """Also logs a cause that takes the place of another."""
        if self._causes.get(part) != cause:
            # First, since whoever sees a problem is sent to the log for its cause.
            log.error("%s", cause)
            self._causes[part] = cause
