/** The schemas of a slot query and of its report. See ../slot-queries.ts. */
import { z } from 'zod';
import { isAscendingAndDisjoint, recordSchema, slotSchema } from './topology/records.ts';

const rangesSchema = z.array(z.object({ first: slotSchema, last: slotSchema })).refine(isAscendingAndDisjoint);

export const slotQuerySchema = z.object({
  /** Ascending and disjoint. */
  ranges: rangesSchema,
  /** Requests the records of all shards, instead of the responder's only. */
  includesCluster: z.boolean().optional(),
  /** Requests that the responder release `ranges` if it holds no keys in them. */
  shouldRelease: z.boolean().optional(),
});

export const slotReportSchema = z.object({
  /** The responder is a primary with a valid lease, so the report is current for its shard. */
  isServing: z.boolean(),
  /** The queried slots that hold keys on the responder. */
  keySlots: z.array(slotSchema),
  /** The queried slots that the responder is about to claim. */
  pendingSlots: z.array(slotSchema),
  /** Shard records, each with the node record of its primary. */
  records: z.array(recordSchema),
});

export type SlotQuery = z.infer<typeof slotQuerySchema>;
export type SlotReport = z.infer<typeof slotReportSchema>;
