/** An operator's ADDSLOTS, DELSLOTS or MEET never makes acknowledged keys unreachable. */
import { describe, expect, test } from 'vitest';
import { parseInfo } from '../../../../node/protocol/info-text.ts';
import { getSlotTag } from '../../../../node/protocol/scan-routing.ts';
import { runCli } from '../../../support/cli.ts';
import { startCluster, startServer, type TestClient, type TestServer } from '../../../support/index.ts';
import { readNodeId } from '../../../support/migration.ts';

const HALVES = [
  [0, 8191],
  [8192, 16383],
] as const;
const SLOTS = [100, 9000];

interface Node {
  readonly server: TestServer;
  readonly client: TestClient;
}

const getKey = (slot: number) => `{${getSlotTag(slot)}}`;
const getAddress = ({ server }: Node) => `${server.host}:${server.port}`;
const readInfo = async ({ client }: Node) => parseInfo(await client.call<string>('CLUSTER', 'INFO'));
const sendMeet = ({ client }: Node, { server }: Node) => client.send('CLUSTER', 'MEET', server.host, server.port);
const runStatus = (node: Node) => runCli(['status', getAddress(node)]);

async function connectNode(server: TestServer): Promise<Node> {
  return { server, client: await server.connect() };
}

async function startNode(): Promise<Node> {
  return connectNode(await startServer({ args: ['--cluster-enabled', 'yes'] }));
}

async function startPrimaries(shards: number): Promise<Node[]> {
  return Promise.all((await startCluster({ shards })).primaries.map(connectNode));
}

/** Starts a node that holds a key of `slot` and owns no slots, as after a start from a backup. */
async function startRestoredNode(slot: number): Promise<Node> {
  const node = await startNode();
  await node.client.call('CLUSTER', 'ADDSLOTS', slot);
  await node.client.call('SET', getKey(slot), 'restored');
  await node.client.call('CLUSTER', 'DELSLOTS', slot);
  return node;
}

async function waitForInfo(nodes: Node[], expected: Record<string, string>): Promise<void> {
  for (const node of nodes) await expect.poll(() => readInfo(node)).toMatchObject(expected);
}

/** On a loaded machine the MEET may fail only after it has replied OK. */
async function expectMeetRejected(node: Node, peer: Node, reason: string): Promise<void> {
  const reply = await sendMeet(node, peer);
  if (reply !== '+OK\r\n') expect(reply).toContain(reason);
  await expect.poll(async () => (await readInfo(node)).cluster_last_meet_error).toContain(reason);
  await expect.poll(() => node.server.log).toContain(reason);
  expect(await peer.client.call('CLUSTER', 'NODES')).not.toContain(await readNodeId(node.client));
}

describe('a restore with swapped ranges', () => {
  test('is rejected at ADDSLOTSRANGE if the nodes have met', async () => {
    const nodes = await Promise.all(SLOTS.map(startRestoredNode));
    await sendMeet(nodes[1], nodes[0]);
    await waitForInfo(nodes, { cluster_known_nodes: '2' });

    expect(await nodes[0].client.send('CLUSTER', 'ADDSLOTSRANGE', ...HALVES[1])).toContain(
      `-ERR ${getAddress(nodes[1])} holds keys of slots 9000`,
    );
    expect(await nodes[0].client.send('CLUSTER', 'SETSLOT', 9000, 'NODE', await readNodeId(nodes[0].client))).toContain(
      'holds keys of slots 9000',
    );

    for (const [index, { client }] of nodes.entries()) {
      await client.call('CLUSTER', 'ADDSLOTSRANGE', ...HALVES[index]);
      expect(await client.call('GET', getKey(SLOTS[index]))).toBe('restored');
    }
  });

  test('is rejected at MEET if the nodes have not met', async () => {
    const nodes = await Promise.all(SLOTS.map(startRestoredNode));
    for (const [index, { client }] of nodes.entries())
      await client.call('CLUSTER', 'ADDSLOTSRANGE', ...HALVES[1 - index]);

    await expectMeetRejected(nodes[1], nodes[0], `holds keys of slots 9000, which ${getAddress(nodes[0])} owns`);

    for (const [index, { client }] of nodes.entries()) {
      await client.call('CLUSTER', 'DELSLOTSRANGE', ...HALVES[1 - index]);
      await client.call('CLUSTER', 'ADDSLOTSRANGE', ...HALVES[index]);
    }
    await sendMeet(nodes[1], nodes[0]);
    await waitForInfo(nodes, { cluster_slots_assigned: '16384', cluster_unowned_key_slots: '' });
  });
});

test('keys in an unowned slot are reported and kept, and are served once the slot is reassigned', async () => {
  const [holder, owner, relay] = await Promise.all([startRestoredNode(100), startNode(), startNode()]);
  await owner.client.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16383);
  // A MEET checks the keys of its two nodes only.
  await sendMeet(relay, holder);
  await waitForInfo([holder, relay], { cluster_known_nodes: '2' });
  await sendMeet(relay, owner);
  await waitForInfo([holder, owner, relay], { cluster_known_nodes: '3', cluster_slots_assigned: '16384' });
  const [holderId, ownerId] = await Promise.all([holder, owner].map(({ client }) => readNodeId(client)));

  expect(await readInfo(holder)).toMatchObject({ cluster_unowned_key_slots: '100-100' });
  await expect.poll(() => holder.server.log).toContain('holds keys of slots that it does not own: 100');
  const problem = `${getAddress(holder)} holds keys of slots that it does not own`;
  expect(await runStatus(owner)).toMatchObject({ code: 2, stdout: expect.stringContaining(problem) });

  const removal = await runCli(['remove-node', getAddress(holder), '--seed', getAddress(owner)]);
  expect(removal).toMatchObject({ code: 1, stderr: expect.stringContaining(problem) });
  expect(await holder.client.send('CLUSTER', 'REPLICATE', ownerId)).toContain('must be empty');
  expect(await holder.client.send('CLUSTER', 'RESET')).toContain('containing keys');
  for (const args of [
    ['MIGRATESLOTS', 'SLOTSRANGE', 99, 101, 'NODE', holderId],
    ['SETSLOT', 100, 'MIGRATING', holderId],
  ]) {
    expect(await owner.client.send('CLUSTER', ...args)).toContain('already holds keys of slots 100');
  }

  await owner.client.call('CLUSTER', 'DELSLOTSRANGE', 0, 199);
  await waitForInfo([holder], { cluster_slots_assigned: '16184' });
  await holder.client.call('CLUSTER', 'ADDSLOTSRANGE', 0, 199);
  expect(await holder.client.call('GET', getKey(100))).toBe('restored');
  expect((await runStatus(owner)).stdout).not.toContain(problem);
});

describe('two shards never both serve a slot:', () => {
  test('of concurrent ADDSLOTS exactly one succeeds', async () => {
    const nodes = await startPrimaries(2);
    await nodes[0].client.call('CLUSTER', 'DELSLOTSRANGE', 0, 9);
    await waitForInfo(nodes, { cluster_slots_assigned: '16374' });

    for (let slot = 0; slot < 10; slot++) {
      const replies = await Promise.all(nodes.map(({ client }) => client.send('CLUSTER', 'ADDSLOTS', slot)));
      expect(replies.sort()).toEqual(['+OK\r\n', `-ERR Slot ${slot} is already busy\r\n`]);
    }
  });

  test('ADDSLOTS is rejected while another primary is unreachable', async () => {
    const nodes = await startPrimaries(2);
    await nodes[0].client.call('CLUSTER', 'DELSLOTS', 0);
    await nodes[1].server.kill();

    expect(await nodes[0].client.send('CLUSTER', 'ADDSLOTS', 0)).toMatch(/^-ERR The primary .* is unreachable/);
  });

  test('DELSLOTS, ADDSLOTS and BUMPEPOCH leave a slot with its keys', async () => {
    const [owner, other] = await startPrimaries(2);
    await owner.client.call('SET', getKey(100), 'acknowledged');

    for (const args of [
      ['MULTI'],
      ['CLUSTER', 'DELSLOTS', 100],
      ['CLUSTER', 'ADDSLOTS', 100],
      ['CLUSTER', 'BUMPEPOCH'],
    ]) {
      await other.client.call(...args);
    }
    await other.client.call('EXEC');
    expect(await other.client.send('GET', getKey(100))).toBe(`-MOVED 100 ${getAddress(owner)}\r\n`);
    await other.client.call('CLUSTER', 'SETSLOT', 100, 'STABLE');

    await owner.client.call('CLUSTER', 'DELSLOTS', 100);
    await waitForInfo([other], { cluster_slots_assigned: '16383' });
    expect(await other.client.send('CLUSTER', 'ADDSLOTS', 100)).toContain('holds keys of slots 100');
    await owner.client.call('CLUSTER', 'ADDSLOTS', 100);
    expect(await owner.client.call('GET', getKey(100))).toBe('acknowledged');
  });
});

describe('MEET', () => {
  test('between two clusters with keys is rejected, also through an empty node', async () => {
    const [first, second, relay] = await Promise.all([startPrimaries(2), startPrimaries(2), startNode()]);
    // The two nodes that meet hold no keys themselves.
    await first[1].client.call('SET', getKey(9000), 'first');
    await second[1].client.call('SET', getKey(9001), 'second');

    await expectMeetRejected(first[0], second[0], 'Both clusters own slots 0-16383');

    const otherConnection = await connectNode(relay.server);
    await Promise.all([sendMeet(relay, first[0]), sendMeet(otherConnection, second[0])]);
    await expect.poll(() => relay.server.log).toContain('Both clusters own slots');
    await waitForInfo([relay], { cluster_known_nodes: '3' });
    expect(await first[1].client.call('GET', getKey(9000))).toBe('first');
    expect(await second[1].client.call('GET', getKey(9001))).toBe('second');
  });

  test.each(['from', 'to'])(
    '%s an empty node with a higher epoch leaves the slots with the keys',
    async (direction) => {
      const [[owner], empty] = await Promise.all([startPrimaries(1), startNode()]);
      await owner.client.call('SET', 'key', 'acknowledged');
      await empty.client.call('CLUSTER', 'SET-CONFIG-EPOCH', 9);
      await empty.client.call('CLUSTER', 'ADDSLOTSRANGE', 0, 16383);

      await (direction === 'from' ? sendMeet(empty, owner) : sendMeet(owner, empty));

      await waitForInfo([owner, empty], { cluster_known_nodes: '2', cluster_current_epoch: '9' });
      expect(await owner.client.call('GET', 'key')).toBe('acknowledged');
    },
  );

  test('admits a node with the keys of a dead shard, which then replaces that shard', async () => {
    const [nodes, restored] = await Promise.all([startPrimaries(3), startRestoredNode(100)]);
    const deadId = await readNodeId(nodes[0].client);
    await nodes[0].server.kill();

    await sendMeet(restored, nodes[1]);
    await waitForInfo([restored, nodes[1]], { cluster_known_nodes: '4', cluster_nodes_fail: '1' });
    await nodes[1].client.call('CLUSTER', 'FORGET', deadId);
    await waitForInfo([restored], { cluster_known_nodes: '3' });
    await restored.client.call('CLUSTER', 'ADDSLOTSRANGE', 0, 5460);

    expect(await restored.client.call('GET', getKey(100))).toBe('restored');
  });
});
