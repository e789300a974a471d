/** The errors of a command that got no reply from a server. An error reply is a ReplyError instead. */

export type RouterErrorCode =
  /** No connection could be made. */
  | 'UNREACHABLE'
  /** The server rejected the user name or password, or requires a password. */
  | 'AUTH_FAILED'
  | 'TLS_FAILED'
  /** The server rejected another command of the handshake, such as SELECT. */
  | 'HANDSHAKE_FAILED'
  | 'CONNECTION_CLOSED'
  /** The command did not run, and its shard stayed unavailable for `maxPauseMs`. */
  | 'UNAVAILABLE'
  /** The command may have run, so it was not sent again. */
  | 'OUTCOME_UNKNOWN'
  /** The command did not run, and a retry would have run it after a later command on the same key. */
  | 'OVERTAKEN'
  /** A command for several slots or nodes ran on some of them only. */
  | 'PARTLY_FAILED'
  | 'CROSSSLOT'
  /** The connection was closed locally. A command that had been sent may have run. */
  | 'CLOSED';

export class RouterError extends Error {
  override readonly name = 'RouterError';
  readonly code: RouterErrorCode;

  constructor(code: RouterErrorCode, message: string, cause?: unknown) {
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
  }

  /**
   * True if the outcome is unknown because a server connection was lost, and not for a reason that would recur on a
   * retry.
   */
  get isConnectionLost(): boolean {
    return this.code === 'OUTCOME_UNKNOWN' && this.cause instanceof RouterError;
  }

  /** True if reconnecting with the same options would fail again. */
  get isPermanent(): boolean {
    return this.code === 'AUTH_FAILED' || this.code === 'TLS_FAILED' || this.code === 'HANDSHAKE_FAILED';
  }
}

export function createCrossSlotError(): RouterError {
  return new RouterError(
    'CROSSSLOT',
    "Keys in request don't hash to the same slot. Keys that are used together need the same hash tag, " +
      'the part in braces: {user:1}:cart and {user:1}:orders share a slot.',
  );
}

/** The error reply to a command for all nodes, if the slot map is partial. */
export const PARTIAL_MAP_ERROR =
  "NOPERM This command must reach every shard, and finding them needs permission to run 'cluster|shards'.";

export function createClosedError(): RouterError {
  return new RouterError('CLOSED', 'The connection was closed locally.');
}

export function createOutcomeUnknownError(cause: Error): RouterError {
  const message = `The command may or may not have run, so it was not sent again. ${cause.message}`;
  return new RouterError('OUTCOME_UNKNOWN', message, cause);
}

export function createUnavailableError(cause: string): RouterError {
  return new RouterError(
    'UNAVAILABLE',
    `The command did not run: no server was available before the timeout. ${cause}`,
  );
}
