/** Load alone causes no failover. Opt-in: LOAD_SECONDS=600 npx vitest run test/node/cluster/load */
import { expect, test } from 'vitest';
import { parseInfo } from '../../../node/protocol/info-text.ts';
import { Connection } from '../../../router/core/connection.ts';
import { startCluster, type TestServer } from '../../support/index.ts';

const SECONDS = Number(process.env.LOAD_SECONDS ?? 0);
const CONNECTIONS_PER_SHARD = 8;
const PIPELINE = 128;
/** One hash tag for each of three shards. */
const TAGS = ['{bar}', '{c}', '{foo}'];

async function generateLoad({ host, port }: TestServer, tag: string, untilMs: number): Promise<number> {
  const connection = await Connection.open({ host, port });
  let count = 0;
  for (; performance.now() < untilMs; count += PIPELINE) {
    const keys = Array.from({ length: PIPELINE }, () => `${tag}${Math.floor(Math.random() * 200_000)}`);
    await Promise.all(
      keys.map((key, index) => (index % 2 ? connection.call('GET', key) : connection.call('SET', key, key))),
    );
  }
  connection.close();
  return count;
}

test.runIf(SECONDS > 0)(
  'a cluster under full load has no failover',
  { timeout: (SECONDS + 120) * 1000 },
  async ({ annotate }) => {
    const { nodes, primaries } = await startCluster({ replicas: 1 });
    const untilMs = performance.now() + SECONDS * 1000;

    const counts = await Promise.all(
      primaries.flatMap((node, shard) =>
        Array.from({ length: CONNECTIONS_PER_SHARD }, () => generateLoad(node, TAGS[shard], untilMs)),
      ),
    );

    for (const node of nodes) {
      expect(parseInfo(await (await node.connect()).call<string>('CLUSTER', 'INFO')).cluster_current_epoch).toBe('0');
      expect(node.log).not.toMatch(/has stepped down|has failed/);
    }
    // Each primary logs this once before its replica joins.
    const dropCount = primaries.flatMap(({ log }) => log.match(/with no replica in sync/g)?.slice(1) ?? []).length;
    await annotate(`${counts.reduce((sum, count) => sum + count)} requests; a replica was dropped ${dropCount} times`);
  },
);
