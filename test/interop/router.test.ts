/** The router in front of a Valkey cluster, and valkey-cli in front of the router. */
import { expect, test } from 'vitest';
import { describeCommands } from '../router/proxy/command-scenarios.ts';
import { describeFaults } from '../router/proxy/fault-scenarios.ts';
import { killPrimary } from '../support/cluster.ts';
import { startCluster } from '../support/index.ts';
import { runReferenceTool } from '../support/reference-tools.ts';
import { startRouter } from '../support/router.ts';

const args = ['--cluster-node-timeout', '2000', '--repl-diskless-sync-delay', '0'];

describeCommands({ reference: 'valkey', args });
describeFaults({ reference: 'valkey', args }, ['a primary is killed', 'a slot migrates'], false);

test('valkey-cli without -c keeps working when a primary is killed', async () => {
  const { primaries } = await startCluster({ replicas: 1 });
  const { port } = await startRouter(primaries[0]);
  const runValkeyCli = (...args: string[]) => runReferenceTool('valkey-cli', ['-h', '127.0.0.1', '-p', port, ...args]);
  expect(await runValkeyCli('MSET', 'a', '1', 'b', '2', 'c', '3')).toBe('OK\n');
  await killPrimary(primaries[0]);
  expect(await runValkeyCli('-3', 'MGET', 'a', 'b', 'c')).toBe('1\n2\n3\n');
  // A scan starts over if the router learns of a new owner meanwhile, and keys then repeat.
  expect(new Set((await runValkeyCli('--scan')).trim().split('\n'))).toEqual(new Set(['a', 'b', 'c']));
});
