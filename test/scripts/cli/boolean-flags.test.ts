import { expect, test } from 'vitest';
import { normalizeBooleanFlags } from '../../../scripts/cli/boolean-flags.ts';
import { rebalance } from '../../../scripts/cli/subcommands/admin.ts';
import { router } from '../../../scripts/cli/subcommands/router.ts';
import { up } from '../../../scripts/cli/subcommands/up.ts';
import { runCli } from '../../support/cli.ts';
import { reservePort, startCluster, startServer } from '../../support/index.ts';

test.each([
  ['--protected-mode=yes', '--protected-mode=true'],
  ['--protected-mode NO --port 1', '--protected-mode=false --port 1'],
  ['--dryRun=1 --tls=off', '--dryRun=true --tls=false'],
  ['-d=on', '-d=true'],
  ['--dry-run 1', '--dry-run 1'],
  ['--user=yes --file no --no-protected-mode', '--user=yes --file no --no-protected-mode'],
])('%s is read as %s', (line, expected) => {
  const subcommands = [rebalance, router, up] as Parameters<typeof normalizeBooleanFlags>[1];
  expect(normalizeBooleanFlags(line.split(' '), subcommands)).toEqual({ args: expected.split(' ') });
});

test('rebalance --dry-run=yes assigns no slot, and --dry-run=no does', async () => {
  const server = await startServer({ args: ['--cluster-enabled', 'yes'] });
  const client = await server.connect();
  const seed = `--seed=${server.host}:${server.port}`;
  expect((await runCli(['rebalance', seed, '--dry-run=yes'])).code).toBe(0);
  expect(await client.call('CLUSTER', 'INFO')).toContain('cluster_slots_assigned:0\r');
  expect((await runCli(['rebalance', seed, '--dry-run=no'])).code).toBe(0);
  expect(await client.call('CLUSTER', 'INFO')).toContain('cluster_slots_assigned:16384\r');
});

test('--tls=yes and --seed-tls=yes send no plaintext command', async () => {
  const [node] = (await startCluster({ shards: 1 })).nodes;
  const seed = `--seed=${node.host}:${node.port}`;
  const results = await Promise.all([
    runCli(['status', seed, '--tls=yes']),
    runCli(['router', seed, '--seed-tls=yes', `--port=${await reservePort()}`]),
  ]);
  expect(results.map(({ code }) => code)).toEqual([1, 1]);
});

test('chaos rejects a value that is not a boolean, with its exit code for a failed run', async () => {
  const { code, stderr } = await runCli(['chaos', '--list=please']);
  expect(stderr).toContain('--list takes yes or no');
  expect(code).toBe(2);
});
