"""One ID with retries, then three in one request and two in a pipeline without."""

from snowflaked import client, next_id

print(next_id())

for digits in client.execute_command("NEXTID", 3):
    print(int(digits))

pipeline = client.pipeline(transaction=False)
pipeline.execute_command("NEXTID")
pipeline.execute_command("NEXTID")
for digits in pipeline.execute():
    print(int(digits))
