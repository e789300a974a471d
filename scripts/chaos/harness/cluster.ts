/** A temporary cluster of real processes on loopback: three shards, each with a primary and a replica. */
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { type NodeConnection, readClusterSnapshot, readMembers } from '../../admin/cluster-snapshot.ts';
import { formCluster } from '../../admin/form-cluster.ts';
import { hasShardProblem } from '../../admin/health.ts';
import { CLI_COMMAND } from '../../system/paths.ts';
import { LOOPBACK, type PortReservation, reservePorts } from '../../system/ports.ts';
import { createTempDir, removeTempDir } from '../../system/temp-dir.ts';
import { UserError } from '../../terminal/user-error.ts';
import { FaultLog } from './fault-log.ts';
import { Network } from './network.ts';
import { ChaosNode } from './node.ts';
import { ChaosProcess } from './process.ts';
import { registerCleanupTask } from './reaper.ts';
import { retryUntil } from './retry-until.ts';

/** One hash tag per shard of the initial slot map: slots 3300, 7365 and 15495. */
export const SHARD_TAGS = ['{b}', '{c}', '{a}'];
const SHARD_COUNT = SHARD_TAGS.length;
const NODE_COUNT = 6;

export interface ClusterOptions {
  /** The command that starts a node. Flags for its ports and directory are appended. */
  readonly server: readonly string[];
  readonly toxiproxyUrl?: string;
  /** The directory for process logs. By default they are deleted with the cluster. */
  readonly logDir?: string;
}

/** CLUSTER MIGRATESLOTS, or SETSLOT and MIGRATE. */
export type MigrationKind = 'atomic' | 'key-by-key';

export interface Shard {
  readonly primary: ChaosNode;
  readonly replica: ChaosNode;
  /** The hash tag of the workloads' keys on this shard, unless a scenario has migrated them. */
  readonly tag: string;
}

/**
 * The scenario's precondition did not hold. Under CPU starvation a replica can leave the in-sync set just before its
 * primary fails, and then correctly refuses promotion.
 */
export class PreconditionError extends UserError {}

/**
 * `nodes`, `router`, `settle`, `shards`, `takeover`, `chanceToTakeOver` and `adopt` are public API for user scenarios.
 */
export class Cluster {
  readonly faultLog = new FaultLog();
  readonly nodes: readonly ChaosNode[];
  readonly network: Network;
  /** Not running until its `start` is called. */
  readonly router: ChaosProcess;
  readonly routerPort: number;

  constructor({ server, logDir }: ClusterOptions, parentDir: string, { port }: PortReservation) {
    const shared = { server, parentDir, logDir: logDir ?? parentDir, faultLog: this.faultLog };
    mkdirSync(shared.logDir, { recursive: true });
    this.nodes = Array.from(
      { length: NODE_COUNT },
      (_, index) => new ChaosNode({ ...shared, index, port: port + index, realPort: port + NODE_COUNT + index }),
    );
    this.network = new Network(this.nodes, this.faultLog);
    this.routerPort = port + 2 * NODE_COUNT;
    const seeds = this.nodes.flatMap((node) => ['--seed', `${LOOPBACK}:${node.port}`]);
    this.router = new ChaosProcess({
      name: 'router',
      command: [...CLI_COMMAND, 'router', '--port', String(this.routerPort), ...seeds],
      port: this.routerPort,
      logPath: join(shared.logDir, 'router.log'),
      faultLog: this.faultLog,
    });
  }

  /** Waits until every primary is serving, every replica is in sync, and all nodes agree on the roles. */
  async settle(): Promise<void> {
    const isSettled = async () => (await readClusterSnapshot(await this.connectMembers())).isSettled;
    await retryUntil('the cluster to settle', isSettled);
  }

  /** Waits for the cluster to settle, and returns the current roles. A shard keeps its index across failovers. */
  async shards(): Promise<Shard[]> {
    await this.settle();
    const nodes = await readMembers(await this.connectMembers());
    return this.listInitialShards().map(({ primary, replica, tag }, index) =>
      nodes[index].primaryId ? { primary: replica, replica: primary, tag } : { primary, replica, tag },
    );
  }

  /** Returns the shards with their initial roles. */
  listInitialShards(): Shard[] {
    return SHARD_TAGS.map((tag, index) => ({
      primary: this.nodes[index],
      replica: this.nodes[index + SHARD_COUNT],
      tag,
    }));
  }

  /** Returns the migration kinds that the server supports. Redis has no CLUSTER MIGRATESLOTS. */
  async listMigrationKinds(): Promise<MigrationKind[]> {
    const [info] = (await this.nodes[0].call('COMMAND', 'INFO', 'cluster|migrateslots')) as unknown[];
    return info ? ['atomic', 'key-by-key'] : ['key-by-key'];
  }

  /** Waits until `replica` is promoted. Throws a PreconditionError if it was out of sync. */
  async takeover(replica: ChaosNode): Promise<void> {
    const outcome = await retryUntil(`${replica.name} to take over`, async () => {
      if ((await replica.readRole()) === 'primary') return 'promoted';
      return hasShardProblem(await replica.readInfo(), 'no-promotable-replica') && 'behind';
    });
    if (outcome === 'behind') throw new PreconditionError(`${replica.name} had fallen out of sync before the fault.`);
  }

  /**
   * Waits for `replica` to be promoted, but for at most twice the node timeout. For faults after which promotion is
   * optional.
   */
  async chanceToTakeOver(replica: ChaosNode): Promise<void> {
    const [, timeoutMs] = (await replica.call('CONFIG', 'GET', 'cluster-node-timeout')) as string[];
    const endMs = this.faultLog.nowMs + 2 * Number(timeoutMs);
    await retryUntil(
      `${replica.name} to reply`,
      async () => this.faultLog.nowMs > endMs || (await replica.readRole()) === 'primary',
    );
  }

  /**
   * Rejoins a node that lost its id, as an operator would: forgets `formerId`, and adds the node as a replica of
   * `primary`.
   */
  async adopt(newNode: ChaosNode, formerId: string, primary: ChaosNode): Promise<void> {
    this.faultLog.mark(`${newNode.name} is added again`);
    for (const node of this.nodes.filter((candidate) => candidate !== newNode)) {
      await retryUntil(`${node.name} to forget ${newNode.name}'s former id`, async () => {
        const isKnown = (await node.readView()).some(({ id }) => id === formerId);
        return !isKnown || node.call('CLUSTER', 'FORGET', formerId);
      });
    }
    await retryUntil(`${newNode.name} to replicate ${primary.name}`, async () => {
      await newNode.call('CLUSTER', 'MEET', LOOPBACK, primary.port);
      return newNode.call('CLUSTER', 'REPLICATE', await primary.readId());
    });
  }

  /** Removes all network faults and disk limits, resumes paused processes, and starts stopped nodes. */
  async heal(): Promise<void> {
    await this.network.heal();
    for (const node of this.nodes) node.disk.free();
    for (const server of [...this.nodes, this.router]) server.resume();
    await Promise.all(this.nodes.map((node) => node.start()));
  }

  /** Pairs each node's announced address with a direct connection, which network faults do not affect. */
  connectMembers(): Promise<NodeConnection[]> {
    return Promise.all(
      this.nodes.map(async (node) => ({ host: LOOPBACK, port: node.port, connection: await node.connect() })),
    );
  }
}

export async function withCluster<T>(options: ClusterOptions, work: (cluster: Cluster) => Promise<T>): Promise<T> {
  const ports = await reservePorts(2 * NODE_COUNT + 1);
  const dir = createTempDir('chaos');
  const cancelCleanup = registerCleanupTask({ dir });
  const cluster = new Cluster(options, dir, ports);
  try {
    await cluster.network.open(options.toxiproxyUrl);
    await Promise.all(cluster.nodes.map((node) => node.start()));
    await formCluster(await cluster.connectMembers(), SHARD_COUNT);
    await cluster.settle();
    return await work(cluster);
  } finally {
    await Promise.all([...cluster.nodes, cluster.router].map((server) => server.destroy()));
    await cluster.network.close();
    removeTempDir(dir);
    cancelCleanup();
    ports.release();
  }
}
