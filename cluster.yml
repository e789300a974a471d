# The local cluster that `npm start` and `slotkeep up` run. These values are also the defaults.
shards: 3 # Primaries. They share the 16384 slots evenly.
replicas: 1 # For each primary.
base-port: 7001 # Nodes take consecutive ports from here, and each a bus port 10000 higher.
router-port: 7379 # One port for the whole cluster, for clients that know nothing of slots. Or off.
data-dir: .slotkeep # Relative to this file. Each node gets a directory inside.

# A password and TLS for clients, replication and the bus: see docs/security.md.
# password: { env: SLOTKEEP_PASSWORD }
# tls: { cert-file: node.crt, key-file: node.key, ca-cert-file: ca.crt }

# Passed to every node, with the names and values of redis.conf.
settings:
  # maxmemory: 256mb
  # maxmemory-policy: allkeys-lru
