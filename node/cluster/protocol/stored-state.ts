/** The state that a node persists. Its id and its votes share one file, so it never has one without the other. */
import { z } from 'zod';
import { counterSchema, idSchema, incarnationSchema, recordSchema, shardRecordSchema } from './topology/records.ts';

/** `proposer` is random for each process, so no ballot is used twice, and none needs to be stored. */
export const ballotSchema = z.object({ round: counterSchema, proposer: idSchema });

/** A voter's Paxos state for the record that follows the one whose nonce is `baseStamp`. */
export const voteSchema = z.object({
  shardId: idSchema,
  baseVersion: counterSchema,
  baseStamp: z.int32(),
  promised: ballotSchema,
  accepted: z.object({ ballot: ballotSchema, value: shardRecordSchema }).optional(),
});

export const termStartSchema = z.object({
  shardTag: z.string().max(40),
  generation: counterSchema,
  version: counterSchema,
  offset: counterSchema,
  isVerified: z.boolean(),
});

const peerGenerationSchema = z.object({ nodeId: idSchema, processId: z.string(), generation: counterSchema });

export const storedStateSchema = z
  .object({
    myId: idSchema,
    /**
     * The shard whose data this node holds. Absent after one shard has released it, until it is in sync in the next.
     */
    homeShardId: idSchema.optional(),
    records: z.array(recordSchema),
    votes: z.array(voteSchema),
    /** See state-generations.ts. */
    generation: counterSchema.default(0),
    peerGenerations: z.array(peerGenerationSchema).default([]),
    /** Present once the file is known to have been rolled back: the shards in which this node may vote again. */
    recoveredShardIds: z.array(idSchema).optional(),
    /** The position that the log of this incarnation is known to have reached. */
    requiredPosition: z
      .object({ incarnation: incarnationSchema, term: termStartSchema.optional(), offset: counterSchema })
      .optional(),
    /** The incarnation whose data files are known to have been rolled back together with this file. */
    restoredIncarnation: incarnationSchema.optional(),
    /** How far the host's clock is ahead of the shard's. */
    clockLagMs: counterSchema.default(0),
  })
  .refine(({ myId, records }) => {
    const hasShard = (shardId: string) => records.some(({ kind, id }) => kind === 'shard' && id === shardId);
    // Ids are unique per kind only.
    const ownRecords = records.filter(({ kind, id }) => kind === 'node' && id === myId);
    return ownRecords.length > 0 && ownRecords.every((record) => record.kind === 'node' && hasShard(record.shardId));
  }, 'the records of this node and its shard are missing');

export type Ballot = Readonly<z.infer<typeof ballotSchema>>;
export type Vote = Readonly<z.infer<typeof voteSchema>>;
export type StoredState = Readonly<z.infer<typeof storedStateSchema>>;
export type PeerGeneration = Readonly<z.infer<typeof peerGenerationSchema>>;
