"""One ID, then three in one request."""

import snowflaked

ids = snowflaked.Client()  # finds the socket, and reads SNOWFLAKED_SOCKET
print(ids.next_id())
for number in ids.next_ids(3):
    print(number)
