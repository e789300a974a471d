/** `slotkeep up` after the numbers in cluster.yml have changed. */
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runCli, startCli } from '../../support/cli.ts';
import { expectKeys, writeKeys } from '../admin/keys.ts';
import { createProject } from './project.ts';

const SUCCEEDED = { code: 0, stderr: '' };

async function createFilledProject(shards: number, replicas: number) {
  const { dir, port, writeClusterFile } = await createProject(`shards: ${shards}\nreplicas: ${replicas}`);
  expect(await runCli(['up', '--detach'], dir)).toMatchObject(SUCCEEDED);
  await writeKeys(port);
  const reshapeTo = async (shards: number, replicas: number) => {
    await runCli(['down'], dir);
    writeClusterFile(`shards: ${shards}\nreplicas: ${replicas}`);
    const up = await runCli(['up', '--detach'], dir);
    expect(up, up.stdout).toMatchObject(SUCCEEDED);
    const shard = { slotCount: expect.closeTo(16384 / shards, -0.3), nodes: Array(1 + replicas).fill({}) };
    const status = async () => JSON.parse((await runCli(['status', '--json'], dir)).stdout);
    await expect.poll(status).toMatchObject({ state: 'ok', shards: Array(shards).fill(shard) });
    expect(readdirSync(join(dir, '.slotkeep')).filter((name) => name.startsWith('node-'))).toHaveLength(
      shards * (1 + replicas),
    );
    await expectKeys(port);
  };
  return { dir, port, writeClusterFile, reshapeTo };
}

test('the cluster shrinks and grows, even if its primaries are on nodes that are removed', async () => {
  const { dir, port, reshapeTo } = await createFilledProject(2, 1);
  for (const offset of [2, 3]) {
    expect(await runCli(['failover', `127.0.0.1:${port + offset}`], dir)).toMatchObject(SUCCEEDED);
  }
  await reshapeTo(1, 2);
  await reshapeTo(2, 1);
}, 180_000);

test('an interrupted change is completed, or replaced by another', async () => {
  const { dir, writeClusterFile, reshapeTo } = await createFilledProject(1, 0);
  await runCli(['down'], dir);
  writeClusterFile('shards: 3\nreplicas: 0');
  const up = startCli(['up'], dir);
  await up.waitForOutput('of 10922 slots');
  up.pressCtrlC();
  expect(await up.finished).toMatchObject(SUCCEEDED);
  await reshapeTo(2, 0);
}, 180_000);
