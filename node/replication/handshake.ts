/**
 * The values that a replica and its primary exchange before a sync.
 *
 * Slotkeep adds `REPLCONF slotkeep <node id>:<incarnation>` to the usual handshake. Other servers reject it, and
 * Slotkeep replies `+SLOTKEEP <node id>:<incarnation> <history id> <offset> <is empty> <is replica>
 * <release> <terms>`. Release 0.1.0 ends before `<release>`, and rejects the replica's `REPLCONF slotkeep-release`.
 * Further fields, and unknown values of `REPLCONF capa`, are ignored: later releases put their capabilities there.
 */
import { formatTerms, parseTerms, type TermStart } from '../log/terms.ts';
import type { ReplicaId, ReplicationPosition } from './control.ts';

/** The options that a replica has sent with REPLCONF. */
export class ReplicaHandshake {
  ip: string | undefined = undefined;
  port = 0;
  readonly capabilities = new Set<string>();
  /** Only Valkey sends its version. */
  valkeyVersion = '0';
  /** Only a Slotkeep replica sends its id. */
  replicaId: ReplicaId | undefined = undefined;
  release: string | undefined = undefined;
  /** True for a tool that fetches a snapshot and no replication stream. */
  isRdbOnly = false;
  /** If set, the snapshot contains no keys. */
  rdbFilter: { readonly includesFunctions: boolean } | undefined = undefined;

  /** False for Slotkeep, which loads every type, and for a tool that only stores the snapshot. */
  get mayRejectValues(): boolean {
    return this.replicaId === undefined && !this.isRdbOnly;
  }
}

export interface PrimaryHandshake extends ReplicationPosition {
  readonly isReplica: boolean;
  readonly release: string;
  readonly terms: readonly TermStart[];
}

export function formatReplicaId({ nodeId, incarnation }: ReplicaId): string {
  return `${nodeId}:${incarnation}`;
}

export function parseReplicaId(text: string): ReplicaId | undefined {
  const [, nodeId, incarnation] = /^(\w{0,40}):(\w{1,40})$/.exec(text) ?? [];
  return incarnation === undefined ? undefined : { nodeId, incarnation };
}

export function formatPrimaryHandshake(handshake: PrimaryHandshake): string {
  const { historyId, offset, isEmpty, isReplica, release, terms } = handshake;
  return `SLOTKEEP ${formatReplicaId(handshake)} ${historyId} ${offset} ${Number(isEmpty)} ${Number(isReplica)} ${release} ${formatTerms(terms) || '-'}`;
}

/** Returns undefined for a server that does not support `REPLCONF slotkeep`. Throws on any other unexpected reply. */
export function parsePrimaryHandshake(line: string): PrimaryHandshake | undefined {
  if (line.startsWith('-ERR Unrecognized REPLCONF option')) return undefined;
  const [, name = '', historyId, offset, isEmpty, isReplica, release = '0.1.0', terms = ''] =
    /^\+SLOTKEEP (\S+) (\w{40}) (\d+) (\d) (\d)(?: (\S+) (\S+))?/.exec(line) ?? [];
  const replicaId = parseReplicaId(name);
  if (replicaId === undefined) throw new Error(`the primary replied to the handshake with ${JSON.stringify(line)}`);
  return {
    ...replicaId,
    historyId,
    offset: Number(offset),
    isEmpty: isEmpty === '1',
    isReplica: isReplica === '1',
    release,
    terms: parseTerms(terms),
  };
}
