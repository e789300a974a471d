/**
 * One direction of one proxied connection. Its toxics may change while bytes are in flight.
 *
 * Chunks are queued, followed finally by the sender's close. The oldest is forwarded once every toxic allows it. Send
 * times are computed from arrival times, so a late timer does not delay the next chunk.
 */
import type { Socket } from 'node:net';
import { MAX_TIMER_MS } from '../../../node/protocol/timers.ts';
import type { Toxic } from './toxic.ts';

const MAX_QUEUED_BYTES = 256 * 1024;
/** A bandwidth-limited link sends the bytes of at most this interval in one write. */
const BANDWIDTH_STEP_MS = 100;

interface Chunk {
  /** Empty for the marker of the sender's close. */
  readonly bytes: Buffer;
  readonly arrivedAtMs: number;
  /** From -1 to 1. */
  readonly jitterFactor: number;
}

export class Flow {
  private readonly from: Socket;
  private readonly to: Socket;
  private readonly queue: Chunk[] = [];
  /** The toxics active on this connection, by name, each with the number of bytes forwarded since it was added. */
  private readonly toxics = new Map<string, { toxic: Toxic; passedBytes: number }>();
  private queuedBytes = 0;
  private linkIdleAtMs = 0;
  private lastReceivedAtMs = performance.now();
  private timer: NodeJS.Timeout | undefined;

  constructor(from: Socket, to: Socket) {
    this.from = from;
    this.to = to;
    from.on('data', (bytes: Buffer) => this.receive(bytes));
    from.on('error', () => {});
    from.on('close', () => this.receive(Buffer.alloc(0)));
    to.on('drain', () => this.advance());
    to.on('close', () => this.advance());
  }

  /** Adds `toxic`, or replaces the toxic with the same name. */
  apply(toxic: Toxic): void {
    const passedBytes = this.toxics.get(toxic.name)?.passedBytes ?? 0;
    if (Math.random() < toxic.toxicity) this.toxics.set(toxic.name, { toxic, passedBytes });
    else this.toxics.delete(toxic.name);
    this.resetTiming();
  }

  remove(name: string): void {
    // A timeout toxic has dropped bytes, so the stream cannot continue.
    if (this.toxics.get(name)?.toxic.type === 'timeout') this.destroy();
    this.toxics.delete(name);
    this.resetTiming();
  }

  destroy(): void {
    this.from.destroy();
    this.to.destroy();
  }

  private resetTiming(): void {
    this.linkIdleAtMs = this.lastReceivedAtMs = performance.now();
    this.advance();
  }

  private receive(bytes: Buffer): void {
    this.lastReceivedAtMs = performance.now();
    this.queue.push({ bytes, arrivedAtMs: this.lastReceivedAtMs, jitterFactor: Math.random() * 2 - 1 });
    this.queuedBytes += bytes.length;
    this.advance();
  }

  private advance(): void {
    clearTimeout(this.timer);
    let waitMs = 0;
    while (waitMs <= 0 && this.to.writable) waitMs = this.step();
    if (!this.to.writable) return void this.from.resume();
    if (waitMs < MAX_TIMER_MS) this.timer = setTimeout(() => this.advance(), waitMs);
    if (this.queuedBytes > MAX_QUEUED_BYTES) this.from.pause();
    else this.from.resume();
  }

  /** Performs the next action and returns 0, or returns the milliseconds until that action may run. */
  private step(): number {
    const chunk = this.queue.at(0);
    const toxics = [...this.toxics.values()].map(({ toxic }) => toxic);
    for (const { type, attributes } of toxics) {
      if (type === 'reset_peer' && chunk) return this.resetConnection(chunk.arrivedAtMs + attributes.timeout);
      if (type === 'timeout' && chunk?.bytes.length !== 0) return this.discardChunk(attributes.timeout);
    }
    if (!chunk || this.to.writableNeedDrain) return Number.POSITIVE_INFINITY;

    const isClose = chunk.bytes.length === 0;
    let [sendAtMs, pauseMs, sizeBytes] = [chunk.arrivedAtMs, 0, chunk.bytes.length];
    let bytesPerMs = Number.POSITIVE_INFINITY;
    for (const { type, attributes } of toxics) {
      if (type === 'latency') sendAtMs += attributes.latency + attributes.jitter * chunk.jitterFactor;
      if (type === 'slow_close' && isClose) sendAtMs += attributes.delay;
      if (type === 'bandwidth' && !isClose) bytesPerMs = Math.min(bytesPerMs, attributes.rate);
      if (type === 'slicer') {
        const maxBytes = Math.max(1, attributes.average_size + attributes.size_variation);
        while (sizeBytes > maxBytes) sizeBytes = Math.ceil(sizeBytes / 2);
        pauseMs += attributes.delay / 1000;
      }
    }
    if (bytesPerMs === 0) return Number.POSITIVE_INFINITY;
    sizeBytes = Math.min(sizeBytes, bytesPerMs * BANDWIDTH_STEP_MS);
    sendAtMs = Math.max(sendAtMs, this.linkIdleAtMs) + sizeBytes / bytesPerMs;
    const waitMs = sendAtMs - performance.now();
    if (waitMs > 0) return waitMs;

    this.linkIdleAtMs = sendAtMs + pauseMs;
    if (isClose) this.to.destroySoon();
    else this.forward(chunk, sizeBytes);
    return 0;
  }

  private forward(chunk: Chunk, sizeBytes: number): void {
    let allowedBytes = Number.POSITIVE_INFINITY;
    for (const state of this.toxics.values()) {
      const { type, attributes } = state.toxic;
      if (type === 'limit_data') allowedBytes = Math.min(allowedBytes, attributes.bytes - state.passedBytes);
      state.passedBytes += sizeBytes;
    }
    this.to.write(chunk.bytes.subarray(0, Math.max(0, Math.min(sizeBytes, allowedBytes))));
    if (sizeBytes >= allowedBytes) this.to.destroySoon();
    this.queuedBytes -= sizeBytes;
    if (sizeBytes === chunk.bytes.length) this.queue.shift();
    else this.queue[0] = { ...chunk, bytes: chunk.bytes.subarray(sizeBytes) };
  }

  private resetConnection(atMs: number): number {
    const waitMs = atMs - performance.now();
    if (waitMs <= 0) for (const socket of [this.from, this.to]) if (!socket.destroyed) socket.resetAndDestroy();
    // A socket that is still connecting resets only once it has connected.
    return waitMs > 0 ? waitMs : Number.POSITIVE_INFINITY;
  }

  private discardChunk(timeoutMs: number): number {
    const dropped = this.queue.shift();
    if (dropped) {
      this.queuedBytes -= dropped.bytes.length;
      return 0;
    }
    const waitMs = timeoutMs === 0 ? Number.POSITIVE_INFINITY : this.lastReceivedAtMs + timeoutMs - performance.now();
    if (waitMs <= 0) this.destroy();
    return waitMs;
  }
}
