/** The clients of a run. They run every workload, record each call, and finally check the history. */
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, createClient } from '../../../client/index.ts';
import { ReplyError } from '../../../node/protocol/errors.ts';
import { Connection } from '../../../router/core/index.ts';
import { LOOPBACK } from '../../system/ports.ts';
import { withTimeout } from '../../system/wait-until.ts';
import { UserError } from '../../terminal/user-error.ts';
import { findLongestGapMs } from '../check/appends.ts';
import { type Call, createFindings, type Finding } from '../check/history.ts';
import { type Cluster, SHARD_TAGS } from '../harness/cluster.ts';
import type { ChaosNode } from '../harness/node.ts';
import { RECOVERY_TIMEOUT_MS, RecoveryTimeoutError, retryUntil } from '../harness/retry-until.ts';
import type { RandomSource } from '../random-source.ts';
import type { ScenarioClients } from '../scenario.ts';
import { appends, getListKey } from './appends.ts';
import { counters } from './counters.ts';
import { jobs } from './jobs.ts';
import { locks } from './locks.ts';
import { classifyError } from './outcome.ts';
import { listRegisterKeys, registers } from './registers.ts';
import { transfersInLua, transfersInMulti } from './transfers.ts';
import type { Workload, WorkloadClient } from './workload.ts';

const WORKLOADS = [appends, counters, registers, transfersInMulti, transfersInLua, locks, jobs];
const PROGRESS_WRITES = 10;
const PINNED_READ_INTERVAL_MS = 100;
const PINNED_READ_TIMEOUT_MS = 250;
const FILLER_VALUE_BYTES = 1000;
const FILLER_BATCH_SIZE = 100;

/** The calls of one workload on one shard. */
interface ShardHistory {
  readonly workload: Workload;
  readonly tag: string;
  readonly calls: Call[];
}

export class Clients implements ScenarioClients {
  readonly history: Call[] = [];
  stoppedAtMs: number | undefined;
  private readonly cluster: Cluster;
  private readonly random: RandomSource;
  private readonly shardHistories: ShardHistory[];
  private readonly clients: Client[] = [];
  private readonly loops: Promise<void>[] = [];
  private readonly fillerBatches: Map<string, string>[] = [];
  private isRunning = true;
  private uniqueCount = 0;

  constructor(cluster: Cluster, random: RandomSource) {
    this.cluster = cluster;
    this.random = random;
    this.shardHistories = WORKLOADS.flatMap((workload) => SHARD_TAGS.map((tag) => ({ workload, tag, calls: [] })));
  }

  /** Connects the clients, starts the run's clock, and starts the workloads. */
  async start(): Promise<void> {
    // One SDK client per workload, so that each has its own slot map. One router client per shard, because the router
    // replies in order and an unavailable shard would block the others.
    const sdkClients = new Map(WORKLOADS.map((workload) => [workload, this.connect('sdk')]));
    const routerClients = new Map(SHARD_TAGS.map((tag) => [tag, this.connect('router')]));
    await retryUntil('the clients to connect', () => Promise.all(this.clients.map((client) => client.connect())));
    this.cluster.faultLog.startClock();
    for (const shardHistory of this.shardHistories) {
      const { workload, tag } = shardHistory;
      for (const [via, client] of Object.entries({ sdk: sdkClients.get(workload), router: routerClients.get(tag) })) {
        const workloadClient = this.createWorkloadClient(client as Client, via, shardHistory);
        this.startLoop(workload.intervalMs, () => workload.step(workloadClient));
      }
    }
    for (const [index, node] of this.cluster.nodes.entries()) {
      this.startPinnedReader(node, this.listHistories(registers)[index % SHARD_TAGS.length]);
    }
  }

  /** Waits until every shard has acknowledged some more writes, through the SDK and, if it runs, the router. */
  async progress(): Promise<void> {
    const sinceMs = this.cluster.faultLog.nowMs;
    const routes = this.cluster.router.state === 'up' ? ['sdk', 'router'] : ['sdk'];
    const hasProgressed = ({ calls }: ShardHistory) => {
      const recentCalls = calls.slice(calls.findLastIndex(({ endedAtMs }) => endedAtMs < sinceMs) + 1);
      const writes = recentCalls.filter(({ op, outcome }) => op === 'append' && outcome === 'done');
      return routes.every((route) => writes.filter(({ via }) => via === route).length >= PROGRESS_WRITES);
    };
    await retryUntil('every shard to take writes', () => this.listHistories(appends).every(hasProgressed));
  }

  /**
   * Adds `keyCount` keys of 1 kB under `tag`, to lengthen a full sync or a migration. The final check verifies them.
   */
  async fill(tag: string, keyCount: number): Promise<void> {
    for (let filledCount = 0; filledCount < keyCount; filledCount += FILLER_BATCH_SIZE) {
      const createEntry = () =>
        [`${tag}:filler:${this.uniqueCount++}`, randomBytes(FILLER_VALUE_BYTES / 2).toString('hex')] as const;
      const batch = new Map(Array.from({ length: Math.min(FILLER_BATCH_SIZE, keyCount - filledCount) }, createEntry));
      await retryUntil('the filler keys to be written', () => this.clients[0].mset(batch));
      this.fillerBatches.push(batch);
    }
  }

  /** Stops the workloads and waits for calls in flight, so that no write executes during the final reads. */
  async stop(): Promise<void> {
    this.isRunning = false;
    this.stoppedAtMs = this.cluster.faultLog.nowMs;
    await withTimeout(Promise.all(this.loops), RECOVERY_TIMEOUT_MS).catch(() => {
      throw new RecoveryTimeoutError(
        `Some calls had no reply ${RECOVERY_TIMEOUT_MS / 1000} s after the cluster had healed.`,
      );
    });
  }

  close(): void {
    this.isRunning = false;
    for (const client of this.clients) client.destroy();
  }

  /** Throws if the server rejects every call of some operation, which would otherwise pass all checks. */
  requireEveryOperationWorked(): void {
    for (const { calls } of this.shardHistories) {
      const succeededOps = new Set(calls.filter(({ outcome }) => outcome === 'done').map(({ op }) => op));
      const rejectedCall = calls.findLast(
        ({ op, result }) => !succeededOps.has(op) && /^(ERR|NOPERM) /.test(String(result)),
      );
      if (rejectedCall)
        throw new UserError(
          `The server rejected every ${rejectedCall.op} of ${rejectedCall.key}: ${rejectedCall.result}`,
        );
    }
  }

  async checkHistory(): Promise<{ findings: Finding[]; longestGapMs: number }> {
    const client = this.connect('sdk');
    const findings: Finding[] = [];
    for (const shardHistory of this.shardHistories) {
      const checkHistory = () =>
        shardHistory.workload.checkHistory(this.createWorkloadClient(client, 'sdk', shardHistory), shardHistory.calls);
      findings.push(...(await retryUntil(`the keys of ${shardHistory.tag} to be read`, checkHistory)));
    }
    const lostKeys: string[] = [];
    for (const batch of this.fillerBatches) {
      const keys = [...batch.keys()];
      const values = await retryUntil('the filler keys to be read', () => client.mget(keys));
      lostKeys.push(...keys.filter((key, index) => values[index] !== batch.get(key)));
    }
    findings.push(...createFindings('lost', `Keys such as ${lostKeys[0]} are missing or changed`, [], lostKeys.length));
    const measureGapMs = async ({ tag, calls }: ShardHistory) =>
      findLongestGapMs(calls, await client.lrange(getListKey(tag), 0, -1), this.stoppedAtMs ?? 0);
    return { findings, longestGapMs: Math.max(...(await Promise.all(this.listHistories(appends).map(measureGapMs)))) };
  }

  private listHistories(workload: Workload): ShardHistory[] {
    return this.shardHistories.filter((shardHistory) => shardHistory.workload === workload);
  }

  private connect(via: 'sdk' | 'router'): Client {
    const { nodes, routerPort } = this.cluster;
    const ports = via === 'sdk' ? nodes.map(({ port }) => port) : [routerPort];
    const client = createClient(ports.map((port) => `redis://${LOOPBACK}:${port}`));
    this.clients.push(client);
    return client;
  }

  private createWorkloadClient(client: Client, via: string, shardHistory: ShardHistory): WorkloadClient {
    const { faultLog } = this.cluster;
    return {
      client,
      tag: shardHistory.tag,
      random: this.random.fork(),
      createUniqueValue: () => `v${this.uniqueCount++}`,
      record: async (operation, send) => {
        const startedAtMs = faultLog.nowMs;
        const completion = await send().then(
          (result) => ({ outcome: 'done' as const, result: (result ?? null) as Call['result'] }),
          (error: Error) => ({ outcome: classifyError(error), result: error.message }),
        );
        return this.recordCall(shardHistory, {
          via,
          ...operation,
          ...completion,
          startedAtMs,
          endedAtMs: faultLog.nowMs,
        });
      },
    };
  }

  private recordCall(shardHistory: ShardHistory, call: Call): Call {
    shardHistory.calls.push(call);
    this.history.push(call);
    return call;
  }

  private startLoop(intervalMs: number, step: () => Promise<unknown>): void {
    const loop = async () => {
      while (this.isRunning) await Promise.all([step(), sleep(intervalMs)]);
    };
    this.loops.push(loop());
  }

  /** Reads from one fixed node, to detect stale reads from a demoted primary, which the SDK would soon stop using. */
  private startPinnedReader(node: ChaosNode, shardHistory: ShardHistory): void {
    const { faultLog } = this.cluster;
    const random = this.random.fork();
    let connection: Connection | undefined;
    this.startLoop(PINNED_READ_INTERVAL_MS, async () => {
      const [key, startedAtMs] = [random.pick(listRegisterKeys(shardHistory.tag)), faultLog.nowMs];
      try {
        connection ??= await Connection.open({ host: LOOPBACK, port: node.port });
        const result = (await withTimeout(connection.call('GET', key), PINNED_READ_TIMEOUT_MS)) as string | null;
        this.recordCall(shardHistory, {
          via: node.name,
          key,
          op: 'read',
          outcome: 'done',
          result,
          startedAtMs,
          endedAtMs: faultLog.nowMs,
        });
      } catch (error) {
        // A redirect or a timeout returns no value, so there is nothing to check.
        if (error instanceof ReplyError) return;
        connection?.close();
        connection = undefined;
      }
    });
  }
}
