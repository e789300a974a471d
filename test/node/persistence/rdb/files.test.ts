/** Complete RDB files: their contents, streaming input and output, and error messages. */
import { setImmediate } from 'node:timers/promises';
import { beforeEach, describe, expect, test } from 'vitest';
import { getAllocatedBytes } from '../../../../node/memory/heap.ts';
import {
  createVisitingDestination,
  DetachedDatabases,
  LiveDatabases,
} from '../../../../node/persistence/rdb/destinations.ts';
import { RdbLoader } from '../../../../node/persistence/rdb/loader.ts';
import { findUnloadableKey } from '../../../../node/persistence/rdb/portability.ts';
import { saveRdb } from '../../../../node/persistence/rdb/save.ts';
import { Buf } from '../../../../node/protocol/bytes.ts';
import { computeSlot, SLOT_COUNT } from '../../../../node/protocol/slot.ts';
import { readDataset } from '../../../support/dataset.ts';
import { type InProcessNode, openNode } from '../../../support/in-process-node.ts';
import { waitUntil } from '../../../support/index.ts';
import {
  BLOOM_SAMPLES,
  EXPIRING_HASH_SAMPLES,
  generateRandomBytes,
  LARGE_SAMPLES,
  SMALL_SAMPLES,
} from '../../../support/samples.ts';
import type { CommandArgs } from '../../../support/workloads/workload.ts';
import { encodeFile, encodeLittleEndian, encodeString, fromHex } from '../../codec/bytes.ts';

let node: InProcessNode;
beforeEach(async () => {
  node = await openNode();
});

function fill(...lists: CommandArgs[][]): void {
  for (const argv of lists.flat()) node.call(...argv);
}

const string = (key: string, value = 'v') => `\x00${encodeString(key)}${encodeString(value)}`;

describe('a round trip', () => {
  test.each([
    ['yes', 1, []],
    ['yes', 4099, LARGE_SAMPLES],
    ['no', 1 << 20, LARGE_SAMPLES],
  ])('keeps every encoding, with rdbcompression %s and chunks of %i bytes', async (compression, chunkBytes, large) => {
    node = await openNode(['--rdbcompression', compression]);
    const usedBefore = getAllocatedBytes();
    fill(SMALL_SAMPLES, large, [['SELECT', 15]], EXPIRING_HASH_SAMPLES, BLOOM_SAMPLES);
    const contents = await readDataset(node);
    const readEncodings = () =>
      node
        .call<string[]>('KEYS', '*')
        .sort()
        .map((key) => node.call('OBJECT', 'ENCODING', key));
    const encodingsBefore = readEncodings();
    const saved = await node.save();
    expect(saved.includes('ab'.repeat(200))).toBe(compression === 'no');
    await node.removeAllKeys();
    node.load(saved, chunkBytes);
    expect(await readDataset(node)).toEqual(contents);
    expect(readEncodings()).toEqual(encodingsBefore);
    await node.removeAllKeys();
    expect(getAllocatedBytes()).toBe(usedBefore);
  });

  test('keeps aux fields and libraries, and returns the bytes after the checksum', async () => {
    const code = '#!lua name=mine\nredis.register_function("f", function() end)';
    node.libraries.set('mine', { code });
    const saved = await node.save({ begin: () => ({ 'repl-offset': 2 ** 40, 'repl-id': 'abc' }) });
    const { contents, rest, offset } = node.load(Buffer.concat([saved, Buffer.from('*1\r\n')]));
    expect(Object.fromEntries(contents.aux)).toMatchObject({ 'repl-offset': '1099511627776', 'repl-id': 'abc' });
    expect([...contents.libraries]).toEqual([['mine', { code }]]);
    expect([rest.toString(), offset]).toEqual(['*1\r\n', saved.length]);
  });

  test.each([
    ['allkeys-lru', 'IDLETIME', 5000],
    ['volatile-lfu', 'FREQ', 77],
  ])('under %s keeps the %s of a key', async (policy, option, value) => {
    node = await openNode(['--maxmemory-policy', policy]);
    node.call('SET', 'a', 1);
    node.call('RESTORE', 'b', 0, node.call<string>('DUMP', 'a'), option, value);
    const saved = await node.save();
    await node.removeAllKeys();
    node.load(saved);
    expect(Math.abs(node.call<number>('OBJECT', option, 'b') - value)).toBeLessThan(30);
  });

  test('with rdbchecksum no ends in zeros, which load', async () => {
    node = await openNode(['--rdbchecksum', 'no']);
    const saved = await node.save();
    expect(saved.subarray(-9).toString('hex')).toBe('ff0000000000000000');
    expect(node.load(saved).isDone).toBe(true);
  });

  test('of some slots holds only their keys', async () => {
    node = await openNode(['--cluster-enabled', 'yes']);
    fill(['{a}1', '{a}2', '{b}1'].map((key) => ['SET', key, 1]));
    const slots = new Uint8Array(SLOT_COUNT);
    slots[computeSlot(Buf.of('a'), 0, 1)] = 1;
    const saved = await node.save({ slots });
    await node.removeAllKeys();
    node.load(saved);
    expect(node.call('MGET', '{a}1', '{a}2', '{b}1')).toEqual(['1', '1', null]);
  });
});

describe('saving', () => {
  test("uses Valkey's dialect only for field expiry, and can name a key that another server would reject", async () => {
    const readHeader = async () => (await node.save()).toString('latin1', 0, 9);
    fill(SMALL_SAMPLES, BLOOM_SAMPLES);
    expect(await readHeader()).toBe('REDIS0011');
    expect(await findUnloadableKey(node.keyspace, ({ name }) => name !== 'field expiry')).toBeUndefined();
    expect(await findUnloadableKey(node.keyspace, ({ name }) => name !== 'Bloom filters')).toMatchObject({
      dbIndex: 0,
      key: 'bloom',
    });
    fill([
      ['SELECT', 3],
      ['HSETEX', 'timed', 'EX', 1000, 'FIELDS', 1, 'a', 1],
    ]);
    expect(await readHeader()).toBe('VALKEY080');
    expect(await findUnloadableKey(node.keyspace, ({ name }) => name !== 'field expiry')).toEqual({
      dbIndex: 3,
      key: 'timed',
      requiredFeature: 'field expiry',
    });
  });

  test('writes nothing if `begin` throws', async () => {
    const chunks: Buffer[] = [];
    const begin = () => expect.fail('not now');
    await expect(saveRdb(node, async (chunk) => chunks.push(chunk), { begin })).rejects.toThrow('not now');
    expect(chunks).toEqual([]);
  });

  test.each([1, 400])(
    'of %i keys ends when its output fails or stalls, and the next save is complete',
    async (count) => {
      fill(Array.from({ length: count }, (_, i) => ['SET', i, generateRandomBytes(20_000)]));
      await expect(saveRdb(node, () => Promise.reject(new Error('disk full')))).rejects.toThrow('disk full');

      const aborter = new AbortController();
      let calls = 0;
      const stuck = saveRdb(node, () => new Promise(() => calls++), aborter);
      await waitUntil(() => calls > 0, { description: 'the first chunk' });
      for (let iteration = 0; iteration < 100; iteration++) await setImmediate();
      // The scan of many keys waits for the output instead of buffering them all.
      expect(node.keyspace.snapshots.current !== undefined).toBe(count > 1);
      aborter.abort(new Error('gone'));
      await expect(stuck).rejects.toThrow('gone');
      expect(calls).toBe(1);
      expect((await saveRdb(node, async () => {})).keys).toBe(count);
    },
  );
});

describe('loading', () => {
  test('keeps or drops expired keys, in milliseconds or seconds', async () => {
    const bytes = encodeFile(
      `\xfc${encodeLittleEndian(1000, 8)}${string('a')}\xfd${encodeLittleEndian(1, 4)}${string('b')}${string('c')}`,
    );
    expect(node.load(bytes).contents).toMatchObject({ keys: 3, expiredKeys: 0 });
    await node.removeAllKeys();
    expect(node.load(bytes, 1, { dropsExpired: true }).contents).toMatchObject({ keys: 1, expiredKeys: 2 });
    expect(node.call('DBSIZE')).toBe(1);
  });

  test('skips slot sizes and module aux data', () => {
    const moduleAux = `\xf7${fromHex('81 45e25238df912c03 0202 0105 03 00000000 04 0000000000000000 05 0161 00')}`;
    const { contents } = node.load(encodeFile(`${moduleAux}\xf4\x01\x02\x03${string('a')}`, 'REDIS0014'));
    const warnings: unknown[] = [];
    contents.warnAboutSkipped({ warn: (message: unknown) => void warnings.push(message) });
    expect(contents.keys).toBe(1);
    expect(warnings).toEqual([expect.stringContaining('module "ReJSON-RL"')]);
  });

  test('into detached databases changes nothing until the swap, and frees everything when discarded', async () => {
    const usedBefore = getAllocatedBytes();
    fill([
      ['SET', 'old', 1],
      ['SELECT', 2],
      ['SET', 'old', 2],
    ]);
    for (const [method, keys] of [
      ['discard', ['0/old', '2/old']],
      ['swapIn', ['0/a', '1/b']],
    ] as const) {
      const detached = new DetachedDatabases(node.keyspace);
      await new RdbLoader(node.keyspace, detached).write(encodeFile(`${string('a')}\xfe\x01${string('b')}`));
      expect(node.keyspace.keyCount).toBe(2);
      node.executor.runUnit(() => detached[method]());
      expect(Object.keys(await readDataset(node)).sort()).toEqual(keys);
    }
    await node.removeAllKeys();
    expect(getAllocatedBytes()).toBe(usedBefore);
  });

  test('into a database with keys adds to them, and rejects a duplicate key', () => {
    fill([['SET', 'old', 1]]);
    node.load(encodeFile(`${string('a')}\xfc${encodeLittleEndian(4e12, 8)}${string('b')}`));
    expect([node.call('MGET', 'old', 'a', 'b'), node.call('PEXPIRETIME', 'b')]).toEqual([['1', 'v', 'v'], 4e12]);
    expect(() => node.load(encodeFile(string('old')))).toThrow('key "old": duplicate key');
  });

  test.each(['no', 'yes'])(
    'of many keys, with cluster-enabled %s, builds a valid index, or frees everything when aborted',
    async (mode) => {
      node = await openNode(['--cluster-enabled', mode]);
      const usedBefore = getAllocatedBytes();
      const keys = Array.from({ length: 30_000 }, (_, i) => (i % 2 ? `{tag}${i}` : `${i}`));
      for (const key of keys) node.call('SET', key, 1);
      const saved = await node.save();
      await node.removeAllKeys();
      const loader = new RdbLoader(node.keyspace, new LiveDatabases(node.keyspace));
      const job = loader.push(saved);
      while (loader.offset < saved.length) job.next();
      for (let step = 0; step < 10; step++) expect(job.next().done).toBe(false);
      loader.abort();
      node.load(saved);
      expect(keys.filter((key) => node.call('DEL', key) === 1)).toHaveLength(keys.length);
      await node.removeAllKeys();
      expect(getAllocatedBytes()).toBe(usedBefore);
    },
  );

  test('for a visitor keeps no key', async () => {
    const usedBefore = getAllocatedBytes();
    const seen: string[] = [];
    const destination = createVisitingDestination(node.keyspace, (db, entry) =>
      seen.push(`${db} ${entry.getKeyText()} ${entry.type.name}`),
    );
    await new RdbLoader(node.keyspace, destination).write(encodeFile(`${string('a')}\xfe\x3f\x02\x01s\x01\x01m`));
    expect(seen).toEqual(['0 a string', '63 s set']);
    expect(getAllocatedBytes()).toBe(usedBefore);
  });

  test('takes a large key in many steps, and frees it when aborted at any of them', async () => {
    const usedBefore = getAllocatedBytes();
    fill(LARGE_SAMPLES);
    const saved = await node.save();
    for (let steps = 1; steps < 100; steps += 7) {
      await node.removeAllKeys();
      expect(getAllocatedBytes()).toBe(usedBefore);
      const loader = new RdbLoader(node.keyspace, new LiveDatabases(node.keyspace));
      const job = loader.push(saved);
      for (let i = 0; i < steps; i++) expect(job.next().done).toBe(false);
      loader.abort();
      expect(job.next().done).toBe(true);
    }
  });

  test('allocates nothing for a length whose bytes have not come', async () => {
    const usedBefore = getAllocatedBytes();
    const loader = new RdbLoader(node.keyspace, new LiveDatabases(node.keyspace));
    await loader.write(Buffer.from(`REDIS0011\x00\x01k${fromHex('80 20000000')}abc`, 'latin1'));
    expect(getAllocatedBytes() - usedBefore).toBeLessThan(100);
    expect(() => loader.end()).toThrow('at offset 20, key "k": unexpected end of file');
  });

  test.each([
    ['at offset 9: it is not an RDB file', Buffer.from('*1\r\n$4\r\nPING\r\n')],
    ["its header REDIS0080 is neither Redis's nor Valkey's", encodeFile('', 'REDIS0080')],
    [
      'at offset 15: the checksum does not match',
      Buffer.from(encodeFile(string('a')).toString('latin1').replace('v', 'w'), 'latin1'),
    ],
    ['key "a": duplicate key', encodeFile(string('a') + string('a'))],
    ['database 16, and this node has only 16', encodeFile('\xfe\x10')],
    [
      'at offset 16, key "array": Slotkeep does not support arrays',
      encodeFile(`\x1c${encodeString('array')}`, 'REDIS0014'),
    ],
    ['Slotkeep does not support type 24 of RDB version 80', encodeFile('\x18\x01k', 'VALKEY080')],
    ['a library of functions has no name', encodeFile(`\xf5${encodeString('return 1')}`)],
    ['run SAVE on that server', encodeFile('\xf2*1\r\n', 'VALKEY081')],
    [
      'key "k": Slotkeep does not support module metadata',
      encodeFile('\xf3\x01abcd\x02\x07\x00\x00\x01k', 'REDIS0014'),
    ],
    ['it was saved in the middle of a slot import', encodeFile('\xf3', 'VALKEY080')],
  ])('fails with: %s', (message, bytes) => {
    expect(() => node.load(bytes)).toThrow(message);
  });
});
