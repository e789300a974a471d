"""Uses a node through redis-py, and prints what it saw as JSON. The argument is the port."""
import json
import sys

import redis

client = redis.Redis(host="127.0.0.1", port=int(sys.argv[1]), decode_responses=True, client_name="py")
seen = {}

client.set("greeting", "grüß", ex=100)
client.zadd("scores", {"a": 1.5})
seen["values"] = [client.get("greeting"), client.zrange("scores", 0, -1, withscores=True)]
seen["scan"] = sorted(client.scan_iter(count=1))

with client.pipeline() as pipe:
    pipe.watch("n")
    pipe.multi()
    seen["transaction"] = pipe.incr("n").incr("n").execute()

subscriber = client.pubsub()
subscriber.subscribe("news")
subscriber.get_message(timeout=10)
client.publish("news", "hello")
seen["message"] = subscriber.get_message(timeout=10)["data"]

with client.monitor() as monitor:
    client.get("watched")
    seen["monitor"] = next(event["command"] for event in monitor.listen() if event["command"].startswith("GET"))

client.config_set("slowlog-log-slower-than", 0)
client.echo("slow")
seen["slowlog"] = client.slowlog_get(1)[0]["command"]
seen["keys"] = client.info()["db0"]["keys"]
seen["name"] = client.client_info()["name"]

print(json.dumps(seen, default=bytes.decode))
