/**
 * Concurrent clients, and the history of their calls. Each write has an id of its own as its value.
 *
 *   register   SET, GET and GETDEL of one string, which is sometimes large
 *   list       RPUSH and LLEN
 *   journal    a transaction or a script that adds its id to a list and to four other types, and increments a counter
 */
import type { Reply } from '../../../node/protocol/reply-parser.ts';
import type { Call } from '../../../scripts/chaos/check/history.ts';
import { ClusterClient } from './cluster-client.ts';
import type { Command } from './connection.ts';
import { type KeyGroup, listFillerKeys } from './key-groups.ts';
import type { SimulatedCluster } from './simulated-cluster.ts';
import { checkInvariant } from './violation.ts';

const DAY_MS = 86_400_000;
const LARGE_VALUE_PROBABILITY = 0.05;
/** Together the fields exceed the size from which a snapshot or a migration sends a key in chunks. */
export const LARGE_KEY_FIELDS = Array.from({ length: 4 }, (_, index) => `${index}`.repeat(40_000));
const SLOW_SCRIPT_STEP_MS = 50;

const JOURNAL_KEYS = ['journal', 'hash', 'set', 'sorted-set', 'stream', 'random-set', 'counter'];
const JOURNAL_SCRIPT = `
local id = ARGV[1]
local length = redis.call('RPUSH', KEYS[1], id)
redis.call('HSET', KEYS[2], id, 1)
for step = 1, tonumber(ARGV[2]) do
  redis.call('SLOW-READ', ${SLOW_SCRIPT_STEP_MS})
  for iteration = 1, 20000 do end
end
redis.call('SADD', KEYS[3], id)
redis.call('ZADD', KEYS[4], 0, id)
redis.call('XADD', KEYS[5], '*', 'id', id)
redis.call('SADD', KEYS[6], id, id .. '+')
redis.call('SPOP', KEYS[6])
local time = redis.call('TIME')
return {length, redis.call('INCR', KEYS[7]), time[1] * 1000 + math.floor(time[2] / 1000)}`;

export interface WorkloadOptions {
  readonly groups: readonly KeyGroup[];
  readonly maxThinkTimeMs: number;
  readonly largeValueBytes: number;
  /** The number of keys in each group that are written once, so that a snapshot takes several steps. */
  readonly fillerCount: number;
  readonly hasLargeKey: boolean;
}

/** The time of a shard, as a script has read it. */
export interface ClockSample {
  readonly shardTimeMs: number;
  readonly startedAtMs: number;
  readonly endedAtMs: number;
}

interface Request {
  readonly key: string;
  readonly op: 'set' | 'get' | 'delete' | 'append' | 'length';
  readonly argument?: string;
  readonly commands: readonly Command[];
}

/** Removes the padding of a large value, and checks it. */
export function parseValue(value: string | null): string | null {
  const [id, size, padding] = value?.split(':') ?? [null];
  const isIntact = size === undefined || padding === '.'.repeat(Number(size));
  checkInvariant(isIntact, 'history', `The value of the write ${id} has changed`);
  return id;
}

export class Workload {
  readonly options: WorkloadOptions;
  readonly callsByKey = new Map<string, Call[]>();
  readonly clockSamples = new Map<KeyGroup, ClockSample[]>();
  /** Until this time the workers only read. */
  readOnlyUntilMs = 0;
  private readonly cluster: SimulatedCluster;
  private readonly workers: Promise<void>[] = [];
  private isStopping = false;
  private lastId = 0;

  constructor(cluster: SimulatedCluster, options: WorkloadOptions) {
    this.cluster = cluster;
    this.options = options;
  }

  /** Writes the keys that never change, and then starts the clients. */
  async start(): Promise<void> {
    const { cluster } = this;
    const { groups, fillerCount, hasLargeKey } = this.options;
    const loader = new ClusterClient(cluster, 5000);
    for (const group of groups) {
      const commands: Command[] = [['MSET', ...listFillerKeys(group, fillerCount).flatMap((key) => [key, key])]];
      if (hasLargeKey && group === groups.at(-1)) {
        commands.push(['HSET', `${group.tag}large`, ...LARGE_KEY_FIELDS.flatMap((value, index) => [index, value])]);
      }
      const { outcome } = await loader.call(group.slot, commands);
      checkInvariant(outcome === 'done', 'liveness', `The new cluster has not acknowledged the keys of ${group.tag}`);
    }
    // Two workers share a pipeline. The readers never wait behind a write, so they stay with a replaced primary.
    const shared = new ClusterClient(cluster, 2500);
    for (const client of [shared, shared, new ClusterClient(cluster, 300)]) this.startWorker(client, false);
    this.startWorker(new ClusterClient(cluster, 1000), true);
  }

  /** Resolves once no call is in progress. */
  async stop(): Promise<void> {
    this.isStopping = true;
    await Promise.all(this.workers);
  }

  /** Resolves to true if the cluster has acknowledged a write to `group`. */
  async probeGroup(group: KeyGroup): Promise<boolean> {
    return this.sendRequest(new ClusterClient(this.cluster, 3000), group, this.buildAppend(group));
  }

  /** Appends to the list of `group` at one node and, if that is acknowledged, reads the list's length at another. */
  async probeReadAfterWrite(group: KeyGroup, writeAddress: string, readAddress: string): Promise<boolean> {
    const request = this.buildAppend(group);
    const { key } = request;
    if (!(await this.sendRequest(new ClusterClient(this.cluster, 200, writeAddress), group, request))) return false;
    const reader = new ClusterClient(this.cluster, 200, readAddress);
    await this.sendRequest(reader, group, { key, op: 'length', commands: [['LLEN', key]] });
    return true;
  }

  /** Starts a script that yields for about `durationMs` between its first writes and its last. */
  startSlowScript(durationMs: number): void {
    const group = this.cluster.random.pickItem(this.options.groups);
    const request = this.buildScript(group, Math.ceil(durationMs / SLOW_SCRIPT_STEP_MS));
    const client = new ClusterClient(this.cluster, durationMs + 3000);
    this.workers.push(this.sendRequest(client, group, request).then(() => {}));
  }

  private startWorker(client: ClusterClient, isReadOnly: boolean): void {
    const { random, scheduler } = this.cluster;
    const runWorker = async () => {
      while (!this.isStopping) {
        const group = random.pickItem(this.options.groups);
        const isRead = isReadOnly || scheduler.nowMs < this.readOnlyUntilMs || random.nextBoolean(0.25);
        await this.sendRequest(client, group, isRead ? this.buildRead(group) : this.buildWrite(group));
        await scheduler.sleep(random.nextFraction() * this.options.maxThinkTimeMs);
      }
    };
    this.workers.push(runWorker());
  }

  private buildRead({ tag }: KeyGroup): Request {
    const key = tag + this.cluster.random.pickItem(['register', 'register', 'list', 'journal']);
    const isRegister = key.endsWith('register');
    return { key, op: isRegister ? 'get' : 'length', commands: [[isRegister ? 'GET' : 'LLEN', key]] };
  }

  private buildWrite(group: KeyGroup): Request {
    const choice = this.cluster.random.nextFraction();
    if (choice < 0.35) return this.buildSet(group);
    if (choice < 0.45) return this.buildDelete(group);
    if (choice < 0.75) return this.buildAppend(group);
    return choice < 0.88 ? this.buildTransaction(group) : this.buildScript(group, 0);
  }

  private createId(): string {
    return `w${++this.lastId}`;
  }

  private buildSet({ tag }: KeyGroup): Request {
    const { random } = this.cluster;
    const [key, id] = [`${tag}register`, this.createId()];
    const sizeBytes = random.nextBoolean(LARGE_VALUE_PROBABILITY) ? this.options.largeValueBytes : 0;
    const value = sizeBytes > 0 ? `${id}:${sizeBytes}:${'.'.repeat(sizeBytes)}` : id;
    const expiry = random.nextBoolean() ? ['PX', DAY_MS] : [];
    return { key, op: 'set', argument: id, commands: [['SET', key, value, ...expiry]] };
  }

  private buildDelete({ tag }: KeyGroup): Request {
    const key = `${tag}register`;
    return { key, op: 'delete', argument: this.createId(), commands: [['GETDEL', key]] };
  }

  private buildAppend({ tag }: KeyGroup): Request {
    const [key, id] = [`${tag}list`, this.createId()];
    return { key, op: 'append', argument: id, commands: [['RPUSH', key, id]] };
  }

  private buildTransaction({ tag }: KeyGroup): Request {
    const id = this.createId();
    const commands = [
      ['MULTI'],
      ['RPUSH', `${tag}journal`, id],
      ['INCR', `${tag}counter`],
      ['HSET', `${tag}hash`, id, 1],
      ['SADD', `${tag}set`, id],
      ['ZADD', `${tag}sorted-set`, 0, id],
      ['XADD', `${tag}stream`, '*', 'id', id],
      ['EXEC'],
    ];
    return { key: `${tag}journal`, op: 'append', argument: id, commands };
  }

  private buildScript({ tag }: KeyGroup, slowStepCount: number): Request {
    const id = this.createId();
    const keys = JOURNAL_KEYS.map((name) => tag + name);
    const commands = [['EVAL', JOURNAL_SCRIPT, keys.length, ...keys, id, slowStepCount]];
    return { key: `${tag}journal`, op: 'append', argument: id, commands };
  }

  /** Adds the call to the history, and resolves to true if it was acknowledged. */
  private async sendRequest(client: ClusterClient, group: KeyGroup, request: Request): Promise<boolean> {
    const { cluster } = this;
    const { key, op, argument, commands } = request;
    const startedAtMs = cluster.scheduler.nowMs;
    const callResult = await client.call(group.slot, commands);
    const endedAtMs = cluster.scheduler.nowMs;
    const { outcome } = callResult;
    let result: Call['result'] = null;
    if (outcome === 'done') {
      const { reply, address } = callResult;
      result = this.parseReply(reply, request);
      cluster.trace.incrementCounter(argument === undefined ? 'acknowledged read' : 'acknowledged write');
      if (op === 'set' || op === 'append') this.checkCommit(address, startedAtMs);
      if (commands[0][0] === 'EVAL') {
        const shardTimeMs = (reply as number[])[2];
        this.clockSamples.getOrInsert(group, []).push({ shardTimeMs, startedAtMs, endedAtMs });
      }
    }
    const via = outcome === 'done' ? callResult.address : '';
    this.callsByKey.getOrInsert(key, []).push({ via, key, op, argument, outcome, result, startedAtMs, endedAtMs });
    return outcome === 'done';
  }

  private parseReply(reply: Reply, { key, op }: Request): Call['result'] {
    if (op === 'get' || op === 'delete') return parseValue(reply as string | null);
    if (!Array.isArray(reply)) return reply as Call['result'];
    const [length, count] = reply;
    const isAtomic = length === count || this.cluster.areGuaranteesWaived;
    checkInvariant(isAtomic, 'history', `${key} has ${length} entries, but its counter is ${count}`);
    return length as number;
  }

  private checkCommit(address: string, startedAtMs: number): void {
    const { cluster } = this;
    const machine = cluster.machines.find((other) => other.address === address);
    cluster.monitor.checkCommit((machine && cluster.getNodeRecord(machine)?.shardId) ?? '', startedAtMs);
  }
}
