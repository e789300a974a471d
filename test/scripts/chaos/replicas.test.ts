/** The comparison of a replica with its primary detects differences. */
import { expect, test } from 'vitest';
import { withCluster } from '../../../scripts/chaos/harness/cluster.ts';
import { findDifferences } from '../../../scripts/chaos/harness/replicas.ts';
import { CLI_PATH } from '../../../scripts/system/paths.ts';

test.runIf(process.platform === 'linux')('keys that are missing or different on a replica are reported', () =>
  withCluster({ server: [process.execPath, CLI_PATH, 'server'] }, async (cluster) => {
    const [shard] = await cluster.shards();
    const { primary, replica } = shard;
    await primary.call('MSET', '{b}same', 'x', '{b}changed', 'x');
    await primary.call('HSET', '{b}hash', 'f', 'x', 'g', 'y');
    await expect.poll(() => findDifferences(shard)).toEqual([]);

    await cluster.network.cut({ from: primary, to: replica, only: 'replication' });
    await primary.call('MSET', '{b}changed', 'y', '{b}new', 'y');
    await primary.call('HSET', '{b}hash', 'f', 'y', 'g', 'x');
    expect((await findDifferences(shard)).sort()).toEqual(['{b}changed', '{b}hash', '{b}new']);
  }),
);
