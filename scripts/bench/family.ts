/**
 * The type of the tables behind the rows `commands` and `collection-memory`. Each file in families/ exports one, as
 * `family`. load.ts describes the command syntax.
 */
import type { ConnectionPlan } from './replay.ts';

export interface CommandCase {
  name: string;
  /** The number of distinct placeholder values: the keys of small values, or the members of a large one. */
  range: number;
  /** Runs once, before `setup`. */
  prepare?: string;
  /** Each runs once for every number in the range, on an empty server. */
  setup: string[];
  /**
   * Runs with random numbers. Pair a removal with an insertion, `RPUSH k __data__ ; LPOP k`, to keep the size constant.
   */
  timed: string;
  /** The default is a million. Use fewer for an expensive command. */
  requests?: number;
}

/** A case whose connections send different commands. */
export interface ReplayCase {
  name: string;
  connectionPlans: ConnectionPlan[];
  requests: number;
}

export interface MemoryCase {
  name: string;
  /** Runs once for every number below `count`. */
  command: string;
  count: number;
  /** How many members one run of the command stores. */
  membersPerCommand: number;
}

export interface Family {
  /** Only Slotkeep has these commands. */
  isSlotkeepOnly?: boolean;
  commands: (CommandCase | ReplayCase)[];
  memory: MemoryCase[];
}
