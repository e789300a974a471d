/** Manages the life cycle of a local cluster, in the foreground or in a background process. */
import { rmSync } from 'node:fs';
import { BUS_PORT_OFFSET, formatHostPort } from '../../node/protocol/addresses.ts';
import { Connection } from '../../router/core/index.ts';
import type { RouterProxy } from '../../router/proxy/proxy.ts';
import { Admin } from '../admin/admin.ts';
import { type NodeConnection, readMembers } from '../admin/cluster-snapshot.ts';
import { formCluster, meetAllPairs, waitUntilSettled } from '../admin/form-cluster.ts';
import type { Reporter } from '../admin/reporter.ts';
import { formatExitStatus } from '../system/managed-process.ts';
import { isPortFree } from '../system/ports.ts';
import { TimeoutError } from '../system/wait-until.ts';
import { UserError } from '../terminal/user-error.ts';
import { lockDataDir } from './control-socket.ts';
import { loadAuthOptions } from './credentials.ts';
import { countNodesToStart, type Layout, readLayout, saveLayout } from './layout.ts';
import { type LocalNode, spawnNode, stopNode, waitUntilListening } from './local-node.ts';
import { startLocalRouter } from './local-router.ts';
import { type ClusterPlan, countNodes, getConnectHost, prepareNodes } from './plan.ts';
import { reshapeCluster } from './reshape.ts';
import { formatSummary } from './summary.ts';

const SETTLE_TIMEOUT_MS = 30_000;
const SHUTDOWN_GRACE_MS = 60_000;
/** Under npm one Ctrl-C delivers SIGINT twice: from the terminal, and forwarded by npm. */
const REPEATED_SIGNAL_MS = 1000;

export interface StartResult {
  /**
   * False if the nodes run but the cluster is unhealthy or differs from the plan. They keep running to allow a repair.
   */
  isServing: boolean;
  report: string;
}

export class Launcher {
  private readonly plan: ClusterPlan;
  private readonly nodes: LocalNode[] = [];
  private readonly reporter: Reporter;
  private admin: Admin | undefined;
  private router: RouterProxy | undefined;
  private stoppedAtMs: number | undefined;

  constructor(plan: ClusterPlan, reporter: Reporter) {
    this.plan = plan;
    this.reporter = reporter;
  }

  /** Starts the cluster, and settles after every node has exited. */
  async run(onStarted: (result: StartResult) => void): Promise<void> {
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => this.handleSignal());
    const release = await lockDataDir(this.plan, () => this.stop());
    try {
      onStarted(await this.start());
      await Promise.all(this.nodes.map((node) => this.logExit(node)));
      throw new UserError(`Every node has exited. Their logs are in ${this.plan.dataDir}.`);
    } catch (error) {
      // A requested stop makes the current step fail, which is expected.
      if (!this.isStopping) throw error;
    } finally {
      this.stop();
      await Promise.all(this.nodes.map((node) => node.process.exited));
      this.router?.close();
      release();
    }
  }

  stop(): void {
    if (this.isStopping) return;
    this.stoppedAtMs = performance.now();
    this.admin?.close();
    for (const node of this.nodes) stopNode(node);
    setTimeout(() => this.kill(), SHUTDOWN_GRACE_MS).unref();
  }

  private get isStopping(): boolean {
    return this.stoppedAtMs !== undefined;
  }

  private handleSignal(): void {
    if (this.stoppedAtMs === undefined) this.stop();
    else if (performance.now() - this.stoppedAtMs > REPEATED_SIGNAL_MS) this.kill();
  }

  private kill(): void {
    for (const node of this.nodes) node.process.sendSignal('SIGKILL');
  }

  private async start(): Promise<StartResult> {
    const { plan } = this;
    const layout = readLayout(plan.dataDir);
    const count = countNodesToStart(plan);
    for (let index = 0; index < count; index++) await this.requireFreePorts(plan.basePort + index);
    if (plan.routerPort !== undefined)
      await this.requireFreePort(plan.routerPort, `Port ${plan.routerPort}, the router's,`, 'router-port');
    if (this.isStopping) throw new Error('stopped before any node was started');
    for (const nodePlan of prepareNodes(plan, count)) this.nodes.push(spawnNode(nodePlan));
    await Promise.all(this.nodes.map(waitUntilListening));
    if (plan.routerPort !== undefined) this.router = await startLocalRouter(plan, plan.routerPort);

    const members = await Promise.all(this.nodes.map(({ port }) => this.connect(port)));
    try {
      const { stage, shards, replicas } = await this.joinNodes(members, layout);
      let isServing = await tryWaitUntilSettled(members);
      let headline = `The cluster is ready${layout?.stage === 'ready' ? ', with its previous state' : ''}.`;
      if (!isServing) {
        headline = `The nodes run, but the cluster is not ok after ${SETTLE_TIMEOUT_MS / 1000} s. See slotkeep status.`;
      } else if (stage === 'reshaping' || shards !== plan.shards || replicas !== plan.replicas) {
        const reshapeError = await this.reshape(members);
        isServing = reshapeError === undefined;
        headline = isServing
          ? `The cluster is ready, now with shards: ${plan.shards} and replicas: ${plan.replicas}.`
          : `The nodes run, but the cluster does not match ${plan.file} yet. ${reshapeError} The next slotkeep up resumes from here.`;
      }
      await this.router?.refresh();
      const table = formatSummary(plan, this.nodes, await readMembers(members.slice(0, this.nodes.length)));
      return { isServing, report: `${headline}\n\n${table}` };
    } finally {
      for (const { connection } of members) connection.close();
    }
  }

  /** Forms or rejoins the cluster, and returns its stored or intended layout. */
  private async joinNodes(members: NodeConnection[], layout: Layout | undefined): Promise<Layout> {
    const { plan } = this;
    const nodes = await readMembers(members);
    // If layout.json was deleted, the nodes' slots show whether the cluster was formed before.
    const isNew = nodes.every(({ slots }) => slots.length === 0);
    const currentLayout = layout ?? { ...plan, stage: isNew ? 'forming' : 'reshaping' };
    if (currentLayout.stage === 'forming') {
      saveLayout(plan.dataDir, currentLayout, 'forming');
      await formCluster(members.slice(0, countNodes(currentLayout)), currentLayout.shards);
      saveLayout(plan.dataDir, currentLayout, 'ready');
      if (members.length === countNodes(currentLayout)) return currentLayout;
    }
    for (const [index, { info }] of (await readMembers(members)).entries()) {
      // A node that was removed while it was down, or whose removal was interrupted, must be reset to rejoin.
      if (info.cluster_shard_state === 'removed') await members[index].connection.call('CLUSTER', 'RESET');
    }
    // Some nodes may be new, and the others may have stored their peers' ports from a different base-port.
    await meetAllPairs(members);
    return members.length === countNodes(currentLayout) ? currentLayout : { ...currentLayout, stage: 'reshaping' };
  }

  /** Resolves to the error message if a step was rejected or failed, and to undefined on success. */
  private async reshape(members: NodeConnection[]): Promise<string | undefined> {
    const { plan } = this;
    const ids = (await readMembers(members)).map(({ id }) => id);
    const seeds = members.map(({ host, port }) => formatHostPort(host, port));
    const admin = new Admin({ seeds, authOptions: loadAuthOptions(plan) }, this.reporter);
    this.admin = admin;
    saveLayout(plan.dataDir, plan, 'reshaping');
    try {
      await reshapeCluster(admin, plan, ids);
    } catch (error) {
      if (error instanceof UserError && !this.isStopping) return error.message;
      throw error;
    } finally {
      admin.close();
    }
    for (const node of this.nodes.slice(countNodes(plan)).reverse()) {
      stopNode(node);
      await node.process.exited;
      rmSync(node.dir, { recursive: true });
      this.nodes.pop();
    }
    saveLayout(plan.dataDir, plan, 'ready');
    return undefined;
  }

  private async requireFreePorts(clientPort: number): Promise<void> {
    for (const port of [clientPort, clientPort + BUS_PORT_OFFSET]) {
      const name = port === clientPort ? `Port ${port}` : `Port ${port}, the cluster bus of ${clientPort},`;
      await this.requireFreePort(port, name, 'base-port');
    }
  }

  private async requireFreePort(port: number, name: string, key: string): Promise<void> {
    const fix = `set another ${key} in ${this.plan.file}`;
    const isFree = await isPortFree(port, getConnectHost(this.plan)).catch(({ code }) => {
      throw new UserError(`${name} cannot be opened on ${getConnectHost(this.plan)} (${code}). Check bind, or ${fix}.`);
    });
    if (!isFree) throw new UserError(`${name} is in use. Stop its owner, or ${fix}.`);
  }

  private async connect(port: number): Promise<NodeConnection> {
    const host = getConnectHost(this.plan);
    return { host, port, connection: await Connection.open({ host, port }, loadAuthOptions(this.plan)) };
  }

  /** Logs the node's exit. The node is not restarted, so that users can kill one to test a failover. */
  private async logExit(node: LocalNode): Promise<void> {
    const exitStatus = await node.process.exited;
    if (!this.isStopping)
      console.error(`The node on port ${node.port} exited (${formatExitStatus(exitStatus)}). Its log: ${node.logPath}`);
  }
}

/** Resolves to true once the cluster has settled, and to false on timeout. */
async function tryWaitUntilSettled(members: NodeConnection[]): Promise<boolean> {
  try {
    await waitUntilSettled(members, SETTLE_TIMEOUT_MS);
    return true;
  } catch (error) {
    if (error instanceof TimeoutError) return false;
    throw error;
  }
}
