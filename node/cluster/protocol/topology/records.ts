/**
 * The replicated state of a cluster: one record for each node and one for each shard.
 *
 * Records are immutable, and any two with the same id are ordered, so nodes that have received the same records agree,
 * in any order of arrival. The schemas validate both the bus and the state file, so their field names are stored names.
 * They preserve the fields and the kinds of record that a later release adds, so that gossip forwards them.
 */
import { z } from 'zod';
import { SLOT_COUNT } from '../../../protocol/slot.ts';

export type NodeId = string;
export type ShardId = string;

/** Returns a number in [0, 1), like `Math.random`. */
export type Random = () => number;

export const idSchema = z.string().regex(/^[0-9a-f]{40}$/);
export const counterSchema = z.int().min(0);
const portSchema = z.int().min(0).max(65535);
export const slotSchema = counterSchema.max(SLOT_COUNT - 1);
/** CLUSTER NODES separates its fields with spaces and commas, and has no way to escape them. */
const hostSchema = z.string().regex(/^[\w.:%/-]{0,255}$/);

export function isAscendingAndDisjoint(ranges: readonly { first: number; last: number }[]): boolean {
  return ranges.every(({ first, last }, index) => first <= last && (index === 0 || ranges[index - 1].last < first));
}

/** As `z.object`, but keeps unknown fields. They are not part of the type. */
function defineExtensibleObject<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape> {
  return z.looseObject(shape) as z.ZodObject<Shape>;
}

export const addressSchema = defineExtensibleObject({
  /** An IP address or a DNS name. Empty while a node that binds a wildcard has met no peer. */
  host: hostSchema,
  /** The name that is shown to clients only. */
  hostname: hostSchema,
  /** 0 if the node accepts TLS clients only. */
  port: portSchema,
  tlsPort: portSchema.optional(),
  busPort: portSchema,
});

/** A node's state only advances through this list. It is `retiring` until no shard's record depends on it. */
const MEMBERSHIP_STATES = ['member', 'retiring', 'forgotten'] as const;

/**
 * Written by the node itself, except that other nodes may set `failed` and advance `standing`, its membership state.
 */
export const nodeRecordSchema = defineExtensibleObject({
  kind: z.literal('node'),
  id: idSchema,
  version: counterSchema,
  /** A random nonce for each version: the input of digests, and the tie-breaker between equal versions. */
  stamp: z.int32(),
  /** The FAIL flag of this version. The node clears it by writing the next version. */
  failed: z.boolean(),
  standing: z.enum(MEMBERSHIP_STATES),
  address: addressSchema,
  /** The value of `cluster-announce-human-nodename`, for logs. */
  name: z.string(),
  zone: z.string(),
  /** The shard in which the node is the primary, or has asked to be a replica. */
  shardId: idSchema,
  /** Both are absent in a record that release 0.1.0 has written or forwarded. */
  release: z.string().max(64).optional(),
  capabilities: z.array(z.string()).optional(),
});

export const termSchema = z.string().max(40);
export const incarnationSchema = z.string().max(40);
/** Identifies one copy of a shard's data. A node takes a new incarnation whenever it discards its data. */
const replicaIdSchema = z.object({ nodeId: idSchema, incarnation: incarnationSchema });
const claimSchema = z.object({ first: slotSchema, last: slotSchema, epoch: counterSchema });

/** One shard's side of a slot migration, stored in its record's `moves`. See migration/record-changes.ts. */
const migrationSchema = defineExtensibleObject({
  name: idSchema,
  /** `atomic` for CLUSTER MIGRATESLOTS, `keys` for a key-by-key migration. */
  kind: z.enum(['atomic', 'keys']),
  side: z.enum(['source', 'target']),
  /**
   * `closing`: a key-by-key migration after SETSLOT NODE. `handed`: the source has transferred ownership.
   * `adopted`: the target has claimed the slots. `clearing`: this side is deleting its keys of the slots.
   */
  stage: z.enum(['open', 'closing', 'handed', 'adopted', 'clearing']),
  ranges: z.array(z.object({ first: slotSchema, last: slotSchema }).refine(({ first, last }) => first <= last)).min(1),
  /** The id of the other shard. */
  peer: idSchema,
  /** The terms of this shard and of the other when the migration began. */
  term: termSchema,
  peerTerm: termSchema,
  /** The version of the other shard's record that this stage depends on. */
  seen: z.object({ generation: counterSchema, version: counterSchema }),
  /** The epoch of the slots, once they are handed over. */
  epoch: counterSchema,
});

export const shardRecordSchema = defineExtensibleObject({
  kind: z.literal('shard'),
  id: idSchema,
  /** Takes precedence over `version`, so that a forced promotion supersedes decisions that it never saw. */
  generation: counterSchema,
  /** Record n+1 is decided by the voters of record n. */
  version: counterSchema,
  stamp: z.int32(),
  /** Redis's config epoch. New claims carry it. */
  epoch: counterSchema,
  primary: idSchema,
  /** Changes with each promotion. A term is served by one process, without interruption. */
  term: termSchema,
  replicas: z.array(idSchema),
  /** The copies that hold every committed write. `incarnation` identifies a node's data, not its process. */
  inSync: z.array(replicaIdSchema),
  /** Copies that left `inSync` while nothing could be committed. See ../shard/commit-floor.ts. */
  eligible: z.array(replicaIdSchema).default([]),
  /** The number of copies that a commit needs. */
  minCopies: z.int().min(1).default(1),
  voters: z.array(idSchema),
  slots: z.array(claimSchema).refine(isAscendingAndDisjoint, 'slot ranges must ascend without overlap'),
  /** The slot migrations that this shard takes part in. */
  moves: z.array(migrationSchema),
});

/** A kind of record from a later release. It is ordered by `version` and `stamp` alone. */
const unknownRecordSchema = defineExtensibleObject({
  kind: z.string().refine((kind) => kind !== 'node' && kind !== 'shard') as unknown as z.ZodLiteral<'unknown'>,
  id: idSchema,
  version: counterSchema,
  stamp: z.int32(),
});

export const recordSchema = z.union([
  z.discriminatedUnion('kind', [nodeRecordSchema, shardRecordSchema]),
  unknownRecordSchema,
]);

export type NodeAddress = Readonly<z.infer<typeof addressSchema>>;
export type NodeRecord = Readonly<z.infer<typeof nodeRecordSchema>>;
export type ShardRecord = Readonly<z.infer<typeof shardRecordSchema>>;
export type ReplicaId = Readonly<ShardRecord['inSync'][number]>;
export type SlotClaim = Readonly<z.infer<typeof claimSchema>>;
export type SlotMigration = Readonly<z.infer<typeof migrationSchema>>;
export type SlotRange = Readonly<SlotMigration['ranges'][number]>;
export type UnknownRecord = Readonly<z.infer<typeof unknownRecordSchema>>;
export type ClusterRecord = NodeRecord | ShardRecord | UnknownRecord;

/** Returns true if `next` replaces `current`, a record with the same id. */
export function supersedes(next: ClusterRecord, current: ClusterRecord): boolean {
  if (next.kind === 'shard' && current.kind === 'shard' && next.generation !== current.generation) {
    return next.generation > current.generation;
  }
  if (next.kind === 'node' && current.kind === 'node' && next.standing !== current.standing) {
    return MEMBERSHIP_STATES.indexOf(next.standing) > MEMBERSHIP_STATES.indexOf(current.standing);
  }
  if (next.version !== current.version) return next.version > current.version;
  if (next.stamp !== current.stamp) return next.stamp > current.stamp;
  return hasFailFlag(next) && !hasFailFlag(current);
}

/** Returns a 32-bit value that differs between any two states of a record. */
export function computeFingerprint(record: ClusterRecord): number {
  if (record.kind !== 'node') return record.stamp;
  // A product, so that the same change to two records does not cancel out in a digest.
  return Math.imul(record.stamp, 1 + 4 * MEMBERSHIP_STATES.indexOf(record.standing) + (record.failed ? 2 : 0));
}

function hasFailFlag(record: ClusterRecord): boolean {
  return record.kind === 'node' && record.failed;
}

export function createNonce(random: Random): number {
  return (random() * 2 ** 32) | 0;
}

export function createId(random: Random): string {
  return Array.from({ length: 40 }, () => Math.floor(random() * 16).toString(16)).join('');
}

export function createTerm(random: Random): string {
  return `${(createNonce(random) >>> 0).toString(16)}-${(createNonce(random) >>> 0).toString(16)}`;
}

export function isSameReplica(one: ReplicaId, other: ReplicaId): boolean {
  return one.nodeId === other.nodeId && one.incarnation === other.incarnation;
}

export function isInSync(shard: ShardRecord, copy: ReplicaId): boolean {
  return shard.inSync.some((other) => isSameReplica(other, copy));
}

/** Checks the record only: the node may have lost that copy since. */
export function hasInSyncCopy(shard: ShardRecord, id: NodeId): boolean {
  return shard.inSync.some(({ nodeId }) => nodeId === id);
}

/** Returns the copies that hold every committed write, according to the record. */
export function getPromotableCopies({ inSync, eligible }: ShardRecord): ReplicaId[] {
  return [...inSync, ...eligible];
}

export function isPromotable(shard: ShardRecord, copy: ReplicaId): boolean {
  return getPromotableCopies(shard).some((other) => isSameReplica(other, copy));
}

export function hasPromotableCopy(shard: ShardRecord, id: NodeId): boolean {
  return getPromotableCopies(shard).some(({ nodeId }) => nodeId === id);
}

/** Returns true if `shard` has slots or migrations, so that losing its copies would lose data. */
export function holdsData(shard: ShardRecord): boolean {
  return shard.slots.length > 0 || shard.moves.length > 0;
}

/** Returns true if the source's record has transferred ownership. The target's record may not have arrived yet. */
export function isHandedOver({ side, stage }: SlotMigration): boolean {
  return side === 'source' && (stage === 'handed' || stage === 'clearing');
}

/** Returns a shard without slots, whose only member is `primary`. */
export function createShard(primary: ReplicaId, random: Random): ShardRecord {
  return {
    kind: 'shard',
    id: createId(random),
    generation: 0,
    version: 0,
    stamp: createNonce(random),
    epoch: 0,
    primary: primary.nodeId,
    term: createTerm(random),
    replicas: [],
    inSync: [primary],
    eligible: [],
    minCopies: 1,
    voters: [primary.nodeId],
    slots: [],
    moves: [],
  };
}
