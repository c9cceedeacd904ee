"""An exact counter, a counter that expires, and a sequence."""

from snowflaked import client, draw

# These are sent once. After a lost connection or UNCERTAIN, they may or may not have counted.
print("orders", client.incr("orders"))
print("orders", client.incrby("orders", 10))

# A pipeline is a transaction, so the counter never exists without its expiry.
transaction = client.pipeline()
transaction.incr("visits")
transaction.expire("visits", 3600)
visits, _ = transaction.execute()
print("visits", visits)

print("ticket", draw("NEXTSEQ", "tickets"))
