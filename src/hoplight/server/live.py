"""The model being served, kept up with its folder and with the store's changes to the catalogue."""

import time
from dataclasses import dataclass, replace

from hoplight.errors import HoplightError
from hoplight.recommender.folder import current_version
from hoplight.recommender.recommender import Recommender, load
from hoplight.server.options import Options
from hoplight.server.problems import blaming, log, log_failure
from hoplight.store import Change, Store
from hoplight.store.contract import StoreError
from hoplight.store.replay import apply_change, apply_changes
from hoplight.workflows.update import copy_of

# A folder that is being copied into place is whole a little later, under the same version.
_RETRY_SECONDS = 10


@dataclass(frozen=True)
class Served:
    """Never changed once it is in use. `applied` is the position of the last change that the catalogue has."""

    model: Recommender
    store: Store
    applied: int

    @property
    def mark(self) -> int:
        return self.store.mark_in(self.model.facts.marks)

    def branch(self, reindexes: bool) -> Recommender:
        """A model to change. Hiding items leaves the weights alone, so for that they are shared."""
        return copy_of(self.model) if reindexes else Recommender(self.model.ranker, self.model.facts)


class LiveModel:
    """One thread makes each successor on the side, so requests neither wait for it nor see it half made."""

    def __init__(self, options: Options, store: Store) -> None:
        self._options, self._store = options, store
        self._failed: tuple[str | None, float] | None = None
        self.problems: frozenset[str] = frozenset()
        self.swaps = 0
        self.served = self._load()

    def refresh(self) -> None:
        try:
            self._follow_folder()
            self.served = self._caught_up(self.served)
            self._note("store", None)
        except StoreError as error:
            self._note("store", str(error))

    def change(self, change: Change) -> Served:
        """Only a change that the model takes is stored, and only a stored one is served."""
        before = self.served = self._caught_up(self.served)
        model = before.branch(bool(change["tables"]))
        with blaming(next(iter(change["tables"]), "body")):
            apply_change(model, change)
        if change["tables"]:
            _warm_up(model)
        position = self._store.change(change)
        # Another host may have made a change meanwhile, and every host must apply them in one order.
        is_next = self._store.changes(before.applied)[0][0] == position
        self.served = replace(before, model=model, applied=position) if is_next else self._caught_up(before)
        return self.served

    def _follow_folder(self) -> None:
        version = current_version(self._options.model)
        if version == self.served.model.facts.version:
            self._note("model", None)
            return
        if self._failed and self._failed[0] == version and time.monotonic() < self._failed[1]:
            return
        try:
            self.served = self._load()
        except StoreError:
            raise
        except Exception as error:
            self._failed = version, time.monotonic() + _RETRY_SECONDS
            if not isinstance(error, HoplightError):
                log_failure("loading the model", error)
            cause = error if isinstance(error, HoplightError) else "The new one does not run."
            self._note("model", f"Still serving version {self.served.model.facts.version}. {cause}")
            return
        self.swaps += 1
        self._note("model", None)
        log.info("Now serving version %s.", self.served.model.facts.version)

    def _load(self) -> Served:
        model = load(self._options.model, self._options.device, self._options.approximate)
        mark = self._store.mark_in(model.facts.marks)
        served = self._with(model, self._store.changes(mark), mark)
        _warm_up(model)
        return served

    def _caught_up(self, served: Served) -> Served:
        if not (changes := self._store.changes(served.applied)):
            return served
        reindexes = any(change.get("tables") for _, change in changes)
        served = self._with(served.branch(reindexes), changes, served.applied)
        if reindexes:
            _warm_up(served.model)
        return served

    def _with(self, model: Recommender, changes: list[tuple[int, Change]], applied: int) -> Served:
        for problem in apply_changes(model, [change for _, change in changes]):
            log.warning("%s", problem)
        return Served(model, self._store, changes[-1][0] if changes else applied)

    def _note(self, part: str, problem: str | None) -> None:
        if problem is not None and part not in self.problems:
            log.error("%s", problem)
        self.problems = self.problems - {part} if problem is None else self.problems | {part}


def _warm_up(model: Recommender) -> None:
    """Shows that it runs, and fills its caches before a request has to."""
    data = model.data
    item = data.catalogue.items.ids[int(data.events.like_counts.argmax())]
    user = data.users.ids[0] if len(data.users) else None
    model.recommend([{"user": user, "history": [item]}, {"session": [item]}, {"item": item}, {}], k=1)
