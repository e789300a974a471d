/** The output of one step of the state machine: the effects that its caller must perform. */

import type { Message } from './messages.ts';
import type { ShardStatus } from './shard-status.ts';
import type { NodeId, NodeRecord } from './topology/records.ts';

export interface BusAddress {
  readonly host: string;
  readonly busPort: number;
}

export type Envelope = { readonly message: Message } & EnvelopeRoute;

type EnvelopeRoute =
  /** `to` may be this node, if it is one of its own voters. */
  | { readonly route: 'node'; readonly to: NodeId }
  /** Over the link of the latest message from `to`, whose address may be unknown or outdated. */
  | { readonly route: 'reply'; readonly to: NodeId }
  /** To any node at the address, or with `id`, only to that node. */
  | { readonly route: 'address'; readonly to: BusAddress; readonly id?: NodeId };

/** The parts of the state machine add to this between two steps. */
export class StepEffects {
  /**
   * `first`: this node has decided something. Messages for which `requiresFsync` holds wait until the state is stored.
   * `eventually`: it has only learned records, which it would receive again by gossip after a crash.
   */
  persist: 'no' | 'eventually' | 'first' = 'no';
  readonly send: Envelope[] = [];
  /** Nodes whose link has timed out. Reconnecting resolves the host name again and escapes TCP's backoff. */
  readonly disconnect: NodeId[] = [];
  /** Nodes whose FAIL flag has just been set or cleared. */
  readonly healthChanged: NodeRecord[] = [];
  /** Addresses whose MEET has timed out. */
  readonly timedOutMeets: BusAddress[] = [];
  /** Messages for the operator about stale state that was detected or repaired. */
  readonly repairs: string[] = [];
}

export interface StepOutput extends Readonly<StepEffects> {
  readonly status: ShardStatus;
  /** When to step again if no input arrives, on the monotonic clock. */
  readonly wakeAtMs: number;
}
