/**
 * A load generator for what valkey-benchmark cannot do: skewed keys, a free mix, and clients that wait for each other.
 * Requests are encoded beforehand, and replies are counted without being decoded.
 */
import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { INCOMPLETE, ReplyFramer } from '../../node/protocol/reply-framer.ts';
import { Byte } from '../../node/protocol/reply-parser.ts';
import { encodeCommands } from '../../router/core/index.ts';
import { LOOPBACK } from '../system/ports.ts';
import { UserError } from '../terminal/user-error.ts';
import { CONNECTIONS, WARM_UP_SHARE } from './load.ts';
import { readCpuTimeNs, runOnGeneratorCore } from './machine.ts';
import type { Measurement } from './row.ts';
import type { BenchmarkServer } from './server.ts';

/** One socket write, and the number of replies or messages to await before the next. */
export interface Batch {
  bytes: Buffer;
  requests: number;
  replies: number;
}

/** The requests of one connection. */
export interface ConnectionPlan {
  /** Sent first. Its replies arrive before any connection starts its batches. */
  initialBatch?: Batch;
  /** Sent in order, cyclically. */
  batches: Batch[];
}

/** Each command is a string of space-separated arguments. */
export function encodeBatch(commands: string[], replies = commands.length): Batch {
  return { bytes: encodeCommands(commands.map((line) => line.split(' '))).bytes, requests: commands.length, replies };
}

/**
 * Generates about `count` requests and distributes them over CONNECTIONS connections. A sequence is never split across
 * batches.
 */
export function distributeRequests(count: number, pipeline: number, drawSequence: () => string): ConnectionPlan[] {
  const drawBatch = () => {
    const commands: string[] = [];
    while (commands.length < pipeline) commands.push(...drawSequence().split(' ; '));
    return encodeBatch(commands);
  };
  const length = Math.ceil(count / pipeline / CONNECTIONS);
  return Array.from({ length: CONNECTIONS }, () => ({ batches: Array.from({ length }, drawBatch) }));
}

class ReplayConnection {
  private readonly socket: Socket;
  private readonly framer = new ReplyFramer();
  private unread: Buffer = Buffer.alloc(0);
  private pendingReplyCount = 0;
  private failure: Error | undefined;
  private wake = () => {};

  constructor(socket: Socket) {
    this.socket = socket;
    socket.on('data', (chunk: Buffer) => this.receive(chunk));
    socket.on('error', (error) => this.fail(error.message));
    socket.on('close', () => this.fail('the server closed a connection'));
  }

  async sendBatch({ bytes, replies }: Batch): Promise<void> {
    this.pendingReplyCount += replies;
    if (bytes.length > 0) this.socket.write(bytes);
    while (this.pendingReplyCount > 0 && !this.failure) await new Promise<void>((resolve) => (this.wake = resolve));
    if (this.failure) throw this.failure;
  }

  private receive(chunk: Buffer): void {
    const bytes = this.unread.length === 0 ? chunk : Buffer.concat([this.unread, chunk]);
    let start = 0;
    for (;;) {
      const end = this.framer.findEnd(bytes, start, bytes.length);
      if (end === INCOMPLETE) break;
      // A rejected command must never be timed as a fast one.
      if (bytes[start] === Byte.Error) this.fail(bytes.toString('utf8', start + 1, end - 2));
      this.pendingReplyCount--;
      start = end;
    }
    this.unread = bytes.subarray(start);
    if (this.pendingReplyCount <= 0) this.wake();
  }

  private fail(cause: string): void {
    this.failure ??= new UserError(`A replayed load failed: ${cause}`);
    this.wake();
  }
}

/** Every connection sends `roundCount` batches, so that connections which depend on each other finish together. */
async function sendRounds(
  connections: ReplayConnection[],
  connectionPlans: ConnectionPlan[],
  firstRound: number,
  roundCount: number,
): Promise<number> {
  let requests = 0;
  const sendBatches = async (connection: ReplayConnection, { batches }: ConnectionPlan) => {
    for (let round = firstRound; round < firstRound + roundCount; round++) {
      const batch = batches[round % batches.length];
      requests += batch.requests;
      await connection.sendBatch(batch);
    }
  };
  await Promise.all(connections.map((connection, index) => sendBatches(connection, connectionPlans[index])));
  return requests;
}

/** Measures nanoseconds of server CPU per request over about `requests` requests, after a warm-up. */
export async function measureReplay(
  { port, pid }: BenchmarkServer,
  connectionPlans: ConnectionPlan[],
  requests: number,
): Promise<Pick<Measurement, 'value' | 'details'>> {
  const roundCount = Math.ceil(requests / connectionPlans.reduce((sum, { batches }) => sum + batches[0].requests, 0));
  const warmUpRoundCount = Math.ceil(roundCount * WARM_UP_SHARE);
  const sockets = connectionPlans.map(() => connect({ host: LOOPBACK, port, noDelay: true }));
  const connections = sockets.map((socket) => new ReplayConnection(socket));
  try {
    await Promise.all(sockets.map((socket) => once(socket, 'connect')));
    await Promise.all(
      connectionPlans.map(({ initialBatch }, index) => initialBatch && connections[index].sendBatch(initialBatch)),
    );
    return await runOnGeneratorCore(async () => {
      await sendRounds(connections, connectionPlans, 0, warmUpRoundCount);
      const [beforeNs, startedAtMs] = [readCpuTimeNs(pid), performance.now()];
      const sentCount = await sendRounds(connections, connectionPlans, warmUpRoundCount, roundCount);
      const details = { 'requests/s': (sentCount * 1000) / (performance.now() - startedAtMs) };
      return { value: (readCpuTimeNs(pid) - beforeNs) / sentCount, details };
    });
  } finally {
    for (const socket of sockets) socket.destroy();
  }
}
