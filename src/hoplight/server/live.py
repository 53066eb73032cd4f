"""The model being served, kept up with its folder and with the store's deletions and changes to the catalogue."""

import time

from hoplight.errors import HoplightError
from hoplight.recommender.folder import current_version
from hoplight.recommender.items import revisable_columns
from hoplight.recommender.recommender import Recommender
from hoplight.server.health import Health
from hoplight.server.options import Options
from hoplight.server.peers import Peers
from hoplight.server.problems import blaming, log, log_failure
from hoplight.store import NO_STORE, Change, Store
from hoplight.store.changes import Backlog, changed
from hoplight.store.contract import StoreError
from hoplight.store.histories import prepare_for_live_events
from hoplight.store.trending import Trending
from hoplight.workflows.load import load

# A folder that is being copied into place is whole a little later, under the same version.
_RETRY_SECONDS = 10
_LOST_EVENTS = (
    "The store came back without events that it had acknowledged. Deletions and changes to the catalogue were put "
    "back. Restore the events from an export, and restart the server to clear this."
)


class LiveModel:
    """`model` is never changed once it is in use, but for its `live_likes`, which are replaced whole.

    One thread makes each successor on the side, so requests neither wait for it nor see it half made. A new version is
    held beside the old until every worker has it, so that no client is answered by the old one after the new.
    """

    def __init__(self, options: Options, store: Store, health: Health, peers: Peers) -> None:
        self.name = str(options.model)
        self.peers = peers
        self._options = options
        self._store = store
        self._health = health
        self._failed: tuple[str | None, float] | None = None
        self._trending = Trending(store)
        self.swaps = 0
        self._held = [self._load()]
        self._check_store()

    @property
    def model(self) -> Recommender:
        held = self._held
        return held[0] if len(held) == 1 or not self.peers.all_have(self.name, held[1].metadata.version) else held[1]

    @property
    def versions(self) -> list[str | None]:
        return [model.metadata.version for model in self._held]

    @property
    def applied(self) -> int:
        """The position up to which it has the store's changes."""
        return min(model.metadata.change_offsets.get(self._store.identity, 0) for model in self._held)

    def refresh(self) -> None:
        self._check_store()
        try:
            self._follow_folder()
            self.catch_up()
            model = self.model
            model.live_likes = self._trending.likes(model)
        except StoreError as error:
            self._health.report("store", str(error))

    def catch_up(self) -> None:
        self._held = [self._caught_up(model) for model in self._held]

    def _check_store(self) -> None:
        try:
            self._store.check()
            self._health.report("store", None)
        except StoreError as error:
            self._health.report("store", str(error))
        if self._store.has_lost_events:
            self._health.report("lost events", _LOST_EVENTS)

    def change(self, change: Change) -> int:
        """Only a change that the model takes is stored, and only a stored one is served. Gives its position."""
        self.catch_up()
        before = self.model
        change = as_newest(change, before)
        with blaming(next(iter(change["tables"]), "body")):
            model = with_change(before, change)
        is_revision = model.pipeline.data is before.pipeline.data
        if not is_revision:
            _warm_up(model, before)
        position = self._store.change({**change, "keeps_index": is_revision or model.pipeline.indexed is not None})
        # Another host may have made a change meanwhile, and every host must apply them in one order.
        backlog = Backlog.read(self._store, before)
        if len(backlog.changes) == 1:
            backlog.note_in(model)
            self._held = [model if one is before else one for one in self._held]
        self.catch_up()
        return position

    def _follow_folder(self) -> None:
        self._drop_replaced()
        version = current_version(self._options.model)
        if version == self.versions[-1]:
            self._health.report("model", None)
            return
        if self._failed and self._failed[0] == version and time.monotonic() < self._failed[1]:
            return
        try:
            successor = self._load()
        except StoreError:
            raise
        except Exception as error:
            self._failed = version, time.monotonic() + _RETRY_SECONDS
            if not isinstance(error, HoplightError):
                log_failure("loading the model", error)
            cause = error if isinstance(error, HoplightError) else "The new one does not run."
            self._health.report("model", f"Still serving version {self.model.metadata.version}. {cause}")
            return
        self._drop_replaced()
        self._held = [self._held[0], successor]
        self._drop_replaced()
        self._health.report("model", None)

    def _drop_replaced(self) -> None:
        if (model := self.model) is not self._held[0]:
            self._held = [model]
            self.swaps += 1
            log.info("Now serving version %s.", model.metadata.version)

    def _load(self) -> Recommender:
        options = self._options
        model = load(options.model, options.device, options.approximate, store=NO_STORE, wording=options.wording)
        _apply(Backlog.read(self._store, model), model)
        _warm_up(model)
        return model

    def _caught_up(self, model: Recommender) -> Recommender:
        backlog = Backlog.read(self._store, model)
        if backlog.is_empty:
            return model
        successor = model.copy(shares_weights=True)
        _apply(backlog, successor)
        if successor.pipeline.data is not model.pipeline.data:
            _warm_up(successor, model)
        return successor


def as_newest(change: Change, model: Recommender) -> Change:
    """With a time after that of every value in the catalogue, whatever the clocks of other hosts said."""
    return {**change, "time": max(time.time_ns() // 1000, model.data.catalogue.latest_time + 1)}


def with_change(model: Recommender, change: Change) -> Recommender:
    """A copy with the rows of `change`."""
    copy = model.copy(shares_weights=True)
    if change["tables"]:
        is_revisable = revisable_columns(model.metadata.schema)
        copy.take_catalogue(changed(model.data.catalogue, [change], model.metadata, is_revisable))
    return copy


def _apply(backlog: Backlog, model: Recommender) -> None:
    for problem in backlog.apply_to(model):
        log.warning("%s", problem)


def _warm_up(model: Recommender, predecessor: Recommender | None = None) -> None:
    """Shows that it runs, and fills its caches before a request has to."""
    data = model.data
    # Joining a small graph by its added items is quick enough to leave to a request that needs it.
    is_dear = data.catalogue.indexed is None or data.catalogue.is_large
    if predecessor is not None and is_dear and predecessor.data.catalogue.is_graph_in_use:
        _ = data.catalogue.in_graph
    item = data.catalogue.items.ids[int(data.events.like_counts.argmax())]
    user = data.users.ids[0] if len(data.users) else None
    model.recommend([{"user": user, "history": [item]}, {"session": [item]}, {"item": item}, {}], k=1)
    prepare_for_live_events(data.events)
