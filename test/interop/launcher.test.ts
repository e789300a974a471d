/** The cluster of `slotkeep up`, used through existing tools and clients. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Cluster } from 'ioredis';
import { expect, onTestFinished, test } from 'vitest';
import { startCli } from '../support/cli.ts';
import { createTestDir, reservePort } from '../support/index.ts';
import { runReferenceTool } from '../support/reference-tools.ts';

test('valkey-cli, valkey-benchmark and ioredis write and read across all shards', async () => {
  const dir = createTestDir();
  const port = await reservePort(6);
  writeFileSync(join(dir, 'cluster.yml'), `base-port: ${port}\nrouter-port: off\n`);
  const up = startCli(['up'], dir);
  onTestFinished(async () => {
    up.process.sendSignal('SIGTERM');
    await up.finished;
  });
  await up.waitForOutput('Ctrl-C');
  const keys = ['b', 'c', 'a']; // In slots 3300, 7365 and 15495: one on each shard.

  for (const key of keys)
    expect(await runReferenceTool('valkey-cli', ['-c', '-p', port, 'SET', key, `cli-${key}`])).toBe('OK\n');

  const client = new Cluster([{ host: '127.0.0.1', port }]);
  onTestFinished(() => client.disconnect());
  expect(await Promise.all(keys.map((key) => client.get(key)))).toEqual(['cli-b', 'cli-c', 'cli-a']);
  await Promise.all(keys.map((key) => client.set(key, 'ioredis')));
  for (const key of keys)
    expect(await runReferenceTool('valkey-cli', ['-c', '-p', port, 'GET', key])).toBe('ioredis\n');

  await runReferenceTool('valkey-benchmark', ['--cluster', '-p', port, '-t', 'set,get', '-n', 3000, '-r', 1000, '-q']);
  for (let shard = 0; shard < 3; shard++) {
    expect(Number(await runReferenceTool('valkey-cli', ['-p', port + shard, 'DBSIZE']))).toBeGreaterThan(1);
  }
  expect(await runReferenceTool('valkey-cli', ['--cluster', 'check', `127.0.0.1:${port}`])).toContain(
    'All 16384 slots covered',
  );
});
