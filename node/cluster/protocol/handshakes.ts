/** The MEET handshakes that are waiting for a reply. */

import type { BusAddress, StepEffects } from './step.ts';
import { createId, type Random } from './topology/records.ts';

/** Short, because a launcher sends its MEETs while the other nodes are still starting. */
const RETRY_INTERVAL_MS = 100;
const MIN_TIMEOUT_MS = 1000;

export type MeetAddress = BusAddress & { readonly port: number };

export function getHandshakeTimeoutMs(nodeTimeoutMs: number): number {
  return Math.max(nodeTimeoutMs, MIN_TIMEOUT_MS);
}

export interface PendingHandshake {
  readonly token: string;
  readonly address: MeetAddress;
}

interface Handshake {
  readonly address: MeetAddress;
  readonly deadlineMs: number;
  sendAtMs: number;
}

export class Handshakes {
  /** Keyed by token, which identifies the peer until its id is known. */
  private readonly pending = new Map<string, Handshake>();
  private readonly random: Random;

  constructor(random: Random) {
    this.random = random;
  }

  get wakeAtMs(): number {
    let wakeAtMs = Number.POSITIVE_INFINITY;
    for (const { sendAtMs } of this.pending.values()) wakeAtMs = Math.min(wakeAtMs, sendAtMs);
    return wakeAtMs;
  }

  list(): PendingHandshake[] {
    return [...this.pending].map(([token, { address }]) => ({ token, address }));
  }

  isPending({ host, busPort }: BusAddress): boolean {
    return this.pending.values().some(({ address }) => address.host === host && address.busPort === busPort);
  }

  start(address: MeetAddress, nowMs: number, nodeTimeoutMs: number): void {
    this.add({ address, deadlineMs: nowMs + getHandshakeTimeoutMs(nodeTimeoutMs), sendAtMs: nowMs });
  }

  /** Adds a handshake that sends nothing and lasts until `finish`. Returns its token, or undefined for a duplicate. */
  reserve(address: MeetAddress): string | undefined {
    return this.add({ address, deadlineMs: Number.POSITIVE_INFINITY, sendAtMs: Number.POSITIVE_INFINITY });
  }

  /** Returns true if `token` was pending. */
  finish(token: string): boolean {
    return this.pending.delete(token);
  }

  send(nowMs: number, output: StepEffects): void {
    for (const [token, handshake] of this.pending) {
      if (nowMs < handshake.sendAtMs) continue;
      if (handshake.sendAtMs >= handshake.deadlineMs) {
        this.pending.delete(token);
        output.timedOutMeets.push(handshake.address);
      } else {
        handshake.sendAtMs = nowMs + RETRY_INTERVAL_MS;
        output.send.push({ route: 'address', to: handshake.address, message: { type: 'meet', token } });
      }
    }
  }

  private add(handshake: Handshake): string | undefined {
    if (this.isPending(handshake.address)) return undefined;
    const token = createId(this.random);
    this.pending.set(token, handshake);
    return token;
  }
}
