/** The admin commands, on real clusters. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runCli } from '../../support/cli.ts';
import { SENTINEL_CLUSTER } from '../../support/cluster.ts';
import { createTestDir, startCluster, startServer, type TestServer, waitUntil } from '../../support/index.ts';
import { expectKeys, writeKeys } from './keys.ts';

const SUCCEEDED = { code: 0, stderr: '' };
const formatAddress = ({ host, port }: TestServer) => `${host}:${port}`;
const startNode = (...args: string[]) => startServer({ args: ['--cluster-enabled', 'yes', ...args] });
const runWithSeed = (seed: TestServer, ...args: string[]) => runCli([...args, '--seed', formatAddress(seed)]);
const readStatus = async (seed: TestServer) => JSON.parse((await runWithSeed(seed, 'status', '--json')).stdout);
const matchRejection = (text: string) => ({ code: 1, stderr: expect.stringContaining(text) });

test('a cluster is created, grown and shrunk, and keeps its keys and libraries', async () => {
  const [one, two, three] = await Promise.all([startNode(), startNode(), startNode()]);
  expect(await runWithSeed(one, 'status')).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('0-16383'),
  });
  expect(await runWithSeed(one, 'rebalance')).toMatchObject(SUCCEEDED);
  await writeKeys(one.port);
  await (await one.connect()).call(
    'FUNCTION',
    'LOAD',
    "#!lua name=l\nredis.register_function('f', function() return 7 end)",
  );
  expect(await runWithSeed(one, 'remove-node', formatAddress(one))).toMatchObject(matchRejection('only full copy'));

  expect(await runWithSeed(one, 'add-node', formatAddress(two))).toMatchObject(SUCCEEDED);
  expect(await runWithSeed(one, 'add-node', formatAddress(three), '--replica-of', formatAddress(one))).toMatchObject(
    SUCCEEDED,
  );
  expect((await runWithSeed(one, 'rebalance', '--dry-run')).stdout).toMatch(
    /^Would move 8192 slots:\n.*\n.* 8192 +8192-16383\n$/,
  );
  expect(await readStatus(two)).toMatchObject({ state: 'degraded', shards: [{ slotCount: 16384 }, { slotCount: 0 }] });
  expect((await runWithSeed(one, 'rebalance')).stdout).toContain('] 8192 of 8192 slots');
  expect(await (await two.connect()).send('FCALL', 'f', 0)).toBe(':7\r\n');

  expect(await runWithSeed(one, 'remove-node', formatAddress(one))).toMatchObject(SUCCEEDED);
  await expectKeys(two.port);
  await expect
    .poll(() => readStatus(three))
    .toMatchObject({
      state: 'ok',
      shards: [
        {
          slots: [[0, 16383]],
          nodes: [
            { address: formatAddress(two), role: 'primary', state: 'serving', keys: 300 },
            {
              address: formatAddress(three),
              role: 'replica',
              state: 'in-sync',
              keys: 300,
              lagBytes: expect.any(Number),
            },
          ],
        },
      ],
    });
}, 120_000);

test('failover promotes a replica, and loses writes only with --accept-data-loss', async () => {
  const { nodes } = await startCluster({ shards: 1, replicas: 2 });
  const [one, two, three] = nodes;
  await writeKeys(one.port);
  expect(await runWithSeed(one, 'failover', formatAddress(two))).toMatchObject({
    stdout: expect.stringContaining(formatAddress(two)),
    ...SUCCEEDED,
  });
  await waitUntil(async () => (await runWithSeed(one, 'status')).code === 0);
  expect((await readStatus(one)).shards[0].nodes[0]).toMatchObject({ address: formatAddress(two), role: 'primary' });

  await three.kill();
  const primary = await two.connect();
  await primary.send('SET', 'late', 1);
  expect(await runWithSeed(one, 'status')).toMatchObject({
    code: 2,
    stdout: expect.stringContaining('2 of 3 nodes'),
  });
  await Promise.all([one.kill(), two.kill()]);
  await three.restart();
  const status = await waitUntil(async () => {
    const { code, stdout } = await runWithSeed(three, 'status');
    return code === 1 && stdout.includes('TAKEOVER') && stdout;
  });
  expect(status).toMatch(/^.*down: 0 of 16384 .*Shard 1: .*unreachable/s);

  expect(await runWithSeed(three, 'remove-node', formatAddress(two))).toMatchObject(matchRejection('last copy'));
  expect(await runWithSeed(three, 'failover', formatAddress(three))).toMatchObject(
    matchRejection('--accept-data-loss'),
  );
  expect(await runWithSeed(three, 'failover', formatAddress(three), '--accept-data-loss')).toMatchObject(SUCCEEDED);
  for (const node of [one, two])
    expect(await runWithSeed(three, 'remove-node', formatAddress(node))).toMatchObject(SUCCEEDED);
  await expect.poll(() => readStatus(three)).toMatchObject({ state: 'ok', shards: [{ nodes: [{ keys: 300 }] }] });
}, 120_000);

test('a Sentinel service is not split, and removing its primary fails over first', async () => {
  const [{ nodes }, fresh] = await Promise.all([startCluster(SENTINEL_CLUSTER), startNode()]);
  await writeKeys(nodes[0].port);
  expect(await runWithSeed(nodes[0], 'remove-node', formatAddress(nodes[0]))).toMatchObject(SUCCEEDED);
  expect(await runWithSeed(nodes[1], 'add-node', formatAddress(fresh))).toMatchObject(SUCCEEDED);
  expect(await runWithSeed(nodes[1], 'rebalance')).toMatchObject(matchRejection('sentinel-service-name'));
  await expectKeys(nodes[1].port);
});

test('nodes that cannot join are rejected, and the password is read from a file', async () => {
  const passwordArgs = ['--requirepass', 'sesame'];
  const [seed, foreignNode, plain] = await Promise.all([
    startNode(...passwordArgs),
    startNode(...passwordArgs),
    startServer({ args: passwordArgs }),
  ]);
  const file = join(createTestDir(), 'password');
  writeFileSync(file, '\ufeffsesame\r\n');
  const runWithPassword = (node: TestServer, ...args: string[]) => runWithSeed(node, ...args, '--password-file', file);

  expect(await runWithSeed(seed, 'status')).toMatchObject(matchRejection('--password-file'));
  expect(await runWithPassword(foreignNode, 'rebalance')).toMatchObject(SUCCEEDED);
  expect(await runWithPassword(seed, 'add-node', formatAddress(foreignNode))).toMatchObject(
    matchRejection('remove-node'),
  );
  expect(await runWithPassword(seed, 'add-node', formatAddress(plain))).toMatchObject(
    matchRejection('cluster support disabled'),
  );
  expect(await runWithPassword(seed, 'failover', formatAddress(foreignNode))).toMatchObject(
    matchRejection(formatAddress(foreignNode)),
  );
});
