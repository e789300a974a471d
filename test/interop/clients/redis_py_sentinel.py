"""Writes through Sentinel until another node is the primary, and prints what became of the writes."""
import json
import sys
import time

from redis.exceptions import ConnectionError
from redis.sentinel import Sentinel

sentinel = Sentinel([("127.0.0.1", int(port)) for port in sys.argv[1:]], min_other_sentinels=2)
primary = sentinel.master_for("main", db=1, decode_responses=True)
first = sentinel.discover_master("main")
primary.mset({"a": 1, "b": 2})
print("writing", flush=True)

acknowledged = set()
moved = False
for number in range(3000):
    try:
        moved = sentinel.discover_master("main") != first
        primary.sadd("seen", number)
        acknowledged.add(str(number))
        if moved:
            break
    except ConnectionError:
        pass
    time.sleep(0.01)

print(json.dumps({
    "moved": moved,
    "lost": sorted(acknowledged - primary.smembers("seen")),
    "replica": sentinel.slave_for("main", db=1, decode_responses=True).mget("a", "b"),
}))
