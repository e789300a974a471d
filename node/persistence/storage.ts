/** The interface to the node's files that replication and the cluster use, whether or not the AOF is on. */
import type { EventEmitter } from 'node:events';
import type { ReplicationIds } from '../log/history.ts';

/** A position in the change log. */
export interface Position {
  readonly replicationIds: ReplicationIds;
  readonly offset: number;
  /** The database that the log has selected at `offset`. */
  readonly dbIndex: number;
}

/** Identifies a version of the cluster state file. */
export interface StateFileVersion {
  readonly nodeId: string;
  readonly generation: number;
}

/** The RDB file of a full sync, while it is written to disk. The caller must call `commit` or `discard`. */
export interface IncomingSync {
  /** Appends `chunk`, which may be reused afterwards. Calls must not overlap. */
  write(chunk: Buffer): Promise<void>;
  /**
   * Atomically replaces the node's files. Then, in one step between execution units, calls `swapIn` to replace the data
   * in memory, and moves the log to `position`. Nothing may be logged meanwhile. If it rejects, nothing has changed.
   */
  commit(position: Position, swapIn: () => void): Promise<void>;
  discard(): Promise<void>;
}

export interface StorageEvents {
  /** `syncedOffset`, `safeOffset` or the free space may have changed. */
  synced: [];
  /** A snapshot or a rewrite has ended, or `isDiskFull` has changed. */
  change: [];
  /** The log has been moved to another offset, which may be a lower one. */
  moved: [];
}

export interface Storage {
  readonly events: EventEmitter<StorageEvents>;
  /** True if the AOF is on and complete. */
  readonly isLogging: boolean;
  /** The log is fsynced up to this offset; -1 without an AOF. Used by WAITAOF. */
  readonly syncedOffset: number;
  /**
   * The log is as durable as the settings require up to this offset; the head without an AOF. Used for REPLCONF ACK.
   */
  readonly safeOffset: number;
  /** How many bytes have been appended to the AOF. It also grows during a write that takes several system calls. */
  readonly writtenBytes: number;
  /** True if writes are rejected for lack of space. Each change is followed by a `change` or `synced` event. */
  readonly isDiskFull: boolean;
  /** The version loaded from the AOF, which overrides one recorded before the load; then the last one recorded. */
  readonly stateFileVersion: StateFileVersion | undefined;
  /** Returns true if replication can restore corrupt files. Replication or the cluster sets it before the load. */
  hasOtherCopies: () => boolean;
  /** Writes `version` to the AOF in the background. Call it only once that version of the state file is durable. */
  recordStateFileVersion(version: StateFileVersion): void;
  /** Logs a warning, and keeps `text` for INFO and `slotkeep status`. */
  reportRepair(text: string): void;
  /**
   * Preserves the current data in a new directory `quarantine-<UTC time>`, or rejects. A repeated call for the same
   * data creates no second one. With `needsOperator`, `slotkeep status` reports a problem until the directory is
   * removed.
   */
  quarantine(reason: string, needsOperator: boolean): Promise<void>;
  /** Returns true if the disk is full, or one operation has been pending for longer than `limitMs`. */
  isStalled(limitMs: number): boolean;
  /** Resolves once the current replication ids and log are fsynced; immediately without an AOF. */
  flush(): Promise<void>;
  /** Rewrites the AOF from memory. Resolves to true on success; a failure is logged. */
  rewrite(): Promise<boolean>;
  receiveSync(): Promise<IncomingSync>;
}
