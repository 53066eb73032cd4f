"""A list log in the store's Redis database, which several servers share."""

from collections.abc import Iterable, Sequence

from pydantic_core import to_json

from hoplight.store.list_log import Edits, Listing, ListLog
from hoplight.store.redis_server import connect, reaching, rewrite_files

_PREFIX = "hoplight:lists:"

# A list that was made before its user was deleted may arrive from another host after that.
_APPEND = f"""
local deletions = {{user = 'hoplight:deleted-users', session = 'hoplight:deleted-sessions'}}
for _, row in ipairs(cjson.decode(ARGV[1])) do
    local id, visitor, time, listing = unpack(row)
    local kind, name = string.match(visitor, '^(%a+):(.*)$')
    local deleted_at = deletions[kind] and redis.call('ZSCORE', deletions[kind], name)
    local is_deleted = deleted_at and tonumber(deleted_at) >= time
    if not is_deleted and redis.call('HSETNX', '{_PREFIX}listings', id, listing) == 1 then
        local position = redis.call('INCR', '{_PREFIX}position')
        redis.call('ZADD', '{_PREFIX}order', position, id)
        redis.call('ZADD', '{_PREFIX}of:' .. visitor, position, id)
    end
end
"""
_AFTER = f"""
local found = redis.call('ZRANGEBYSCORE', '{_PREFIX}order', '(' .. ARGV[1], '+inf', 'WITHSCORES', 'LIMIT', 0, ARGV[2])
for at = 1, #found, 2 do found[at] = redis.call('HGET', '{_PREFIX}listings', found[at]) end
return found
"""
_OF_VISITORS = f"""
local found = {{}}
for _, visitor in ipairs(cjson.decode(ARGV[1])) do
    for _, id in ipairs(redis.call('ZRANGE', '{_PREFIX}of:' .. visitor, ARGV[2], -1)) do
        found[#found + 1] = redis.call('HGET', '{_PREFIX}listings', id)
    end
end
return found
"""
_COMMIT = f"""
if (redis.call('GET', '{_PREFIX}revision') or '0') ~= ARGV[1] then return 0 end
redis.call('INCR', '{_PREFIX}revision')
local values, rewritten, removed = unpack(cjson.decode(ARGV[2]))
for _, row in ipairs(values) do
    local name, key, text = unpack(row)
    if text == cjson.null then
        redis.call('HDEL', '{_PREFIX}table:' .. name, key)
    else
        redis.call('HSET', '{_PREFIX}table:' .. name, key, text)
    end
end
for _, row in ipairs(rewritten) do redis.call('HSET', '{_PREFIX}listings', row[1], row[2]) end
for _, row in ipairs(removed) do
    redis.call('HDEL', '{_PREFIX}listings', row[1])
    redis.call('ZREM', '{_PREFIX}order', row[1])
    redis.call('ZREM', '{_PREFIX}of:' .. row[2], row[1])
end
return 1
"""


class RedisListLog(ListLog):
    is_shared = True

    def __init__(self, url: str) -> None:
        with reaching():
            self._client = connect(url)
        self._append = self._client.register_script(_APPEND)
        self._after = self._client.register_script(_AFTER)
        self._of_visitors = self._client.register_script(_OF_VISITORS)
        self._commit = self._client.register_script(_COMMIT)

    def append(self, listings: Sequence[Listing]) -> None:
        with reaching():
            self._append(args=[to_json([(one.request_id, one.visitor, one.time, one.encoded()) for one in listings])])

    def after(self, position: int, most: int) -> list[tuple[int, Listing]]:
        with reaching():
            found = self._after(args=[position, most])
        return [(int(at), Listing.decoded(text)) for text, at in zip(found[::2], found[1::2], strict=True)]

    def end(self) -> int:
        return self._number("position")

    def with_ids(self, request_ids: Iterable[str]) -> list[Listing]:
        return [Listing.decoded(text) for text in self._fields("listings", request_ids).values()]

    def of_visitors(self, visitors: Iterable[str], most: int = -1) -> list[Listing]:
        with reaching():
            found = self._of_visitors(args=[to_json(list(visitors)), 0 if most < 0 else -most])
        return [Listing.decoded(text) for text in found]

    def read(self, table: str, keys: Iterable[str] | None = None) -> dict[str, str]:
        if keys is not None:
            return self._fields(f"table:{table}", keys)
        with reaching():
            return dict(self._client.hgetall(f"{_PREFIX}table:{table}"))

    def put(self, table: str, key: str, text: str | None) -> None:
        with reaching():
            if text is None:
                self._client.hdel(f"{_PREFIX}table:{table}", key)
            else:
                self._client.hset(f"{_PREFIX}table:{table}", key, text)

    def now(self) -> int:
        with reaching():
            seconds, microseconds = self._client.time()
        return int(seconds * 1_000_000 + microseconds)

    def revision(self) -> int:
        return self._number("revision")

    def commit(self, revision: int, edits: Edits) -> bool:
        values = [(table, key, text) for (table, key), text in edits.values.items()]
        rewritten = [(one.request_id, one.encoded()) for one in edits.rewritten]
        removed = [(one.request_id, one.visitor) for one in edits.removed]
        with reaching():
            return bool(self._commit(args=[revision, to_json([values, rewritten, removed])]))

    def erase_bytes(self) -> None:
        with reaching():
            rewrite_files(self._client)

    def close(self) -> None:
        self._client.close()

    def _number(self, name: str) -> int:
        with reaching():
            return int(self._client.get(_PREFIX + name) or 0)

    def _fields(self, name: str, keys: Iterable[str]) -> dict[str, str]:
        wanted = list(keys)
        with reaching():
            found = self._client.hmget(_PREFIX + name, wanted) if wanted else []
        return {key: text for key, text in zip(wanted, found, strict=True) if text is not None}
