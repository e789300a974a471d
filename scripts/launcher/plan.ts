/** The requested configuration of a local cluster, and the configuration of each node derived from it. */
import { randomBytes } from 'node:crypto';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { formatLine } from '../../node/execution/settings/syntax.ts';
import { replaceFileSync } from '../../node/platform/system/replace-file.ts';
import { LOOPBACK } from '../system/ports.ts';

export const DEFAULT_FILE = 'cluster.yml';

/** The name of the log file in each node's directory. */
export const LOG_FILE = 'node.log';

export interface ClusterPlan {
  /** The path of cluster.yml. The file need not exist. */
  file: string;
  shards: number;
  /** Replicas per shard. */
  replicas: number;
  basePort: number;
  /** Undefined if the router is disabled. */
  routerPort?: number;
  /** An absolute path. */
  dataDir: string;
  settings: Record<string, string>;
}

export interface NodePlan {
  port: number;
  dir: string;
  flags: string[];
}

export function countNodes({ shards, replicas }: Pick<ClusterPlan, 'shards' | 'replicas'>): number {
  return shards * (1 + replicas);
}

export function usesTls({ settings }: ClusterPlan): boolean {
  return settings['tls-cluster'] === 'yes';
}

/**
 * Creates the node directories, and writes the shared settings to a file that every node includes, because a password
 * passed as a flag would be visible in the process list. Directories are named by index and not by port, so changing
 * the base port keeps the data.
 */
export function prepareNodes(plan: ClusterPlan, count: number): NodePlan[] {
  const settingsPath = join(plan.dataDir, 'settings.conf');
  // All nodes start together, so the secret can be new for each start. It differs from the password, which would let a
  // client impersonate a node.
  const busSecret =
    plan.settings.requirepass || usesTls(plan) ? { 'cluster-secret': randomBytes(32).toString('hex') } : {};
  const lines = [
    '# Rewritten by each slotkeep up.',
    ...Object.entries({ ...busSecret, ...plan.settings }).map(formatLine),
  ];
  replaceFileSync(settingsPath, Buffer.from(`${lines.join('\n')}\n`, 'latin1'), { isPrivate: true });
  return Array.from({ length: count }, (_, index) => {
    const port = plan.basePort + index;
    const dir = join(plan.dataDir, `node-${index + 1}`);
    mkdirSync(dir, { recursive: true, mode: 0o700 });
    const ports = usesTls(plan) ? ['--port', '0', '--tls-port', String(port)] : ['--port', String(port)];
    const flags = [
      ...ports,
      '--dir',
      dir,
      '--logfile',
      LOG_FILE,
      '--cluster-enabled',
      'yes',
      '--include',
      settingsPath,
    ];
    const firstMetricsPort = Number(plan.settings['metrics-port'] ?? 0);
    if (firstMetricsPort > 0) flags.push('--metrics-port', String(firstMetricsPort + index));
    return { port, dir, flags };
  });
}

/** Returns a host at which this machine can connect to the nodes. */
export function getConnectHost(plan: ClusterPlan): string {
  const firstBindAddress = plan.settings.bind?.trim().split(/\s+/)[0].replace(/^-/, '');
  if (firstBindAddress === '::*' || firstBindAddress === '::') return '::1';
  return !firstBindAddress || firstBindAddress === '*' || firstBindAddress === '0.0.0.0' ? LOOPBACK : firstBindAddress;
}

/** Returns the shell command that stops this cluster. */
export function formatDownCommand({ file }: ClusterPlan): string {
  // Under npm or npx, slotkeep may not be on the PATH.
  const command = process.env.npm_command ? 'npx slotkeep down' : 'slotkeep down';
  if (file === DEFAULT_FILE) return command;
  return `${command} --file ${/^[\w./-]+$/.test(file) ? file : `'${file.replaceAll("'", "'\\''")}'`}`;
}
