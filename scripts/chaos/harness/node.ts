/** One node of a temporary cluster: Slotkeep, Valkey or Redis, with its default settings. */
import { mkdirSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { BUS_PORT_OFFSET } from '../../../node/protocol/addresses.ts';
import { type InfoFields, type NodeLine, readClusterNodes, readInfoFields } from '../../admin/node-info.ts';
import { LOOPBACK } from '../../system/ports.ts';
import { AnnouncedListener } from './announced-listener.ts';
import { NodeDisk } from './disk.ts';
import type { FaultLog } from './fault-log.ts';
import { ChaosProcess } from './process.ts';

const ID_FILE = 'nodes.conf';

/** `waiting` is a primary that is not serving, or a replica without a primary. */
export type Role = 'primary' | 'replica' | 'syncing' | 'waiting' | 'frozen' | 'down';

export interface NodePlan {
  /** Zero-based. */
  readonly index: number;
  readonly server: readonly string[];
  readonly realPort: number;
  readonly port: number;
  readonly parentDir: string;
  readonly logDir: string;
  readonly faultLog: FaultLog;
}

export class ChaosNode extends ChaosProcess {
  /** The announced port, to which clients and peers connect. The process listens on `realPort`. */
  readonly port: number;
  readonly realPort: number;
  readonly sourceAddress: string;
  readonly listener: AnnouncedListener;
  readonly busListener: AnnouncedListener;
  readonly disk: NodeDisk;
  private readonly dir: string;

  constructor({ index, server, realPort, port, parentDir, logDir, faultLog }: NodePlan) {
    const name = `node${index + 1}`;
    const settings = {
      bind: LOOPBACK,
      port: realPort,
      dir: join(parentDir, name),
      'cluster-enabled': 'yes',
      'cluster-config-file': ID_FILE,
      'bind-source-addr': `127.0.0.${11 + index}`,
      'cluster-announce-ip': LOOPBACK,
      'cluster-announce-port': port,
      'cluster-announce-bus-port': port + BUS_PORT_OFFSET,
    };
    const flags = Object.entries(settings).flatMap(([setting, value]) => [`--${setting}`, String(value)]);
    super({ name, command: [...server, ...flags], port: realPort, logPath: join(logDir, `${name}.log`), faultLog });
    this.port = port;
    this.realPort = realPort;
    this.sourceAddress = settings['bind-source-addr'];
    this.listener = new AnnouncedListener(port);
    this.busListener = new AnnouncedListener(port + BUS_PORT_OFFSET);
    this.dir = settings.dir;
    this.disk = new NodeDisk(this, this.dir, faultLog);
    mkdirSync(this.dir);
  }

  /**
   * Deletes the node's files. With `keepId` it restarts as the same, empty node; otherwise it needs `Cluster.adopt`.
   */
  wipe({ keepId }: { keepId: boolean }): void {
    if (this.state !== 'down') throw new Error(`Kill or stop ${this.name} before wiping it.`);
    this.faultLog.mark(`${this.name} loses its ${keepId ? 'data files' : 'data files and id'}`);
    const deletedFiles = readdirSync(this.dir).filter((file) => !keepId || file !== ID_FILE);
    for (const file of deletedFiles) rmSync(join(this.dir, file), { recursive: true });
  }

  async readId(): Promise<string> {
    return String(await this.call('CLUSTER', 'MYID'));
  }

  readInfo(): Promise<InfoFields> {
    return readInfoFields((...args) => this.call(...args), 'replication');
  }

  readView(): Promise<NodeLine[]> {
    return readClusterNodes((...args) => this.call(...args), `${LOOPBACK}:${this.port}`);
  }

  /** Returns the role that the node reports for itself. */
  async readRole(): Promise<Role> {
    if (this.state === 'paused') return 'frozen';
    if (this.state === 'down' || this.state === 'starting') return 'down';
    const info = await this.readInfo();
    // Only Slotkeep has a shard state.
    const { cluster_shard_state: shardState, cluster_state: clusterState, role, master_link_status: linkStatus } = info;
    if (shardState === 'electing' || shardState === 'down') return 'waiting';
    if (role === 'master') return shardState === 'serving' || clusterState === 'ok' ? 'primary' : 'waiting';
    return shardState === 'syncing' || linkStatus !== 'up' ? 'syncing' : 'replica';
  }

  protected override async onListening(): Promise<void> {
    await Promise.all([this.listener.open(), this.busListener.open()]);
  }

  protected override onExit(): void {
    this.disk.clearLimit();
    this.listener.close();
    this.busListener.close();
  }
}
