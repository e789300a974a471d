import { describe, expect, test } from 'vitest';
import { COMMANDS } from '../../client/commands/index.ts';
import type { Client } from '../../client/index.ts';
import { useCluster, useServer } from '../support/index.ts';
import { startRouter } from '../support/router.ts';
import { DATABASE_FAMILY, FAMILIES, MODULE_FAMILY } from './commands/method-cases.ts';
import { describeFailover } from './failover-scenarios.ts';
import { describeClient, expectFamily } from './scenarios.ts';
import { openClient } from './support.ts';

describe('against a node', () => {
  const server = useServer();
  describeClient('node', () => server.url);

  test.each([2, 3] as const)('the cases cover every method, in RESP%i', async (protocol) => {
    const used = new Set<unknown>();
    const spy = new Proxy(openClient(server.url, { protocol }), {
      get: (client, name: keyof Client) => {
        used.add(name);
        return (client[name] as () => unknown).bind(client);
      },
    });
    for (const family of [...Object.values(FAMILIES), MODULE_FAMILY, DATABASE_FAMILY]) await expectFamily(spy, family);
    expect(Object.keys(COMMANDS).filter((name) => !used.has(name))).toEqual([]);
  });

  test('every data command of the node has a method', async () => {
    const listCategory = (category: string) => server.client.call<string[]>('ACL', 'CAT', category);
    const dataCommands = (
      await Promise.all(['read', 'write', 'keyspace', 'scripting', 'pubsub'].map(listCategory))
    ).flat();
    const adminCommands = [...(await listCategory('admin')), 'migrate', 'restore-asking', 'clusterscan'];
    const methods = new Set(
      [...Object.keys(COMMANDS), 'subscribe', 'psubscribe', 'ssubscribe'].map((name) => name.toLowerCase()),
    );
    const missing = dataCommands
      .filter(
        (name) => !adminCommands.includes(name) && !/\|(help|kill|debug|stats|show)$|unsubscribe$|^lolwut$/.test(name),
      )
      .filter((name) => !methods.has(name.replace(/[|._]/g, '')));
    expect(dataCommands).toEqual(expect.arrayContaining(['get', 'xgroup|create', 'bf.add', 'cl.throttle']));
    expect(missing).toEqual([]);
  });
});

describe('with a cluster', () => {
  const cluster = useCluster();
  describe('directly', () => describeClient('cluster', () => cluster.url));
  describe('through a router', () => {
    describeClient('router', async () => `redis://127.0.0.1:${(await startRouter(cluster.nodes[0])).port}`);
  });
});

describe('with replicas', () => describeFailover({}));
