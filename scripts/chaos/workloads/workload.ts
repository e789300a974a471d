/** The interface of a workload. Each runs on every shard, once through the SDK and once through the router. */
import type { Client } from '../../../client/index.ts';
import type { Call, Finding } from '../check/history.ts';
import type { RandomSource } from '../random-source.ts';

export interface WorkloadClient {
  readonly client: Client;
  /** The hash tag of every key, including its braces. */
  readonly tag: string;
  readonly random: RandomSource;
  /** Returns a value that no other call has used. */
  createUniqueValue(): string;
  /** Runs `send` and adds the call to the history. Never rejects. */
  record(operation: Pick<Call, 'key' | 'op' | 'argument'>, send: () => Promise<unknown>): Promise<Call>;
}

export interface Workload {
  /** The minimum interval between the steps of one client, which limits the load. */
  readonly intervalMs: number;
  step(workloadClient: WorkloadClient): Promise<unknown>;
  /**
   * Reads the final state of one tag's keys and checks `calls` against it. Resolves to undefined to be called again.
   */
  checkHistory(workloadClient: WorkloadClient, calls: readonly Call[]): Promise<Finding[] | undefined>;
}

/** Returns the name of an SDK pattern whose keys have the hash tag `tag`. */
export const toPatternName = (tag: string) => tag.slice(1, -1);
