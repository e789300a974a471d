/** The history of client calls, and the findings that checkers derive from it. */

/** A `failed` call definitely did not execute. An `unknown` call may have executed, or may execute later. */
export type Outcome = 'done' | 'failed' | 'unknown';

export interface Call {
  /** The call's route: `sdk`, `router`, or the name of the node that it was sent to directly. */
  readonly via: string;
  readonly key: string;
  readonly op: string;
  readonly argument?: string;
  readonly outcome: Outcome;
  /** The reply if the outcome is `done`, and otherwise the error message. */
  readonly result: string | number | null;
  readonly startedAtMs: number;
  readonly endedAtMs: number;
}

export type FindingKind =
  /** An acknowledged write is missing. */
  | 'lost'
  /** A write was applied twice, or was applied despite an error reply. */
  | 'extra'
  /** A reply is inconsistent with every possible order of the calls. */
  | 'stale'
  | 'total'
  | 'lock'
  | 'early'
  | 'diverged'
  | 'crash'
  /** The cluster did not recover. */
  | 'stuck';

export interface Finding {
  readonly kind: FindingKind;
  readonly count: number;
  readonly message: string;
  /** The first MAX_SHOWN_CALLS offending calls. */
  readonly calls: readonly Call[];
}

const MAX_SHOWN_CALLS = 12;

/** Returns an array of one finding, or an empty array if `count` is not positive. */
export function createFindings(
  kind: FindingKind,
  message: string,
  calls: readonly Call[],
  count = calls.length,
): Finding[] {
  return count > 0 ? [{ kind, count, message, calls: calls.slice(0, MAX_SHOWN_CALLS) }] : [];
}

export function filterCalls(calls: readonly Call[], op: string, ...outcomes: Outcome[]): Call[] {
  return calls.filter((call) => call.op === op && (outcomes.length === 0 || outcomes.includes(call.outcome)));
}
