/**
 * How a cluster drives replication. Nothing below this knows of shards, records or votes.
 *
 * Offsets are those of the change log, which a primary and its replicas share.
 */

import type { EventEmitter } from 'node:events';
import type { Waiter } from '../execution/waiter.ts';
import type { TermStart } from '../log/terms.ts';
import type { ReplyError } from '../protocol/errors.ts';

/** One node's data. Both parts are empty for a peer that is not Slotkeep, and the id is outside a cluster. */
export interface Copy {
  readonly nodeId: string;
  /** Renewed by any restart that may have lost data. A full sync keeps it. */
  readonly incarnation: string;
}

/** A copy, and how much it holds. */
export interface Holding extends Copy {
  readonly historyId: string;
  readonly offset: number;
  readonly isEmpty: boolean;
}

export interface Target {
  /** An address, or a name that is resolved at each dial. */
  readonly host: string;
  readonly port: number;
  /** If given, a node with any other id at that address is not followed. */
  readonly nodeId?: string;
  /** If given, a node whose latest term is of any other shard is not followed. */
  readonly shardId?: string;
}

export interface ReplicaStatus extends Copy {
  /** `syncing` until it has a whole copy; `online` once it has acknowledged what the log held when it got one. */
  readonly state: 'syncing' | 'catching-up' | 'online';
  /** It holds the log up to here, as safely as its own settings make it. */
  readonly ackedOffset: number;
  /** Since when, by `performance.now()`, it has owed an acknowledgement and given none. Undefined if it owes none. */
  readonly owingSinceMs: number | undefined;
}

export interface UpstreamStatus {
  readonly target: Target;
  /** As ROLE names them. */
  readonly state: 'connect' | 'connecting' | 'handshake' | 'sync' | 'connected';
  /** Why the last attempt ended. */
  readonly problem: string | undefined;
  /** The received part of an execution unit that is still incomplete. */
  readonly pendingBytes: number;
}

/** Each returns why a full sync must not happen now, or undefined. The replica then tries again, several times a second. */
export interface FullSyncPolicy {
  /** On the primary, before the snapshot is taken. */
  refusalToServe(replica: Copy): string | undefined;
  /** On the replica, before it takes the copy and again just before it swaps it in. `primary` is as of the handshake. */
  refusalToLoad(primary: Holding): string | undefined;
}

export interface ReplicationEvents {
  /** A replica has come or gone, or its state has changed. Acknowledgements alone do not count. */
  replicas: [];
  /** The role, or the state of the link to the primary, has changed. */
  upstream: [];
  /** This primary is becoming a replica. Its writes beyond the offset may be lost, so nothing may reveal them. */
  demoting: [safeOffset: number];
}

/** Other than `open`, too few copies are in sync for a commit: first new writes wait, then they are refused. */
export type WriteState = 'open' | 'paused' | 'refused';

export interface WritePause {
  /** Resolves with the log's head once that is committed. The head then stands still until `resume`. */
  readonly drained: Promise<number>;
  /** The writes that waited go through dispatch's checks again, so they are redirected if the role has changed. */
  resume(): void;
}

export interface ReplicationControl {
  readonly events: EventEmitter<ReplicationEvents>;
  /** This node's data. `offset` is the log's head. */
  readonly holding: Holding;
  /** Those that are connected. */
  readonly replicas: readonly ReplicaStatus[];
  /** At some time since the start, this node has held all that a primary had when it was asked. */
  readonly hasCaughtUp: boolean;
  /** Undefined on a primary. */
  readonly upstream: UpstreamStatus | undefined;

  /** Names this node to its peers. A policy replaces the rule that guards a replica outside a cluster. */
  govern(nodeId: string, policy: FullSyncPolicy): void;

  /**
   * Makes this node a replica, and dials until told otherwise. Repeating the target changes nothing; with no
   * target it takes no writes, dials nobody, and so acknowledges nothing further.
   *
   * A primary first closes each connection with a reply held at the gate, since the fate of its write is
   * unknown; fails blocked clients, with `errorFor` their slot if given; and forgets whom it required.
   */
  follow(target: Target | undefined, errorFor?: (waiter: Waiter) => ReplyError | undefined): void;

  /**
   * Makes this node a primary under a new history id; a primary stays as it is. On return the old primary gets no
   * further acknowledgement, and all that was acknowledged is applied. A full sync that is under way is dropped.
   * With `term`, the log gets its marker.
   */
  promote(term?: Omit<TermStart, 'offset'>): void;

  /**
   * Sets the replicas without whose acknowledgement nothing is committed, connected or not. One that is new to the set
   * counts from what it has acknowledged on its present connection, or else as holding nothing.
   */
  require(copies: readonly Copy[]): void;

  /**
   * Unless `open`, no write is committed beyond `log.committedOffset`. Under `refused` writes get NOREPLICAS, nothing
   * expires, and the connections that wait for a commit are closed. The caller pauses writes itself.
   */
  holdCommits(state: WriteState): void;

  /** Holds back writes, expiry and eviction. Pauses may overlap. */
  pauseWrites(): WritePause;
}
