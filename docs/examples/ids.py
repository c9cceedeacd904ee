"""One ID, three in one request, and two in a pipeline, with redis-py."""

import os

import redis

snowflaked = redis.Redis(unix_socket_path=os.environ.get("SNOWFLAKED_SOCKET", "/run/snowflaked/ids.sock"))

print(int(snowflaked.execute_command("NEXTID")))

for digits in snowflaked.execute_command("NEXTID", 3):
    print(int(digits))

pipeline = snowflaked.pipeline(transaction=False)
pipeline.execute_command("NEXTID").execute_command("NEXTID")
for digits in pipeline.execute():
    print(int(digits))
