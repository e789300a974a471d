/** The checks that a request must pass before its handler runs. */
import type { Call } from './call.ts';
import type { Command } from './command.ts';

export const enum AdmissionResult {
  Run,
  /** The check has suspended the client. The request is dispatched again when the client resumes. */
  Postpone,
}

/** Rejects a command by throwing a ReplyError. A guard is installed only while it has something to check. */
export interface Guard {
  /** Guards run in ascending order of rank. */
  readonly rank: GuardRank;
  check(call: Call, command: Command): AdmissionResult;
}

/** The order of Valkey's checks in `processCommand`. Slots and memory are checked right after `Access`. */
export const enum GuardRank {
  Access,
  /** Protects keys that are being migrated between two nodes. */
  Migration,
  Disk,
  Replication,
  Loading,
  Busy,
  Pause,
  Snapshot,
}

export interface MigrationResult {
  /** False if the destination did not reply, so it may have keys that also remain on this node. */
  readonly hasReply: boolean;
  /** The keys that the destination has stored, or may have stored. */
  readonly sentKeys: readonly string[];
  /** MIGRATE had the COPY option. */
  readonly isCopy: boolean;
}

/** The cluster's hooks for one MIGRATE command. */
export interface KeyMigration {
  /** This node is the source of an open migration of the slot. */
  readonly isSlotMigrating: boolean;
  /** Throws a ReplyError if clients would not find the keys on the node `nodeId`. */
  checkDestination(nodeId: string): void;
  finish(result: MigrationResult): void;
}

/** Decides whether this node serves a slot. */
export interface SlotRouter {
  /** 1 for each slot whose commands run on this node with no call to `admit`. */
  readonly servedSlots: Uint8Array;
  /** Called for any other slot. Admits or postpones `command`, or throws MOVED, ASK, TRYAGAIN or CLUSTERDOWN. */
  admit(call: Call, command: Command, slot: number): AdmissionResult;
  /**
   * Replaces `admit` for the commands of a script that has written. The cluster may go down, or this node step down,
   * while the script has yielded, and rejecting the command for that would store a part of the script.
   */
  admitAfterWrite(call: Call, command: Command, slot: number): AdmissionResult;
  /** Called before MIGRATE sends keys of `slot` from the database `dbIndex`. */
  beginMigration(slot: number, dbIndex: number): KeyMigration;
}
