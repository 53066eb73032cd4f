"""A store in Redis, which several servers share.

Logs are sorted sets whose scores are positions, and whose members are `position:JSON`. Each write is one script, so
that it is atomic and positions appear in order.
"""

import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import redis

from hoplight.errors import HoplightError
from hoplight.store.contract import MOST_LIVE_EVENTS, Change, Event, Store, StoreError, Trail, digest

_PAGE = 10_000
_TIMEOUT = 5
# Lua would write a position in exponent form, hence the format.
_NEXT = """
local function next_position()
    local now = redis.call('TIME')
    local last = tonumber(redis.call('GET', 'hoplight:position') or 0)
    local position = string.format('%.0f', math.max(last + 1, now[1] * 1000000 + now[2]))
    redis.call('SET', 'hoplight:position', position)
    return position
end
"""
_APPEND = """
local fresh = {}
for at = 1, #ARGV, 4 do
    local id, user, session, event = unpack(ARGV, at, at + 3)
    fresh[#fresh + 1] = id == '' and 1 or redis.call('SADD', 'hoplight:ids', id)
    if fresh[#fresh] == 1 then
        local position = next_position()
        local entry = position .. ':' .. event
        redis.call('ZADD', 'hoplight:events', position, entry)
        if user ~= '' then redis.call('ZADD', 'hoplight:user:' .. user, position, entry) end
        if session ~= '' then redis.call('ZADD', 'hoplight:session:' .. session, position, entry) end
    end
end
return fresh
"""
_CHANGE = """
local position = next_position()
redis.call('ZADD', 'hoplight:changes', position, position .. ':' .. ARGV[1])
return position
"""
_DELETE = f"""
local entries = redis.call('ZRANGE', 'hoplight:user:' .. ARGV[1], 0, -1)
next_position()
redis.call('SADD', 'hoplight:deleted', ARGV[1])
for _, entry in ipairs(entries) do
    local session = cjson.decode(string.match(entry, ':(.*)'))[{Event._fields.index("session") + 1}]
    if session ~= cjson.null then redis.call('ZREM', 'hoplight:session:' .. session, entry) end
    redis.call('ZREM', 'hoplight:events', entry)
end
redis.call('DEL', 'hoplight:user:' .. ARGV[1])
return #entries
"""
_TRAILS = f"""
local trails = {{}}
for at = 2, #ARGV do
    local deleted = redis.call('SISMEMBER', 'hoplight:deleted', ARGV[at])
    local key, after = 'hoplight:user:' .. ARGV[at], '(' .. (deleted == 1 and '0' or ARGV[1])
    trails[at - 1] = {{deleted, redis.call('ZREVRANGEBYSCORE', key, '+inf', after, 'LIMIT', 0, {MOST_LIVE_EVENTS})}}
end
return trails
"""


class RedisStore(Store):
    def __init__(self, url: str, create: bool) -> None:
        try:
            self._client: Any = redis.Redis.from_url(
                url, decode_responses=True, socket_timeout=_TIMEOUT, socket_connect_timeout=_TIMEOUT
            )
        except ValueError:
            # The URL may hold a password, so no message repeats it.
            raise HoplightError("Cannot read the Redis URL. Write it like redis://localhost:6379/0.") from None
        self._append, self._change, self._delete, self._trails = (
            self._client.register_script(_NEXT + body) for body in (_APPEND, _CHANGE, _DELETE, _TRAILS)
        )
        with _reaching():
            if create:
                self._client.set("hoplight:identity", uuid.uuid4().hex, nx=True)
            self.identity = str(self._client.get("hoplight:identity") or "")
            self.warning = self._warning()
        if not self.identity:
            raise HoplightError("That Redis database holds no event store. Give the URL that the server uses.")

    def _warning(self) -> str | None:
        cure = "Set `appendonly yes` and `appendfsync always` there."
        try:
            settings = self._client.config_get("append*")
        except redis.ResponseError:
            return f"Redis does not say whether it keeps events through a crash. {cure}"
        is_durable = (settings.get("appendonly"), settings.get("appendfsync")) == ("yes", "always")
        return None if is_durable else f"Redis can lose acknowledged events if it crashes. {cure}"

    def append(self, events: Sequence[tuple[str | None, Event]]) -> list[bool]:
        fields = [(digest(key) if key else "", one.user or "", one.session or "", one.encoded()) for key, one in events]
        with _reaching():
            return [bool(fresh) for fresh in self._append(args=[field for own in fields for field in own])]

    def change(self, change: Change) -> int:
        with _reaching():
            return int(self._change(args=[json.dumps(change)]))

    def delete(self, user: str) -> int:
        with _reaching():
            return int(self._delete(args=[user]))

    def trails(self, users: Sequence[str], mark: int) -> list[Trail]:
        with _reaching():
            found = self._trails(args=[mark, *users])
        return [Trail(_events(entries[::-1]), bool(deleted)) for deleted, entries in found]

    def clicks(self, sessions: Sequence[str]) -> list[list[Event]]:
        with _reaching(), self._client.pipeline(transaction=False) as batch:
            for session in sessions:
                batch.zrange(f"hoplight:session:{session}", -MOST_LIVE_EVENTS, -1)
            return [_events(entries) for entries in batch.execute()]

    def events(self, after: int, until: int) -> Iterator[Event]:
        with _reaching():
            while entries := self._client.zrangebyscore("hoplight:events", f"({after}", until, 0, _PAGE):
                yield from _events(entries)
                after = int(entries[-1].partition(":")[0])

    def changes(self, after: int) -> list[tuple[int, Change]]:
        with _reaching():
            entries = self._client.zrangebyscore("hoplight:changes", f"({after}", "+inf")
        return [(int(position), json.loads(text)) for position, text in (one.split(":", 1) for one in entries)]

    def deleted(self) -> list[str]:
        with _reaching():
            return sorted(self._client.smembers("hoplight:deleted"))

    def end(self) -> int:
        with _reaching():
            return int(self._client.get("hoplight:position") or 0)

    def close(self) -> None:
        self._client.close()


def _events(entries: Sequence[str]) -> list[Event]:
    return [Event.decoded(entry.partition(":")[2]) for entry in entries]


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        raise StoreError(
            f"Cannot use the Redis store: {str(error).rstrip('.')}. Check its URL, and that it runs."
        ) from None
