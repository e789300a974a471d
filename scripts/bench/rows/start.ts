/**
 * Time from the start command until all six nodes of a new cluster report cluster_state:ok. No process is pinned to a
 * CPU.
 */
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Connection } from '../../../router/core/index.ts';
import type { NodeConnection } from '../../admin/cluster-snapshot.ts';
import { formCluster } from '../../admin/form-cluster.ts';
import type { ManagedProcess } from '../../system/managed-process.ts';
import { CLI_COMMAND, PROJECT_DIR } from '../../system/paths.ts';
import { LOOPBACK, reservePorts } from '../../system/ports.ts';
import { waitUntil } from '../../system/wait-until.ts';
import { startProcess, withTempDir } from '../resources.ts';
import type { Row } from '../row.ts';
import { buildServerCommand, connectOnceListening } from '../server.ts';
import type { ServerName } from '../server-names.ts';

const SHARDS = 3;
const NODES = 6;

/** With default settings, and through `npm start` unless this is an installed package, which has no such script. */
function launchSlotkeep(basePort: number, dir: string): ManagedProcess {
  const file = join(dir, 'cluster.yml');
  writeFileSync(file, `base-port: ${basePort}\nrouter-port: ${basePort + NODES}\n`);
  const isCheckout = existsSync(join(PROJECT_DIR, 'scripts', 'build.mjs'));
  const command = isCheckout ? ['npm', 'start', '--'] : [...CLI_COMMAND, 'up'];
  return startProcess([...command, '--file', file], PROJECT_DIR);
}

function launchReferenceServer(server: ServerName, port: number, dir: string): ManagedProcess {
  mkdirSync(dir);
  return startProcess(buildServerCommand(server, port, dir, true));
}

/** The launcher first listens on each port to check that it is free, and closes any connection that it accepts. */
function connectToNode(server: ServerName, program: ManagedProcess, port: number): Promise<Connection> {
  const tryConnect = async () => {
    const connection = await connectOnceListening(server, program, port);
    return connection.call('PING').then(
      () => connection,
      () => void connection.close(),
    );
  };
  return waitUntil(tryConnect, { description: `${server} to reply on port ${port}` });
}

/** Sends only CLUSTER INFO: polling a full ClusterSnapshot would add load to the start that is being timed. */
async function isClusterOk(nodes: NodeConnection[]): Promise<boolean> {
  const infos = await Promise.all(nodes.map(({ connection }) => connection.call('CLUSTER', 'INFO')));
  return infos.every((info) => String(info).includes('cluster_state:ok'));
}

async function timeStartMs(server: ServerName, dir: string): Promise<number> {
  const { port: basePort, release } = await reservePorts(NODES + 1);
  const ports = Array.from({ length: NODES }, (_, index) => basePort + index);
  const startedAtMs = performance.now();
  const processes =
    server === 'slotkeep'
      ? [launchSlotkeep(basePort, dir)]
      : ports.map((port) => launchReferenceServer(server, port, join(dir, String(port))));
  try {
    const nodes: NodeConnection[] = [];
    for (const [index, port] of ports.entries()) {
      const connection = await connectToNode(server, processes[index] ?? processes[0], port);
      nodes.push({ host: LOOPBACK, port, connection });
    }
    // The reference servers have no launcher, so they get the commands that Slotkeep's launcher sends.
    if (server !== 'slotkeep') await formCluster(nodes, SHARDS);
    await waitUntil(() => isClusterOk(nodes), { description: `${server} to report cluster_state:ok` });
    return performance.now() - startedAtMs;
  } finally {
    // A killed launcher would leave its nodes saving while their directory is removed.
    await Promise.all(processes.map((program) => program.kill(server === 'slotkeep' ? 'SIGTERM' : 'SIGKILL')));
    release();
  }
}

export const row: Row = {
  title: 'starting a new cluster of six nodes',
  unit: 'ms',
  createTrials: () => [
    async (server) => {
      const value = await withTempDir((dir) => timeStartMs(server, dir));
      return [{ name: 'until cluster_state:ok', value, target: { atMost: 3000 } }];
    },
  ],
};
