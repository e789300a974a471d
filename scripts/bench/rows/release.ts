/** Measures how much resident memory a server keeps after most of its keys are removed. */
import { setTimeout as sleep } from 'node:timers/promises';
import { fillServer, MEBIBYTE, requireKeys } from '../load.ts';
import { readResidentBytes } from '../machine.ts';
import type { Measurement, Row } from '../row.ts';
import { type BenchmarkServer, withServer } from '../server.ts';

const KEYS = 5_000_000;
const VALUE_BYTES = 100;
/** The reference servers' allocator returns pages to the OS over ten seconds. */
const SETTLE_MS = 15_000;
/** Keys are written in groups of ten, so that the retained ones are spread throughout memory. */
const TEN_KEYS = Array.from({ length: 10 }, (_, digit) => `key:__rand_int__:${digit}`);

const buildSequence = (keys: string[], command: (key: string) => string) => keys.map(command).join(' ; ');

const CASES: {
  name: string;
  keptPercent: number;
  remove(instance: BenchmarkServer, groupCount: number): Promise<unknown>;
}[] = [
  {
    name: 'DEL of nine keys in ten',
    keptPercent: 10,
    remove: (instance, groupCount) => fillServer(instance, `DEL ${TEN_KEYS.slice(1).join(' ')}`, groupCount),
  },
  {
    name: 'expiry of nine keys in ten',
    keptPercent: 10,
    remove: (instance, groupCount) =>
      fillServer(
        instance,
        buildSequence(TEN_KEYS.slice(1), (key) => `PEXPIRE ${key} 10`),
        groupCount,
      ),
  },
  { name: 'FLUSHALL', keptPercent: 0, remove: ({ connection }) => connection.call('FLUSHALL') },
];

export const row: Row = {
  title: 'what stays resident of 5 million 100-byte values, 15 s after they are removed',
  unit: '%',
  createTrials: ({ scaleCount }) => [
    (server) =>
      withServer(server, 'standalone', async (instance) => {
        const groupCount = scaleCount(KEYS) / TEN_KEYS.length;
        const setTenKeysCommand = buildSequence(TEN_KEYS, (key) => `SET ${key} __data__`);
        const emptyBytes = readResidentBytes(instance.pid);
        const measurements: Measurement[] = [];
        for (const { name, keptPercent, remove } of CASES) {
          await fillServer(instance, setTenKeysCommand, groupCount, VALUE_BYTES);
          await requireKeys(instance, scaleCount(KEYS));
          const fullBytes = readResidentBytes(instance.pid);
          await remove(instance, groupCount);
          await sleep(scaleCount(SETTLE_MS));
          const remainingBytes = readResidentBytes(instance.pid);
          const value = (100 * (remainingBytes - emptyBytes)) / Math.max(1, fullBytes - emptyBytes);
          const details = { 'full MiB': fullBytes / MEBIBYTE, 'left MiB': remainingBytes / MEBIBYTE };
          measurements.push({ name, value, target: { atMost: keptPercent + 10 }, details });
        }
        return measurements;
      }),
  ],
};
