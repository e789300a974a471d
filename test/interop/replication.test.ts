/** Slotkeep replicates from and to real Valkey and Redis. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { createTestDir, waitUntil } from '../support/index.ts';
import { runReferenceTool } from '../support/reference-tools.ts';
import {
  type ConnectedServer,
  expectSameData,
  readSyncCounts,
  replicateFrom,
  restartAndReconnect,
  startConnectedServer,
  startPair,
  waitForReplicationInfo,
  waitUntilCaughtUp,
} from '../support/replication.ts';
import { generateSteps, LOW_THRESHOLDS, loadWorkloads, type Workloads } from '../support/workloads/workload.ts';

const allWorkloads = await loadWorkloads();
const NO_SYNC_DELAY = ['--repl-diskless-sync-delay', '0'];
const FIELD_EXPIRY = /^H(P?EXPIRE|SETEX|GETEX)/i;

async function runWorkload(
  { client }: ConnectedServer,
  workloads: Workloads,
  seed: number,
  skipPattern: RegExp,
): Promise<void> {
  const commands = generateSteps(workloads, seed, 3000).flat();
  await Promise.all(commands.filter(([name]) => !skipPattern.test(name)).map((args) => client.send(...args)));
}

describe.each([
  { reference: 'valkey', diskless: 'yes' },
  { reference: 'valkey', diskless: 'no' },
  { reference: 'redis', diskless: 'yes' },
  { reference: 'redis', diskless: 'no' },
] as const)('$reference, diskless $diskless', ({ reference, diskless }) => {
  const args = [...LOW_THRESHOLDS, ...NO_SYNC_DELAY, '--repl-diskless-sync', diskless];

  test.each(['from', 'to'])(
    'replicating %s it gives the same data, by snapshot, stream and resync',
    async (direction) => {
      const [slotkeep, referenceServer] = await Promise.all([
        startConnectedServer({ args }),
        startConnectedServer({ args, reference }),
      ]);
      const [primary, replica] = direction === 'from' ? [referenceServer, slotkeep] : [slotkeep, referenceServer];
      // Redis describes a stream with fields of its own, and Valkey does not log a consumer that claimed nothing.
      const ignoredCommands = reference === 'redis' || direction === 'from' ? ['XINFO'] : [];
      const skipPattern = reference === 'redis' && direction === 'to' ? FIELD_EXPIRY : /^$/;
      await runWorkload(primary, allWorkloads, 1, skipPattern);
      await replicateFrom(replica, primary);
      await expectSameData(replica, primary, allWorkloads, ignoredCommands);

      await runWorkload(primary, allWorkloads, 2, skipPattern);
      expect(await primary.client.call('WAIT', 1, 0)).toBe(1);
      await primary.client.call('CLIENT', 'KILL', 'TYPE', 'replica');
      await runWorkload(primary, allWorkloads, 3, skipPattern);
      await expectSameData(replica, primary, allWorkloads, ignoredCommands);
      expect(await readSyncCounts(primary)).toEqual({ full: 1, resumed: 1 });
    },
  );
});

test.each(['valkey', 'redis'] as const)(
  'FAILOVER switches the primary from %s to Slotkeep, and back',
  async (reference) => {
    const [referenceServer, slotkeep] = await startPair({ reference, args: NO_SYNC_DELAY });
    for (const [from, to] of [
      [referenceServer, slotkeep],
      [slotkeep, referenceServer],
    ]) {
      await from.client.call('INCR', 'moves');
      await from.client.call('FAILOVER');
      await waitForReplicationInfo(to, 'role:master');
      await waitUntilCaughtUp(from, to);
    }
    expect(await slotkeep.client.call('GET', 'moves')).toBe('2');
  },
);

test('the writes that only Redis 8 has are applied, and replayed after a crash', async () => {
  const [redis, slotkeep] = await startPair({ reference: 'redis', args: NO_SYNC_DELAY });
  const script = `SET a 1; SET a 2 IFNE 0 EX 1000; SET a 3 IFDNE 0000000000000000; SET x abc; SET y ab1de; SET z 7
    BITOP DIFF b1 x y z; BITOP DIFF1 b2 x y z; BITOP ANDOR b3 x y z; BITOP ONE b4 x y z
    ZADD za 5 m 6 n; SADD sb n o; ZUNIONSTORE u 2 za sb WEIGHTS 2 3 AGGREGATE COUNT; ZINTERSTORE i 2 za sb AGGREGATE COUNT
    XADD t IDMP p 1 * f v; XCFGSET t IDMP-DURATION 50; XADD t IDMPAUTO p * f v; XADD t DELREF MAXLEN 1 * f w
    XADD s KEEPREF 1 f v; XADD s 2 f v; XADD s 3 f v; XADD s 4 f v; XADD s 5 f v; XADD s 6 f v; XADD s 7 f v
    XGROUP CREATE s g 0; XGROUP CREATE s h 0; XREADGROUP GROUP g c COUNT 6 STREAMS s >; XREADGROUP GROUP h c COUNT 4 STREAMS s >
    XACKDEL s g IDS 1 1; XACKDEL s g DELREF IDS 2 2 7; XACK s h 3; XACKDEL s g ACKED IDS 3 3 4 5; XDELEX s DELREF IDS 1 6`;
  for (const line of script.split(/[;\n]/)) await redis.client.call(...line.trim().split(' '));
  const reads = `MGET a b1 b2 b3 b4; PEXPIRETIME a; ZRANGE u 0 -1 WITHSCORES; ZRANGE i 0 -1 WITHSCORES; XRANGE t - +
    XRANGE s - +; XPENDING s g; XPENDING s h`;
  const readKeys = ({ client }: ConnectedServer) =>
    Promise.all(reads.split(/[;\n]/).map((line) => client.call(...line.trim().split(' '))));
  await waitUntilCaughtUp(slotkeep, redis);
  expect(await readKeys(slotkeep)).toEqual(await readKeys(redis));

  await slotkeep.client.call('REPLICAOF', 'NO', 'ONE');
  await slotkeep.client.call('SET', 'synced', '1');
  await restartAndReconnect(slotkeep);
  expect(await readKeys(slotkeep)).toEqual(await readKeys(redis));
});

test.each([
  { reference: 'redis', write: ['HSETEX', 'odd-one', 'EX', 1000, 'FIELDS', 1, 'f', 'v'], need: 'field expiry' },
  { reference: 'valkey', write: ['BF.ADD', 'odd-one', 'x'], need: 'Bloom filters' },
] as const)('a sync to $reference is rejected, naming a key that needs $need', async ({ reference, write, need }) => {
  const [slotkeep, referenceServer] = await Promise.all([startConnectedServer(), startConnectedServer({ reference })]);
  await slotkeep.client.call(...write);
  await referenceServer.client.call('REPLICAOF', slotkeep.server.host, slotkeep.server.port);
  const expectedError = `key "odd-one" in database 0 needs ${need}`;
  await waitUntil(async () => referenceServer.server.log.includes(expectedError), {
    description: 'the error in the log',
  });
  await slotkeep.client.call('DEL', 'odd-one');
  await waitUntilCaughtUp(referenceServer, slotkeep);
  expect(await referenceServer.client.call('DBSIZE')).toBe(0);
});

test.each(['valkey-cli', 'redis-cli'] as const)('%s --rdb fetches a snapshot', async (program) => {
  const { server, client } = await startConnectedServer();
  await client.call('SET', 'fetched', 'yes');
  const path = join(createTestDir(), 'copy.rdb');
  await runReferenceTool(program, ['-h', server.host, '-p', server.port, '--rdb', path]);
  expect(readFileSync(path, 'latin1')).toMatch(/^REDIS0011.*.fetched.yes\xff.{8}$/s);
});

test('valkey-cli --functions-rdb fetches the libraries without keys', async () => {
  const { server, client } = await startConnectedServer();
  await client.call('SET', 'fetched', 'yes');
  await client.call('FUNCTION', 'LOAD', "#!lua name=lib\nredis.register_function('f', function() return 1 end)");
  const path = join(createTestDir(), 'functions.rdb');
  await runReferenceTool('valkey-cli', ['-h', server.host, '-p', server.port, '--functions-rdb', path]);
  expect(await runReferenceTool('valkey-check-rdb', [path])).toContain('0 keys read');
  expect(readFileSync(path, 'latin1')).toContain('name=lib');
});
