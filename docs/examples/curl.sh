#!/bin/sh
# One ID, then three, from the HTTP socket, which is beside the ID socket.
set -e
socket=$(dirname "${SNOWFLAKED_SOCKET:-/run/snowflaked/ids.sock}")/http.sock

curl -sS --fail-with-body --unix-socket "$socket" http://localhost/v1/id
curl -sS --fail-with-body --unix-socket "$socket" 'http://localhost/v1/ids?n=3'
