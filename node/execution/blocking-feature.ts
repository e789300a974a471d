/** The INFO fields of blocked clients. */
import type { FeatureContext } from './feature-context.ts';

/** `countAckWaits` returns the number of clients in WAIT or WAITAOF. */
export function registerBlocking({ blocking, info, pauses }: FeatureContext, countAckWaits: () => number): void {
  info.add('clients', () => ({
    blocked_clients: blocking.clientCount + pauses.postponed.size + countAckWaits(),
    clients_in_timeout_table: blocking.timedClientCount,
    total_blocking_keys: blocking.keyCount,
    total_blocking_keys_on_nokey: blocking.deletionKeyCount,
  }));
}
