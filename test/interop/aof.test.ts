/** AOFs are compatible in both directions between Slotkeep and the reference servers. */
import { execFileSync } from 'node:child_process';
import { appendFileSync, readFileSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { findReferenceProgram } from '../../scripts/system/reference-programs.ts';
import { readDataset } from '../support/dataset.ts';
import { readInfoNumber, startServer, type TestClient, waitUntil } from '../support/index.ts';
import { SMALL_SAMPLES } from '../support/samples.ts';

const AOF = ['--appendonly', 'yes'];
/** Excludes consumer groups, because in every server a replay resets the consumers' seen times. */
const TAIL = [
  ['SELECT', 3],
  ...SMALL_SAMPLES.filter(([name]) => !/^X(GROUP|READ)/.test(String(name))),
  ['SPOP', 'set:int16'],
];
/** The non-write commands in a replication stream, which a replica's AOF also contains. */
const NON_WRITE_COMMANDS =
  '*1\r\n$4\r\nPING\r\n*3\r\n$8\r\nREPLCONF\r\n$6\r\nGETACK\r\n$1\r\n*\r\n*3\r\n$7\r\nPUBLISH\r\n$1\r\nc\r\n$1\r\nm\r\n';

async function writeSamples(client: TestClient): Promise<unknown> {
  for (const args of SMALL_SAMPLES) await client.call(...args);
  await client.call('BGREWRITEAOF');
  await waitUntil(async () => (await readInfoNumber(client, 'aof_rewrite_in_progress')) === 0);
  for (const args of [['MULTI'], ...TAIL, ['EXEC'], ['SAVE']]) await client.call(...args);
  return readDataset(client);
}

describe.each(['valkey', 'redis'] as const)('%s', (reference) => {
  test("loads Slotkeep's AOF, and Slotkeep loads what it appends", async () => {
    const server = await startServer({ args: [...AOF, '--save', ''] });
    const dataset = await writeSamples(await server.connect());
    await server.kill();
    appendFileSync(join(server.dir, 'appendonlydir', 'appendonly.aof.2.incr.aof'), NON_WRITE_COMMANDS);
    await server.restart({ reference });
    const referenceServer = await server.connect();
    expect(await readDataset(referenceServer)).toEqual(dataset);

    await referenceServer.call('SET', 'added', 1);
    await server.restart({ reference: undefined });
    expect(await readDataset(await server.connect())).toEqual({
      ...(dataset as object),
      '0/added': ['string', -1, '1'],
    });
  });

  test("validates Slotkeep's AOF, and Slotkeep loads what it appends after a torn group", async () => {
    const server = await startServer({ args: [...AOF, '--save', ''] });
    const client = await server.connect();
    await client.call('SET', 'large', 'x'.repeat(6_000_000));
    await client.call('EVAL', "redis.call('SET', 'a', 1) redis.call('SET', 'b', 2)", 0);
    await server.kill();
    const path = join(server.dir, 'appendonlydir', 'appendonly.aof.1.incr.aof');
    const manifestPath = join(server.dir, 'appendonlydir', 'appendonly.aof.manifest');
    // The server binary acts as the checker when argv[0] has that name.
    const report = execFileSync(findReferenceProgram(`${reference}-server`), [manifestPath], {
      argv0: `${reference}-check-aof`,
    });
    expect(String(report)).toContain('All AOF files and manifest are valid');

    truncateSync(path, readFileSync(path).lastIndexOf('#E '));
    await server.restart({ reference });
    await (await server.connect()).call('SET', 'added', 1);
    await server.restart({ reference: undefined });
    expect(await (await server.connect()).call('MGET', 'a', 'b', 'added')).toEqual(['1', '2', '1']);
  });

  test('writes an AOF and a snapshot that Slotkeep starts from', async () => {
    const server = await startServer({ reference, args: AOF });
    const dataset = await writeSamples(await server.connect());
    await server.restart({ reference: undefined });
    expect(await readDataset(await server.connect())).toEqual(dataset);
  });
});
