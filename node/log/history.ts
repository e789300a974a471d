/**
 * The replication ids of a node: which sequence of writes its log offsets refer to, and which copy of the data it has.
 *
 * Two nodes with the same id and offset hold the same data. Only one node ever writes under an id. A node that is
 * promoted, or that may have lost a tail which replicas received, branches: it continues under a new id and records
 * where the old one ended, like Valkey's `replid2`.
 *
 * The incarnation identifies this node's copy. It is stored with the data, and regenerated whenever acknowledged writes
 * may have been lost, so that other nodes can detect that.
 */
import { EventEmitter } from 'node:events';
import type { Random } from '../platform/random.ts';
import { generateRandomHex } from '../platform/random.ts';
import { appendTerm, type TermStart } from './terms.ts';

export interface ReplicationIds {
  readonly id: string;
  /** NO_ID if there is none. */
  readonly previousId: string;
  /** The log's head when the previous history ended, or -1. PSYNC's offsets are one more. */
  readonly previousEndOffset: number;
  readonly incarnation: string;
  /** True if this node writes the history. Otherwise it replicates a primary's, and must branch before it writes. */
  readonly isOwn: boolean;
  /** The latest terms in the log, oldest first. Empty outside a cluster. */
  readonly terms: readonly TermStart[];
}

const NO_ID = '0'.repeat(40);

export function createRandomId(random: Random): string {
  return generateRandomHex(random, NO_ID.length / 2);
}

/** A branch's id shares this many leading digits with its parent's. */
const ROOT_DIGITS = 16;

/** Returns true if both ids descend from the same history, through any number of branches. */
export function haveSameRoot(id: string, otherId: string): boolean {
  return id.startsWith(otherId.slice(0, ROOT_DIGITS));
}

/** Returns ids with no previous history: this node's own, or those of `primaryId` after a full sync. */
export function createReplicationIds(random: Random, primaryId?: string): ReplicationIds {
  const id = primaryId ?? createRandomId(random);
  const isOwn = primaryId === undefined;
  return { id, previousId: NO_ID, previousEndOffset: -1, incarnation: createRandomId(random), isOwn, terms: [] };
}

/** The ids change between execution units, at the log's head. `Storage.flush` resolves once a change is on disk. */
export class History extends EventEmitter<{ change: [] }> {
  current: ReplicationIds;
  private readonly random: Random;

  constructor(random: Random) {
    super();
    this.random = random;
    this.current = createReplicationIds(random);
  }

  change(changes: Partial<ReplicationIds>): void {
    this.current = { ...this.current, ...changes };
    this.emit('change');
  }

  /** Emits no `change`: the term's marker is in the log, and is stored with it. */
  recordTerm(start: TermStart): void {
    this.current = { ...this.current, terms: appendTerm(this.current.terms, start) };
  }

  /** Continues from `head` under a new id that this node owns. */
  branch(head: number): void {
    this.change({ id: this.createRelatedId(), previousId: this.current.id, previousEndOffset: head, isOwn: true });
  }

  /**
   * Like `branch`, for data that differs from the log: no partial resync is possible, but a full sync is allowed both
   * ways.
   */
  diverge(incarnation = this.current.incarnation): void {
    this.change({ ...createReplicationIds(this.random), id: this.createRelatedId(), incarnation });
  }

  /** Starts an unrelated history, for data that was replaced without being logged. */
  reset(): void {
    this.change({ ...createReplicationIds(this.random), incarnation: this.current.incarnation });
  }

  /** Continues from `head` under the `id` that a primary sent in a partial resync. */
  follow(id: string, head: number): void {
    const previousId = this.getResumeId(head);
    this.change({ id, isOwn: false, ...(id !== previousId && { previousId, previousEndOffset: head }) });
  }

  /** Returns the id to send in PSYNC. No other node knows the id of an empty branch, so its parent's is used. */
  getResumeId(head: number): string {
    const { id, previousId, previousEndOffset, isOwn } = this.current;
    return isOwn && previousEndOffset === head ? previousId : id;
  }

  /** Returns true if a copy at `id` and `offset` is a prefix of this one. `offset` must not exceed the head. */
  canContinueFrom(id: string, offset: number): boolean {
    const { current } = this;
    return id === current.id || (id === current.previousId && offset <= current.previousEndOffset);
  }

  private createRelatedId(): string {
    return this.current.id.slice(0, ROOT_DIGITS) + createRandomId(this.random).slice(ROOT_DIGITS);
  }
}
