"""A store in Redis, which several servers share."""

import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from hoplight.data.vocabulary import digest
from hoplight.errors import HoplightError
from hoplight.store import redis_scripts
from hoplight.store.contract import FORMAT, MOST_LIVE_EVENTS, Change, Deletions, Event, Store, StoreError, UserEvents
from hoplight.store.redis_server import connect, crash_risk, eviction_risk, reaching, rewrite_files

_CHANGES = "hoplight:changes"
_DELETED_USERS = "hoplight:deleted-users"
_DELETED_SESSIONS = "hoplight:deleted-sessions"


class RedisStore(Store):
    """It keeps a copy of the deletions and the changes, to put back if Redis returns without them."""

    def __init__(self, url: str, create: bool, allow_volatile: bool) -> None:
        self._allow_volatile = allow_volatile
        self._backup: dict[str, dict[str, float]] = {_CHANGES: {}, _DELETED_USERS: {}, _DELETED_SESSIONS: {}}
        self._backed_up_until = 0
        with reaching():
            self._client = connect(url)
            if create and (risk := eviction_risk(self._client)):
                raise HoplightError(risk)
            self._open(uuid.uuid4().hex if create else "")
            self._risk = self._risk_of_loss()
        self._append = self._client.register_script(redis_scripts.APPEND)
        self._change = self._client.register_script(redis_scripts.CHANGE)
        self._delete = self._client.register_script(redis_scripts.DELETE)
        self._latest_of_users = self._client.register_script(redis_scripts.LATEST_OF_USERS)

    def _open(self, identity_if_new: str) -> None:
        identity, found_format = self._client.eval(redis_scripts.OPEN, 0, identity_if_new)
        if not identity:
            raise HoplightError("That Redis database holds no event store. Give the URL that the server uses.")
        if int(found_format) > FORMAT:
            raise HoplightError("A later Hoplight wrote the store in that Redis database. Upgrade Hoplight.")
        self.identity = identity

    def _risk_of_loss(self) -> str | None:
        return eviction_risk(self._client) or (None if self._allow_volatile else crash_risk(self._client))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        if self._risk is not None:
            raise StoreError(self._risk)
        with reaching():
            yield

    def append(self, events: Sequence[Event]) -> list[bool]:
        fields = [
            (digest(one.id) if one.id else "", one.user or "", one.session or "", one.encoded()) for one in events
        ]
        with self._writing():
            return [bool(fresh) for fresh in self._append(args=[field for event in fields for field in event])]

    def change(self, change: Change) -> int:
        with self._writing():
            return int(self._change(args=[json.dumps(change)]))

    def delete(self, user: str, sessions: Sequence[str] = ()) -> int:
        with self._writing():
            erased = {*sessions, *(event.session for event in self.events(0, self.end(), user) if event.session)}
            count = self._delete(args=[user, *(name for session in erased for name in (session, digest(session)))])
            self._back_up(self.end())
            rewrite_files(self._client)
        return int(count)

    def latest_of_users(self, offsets: Sequence[tuple[str, int]]) -> list[UserEvents]:
        with reaching():
            found = self._latest_of_users(args=[value for pair in offsets for value in pair])
        backup = self._backup[_DELETED_USERS]
        return [
            UserEvents(_events(entries[::-1]), int(max(float(deleted_at), backup.get(user, 0))))
            for (user, _), (deleted_at, entries) in zip(offsets, found, strict=True)
        ]

    def latest_of_sessions(self, sessions: Sequence[str]) -> list[list[Event]]:
        with reaching(), self._client.pipeline(transaction=False) as batch:
            for session in sessions:
                batch.zrange(f"hoplight:session:{session}", -MOST_LIVE_EVENTS, -1)
            return [_events(entries) for entries in batch.execute()]

    def entries(self, after: int, until: int, most: int, user: str | None = None) -> list[tuple[int, Event]]:
        key = "hoplight:events" if user is None else f"hoplight:user:{user}"
        with reaching():
            found = self._client.zrangebyscore(key, f"({after}", until, 0, most)
        return list(zip((int(entry.partition(":")[0]) for entry in found), _events(found), strict=True))

    def prune(self, until: int) -> int:
        count = 0
        with reaching():
            while removed := self._client.eval(redis_scripts.PRUNE_SOME, 0, until):
                count += removed
        return count

    def changes(self, after: int) -> list[tuple[int, Change]]:
        entries = self._since(_CHANGES, after)
        return [(position, json.loads(entry.partition(":")[2])) for entry, position in entries.items()]

    def deletions(self, after: int = 0) -> Deletions:
        return Deletions(self._since(_DELETED_USERS, after), self._since(_DELETED_SESSIONS, after))

    def _since(self, key: str, after: int) -> dict[str, int]:
        with reaching():
            found = self._client.zrangebyscore(key, f"({after}", "+inf", withscores=True)
        return {member: int(position) for member, position in found}

    def end(self) -> int:
        with reaching():
            return int(self._client.get("hoplight:position") or 0)

    def check(self) -> None:
        with reaching():
            backed_up_until = self._backed_up_until
            identity, end = self._client.mget("hoplight:identity", "hoplight:position")
            if identity != self.identity or int(end or 0) < backed_up_until:
                self._restore()
            else:
                self._back_up(int(end or 0))
            self._risk = self._risk_of_loss()
            # Redis refuses every write while it is out of memory or cannot write its files.
            self._client.set("hoplight:format", FORMAT, nx=True)
        if self._risk is not None:
            raise StoreError(self._risk)

    def _back_up(self, end: int) -> None:
        if end > self._backed_up_until:
            for key, entries in self._backup.items():
                entries.update(self._since(key, self._backed_up_until))
            self._backed_up_until = end

    def _restore(self) -> None:
        self.has_lost_events = True
        for key, entries in self._backup.items():
            if entries:
                self._client.zadd(key, dict(entries), gt=True)
        self._open(self.identity)
        self._backed_up_until = 0

    def close(self) -> None:
        self._client.close()


def _events(entries: Sequence[str]) -> list[Event]:
    return [Event.decoded(entry.partition(":")[2]) for entry in entries]
