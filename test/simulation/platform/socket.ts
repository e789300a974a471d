/**
 * One end of a simulated TCP connection.
 *
 *   write()  ->  pendingWrites ->  outgoing  ->  (latency, loss, partition)  ->  peer's incoming  ->  read
 *                (the process)     (the kernel)                                  (the kernel)
 *
 * The kernel's part outlives the process but not a power loss. A closed end replies to data with a reset.
 */
import { EventEmitter } from 'node:events';
import type { ListenOptions, Socket, SocketReader, TcpAddress } from '../../../node/platform/network.ts';
import type { ProcessResource, SimulatedProcess } from './process.ts';
import type { ScheduledEvent } from './scheduler.ts';
import { createSystemError } from './system-error.ts';

const MIN_RETRANSMIT_MS = 200;
const MAX_RETRANSMIT_MS = 1600;
/** A closed socket stops retransmitting after this many attempts. */
const MAX_ORPHAN_RETRANSMIT_COUNT = 8;
const READ_DELAY_MS = 0.005;
const MAX_READ_BYTES = 64 * 1024;

/** What a socket needs of the network. */
export interface Route {
  readonly conditions: { readonly windowBytes: number };
  readonly openSockets: Set<SimulatedSocket>;
  onWrite(socket: SimulatedSocket, bytes: Buffer): void;
  onBackpressure(): void;
  drawLatencyMs(): number;
  drawReadBytes(availableBytes: number): number;
  isDelivered(source: string, destination: string): boolean;
  findListener(address: TcpAddress): { process: SimulatedProcess; options: ListenOptions } | undefined;
}

type Payload = Buffer | 'syn' | 'syn-ack' | 'fin' | 'rst';

interface PendingWrite {
  /** Not a copy, so that a buffer which is reused too early corrupts the stream, as in Node. */
  bytes: Buffer;
  readonly callback: ((error?: Error) => void) | undefined;
}

interface Segment {
  readonly payload: Payload;
  readonly sentAtMs: number;
  readonly arrivesAtMs: number;
}

export class SimulatedSocket extends EventEmitter implements Socket, ProcessResource {
  readonly localAddress: string;
  readonly localPort: number;
  readonly remoteAddress: string;
  readonly remotePort: number;
  bytesRead = 0;
  bytesWritten = 0;
  destroyed = false;
  writableLength = 0;
  writableCorked = 0;

  private readonly route: Route;
  private readonly process: SimulatedProcess;
  private peer: SimulatedSocket | undefined;
  private reader: SocketReader | undefined;
  private state: 'connecting' | 'accepting' | 'connected' | 'closed' = 'connecting';
  private readonly allowHalfOpen: boolean;
  private pendingWrites: PendingWrite[] = [];
  private outgoing: Segment[] = [];
  private incoming: Payload[] = [];
  /** The bytes that the kernel has taken and the peer has not read. */
  private unreadBytes = 0;
  private retransmitCount = 0;
  private isTransmitScheduled = false;
  private isReadScheduled = false;
  private isReading = true;
  private hasReceivedReset = false;
  private idleTimeoutMs = 0;
  private activeAtMs = 0;
  private idleEvent: ScheduledEvent | undefined;

  constructor(route: Route, process: SimulatedProcess, local: TcpAddress, remote: TcpAddress, allowHalfOpen = false) {
    super();
    this.allowHalfOpen = allowHalfOpen;
    this.route = route;
    this.process = process;
    this.localAddress = local.host;
    this.localPort = local.port;
    this.remoteAddress = remote.host;
    this.remotePort = remote.port;
    if (!process.isAlive) this.state = 'closed';
    else {
      process.resources.add(this);
      route.openSockets.add(this);
    }
  }

  get description(): string {
    return `socket from ${this.localAddress}:${this.localPort} to ${this.remoteAddress}:${this.remotePort}`;
  }

  connect(reader: SocketReader | undefined): void {
    this.reader = reader;
    if (this.state === 'connecting') this.sendSegment('syn');
  }

  /** Resets both ends at once, as a firewall may. */
  injectReset(): void {
    for (const socket of [this, this.peer]) socket?.receiveSegment('rst');
  }

  onProcessExit(isPowerLoss: boolean): void {
    const { nowMs } = this.process.scheduler;
    // A blocked process has not yet reached the time of its later writes.
    this.outgoing = isPowerLoss ? [] : this.outgoing.filter(({ sentAtMs }) => sentAtMs <= nowMs);
    this.closeDescriptor(!isPowerLoss);
  }

  setNoDelay(): this {
    return this;
  }

  setKeepAlive(): this {
    return this;
  }

  setTimeout(idleMs: number): this {
    this.idleTimeoutMs = idleMs;
    if (this.idleEvent) this.idleEvent.callback = undefined;
    this.idleEvent = undefined;
    this.recordActivity();
    return this;
  }

  isReset(): boolean {
    return this.hasReceivedReset;
  }

  pause(): void {
    this.isReading = false;
  }

  resume(): void {
    this.isReading = true;
    this.scheduleRead();
  }

  cork(): void {
    this.writableCorked++;
  }

  uncork(): void {
    if (this.writableCorked > 0) this.writableCorked--;
    this.flushPendingWrites();
  }

  write(data: Buffer | string, callback?: PendingWrite['callback']): void {
    if (this.state === 'closed') {
      this.process.setImmediate(() => callback?.(createSystemError('EPIPE', this.description)));
      return;
    }
    const bytes = typeof data === 'string' ? Buffer.from(data) : data;
    this.bytesWritten += bytes.length;
    this.writableLength += bytes.length;
    this.route.onWrite(this, bytes);
    this.pendingWrites.push({ bytes, callback });
    this.flushPendingWrites();
  }

  destroy(error?: Error): void {
    if (this.destroyed) return;
    const { pendingWrites } = this;
    this.destroyed = true;
    this.closeDescriptor(true);
    this.process.setImmediate(() => {
      for (const { callback } of pendingWrites) callback?.(createSystemError('ECANCELED', this.description));
      if (error) this.emit('error', error);
      this.emit('close');
    });
  }

  private closeDescriptor(notifiesPeer: boolean): void {
    if (this.state === 'closed') return;
    this.state = 'closed';
    this.pendingWrites = [];
    this.setTimeout(0);
    this.process.resources.delete(this);
    this.route.openSockets.delete(this);
    if (this.peer === undefined) this.outgoing = [];
    else if (notifiesPeer) this.sendSegment(this.incoming.some(Buffer.isBuffer) ? 'rst' : 'fin');
    this.incoming = [];
  }

  private flushPendingWrites(): void {
    const { pendingWrites, route } = this;
    if (this.state !== 'connected' || this.writableCorked > 0 || pendingWrites.length === 0) return;
    const chunks: Buffer[] = [];
    while (pendingWrites.length > 0 && this.unreadBytes < route.conditions.windowBytes) {
      const [{ bytes, callback }] = pendingWrites;
      const sizeBytes = Math.min(bytes.length, route.conditions.windowBytes - this.unreadBytes);
      this.unreadBytes += sizeBytes;
      this.writableLength -= sizeBytes;
      if (sizeBytes < bytes.length) {
        chunks.push(bytes.subarray(0, sizeBytes));
        pendingWrites[0].bytes = bytes.subarray(sizeBytes);
      } else {
        chunks.push(bytes);
        pendingWrites.shift();
        if (callback) queueMicrotask(callback);
      }
    }
    if (pendingWrites.length > 0) route.onBackpressure();
    const payload = Buffer.concat(chunks);
    if (payload.length === 0) return;
    this.recordActivity();
    this.sendSegment(payload);
  }

  private sendSegment(payload: Payload): void {
    if (this.hasReceivedReset) return;
    const { process } = this;
    const sentAtMs = process.isAlive ? process.nowMs : process.scheduler.nowMs;
    this.outgoing.push({ payload, sentAtMs, arrivesAtMs: sentAtMs + this.route.drawLatencyMs() });
    if (!this.isTransmitScheduled) this.scheduleTransmit(this.outgoing[0].arrivesAtMs);
  }

  private scheduleTransmit(timeMs: number): void {
    this.isTransmitScheduled = true;
    this.process.scheduler.scheduleAt(timeMs, this.transmit);
  }

  private readonly transmit = (): void => {
    const { outgoing } = this;
    const { nowMs } = this.process.scheduler;
    if (this.state === 'closed' && this.retransmitCount >= MAX_ORPHAN_RETRANSMIT_COUNT) outgoing.length = 0;
    if (outgoing.length > 0 && !this.route.isDelivered(this.localAddress, this.remoteAddress)) {
      const backoffMs = Math.min(MIN_RETRANSMIT_MS * 2 ** this.retransmitCount++, MAX_RETRANSMIT_MS);
      return this.scheduleTransmit(nowMs + backoffMs);
    }
    this.retransmitCount = 0;
    while (outgoing.length > 0 && outgoing[0].arrivesAtMs <= nowMs) {
      const { payload } = outgoing.shift() as Segment;
      if (payload === 'syn') this.createPeer();
      else this.peer?.receiveSegment(payload);
    }
    this.isTransmitScheduled = false;
    if (this.outgoing.length > 0) this.scheduleTransmit(this.outgoing[0].arrivesAtMs);
  };

  private createPeer(): void {
    const remote = { host: this.remoteAddress, port: this.remotePort };
    const listener = this.route.findListener(remote);
    if (listener === undefined) {
      const { nowMs } = this.process.scheduler;
      if (this.route.isDelivered(this.remoteAddress, this.localAddress)) this.receiveSegment('rst');
      else this.outgoing.push({ payload: 'syn', sentAtMs: nowMs, arrivesAtMs: nowMs + MAX_RETRANSMIT_MS });
      return;
    }
    const { process, options } = listener;
    const local = { host: this.localAddress, port: this.localPort };
    const peer = new SimulatedSocket(this.route, process, remote, local, options.allowHalfOpen);
    this.peer = peer;
    peer.peer = this;
    peer.state = 'accepting';
    const { nowMs } = process.scheduler;
    // The kernel completes the handshake, also for a blocked process.
    peer.outgoing.push({ payload: 'syn-ack', sentAtMs: nowMs, arrivesAtMs: nowMs + this.route.drawLatencyMs() });
    peer.scheduleTransmit(peer.outgoing[0].arrivesAtMs);
    process.schedule(READ_DELAY_MS, () => peer.accept(options));
  }

  private accept({ onAccept, readBuffer }: ListenOptions): void {
    const local = { host: this.localAddress, port: this.localPort };
    if (this.route.findListener(local) === undefined) return void this.destroy();
    this.state = 'connected';
    let receive: ReturnType<typeof onAccept>;
    this.reader = readBuffer && {
      buffer: readBuffer,
      callback(sizeBytes) {
        receive?.(sizeBytes);
        return true;
      },
    };
    receive = onAccept(this);
    this.scheduleRead();
  }

  private receiveSegment(payload: Payload): void {
    if (this.hasReceivedReset) return;
    if (payload === 'rst') {
      this.hasReceivedReset = true;
      this.outgoing = [];
    }
    if (this.state !== 'closed') {
      this.incoming.push(payload);
      this.scheduleRead();
    } else if (payload !== 'fin') this.sendSegment('rst');
  }

  private scheduleRead(): void {
    if (this.isReadScheduled || this.incoming.length === 0 || this.state === 'accepting') return;
    this.isReadScheduled = true;
    this.process.schedule(READ_DELAY_MS, this.readIncoming);
  }

  private readonly readIncoming = (): void => {
    this.isReadScheduled = false;
    const [payload] = this.incoming;
    if (payload === undefined || (!this.isReading && this.state === 'connected')) return;
    if (typeof payload !== 'string') this.readData();
    else {
      this.incoming.shift();
      this.handleControlSegment(payload);
    }
    this.scheduleRead();
  };

  private handleControlSegment(payload: Exclude<Payload, Buffer>): void {
    if (payload === 'rst') {
      this.destroy(createSystemError(this.peer ? 'ECONNRESET' : 'ECONNREFUSED', this.description));
    } else if (payload === 'syn-ack') {
      this.state = 'connected';
      this.emit('connect');
      this.flushPendingWrites();
    } else {
      this.emit('end');
      if (!this.allowHalfOpen) this.destroy();
    }
  }

  private readData(): void {
    const { incoming, reader, peer } = this;
    let chunkCount = 1;
    while (chunkCount < incoming.length && typeof incoming[chunkCount] !== 'string') chunkCount++;
    const chunks = incoming.splice(0, chunkCount) as Buffer[];
    const available = chunkCount === 1 ? chunks[0] : Buffer.concat(chunks);
    const sizeBytes = this.route.drawReadBytes(Math.min(available.length, reader?.buffer.length ?? MAX_READ_BYTES));
    if (sizeBytes < available.length) incoming.unshift(available.subarray(sizeBytes));
    this.bytesRead += sizeBytes;
    this.recordActivity();
    peer?.openWindow(sizeBytes);
    if (reader === undefined) this.emit('data', available.subarray(0, sizeBytes));
    else if (!reader.callback(available.copy(reader.buffer, 0, 0, sizeBytes))) this.isReading = false;
  }

  private openWindow(sizeBytes: number): void {
    this.unreadBytes -= sizeBytes;
    if (this.pendingWrites.length > 0)
      this.process.schedule(this.route.drawLatencyMs(), () => this.flushPendingWrites());
  }

  private recordActivity(): void {
    if (this.idleTimeoutMs === 0) return;
    this.activeAtMs = this.process.nowMs;
    this.idleEvent ??= this.process.schedule(this.idleTimeoutMs, this.checkIdleTime);
  }

  private readonly checkIdleTime = (): void => {
    const remainingMs = this.activeAtMs + this.idleTimeoutMs - this.process.nowMs;
    this.idleEvent = remainingMs >= 1 ? this.process.schedule(remainingMs, this.checkIdleTime) : undefined;
    if (this.idleEvent === undefined) this.emit('timeout');
  };
}
