/**
 * Corrupt payloads and files are rejected, or load as valid values. `SEEDS=200 npm test -- codec/fuzz` searches longer.
 */
import { describe, expect, test } from 'vitest';
import { getAllocatedBytes } from '../../../node/memory/heap.ts';
import { RdbError } from '../../../node/persistence/rdb/loader.ts';
import { openNode } from '../../support/in-process-node.ts';
import { BLOOM_SAMPLES, EXPIRING_HASH_SAMPLES, SMALL_SAMPLES } from '../../support/samples.ts';
import { ArgGenerator } from '../../support/workloads/arg-generator.ts';
import type { CommandArgs } from '../../support/workloads/workload.ts';
import { FOREIGN_ENCODINGS } from './bytes.ts';

const SEEDS = Array.from({ length: Number(process.env.SEEDS ?? 2) }, (_, i) => i + 1);
const BOUNDARY_BYTES = [0, 1, 2, 0x3f, 0x40, 0x7f, 0x80, 0x81, 0xc0, 0xc3, 0xe0, 0xf0, 0xf4, 0xfe, 0xff];
/** Every seed produces each of these many times, if the corruption reaches the inside of values. */
const COMMON_REASONS = ['a listpack is corrupt', 'unexpected end of file', 'a length has an unknown encoding'];

/** Together these iterate over a value in both directions, look up members, and change it. */
const EXERCISE_COMMANDS: CommandArgs[] = [
  ...['LRANGE k 0 -1', 'LINDEX k -2', 'LREM k -1 a', 'RPOP k 3', 'SMEMBERS k', 'SADD k 1 a', 'SPOP k 2', 'HGETALL k'],
  ...[
    'HSET k a 1',
    'HDEL k b',
    'ZRANGE k 0 -1 REV WITHSCORES',
    'ZADD k 1 a',
    'ZPOPMIN k 2',
    'APPEND k a',
    'BF.ADD k a',
  ],
  ...['XINFO STREAM k FULL', 'XREVRANGE k + -', 'XAUTOCLAIM k group new 0 0', 'XREADGROUP GROUP group new STREAMS k >'],
  ...['XADD k * field 1', 'XGROUP DELCONSUMER k group one', 'XTRIM k MAXLEN 1', 'COPY k copy', 'DEL k copy'],
].map((line) => line.split(' '));

function corruptBytes(random: ArgGenerator, text: string): string {
  const bytes = [...Buffer.from(text, 'latin1')];
  for (let remainingCount = random.pick([1, 1, 1, 2, 4]); remainingCount > 0; remainingCount--) {
    const offset = random.nextInt(0, bytes.length - 1);
    const changes = [
      () => bytes.splice(offset, 1, random.pick(BOUNDARY_BYTES)),
      () => bytes.splice(offset, 1, bytes[offset] ^ (1 << random.nextInt(0, 7))),
      () => bytes.splice(offset, 1, bytes[offset] + random.pick([-1, 1])),
      () => bytes.splice(offset, 1, random.nextInt(0, 255)),
      () => bytes.splice(offset, random.nextInt(1, Math.min(8, bytes.length)) - 1),
      () => bytes.splice(offset, 0, ...bytes.slice(random.nextInt(0, offset), offset).slice(0, 20)),
    ];
    random.pick(changes)();
  }
  return Buffer.from(bytes).toString('latin1');
}

describe.each(SEEDS)('seed %i', { timeout: 120_000 }, (seed) => {
  async function createFixture() {
    const node = await openNode(['--rdbcompression', seed % 2 ? 'no' : 'yes', '--rdbchecksum', 'no']);
    const usedBefore = getAllocatedBytes();
    for (const args of [...SMALL_SAMPLES, ...EXPIRING_HASH_SAMPLES, ...BLOOM_SAMPLES]) node.call(...args);
    const payloads = node
      .call<string[]>('KEYS', '[^1k]*')
      .sort()
      .map((key) => node.call<string>('DUMP', key));
    const saved = (await node.save()).toString('latin1');
    await node.removeAllKeys();
    return { node, usedBefore, payloads, saved, draw: new ArgGenerator(seed, []) };
  }

  test('RESTORE', async () => {
    const { node, usedBefore, payloads, draw: random } = await createFixture();
    const all = [...payloads, ...FOREIGN_ENCODINGS.map(([, encodePayload]) => encodePayload)].filter(
      ({ length }) => length > 20,
    );
    node.keyspace.rdbSettings.verifiesPayloadChecksum = false;
    const replies = new Set<string>();
    for (let round = 0; round < 6000; round++) {
      const original = random.pick(all);
      const reply = node.send('RESTORE', 'k', 0, corruptBytes(random, original.slice(0, -10)) + original.slice(-10));
      replies.add(reply.replace(/ for key "k": Slotkeep does not support .*/, ''));
      if (reply !== '+OK\r\n') continue;
      expect(node.send('RESTORE', 'k', 0, node.call<string>('DUMP', 'k'), 'REPLACE')).toBe('+OK\r\n');
      for (const args of EXERCISE_COMMANDS) expect(node.send(...args)).not.toMatch(/^-ERR internal/i);
    }
    expect([...replies].sort()).toEqual(['+OK\r\n', '-ERR Bad data format\r\n']);
    await node.removeAllKeys();
    expect(getAllocatedBytes()).toBe(usedBefore);
  });

  test('files', async () => {
    const { node, usedBefore, saved, draw: random } = await createFixture();
    const reasons = new Set<string>();
    for (let round = 0; round < 1500; round++) {
      try {
        node.load(Buffer.from(corruptBytes(random, saved), 'latin1'), random.pick([7, 100, 100_000]));
      } catch (error) {
        if (!(error instanceof RdbError)) throw error;
        reasons.add(error.reason);
      }
      await node.removeAllKeys();
      expect(getAllocatedBytes()).toBe(usedBefore);
    }
    expect([...reasons]).toEqual(expect.arrayContaining(COMMON_REASONS));
  });
});
