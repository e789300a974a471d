/** RDB files and DUMP payloads are compatible in both directions between Slotkeep and the reference servers. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { readDataset, readValue } from '../support/dataset.ts';
import { openNode } from '../support/in-process-node.ts';
import { createTestDir, startServer } from '../support/index.ts';
import { EXPIRING_HASH_SAMPLES, LARGE_SAMPLES, SMALL_SAMPLES } from '../support/samples.ts';
import { generateSteps, loadWorkloads } from '../support/workloads/workload.ts';

const LIBRARY = '#!lua name=mine\nredis.register_function("answer", function() return 42 end)';
const SAMPLES = [...SMALL_SAMPLES, ...LARGE_SAMPLES, ['SELECT', 7], ['SET', 'elsewhere', 1], ['SELECT', 0]];
/** Makes the reference server validate every listpack and stream that it loads. */
const STRICT = ['--sanitize-dump-payload', 'yes'];

describe.each(['valkey', 'redis'] as const)('%s', (reference) => {
  /** Hash field expiry is written in Valkey's format, which Redis rejects. */
  const portable = reference === 'valkey' ? [...SAMPLES, ...EXPIRING_HASH_SAMPLES] : SAMPLES;

  test('writes a file and payloads that Slotkeep loads', async () => {
    const server = await startServer({ reference });
    const referenceServer = await server.connect();
    await Promise.all([...SAMPLES, ...EXPIRING_HASH_SAMPLES].map((args) => referenceServer.call(...args)));
    await referenceServer.call('FUNCTION', 'LOAD', LIBRARY);
    await referenceServer.call('SAVE');
    const slotkeep = await openNode();
    const { contents } = slotkeep.load(readFileSync(join(server.dir, 'dump.rdb')), 5000);
    expect(await readDataset(slotkeep)).toEqual(await readDataset(referenceServer));
    expect([...contents.libraries]).toEqual([['mine', { code: LIBRARY }]]);
    for (const key of await referenceServer.call<string[]>('KEYS', '*')) {
      slotkeep.call('RESTORE', 'copy', 0, await referenceServer.call<string>('DUMP', key), 'REPLACE');
      expect(await readValue(slotkeep, 'copy'), key).toEqual(await readValue(slotkeep, key));
    }
  });

  test('loads a file and payloads that Slotkeep writes', async () => {
    const slotkeep = await openNode(['--maxmemory-policy', reference === 'valkey' ? 'allkeys-lru' : 'allkeys-lfu']);
    for (const args of portable) slotkeep.call(...args);
    slotkeep.libraries.set('mine', { code: LIBRARY });
    const dir = createTestDir();
    writeFileSync(join(dir, 'dump.rdb'), await slotkeep.save());
    const referenceServer = await (await startServer({ reference, dir, args: STRICT })).connect();
    expect(await readDataset(referenceServer)).toEqual(await readDataset(slotkeep));
    expect(await referenceServer.call('FCALL', 'answer', 0)).toBe(42);
    for (const key of slotkeep.call<string[]>('KEYS', '*')) {
      await referenceServer.call('RESTORE', 'copy', 0, slotkeep.call<string>('DUMP', key), 'REPLACE');
      expect(await readValue(referenceServer, 'copy'), key).toEqual(await readValue(slotkeep, key));
    }
  });
});

test('values from random commands in Valkey survive a DUMP and RESTORE round trip through Slotkeep', async () => {
  const referenceServer = await (
    await startServer({ reference: 'valkey', args: [...STRICT, '--stream-node-max-entries', '4'] })
  ).connect();
  const slotkeep = await openNode();
  const steps = generateSteps(await loadWorkloads(), 1, 20_000);
  while (steps.length > 0) {
    await Promise.all(steps.splice(0, 400).flatMap((step) => step.map((args) => referenceServer.send(...args))));
    for (const key of await referenceServer.call<string[]>('KEYS', '*')) {
      const value = await readValue(referenceServer, key);
      slotkeep.call('RESTORE', 'copy', 0, await referenceServer.call<string>('DUMP', key), 'REPLACE');
      await referenceServer.call('RESTORE', 'copy', 0, slotkeep.call<string>('DUMP', 'copy'), 'REPLACE');
      expect([await readValue(slotkeep, 'copy'), await readValue(referenceServer, 'copy')], key).toEqual([
        value,
        value,
      ]);
    }
  }
});
