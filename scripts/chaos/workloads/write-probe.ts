/**
 * A minimal workload that measures lost writes and gaps in service on one shard, at a resolution of a few milliseconds.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { ReplyError } from '../../../node/protocol/errors.ts';
import type { Reply } from '../../../node/protocol/reply-parser.ts';
import { Connection } from '../../../router/core/index.ts';
import { LOOPBACK } from '../../system/ports.ts';
import { waitUntil } from '../../system/wait-until.ts';
import { findViolations, type Operation, type Violation } from '../check/linearizable.ts';
import { RECOVERY_TIMEOUT_MS } from '../harness/retry-until.ts';
import type { ScenarioClients } from '../scenario.ts';

/** In slot 5061, which the first of three shards owns. */
const TAG = '{bar}';
const WRITERS = 4;
const PROGRESS_WRITES = 300;
const WRITE_INTERVAL_MS = 2;
const RETRY_DELAY_MS = 10;
const KEYS_PER_READ = 1000;

export interface ProbeResult {
  readonly acknowledgedCount: number;
  readonly lostCount: number;
  /** The longest interval between two acknowledged writes that were not lost. */
  readonly longestGapMs: number;
  /** Requests that got an error other than a redirect, or no reply. */
  readonly failedCount: number;
  readonly violations: readonly Violation[];
}

/** Follows MOVED redirects, and tries the next node after any other failure. It never retries a command. */
class ProbeClient {
  failedCount = 0;
  private readonly ports: readonly number[];
  private readonly timeoutMs: number;
  private port: number;
  private connection: Connection | undefined;

  constructor(ports: readonly number[], timeoutMs: number) {
    this.ports = ports;
    this.timeoutMs = timeoutMs;
    this.port = ports[0];
  }

  /** Resolves to undefined on any failure. */
  async call(...args: string[]): Promise<Reply | undefined> {
    this.connection ??= await Connection.open({ host: LOOPBACK, port: this.port }).catch(() => undefined);
    const timer = setTimeout(() => this.close(), this.timeoutMs);
    let redirectPort: string | undefined;
    try {
      if (this.connection) return await this.connection.call(...args);
    } catch (error) {
      redirectPort = error instanceof ReplyError ? /^MOVED .*:(\d+)$/.exec(error.message)?.[1] : undefined;
      if (!redirectPort) this.failedCount++;
    } finally {
      clearTimeout(timer);
    }
    this.close();
    this.port = redirectPort
      ? Number(redirectPort)
      : this.ports[(this.ports.indexOf(this.port) + 1) % this.ports.length];
    if (!redirectPort) await sleep(RETRY_DELAY_MS);
    return undefined;
  }

  close(): void {
    this.connection?.close();
    this.connection = undefined;
  }
}

export class WriteProbe implements ScenarioClients {
  private readonly acknowledged: { key: string; atMs: number }[] = [];
  private readonly history: Operation[] = [];
  private readonly clients: ProbeClient[] = [];
  private readonly loops: Promise<void>[] = [];
  private readonly ports: readonly number[];
  private isRunning = true;
  private sequence = 0;

  /** Four clients write new keys, up to 2,000 a second in all. Two more overwrite and read one key. */
  constructor(ports: readonly number[], timeoutMs: number) {
    this.ports = ports;
    for (let count = 0; count < WRITERS; count++) this.startLoop(timeoutMs, (client) => this.writeNewKey(client));
    for (const kind of ['read', 'write'] as const)
      this.startLoop(timeoutMs, (client) => this.useSharedKey(client, kind));
  }

  async progress(): Promise<void> {
    const targetCount = this.acknowledged.length + PROGRESS_WRITES;
    await waitUntil(() => this.acknowledged.length >= targetCount, {
      description: 'writes to be acknowledged',
      timeoutMs: RECOVERY_TIMEOUT_MS,
    });
  }

  fill(): Promise<void> {
    return Promise.reject(new Error('The write probe does not support scenarios that call clients.fill().'));
  }

  async stop(): Promise<void> {
    this.isRunning = false;
    await Promise.all(this.loops);
  }

  /** Reads back every write that was acknowledged. */
  async verifyWrites(): Promise<ProbeResult> {
    const { acknowledged } = this;
    const reader = new ProbeClient(this.ports, RECOVERY_TIMEOUT_MS);
    const keptAtMs: number[] = [];
    for (let first = 0; first < acknowledged.length; first += KEYS_PER_READ) {
      const writes = acknowledged.slice(first, first + KEYS_PER_READ);
      const read = () => reader.call('MGET', ...writes.map(({ key }) => key));
      const values = (await waitUntil(read, {
        description: 'the shard to reply',
        timeoutMs: RECOVERY_TIMEOUT_MS,
      })) as Reply[];
      keptAtMs.push(...writes.filter((_, index) => values[index] !== null).map(({ atMs }) => atMs));
    }
    reader.close();
    return {
      acknowledgedCount: acknowledged.length,
      lostCount: acknowledged.length - keptAtMs.length,
      longestGapMs: keptAtMs.reduce((gapMs, atMs, index) => Math.max(gapMs, atMs - (keptAtMs[index - 1] ?? atMs)), 0),
      failedCount: this.clients.reduce((count, { failedCount }) => count + failedCount, 0),
      violations: findViolations(this.history),
    };
  }

  private startLoop(timeoutMs: number, step: (client: ProbeClient) => Promise<void>): void {
    const client = new ProbeClient(this.ports, timeoutMs);
    const loop = async () => {
      while (this.isRunning) await Promise.all([step(client), sleep(WRITE_INTERVAL_MS)]);
      client.close();
    };
    this.clients.push(client);
    this.loops.push(loop());
  }

  private async writeNewKey(client: ProbeClient): Promise<void> {
    const key = `${TAG}${this.sequence++}`;
    if (await client.call('SET', key, 'x')) this.acknowledged.push({ key, atMs: performance.now() });
  }

  private async useSharedKey(client: ProbeClient, kind: Operation['kind']): Promise<void> {
    const writtenValue = String(this.sequence++);
    const startedAt = performance.now();
    const reply = await (kind === 'write' ? client.call('SET', TAG, writtenValue) : client.call('GET', TAG));
    const endedAt = reply === undefined ? Number.POSITIVE_INFINITY : performance.now();
    const value = kind === 'write' ? writtenValue : ((reply ?? null) as string | null);
    this.history.push({ key: TAG, kind, value, startedAt, endedAt });
  }
}
