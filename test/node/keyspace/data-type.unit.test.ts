/** A data type that this file defines and registers works with the generic commands, beside the built-in types. */
import { expect, onTestFinished, test } from 'vitest';
import { createModuleCodec, readUnsignedField, writeUnsignedFields } from '../../../node/codec/module.ts';
import { defineCommand } from '../../../node/execution/command.ts';
import type { FeatureContext } from '../../../node/execution/feature-context.ts';
import { defineDataType } from '../../../node/keyspace/data-type.ts';
import { defineKeyEvent } from '../../../node/keyspace/events.ts';
import { systemPlatform } from '../../../node/platform/system/platform.ts';
import { loadConfig } from '../../../node/server/config/load.ts';
import { createNode } from '../../../node/server/create-node.ts';
import { registerDataType } from '../../../node/types/shared/registration.ts';
import { createTestDir, reservePort, TestClient } from '../../support/index.ts';

const HOST = '127.0.0.1';
const INCR_EVENT = defineKeyEvent('gauge.incr', 'd');

/** One 32-bit integer inside the record. */
const gaugeType = defineDataType({
  name: 'gauge',
  aclCategory: 'gauge',
  encodings: [{ name: 'uint32' }],
  rdb: createModuleCodec({
    typeName: 'gauge----',
    encodingVersion: 1,
    moduleName: 'a gauge module',
    featureName: 'gauges',
    *write(out, { buf, start }) {
      writeUnsignedFields(out, buf.view.getUint32(start));
      yield;
    },
    *read(input, gauge) {
      const level = yield* readUnsignedField(input);
      gauge.resize(4);
      gauge.buf.view.setUint32(gauge.start, level);
    },
  }),
});

const gaugeIncr = defineCommand({
  name: 'GAUGE.INCR',
  summary: 'Adds one to a gauge.',
  arity: 2,
  flags: ['write'],
  acl: ['gauge'],
  keys: [{ first: 1, last: 1, flags: ['RW', 'update'] }],
  run({ db, args, reply }) {
    const gauge = db.findOrCreate(args, 1, gaugeType);
    const level = gauge.isNew ? 1 : gauge.buf.view.getUint32(gauge.start) + 1;
    gauge.resize(4);
    gauge.buf.view.setUint32(gauge.start, level);
    db.signalModified(gauge, INCR_EVENT);
    reply.integer(level);
  },
});

function registerGauge(context: FeatureContext): void {
  registerDataType(context, gaugeType, undefined);
  context.commands.add('gauge', [gaugeIncr]);
}

async function startNode(onOpen: (context: FeatureContext) => void = () => {}): Promise<TestClient> {
  const port = await reservePort();
  const args = `--bind ${HOST} --port ${port} --loglevel nothing --appendonly no --enable-debug-command yes`.split(' ');
  const node = createNode(loadConfig([...args, '--dir', createTestDir()]).config, systemPlatform);
  onTestFinished(() => node[Symbol.asyncDispose]());
  await node.open();
  onOpen(node.server);
  await node.start();
  const client = await TestClient.connect({ host: HOST, port });
  onTestFinished(() => client.abandon());
  return client;
}

test('the generic commands and RDB support a registered type beside another module type', async () => {
  const client = await startNode(registerGauge);
  await client.call('GAUGE.INCR', 'gauge');
  await client.call('BF.ADD', 'filter', 'item');
  await client.call('COPY', 'gauge', 'copied');
  await client.call('RESTORE', 'restored', 0, await client.call<string>('DUMP', 'gauge'));
  await client.call('DEBUG', 'RELOAD');

  for (const key of ['gauge', 'copied', 'restored']) expect(await client.call('GAUGE.INCR', key)).toBe(2);
  expect(await client.call('BF.EXISTS', 'filter', 'item')).toBe(1);
  expect(await client.call('TYPE', 'gauge')).toBe('gauge');
  expect(await client.call('OBJECT', 'ENCODING', 'gauge')).toBe('uint32');
  expect(await client.call('SCAN', 0, 'MATCH', '[cf]*', 'TYPE', 'GAUGE')).toEqual(['0', ['copied']]);
  expect(await client.call('ACL', 'CAT', 'gauge')).toEqual(['gauge.incr']);
  expect(await client.send('GET', 'gauge')).toMatch(/^-WRONGTYPE /);
  expect(await client.send('GAUGE.INCR', 'filter')).toMatch(/^-WRONGTYPE /);
});

test('a node that has not registered a type rejects its payload by name', async () => {
  const source = await startNode(registerGauge);
  const target = await startNode();
  await source.call('GAUGE.INCR', 'gauge');
  const payload = await source.call<string>('DUMP', 'gauge');

  expect(await target.send('RESTORE', 'gauge', 0, payload)).toMatch(/^-ERR Bad data format .*gauge----/);
  expect(await target.call('ACL', 'CAT')).not.toContain('gauge');
});

test('every command has only ACL categories that the node lists', async () => {
  const unlisted: string[] = [];
  await startNode(({ commands }) => {
    const categories = commands.listAll().flatMap((command) => command.categories);
    unlisted.push(...categories.filter((category) => !commands.categories.includes(category)));
  });
  expect(unlisted).toEqual([]);
});

test('two nodes in one process have separate limits and compression settings', async () => {
  const changed = await startNode();
  const unchanged = await startNode();
  for (const type of ['hash', 'set', 'zset']) await changed.call('CONFIG', 'SET', `${type}-max-listpack-entries`, 1);
  await changed.call('CONFIG', 'SET', 'list-max-listpack-size', 1, 'stream-node-max-entries', 1);
  await changed.call('CONFIG', 'SET', 'hll-sparse-max-bytes', 0, 'proto-max-bulk-len', '1mb', 'rdbcompression', 'no');

  const writes = ['HSET h a 1 b 2', 'SADD s a b', 'ZADD z 1 a 2 b', 'RPUSH l a b', 'PFADD p a', 'SETRANGE r 999 x'];
  async function observeLimits(client: TestClient): Promise<unknown[]> {
    for (const line of [...writes, 'XADD x 1 a 1', 'XADD x 2 a 1']) await client.call(...line.split(' '));
    return [
      ...(await Promise.all(['h', 's', 'z', 'l'].map((key) => client.call('OBJECT', 'ENCODING', key)))),
      await client.call('PFDEBUG', 'ENCODING', 'p'),
      await client.call('XTRIM', 'x', 'MAXLEN', '~', 1),
      (await client.call<string>('DUMP', 'r')).length < 1000,
      (await client.send('SETRANGE', 'r', 2 ** 20, 'x')).startsWith(':'),
    ];
  }
  expect(await observeLimits(changed)).toEqual([
    'hashtable',
    'hashtable',
    'skiplist',
    'quicklist',
    'dense',
    1,
    false,
    false,
  ]);
  expect(await observeLimits(unchanged)).toEqual([
    'listpack',
    'listpack',
    'listpack',
    'listpack',
    'sparse',
    0,
    true,
    true,
  ]);
});
