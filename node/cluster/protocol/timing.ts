/** The intervals and timeouts that all members of a shard must agree on. */

/** The interval at which the members of a shard resend their messages to each other. */
export const TICK_MS = 100;
/** An acknowledgement or an fsync triggers no step, so a node that waits for one polls at this interval. */
export const POLL_MS = 5;
/** After granting a lease, a replica does not serve as primary for this long. */
export const PROMISE_MS = 500;
/** Shorter than `PROMISE_MS` by the maximum drift between two clocks. */
export const LEASE_MS = 450;
/** A planned failover that has not begun within this time is cancelled. */
export const HANDOVER_TIMEOUT_MS = 5000;
/** How long an unverified copy waits for a reply from any other in-sync copy. */
export const COMPARISON_TIMEOUT_MS = 60_000;
