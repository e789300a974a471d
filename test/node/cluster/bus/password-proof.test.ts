/** Without a cluster-secret, a node with a password admits only nodes that know it. */
import { expect, test } from 'vitest';
import { parseInfo } from '../../../../node/protocol/info-text.ts';
import { startCluster, startServer, type TestClient, type TestServer } from '../../../support/index.ts';

const startNode = (...args: string[]) => startServer({ args: ['--cluster-enabled', 'yes', ...args] });
const readInfo = async (client: TestClient) => parseInfo(await client.call<string>('CLUSTER', 'INFO'));

async function connectWith(server: TestServer, password: string): Promise<TestClient> {
  const client = await server.connect();
  await client.call('AUTH', password);
  return client;
}

test.each([
  ['requirepass', ['CONFIG', 'SET', 'requirepass', 'sesame']],
  ['an ACL password', ['ACL', 'SETUSER', 'default', 'resetpass', '>other', '>sesame']],
])('a node with %s accepts a MEET only from a node that knows it', async (_, command) => {
  const [member, joiner] = await Promise.all([startNode(), startNode('--requirepass', 'wrong')]);
  const [memberClient, joinerClient] = await Promise.all([member.connect(), connectWith(joiner, 'wrong')]);
  await memberClient.call(...command);

  await joinerClient.send('CLUSTER', 'MEET', member.host, member.port);

  await expect.poll(() => member.log).toContain('not a member, and does not know a password of this node');
  await expect.poll(async () => (await readInfo(joinerClient)).cluster_last_meet_error).toContain('password');
  expect(await readInfo(memberClient)).toMatchObject({ cluster_known_nodes: '1' });

  await joinerClient.call('CONFIG', 'SET', 'primaryauth', 'sesame');
  await joinerClient.call('CLUSTER', 'MEET', member.host, member.port);
  await expect.poll(() => readInfo(memberClient)).toMatchObject({ cluster_known_nodes: '2' });
});

test('members with different passwords stay connected, also after a restart', async () => {
  const { nodes } = await startCluster({ shards: 2 });
  await (await nodes[0].connect()).call('CONFIG', 'SET', 'requirepass', 'old');
  await nodes[1].restart({ args: ['--cluster-enabled', 'yes', '--requirepass', 'new'] });
  const clients = await Promise.all([connectWith(nodes[0], 'old'), connectWith(nodes[1], 'new')]);

  // Each claim needs a response from the other node.
  for (const [index, slot] of [0, 16383].entries()) {
    await clients[index].call('CLUSTER', 'DELSLOTS', slot);
    expect(await clients[index].call('CLUSTER', 'ADDSLOTS', slot)).toBe('OK');
  }
});
