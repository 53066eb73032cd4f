# A server, its event store and a nightly update. docs/deploying.md says how to start them.
name: hoplight

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true

x-hoplight: &hoplight
  <<: *confined
  build: .
  tmpfs: [/tmp]
  environment: &environment
    HOPLIGHT_STORE: redis://redis:6379/0
  volumes:
    - models:/models
    - cache:/cache
  depends_on:
    redis:
      condition: service_healthy

services:
  redis:
    <<: *confined
    image: redis:8-alpine
    user: redis
    # Each event is on disk before it is acknowledged. No port is published.
    command: [redis-server, --dir, /data, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    volumes:
      - events:/data
    healthcheck:
      test: [CMD, redis-cli, -p, "6379", -e, ping]
      interval: 5s
    restart: unless-stopped

  fit:
    <<: *hoplight
    profiles: [fit]
    command: [fit, /data, --out, /models/model]
    volumes:
      - models:/models
      - cache:/cache
      - ${HOPLIGHT_DATA:-./data}:/data:ro
    healthcheck:
      disable: true

  serve:
    <<: *hoplight
    command: [serve, /models/model, --host, 0.0.0.0, --port, "8000", --workers, "${HOPLIGHT_WORKERS:-1}"]
    environment:
      <<: *environment
      HOPLIGHT_TOKEN: ${HOPLIGHT_TOKEN:?set it to a secret of 16 characters or more}
    ports:
      - 127.0.0.1:8000:8000
    restart: unless-stopped

  update:
    <<: *hoplight
    # Each night at UPDATE_HOUR, in UTC. If an update fails, the old model stays and the next night tries again.
    entrypoint: [sh, -c]
    command:
      - |
        while sleep $$((86400 - ($$(date +%s) - UPDATE_HOUR * 3600) % 86400)); do
          hoplight update /models/model
        done
    environment:
      <<: *environment
      UPDATE_HOUR: ${HOPLIGHT_UPDATE_HOUR:-3}
    healthcheck:
      disable: true
    restart: unless-stopped

volumes:
  models:
  cache:
  events:
