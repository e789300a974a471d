/** The only error class that the SDK throws. Programs should match on `code`, since messages may change. */
import { ReplyError } from '../node/protocol/errors.ts';
import { RouterError, type RouterErrorCode } from '../router/core/index.ts';

export type ErrorCode =
  | RouterErrorCode
  /** The server replied with an error, whose prefix is in `replyCode`. */
  | 'REPLY'
  /** An invalid URL, option or argument. Nothing was sent. */
  | 'INVALID_ARGUMENT'
  /** The command may have run. */
  | 'TIMEOUT'
  /** The command may have run, unless the signal was aborted before the call. */
  | 'ABORTED'
  /** `maxQueuedCommands` or `maxQueuedBytes` was reached. Nothing was sent. */
  | 'QUEUE_FULL'
  /** The command ran, and its reply does not fit a number. */
  | 'UNSAFE_INTEGER'
  /** The command ran, and its reply could not be decoded. */
  | 'BAD_REPLY'
  /** A watched key changed, so the transaction did not run. */
  | 'WATCH_CONFLICT'
  /** A subscription's buffer overflowed, so it was ended. */
  | 'SLOW_CONSUMER'
  /** A lock was not acquired within `timeoutMs`. */
  | 'LOCK_TIMEOUT'
  /** The lease on a lock, a job or a cache load ended, and another process may have it. */
  | 'LEASE_LOST'
  /** The server's `maxmemory-policy` may evict keys that a pattern requires. */
  | 'EVICTION_POLICY'
  /** A queue or cache of this name exists with a different number of partitions. */
  | 'PARTITIONS_DIFFER';

export class SlotkeepError extends Error {
  override readonly name: string = 'SlotkeepError';
  readonly code: ErrorCode;
  /** With REPLY: the first word of the server's error, such as WRONGTYPE or OOM. */
  readonly replyCode?: string;
  /** With PARTLY_FAILED of a transaction: each command's result, or its error. */
  readonly results?: unknown[];

  constructor(code: ErrorCode, message: string, details: { cause?: unknown; results?: unknown[] } = {}) {
    super(message, details);
    this.code = code;
    if (code === 'REPLY') this.replyCode = message.split(' ', 1)[0];
    if (details.results) this.results = details.results;
  }
}

/** A router sends these as error replies. They have the same meaning as when the SDK does the routing. */
const RELAYED_CODES = ['OUTCOME_UNKNOWN', 'UNAVAILABLE', 'OVERTAKEN', 'PARTLY_FAILED', 'CROSSSLOT'] as const;

export function createArgumentError(message: string): SlotkeepError {
  return new SlotkeepError('INVALID_ARGUMENT', message);
}

/** `defaultCode` is used for an error that has no code. */
export function toSlotkeepError(error: unknown, defaultCode: ErrorCode): SlotkeepError {
  if (error instanceof SlotkeepError) return error;
  if (error instanceof ReplyError) {
    return new SlotkeepError(
      RELAYED_CODES.find((code) => error.message.startsWith(`${code} `)) ?? 'REPLY',
      error.message,
    );
  }
  if (error instanceof RouterError) return new SlotkeepError(error.code, error.message, { cause: error.cause });
  return new SlotkeepError(defaultCode, (error as Error).message, { cause: error });
}

export function createClientClosedError(): SlotkeepError {
  return new SlotkeepError('CLOSED', 'The client is closed.');
}

export function createAbortedError({ reason }: AbortSignal): SlotkeepError {
  return new SlotkeepError('ABORTED', 'The signal was aborted.', { cause: reason });
}
