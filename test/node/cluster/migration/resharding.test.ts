/** A stock cluster client keeps incrementing counters while the cluster grows and shrinks. */
import { Cluster } from 'ioredis';
import { expect, onTestFinished, test } from 'vitest';
import { Args } from '../../../../node/protocol/args.ts';
import type { TestClient } from '../../../support/client.ts';
import { startCluster } from '../../../support/cluster.ts';
import { addPrimary, migrateAtomically, migrateKeyByKey } from '../../../support/migration.ts';

const TAGS = Array.from({ length: 24 }, (_, index) => `{tag${index}}`);
const COUNTERS = TAGS.flatMap((tag) => [0, 1, 2, 3, 4].map((index) => `${tag}${index}`));
const WRITER_COUNT = 8;

/** From, to, first slot and last slot. */
const SCALE_OUT_PLAN = [
  [0, 3, 0, 2183],
  [1, 3, 5500, 6591],
  [1, 4, 6592, 7683],
  [2, 4, 11000, 13183],
];

/** Migrates only the slots that have keys: the others would test nothing, and each takes several votes. */
async function migrateUsedSlots(source: TestClient, target: TestClient, first: number, last: number): Promise<void> {
  const slots = TAGS.map((tag) => Args.of(tag).getSlot(0)).filter((slot) => first <= slot && slot <= last);
  for (const slot of slots) await migrateKeyByKey(source, target, slot);
}

test.each([
  ['atomically', migrateAtomically],
  ['key by key', migrateUsedSlots],
])(
  'counters stay exact from three shards to five and back, with slots migrated %s',
  { timeout: 300_000 },
  async (_, migrate) => {
    const nodes = [...(await startCluster()).primaries];
    const redis = new Cluster([{ host: nodes[0].host, port: nodes[0].port }]);
    onTestFinished(() => redis.disconnect());
    const counts = await Promise.all(COUNTERS.map((counter) => redis.incr(counter)));
    let isResharding = true;
    const writers = Promise.all(
      Array.from({ length: WRITER_COUNT }, async (_, writer) => {
        for (let index = writer; isResharding; index = (index + WRITER_COUNT) % COUNTERS.length) {
          expect(await redis.incr(COUNTERS[index])).toBe(++counts[index]);
        }
      }),
    );

    const reshard = async () => {
      while (nodes.length < 5) nodes.push(await addPrimary(nodes));
      const clients = await Promise.all(nodes.map((node) => node.connect()));
      const readDbSizes = () => Promise.all(clients.map((client) => client.call<number>('DBSIZE')));
      for (const [from, to, first, last] of SCALE_OUT_PLAN) await migrate(clients[from], clients[to], first, last);
      expect(await readDbSizes()).not.toContain(0);
      for (const [to, from, first, last] of SCALE_OUT_PLAN) await migrate(clients[from], clients[to], first, last);
      expect((await readDbSizes()).slice(3)).toEqual([0, 0]);
    };
    await Promise.all([writers, reshard().finally(() => (isResharding = false))]);

    expect(await Promise.all(COUNTERS.map((counter) => redis.get(counter)))).toEqual(counts.map(String));
  },
);
