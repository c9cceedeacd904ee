#!/bin/sh
# One ID, then three. With -e a refusal is a failing exit status.
set -e
socket=${SNOWFLAKED_SOCKET:-/run/snowflaked/ids.sock}

redis-cli -e -s "$socket" NEXTID
redis-cli -e -s "$socket" NEXTID 3
