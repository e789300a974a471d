/**
 * The messages of the cluster bus. Any message may be lost, duplicated or reordered without harm.
 *
 * A message of an unknown type is ignored. Release 0.1.0 closes the link instead, so it is never sent a newer type,
 * and it sends none of the optional fields. Type and field names are part of the wire format.
 */
import { z } from 'zod';
import { slotQuerySchema, slotReportSchema } from './slot-report.ts';
import { ballotSchema, termStartSchema, voteSchema } from './stored-state.ts';
import {
  counterSchema,
  idSchema,
  incarnationSchema,
  nodeRecordSchema,
  recordSchema,
  shardRecordSchema,
  termSchema,
} from './topology/records.ts';
import { BUCKET_COUNT } from './topology/view.ts';

const bucketDigestsSchema = z.array(z.int32()).length(BUCKET_COUNT);

const positionSchema = z.object({ term: termStartSchema.optional(), offset: counterSchema });

const heartbeatSchema = z.object({
  type: z.enum(['ping', 'pong']),
  /** The digest of all the sender's records. */
  digest: z.int32(),
  /** The head of the sender's change log, for CLUSTER SHARDS. */
  offset: counterSchema,
  /** The nodes that the sender marks as PFAIL, each with the version of its record. */
  suspects: z.array(z.object({ id: idSchema, version: counterSchema })),
  /** The generation of the sender's state file: at process start, and now. */
  generation: z.tuple([counterSchema, counterSchema]).optional(),
  /** In a pong: a generation that the receiver's state file had before it was rolled back. */
  lostGeneration: counterSchema.optional(),
});

export const messageSchema = z.discriminatedUnion('type', [
  heartbeatSchema,
  /**
   * Sent during a long command, which keeps the node from replying. It delays timeouts, and extends no lease.
   * `durationMs` is the time since the node's previous `busy` message.
   */
  z.object({
    type: z.literal('busy'),
    durationMs: counterSchema,
    /** True if the command comes from the primary's replication stream. */
    isReplicating: z.boolean(),
  }),
  /** Checks whether a process is still running. */
  z.object({ type: z.enum(['probe', 'probe-reply']), nonce: counterSchema }),
  /** Tells a process that another one runs under its node id. */
  z.object({ type: z.literal('duplicate') }),
  /** Starts a handshake. The `welcome` reply echoes `token`, since the peer's id is not known yet. */
  z.object({ type: z.literal('meet'), token: idSchema, query: slotQuerySchema.optional() }),
  z.object({
    type: z.literal('welcome'),
    token: idSchema,
    node: nodeRecordSchema,
    bucketDigests: bucketDigestsSchema,
    report: slotReportSchema.optional(),
  }),
  /** Requests the records of each bucket whose digest differs. */
  z.object({ type: z.literal('pull'), bucketDigests: bucketDigestsSchema }),
  /** `hasMore` is true if the reply to a pull was truncated. */
  z.object({ type: z.literal('records'), records: z.array(recordSchema), hasMore: z.boolean() }),

  /** A Paxos request for the record that follows `base`: prepare without a `value`, accept with one. */
  z
    .object({
      type: z.literal('ballot'),
      base: shardRecordSchema,
      ballot: ballotSchema,
      value: shardRecordSchema.optional(),
      /** True if the sender is a voter that is recovering from a rollback. */
      isRecovery: z.boolean().optional(),
    })
    .refine(
      ({ base, value }) =>
        !value || (value.id === base.id && value.generation === base.generation && value.version === base.version + 1),
    ),
  /** The reply in either Paxos phase, with the voter's promise and accepted value. */
  z.object({ type: z.literal('vote'), vote: voteSchema, isRecovering: z.boolean().optional() }),

  /** A lease request. `askedAtMs` is on the primary's monotonic clock, and the grant echoes it. */
  z.object({
    type: z.literal('lease-ask'),
    term: termSchema,
    askedAtMs: z.number(),
    committed: positionSchema.optional(),
    /** How far the replica's host clock is ahead of the shard's. */
    clockSkewMs: counterSchema.optional(),
  }),
  z.object({
    type: z.literal('lease-grant'),
    term: termSchema,
    askedAtMs: z.number(),
    /** True if the replica accepts a planned failover. */
    isWilling: z.boolean(),
    hostTimeMs: z.int().optional(),
    /** False until the replica has received its `clockSkewMs`. */
    isClockSet: z.boolean().optional(),
    /**
     * True if, since its previous grant, the replica received or stored part of a write that it cannot acknowledge yet.
     */
    isReplicating: z.boolean().optional(),
  }),
  /** See voting/voter-leases.ts. */
  z.object({ type: z.literal('voter-lease-ask'), base: shardRecordSchema, askedAtMs: z.number() }),
  z.object({ type: z.literal('voter-lease-grant'), term: termSchema, askedAtMs: z.number() }),
  /** A manual failover request, from the replica that received CLUSTER FAILOVER. */
  z.object({ type: z.literal('hand-over'), term: termSchema }),
  /** "Start an election now", from a primary that has stepped down for this term. It releases the replica's lease. */
  z.object({
    type: z.literal('stand'),
    term: termSchema,
    /** True if the primary has restarted and its copy is behind another. */
    isBehind: z.boolean().optional(),
  }),
  /** An offset request: asks a member of the shard for its replication position. */
  z.object({ type: z.literal('poll'), term: termSchema }),
  /** The reply to `poll` while the node is loading its data. Otherwise the reply is `holding`, with the position. */
  z.object({ type: z.literal('loading'), term: termSchema }),
  z.object({
    type: z.literal('holding'),
    term: termSchema,
    incarnation: incarnationSchema,
    offset: counterSchema,
    logTerm: termStartSchema.optional(),
    committed: positionSchema.optional(),
    isVerified: z.boolean().optional(),
    isWilling: z.boolean().optional(),
  }),
]);

export const MESSAGE_TYPES: ReadonlySet<string> = new Set(
  messageSchema.options.flatMap(({ shape: { type } }) => ('options' in type ? type.options : [...type.values])),
);

export type Message = z.infer<typeof messageSchema>;
export type MessageOfType<Type extends Message['type']> = Extract<Message, { type: Type }>;
export type Heartbeat = z.infer<typeof heartbeatSchema>;
export type Suspicion = Heartbeat['suspects'][number];

/**
 * Returns true if `message` asserts state that its sender must not lose. Other messages are sent without waiting for
 * the state file's fsync, so a slow disk does not delay lease grants or heartbeats.
 */
export function requiresFsync({ type }: Message): boolean {
  return type === 'vote' || type === 'records' || type === 'welcome';
}
