/** The clients that are blocked in WAIT or WAITAOF. */

import type { Call } from '../execution/call.ts';
import type { Client, Suspension } from '../execution/client.ts';
import type { Clock } from '../platform/platform.ts';
import type { ReplyError } from '../protocol/errors.ts';

interface AckWait extends Suspension {
  readonly deadlineMs: number;
  isMet(): boolean;
  writeReply(): void;
}

export class AckWaitQueue {
  private readonly ackWaits = new Map<Client, AckWait>();

  private readonly clock: Clock;

  constructor(clock: Clock) {
    this.clock = clock;
  }

  get size(): number {
    return this.ackWaits.size;
  }

  /**
   * Calls `writeReply` once `isMet` holds or `timeoutMs` expires, or immediately if the call may not block. Returns
   * true if the client was blocked.
   */
  add({ client, canSuspend }: Call, timeoutMs: number, isMet: () => boolean, writeReply: () => void): boolean {
    if (!canSuspend || isMet()) {
      writeReply();
      return false;
    }
    const deadlineMs = timeoutMs === 0 ? Number.POSITIVE_INFINITY : this.clock.readMonotonicMs() + timeoutMs;
    const ackWait = {
      isOpenEnded: true,
      abort: () => void this.ackWaits.delete(client),
      deadlineMs,
      isMet,
      writeReply,
    };
    this.ackWaits.set(client, ackWait);
    client.suspend(ackWait);
    return true;
  }

  /**
   * Unblocks the clients whose condition holds or whose timeout has expired. Called on each acknowledgement and tick.
   */
  checkProgress(): void {
    if (this.ackWaits.size === 0) return;
    const nowMs = this.clock.readMonotonicMs();
    for (const [client, ackWait] of this.ackWaits)
      if (ackWait.isMet() || ackWait.deadlineMs <= nowMs) this.unblock(client);
  }

  /** Ends the wait of `client` with `error`, or else as a timeout. Returns false if the client was not waiting. */
  unblock(client: Client, error?: ReplyError): boolean {
    const ackWait = this.ackWaits.get(client);
    if (ackWait === undefined) return false;
    this.ackWaits.delete(client);
    client.resume(error === undefined ? ackWait.writeReply : () => client.replyError(error));
    return true;
  }

  failAll(error: ReplyError): void {
    for (const client of this.ackWaits.keys()) this.unblock(client, error);
  }
}
