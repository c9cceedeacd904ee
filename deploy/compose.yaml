# One standalone daemon for a laptop. Its IDs are unique among themselves only.
#
#   echo "IDS_PASSWORD=$(openssl rand -hex 16)" > deploy/.env
#   docker compose -f deploy/compose.yaml up --wait
name: snowflaked

services:
  snowflaked:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      SNOWFLAKED_STANDALONE: "true"
      SNOWFLAKED_USERS_FILE: /etc/snowflaked/users.acl
      SNOWFLAKED_LISTEN: ":7379"
    ports:
      - 127.0.0.1:7379:7379
    configs:
      - source: users
        target: /etc/snowflaked/users.acl
    volumes:
      - state:/var/lib/snowflaked
      - sockets:/run/snowflaked
    healthcheck:
      test: [CMD, snowflaked, status]
      interval: 5s
      start_period: 30s
    # The daemon ends its own stop after 12 s.
    stop_grace_period: 15s
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: [no-new-privileges]

configs:
  users:
    # TCP never accepts nopass, so the first line counts on the sockets only.
    content: |
      user default on nopass ~* +@all
      user app on >${IDS_PASSWORD:?put IDS_PASSWORD=a-password in deploy/.env} ~* +@all

volumes:
  state:
  sockets:
