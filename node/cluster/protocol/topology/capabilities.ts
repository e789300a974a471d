/** Features that earlier releases do not support. Each is enabled only once every node that it involves supports it. */
export const Capability = {
  /** Keeps `minCopies` and `eligible` in shard records, and grants leases as a voter. */
  CommitFloor: 'commit-floor',
  /** Accepts the `busy` message. */
  BusyHeartbeat: 'busy-heartbeat',
} as const;

export const CAPABILITIES: readonly string[] = Object.values(Capability);
