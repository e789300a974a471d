/** The error with which a simulation reports a broken guarantee. */

export type ViolationCode =
  /** The clients' history or the final data shows a lost, changed, repeated or stale write. */
  | 'history'
  /** A replica differs from its primary, or the data changed in a restart. */
  | 'divergence'
  | 'unexpected-reply'
  /** A node exited, failed to start, or logged an exception. */
  | 'node-failure'
  | 'liveness'
  | 'leak'
  /** Two records were decided for one version of a shard. */
  | 'conflicting-records'
  /** A record does not follow from its predecessor by the rules of the protocol. */
  | 'invalid-record'
  | 'slot-ownership'
  | 'commit-floor'
  | 'in-sync-copy-replaced'
  | 'clock-jump'
  | 'undetected-rollback'
  | 'duplicate-process'
  | 'full-disk-handover';

export class Violation extends Error {
  readonly code: ViolationCode;

  constructor(code: ViolationCode, message: string) {
    super(message);
    this.code = code;
  }
}

export function checkInvariant(condition: unknown, code: ViolationCode, message: string): asserts condition {
  if (!condition) throw new Violation(code, message);
}
