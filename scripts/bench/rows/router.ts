/**
 * The CPU time of a proxy for each request that it forwards. Three servers behind it share the load generator's core.
 */
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { NodeConnection } from '../../admin/cluster-snapshot.ts';
import { formCluster, waitUntilSettled } from '../../admin/form-cluster.ts';
import { CLI_COMMAND } from '../../system/paths.ts';
import { LOOPBACK, reservePorts } from '../../system/ports.ts';
import { findTwemproxy } from '../../system/reference-programs.ts';
import { GET_COMMAND, SET_COMMAND } from '../load.ts';
import { pinToCore } from '../machine.ts';
import { startProcess, withTempDir } from '../resources.ts';
import type { Measurement, Row, TrialOptions } from '../row.ts';
import { buildServerCommand, connectOnceListening } from '../server.ts';
import { measureStrings, type StringCase } from '../string-cases.ts';

type ProxyName = 'slotkeep' | 'twemproxy';

const SHARDS = 3;
const MGET_COMMAND = `MGET${' key:__rand_int__'.repeat(10)}`;
const small = { range: 100_000 };
const medium = { range: 20_000, valueBytes: 1024, pipeline: 16, requests: 100_000 };
const large = { range: 100, valueBytes: 1024 * 1024, pipeline: 1, requests: 300 };
const CASES: StringCase[] = [
  { name: 'SET, no pipeline', command: SET_COMMAND, ...small, pipeline: 1, requests: 200_000 },
  { name: 'SET, pipeline 64', command: SET_COMMAND, ...small, pipeline: 64, requests: 2_000_000, ratio: 2 },
  { name: 'GET, pipeline 64', command: GET_COMMAND, ...small, pipeline: 64, requests: 500_000 },
  { name: 'GET, 1,000 connections', command: GET_COMMAND, ...small, pipeline: 1, requests: 50_000, connections: 1000 },
  { name: 'MGET of 10, pipeline 16', command: MGET_COMMAND, ...small, pipeline: 16, requests: 50_000 },
  { name: 'GET, 1 KB, pipeline 16', command: GET_COMMAND, ...medium },
  { name: 'SET, 1 KB, pipeline 16', command: SET_COMMAND, ...medium },
  { name: 'GET, 1 MB', command: GET_COMMAND, ...large },
  { name: 'SET, 1 MB', command: SET_COMMAND, ...large },
];

function buildTwemproxyCommand(port: number, statsPort: number, members: NodeConnection[], dir: string): string[] {
  const file = join(dir, 'nutcracker.yml');
  const servers = members.map((member) => `    - ${member.host}:${member.port}:1\n`).join('');
  const pool = `  listen: ${LOOPBACK}:${port}\n  redis: true\n  hash: fnv1a_64\n  distribution: ketama\n`;
  writeFileSync(file, `pool:\n${pool}  servers:\n${servers}`);
  return [findTwemproxy(), '--conf-file', file, '--stats-addr', LOOPBACK, '--stats-port', String(statsPort)];
}

async function measureProxy(proxy: string, dir: string, options: TrialOptions): Promise<Measurement[]> {
  using reservation = await reservePorts(SHARDS + 2);
  const { port } = reservation;
  const isSlotkeep = proxy === 'slotkeep';
  await using programs = new AsyncDisposableStack();
  const members: NodeConnection[] = [];
  for (let shard = 0; shard < SHARDS; shard++) {
    const shardPort = port + 2 + shard;
    mkdirSync(join(dir, String(shard)));
    // twemproxy hashes keys itself, so its servers are not a cluster.
    const server = startProcess(
      pinToCore('generator', buildServerCommand('valkey', shardPort, join(dir, String(shard)), isSlotkeep)),
    );
    programs.use(server);
    members.push({
      host: LOOPBACK,
      port: shardPort,
      connection: await connectOnceListening('valkey', server, shardPort),
    });
  }
  if (isSlotkeep) {
    await formCluster(members, SHARDS);
    await waitUntilSettled(members);
  }
  const command = isSlotkeep
    ? [...CLI_COMMAND, 'router', '--port', String(port), '--seed', `${LOOPBACK}:${members[0].port}`]
    : buildTwemproxyCommand(port, port + 1, members, dir);
  const program = programs.use(startProcess(pinToCore('server', command)));
  const instance = { port, pid: program.pid, connection: await connectOnceListening('the proxy', program, port) };
  const cases = CASES.filter(({ name }) => options.isSelected(name));
  // twemproxy forwards no command without a key, so DBSIZE and FLUSHALL go directly to the servers.
  return await measureStrings(instance, cases, options, members);
}

export const row: Row<ProxyName> = {
  title: 'proxy CPU for each request, in front of three Valkey servers',
  unit: 'ns',
  competitors: ['slotkeep', 'twemproxy'],
  createTrials: (options) =>
    CASES.some(({ name }) => options.isSelected(name))
      ? [(proxy) => withTempDir((dir) => measureProxy(proxy, dir, options))]
      : [],
};
