import { expect, test } from 'vitest';
import { ClusterSnapshot } from '../../../scripts/admin/cluster-snapshot.ts';
import { hasShardProblem } from '../../../scripts/admin/health.ts';
import { type NodeInfo, readNodeInfo } from '../../../scripts/admin/node-info.ts';

const LINES = {
  a: 'a h:2@12 master - 0 0 1 connected 100-16383',
  b: 'b h:3@13 master - 0 0 2 connected 0-99',
  c: 'c h:1@11 slave a 0 0 1 connected',
};

/** Reads the node `id` from canned replies. Without `fields` they are those of Valkey, which has no shard state. */
function readNode(id: string, fields = '', lines: Record<string, string> = LINES): Promise<NodeInfo> {
  const replies: Record<string, string> = {
    'CLUSTER NODES': Object.values({ ...lines, [id]: lines[id].replace(/master|slave/, 'myself,$&') }).join('\n'),
    'CLUSTER INFO': 'cluster_state:ok',
    INFO: fields,
  };
  return readNodeInfo(async (...args) => replies[args.join(' ')], 'h:0');
}

async function createSnapshot(replica: Promise<NodeInfo>): Promise<ClusterSnapshot> {
  return new ClusterSnapshot(await Promise.all([readNode('a'), readNode('b'), replica]));
}

test('nodes are grouped into shards, in slot order', async () => {
  expect((await createSnapshot(readNode('c'))).shards).toMatchObject([
    { primary: { id: 'b' }, replicas: [], slots: { length: 100 } },
    { primary: { id: 'a' }, replicas: [{ id: 'c' }], slots: { length: 16_284 } },
  ]);
});

test.each([
  ['master_link_status:up', true],
  ['master_link_status:down', false],
  ['master_link_status:up\r\ncluster_shard_state:in-sync', true],
  ['master_link_status:up\r\ncluster_shard_state:syncing', false],
])('with a replica that reports %j, isSettled is %s', async (fields, isSettled) => {
  expect(await createSnapshot(readNode('c', fields))).toMatchObject({ isSettled, isConsistent: true });
});

test.each([
  ['stale slots', 'b h:3@13 master - 0 0 2 connected', false],
  ['a stale bus port', 'b h:3@99 master - 0 0 2 connected 0-99', true],
])('a cluster is not settled while a node lists a peer with %s', async (_, staleLine, isConsistent) => {
  const snapshot = await createSnapshot(readNode('c', '', { ...LINES, b: staleLine }));
  expect(snapshot).toMatchObject({ isSettled: false, isConsistent });
});

test('a problem is identified by its code, and by its text only on a 0.1.0 node', () => {
  const legacyInfo = { cluster_shard_problem: "most of the shard's voters are out of reach" };
  expect(hasShardProblem({ cluster_shard_problem_code: 'no-voter-quorum' }, 'no-voter-quorum')).toBe(true);
  expect(hasShardProblem({ ...legacyInfo, cluster_shard_problem_code: '' }, 'no-voter-quorum')).toBe(false);
  expect(hasShardProblem(legacyInfo, 'no-voter-quorum')).toBe(true);
  expect(hasShardProblem(legacyInfo, 'no-promotable-replica')).toBe(false);
});
