"""The Redis store's scripts. Each is atomic, so that positions appear in order.

Logs are sorted sets whose scores are positions, and whose members are `position:JSON`.
"""

from hoplight.store.contract import FORMAT, MOST_LIVE_EVENTS, Event

# Lua would write a position in exponent form, hence the format.
_NEXT_POSITION = """
local function next_position()
    local now = redis.call('TIME')
    local last = tonumber(redis.call('GET', 'hoplight:position') or 0)
    local position = string.format('%.0f', math.max(last + 1, now[1] * 1000000 + now[2]))
    redis.call('SET', 'hoplight:position', position)
    return position
end
"""
_FIELD_OF = """
local function field_of(entry, place)
    return cjson.decode(string.match(entry, ':(.*)'))[place]
end
"""

# Takes the identity to create, if any. Format 1 had no number, and does not say when a user was deleted.
OPEN = f"""{_NEXT_POSITION}
if ARGV[1] ~= '' then redis.call('SET', 'hoplight:identity', ARGV[1], 'NX') end
local identity = redis.call('GET', 'hoplight:identity')
if identity and redis.call('SET', 'hoplight:format', {FORMAT}, 'NX') then
    local position = next_position()
    for _, user in ipairs(redis.call('SMEMBERS', 'hoplight:deleted')) do
        redis.call('ZADD', 'hoplight:deleted-users', position, user)
    end
    redis.call('DEL', 'hoplight:deleted')
end
return redis.call('MGET', 'hoplight:identity', 'hoplight:format')
"""

APPEND = f"""{_NEXT_POSITION}
local fresh = {{}}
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

CHANGE = f"""{_NEXT_POSITION}
local position = next_position()
redis.call('ZADD', 'hoplight:changes', position, position .. ':' .. ARGV[1])
return position
"""

# Takes the user, and then each of the user's sessions and its digest.
DELETE = f"""{_NEXT_POSITION}{_FIELD_OF}
local position, entries = next_position(), redis.call('ZRANGE', 'hoplight:user:' .. ARGV[1], 0, -1)
local count = #entries
redis.call('ZADD', 'hoplight:deleted-users', position, ARGV[1])
for _, entry in ipairs(entries) do
    local session = field_of(entry, {Event._fields.index("session") + 1})
    if session ~= cjson.null then redis.call('ZREM', 'hoplight:session:' .. session, entry) end
    redis.call('ZREM', 'hoplight:events', entry)
end
redis.call('DEL', 'hoplight:user:' .. ARGV[1])
for at = 2, #ARGV, 2 do
    local key = 'hoplight:session:' .. ARGV[at]
    redis.call('ZADD', 'hoplight:deleted-sessions', position, ARGV[at + 1])
    for _, entry in ipairs(redis.call('ZRANGE', key, 0, -1)) do
        if field_of(entry, {Event._fields.index("user") + 1}) == cjson.null then
            redis.call('ZREM', key, entry)
            count = count + redis.call('ZREM', 'hoplight:events', entry)
        end
    end
end
return count
"""

PRUNE_SOME = f"""{_FIELD_OF}
local entries = redis.call('ZRANGEBYSCORE', 'hoplight:events', '-inf', ARGV[1], 'LIMIT', 0, 1000)
for _, entry in ipairs(entries) do
    local user = field_of(entry, {Event._fields.index("user") + 1})
    local session = field_of(entry, {Event._fields.index("session") + 1})
    if user ~= cjson.null then redis.call('ZREM', 'hoplight:user:' .. user, entry) end
    if session ~= cjson.null then redis.call('ZREM', 'hoplight:session:' .. session, entry) end
    redis.call('ZREM', 'hoplight:events', entry)
end
return #entries
"""

# Takes each user and that user's offset.
LATEST_OF_USERS = f"""
local found = {{}}
for at = 1, #ARGV, 2 do
    local key, after = 'hoplight:user:' .. ARGV[at], '(' .. ARGV[at + 1]
    local entries = redis.call('ZREVRANGEBYSCORE', key, '+inf', after, 'LIMIT', 0, {MOST_LIVE_EVENTS})
    found[#found + 1] = {{redis.call('ZSCORE', 'hoplight:deleted-users', ARGV[at]) or '0', entries}}
end
return found
"""
